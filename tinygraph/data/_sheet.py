"""Find the table on a sheet of text cells, which may have titles above it and blank rows in it.

Where a guess could give a wrong number, name the cell and stop.
"""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tinygraph.data._files import MOST_VALUES, check_size
from tinygraph.data._names import key, positions
from tinygraph.data._numbers import decimal_mark, marks_of, numbers
from tinygraph.data._table import TEXT, Column, Table, as_cell

SAMPLE = 100  # the first rows decide the delimiter and the header

Line = tuple[int, list[str]]  # a row's number as a spreadsheet shows it, and its cells


class Wanted(NamedTuple):
    """The names that the header is known to have. They help to find it."""

    features: Sequence[str] = ()  # those that a model was trained on; none stands for all
    others: Sequence[str] = ()  # those that are not read as numbers, such as the labels'


def parse_sheet(lines: Callable[[], Iterator[Line]], usual_mark: str, wanted: Wanted) -> Table:
    """`lines()` gives the rows that are not blank, afresh at each call."""
    sample = list(itertools.islice(lines(), SAMPLE))
    start, header = _header(sample, [*wanted.features, *wanted.others])
    named = start > 0
    lengths = {row: len(cells) for row, cells in lines() if row > start}
    if not lengths:
        raise ValueError(f"it has no numbers or other cells below its header in row {start}")
    check_size(len(lengths) * len(header), MOST_VALUES, "cells")
    grid = np.empty((len(lengths), len(header)), TEXT)
    # pandas and R write the rows' names first, in a column that has no name itself.
    unnamed = [position for position, name in enumerate(header) if position > 0 and not name]
    body = (line for line in lines() if line[0] > start)
    for index, (row, cells) in enumerate(body):
        for position in [*unnamed, *range(len(header), len(cells))]:
            if position < len(cells) and cells[position]:
                raise ValueError(
                    f"row {row}, column {position + 1} has {cells[position]!r} "
                    "but no name in the header"
                )
        grid[index, : len(cells)] = cells[: len(header)]

    candidates = [position for position, name in enumerate(header) if name]
    if named and wanted.features:
        candidates = positions(header, wanted.features)
    others = set(map(key, wanted.others))
    candidates = [position for position in candidates if key(header[position]) not in others]
    rows = ((row, cells[candidates].tolist()) for row, cells in zip(lengths, grid))
    mark = decimal_mark(rows, usual_mark)

    ends, columns = np.array(list(lengths.values())), []
    for position, name in enumerate(header):
        short = np.flatnonzero(ends <= position)
        cut_off = int(short[0]) if short.size and name else None
        columns.append(Column(name, grid[:, position], cut_off=cut_off))
    return Table(columns, np.array(list(lengths)), named, mark)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _header(sample: list[Line], wanted: list[str]) -> Line:
    """The first row that is about as full as the others. Above it are titles.

    A sheet with no header gets row 0, and its columns' numbers for names.
    """
    if not sample:
        raise ValueError("it is empty")
    [(width, _)] = Counter(_filled(cells) for _, cells in reversed(sample)).most_common(1)
    full = [(row, cells) for row, cells in sample if _filled(cells) > width / 2]
    keys = set(map(key, wanted))
    for row, cells in full:
        if keys and keys <= set(map(key, cells)):
            return row, cells
    # The header's first cell may be empty.
    row, cells = next(line for line in full if _filled(line[1][1:]) >= width - 1)
    filled = [cell for cell in cells if cell]
    numeric = sum(bool(marks_of(cell)) for cell in filled)
    by_pandas = len(filled) > 2 and filled == [str(n) for n in range(len(filled))]
    if numeric < len(filled) / 2 or by_pandas:
        return row, cells
    if numeric < len(filled) or row != sample[0][0]:
        raise _header_or_data(row)
    columns = itertools.zip_longest(*(cells for _, cells in sample))
    return 0, [str(n + 1) if any(column) else "" for n, column in enumerate(columns)]


def _header_or_data(row: int) -> ValueError:
    return ValueError(
        f"cannot tell whether row {row} is the header or data; give each column a name that is text"
    )


def check_summary(table: Table, column: Column) -> None:
    """Refuse a last row of totals, which would be learnt as if it were one more case."""
    if not column.is_text:
        return
    last = column.cells[-1]
    is_summary = re.fullmatch(r"((grand |sub)?totals?|sum|mean|average):?", key(last))
    if is_summary and np.count_nonzero(column.cells == last) == 1:
        raise ValueError(
            f"row {table.row_numbers[-1]} looks like a summary, for it alone has {last!r} "
            f"in column {column.name!r}; delete it"
        )


def _check_sums(table: Table, columns: list[Column]) -> None:
    """Refuse a last row of totals that no word gives away. A few columns are enough to tell."""
    numeric = [column for column in columns if marks_of(column.cells[-1])][:5]
    summed = 0
    for column in numeric:
        values = np.nan_to_num(numbers(column.cells.tolist(), table.mark), posinf=0, neginf=0)
        above, last = values[:-1].clip(-1e200, 1e200), values[-1]
        if np.count_nonzero(above) >= 8 and math.isclose(above.sum(), last, rel_tol=1e-6):
            summed += 1
    if summed > len(numeric) / 2:
        raise ValueError(f"row {table.row_numbers[-1]} holds the sums of the others; delete it")


def check_rows(table: Table) -> None:
    """Refuse the rows that are not cases, but that text columns would take without complaint."""
    named = [column for column in table.columns if column.name and column.is_text]
    for column in table.columns:
        check_summary(table, column)
    _check_sums(table, named)
    first_row = {as_cell(column.cells[0]) for column in table.columns}
    if first_row - {""} == {"-"}:
        raise ValueError(
            f"row {table.row_numbers[0]} has only dashes, like a row of units; delete it"
        )
    if len(named) < 2:
        return
    # A name that is among its own column's cells is a header met again, or was never a name.
    echoes = np.array([column.cells == column.name for column in named])
    if table.named and echoes.all(axis=0).any():
        row = table.row_numbers[echoes.all(axis=0).argmax()]
        raise ValueError(f"row {row} is the same as the first; keep one header, or add one")
    if table.named and echoes.any(axis=1).mean() >= 0.5:
        raise _header_or_data(table.row_numbers[0] - 1)
    first, *rest = (column.cells[-1] for column in named)
    if len(rest) > 1 and not any(rest) and re.search(r"[:*]|\s\S+\s", first):
        raise ValueError(
            f"row {table.row_numbers[-1]} looks like a note: {first[:40]!r}; delete it"
        )
