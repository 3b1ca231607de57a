"""What the three estimators share: checking the parameters, and encoding the columns."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from sklearn import base
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from tinygraph.data.frames import as_arrow, as_table
from tinygraph.data.headers import Wanted
from tinygraph.data.kinds import Choices, kinds_of
from tinygraph.data.table import Table
from tinygraph.models.tables import nets
from tinygraph.models.tables.encoding import Style, encoding_for
from tinygraph.pickles import Picklable

Columns = Sequence[str | int]  # by name, by position from 0, or as a mask of True and False
Seed = int | np.random.RandomState | None


def _is_size(value: object) -> bool:
    return isinstance(value, int | np.integer) and bool(value >= 1)


_SIZE_OR_NONE = "None or a whole number from 1 up", lambda n: n is None or _is_size(n)

# For each parameter: what it must be, and a test of that.
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "layers": (
        "one or more sizes from 1 up",
        lambda sizes: len(sizes) > 0 and all(map(_is_size, sizes)),
    ),
    "corruption": ("a fraction from 0 up to but not including 1", lambda x: 0 <= x < 1),
    "n_nets": ("a whole number from 1 up", _is_size),
    "steps": _SIZE_OR_NONE,
    "batch_size": _SIZE_OR_NONE,
    "finetune_epochs": _SIZE_OR_NONE,
    "pretrain_epochs": ("None or a whole number from 0 up", lambda n: n is None or _is_size(n + 1)),
    "learning_rate": ("a finite number above 0", lambda x: 0 < x < np.inf),
    "contamination": ("a fraction above 0 and at most 0.5", lambda x: 0 < x <= 0.5),
}


class TableEstimator(Picklable, base.BaseEstimator):
    """Takes a data frame, an array or a list of rows, with text, gaps and identifiers."""

    keep: Columns
    ignore: Columns
    categorical: Columns
    random_state: Seed
    _has_limited_width = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, reset: bool) -> Table:
        if as_arrow(X) is None and not hasattr(X, "columns"):
            if np.ma.is_masked(X):
                X = np.where(X.mask, None, X.data)
            has_text = isinstance(X, list) and np.asarray(X).dtype.kind == "U"
            X = np.array(X, object) if has_text else X  # or its numbers would become text too
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if self._has_limited_width:
            Wanted(most_columns=nets.MOST_COLUMNS + np.size(self.ignore)).check_width(X.shape[1])
        return as_table(X)

    def _fit_encoding(self, X: Any, style_for: Callable[[int], Style]) -> tuple[Table, np.ndarray]:
        """Returns X as a table, and its values. `style_for` takes the number of columns in use."""
        for name, value in self.get_params().items():
            _check_parameter(name, value)
        table = self._table(X, reset=True)
        if not len(table):
            raise ValueError("the data has no rows")
        choices = Choices(
            keep=_names(table, self.keep),
            ignore=_names(table, self.ignore),
            categorical=_names(table, self.categorical),
        )
        kinds = kinds_of(table, choices)
        self.encoding_ = encoding_for(table, kinds, choices.missing, style_for(len(kinds.values)))
        if self._has_limited_width:
            nets.check_width(self.encoding_)
        self.notes_ = kinds.notes
        used = {coder.position for coder in self.encoding_.columns}
        self.left_out_ = [name for n, name in enumerate(self._labels()) if n not in used]
        return table, self.encoding_.values(table)

    def _read(self, X: Any) -> tuple[Table, np.ndarray]:
        """X as a table, and its values."""
        check_is_fitted(self)
        table = self._table(X, reset=False)
        return table, self.encoding_.values(table)

    def _labels(self) -> list[Any]:
        """The input's columns by name, or else by position."""
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _seed(self) -> int:
        rng = check_random_state(self.random_state)
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(rng.randint(2**31))


def _check_parameter(name: str, value: Any) -> None:
    wanted, is_right = _RULES.get(name, ("", lambda _: True))
    try:
        right = is_right(value)
    except TypeError:
        right = False
    if not right:
        raise ValueError(f"{name} must be {wanted}, not {value!r}")


def _names(table: Table, columns: Columns) -> list[str]:
    """The names of the columns that are given in one of scikit-learn's ways."""
    width = len(table.columns)
    if isinstance(columns, str | int | np.integer):
        columns = [columns]
    if not isinstance(columns, Iterable):
        raise ValueError(f"give columns as a list of names, positions or Booleans, not {columns!r}")
    given = list(columns)
    if any(isinstance(column, bool | np.bool_) for column in given):
        if len(given) != width or not all(isinstance(flag, bool | np.bool_) for flag in given):
            raise ValueError(f"a mask of columns needs True or False for each of the {width}")
        return [name for name, is_chosen in zip(table.names, given) if is_chosen]
    names = []
    for column in given:
        if isinstance(column, str):
            names.append(column)
        elif isinstance(column, int | np.integer) and -width <= column < width:
            names.append(table.names[column])
        else:
            raise ValueError(f"there is no column {column} among {width}")
    return names
