"""Write a copy of a table's file in which only some cells have changed."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tinygraph.data._csv import delimiter_of
from tinygraph.data._files import unpacked
from tinygraph.data._formats import table_form
from tinygraph.data._numbers import marks_of
from tinygraph.data._table import Table, as_cell
from tinygraph.data._workbooks import extra, open_parquet, open_workbook, sheets_in_use
from tinygraph.scripts._output import Verbatim, copied, opened, write_table

Fills = dict[int, dict[int, str]]  # by a column's position and a row's index, the new cell


def write_filled(source: Path, table: Table, fills: Fills, out: Path | None) -> int:
    """`table` was read from `source`. Returns how many cells had to be kept from being formulas."""
    content, suffix = unpacked(source), out.suffix.lower() if out else None
    guarded = 0
    if suffix == ".xlsx":
        patched = _patched_workbook(content, table, fills)
    elif suffix == ".parquet":
        patched = _patched_parquet(content, fills)
    elif table_form(source) == "csv" and _suits(delimiter_of(content), suffix):
        patched, guarded = _patched_csv(content, table, fills)
    else:
        return _write_converted(table, fills, out)
    with opened(out) as file:
        file.write(patched)
    return guarded


def _suits(delimiter: str, suffix: str | None) -> bool:
    return suffix is None or (suffix == ".tsv") == (delimiter == "\t")


def _is_formula(cell: str) -> bool:
    return len(cell) > 1 and cell[0] in "=+-@" and not marks_of(cell)


def _patched_csv(content: bytes, table: Table, fills: Fills) -> tuple[bytes, int]:
    """Titles, quotes, spaces and line endings all stay, byte for byte."""
    delimiter = delimiter_of(content)
    changes: dict[tuple[int, int], str] = {}
    for position, cells in fills.items():
        changes |= {(table.row_numbers[row], position): cell for row, cell in cells.items()}
    text = content.decode()
    pieces, guarded = ["\ufeff"] if text.startswith("\ufeff") else [], 0
    for row, position, field, ending in _fields(text.removeprefix("\ufeff"), delimiter):
        is_quoted = field.lstrip(" ").startswith('"')
        cell = (next(csv.reader([field.lstrip(" ")]))[0] if is_quoted else field).strip()
        new = changes.get((row, position), cell)
        if _is_formula(new):
            new, guarded = f"'{new}", guarded + 1
        # A spreadsheet that splits at another delimiter would find a formula inside a bare cell.
        hides_formula = not is_quoted and re.search(r"[,;\t]\s*[-=+@]", new)
        if new != cell or hides_formula:
            is_number = delimiter not in new and marks_of(new)
            needs_quotes = re.search(r'[",;|\t\r\n]', new) and not is_number
            field = '"' + new.replace('"', '""') + '"' if needs_quotes else new
        pieces += [field, ending]
    return "".join(pieces).encode(), guarded


def _fields(text: str, delimiter: str) -> Iterator[tuple[int, int, str, str]]:
    """Each field's row and position, its text as it stands, and the delimiter or line end after it.

    The csv module has already accepted the text, but it does not say where a field lies.
    """
    pattern = rf'( *"(?:[^"]|"")*+"|[^{delimiter}\r\n]*)([{delimiter}]|\r\n?|\n|\Z)'
    row, position = 1, 0
    for match in re.finditer(pattern, text):
        field, ending = match.groups()
        yield row, position, field, ending
        row, position = (row, position + 1) if ending == delimiter else (row + 1, 0)


def _patched_workbook(content: bytes, table: Table, fills: Fills) -> bytes:
    """Formats and other sheets stay. A formula becomes its value, since we cannot compute it."""
    workbook = open_workbook(content, read_only=False)
    sheet = sheets_in_use(workbook)[0]
    for position, texts in fills.items():
        cells = [sheet.cell(int(number), position + 1) for number in table.row_numbers]
        # Where another cell has the same text, its value shows the type: True, 3 or "3".
        known = {as_cell(cell.value): cell.value for cell in cells}
        for row, text in texts.items():
            # With a decimal comma the sheet's numbers are text, and the new ones must be alike.
            is_number = table.mark == "." and "." in marks_of(text)
            cells[row].value = known.get(text, float(text) if is_number else text)
            if isinstance(cells[row].value, str):
                cells[row].data_type = "s"  # and no formula, whatever it starts with
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def _patched_parquet(content: bytes, fills: Fills) -> bytes:
    """Each column keeps its type."""
    pyarrow, arrow = extra("pyarrow"), open_parquet(content)
    for position, texts in fills.items():
        field, values = arrow.field(position), arrow.column(position).to_pylist()
        known: dict[str, Any] = {as_cell(value): value for value in values}
        for row, text in texts.items():
            if text not in known:
                kind = getattr(field.type, "value_type", field.type)
                known[text] = pyarrow.scalar(text).cast(kind).as_py()
            values[row] = known[text]
        arrow = arrow.set_column(position, field, pyarrow.array(values, field.type))
    file = io.BytesIO()
    extra("pyarrow.parquet").write_table(arrow, file)
    return file.getvalue()


def _write_converted(table: Table, fills: Fills, out: Path | None) -> int:
    rows, guarded = np.empty((len(table), len(table.columns)), object), 0
    for position, column in enumerate(table.columns):
        for row, old in enumerate(column.texts()):
            cell = fills.get(position, {}).get(row, old)
            is_grouped = marks_of(cell) and not cell.startswith("0")  # such as 1,234.5, but not 007
            rows[row, position] = Verbatim(cell) if is_grouped else copied(cell)
            guarded += _is_formula(cell)
    write_table(out, table.names if table.named else [f"x_{n}" for n in range(rows.shape[1])], rows)
    return guarded
