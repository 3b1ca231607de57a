"""Refuse the rows of a table that are no cases: headings, units, totals and notes.

A column of numbers objects to a word by itself, but one of text would take it for a category.
"""

import math
import re
from collections import Counter

import numpy as np

from tinygraph.data.headers import common_step, header_or_data, is_year
from tinygraph.data.names import key, listing
from tinygraph.data.numerals import marks_of, numbers
from tinygraph.data.table import MISSING, Column, Table, as_cell, gap_words


def check_rows(table: Table) -> None:
    """Raises a ValueError that names the row."""
    for column in table.columns:
        check_summary(table, column)
    texts = [column for column in table.columns if column.name and column.is_text]
    _check_sums(table, texts)
    _check_dashes(table)
    if len(texts) > 1:
        _check_names_among_cells(table, texts)
        _check_second_headings(table)
        _check_numbered_headings(table, texts)
        _check_note(table, texts)


def check_summary(table: Table, column: Column) -> None:
    """A last row that alone is called Total, or the like."""
    if not column.is_text:
        return
    last = column.cells[-1]
    is_summary = re.fullmatch(r"((grand |sub)?totals?|sum|mean|average):?", key(last))
    if is_summary and np.count_nonzero(column.cells == last) == 1:
        raise ValueError(
            f"row {table.row_numbers[-1]} looks like a summary, for it alone has {last!r} "
            f"in column {column.name!r}; delete it"
        )


def _check_sums(table: Table, texts: list[Column]) -> None:
    """A last row of totals that no word gives away. A few columns are enough to tell."""
    numeric = [column for column in texts if marks_of(column.cells[-1])][:5]
    summed = 0
    for column in numeric:
        values = np.nan_to_num(numbers(column.cells.tolist(), table.mark), posinf=0, neginf=0)
        above, last = values[:-1].clip(-1e200, 1e200), values[-1]
        if np.count_nonzero(above) >= 8 and math.isclose(above.sum(), last, rel_tol=1e-6):
            summed += 1
    if summed > len(numeric) / 2:
        raise ValueError(f"row {table.row_numbers[-1]} holds the sums of the others; delete it")


def _check_dashes(table: Table) -> None:
    first_row = {as_cell(column.cells[0]) for column in table.columns}
    if first_row - {""} == {"-"}:
        raise ValueError(
            f"row {table.row_numbers[0]} has only dashes, like a row of units; delete it"
        )


def _check_names_among_cells(table: Table, texts: list[Column]) -> None:
    """A name that is among its own column's cells is a header met again, or was never a name."""
    if not table.named:
        return
    is_name = np.array([column.cells == column.name for column in texts])  # (columns, rows)
    repeats_header = is_name.all(axis=0)
    if repeats_header.any():
        row = table.row_numbers[repeats_header.argmax()]
        advice = "keep one header, or pass --header-row 0 if it has none"
        raise ValueError(f"row {row} is the same as the first; {advice}")
    is_word = np.array([not marks_of(column.name) for column in texts])
    comes_again = is_word & is_name.any(axis=1)
    if comes_again.mean() >= 0.5 and not table.header_was_told:
        raise header_or_data(table.row_numbers[0] - 1)


def _check_second_headings(table: Table) -> None:
    """A first row of words or years that their columns never have again, as surveys export."""
    gaps = gap_words(MISSING)
    filled = [column for column in table.columns if as_cell(column.cells[0]).casefold() not in gaps]
    numeric = [column for column in filled if marks_of(as_cell(column.cells[0]))]
    if len(numeric) == 1 or not all(map(_starts_with_its_only_year, numeric)):
        return  # one amount may look like a year by chance
    chance = 1.0  # that a case would have a cell of its own in each of these columns
    if numeric or _lacks_what_all_others_have(table):
        chance = 0.1
    for column in filled:
        counts = Counter(column.cells.tolist())
        if len(counts.keys() - {""}) == 1:  # a box to tick, whose cells repeat its heading
            continue
        if counts[column.cells[0]] > 1:
            return
        single_cells = sum(count == 1 for count in counts.values())
        chance *= single_cells / len(table)
    if chance < 0.02:
        words = listing([as_cell(column.cells[0]) for column in filled], 3)
        raise ValueError(
            f"row {table.row_numbers[0]} looks like a second row of headings or units, for no "
            f"other row has {words}; delete it, or move it down if it is a case"
        )


def _check_numbered_headings(table: Table, texts: list[Column]) -> None:
    """A first row of numbers in equal steps, such as 2019, 2020, unlike all that lie below them."""
    if not table.named or table.header_was_told or len(table) < 10:
        return
    numeric = [column for column in texts if marks_of(column.cells[0])]
    numbers = [column.cells[0] for column in numeric]
    step = common_step(numbers)
    is_a_pair_of_names = step == 1 and (numbers[0] == "1" or is_year(numbers[0]))
    if not step or not (len(numbers) > 2 or is_a_pair_of_names):
        return
    if all(_starts_with_its_only_year(x) or _starts_with_its_only_whole(x) for x in numeric):
        row = table.row_numbers[0]
        raise ValueError(
            f"row {row} looks like a second row of headings, for it counts {listing(numbers, 3)}; "
            f"delete it, or if it is a case, name the header's row with --header-row"
        )


def _starts_with_its_only_whole(column: Column) -> bool:
    is_whole = np.strings.isdecimal(column.cells)
    return bool(is_whole[0]) and not is_whole[1:].any()


def _starts_with_its_only_year(column: Column) -> bool:
    cells = map(as_cell, column.cells)
    return is_year(next(cells)) and not any(map(is_year, cells))


def _lacks_what_all_others_have(table: Table) -> bool:
    """Whether the first row has a column's only empty cell."""
    starting_empty = [
        column for column in table.columns if column.is_text and column.cells[0] == ""
    ]
    return any(np.all(column.cells[1:] != "") for column in starting_empty)


def _check_note(table: Table, texts: list[Column]) -> None:
    """A last row with a sentence in its first cell, and nothing else."""
    first, *rest = (column.cells[-1] for column in texts)
    if len(rest) > 1 and not any(rest) and re.search(r"[:*]|\s\S+\s", first):
        raise ValueError(
            f"row {table.row_numbers[-1]} looks like a note: {first[:40]!r}; delete it"
        )
