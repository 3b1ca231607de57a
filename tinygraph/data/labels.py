"""Part a table's labels from its numbers, number the classes, and share the rows out by class."""

import re
from typing import Any

import numpy as np

from tinygraph.data.formats import Rows
from tinygraph.data.frames import as_table, column_of
from tinygraph.data.kinds import has_leading_zeros, why_identifier
from tinygraph.data.names import key
from tinygraph.data.pictures import Pictures
from tinygraph.data.stray_rows import check_summary
from tinygraph.data.table import MISSING, Column, Table

_MOST_CLASSES = 10_000
_HELD_OUT = 0.15  # of a user's rows for validation, and as many for the test


def label_of(table: Table, name: str | None) -> Column | None:
    """The column with the classes, if one is named."""
    if not name:
        return None
    if not table.named:
        raise ValueError(f"it has no header row, so no column is named {name!r}")
    [column] = table.find([name])
    table.check_whole(column)
    check_summary(table, column)
    return column


def numeric_rows(table: Table, label_column: str | None, names: list[str] | None = None) -> Rows:
    """The numbers in the columns with these `names`, or else in every column but the labels'."""
    label = label_of(table, label_column)
    every_name = [column.name for column in table.columns if column.name and not column.is_index]
    wanted = names if names and table.named else every_name
    columns = [column for column in table.find(wanted) if column is not label]
    if not columns:
        raise ValueError("it has no numbers beside its labels")
    x = np.empty((len(table), len(columns)))
    for index, column in enumerate(columns):
        try:
            x[:, index] = table.numbers(column, missing=None)
        except ValueError as error:
            hint = "; this takes numbers alone, without gaps, and perhaps a --label-column"
            raise ValueError(f"{error}{'' if names else hint}") from None
    labels = None if label is None else label.texts()
    if label and labels and "" in labels:
        raise ValueError(f"{table.cell(labels.index(''), label)} is empty")
    header = tuple(column.name for column in columns) if table.named else ()
    return Rows(x, None if labels is None else np.array(labels, object), header)


def is_plain(table: Table, label_column: str | None) -> bool:
    """Whether every row has its label, and each of the other columns has only measurements."""
    label = label_of(table, label_column)
    if label is not None and "" in label.categories(MISSING):
        return False
    for column in table.columns:
        if not column.name or column is label:
            continue
        if column.categorical or not table.has_only_numbers(column) or has_leading_zeros(column):
            return False
        if why_identifier(column, table.numbers(column, missing=None)):
            return False
    return True


def as_labelled_table(
    contents: Table | Rows | Pictures, label_column: str | None
) -> tuple[Table, Column | None]:
    """A user's data of any form as a table, and its labels if it has any."""
    if isinstance(contents, Table):
        return contents, label_of(contents, label_column)
    if isinstance(contents, Pictures):
        table = contents.table()
        labels = np.array(contents.labels) if any(contents.labels) else None
    else:
        table, labels = as_table(contents.x), contents.labels
    if labels is None:
        return table, None
    if labels.shape not in [(len(table),), (len(table), 1)]:
        raise ValueError(f"it has {len(table)} rows but labels of shape {labels.shape}")
    return table, column_of("labels", labels.ravel())


def numbered(labels: np.ndarray, rows: int, where: str) -> tuple[tuple[int | str, ...], np.ndarray]:
    """The sorted class names, and each row's index into them."""
    if labels.shape not in [(rows,), (rows, 1)] or labels.dtype.kind not in "buifSUO":
        raise ValueError(
            f"{where} has {rows} rows but {labels.dtype} labels of shape {labels.shape}; "
            "give one a row"
        )
    names: list[Any] = []
    for row, label in enumerate(labels.ravel().tolist()):
        if label in ("", b"") or (isinstance(label, float) and not label.is_integer()):
            raise ValueError(
                f"{where} has label {label!r} in row {row}; labels must be text or whole numbers"
            )
        if isinstance(label, bytes):
            label = label.decode()
        names.append(str(int(label) if isinstance(label, float) else label))
    whole_number = r"(0|-?[1-9][0-9]{0,14})([.,]0)?"  # 007 is none, and stays text
    if all(re.fullmatch(whole_number, name) for name in set(names)):
        names = [int(re.split("[.,]", name)[0]) for name in names]
    index = {name: number for number, name in enumerate(sorted(set(names)))}
    if not 2 <= len(index) <= min(_MOST_CLASSES, rows / 2):
        raise ValueError(
            f"{where} has {len(index)} different labels in {rows} rows; "
            f"there must be 2 to {_MOST_CLASSES:,} classes, and at least twice as many rows"
        )
    spellings: dict[str, str] = {}
    for name in map(str, index):
        first = spellings.setdefault(key(name), name)
        if first != name and len(name) > 1:  # a and A may be two classes
            raise ValueError(
                f"{where} has the labels {first!r} and {name!r}; "
                "spell them alike, or rename one of them"
            )
    return tuple(index), np.array([index[name] for name in names], "int32")


def split(y: np.ndarray, seed: int) -> list[np.ndarray]:
    """Shuffled rows for training, validation and test, with each class in proportion."""
    shuffled = np.random.RandomState(seed).permutation(len(y))
    classes = y[shuffled]
    way_through_class = _rank_in_class(classes) / np.bincount(classes)[classes]
    evenly_mixed = np.lexsort((classes, way_through_class))  # so any stretch of it is a fair sample
    held_out = max(1, round(_HELD_OUT * len(y)))
    parts = np.split(evenly_mixed, [-2 * held_out, -held_out])
    return [shuffled[np.sort(part)] for part in parts]


def balanced_rows(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` random rows, taken from each class in turn."""
    shuffled = np.random.RandomState(seed).permutation(len(labels))
    classes = labels[shuffled]
    rank = _rank_in_class(classes)
    in_turn = np.lexsort((classes, rank))  # every class's first row, then every class's second
    return shuffled[np.sort(in_turn[:count])]


def _rank_in_class(classes: np.ndarray) -> np.ndarray:
    """0 for the first row of its class, 1 for the second, and so on."""
    rank = np.empty(len(classes), int)
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        rank[members] = np.arange(len(members))
    return rank
