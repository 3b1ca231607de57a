"""Read numbers as people write them: 1.5, 1,5, 1,234.5, 1.234,5 and 1 234."""

import contextlib
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

# For each decimal mark, a number whose digits are in groups of three.
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}'’\s]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


def number(cell: str, mark: str) -> float:
    """NaN for a cell that is not a number with this decimal mark."""
    cell = cell.replace("−", "-")
    if _GROUPED[mark].fullmatch(cell):
        cell = re.sub(rf"[^-\d{mark}]", "", cell)
    if "_" in cell or (mark == "," and "." in cell):
        return math.nan
    try:
        return float(cell.replace(mark, "."))
    except ValueError:
        return math.nan


def numbers(cells: list[str], mark: str) -> np.ndarray:
    """`number` of each cell."""
    if mark == "." and "_" not in "".join(cells):
        with contextlib.suppress(ValueError):  # most columns are plain, and need no closer look
            return np.array(list(map(float, cells)), float)
    values = {cell: number(cell, mark) for cell in set(cells)}
    return np.array([values[cell] for cell in cells], float)


def marks_of(cell: str) -> list[str]:
    """The decimal marks with which the cell is a number: none, one or both."""
    return [mark for mark in ".," if math.isfinite(number(cell, mark))]


def decimal_mark(rows: Iterable[tuple[int, Sequence[str]]], usual: str) -> str:
    """The first number that can be read in only one way decides for the whole table."""
    doubt = None
    for row, cells in rows:
        if "".join(cells).isdecimal():
            continue
        for cell in cells:
            marks = marks_of(cell) if "." in cell or "," in cell else []
            if len(marks) == 1:
                return marks[0]
            if marks and usual not in cell:
                doubt = doubt or f"{cell!r} in row {row}"
    if doubt:
        raise ValueError(
            f"{doubt} may have a decimal mark or a thousands separator; "
            f"save it with {usual!r} or neither"
        )
    return usual


def spelled(value: float) -> str:
    """A number as a cell: 3 for 3.0, and nothing for NaN."""
    return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
