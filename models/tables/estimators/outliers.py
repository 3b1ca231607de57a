"""The finder of odd rows as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn import base

from tinygraph.models.tables import outliers
from tinygraph.models.tables.estimators.common import Columns, Seed, TableEstimator


class AutoencoderOutlierDetector(base.OutlierMixin, TableEstimator):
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

    _has_limited_width = True

    def __init__(
        self,
        layers: Sequence[int] = (64, 64),
        *,
        corruption: float = 0.4,
        n_nets: int = 3,
        steps: int | None = None,
        contamination: float = 0.05,
        keep: Columns = (),
        ignore: Columns = (),
        categorical: Columns = (),
        random_state: Seed = None,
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
        table, values = self._fit_encoding(X, lambda _: outliers.STYLE)
        self.detector_ = outliers.train_detector(
            self.encoding_,
            values,
            self._seed(),
            self.layers,
            self.corruption,
            self.steps,
            self.n_nets,
        )
        scores = -self.detector_.distances(values, self.encoding_.is_unseen(table))
        self.offset_ = float(np.quantile(scores, self.contamination))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """For each row: the lower, the odder, as everywhere in scikit-learn."""
        table, values = self._read(X)
        return -self.detector_.distances(values, self.encoding_.is_unseen(table))

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores, shifted so that an outlier's is negative."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for an outlier, and 1 for a usual row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def odd_columns(self, X: Any) -> list[list[Any]]:
        """For each row, the three columns at most that make it odd, the worst first."""
        table, values = self._read(X)
        labels, coders = self._labels(), self.encoding_.columns
        found = self.detector_.odd_columns(values, self.encoding_.is_unseen(table))
        return [[labels[coders[index].position] for index in row] for row in found]
