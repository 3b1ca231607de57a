"""Make a table of a sheet of text cells, which may have titles above it and blank rows in it."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from tinygraph.data.files import MOST_VALUES, check_size
from tinygraph.data.headers import Line, Wanted, count_filled, find_header, first_rows
from tinygraph.data.names import key, positions
from tinygraph.data.numerals import decimal_mark
from tinygraph.data.table import TEXT, Column, Table


def parse_sheet(lines: Callable[[], Iterator[Line]], usual_mark: str, wanted: Wanted) -> Table:
    """`lines()` gives the rows that are not blank, afresh at each call."""
    header_row, names = _header(lines(), wanted)
    wanted.check_width(count_filled(names))
    named = header_row > 0

    lengths = {row: len(cells) for row, cells in lines() if row > header_row}
    if not lengths:
        raise ValueError(f"it has no numbers or other cells below its header in row {header_row}")
    body = (line for line in lines() if line[0] > header_row)
    grid = _grid(body, len(lengths), names)

    numeric = _numeric_positions(names, named, wanted)
    numeric_cells = ((row, cells[numeric].tolist()) for row, cells in zip(lengths, grid))
    mark = decimal_mark(numeric_cells, usual_mark)

    row_lengths = np.array(list(lengths.values()))
    columns = []
    for position, name in enumerate(names):
        too_short = np.flatnonzero(row_lengths <= position)
        cut_off = int(too_short[0]) if too_short.size and name else None
        columns.append(Column(name, grid[:, position], cut_off=cut_off))
    was_told = wanted.header_row is not None
    return Table(columns, np.array(list(lengths)), named, mark, header_was_told=was_told)


def _header(lines: Iterator[Line], wanted: Wanted) -> Line:
    if wanted.header_row:
        for row, cells in lines:
            if row == wanted.header_row:
                return row, cells
        raise ValueError(f"row {wanted.header_row} is empty, so it cannot be the header")
    sample = first_rows(lines)
    if not sample:
        raise ValueError("it is empty")
    return find_header(sample, wanted)


def _grid(body: Iterable[Line], row_count: int, names: list[str]) -> np.ndarray:
    """(rows, columns) of text. A cell under no name would be lost, and is refused."""
    width = len(names)
    check_size(row_count * width, MOST_VALUES, "cells")
    grid = np.empty((row_count, width), TEXT)
    # The first column may have no name: pandas and R write the rows' own names there.
    unnamed = [position for position in range(1, width) if not names[position]]
    for index, (row, cells) in enumerate(body):
        past_the_header = range(width, len(cells))
        for position in [*unnamed, *past_the_header]:
            if position < len(cells) and cells[position]:
                raise ValueError(
                    f"row {row}, column {position + 1} has {cells[position]!r} "
                    "but no name in the header"
                )
        grid[index, : len(cells)] = cells[:width]
    return grid


def _numeric_positions(names: list[str], named: bool, wanted: Wanted) -> list[int]:
    """Those of the columns that may be read as numbers."""
    if named and wanted.features:
        in_use = positions(names, wanted.features)
    else:
        in_use = [position for position, name in enumerate(names) if name]
    others = set(map(key, wanted.others))
    return [position for position in in_use if key(names[position]) not in others]
