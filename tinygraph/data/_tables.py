"""Read a CSV or TSV table as people save it. Where a guess could give a wrong number, name the cell and stop."""

import array
import contextlib
import csv
import io
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

MOST_TABLE_BYTES = 2**28
_SAMPLE = 100  # the first rows decide the delimiter and the header
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}'’\s]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}

Line = tuple[int, list[str]]  # a row's number as a spreadsheet shows it, and its cells


class Rows(NamedTuple):
    x: np.ndarray
    labels: np.ndarray | None
    columns: tuple[str, ...]


def parse_table(content: bytes, label_column: str | None, columns: Sequence[str]) -> Rows:
    """The numbers in `columns`, or else in every column but the labels'."""
    delimiter = max(
        "\t;|,", key=lambda delimiter: _agreement(content, delimiter)
    )  # a tie goes to the first
    wanted = [*columns, label_column] if label_column else list(columns)
    start, header = _header(list(itertools.islice(_lines(content, delimiter), _SAMPLE)), wanted)
    named = start > 0
    if label_column and not named:
        raise ValueError(f"it has no header row, so no column is named {label_column!r}")
    label = positions(header, [label_column])[0] if label_column else None
    used = positions(header, columns if columns and named else [name for name in header if name])
    used = [position for position in used if position != label]
    unnamed = [position for position, name in enumerate(header) if not name]

    def body() -> Iterator[Line]:
        return (
            (row, cells + [""] * (len(header) - len(cells)))
            for row, cells in _lines(content, delimiter, start)
        )

    mark = _decimal_mark(
        ((row, [cells[position] for position in used]) for row, cells in body()), delimiter
    )
    values, labels, rows = array.array("d"), [], 0
    for row, cells in body():
        for position in [*unnamed, *range(len(header), len(cells))]:
            # pandas and R write the rows' numbers first, in a column with no name.
            if cells[position] and not (position == 0 and cells[0].isdigit()):
                raise ValueError(
                    f"row {row}, column {position + 1} has {cells[position]!r} but no name in the header"
                )
        numbers = _numbers([cells[position] for position in used], mark)
        wrong = (
            []
            if math.isfinite(sum(numbers))
            else [p for p, n in zip(used, numbers) if not math.isfinite(n)]
        )
        if label is not None:
            labels.append(unicodedata.normalize("NFC", cells[label]))
            wrong += [] if cells[label] else [label]
        if wrong:
            cell, where = (
                cells[wrong[0]],
                f"row {row}, column {header[wrong[0]] if named else wrong[0] + 1!r}",
            )
            hint = (
                ""
                if rows or columns
                else "; a column of text must be the --label-column, or be deleted"
            )
            cause = (
                f"has {cell[:40]!r}, which is not a number like 1{mark}5{hint}"
                if cell
                else "is empty"
            )
            raise ValueError(f"{where} {cause}")
        values.extend(numbers)
        rows += 1
    if not values:
        raise ValueError(f"it has no numbers below its header in row {start}")
    if (
        labels
        and re.fullmatch(r"(grand )?total|sum|mean|average", key(labels[-1]))
        and labels.count(labels[-1]) == 1
    ):
        raise ValueError(
            f"row {row} looks like a summary, for it alone has the label {labels[-1]!r}; delete it"
        )
    names = tuple(header[position] for position in used) if named else ()
    return Rows(
        np.asarray(values).reshape(rows, -1),
        None if label is None else np.array(labels, object),
        names,
    )


def positions(header: Sequence[str], names: Iterable[str]) -> list[int]:
    """Where each name is. Letter case and spacing count only if they are all that tells two columns apart."""
    places: dict[str, list[int]] = {}
    for position, name in enumerate(header):
        places.setdefault(key(str(name)), []).append(position)
    found = []
    for name in names:
        alike = places.get(key(name), [])
        matches = [position for position in alike if header[position] == name] or alike
        if len(matches) != 1:
            listing = ", ".join(f"{name!r:.40}" for name in header[:12]) + (
                ", ..." if len(header) > 12 else ""
            )
            raise ValueError(
                f"there are {len(matches) or 'no'} columns named {name!r} among {listing}"
            )
        found += matches
    if len(set(found)) < len(found):
        raise ValueError(
            f"column {header[Counter(found).most_common(1)[0][0]]!r} would be used twice"
        )
    return found


def key(name: str) -> str:
    """What is left of a name however it was typed. NumPy starts a header with #, and we start some names with '."""
    return re.sub(
        r"[\s_\0]+|(?<=\w)-(?=\w)", " ", unicodedata.normalize("NFKC", name).casefold()
    ).strip(" .'#")


def _lines(content: bytes, delimiter: str, after: int = 0, strict: bool = True) -> Iterator[Line]:
    text, row = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline=""), 0
    try:
        for row, cells in enumerate(
            csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict), 1
        ):
            cells = list(map(str.strip, cells))
            if row > after and any(cells):
                yield row, cells
    except UnicodeDecodeError as error:
        raise ValueError('it is not UTF-8 text; save it as "CSV UTF-8"') from error
    except csv.Error as error:
        if strict:
            raise ValueError(
                f"row {row + 1} has a stray quote or an overlong cell: {error}"
            ) from error


def _agreement(content: bytes, delimiter: str) -> int:
    """How many of the first rows this delimiter splits into the same number of cells."""
    sample = itertools.islice(_lines(content, delimiter, strict=False), _SAMPLE)
    return max(Counter(len(cells) for _, cells in sample if len(cells) > 1).values(), default=0)


def _header(sample: list[Line], wanted: list[str]) -> Line:
    """The first row about as full as the others; above it are titles. With no header: row 0, and made-up names."""
    if not sample:
        raise ValueError("it is empty")
    width = Counter(sum(map(bool, cells)) for _, cells in reversed(sample)).most_common(1)[0][0]
    full = [(row, cells) for row, cells in sample if sum(map(bool, cells)) > width / 2]
    keys = set(map(key, wanted))
    for row, cells in full:
        if keys and keys <= set(map(key, cells)):
            return row, cells
    row, cells = next(
        line for line in full if sum(map(bool, line[1][1:])) >= width - 1
    )  # the first may be unnamed
    filled = [cell for cell in cells if cell]
    numbers = sum(any(math.isfinite(_number(cell, mark)) for mark in ".,") for cell in filled)
    if numbers < len(filled) / 2 or (
        len(filled) > 2 and filled == [str(n) for n in range(len(filled))]
    ):  # as pandas
        return row, cells
    if numbers < len(filled) or row != sample[0][0]:
        raise ValueError(
            f"cannot tell whether row {row} is the header or data; give each column a name that is text"
        )
    return 0, [
        str(n) if any(column) else ""
        for n, column in enumerate(itertools.zip_longest(*(c for _, c in sample)))
    ]


def _decimal_mark(lines: Iterable[Line], delimiter: str) -> str:
    """The first number that can be read only one way decides for the whole table."""
    usual, doubt = "," if delimiter == ";" else ".", None
    for row, cells in lines:
        for cell in () if "".join(cells).isdecimal() else cells:
            if "." in cell or "," in cell:
                marks = [mark for mark in ".," if math.isfinite(_number(cell, mark))]
                if len(marks) == 1:
                    return marks[0]
                if marks and usual not in cell:
                    doubt = doubt or f"{cell!r} in row {row}"
    if doubt:
        raise ValueError(
            f"{doubt} may have a decimal mark or a thousands separator; save it with {usual!r} or neither"
        )
    return usual


def _numbers(cells: list[str], mark: str) -> list[float]:
    if mark == "." or "".join(cells).isdecimal():
        with contextlib.suppress(ValueError):  # most rows are plain, and need no look at each cell
            if "_" not in "".join(cells):
                return list(map(float, cells))
    return [_number(cell, mark) for cell in cells]


def _number(cell: str, mark: str) -> float:
    """NaN for a cell that is not a number with this decimal mark."""
    cell = cell.replace("−", "-")
    if _GROUPED[mark].fullmatch(cell):
        cell = re.sub(rf"[^-\d{mark}]", "", cell)
    try:
        return (
            math.nan
            if "_" in cell or (mark == "," and "." in cell)
            else float(cell.replace(mark, "."))
        )
    except ValueError:
        return math.nan
