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

_MOST_FOOT_ROWS = 10  # that are searched for summaries and notes
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?")
_STATISTIC = re.compile(r"(sd|se|std|stdev|std\.? dev\.?|min|max|median|count|n|variance):?")


def check_rows(table: Table) -> None:
    """Raises a ValueError that names the row."""
    for column in table.columns:
        check_summary(table, column)
    texts = [column for column in table.columns if column.name and column.is_text]
    _check_sums(table, texts)
    _check_dashes(table)
    if len(texts) > 1:
        _check_names_among_cells(table, texts)
        if not table.header_was_told:
            _check_second_headings(table)
            _check_numbered_headings(table, texts)
        _check_notes(table, texts)


def check_summary(table: Table, column: Column) -> None:
    """A row that alone is called Total, or the like, with only other statistics after it."""
    if not column.is_text:
        return
    for row in reversed(range(len(table))[-_MOST_FOOT_ROWS:]):
        cell = column.cells[row]
        if _SUMMARY.fullmatch(key(cell)) and np.count_nonzero(column.cells == cell) == 1:
            raise ValueError(
                f"row {table.row_numbers[row]} looks like a summary, for it alone has {cell!r} "
                f"in column {column.name!r}; delete it, or move it up if it is a case"
            )
        if not _STATISTIC.fullmatch(key(cell)):
            return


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
    """A first row of words, years or 1, 2, 3 that their columns never have again, as surveys export."""
    gaps = gap_words(MISSING) | {"-"}
    filled = [column for column in table.columns if as_cell(column.cells[0]).casefold() not in gaps]
    numeric = [column for column in filled if marks_of(as_cell(column.cells[0]))]
    firsts = {as_cell(column.cells[0]) for column in numeric}
    are_ordinals = len(firsts) > 1 and firsts == {str(n + 1) for n in range(len(firsts))}
    if not are_ordinals and not all(map(_starts_with_its_only_year, numeric)):
        return
    chance = 1.0  # that a case would have a cell of its own in each of these columns
    if numeric or _lacks_what_all_others_have(table):
        chance = 0.1
    for column in filled:
        if marks_of(as_cell(column.cells[0])):
            continue
        counts = Counter(column.cells.tolist())
        if len(counts.keys() - {""}) == 1:  # a box to tick, whose cells repeat its heading
            continue
        if counts[column.cells[0]] > 1:
            return
        single_cells = sum(count == 1 for count in counts.values())
        chance *= single_cells / len(table)
    if chance < 0.02:
        words = listing([as_cell(column.cells[0]) for column in filled], 3)
        raise _second_headings(table, f"no other row has {words}")


def _check_numbered_headings(table: Table, texts: list[Column]) -> None:
    """A first row of years or of numbers that count, unlike all that lie below them."""
    numeric = [column for column in texts if marks_of(column.cells[0])]
    firsts = [column.cells[0] for column in numeric]
    if not table.named or len(table) < 10 or len(firsts) < 2 or firsts[0] == "0":
        return  # a series may well start from 0, 1, 2
    step = common_step(firsts)
    are_years = all(map(_starts_with_its_only_year, numeric))
    are_whole = all(map(_starts_with_its_only_whole_number, numeric))
    if len(firsts) == 2:  # any two are a step apart
        are_names = step == 1 and (are_years or (are_whole and firsts[0] == "1"))
    else:
        are_names = are_years or (are_whole and step != 0)
    if are_names:
        raise _second_headings(table, f"no other row has such numbers as {listing(firsts, 3)}")


def _second_headings(table: Table, reason: str) -> ValueError:
    return ValueError(
        f"row {table.row_numbers[0]} looks like a second row of headings or units, for {reason}; "
        "delete it, or if it is a case, say which row is the header with --header-row"
    )


def _starts_with_its_only_whole_number(column: Column) -> bool:
    is_whole = np.strings.isdecimal(column.cells)
    return bool(is_whole[0]) and not is_whole[1:].any()


def _starts_with_its_only_year(column: Column) -> bool:
    cells = map(as_cell, column.cells)
    return is_year(next(cells)) and not any(map(is_year, cells))


def _lacks_what_all_others_have(table: Table) -> bool:
    """Whether the first row has a column's only empty cell, or its only dash."""
    lacking = [
        column for column in table.columns if column.is_text and column.cells[0] in ("", "-")
    ]
    return any(np.all(column.cells[1:] != column.cells[0]) for column in lacking)


def _check_notes(table: Table, texts: list[Column]) -> None:
    """A sentence among the last rows that have a first cell and nothing else."""
    # Beside one other column, that may as well be a long name with a gap.
    sentence = r"[:*]|\s\S+\s" if len(texts) > 2 else r"[A-Za-z]:\s|^\*"
    for row in reversed(range(len(table))[-_MOST_FOOT_ROWS:]):
        first, *rest = (column.cells[row] for column in texts)
        if any(rest):
            return
        if re.search(sentence, first):
            raise ValueError(
                f"row {table.row_numbers[row]} looks like a note: {first[:40]!r}; "
                "delete it, or move it up if it is a case"
            )
