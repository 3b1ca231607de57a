"""Denoising autoencoders as scikit-learn estimators, for tables as they come.

    from tinygraph.estimators import SdAClassifier
    SdAClassifier(random_state=0).fit(frame.drop(columns="kind"), frame["kind"]).predict(new)

They take data frames or arrays with text, gaps and identifiers, and run on `config.device`. They
need the `tables` extra. docs/tables.md shows each of them at work.
"""

import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

try:
    from sklearn import base
except ImportError as error:
    raise ImportError(
        "the estimators need scikit-learn: pip install 'tinygraph[tables]'"
    ) from error
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tinygraph.data._kinds import Choices, kinds_of
from tinygraph.data._table import Table, as_cell, as_table
from tinygraph.data.encoding import Category, Encoding, Style, encoding_for
from tinygraph.data.saved import SavedModel
from tinygraph.models.tables import classifier, imputer, outliers

__all__ = ["AutoencoderOutlierDetector", "DenoisingImputer", "SdAClassifier"]

_Columns = Sequence[str | int]  # by name, or by position from 0
_Seed = int | np.random.RandomState | None

# For each parameter: what it must be, and a test of that.
_WHOLE = "a whole number from 1 up", lambda n: isinstance(n, int | np.integer) and n >= 1
_RULES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "layers": (
        "one or more sizes from 1 up",
        lambda sizes: len(sizes) and all(map(_WHOLE[1], sizes)),
    ),
    "corruption": ("a fraction from 0 up to but not including 1", lambda x: 0 <= x < 1),
    "n_nets": _WHOLE,
    "steps": ("None or " + _WHOLE[0], lambda n: n is None or _WHOLE[1](n)),
    "batch_size": ("None or " + _WHOLE[0], lambda n: n is None or _WHOLE[1](n)),
    "finetune_epochs": ("None or " + _WHOLE[0], lambda n: n is None or _WHOLE[1](n)),
    "pretrain_epochs": (
        "None or a whole number from 0 up",
        lambda n: n is None or _WHOLE[1](n + 1),
    ),
    "learning_rate": ("a finite number above 0", lambda x: 0 < x < np.inf),
    "contamination": ("a fraction above 0 and at most 0.5", lambda x: 0 < x <= 0.5),
}


class _TableEstimator(base.BaseEstimator):
    """What the three share: checking the parameters, and encoding the columns."""

    keep: _Columns
    ignore: _Columns
    categorical: _Columns
    random_state: _Seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, reset: bool) -> Table:
        if not hasattr(X, "columns"):
            if np.ma.is_masked(X):
                X = np.where(X.mask, None, X.data)
            has_text = isinstance(X, list) and np.asarray(X).dtype.kind == "U"
            X = np.array(X, object) if has_text else X  # or its numbers would become text too
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return as_table(X)

    def _fit_encoding(self, X: Any, style_for: Callable[[int], Style]) -> np.ndarray:
        """Returns the values of X. `style_for` takes the number of columns in use."""
        for name, value in self.get_params().items():
            _check_parameter(name, value)
        table = self._table(X, reset=True)
        if not len(table):
            raise ValueError("the data has no rows")
        choices = Choices(
            *(_names(table, one) for one in (self.keep, self.ignore, self.categorical))
        )
        kinds = kinds_of(table, choices)
        self.encoding_ = encoding_for(table, kinds, choices.missing, style_for(len(kinds.values)))
        self.notes_ = kinds.notes
        used = {coder.position for coder in self.encoding_.columns}
        self.left_out_ = [name for n, name in enumerate(self._labels()) if n not in used]
        return self.encoding_.values(table)

    def _values(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        table = self._table(X, reset=False)
        return self.encoding_.values(table)

    def _labels(self) -> list[Any]:
        """The input's columns by name, or else by position."""
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _seed(self) -> int:
        rng = check_random_state(self.random_state)
        is_number = isinstance(self.random_state, int | np.integer)
        return int(self.random_state if is_number else rng.randint(2**31))  # type: ignore[arg-type]


def _check_parameter(name: str, value: Any) -> None:
    wanted, is_right = _RULES.get(name, ("", lambda _: True))
    try:
        right = is_right(value)
    except TypeError:
        right = False
    if not right:
        raise ValueError(f"{name} must be {wanted}, not {value!r}")


def _names(table: Table, columns: _Columns) -> list[str]:
    names = []
    for column in [columns] if isinstance(columns, str | int) else columns:
        if not isinstance(column, str) and not 0 <= column < len(table.columns):
            raise ValueError(f"there is no column {column} among {len(table.columns)}")
        names.append(column if isinstance(column, str) else table.names[column])
    return names


class SdAClassifier(
    base.ClassNamePrefixFeaturesOutMixin,
    base.ClassifierMixin,
    base.TransformerMixin,
    _TableEstimator,
):
    """A few stacked denoising autoencoders, which vote. `transform` gives the first one's codes.

    Parameters:

    - `layers`: the units in each hidden layer.
    - `corruption`: the chance that pretraining swaps a cell for another row's.
    - `n_nets`: how many nets vote.
    - `pretrain_epochs`, `finetune_epochs`, `batch_size`: by default, chosen from the number of
      rows. An epoch has 20 steps or more.
    - `learning_rate`: Adam's highest rate in fine-tuning.
    - `unlabelled`: a label that marks a row without one, such as -1. None and NaN always do.
    - `keep`, `ignore`, `categorical`: columns, by name or position, to use although they look like
      identifiers; to leave out; and to take for categories although they hold numbers.
    - `random_state`: with the data, it decides the result.

    After `fit`:

    - `classes_`: the sorted labels.
    - `left_out_`: the columns that are not used. `notes_` says why, in words.
    - `model_`: a `SavedModel`, which `save_model` writes for `tinygraph predict`.
    """

    def __init__(
        self,
        layers: Sequence[int] = (128, 128),
        *,
        corruption: float = 0.2,
        n_nets: int = 3,
        pretrain_epochs: int | None = None,
        finetune_epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float = 0.01,
        unlabelled: Any = None,
        keep: _Columns = (),
        ignore: _Columns = (),
        categorical: _Columns = (),
        random_state: _Seed = None,
    ) -> None:
        self.layers = layers
        self.corruption = corruption
        self.n_nets = n_nets
        self.pretrain_epochs = pretrain_epochs
        self.finetune_epochs = finetune_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.unlabelled = unlabelled
        self.keep = keep
        self.ignore = ignore
        self.categorical = categorical
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the classes in y. Rows of X without a label help to place the borders."""
        labelled, labels = self._labelled(y)
        check_consistent_length(X, y)
        values = self._fit_encoding(X, lambda columns: classifier.style_for(len(labels), columns))
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}; there must be two or more")
        batch_size = self.batch_size or classifier.batch_size_for(len(values))
        pretrain_epochs, finetune_epochs = classifier.epochs_for(len(values), batch_size)
        if self.pretrain_epochs is not None:
            pretrain_epochs = self.pretrain_epochs
        recipe = classifier.Recipe(
            layers=self.layers,
            corruption=[self.corruption] * len(self.layers),
            batch_size=batch_size,
            pretrain_epochs=pretrain_epochs,
            finetune_epochs=self.finetune_epochs or finetune_epochs,
            finetune_lr=self.learning_rate,
            nets=self.n_nets,
            seed=self._seed(),
        )
        encoding = self.encoding_
        nets = classifier.TableClassifier(
            encoding, encoding.encode(values), len(self.classes_), recipe
        )
        nets.fit(labelled, indices.astype("int32"))
        self.model_ = SavedModel(
            weights=nets.weights(),
            scaling=None,
            settings={},
            progress={},
            activations=[classifier.ACTIVATIONS] * len(self.layers),
            classes=[
                name if type(name) is int else as_cell(name) for name in self.classes_.tolist()
            ],
            columns=[coder.name for coder in encoding.columns] if encoding.named else [],
            encoding=encoding,
        )
        self._n_features_out = self.layers[-1]
        return self

    def _labelled(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have a label, and their labels."""
        if y is None:
            raise ValueError("SdAClassifier requires y to be passed, but the target y is None")
        if isinstance(y, list | tuple):  # NumPy would make "nan" of a NaN among text
            y = np.array(y, object)
        elif hasattr(y, "isna"):
            y = y.to_numpy(object, na_value=None) if np.any(y.isna()) else y.to_numpy()
        y = column_or_1d(y, warn=True)
        marks = {"", as_cell(self.unlabelled)}
        labelled = np.flatnonzero([as_cell(label) not in marks for label in y])
        if len(y) and not len(labelled):
            raise ValueError("Input y contains NaN, or another mark of no label, in every row")
        labels = y[labelled]
        if labels.dtype == object and not any(isinstance(label, str) for label in labels):
            labels = np.array(labels.tolist())
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise ValueError("Input y contains infinity")
        check_classification_targets(labels)
        if labels.dtype.kind in "if" and {-1, 0, 1} <= set(labels) and np.mean(labels == -1) > 0.5:
            warnings.warn(
                "-1 is taken for a class; if it means none, pass unlabelled=-1", stacklevel=3
            )
        return labelled, labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the probability of each of `classes_`."""
        check_is_fitted(self)
        return self.model_.predict_proba(self._table(X, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most likely class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def transform(self, X: Any) -> np.ndarray:
        """(rows, layers[-1]): each row's code."""
        check_is_fitted(self)
        return self.model_.encode(self._table(X, reset=False))


class DenoisingImputer(base.OneToOneFeatureMixin, base.TransformerMixin, _TableEstimator):
    """Fills each gap from the rest of its row, and leaves every other cell as it was.

    A data frame comes back as a data frame. Gaps stay in the columns that are left out.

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

    def __init__(
        self,
        layers: Sequence[int] = (128, 128),
        *,
        corruption: float = 0.25,
        n_nets: int = 3,
        steps: int | None = None,
        keep: _Columns = (),
        ignore: _Columns = (),
        categorical: _Columns = (),
        random_state: _Seed = None,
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
        values, self._seed_used = self._fit_encoding(X, lambda _: imputer.STYLE), self._seed()
        options = self.layers, self.corruption, self.steps, self.n_nets
        self.imputer_ = imputer.train_imputer(self.encoding_, values, self._seed_used, *options)
        labels, coders = self._labels(), self.encoding_.columns
        self.scores_ = {labels[c.position]: score for c, score in zip(coders, self.imputer_.scores)}
        # So that a gap among True and False, or among 1, 2 and 3, is not filled with text.
        columns, table = _columns_of(X), as_table(X)
        self._categories = {
            coder.position: dict(
                zip(table.columns[coder.position].texts(), columns[coder.position])
            )
            for coder in coders
            if isinstance(coder, Category)
        }
        return self

    def transform(self, X: Any) -> Any:
        """X, with the best guess in each gap."""
        values = self._values(X)
        return self._filled(X, values, self.imputer_.fill(values))

    def draw(self, X: Any, n_draws: int = 5) -> list[Any]:
        """Several fillings of X, which differ by as much as the gaps are uncertain.

        Analyse each and pool the results. The best guesses alone would understate every variance.
        """
        values = self._values(X)
        draws = [self.imputer_.draw(values, self._seed_used, number) for number in range(n_draws)]
        return [self._filled(X, values, drawn) for drawn in draws]

    def _filled(self, X: Any, values: np.ndarray, filled: np.ndarray) -> Any:
        encoding: Encoding = self.encoding_
        gaps, cells = encoding.gaps(as_table(X), values), encoding.cells(filled)
        fills = {}
        for index, coder in enumerate(encoding.columns):
            new = cells[gaps[:, index], index].tolist()
            if isinstance(coder, Category):
                new = [self._categories[coder.position][text] for text in new]
            if new:
                fills[coder.position] = gaps[:, index], new
        if hasattr(X, "isetitem"):
            return _filled_frame(X, fills)
        result = np.stack(_columns_of(X), axis=1)
        if result.dtype.kind in "iu" or (result.dtype.kind != "f" and fills):
            result = result.astype(float if result.dtype.kind in "iu" else object)
        for position, (rows, new) in fills.items():
            result[rows, position] = new
        return result


def _columns_of(X: Any) -> list[np.ndarray]:
    if hasattr(X, "columns"):
        return [np.asarray(X[label]) for label in X.columns]
    array = np.asarray(X)
    return list((np.asarray(X, object) if array.dtype.kind == "U" else array).T)


def _filled_frame(frame: Any, fills: dict[int, tuple[np.ndarray, list[Any]]]) -> Any:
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


class AutoencoderOutlierDetector(base.OutlierMixin, _TableEstimator):
    """Scores a row by how unusually denoising autoencoders fail to rebuild it.

    Parameters:

    - `layers`, `n_nets`: the units in each hidden layer, and how many nets are averaged.
    - `corruption`: the spread of the Gaussian noise, in standard deviations of a column.
    - `steps`: for each net. By default, chosen from the number of rows.
    - `contamination`: the share of the training rows that `predict` calls outliers.
    - `keep`, `ignore`, `categorical`, `random_state`: as for `SdAClassifier`.

    After `fit`:

    - `offset_`: the score below which a row is an outlier.
    - `left_out_`, `notes_`: as for `SdAClassifier`.
    """

    def __init__(
        self,
        layers: Sequence[int] = (64, 64),
        *,
        corruption: float = 0.4,
        n_nets: int = 3,
        steps: int | None = None,
        contamination: float = 0.05,
        keep: _Columns = (),
        ignore: _Columns = (),
        categorical: _Columns = (),
        random_state: _Seed = None,
    ) -> None:
        self.layers = layers
        self.corruption = corruption
        self.n_nets = n_nets
        self.steps = steps
        self.contamination = contamination
        self.keep = keep
        self.ignore = ignore
        self.categorical = categorical
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what is usual in X, which may hold some outliers itself. `y` is not used."""
        values = self._fit_encoding(X, lambda _: outliers.STYLE)
        options = self.layers, self.corruption, self.steps, self.n_nets
        self.detector_ = outliers.train_detector(self.encoding_, values, self._seed(), *options)
        self.offset_ = float(np.quantile(-self.detector_.distances(values), self.contamination))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """For each row: the lower, the odder, as everywhere in scikit-learn."""
        values = self._values(X)
        return -self.detector_.distances(values)

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores, shifted so that an outlier's is negative."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for an outlier, and 1 for a usual row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def odd_columns(self, X: Any) -> list[list[Any]]:
        """For each row, the three columns at most that make it odd, the worst first."""
        values, coders = self._values(X), self.encoding_.columns
        labels = self._labels()
        found = self.detector_.odd_columns(values)
        return [[labels[coders[index].position] for index in row] for row in found]
