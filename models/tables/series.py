"""Fill a gap in a series from the cells before and after it.

The imputer's nets see one row at a time. Where the rows are a series, such as weekly readings, the
neighbours of a gap can say much more than the rest of its row. So each way to line the rows up is
tried on the known cells, and one is used where it is clearly better than the nets.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tinygraph.data.dates import readings_as_dates
from tinygraph.data.table import Table
from tinygraph.models.tables.encoding import Encoding
from tinygraph.models.tables.imputer import Score
from tinygraph.models.tables.training import generator

_DRAWING = 3  # a place for random numbers, after those of imputer.py
_FEWEST_CELLS = 10  # to try a line on
_CLEARLY_BETTER = 0.7  # of the error of the nets, and of the mean
_MOST_TRIED = 3  # columns of dates, and columns that may tell several series apart
_SORTED = 0.7  # of the steps from cell to cell, which go one way if the rows were sorted by them


@dataclass(frozen=True, eq=False)
class Line:
    """The rows in some order. A group is a series of its own, such as that of one station."""

    name: str
    times: np.ndarray  # (rows), with NaN for a row that has no place on the line
    groups: np.ndarray  # (rows), likewise
    dates: str | None = None  # the column that gives the times, unless the rows' order does

    def order(self) -> np.ndarray:
        """The rows that have a place, group by group and from early to late."""
        rows = np.lexsort((self.times, self.groups))
        has_place = ~np.isnan(self.times + self.groups)
        return rows[has_place[rows]]

    def between(
        self, cells: np.ndarray, rows: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> np.ndarray:
        """What each of the `rows` would have on a straight line between the cells of two others.

        An end in another group does not count. Without either end, the result is NaN.
        """
        has_before = self.groups[before] == self.groups[rows]
        has_after = self.groups[after] == self.groups[rows]
        start, end = np.where(has_before, before, after), np.where(has_after, after, before)
        length = self.times[end] - self.times[start]
        way = self.times[rows] - self.times[start]
        fraction = np.divide(way, length, out=np.full(len(rows), 0.5), where=length != 0)
        guesses = (1 - fraction) * cells[start] + fraction * cells[end]
        return np.where(has_before | has_after, guesses, np.nan)


@dataclass(frozen=True, eq=False)
class Series:
    """A column that is filled along a line."""

    line_name: str
    guesses: np.ndarray  # (rows), with NaN but for the gaps that the line reaches
    errors: np.ndarray  # on known cells, in the column's unit
    limits: tuple[float, float]  # the lowest and the highest known cell
    score: Score


def drawing(seed: int, number: int) -> np.random.Generator:
    """The random numbers for the series in the draw with this number."""
    return generator(seed, _DRAWING, number)


def with_series(
    filled: np.ndarray, found: dict[int, Series], rng: np.random.Generator | None = None
) -> np.ndarray:
    """The nets' filling, with the series' guesses in place of theirs.

    With `rng` it is a draw, and each guess gets an error such as the known cells had.
    """
    filled = filled.copy()
    for index, series in found.items():
        reached = ~np.isnan(series.guesses)
        errors = 0 if rng is None else rng.choice(series.errors, reached.sum())
        filled[reached, index] = (series.guesses[reached] + errors).clip(*series.limits)
    return filled


def find_series(
    table: Table, encoding: Encoding, values: np.ndarray, scores: Sequence[Score]
) -> dict[int, Series]:
    """By column in use, those of numbers that a line fills clearly better than the nets' `scores`."""
    found: dict[int, Series] = {}
    numeric = np.flatnonzero(~encoding.is_category).tolist()
    sort_keys = {index for index in numeric if _has_sorted_gaps(values[:, index])}
    for line in _lines(table, encoding, values):
        order = line.order()
        for index in numeric:
            is_own_line = encoding.columns[index].name == line.dates  # years foretell themselves
            if is_own_line or (index in sort_keys and line.dates is None):
                continue
            series = _along(line, order, values[:, index])
            if series is None:
                continue
            to_beat = _CLEARLY_BETTER * min(scores[index].error or 1, 1)
            if index in found:
                to_beat = found[index].score.error
            if series.score.error < to_beat:
                found[index] = series
    return found


def _has_sorted_gaps(cells: np.ndarray) -> bool:
    """Whether the rows seem to be sorted by this column, as a whole or group by group.

    Such a column looks like a perfect series. But sorting puts the gaps last or first, whatever
    their values were, so their neighbours say nothing of them.
    """
    is_known = ~np.isnan(cells)
    steps = np.diff(cells[is_known])
    if is_known.all() or not steps.any():
        return False
    if np.sum(steps < 0) > np.sum(steps > 0):
        steps = -steps
    if np.sum(steps > 0) < _SORTED * np.count_nonzero(steps):
        return False
    # For each place before, between and after the known cells: whether a sorted run ends there.
    falls_back = steps < -np.ptp(cells[is_known]) / 10
    is_end = np.concatenate([[True], falls_back, [True]])
    places_of_gaps = np.unique(np.cumsum(is_known)[~is_known])
    return bool(is_end[places_of_gaps].mean() > 0.5)


def _lines(table: Table, encoding: Encoding, values: np.ndarray) -> list[Line]:
    """By each column of dates and in the rows' own order; each whole, and then in groups."""
    one_group = np.zeros(len(table))
    whole = [
        Line(repr(column.name) if column.name else "the rows' dates", times, one_group, column.name)
        for column in table.columns
        for times in readings_as_dates(column)
    ]
    own_order = Line("the rows' order", np.arange(len(table)), one_group)
    whole = [*whole[:_MOST_TRIED], own_order]
    grouped = []
    for index in np.flatnonzero(encoding.is_category)[:_MOST_TRIED]:
        for line in whole:
            name = f"{line.name} within each {encoding.columns[index].name!r}"
            grouped.append(replace(line, name=name, groups=values[:, index]))
    return whole + grouped


def _along(line: Line, order: np.ndarray, cells: np.ndarray) -> Series | None:
    """The gaps as this line fills them, and its errors. None if it has too few known cells."""
    is_known = ~np.isnan(cells[order])
    known, gaps = order[is_known], order[~is_known]
    if len(known) < _FEWEST_CELLS:
        return None
    last = len(known) - 1

    next_known = np.cumsum(is_known)[~is_known]  # for each gap, an index into `known`
    before, after = (next_known - 1).clip(0, last), next_known.clip(0, last)
    guesses = np.full(len(cells), np.nan)
    guesses[gaps] = line.between(cells, gaps, known[before], known[after])

    # For a fair trial, a known cell is guessed from as far away as the gaps are.
    known_places, gap_places = np.flatnonzero(is_known), np.flatnonzero(~is_known)
    distances = abs(known_places[[before, after]] - gap_places).min(axis=0)
    reach = round(distances.mean() * is_known.mean()) if len(gaps) else 1
    reach = min(max(reach, 1), len(known) // 4)
    tried = known[reach:-reach]
    errors = cells[tried] - line.between(cells, tried, known[: -2 * reach], known[2 * reach :])
    errors = errors[~np.isnan(errors)]

    low, high = float(cells[known].min()), float(cells[known].max())
    unit = high - low  # so that no square overflows
    if not unit or len(errors) < len(tried) / 2:
        return None
    deviation = np.nanstd(cells / unit)
    error = float(np.sqrt(np.mean((errors / unit) ** 2)) / deviation)
    return Series(line.name, guesses, errors, (low, high), Score(len(errors), error, baseline=1.0))
