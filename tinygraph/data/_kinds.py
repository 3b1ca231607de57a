"""Decide what each column of a table is: numbers, categories, or something to leave out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinygraph.data._names import key, listing, positions
from tinygraph.data._numbers import marks_of
from tinygraph.data._table import MISSING, Column, Table, gap_words, without_gaps

_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uuid|identifier)|id .*|"
    r"(row ?)?(index|idx|no|nr)|row ?(names?|num(ber)?)?|unnamed: 0"
)
_WITH_UNIT = re.compile(r"[-+(]?[$€£¥]\s?[-+]?[\d.,\s]+\)?|[-+]?[\d.,]+\s?[^\d\s.,]{1,6}")


@dataclass(frozen=True)
class Choices:
    """What the user says about the columns, which overrules what they look like."""

    keep: Sequence[str] = ()  # use them, although they look like identifiers
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    missing: Sequence[str] = MISSING


@dataclass(frozen=True)
class Kinds:
    """By each column's position. `values` are floats with NaN, or texts with "", for the gaps."""

    values: dict[int, np.ndarray | list[str]]
    identifiers: list[int]
    notes: list[str]  # what was decided without being asked


def kinds_of(table: Table, choices: Choices) -> Kinds:
    """Raises ValueError for a cell that does not fit its column."""
    keep, ignore, categorical = (
        positions(table.names, names)
        for names in (choices.keep, choices.ignore, choices.categorical)
    )
    if table.named:
        table.find([name for name in table.names if name])  # refuses a name that is there twice
    kinds = Kinds({}, [], [])
    for position, column in enumerate(table.columns):
        if position in ignore:
            continue
        if not column.name:
            if position == 0 and any(column.texts()):
                kinds.identifiers.append(position)
                kinds.notes.append("left out the first column, which has no name")
            continue
        declared = position in categorical
        values = _values(table, column, choices.missing, declared or column.categorical)
        if isinstance(values, list):
            filled = [value for value in values if value]
            reason = text_identifier(filled)
        else:
            filled = values[~np.isnan(values)].tolist()
            reason = number_identifier(column.name, np.array(filled))
        if not filled:
            kinds.notes.append(f"left out column {column.name!r}, which is empty")
        elif reason and not (table.picture or declared or position in keep):
            kinds.identifiers.append(position)
            kinds.notes.append(f"left out column {column.name!r} as an identifier, for {reason}")
        elif isinstance(values, list) and not declared:
            kinds.values[position] = _spelt_alike(values, column.name, kinds.notes)
        else:
            kinds.values[position] = values
    if not kinds.values:
        raise ValueError("; ".join(["it has no column to learn from", *kinds.notes[:3]]))
    return kinds


def _values(
    table: Table, column: Column, missing: Sequence[str], categorical: bool
) -> np.ndarray | list[str]:
    table.check_whole(column)
    if not categorical and (not column.is_text or _holds_numbers(column, missing)):
        try:
            return table.numbers(column, missing)
        except ValueError as error:
            texts = without_gaps(column.texts(), missing)
            if _is_named_identifier(column.name) and text_identifier(list(filter(None, texts))):
                return texts  # such as 536365, 536366, C536379
            hint = "correct it, or name the column as categorical or to be ignored"
            raise ValueError(f"{error}; {hint}") from None
    return without_gaps(column.texts(), missing)


def _holds_numbers(column: Column, missing: Sequence[str]) -> bool:
    """Whether numbers are what was meant, even if some cells fail to be one."""
    gaps = gap_words(missing, among_numbers=True)
    counts = Counter(column.cells[:: 1 + len(column.cells) // 5000].tolist())
    if all(cell.casefold() in gaps for cell in counts):  # a column that is nearly all gaps
        counts = Counter(column.cells.tolist())
    cells = [cell for cell in counts if cell.casefold() not in gaps]
    numbers = [cell for cell in cells if marks_of(cell)]
    most_rows = 2 * sum(map(counts.__getitem__, numbers)) > sum(map(counts.__getitem__, cells))
    most_values = len(numbers) > max(5, len(cells) / 2)
    # Amounts such as 5% or $5 are refused, not taken for hundreds of categories.
    units = Counter(re.sub(r"[-+\d.,\s]", "", cell) for cell in cells if _WITH_UNIT.fullmatch(cell))
    amounts = max(units.values(), default=0) > max(10, len(cells) / 2)
    return most_rows or most_values or amounts


def _is_named_identifier(name: str) -> bool:
    words = key(re.sub(r"(?<=[a-z])(?=[A-Z])|\.", " ", name))  # PassengerId, patient.id
    return bool(_IDENTIFIER_NAME.fullmatch(words))


def text_identifier(cells: list[str]) -> str | None:
    """Why the cells, which have no gaps, look like identifiers or remarks, if they do."""
    distinct = len(set(cells))
    if distinct > max(10, len(cells) / 2) or distinct == len(cells) >= 5:
        return "most rows have a text of their own"
    return None


def number_identifier(name: str, values: np.ndarray) -> str | None:
    """Why the numbers, which have no gaps, look like identifiers, if they do."""
    distinct = np.unique(values)
    rows = len(values)
    if len(distinct) < 5 or (values != np.round(values)).any():
        return None
    if _is_named_identifier(name) and len(distinct) > min(20, rows / 2):
        return "its name says so"
    if rows >= 20 and (values[1:] > values[:-1]).all():
        return "its whole numbers rise from each row to the next"
    if abs(distinct).max() > 2**53:
        return None
    # Measurements that lie this close together would often be equal by chance. Numbers that were
    # handed out never are, even once the rows have been shuffled and some of them dropped.
    spaces = np.sort(np.diff(distinct)).astype(np.int64)
    spaces //= np.gcd.reduce(spaces)
    places = rows * spaces[: max(1, len(spaces) * 9 // 10)].mean()  # without the largest jumps
    repeats_by_chance = rows - places * -np.expm1(-rows / places)
    repeats = rows - len(distinct)
    consecutive = rows >= 10 and not repeats and spaces[-1] == 1
    if consecutive or 10 * (1 + repeats) <= repeats_by_chance:
        return "it numbers the rows"
    return None


def spelling_key(text: str) -> str:
    """Male, male and MALE are one category. Codes as short as Aa and AA are not."""
    folded = key(text)
    return folded if len(folded) > 2 or folded == "no" else text.removeprefix("'")


def _spelt_alike(cells: list[str], name: str, notes: list[str]) -> list[str]:
    """Each category in its commonest spelling."""
    spellings: dict[str, str] = {}
    usual = {
        text: spellings.setdefault(spelling_key(text), text)
        for text, _ in Counter(cells).most_common()
    }
    changed = [text for text in usual if usual[text] != text]
    if changed:
        meant = listing([usual[text] for text in changed], 3)
        notes.append(f"in column {name!r}, took {listing(changed, 3)} for {meant}")
    return [usual[text] for text in cells]
