"""Turn a data file into checked and scaled training, validation and test rows."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import tinygraph
from tinygraph import SharedVariable
from tinygraph.data._files import reading
from tinygraph.data._formats import Pair, Rows, read_file
from tinygraph.data._kinds import Choices, kinds_of
from tinygraph.data._names import key
from tinygraph.data._pictures import Pictures
from tinygraph.data._scaling import as_rows, measure, scaled
from tinygraph.data._sheet import check_rows, check_summary
from tinygraph.data._table import Column, Table, without_gaps
from tinygraph.data.encoding import Encoding, Number, Style, encoding_for

_CLASSES = 10  # in MNIST's forms
_MOST_CLASSES = 10_000
_HELD_OUT = 0.15  # of a user's rows for validation, and as many for the test


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three (x, y) pairs of plain arrays: floatX rows, and int32 indices into `classes` or None.

    The rows lie within [0, 1], unless an `encoding` made them. With one, a training row that has
    no label has the index -1.
    """

    train: tuple[np.ndarray, Any]
    valid: tuple[np.ndarray, Any]
    test: tuple[np.ndarray, Any]
    classes: tuple[int | str, ...] = tuple(range(_CLASSES))  # empty without labels
    columns: tuple[str, ...] = ()
    scaling: np.ndarray | None = None  # each column's lowest and highest value; not for MNIST
    images: bool = True
    encoding: Encoding | None = None  # in place of `scaling`
    _table_fingerprint: str = ""  # with an `encoding`, that of the table before it was encoded

    @property
    def width(self) -> int:
        """The number of inputs that a model needs."""
        return self.train[0].shape[1]

    @property
    def fingerprint(self) -> str:
        """Equal for data that gives the same run and model file, whatever form it was read from."""
        if self._table_fingerprint:
            return self._table_fingerprint
        arrays = (*self.train, *self.valid, *self.test, self.scaling)
        return _digest((self.classes, self.columns), arrays)

    def shared(self) -> list[tuple[SharedVariable, Any]]:
        """The pairs as shared variables, which borrow the arrays."""

        def share(array: np.ndarray | None, name: str) -> Any:
            return None if array is None else tinygraph.shared(array, name=name, borrow=True)

        return [
            (share(x, "pixels"), share(y, "labels")) for x, y in (self.train, self.valid, self.test)
        ]


def load_data(path: str | os.PathLike[str]) -> list[tuple[SharedVariable, SharedVariable]]:
    """Shared (x, y) pairs for training, validation and test: rows within [0, 1], and labels 0 to 9.

    `path` is the tutorial's mnist.pkl.gz, Keras's mnist.npz or a folder of IDX files. A file that
    cannot be opened raises OSError, and one with the wrong contents ValueError.
    """
    path = Path(path).expanduser()
    contents = read_file(path)
    if not isinstance(contents, list):
        raise ValueError(
            f"{path} needs the arrays x_train, y_train, x_test and y_test; "
            "read_dataset takes other data"
        )
    return _mnist_dataset(contents, path).shared()


def read_dataset(
    path: str | os.PathLike[str], label_column: str | None = None, seed: int = 0
) -> Dataset:
    """Whatever `load_data` reads, and also arrays, pictures and tables of numbers without gaps.

    `seed` splits those. Each column is scaled so that its training rows span 0 to 1.
    """
    path = Path(path).expanduser()
    return scaled_dataset(read_file(path, label_column), path, label_column, seed)


def scaled_dataset(
    contents: list[Pair] | Rows | Table | Pictures, path: Path, label_column: str | None, seed: int
) -> Dataset:
    """`read_dataset` of what is already read."""
    if isinstance(contents, Table):
        with reading(path):
            contents = numeric_rows(contents, label_column)
    if isinstance(contents, Pictures):
        labels = np.array(contents.labels) if any(contents.labels) else None
        contents = Rows(contents.pixels, labels, ())
    if isinstance(contents, Rows):
        return _own_dataset(contents, seed, str(path))
    if label_column is not None:
        raise ValueError(
            f"{path} is in one of MNIST's forms, which have their labels and take no --label-column"
        )
    return _mnist_dataset(contents, path)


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
    wanted = names if names and table.named else [name for name in table.names if name]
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


def encoded_dataset(
    table: Table,
    label: Column | None,
    seed: int,
    choices: Choices,
    style_for: Callable[[int, int], Style],
) -> tuple[Dataset, list[str]]:
    """A table as it comes, and notes on what was made of it.

    `style_for` takes the numbers of training rows and of columns.
    """
    check_rows(table)
    if len(table) < 3:
        raise ValueError(f"it has {len(table)} rows, too few for training, validation and test")
    notes = list(table.notes)
    classes: tuple[int | str, ...] = ()
    y = np.zeros(len(table), "int32")
    if label is not None:
        table = table.without(label)
        names = np.array(without_gaps(label.texts(), choices.missing), object)
        y[names == ""] = -1
        classes, y[names != ""] = _numbered(names[names != ""], np.sum(names != ""), "it")
        if (y < 0).any():
            first = table.cell(int(y.argmin()), label)
            notes.append(f"rows without a label, never scored: {np.sum(y < 0):,}, from {first}")
    labelled = np.flatnonzero(y >= 0)
    parts = [labelled[part] for part in _split(y[labelled], seed)]
    parts[0] = np.concatenate([parts[0], np.flatnonzero(y < 0)])
    kinds = kinds_of(table, choices)
    style = style_for(int(np.sum(y[parts[0]] >= 0)), len(kinds.values))
    encoding = encoding_for(table, kinds, choices.missing, style, parts[0])
    values = encoding.values(table)
    train, valid, test = (
        (encoding.encode(values[part]), y[part] if classes else None) for part in parts
    )
    columns = tuple(coder.name for coder in encoding.columns) if table.named else ()
    fingerprint = _fingerprint_of_table(encoding, classes, values, y, parts)
    images = bool(table.picture)
    data = Dataset(train, valid, test, classes, columns, None, images, encoding, fingerprint)
    return data, [*notes, *kinds.notes, encoding.summary(encoding.gaps(table, values))]


def _fingerprint_of_table(
    encoding: Encoding,
    classes: tuple[int | str, ...],
    values: np.ndarray,
    y: np.ndarray,
    parts: list[np.ndarray],
) -> str:
    """Of what the features are made from, since asinh rounds differently on each processor."""
    exact_coders = [
        replace(coder, mean=0, deviation=1, knots=()) if isinstance(coder, Number) else coder
        for coder in encoding.columns
    ]
    exact_encoding = json.dumps(replace(encoding, columns=exact_coders).to_json())
    values = np.where(np.isnan(values), np.nan, values)  # a NaN has many patterns of bits
    arrays = [array[part] for part in parts for array in (values, y)]
    return _digest((classes, exact_encoding, encoding.width), arrays)


def _digest(facts: tuple[Any, ...], arrays: Iterable[np.ndarray | None]) -> str:
    present = [array for array in arrays if array is not None]
    shapes = [array.shape for array in present]
    digest = hashlib.sha256(repr((*facts, shapes)).encode())
    for array in present:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _own_dataset(rows: Rows, seed: int, where: str) -> Dataset:
    x = as_rows(rows.x, where)
    if len(x) < 3:
        raise ValueError(f"{where} has {len(x)} rows, too few for training, validation and test")
    classes, y = ((), None) if rows.labels is None else _numbered(rows.labels, len(x), where)
    parts = _split(np.zeros(len(x), int) if y is None else y, seed)
    images = rows.x.ndim > 2
    scaling = measure(x[parts[0]], images, where)  # the held-out rows must not inform the model
    train, valid, test = (
        (scaled(x[part], scaling, tinygraph.config.floatX, where), None if y is None else y[part])
        for part in parts
    )
    return Dataset(train, valid, test, classes, rows.columns, scaling, images)


def _numbered(
    labels: np.ndarray, rows: int, where: str
) -> tuple[tuple[int | str, ...], np.ndarray]:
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


def _split(y: np.ndarray, seed: int) -> list[np.ndarray]:
    """Shuffled rows for training, validation and test, with each class in proportion."""
    shuffled = np.random.RandomState(seed).permutation(len(y))
    by_class, counts = np.argsort(y[shuffled], kind="stable"), np.bincount(y)
    way_through_class = np.concatenate([np.arange(count) / count for count in counts])
    order = by_class[np.argsort(way_through_class, kind="stable")]
    held_out = max(1, round(_HELD_OUT * len(y)))
    return [shuffled[np.sort(part)] for part in np.split(order, [-2 * held_out, -held_out])]


def _mnist_dataset(pairs: list[Pair], path: Path) -> Dataset:
    names = ["training", "validation", "test"] if len(pairs) == 3 else ["training", "test"]
    pairs = [_checked(x, y, f"{path}: the {name} set") for (x, y), name in zip(pairs, names)]
    widths = [x.shape[1] for x, _ in pairs]
    if len(set(widths)) > 1:
        raise ValueError(f"{path}: the sets' images differ in size, with {widths} pixels")
    if len(pairs) == 2:
        (x, y), test = pairs
        held_out = len(x) // 6  # 10,000 of MNIST's 60,000, as in the tutorial's file
        if held_out == 0:
            raise ValueError(
                f"{path}: {len(x)} training rows are too few to keep a sixth for validation"
            )
        pairs = [(x[:-held_out], y[:-held_out]), (x[-held_out:], y[-held_out:]), test]
    return Dataset(pairs[0], pairs[1], pairs[2])


def _checked(x: np.ndarray, y: np.ndarray, where: str) -> Pair:
    """Each image as a row within [0, 1]. Refuses what would train without complaint to nonsense."""
    if x.dtype.kind not in "buif" or y.dtype.kind not in "buif":
        raise ValueError(
            f"{where} must hold numbers, but has {x.dtype} pixels and {y.dtype} labels"
        )
    if x.ndim < 2 or x.size == 0:
        raise ValueError(
            f"{where} must hold one or more images, but its pixels have shape {x.shape}"
        )
    if y.shape not in [(len(x),), (len(x), 1)]:
        raise ValueError(
            f"{where} has {len(x)} images but labels of shape {y.shape}; "
            "it needs one label an image"
        )
    y = y.ravel()
    wrong = np.flatnonzero(~np.isin(y, range(_CLASSES)))
    if wrong.size:
        row = wrong[0]
        raise ValueError(
            f"{where} has label {y[row]} in row {row}; "
            f"labels must be whole numbers 0 to {_CLASSES - 1}"
        )
    return scaled(x.reshape(len(x), -1), None, tinygraph.config.floatX, where), y.astype("int32")
