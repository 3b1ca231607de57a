"""A table before anything is made of it: named columns of text or of numbers.

Every source becomes a `Table`, be it a file, a data frame or an array. So there is one place that
decides what a cell means, and that can say which cell is wrong.
"""

import math
import numbers
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tinygraph.data import numerals
from tinygraph.data.names import positions

TEXT = np.dtypes.StringDType()
MISSING = ("NA", "N/A", "#N/A", "<NA>", "NaN", "null", "?")  # in any case, these mark a gap
_LARGEST = 1e300  # or the difference of two numbers could overflow
_MISSING_NUMBER = {"none", "-", "."}  # among numbers; among words they may well be categories
_REGIONS = {"EMEA", "APAC", "APJ", "LATAM"}  # beside one of these, NA is North America


@dataclass(frozen=True, eq=False)
class Column:
    """`cells` are numbers with NaN for a gap, or text as it was written."""

    name: str
    cells: np.ndarray
    categorical: bool = False  # its source says so, whatever the cells look like
    cut_off: int | None = None  # the first row that ends before it reaches this column
    is_index: bool = False  # a Parquet file's note that pandas had the rows' names here

    @property
    def is_text(self) -> bool:
        return self.cells.dtype == TEXT

    def texts(self) -> list[str]:
        """Each cell as text, with accents in one spelling."""
        if not self.is_text:
            return list(map(as_cell, self.cells.tolist()))
        return [unicodedata.normalize("NFC", cell) for cell in self.cells.tolist()]

    def categories(self, missing: Sequence[str], declared: bool = False) -> list[str]:
        """`texts`, with nothing in place of those that mark a gap.

        Where the source says that these are categories, or the user has `declared` words to be,
        NA is one like any other. Only marks that the user has named still count.
        """
        texts = self.texts()
        distinct = set(texts)
        is_words = declared and not any(map(numerals.marks_of, distinct))
        if (self.categorical or is_words) and tuple(missing) == MISSING:
            return texts
        words = gap_words(missing)
        gaps = {text for text in distinct if text.casefold() in words}
        if _are_places(distinct - gaps):
            gaps.discard("NA")
        return ["" if text in gaps else text for text in texts]


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. If they are not `named`, their names are their numbers from 1."""

    columns: Sequence[Column]
    row_numbers: np.ndarray  # as a spreadsheet shows them; from 0 for an array or a data frame
    named: bool = True
    mark: str = "."  # the decimal mark
    picture: tuple[int, ...] | None = None  # (height, width, colours), if each row is a picture
    notes: list[str] = field(default_factory=list)  # what the user should know of its reading
    header_was_told: bool = False  # by the user, so that it is not doubted
    sheet: str = ""  # its title, in a workbook

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def blank_rows(self) -> np.ndarray:
        """The numbers of those between its rows, which the reader passed over."""
        first, last = self.row_numbers[[0, -1]]
        return np.setdiff1d(np.arange(first, last), self.row_numbers)

    def find(self, names: Sequence[str]) -> list[Column]:
        """The columns with these names."""
        return [self.columns[position] for position in positions(self.names, names)]

    def without(self, column: Column) -> "Table":
        """A table of the other columns."""
        return replace(self, columns=[other for other in self.columns if other is not column])

    def cell(self, row: int, column: Column) -> str:
        """Where a cell is, for a message."""
        name = repr(column.name) if self.named else column.name
        return f"row {self.row_numbers[row]}, column {name}"

    def check_whole(self, column: Column) -> None:
        """A row that ends too soon may have lost a cell anywhere, so it is not taken for gaps."""
        if column.cut_off is not None:
            raise ValueError(
                f"{self.cell(column.cut_off, column)} is empty, for the row has too few cells; "
                "give it a separator for each column, or delete it"
            )

    def has_only_numbers(self, column: Column) -> bool:
        """Whether the column has neither a gap nor a word."""
        return bool(np.all(abs(self._floats(column)) <= _LARGEST))

    def _floats(self, column: Column) -> np.ndarray:
        """NaN for each cell that is no number."""
        if column.is_text:
            return numerals.numbers(column.cells.tolist(), self.mark)
        return column.cells.astype(float)

    def numbers(self, column: Column, missing: Collection[str] | None) -> np.ndarray:
        """Floats, with NaN where a cell is empty or one of `missing`. None allows no gap."""
        self.check_whole(column)
        values = self._floats(column)
        gaps = gap_words(missing or (), among_numbers=True)
        is_number = abs(values) <= _LARGEST  # which NaN is not
        for row in np.flatnonzero(~is_number):
            cell = column.cells[row] if column.is_text else numerals.spelled(values[row])
            if missing is None or cell.casefold() not in gaps:
                raise ValueError(f"{self.cell(int(row), column)} {self._fault(cell, values[row])}")
        numeric_marks = [numerals.number(word, ".") for word in gaps]  # such as -999
        return np.where(np.isin(values, numeric_marks), np.nan, values)

    def _fault(self, cell: str, value: float) -> str:
        if not cell:
            return "is empty"
        if math.isfinite(value):
            return f"has {cell[:40]!r}, and the limit is 1e300"
        return f"has {cell[:40]!r}, which is not a number like 1{self.mark}5"


def gap_words(missing: Collection[str], among_numbers: bool = False) -> set[str]:
    """The cells that mark a gap, in lower case."""
    words = {"", *(word.casefold() for word in missing)}
    return words | _MISSING_NUMBER if among_numbers else words


def _are_places(codes: set[str]) -> bool:
    """Among EU and AS, NA is North America, and among ZA and BW it is Namibia."""
    have_two_letters = len(codes) > 1 and all(re.fullmatch("[A-Z]{2}", code) for code in codes)
    return have_two_letters or bool(codes & _REGIONS)


def as_cell(value: Any) -> str:
    """Any value of a data frame or a workbook as text."""
    if isinstance(value, str):
        return str(value).strip()
    if isinstance(value, bytes):
        return value.decode().strip()
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, np.timedelta64) and np.isnat(value):  # NumPy counts it as an integer
        return ""
    if isinstance(value, numbers.Integral):
        return str(value)
    if isinstance(value, numbers.Real):
        return numerals.spelled(float(value))
    if isinstance(value, Collection):
        kind = type(value).__name__
        raise TypeError(f"a cell's argument must be a string or a real number, not {kind!r}")
    text = str(value).removesuffix(" 00:00:00")  # a workbook has times where people see dates
    return "" if text in ("None", "<NA>", "NaT") else text
