"""Denoising autoencoders that find the odd rows of a table.

The nets learn to move a noisy row back towards the usual ones. So a row's *residual*, the row
minus what they make of it, is small for a usual row. Some directions have large residuals in any
row, and so the residual is measured against the training rows' own: by its Mahalanobis distance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import Variable
from tinygraph.data._back_end import one_back_end
from tinygraph.data.encoding import Encoding, Style
from tinygraph.models.tables import nets
from tinygraph.models.tables.nets import FLOAT, Arrays, Descent, Parameters, affine, generator

STYLE = Style(spread=3)
_MASKED = 0.1  # of the cells, so that the nets learn to do without some
_RIDGE = 0.1  # of the mean variance, so that no direction counts without limit


@dataclass(frozen=True, eq=False)
class Detector:
    """The trained nets, and the usual residuals. Its methods take the values of `encoding`."""

    encoding: Encoding
    weights: list[Arrays]
    mean: np.ndarray  # (features)
    precision: np.ndarray  # (features, features), the inverse of the covariance

    def distances(self, values: np.ndarray) -> np.ndarray:
        """(rows, columns) -> (rows). The higher, the odder."""
        residuals = self._centred(values)
        return np.sqrt(np.sum(residuals @ self.precision * residuals, axis=1).clip(0))

    def blame(self, values: np.ndarray) -> np.ndarray:
        """(rows, columns): the fall in the squared distance if that cell were as expected."""
        pulls = self._centred(values) @ self.precision
        blame = np.zeros(values.shape)
        for index in range(values.shape[1]):
            own = np.flatnonzero(self.encoding.owners == index)
            pull = pulls[:, own]
            best_change = pull @ np.linalg.inv(self.precision[own][:, own])
            blame[:, index] = np.sum(best_change * pull, axis=1)
        return np.where(np.isnan(values), 0, blame)

    def odd_columns(self, values: np.ndarray) -> list[list[int]]:
        """For each row, the three columns at most that bear most of the blame, the worst first."""
        found = []
        for row in self.blame(values):
            worst = np.argsort(-row, kind="stable")[:3]
            found.append([int(index) for index in worst if row[index] > row.max() / 2])
        return found

    def _centred(self, values: np.ndarray) -> np.ndarray:
        """A gap is not odd, so its residual is 0."""
        return np.nan_to_num(_residuals(self.encoding, self.weights, values) - self.mean)


def steps_for(rows: int) -> int:
    """The budget of each net."""
    return min(max(rows, 500), 1500)


def train_detector(
    encoding: Encoding,
    values: np.ndarray,
    seed: int,
    layers: Sequence[int] = (64, 64),
    corruption: float = 0.4,
    steps: int | None = None,
    count: int = 3,
) -> Detector:
    """Train `count` nets on the `values`, with Gaussian noise whose spread is `corruption`."""
    nets.check_width(encoding)
    steps = steps or steps_for(len(values))
    with one_back_end():
        weights = [
            _train(encoding, values, generator(seed, net), layers, corruption, steps)
            for net in range(count)
        ]
    residuals = _residuals(encoding, weights, values)
    mean = np.nanmean(residuals, axis=0)
    centred = np.nan_to_num(residuals - mean)
    covariance = centred.T @ centred / len(centred)
    ridge = _RIDGE * covariance.diagonal().mean() + 1e-12
    precision = np.linalg.inv(covariance + ridge * np.eye(len(covariance)))
    return Detector(encoding, weights, mean, precision)


def _rebuilt(net: Parameters, rows: Variable) -> Variable:
    depth = len(net) // 2 - 1  # each layer has a W and a b, and so does "out"
    for layer in range(depth):
        rows = T.tanh(affine(rows, net, f"{layer}"))
    return affine(rows, net, "out")


def _train(
    encoding: Encoding,
    values: np.ndarray,
    rng: np.random.Generator,
    layers: Sequence[int],
    corruption: float,
    steps: int,
) -> Arrays:
    x, known, owners = encoding.encode(values), ~np.isnan(values), encoding.owners
    arrays: Arrays = {}
    below = encoding.width
    for layer, units in enumerate(layers):
        arrays |= nets.dense(rng, below, units, f"{layer}")
        below = units
    net = nets.share(arrays | nets.dense(rng, below, encoding.width, "out"))

    clean, noisy, weight = nets.matrix("clean"), nets.matrix("noisy"), nets.matrix("weight")
    cost = (weight * nets.huber(_rebuilt(net, noisy) - clean)).sum(axis=1).mean()
    descent = Descent([clean, noisy, weight], cost, net, steps, rate=0.005)

    for step in range(steps):
        batch = nets.batch_of(rng, len(x), 64)
        rows, present = x[batch], known[batch]
        shown = present & (rng.random(present.shape) >= _MASKED)
        noise = np.float32(corruption) * rng.standard_normal(rows.shape, np.float32)
        descent(step, rows, (rows + noise) * shown[:, owners], present[:, owners].astype(FLOAT))
    return nets.values_of(net)


def _residuals(encoding: Encoding, weights: list[Arrays], values: np.ndarray) -> np.ndarray:
    """(rows, columns) -> (rows, features), with NaN for the gaps

    A residual is a small difference of large numbers. In float32 it would show how BLAS rounds,
    which depends on the other rows of the batch.
    """
    rows = T.dmatrix("rows")
    rebuilt = [_rebuilt(nets.share(arrays), rows) for arrays in weights]
    function = tinygraph.function([rows], sum(rebuilt[1:], rebuilt[0]) / len(rebuilt))

    def residuals(values: np.ndarray) -> np.ndarray:
        x, gaps = encoding.encode(values, "float64"), np.isnan(values)[:, encoding.owners]
        # A gap's 0 would pull the other cells' expected values towards the average row's.
        for _ in range(3 if gaps.any() else 0):
            x = np.where(gaps, function(x), x)
        return np.where(gaps, np.nan, x - function(x))

    with one_back_end():
        return nets.in_large_batches(residuals, values)
