"""The imputer as a scikit-learn estimator."""

import numbers
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import base

from tinygraph.data.frames import as_arrow, with_cells
from tinygraph.data.table import Table
from tinygraph.models.tables import imputer
from tinygraph.models.tables.encoding import Category, Encoding
from tinygraph.models.tables.estimators.common import Columns, Seed, TableEstimator
from tinygraph.models.tables.series import Series, drawing, find_series, with_series

Fills = dict[int, tuple[np.ndarray, list[Any]]]  # by a column's position: its gaps, and new cells


class DenoisingImputer(base.OneToOneFeatureMixin, base.TransformerMixin, TableEstimator):
    """Fills each gap from the rest of its row, and leaves every other cell as it was.

    A data frame comes back as a data frame. Gaps stay in the columns that are left out. A series,
    such as weekly readings, is filled from the neighbouring rows of X where that is clearly better.

    Parameters:

    - `layers`, `n_nets`: the units in each hidden layer, and how many nets are averaged.
    - `corruption`: the share of the cells that each step hides.
    - `steps`: for each net. By default, chosen from the number of rows.
    - `keep`, `ignore`, `categorical`, `random_state`: as for `SdAClassifier`.

    After `fit`:

    - `scores_`: by column, its `error` on `cells` that were held out, and the `baseline` of the
      mean or the commonest category.
    - `left_out_`, `notes_`: as for `SdAClassifier`.
    """

    _has_limited_width = True
    _series_columns: Sequence[int] = ()  # among those in use

    def __init__(
        self,
        layers: Sequence[int] = (128, 128),
        *,
        corruption: float = 0.25,
        n_nets: int = 3,
        steps: int | None = None,
        keep: Columns = (),
        ignore: Columns = (),
        categorical: Columns = (),
        random_state: Seed = None,
    ) -> None:
        self.layers = layers
        self.corruption = corruption
        self.n_nets = n_nets
        self.steps = steps
        self.keep = keep
        self.ignore = ignore
        self.categorical = categorical
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the cells that X has. `y` is not used."""
        table, values = self._fit_encoding(X, lambda _: imputer.STYLE)
        self._seed_used = self._seed()
        self.imputer_ = imputer.train_imputer(
            self.encoding_,
            values,
            self._seed_used,
            self.layers,
            self.corruption,
            self.steps,
            self.n_nets,
        )
        found = find_series(table, self.encoding_, values, self.imputer_.scores)
        self._series_columns = list(found)
        labels, columns = self._labels(), _columns_of(X)
        self.scores_ = {}
        self._categories = {}  # so that a gap among True and False is not filled with text
        for index, coder in enumerate(self.encoding_.columns):
            label = labels[coder.position]
            self.scores_[label] = self.imputer_.scores[index]
            if index in found:
                self.scores_[label] = found[index].score
                self.notes_.append(f"column {label!r} is filled along {found[index].line_name}")
            if isinstance(coder, Category):
                texts = table.columns[coder.position].texts()
                self._categories[coder.position] = dict(zip(texts, columns[coder.position]))
        return self

    def transform(self, X: Any) -> Any:
        """X, with the best guess in each gap."""
        table, values = self._read(X)
        filled = with_series(self.imputer_.fill(values), self._series(table, values))
        return self._filled(X, self.encoding_.gaps(table, values), filled)

    def draw(self, X: Any, n_draws: int = 5) -> list[Any]:
        """Several fillings of X, which differ by as much as the gaps are uncertain.

        Analyse each and pool the results. The best guesses alone would understate every variance.
        """
        table, values = self._read(X)
        gaps, found = self.encoding_.gaps(table, values), self._series(table, values)
        draws = []
        for number in range(n_draws):
            drawn = self.imputer_.draw(values, self._seed_used, number)
            drawn = with_series(drawn, found, drawing(self._seed_used, number))
            draws.append(self._filled(X, gaps, drawn))
        return draws

    def _series(self, table: Table, values: np.ndarray) -> dict[int, Series]:
        """The columns that were series in `fit`, and are in these rows too."""
        found = {}
        if self._series_columns:
            found = find_series(table, self.encoding_, values, self.imputer_.scores)
        found = {index: found[index] for index in self._series_columns if index in found}
        # The next step of a pipeline needs every cell, so such a row cannot stay empty.
        is_blank = np.isnan(with_series(values, found)).all(axis=1)
        if is_blank.any():
            warnings.warn(
                f"rows with no known cell get typical values, which say nothing of them: "
                f"{is_blank.sum():,}, from row {is_blank.argmax()}",
                stacklevel=4,
            )
        return found

    def _filled(self, X: Any, gaps: np.ndarray, filled: np.ndarray) -> Any:
        encoding: Encoding = self.encoding_
        cells = encoding.cells(filled)
        fills: Fills = {}
        for index, coder in enumerate(encoding.columns):
            new = cells[gaps[:, index], index].tolist()
            if isinstance(coder, Category):
                new = [self._categories[coder.position][text] for text in new]
            if new:
                fills[coder.position] = gaps[:, index], new
        if as_arrow(X) is not None:
            return _filled_arrow(X, fills)
        if hasattr(X, "isetitem"):
            return _filled_frame(X, fills)
        return _filled_array(X, fills)


def _columns_of(X: Any) -> list[Any]:
    """The cells as X has them."""
    arrow = as_arrow(X)
    if arrow is not None:
        return [column.to_pylist() for column in arrow.columns]
    if hasattr(X, "columns"):
        return [np.asarray(X[label]) for label in X.columns]
    array = np.asarray(X)
    return list((np.asarray(X, object) if array.dtype.kind == "U" else array).T)


def _filled_array(X: Any, fills: Fills) -> np.ndarray:
    result = np.stack(_columns_of(X), axis=1)
    if result.dtype.kind in "iu":
        result = result.astype(float)
    elif result.dtype.kind != "f" and fills:
        result = result.astype(object)
    for position, (rows, new) in fills.items():
        result[rows, position] = new
    return result


def _filled_arrow(frame: Any, fills: Fills) -> Any:
    """A frame of polars or pyarrow like the one that was given."""
    arrow = as_arrow(frame)
    for position, (rows, new) in fills.items():
        arrow = with_cells(arrow, position, dict(zip(np.flatnonzero(rows).tolist(), new)))
    is_polars = hasattr(frame, "to_arrow")
    return type(frame)(arrow) if is_polars else arrow


def _filled_frame(frame: Any, fills: Fills) -> Any:
    """A copy of a pandas frame, in which each column keeps its dtype if that can hold the fills."""
    frame = frame.copy()
    for position, (rows, new) in fills.items():
        column = frame.iloc[:, position]
        cells = column.to_numpy(object, copy=True)
        is_numbers = all(isinstance(value, numbers.Real) for value in new)
        cells[rows] = np.round(new) if is_numbers and column.dtype.kind in "iu" else new
        dtype = column.dtype
        if dtype.name == "category":
            unknown = sorted(set(new) - set(dtype.categories))
            dtype = column.cat.add_categories(unknown).dtype if unknown else dtype
        elif dtype.kind in "fiu" and not all(isinstance(value, numbers.Number) for value in cells):
            dtype = object  # a column of nothing but gaps, which pandas took for numbers
        frame.isetitem(position, type(column)(cells, frame.index, dtype))
    return frame
