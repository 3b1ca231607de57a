"""Write a table with its gaps filled: as a patched copy of its file, or else as a new CSV file."""

import io
from pathlib import Path

import numpy as np

from tinygraph.data.delimited import delimiter_of
from tinygraph.data.files import unpacked
from tinygraph.data.formats import table_form
from tinygraph.data.frames import with_cells
from tinygraph.data.headers import Wanted
from tinygraph.data.numerals import marks_of
from tinygraph.data.table import Table, as_cell
from tinygraph.data.workbooks import extra, open_parquet
from tinygraph.scripts.common.output import Verbatim, copied, opened, write_table
from tinygraph.scripts.patching import Fills
from tinygraph.scripts.patching.text import is_formula, patched_csv
from tinygraph.scripts.patching.workbook import patched_workbook


def write_filled(source: Path, table: Table, fills: Fills, out: Path | None) -> int:
    """`table` was read from `source`. Returns how many cells had to be kept from being formulas."""
    content = unpacked(source)
    form = table_form(out) if out else "csv"
    guarded = 0
    if form == "xlsx":
        patched = patched_workbook(content, table, fills)
    elif form == "parquet":
        patched = _patched_parquet(content, fills)
    elif table_form(source) == "csv" and _suits(delimiter_of(content), out):
        patched, guarded = patched_csv(content, table, fills)
    else:
        return _write_converted(table, fills, out)
    with opened(out) as file:
        file.write(patched)
    return guarded


def _suits(delimiter: str, out: Path | None) -> bool:
    """Tabs belong in a .tsv file, and nothing else does."""
    return out is None or (out.suffix.lower() == ".tsv") == (delimiter == "\t")


def _patched_parquet(content: bytes, fills: Fills) -> bytes:
    """Each column keeps its type."""
    pyarrow, arrow = extra("pyarrow"), open_parquet(content, Wanted())
    for position, texts in fills.items():
        column = arrow.column(position)
        kind = getattr(column.type, "value_type", column.type)
        values = {as_cell(value): value for value in column.to_pylist()}
        for text in set(texts.values()) - values.keys():
            values[text] = pyarrow.scalar(text).cast(kind).as_py()
        arrow = with_cells(arrow, position, {row: values[text] for row, text in texts.items()})
    file = io.BytesIO()
    extra("pyarrow.parquet").write_table(arrow, file)
    return file.getvalue()


def _write_converted(table: Table, fills: Fills, out: Path | None) -> int:
    rows = np.empty((len(table), len(table.columns)), object)
    guarded = 0
    for position, column in enumerate(table.columns):
        for row, old in enumerate(column.texts()):
            cell = fills.get(position, {}).get(row, old)
            is_grouped = marks_of(cell) and not cell.startswith("0")  # such as 1,234.5, but not 007
            rows[row, position] = Verbatim(cell) if is_grouped else copied(cell)
            guarded += is_formula(cell)
    header = table.names if table.named else [f"x_{n}" for n in range(len(table.columns))]
    write_table(out, header, rows)
    return guarded
