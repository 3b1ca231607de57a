"""Decide what each column of a table is: numbers, categories, or something to leave out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinygraph.data.names import key, listing, positions
from tinygraph.data.numerals import marks_of
from tinygraph.data.table import MISSING, Column, Table, gap_words

_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uuid|identifier)|id .*|"
    r"(row ?)?(index|idx|no|nr)|row ?(names?|num(ber)?)?|unnamed: 0"
)
HOLDS_DATES = "it holds dates"  # such as 20210730, between which most numbers are none
_DATE_IN_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_PADDED = re.compile(r"0\d+([.,]\d+)?")
_WITH_UNIT = re.compile(r"[-+(]?[$€£¥]\s?[-+]?[\d.,\s]+\)?|[-+]?[\d.,]+\s?[^\d\s.,]{1,6}")
_REFERENCE_NAME = re.compile(r"(.* )?(ref|reference|ticket|invoice|booking|code|no|nr|number)")
# Such as PC 17599, C536379, 85123A or 01103-2214, and unlike 1200kg, <500, about 300 or 100-200
_REFERENCE = re.compile(
    r"(?!\d{3}[KM]$|(USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY) ?\d)"  # 250K and USD 1200 are amounts
    r"(?=.*\d{3})([A-Z#][^a-z]*|[A-Z]\S*[./]\S* \d+|\d+-?[A-Z]\d*|\d{4,}[-/]\d+)"
)


@dataclass(frozen=True)
class Choices:
    """What the user says about the columns, which overrules what they look like."""

    keep: Sequence[str] = ()  # use them, although they look like identifiers
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    missing: Sequence[str] = MISSING
    numeric: Sequence[str] = ()  # numbers, although they start with zeros as codes do


@dataclass(frozen=True)
class Kinds:
    """By each column's position. `values` are floats with NaN, or texts with "", for the gaps."""

    values: dict[int, np.ndarray | list[str]]
    identifiers: list[int]
    notes: list[str]  # what was decided without being asked


def kinds_of(table: Table, choices: Choices) -> Kinds:
    """Raises ValueError for a cell that does not fit its column."""
    keep = positions(table.names, choices.keep)
    ignore = positions(table.names, choices.ignore)
    categorical = positions(table.names, choices.categorical)
    numeric = positions(table.names, choices.numeric)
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
        table.check_whole(column)
        declared = position in categorical
        values: np.ndarray | list[str]
        if position in numeric:
            values = table.numbers(column, choices.missing)
        elif declared or column.categorical:
            values = column.categories(choices.missing, declared)
        else:
            values = _values(table, column, choices.missing)
            if isinstance(values, list) and has_leading_zeros(column):
                kinds.notes.append(
                    f"column {column.name!r} has leading zeros, so is taken for codes"
                )
            elif isinstance(values, np.ndarray) and (padded := _padded_cells(column)):
                kinds.notes.append(
                    f"column {column.name!r} is taken for numbers, although it has {padded[0]!r}; "
                    "name it as categorical if it holds codes"
                )
        is_empty = not any(values) if isinstance(values, list) else np.isnan(values).all()
        reason = why_identifier(column, values)
        if is_empty:
            kinds.notes.append(f"left out column {column.name!r}, which is empty")
        elif reason and not (table.picture or declared or position in keep):
            kinds.identifiers.append(position)
            kinds.notes.append(f"left out column {column.name!r} as an identifier, for {reason}")
        elif isinstance(values, list) and not declared:
            _note_gap_words(column, values, kinds.notes)
            kinds.values[position] = _spelt_alike(values, column.name, kinds.notes)
        else:
            kinds.values[position] = values
    if not kinds.values:
        raise ValueError("; ".join(["it has no column to learn from", *kinds.notes[:3]]))
    return kinds


def _values(table: Table, column: Column, missing: Sequence[str]) -> np.ndarray | list[str]:
    """Numbers or categories, by what the cells look like."""
    if not column.is_text:
        return table.numbers(column, missing)
    if not _holds_numbers(column, missing) or has_leading_zeros(column):
        return column.categories(missing)
    try:
        return table.numbers(column, missing)
    except ValueError as error:
        texts = column.categories(missing)
        if _are_references(column.name, list(filter(None, texts))):
            return texts
        hint = "correct it, or name the column as categorical or to be ignored"
        raise ValueError(f"{error}; {hint}") from None


def _padded_cells(column: Column) -> list[str]:
    if not column.is_text:
        return []
    cells = column.cells[np.strings.startswith(column.cells, "0")]
    # Nearly all of these are 0 or a fraction, which NumPy sorts out far sooner than a pattern.
    is_fraction = np.strings.startswith(cells, "0.") | np.strings.startswith(cells, "0,")
    others = cells[~is_fraction & (cells != "0")]
    return [cell for cell in others.tolist() if _PADDED.fullmatch(cell)]


def has_leading_zeros(column: Column) -> bool:
    """Whether it holds codes such as 01103 or 008.45, which must not be averaged."""
    padded = _padded_cells(column)
    if not padded:
        return False
    numbers = [cell for cell in set(column.cells.tolist()) if marks_of(cell)]
    parts = [cell.replace(",", ".").partition(".") for cell in numbers if not cell.startswith("-")]
    if not all((whole + fraction).isdecimal() for whole, _, fraction in parts):
        return False
    whole_lengths = {len(whole) for whole, _, _ in parts}
    fraction_lengths = {len(fraction) for _, _, fraction in parts}
    if fraction_lengths != {0}:
        # Diagnoses such as 008.45, 038.9 and 401 are filled up in front alone. A program that
        # pads amounts gives them all as many decimals too.
        come_again = len(numbers) <= len(column.cells) / 2
        return come_again and len(whole_lengths) == 1 and len(fraction_lengths - {0}) > 1
    # A lone 07 among 5 and 12 is a slip of the hand.
    is_lone = len(padded) == 1 and min(map(len, numbers)) < len(padded[0]) < 4
    return not is_lone


def _are_references(name: str, cells: list[str]) -> bool:
    """Whether cells that are often digits, such as 536365 and C536379, are names and no amounts."""
    if _is_named_identifier(name) and _text_identifier(cells):
        return True
    others = {cell for cell in cells if not cell.isdecimal()}
    if any(map(marks_of, others)):  # a fraction or a sign
        return False
    references = sum(bool(_REFERENCE.fullmatch(cell)) for cell in others)
    enough = 1 if _REFERENCE_NAME.fullmatch(_words_of(name)) else 3
    return references >= max(enough, len(others) / 2)


def _note_gap_words(column: Column, categories: list[str], notes: list[str]) -> None:
    """Among words, a mark such as NA might have been meant as one of them."""
    marks = sorted({text for text, kept in zip(column.texts(), categories) if text and not kept})
    if marks:
        notes.append(f"in column {column.name!r}, took {listing(marks, 3)} for a gap")


def _holds_numbers(column: Column, missing: Sequence[str]) -> bool:
    """Whether numbers are what was meant, even if some cells fail to be one."""
    gaps = gap_words(missing, among_numbers=True)
    counts = Counter(column.cells[:: 1 + len(column.cells) // 5000].tolist())
    if all(cell.casefold() in gaps for cell in counts):  # a column that is nearly all gaps
        counts = Counter(column.cells.tolist())
    cells = [cell for cell in counts if cell.casefold() not in gaps]
    numbers = [cell for cell in cells if marks_of(cell)]
    most_rows = 2 * sum(counts[cell] for cell in numbers) > sum(counts[cell] for cell in cells)
    most_values = len(numbers) > max(5, len(cells) / 2)
    # Amounts such as 5% or $5 are refused, not taken for hundreds of categories.
    units = Counter(re.sub(r"[-+\d.,\s]", "", cell) for cell in cells if _WITH_UNIT.fullmatch(cell))
    amounts = max(units.values(), default=0) > max(10, len(cells) / 2)
    return most_rows or most_values or amounts


def _words_of(name: str) -> str:
    return key(re.sub(r"(?<=[a-z])(?=[A-Z])|\.", " ", name))  # PassengerId, patient.id


def _is_named_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.fullmatch(_words_of(name)))


def why_identifier(column: Column, values: np.ndarray | list[str]) -> str | None:
    """Why a column with these values looks like an identifier, if it does."""
    if column.is_index:
        return "it is the table's index"
    if isinstance(values, list):
        return _text_identifier(list(filter(None, values)))
    return _number_identifier(column.name, values[~np.isnan(values)])


def _text_identifier(cells: list[str]) -> str | None:
    """Why the cells, which have no gaps, look like identifiers or remarks, if they do."""
    distinct = len(set(cells))
    if distinct > max(10, len(cells) / 2) or distinct == len(cells) >= 5:
        return "most rows have a text of their own"
    return None


def _number_identifier(name: str, values: np.ndarray) -> str | None:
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
    if all(_DATE_IN_DIGITS.fullmatch(str(int(value))) for value in distinct):
        return HOLDS_DATES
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
