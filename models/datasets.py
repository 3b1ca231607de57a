"""Turn a data file into checked and scaled training, validation and test rows."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tinygraph
from tinygraph import SharedVariable
from tinygraph.data import mnist
from tinygraph.data.files import reading
from tinygraph.data.formats import Contents, Pair, Rows, read_file
from tinygraph.data.headers import Wanted
from tinygraph.data.labels import label_of, numbered, numeric_rows, split
from tinygraph.data.pictures import Pictures
from tinygraph.data.scaling import as_rows, measure, scaled
from tinygraph.data.table import MISSING, Table
from tinygraph.models.tables.encoding import Encoding
from tinygraph.pickles import Picklable


@dataclass(frozen=True, eq=False)
class Dataset(Picklable):
    """Three (x, y) pairs of plain arrays: floatX rows, and int32 indices into `classes` or None.

    The training rows lie within [0, 1], unless an `encoding` made them. With one, a training row
    that has no label has the index -1.
    """

    train: tuple[np.ndarray, Any]
    valid: tuple[np.ndarray, Any]
    test: tuple[np.ndarray, Any]
    classes: tuple[int | str, ...] = tuple(range(mnist.CLASSES))  # empty without labels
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
    def is_mnist(self) -> bool:
        """Whether it was in one of MNIST's forms, whose pixels need no preparation."""
        return self.encoding is None and self.scaling is None

    @property
    def labelled_count(self) -> int:
        """Of the training rows. Without classes, all of them count."""
        rows, labels = self.train
        return len(rows) if labels is None else int(np.sum(labels >= 0))

    @property
    def fingerprint(self) -> str:
        """Equal for data that gives the same run and model file, whatever form it was read from."""
        if self._table_fingerprint:
            return self._table_fingerprint
        arrays = (*self.train, *self.valid, *self.test, self.scaling)
        return digest((self.classes, self.columns), arrays)

    def shared(self) -> list[tuple[SharedVariable, Any]]:
        """The pairs as shared variables, which borrow the arrays."""

        def as_shared(array: np.ndarray | None, name: str) -> Any:
            return None if array is None else tinygraph.shared(array, name=name, borrow=True)

        return [
            (as_shared(x, "pixels"), as_shared(y, "labels"))
            for x, y in (self.train, self.valid, self.test)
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
    path: str | os.PathLike[str],
    label_column: str | None = None,
    seed: int = 0,
    *,
    header_row: int | None = None,
) -> Dataset:
    """Whatever `load_data` reads, and also arrays, pictures and tables of numbers without gaps.

    `seed` splits those. Each column is scaled so that its training rows span 0 to 1.
    `header_row` is the number of a table's row of names, or 0 for none, in case that is unclear.
    """
    path = Path(path).expanduser()
    wanted = Wanted(others=[label_column] if label_column else [], header_row=header_row)
    contents = read_file(path, label_column, wanted)
    if isinstance(contents, Table):
        with reading(path):
            _check_labels(contents, label_column)
    return scaled_dataset(contents, path, label_column, seed)


def _check_labels(table: Table, label_column: str | None) -> None:
    """A label such as NA marks a gap, and is no class."""
    label = label_of(table, label_column)
    if label is None:
        return
    for row, (text, name) in enumerate(zip(label.texts(), label.categories(MISSING))):
        if text and not name:
            raise ValueError(f"{table.cell(row, label)} has {text!r}, which marks a gap")


def scaled_dataset(contents: Contents, path: Path, label_column: str | None, seed: int) -> Dataset:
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


def digest(facts: tuple[object, ...], arrays: Iterable[np.ndarray | None]) -> str:
    """The SHA-256 of the facts, and of the arrays' shapes and bytes."""
    present = [array for array in arrays if array is not None]
    shapes = [array.shape for array in present]
    total = hashlib.sha256(repr((*facts, shapes)).encode())
    for array in present:
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()


def _own_dataset(rows: Rows, seed: int, where: str) -> Dataset:
    x = as_rows(rows.x, where)
    if len(x) < 3:
        raise ValueError(f"{where} has {len(x)} rows, too few for training, validation and test")
    classes, y = ((), None) if rows.labels is None else numbered(rows.labels, len(x), where)
    parts = split(np.zeros(len(x), int) if y is None else y, seed)
    images = rows.x.ndim > 2
    scaling = measure(x[parts[0]], images, where)  # the held-out rows must not inform the model
    train, valid, test = (
        (scaled(x[part], scaling, tinygraph.config.floatX, where), None if y is None else y[part])
        for part in parts
    )
    return Dataset(train, valid, test, classes, rows.columns, scaling, images)


def _mnist_dataset(pairs: list[Pair], path: Path) -> Dataset:
    train, valid, test = mnist.three_sets(pairs, path, tinygraph.config.floatX)
    return Dataset(train, valid, test)
