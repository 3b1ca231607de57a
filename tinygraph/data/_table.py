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

from tinygraph.data import _numbers
from tinygraph.data._names import positions

TEXT = np.dtypes.StringDType()
MISSING = ("NA", "N/A", "#N/A", "<NA>", "NaN", "null", "?")  # in any case, these mark a gap
_MOST_CODES = 50
_MISSING_NUMBER = {"none", "-", "."}  # among numbers; among words they may well be categories


@dataclass(frozen=True, eq=False)
class Column:
    """`cells` are numbers with NaN for a gap, or text as it was written."""

    name: str
    cells: np.ndarray
    categorical: bool = False  # its source says so, whatever the cells look like
    cut_off: int | None = None  # the first row that ends before it reaches this column

    @property
    def is_text(self) -> bool:
        return self.cells.dtype == TEXT

    def texts(self) -> list[str]:
        """Each cell as text, with accents in one spelling."""
        if not self.is_text:
            return list(map(as_cell, self.cells.tolist()))
        return [unicodedata.normalize("NFC", cell) for cell in self.cells.tolist()]


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. If they are not `named`, their names are their numbers from 1."""

    columns: Sequence[Column]
    row_numbers: np.ndarray  # as a spreadsheet shows them; from 0 for an array or a data frame
    named: bool = True
    mark: str = "."  # the decimal mark
    picture: tuple[int, ...] | None = None  # (height, width, colours), if each row is a picture
    notes: list[str] = field(default_factory=list)  # what the user should know of its reading

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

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

    def numbers(self, column: Column, missing: Collection[str] | None) -> np.ndarray:
        """Floats, with NaN where a cell is empty or one of `missing`. None allows no gap."""
        self.check_whole(column)
        if column.is_text:
            values = _numbers.numbers(column.cells.tolist(), self.mark)
        else:
            values = column.cells.astype(float)
        gaps = gap_words(missing or (), among_numbers=True)
        for row in np.flatnonzero(~(abs(values) <= 1e300)):
            cell = column.cells[row] if column.is_text else _numbers.spelled(values[row])
            if missing is not None and cell.casefold() in gaps:
                continue
            if not cell:
                cause = "is empty"
            elif math.isfinite(values[row]):
                cause = f"has {cell[:40]!r}, and the limit is 1e300"
            else:
                cause = f"has {cell[:40]!r}, which is not a number like 1{self.mark}5"
            raise ValueError(f"{self.cell(int(row), column)} {cause}")
        codes = [_numbers.number(word, ".") for word in gaps]  # such as -999
        return np.where(np.isin(values, codes), np.nan, values)


def gap_words(missing: Collection[str], among_numbers: bool = False) -> set[str]:
    """The cells that mark a gap, in lower case."""
    words = {"", *(word.casefold() for word in missing)}
    return words | _MISSING_NUMBER if among_numbers else words


def without_gaps(texts: list[str], missing: Collection[str]) -> list[str]:
    """The cells, with nothing in place of those that mark a gap."""
    words, distinct = gap_words(missing), set(texts)
    gaps = {text for text in distinct if text.casefold() in words}
    others = distinct - gaps
    if len(others) > 1 and all(re.fullmatch("[A-Z]{2}", text) for text in others):
        gaps.discard("NA")  # among EU and AS it is North America, and among ZA and BW Namibia
    return ["" if text in gaps else text for text in texts]


def as_cell(value: Any) -> str:
    """Any value of a data frame or a workbook as text."""
    if isinstance(value, str):
        return str(value).strip()
    if isinstance(value, bytes):
        return value.decode().strip()
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, numbers.Integral):
        return str(value)
    if isinstance(value, numbers.Real):
        return _numbers.spelled(float(value))
    if isinstance(value, Collection):
        kind = type(value).__name__
        raise TypeError(f"a cell's argument must be a string or a real number, not {kind!r}")
    text = str(value).removesuffix(" 00:00:00")  # a workbook has times where people see dates
    return "" if text in ("None", "<NA>", "NaT") else text


def column_of(name: str, values: np.ndarray, categorical: bool = False) -> Column:
    """A column from a vector of any dtype."""
    if values.dtype.kind == "c":
        raise ValueError(f"column {name!r} holds complex numbers")
    if values.dtype.kind in "fiu":
        return Column(name, values, categorical)
    return Column(name, np.array([as_cell(value) for value in values], TEXT), categorical)


def typed_column(name: str, values: np.ndarray, categorical: bool) -> Column:
    """A column from a source that tells text from numbers. There, "1", "2" and "3" are codes."""
    column = column_of(name, values, categorical)
    if column.is_text and any(isinstance(value, str) and value.isdecimal() for value in values):
        codes = set(column.cells.tolist()) - {""}
        if len(codes) <= min(_MOST_CODES, len(values) / 2) and all(map(str.isdecimal, codes)):
            return replace(column, categorical=True)
    return column


def as_table(rows: Any, names: Sequence[str] | None = None) -> Table:
    """A data frame, an array, or a list of rows. `names` are those of an array's columns."""
    if isinstance(rows, Table):
        return rows
    if names is None and hasattr(rows, "columns"):
        return _frame_table(rows)
    if np.ma.is_masked(rows):
        rows = np.where(rows.mask, None, rows.data)
    array = np.asarray(rows)
    if array.dtype.kind == "U":  # NumPy has made text of any numbers and gaps in a list
        array = np.asarray(rows, object)
    if array.ndim < 2 or 0 in array.shape[1:]:
        raise ValueError(f"the data must have the shape (rows, columns), not {array.shape}")
    array = array.reshape(len(array), math.prod(array.shape[1:]))
    if names is not None and len(names) != array.shape[1]:
        raise ValueError(f"there are {len(names)} column names for rows of shape {array.shape}")
    header = [str(n + 1) for n in range(array.shape[1])] if names is None else names
    columns = [column_of(name, values) for name, values in zip(header, array.T)]
    return Table(columns, np.arange(len(array)), named=names is not None)


def _frame_table(frame: Any) -> Table:
    labels = list(frame.columns)
    if len(set(labels)) < len(labels):
        positions(list(map(str, labels)), map(str, labels))  # says which name is there twice
    named = any(isinstance(label, str) for label in labels)
    columns = []
    for position, label in enumerate(labels):
        series = frame[label]
        categorical = str(getattr(series, "dtype", "")).lower().startswith("categor")
        name = str(label) if named else str(position + 1)
        columns.append(typed_column(name, np.asarray(series), categorical))
    if not columns:
        raise ValueError("the data has no columns")
    return Table(columns, np.arange(len(columns[0].cells)), named)
