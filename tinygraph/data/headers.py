"""Tell which row of a sheet has the columns' names. Titles may lie above it, or it may be missing."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from tinygraph.data.names import key
from tinygraph.data.numerals import marks_of, number
from tinygraph.data.table import MISSING, gap_words

_SAMPLE_ROWS = 100
_SAMPLE_CELLS = 100_000  # so that a very wide file is sized up as quickly as any other
_PLAIN_NUMBER = re.compile(r"\d+|[1-9]\d+\.\d+")  # 0.1, 0.2, 0.3, 0.4 are likelier to be data

Line = tuple[int, list[str]]  # a row's number as a spreadsheet shows it, and its cells


class Wanted(NamedTuple):
    """What is known of a table before it is read."""

    features: Sequence[str] = ()  # the columns that a model was trained on; none stands for all
    others: Sequence[str] = ()  # those that are not read as numbers, such as the labels'
    header_row: int | None = None  # if the user has said which it is; 0 for none
    missing: Sequence[str] = MISSING
    most_columns: int | None = None

    def check_width(self, columns: int) -> None:
        """Refuse a table that is too wide, as soon as its width is known."""
        if self.most_columns is not None and columns > self.most_columns:
            raise ValueError(f"it has {columns:,} columns, and the limit is {self.most_columns:,}")


def first_rows(lines: Iterable[Line]) -> list[Line]:
    """Those that decide the delimiter and the header."""
    sample, cell_count = [], 0
    for row, cells in itertools.islice(lines, _SAMPLE_ROWS):
        sample.append((row, cells))
        cell_count += len(cells)
        if cell_count > _SAMPLE_CELLS and len(sample) >= 10:
            break
    return sample


def count_filled(cells: Sequence[str]) -> int:
    """How many are not empty."""
    return sum(map(bool, cells))


def find_header(sample: list[Line], wanted: Wanted) -> Line:
    """A sheet with no header gets row 0, and its columns' numbers for names."""
    if wanted.header_row == 0:
        return _no_header(sample)
    widths = Counter(count_filled(cells) for _, cells in reversed(sample))
    [(width, _)] = widths.most_common(1)
    wanted.check_width(width)
    full = [(row, cells) for row, cells in sample if count_filled(cells) > width / 2]
    known_names = set(map(key, [*wanted.features, *wanted.others]))
    for row, cells in full:
        if known_names and known_names <= set(map(key, cells)):
            return row, cells

    # The first row that is as full as the others. A header's first cell may be empty.
    row, cells = next(line for line in full if count_filled(line[1][1:]) >= width - 1)
    gaps = gap_words(wanted.missing, among_numbers=True)
    below = [other for place, other in sample if place > row]
    if _has_names(cells, below, gaps):
        return row, cells
    # Without a header there are no titles either, so the rows above must be cases with gaps.
    so_far = [other for place, other in sample if place <= row]
    are_cases = all(len(other) == len(cells) and _is_case(other, below, gaps) for other in so_far)
    is_far_off = len(below) >= 5 and _stands_apart(cells, below, margin=10)
    may_be_names = is_far_off or _counts_evenly(cells, below)
    if not are_cases or may_be_names or _has_empty_corner(cells, below):
        raise header_or_data(row)
    return _no_header(sample)


def header_or_data(row: int) -> ValueError:
    """The error for a row that could be either."""
    return ValueError(
        f"cannot tell whether row {row} is the header or data; "
        f"pass --header-row {row} if it has the names, or --header-row 0 if no row has"
    )


def _no_header(sample: list[Line]) -> Line:
    columns = itertools.zip_longest(*(cells for _, cells in sample))
    return 0, [str(place) if any(column) else "" for place, column in enumerate(columns, 1)]


def _column(rows: list[list[str]], position: int) -> list[str]:
    return [cells[position] for cells in rows if position < len(cells)]


def _word_positions(cells: list[str], gaps: set[str]) -> list[int]:
    """Where the cells are neither numbers nor gaps."""
    return [n for n, cell in enumerate(cells) if cell.casefold() not in gaps and not marks_of(cell)]


def _has_names(cells: list[str], below: list[list[str]], gaps: set[str]) -> bool:
    """Whether the row is surely a header."""
    words = _word_positions(cells, gaps)
    numbers = [position for position, cell in enumerate(cells) if marks_of(cell)]
    if not numbers:
        return bool(words) and not _has_gaps_for_numbers(cells, below, gaps)
    filled = [cell for cell in cells if cell]
    if len(filled) > 2 and filled == [str(n) for n in range(len(filled))]:  # as pandas has it
        return True
    if len(words) > len(numbers) and any(_heads_numbers(n, below) for n in words):
        return True
    if words and _is_case(cells, below, gaps):
        return False
    if words and len(numbers) > 3 and _counts_evenly(cells, below):
        if _stands_apart(cells, below, margin=0):  # such as: sample, 400, 410, 420, 430
            return True
    # Years are names if the columns below them seldom hold one.
    years = [cells[position] for position in numbers]
    if not all(map(is_year, years)) or len(set(years)) < len(years):
        return False
    beneath = [cell for position in numbers for cell in _column(below, position)]
    share_of_years = (sum(map(is_year, beneath)) + 1) / (len(beneath) + 2)
    by_chance = share_of_years ** len(years)
    return by_chance < (0.1 if len(words) > len(years) else 0.01)


def _heads_numbers(position: int, below: list[list[str]]) -> bool:
    cells = list(filter(None, _column(below, position)))
    return sum(bool(marks_of(cell)) for cell in cells) > len(cells) / 2


def _has_gaps_for_numbers(cells: list[str], below: list[list[str]], gaps: set[str]) -> bool:
    """Whether it has a mark such as NA above each column of numbers. Na is sodium."""
    heads = [cell for n, cell in enumerate(cells) if cell and _heads_numbers(n, below)]
    return bool(heads) and all(cell.casefold() in gaps and cell != "Na" for cell in heads)


def _has_empty_corner(cells: list[str], below: list[list[str]]) -> bool:
    """Whether its first cell is empty, above the rows' own names or numbers, as pandas has it."""
    names = _column(below, 0)
    if cells[0] or len(names) < 3:
        return False
    are_words = all(names) and not any(map(marks_of, names)) and len(set(names)) == len(names)
    return are_words or names == [str(n) for n in range(len(names))]


def is_year(cell: str) -> bool:
    """From 1800 to 2199."""
    return bool(re.fullmatch(r"(1[89]|20|21)\d\d(\.0)?", cell))


def _is_case(cells: list[str], below: list[list[str]], gaps: set[str]) -> bool:
    """Whether each of its words, if it has any, comes again in its own column."""
    return all(cells[n] in _column(below, n) for n in _word_positions(cells, gaps))


def _counts_evenly(cells: list[str], below: list[list[str]]) -> bool:
    """Whether its numbers go in equal steps, as names may, and the next row's do not."""
    numbers = _numbers_among(cells)
    step = common_step(numbers)
    if not step:
        return False
    are_positions = step == 1 and numbers[0] in ("0", "1")
    if len(numbers) == 2:  # any two are a step apart, so only the rest of the table can tell
        has_whole_numbers = any(cell.isdecimal() for row in below for cell in row)
        return are_positions and len(below) >= 5 and not has_whole_numbers
    following = _numbers_among(below[0]) if below else []
    if len(following) > 2 and common_step(following):
        return False
    return len(numbers) > 3 or are_positions or all(map(is_year, numbers))


def _stands_apart(cells: list[str], below: list[list[str]], margin: int) -> bool:
    """Whether each of its numbers lies outside its column's range, by `margin` times that range."""
    positions = [n for n, cell in enumerate(cells) if _PLAIN_NUMBER.fullmatch(cell)]
    if len(positions) < max(2, len(_numbers_among(cells))):
        return False
    for position in positions:
        beneath = [
            number(cell, marks_of(cell)[0]) for cell in _numbers_among(_column(below, position))
        ]
        if not beneath:
            return False
        low, high, own = min(beneath), max(beneath), float(cells[position])
        if max(low - own, own - high) <= margin * (high - low):
            return False
    return True


def _numbers_among(cells: list[str]) -> list[str]:
    return [cell for cell in cells if marks_of(cell)]


def common_step(numbers: list[str]) -> Decimal:
    """What leads from each number to the next, such as 10 for 400, 410, 420. 0 if nothing does."""
    if not all(map(_PLAIN_NUMBER.fullmatch, numbers)):
        return Decimal(0)
    steps = {second - first for first, second in itertools.pairwise(map(Decimal, numbers))}
    return steps.pop() if len(steps) == 1 else Decimal(0)
