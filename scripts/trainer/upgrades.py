"""The data as release 0.1.0 prepared it, so that its checkpoints go on to the same numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from tinygraph.data.formats import Contents, Rows
from tinygraph.data.kinds import HOLDS_DATES, Choices, has_leading_zeros, why_identifier
from tinygraph.data.labels import label_of
from tinygraph.data.table import Column, Table, gap_words
from tinygraph.models.datasets import Dataset, scaled_dataset
from tinygraph.models.tables.encoding import Range
from tinygraph.scripts.trainer.settings import Settings, StackSettings


def clipped(data: Dataset) -> Dataset:
    """A sigmoid stack's data, with each held-out value within its column's training range."""
    if data.encoding:
        coders = data.encoding.columns
        is_constant = np.array([isinstance(c, Range) and c.low == c.high for c in coders])
        varies = ~is_constant[data.encoding.owners]
    elif data.scaling is not None:
        low, high = data.scaling
        varies = low < high
    else:
        return data
    valid, test = ((np.where(varies, x.clip(0, 1), 0), y) for x, y in (data.valid, data.test))
    return replace(data, valid=valid, test=test)


def earlier_dataset(
    settings: Settings, contents: Contents, path: Path, choices: Choices
) -> Dataset:
    """A stack took a table of numbers as it was. Codes, dates and a named index were numbers too."""
    if isinstance(contents, Table):
        columns = [replace(column, is_index=False) for column in contents.columns]
        contents = replace(contents, columns=columns)
    is_stack = isinstance(settings, StackSettings)
    if is_stack and choices == Choices() and _was_plain(contents, settings.label_column):
        return clipped(scaled_dataset(contents, path, settings.label_column, settings.seed))
    if isinstance(contents, Table):
        codes = _codes(contents, settings.label_column, choices)
        dates = _dates(contents, settings.label_column, choices)
        choices = replace(choices, numeric=[*choices.numeric, *codes], keep=[*choices.keep, *dates])
        columns = [_without_gap_words(column, choices.missing) for column in contents.columns]
        contents = replace(contents, columns=columns)
    data, _ = settings.dataset(contents, path, choices)
    return data


def _features(table: Table, label_column: str | None) -> list[Column]:
    label = label_of(table, label_column)
    return [column for column in table.columns if column.name and column is not label]


def _was_plain(contents: Contents, label_column: str | None) -> bool:
    if not isinstance(contents, Table):
        return isinstance(contents, list | Rows)
    label = label_of(contents, label_column)
    has_labels = label is None or "" not in label.texts()
    return has_labels and all(map(contents.has_only_numbers, _features(contents, label_column)))


def _codes(table: Table, label_column: str | None, choices: Choices) -> list[str]:
    """The columns that only their leading zeros make categories."""
    declared = table.find([*choices.categorical, *choices.numeric])
    return [
        column.name
        for column in _features(table, label_column)
        if has_leading_zeros(column) and not column.categorical and column not in declared
    ]


def _dates(table: Table, label_column: str | None, choices: Choices) -> list[str]:
    """The columns of numbers that are left out only because they read as dates."""
    names = []
    for column in _features(table, label_column):
        with suppress(ValueError):  # it has words
            if why_identifier(column, table.numbers(column, choices.missing)) == HOLDS_DATES:
                names.append(column.name)
    return names


def _without_gap_words(column: Column, missing: Sequence[str]) -> Column:
    """NA marked a gap even among declared categories. Only among two-letter codes it did not."""
    if not column.is_text:
        return column
    words = gap_words(missing)
    is_gap = np.array([text.casefold() in words for text in column.texts()])
    others = set(column.cells[~is_gap].tolist())
    if len(others) > 1 and all(re.fullmatch("[A-Z]{2}", text) for text in others):
        is_gap &= column.cells != "NA"
    cells = column.cells.copy()
    cells[is_gap] = ""
    return replace(column, cells=cells)
