"""Change some cells of a workbook, and nothing else in it.

A workbook is a zip file of XML documents. Saved by openpyxl, it would lose its charts, its macros
and the values of its formulas. So the sheet's XML is patched as text, and the rest is copied:

    <row r="7"><c r="A7" s="2" t="s"><v>14</v></c><c r="C7"><f>A7*2</f><v>28</v></c></row>

A cell has its place r, its style s, its type t, its value v, and perhaps a formula f.
"""

import html
import io
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple

from tinygraph.data.numerals import marks_of
from tinygraph.data.table import Table
from tinygraph.data.workbooks import extra, merged_ranges, parts_of
from tinygraph.scripts.patching import Fills

_PREFIX = r"(?:\w+:)?"  # some programs write <x:row>


class Element(NamedTuple):
    """A row or a cell."""

    prefix: str
    attributes: str
    inside: str

    def attribute(self, name: str) -> str:
        """Its value, or nothing."""
        found = re.search(rf"""\s{name}=["']([^"']*)""", self.attributes)
        return found[1] if found else ""

    @property
    def has_formula(self) -> bool:
        return bool(re.search(rf"<{_PREFIX}f[\s/>]", self.inside))


def patched_workbook(content: bytes, table: Table, fills: Fills) -> bytes:
    """The new file. None of the `fills` may be among the `fixed_cells`."""
    book, sheet = parts_of(content, table.sheet)
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        for member in old.infolist():
            data = old.read(member)
            if member.filename == sheet:
                data = _patched_sheet(data.decode(), table, fills).encode()
            elif member.filename == book:
                data = _computing_afresh(data.decode()).encode()
            new.writestr(member, data)
    return file.getvalue()


def fixed_cells(content: bytes, table: Table) -> set[tuple[int, int]]:
    """The row and the column, from 1, of each cell that has a formula or is part of a merged one."""
    _, member = parts_of(content, table.sheet)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        xml = archive.read(member)
    ranges = merged_ranges(xml)
    fixed = set()
    for number, row, _ in _rows(xml.decode()):
        if row.has_formula:
            fixed |= {(number, column) for column, cell in _cells(row).items() if cell.has_formula}
    table_rows = set(table.row_numbers.tolist())
    for numbers, columns in ranges:
        within = range(columns.start, min(columns.stop, len(table.columns) + 1))
        fixed |= {(row, column) for row in numbers if row in table_rows for column in within}
    return fixed


def _elements(tag: str, xml: str) -> Iterator[tuple[Element, slice]]:
    """Each element with this tag, and where it lies."""
    pattern = rf"<({_PREFIX}){tag}((?:\s[^>]*?)?)(?:/>|>(.*?)</\1{tag}>)"
    for match in re.finditer(pattern, xml, re.DOTALL):
        yield Element(*match.groups("")), slice(*match.span())


def _rows(xml: str) -> Iterator[tuple[int, Element, slice]]:
    """Each with its number. A row or a cell that does not give its place follows the last."""
    number = 0
    for row, span in _elements("row", xml):
        number = int(row.attribute("r") or number + 1)
        yield number, row, span


def _cells(row: Element) -> dict[int, Element]:
    """By their columns, from 1."""
    number_of = extra("openpyxl.utils").column_index_from_string
    cells, column = {}, 0
    for cell, _ in _elements("c", row.inside):
        letters = cell.attribute("r").rstrip("0123456789")
        column = number_of(letters) if letters else column + 1
        cells[column] = cell
    return cells


def _patched_sheet(xml: str, table: Table, fills: Fills) -> str:
    rows = {number: (row, span) for number, row, span in _rows(xml)}
    changed: dict[int, dict[int, Element]] = {}  # all the cells of the rows that change
    for position, texts in fills.items():
        column = position + 1
        first_rows: dict[str, int] = {}  # by a text, the first row that has it
        for number, text in zip(table.row_numbers.tolist(), table.columns[position].texts()):
            first_rows.setdefault(text, number)
        for index, text in texts.items():
            number = int(table.row_numbers[index])
            row, _ = rows[number]
            cells = changed.setdefault(number, _cells(row))
            twin = _cells(rows[first_rows[text]][0]).get(column) if text in first_rows else None
            cells[column] = _new_cell(row.prefix, text, table.mark, cells.get(column), twin)

    pieces, end = [], 0
    for number in sorted(changed):
        row, span = rows[number]
        pieces += [xml[end : span.start], _written_row(number, row, changed[number])]
        end = span.stop
    return "".join([*pieces, xml[end:]])


def _new_cell(
    prefix: str, text: str, mark: str, old: Element | None, twin: Element | None
) -> Element:
    """`twin` is a cell with the same text, if there is one. It shows the type: True, 3 or "3"."""
    style = old.attribute("s") if old else ""
    if twin:
        kind = twin.attribute("t")
        inside = re.sub(rf"<{prefix}f\b[^>]*?(/>|>.*?</{prefix}f>)", "", twin.inside, flags=re.S)
        is_shown_as_it_is = kind not in ("", "n", "d") or (marks_of(text) and text[0] != "0")
        if not is_shown_as_it_is:  # only its style makes a number a date, or pads it with zeros
            style = twin.attribute("s")
    elif mark == "." and "." in marks_of(text):
        kind, inside = "", f"<{prefix}v>{text}</{prefix}v>"
    else:  # with a decimal comma the sheet's numbers are text, and the new ones must be alike
        kind = "inlineStr"
        inside = f"<{prefix}is><{prefix}t>{html.escape(text)}</{prefix}t></{prefix}is>"
    attributes = "".join(
        f' {name}="{value}"' for name, value in [("s", style), ("t", kind)] if value
    )
    return Element(prefix, attributes, inside)


def _written_row(number: int, row: Element, cells: dict[int, Element]) -> str:
    letters_of = extra("openpyxl.utils").get_column_letter
    written = []
    for column, cell in sorted(cells.items()):
        place = "" if cell.attribute("r") else f' r="{letters_of(column)}{number}"'
        written.append(f"<{row.prefix}c{place}{cell.attributes}>{cell.inside}</{row.prefix}c>")
    # `spans` is a hint at the columns in use, which may no longer hold.
    attributes = re.sub(r"""\sspans=["'][^"']*["']""", "", row.attributes)
    return f"<{row.prefix}row{attributes}>{''.join(written)}</{row.prefix}row>"


def _computing_afresh(xml: str) -> str:
    """The book's XML, asking a spreadsheet to compute the formulas again when it opens the file."""
    xml = re.sub(r"""\sfullCalcOnLoad=["']\w*["']""", "", xml)
    if re.search(rf"<{_PREFIX}calcPr\b", xml):
        return re.sub(rf"<{_PREFIX}calcPr\b", r'\g<0> fullCalcOnLoad="1"', xml)
    # Its place is after the last of these.
    earlier = "sheets|functionGroups|externalReferences|definedNames"
    *_, last = re.finditer(rf"</({_PREFIX})({earlier})>|<({_PREFIX})({earlier})\s*/>", xml)
    prefix = last[1] or last[3] or ""
    return f'{xml[: last.end()]}<{prefix}calcPr fullCalcOnLoad="1"/>{xml[last.end() :]}'
