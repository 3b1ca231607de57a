"""Change some cells of a CSV file. Titles, quotes, spaces and line endings stay, byte for byte."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from tinygraph.data.delimited import delimiter_of
from tinygraph.data.numerals import marks_of
from tinygraph.data.table import Table
from tinygraph.scripts.patching import Fills

_BYTE_ORDER_MARK = "\ufeff"


class Field(NamedTuple):
    """A cell as it stands in the file."""

    row: int
    position: int
    text: str  # with its quotes and spaces
    ending: str  # the delimiter or the line end after it

    @property
    def is_quoted(self) -> bool:
        return self.text.lstrip(" ").startswith('"')

    @property
    def cell(self) -> str:
        if not self.is_quoted:
            return self.text.strip()
        [[unquoted]] = csv.reader([self.text.lstrip(" ")])
        return unquoted.strip()


def is_formula(cell: str) -> bool:
    """Whether a spreadsheet would run it."""
    return len(cell) > 1 and cell[0] in "=+-@" and not marks_of(cell)


def patched_csv(content: bytes, table: Table, fills: Fills) -> tuple[bytes, int]:
    """The new file, and how many cells had to be kept from being formulas."""
    delimiter = delimiter_of(content)
    changes: dict[tuple[int, int], str] = {}
    for position, cells in fills.items():
        for row, cell in cells.items():
            changes[table.row_numbers[row], position] = cell

    text = content.decode()
    pieces = [_BYTE_ORDER_MARK] if text.startswith(_BYTE_ORDER_MARK) else []
    guarded = 0
    for field in _fields(text.removeprefix(_BYTE_ORDER_MARK), delimiter):
        old = field.cell
        new = changes.get((field.row, field.position), old)
        if is_formula(new):
            new = f"'{new}"
            guarded += 1
        # A spreadsheet that splits at another delimiter would find a formula inside a bare cell.
        hides_formula = not field.is_quoted and re.search(r"[,;\t]\s*[-=+@]", new)
        stays = new == old and not hides_formula
        pieces += [field.text if stays else _written(new, delimiter), field.ending]
    return "".join(pieces).encode(), guarded


def _written(cell: str, delimiter: str) -> str:
    is_number = delimiter not in cell and marks_of(cell)
    if is_number or not re.search(r'[",;|\t\r\n]', cell):
        return cell
    return '"' + cell.replace('"', '""') + '"'


def _fields(text: str, delimiter: str) -> Iterator[Field]:
    """The csv module has already accepted the text, but it does not say where a field lies."""
    quoted = r' *"(?:[^"]|"")*+"'
    bare = rf"[^{delimiter}\r\n]*"
    ending = rf"[{delimiter}]|\r\n?|\n|\Z"
    row, position = 1, 0
    for match in re.finditer(f"({quoted}|{bare})({ending})", text):
        field = Field(row, position, *match.groups())
        yield field
        if field.ending == delimiter:
            position += 1
        else:
            row, position = row + 1, 0
