"""Denoising autoencoders that find the odd rows of a table.

The nets learn to move a noisy row back towards the usual ones. So a row's *residual*, the row
minus what they make of it, is small for a usual row. Some directions have large residuals in any
row, and so the residual is measured against the training rows' own: by its Mahalanobis distance.

A net can learn an odd row by heart. So the few rows that are wild at first sight are not learnt
from. In a small table, whose rows the nets see most often, the plain Mahalanobis distance of a
row's numbers also sets a floor under its score.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import tinygraph.tensor as T
from tinygraph import Variable
from tinygraph.models.repeatable import in_large_batches, repeatable_function
from tinygraph.models.tables import nets
from tinygraph.models.tables.encoding import MOST_CATEGORIES, Encoding, Number, Style
from tinygraph.models.tables.nets import FLOAT, Arrays, Parameters, affine
from tinygraph.models.tables.training import Batch, Descent, Phase, Schedule, generator, random_rows
from tinygraph.pickles import Picklable

STYLE = Style(spread=3)
_MASKED = 0.1  # of the cells, so that the nets learn to do without some
_RIDGE = 0.1  # of the mean variance, so that no direction counts without limit
_MOST_WILD = 5  # rows, and at most one in 20. What many rows have is for the nets to judge.
_WILD = 2.5  # times the median distance of the other rows
_FLOOR = 0.7  # of the squared plain distance, once its median is that of the nets
_SMALL = 500  # rows
_BATCH_SIZE = 64
_RATE = 0.005


@dataclass(frozen=True, eq=False)
class Cloud(Picklable):
    """Where some rows of numbers lie, for plain Mahalanobis distances from them."""

    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Cloud":
        mean = rows.mean(axis=0)
        return cls(mean, _precision(rows - mean, ridge=0.01))

    def squares(self, rows: np.ndarray) -> np.ndarray:
        """(rows): the squared distances, or 0 for a row with a gap"""
        return np.nan_to_num(_squared_distances(rows - self.mean, self.precision))

    def blame(self, rows: np.ndarray) -> np.ndarray:
        """As `Detector.blame`."""
        pulls = (rows - self.mean) @ self.precision
        return pulls**2 / self.precision.diagonal()


@dataclass(frozen=True, eq=False)
class Detector(Picklable):
    """The trained nets, and the usual residuals.

    Its methods take the values of `encoding`, and a mask of the cells that are unseen categories.
    """

    encoding: Encoding
    weights: list[Arrays]
    mean: np.ndarray  # (features)
    precision: np.ndarray  # (features, features), the inverse of the covariance
    # (columns): what a cell adds to the squared distance if the nets had nothing like it to learn
    # from, which is an unseen category or a change in a constant column.
    novelty: np.ndarray | None = None
    floor: Cloud | None = None

    def distances(self, values: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        """(rows, columns) -> (rows). The higher, the odder."""
        familiar, surprise = self._parted(values, unseen)
        squares = _squared_distances(self._centred(familiar), self.precision)
        if self.floor:
            squares = np.maximum(squares, self.floor.squares(_numbers(self.encoding, familiar)))
        return np.sqrt(squares + surprise.sum(axis=1))

    def blame(self, values: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        """(rows, columns): the fall in the squared distance if that cell were as expected."""
        familiar, surprise = self._parted(values, unseen)
        centred = self._centred(familiar)
        pulls = centred @ self.precision
        blame = np.zeros(values.shape)
        for index in range(values.shape[1]):
            own = np.flatnonzero(self.encoding.owners == index)
            pull = pulls[:, own]
            best_change = pull @ np.linalg.inv(self.precision[own][:, own])
            blame[:, index] = np.sum(best_change * pull, axis=1)
        if self.floor:
            numbers = _numbers(self.encoding, familiar)
            on_floor = self.floor.squares(numbers) > _squared_distances(centred, self.precision)
            blame[np.ix_(on_floor, ~self.encoding.is_category)] += self.floor.blame(
                numbers[on_floor]
            )
        return np.where(np.isnan(values), 0, blame) + surprise

    def odd_columns(self, values: np.ndarray, unseen: np.ndarray) -> list[list[int]]:
        """For each row, the three columns at most that bear most of the blame, the worst first."""
        found = []
        for row in self.blame(values, unseen):
            worst = np.argsort(-row, kind="stable")[:3]
            found.append([int(index) for index in worst if row[index] > row.max() / 2])
        return found

    def _parted(self, values: np.ndarray, unseen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values as the nets can judge them, and what each cell adds for being new."""
        if self.novelty is None:
            return values, np.zeros(values.shape)
        familiar, is_new = values.copy(), unseen.copy()
        for index, coder in enumerate(self.encoding.columns):
            if isinstance(coder, Number) and coder.low == coder.high:
                cells = values[:, index]
                rounding = 1e-6 * abs(coder.low)  # as of float32
                is_new[:, index] = abs(cells - coder.low) > rounding
                familiar[:, index] = np.where(np.isnan(cells), np.nan, coder.low)
        return familiar, is_new * self.novelty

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
    steps = steps or steps_for(len(values))
    tame = values[~_is_wild(encoding, values)]
    weights = [
        _train(encoding, tame, generator(seed, net), layers, corruption, steps)
        for net in range(count)
    ]
    residuals = _residuals(encoding, weights, tame)
    known_counts = np.sum(~np.isnan(residuals), axis=0)
    mean = np.nansum(residuals, axis=0) / known_counts.clip(1)
    centred = np.nan_to_num(residuals - mean)
    precision = _precision(centred, _RIDGE)
    squares = _squared_distances(centred, precision)

    floor, numbers = None, _numbers(encoding, tame)
    whole_rows = numbers[~np.isnan(numbers).any(axis=1)]
    has_covariance = len(whole_rows) > 2 * numbers.shape[1] > 0
    if has_covariance and len(values) < _SMALL:
        cloud = Cloud.of(whole_rows)
        scale = _FLOOR * np.median(squares) / max(np.median(cloud.squares(whole_rows)), 1)
        floor = Cloud(cloud.mean, scale * cloud.precision)
        squares = np.maximum(squares, floor.squares(numbers))

    # What no row ever had makes a row as odd as the oddest that was learnt from. But in a column
    # with too many categories to keep, one that was not kept is merely as odd as the rarest.
    novelty = np.full(len(encoding.columns), max(squares.max(), 1.0))
    for index, coder in enumerate(encoding.columns):
        if coder.width == MOST_CATEGORIES:
            novelty[index] = precision.diagonal()[encoding.owners == index].max()
    return Detector(encoding, weights, mean, precision, novelty, floor)


def _precision(centred: np.ndarray, ridge: float) -> np.ndarray:
    """The inverse of the rows' covariance, once this share of the mean variance is added to each."""
    covariance = centred.T @ centred / len(centred)
    added = ridge * covariance.diagonal().mean() + 1e-12
    return np.linalg.inv(covariance + added * np.eye(len(covariance)))


def _squared_distances(centred: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return np.sum(centred @ precision * centred, axis=1).clip(0)


def _numbers(encoding: Encoding, values: np.ndarray) -> np.ndarray:
    """(rows, columns) -> (rows, columns of numbers), standardised and with NaN for the gaps"""
    numbers = values.copy()
    for index, coder in enumerate(encoding.columns):
        if isinstance(coder, Number):
            numbers[:, index] = coder.standardised(values[:, index])
    return numbers[:, ~encoding.is_category]


def _is_wild(encoding: Encoding, values: np.ndarray) -> np.ndarray:
    """(rows): whether a row is one of the few whose numbers lie far from all the others'."""
    numbers = np.nan_to_num(_numbers(encoding, values))
    is_suspect = np.zeros(len(numbers), bool)
    if len(numbers) < 3 or not numbers.size:
        return is_suspect
    # A wild row stretches the covariance and so hides. Hence the suspects are measured without it.
    furthest_first = np.argsort(-Cloud.of(numbers).squares(numbers), kind="stable")
    most = min(math.ceil(len(numbers) / 20), _MOST_WILD)
    is_suspect[furthest_first[:most]] = True
    distances = np.sqrt(Cloud.of(numbers[~is_suspect]).squares(numbers))
    return is_suspect & (distances > _WILD * np.median(distances))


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
    arrays = nets.hidden_layers(rng, encoding.width, layers)
    arrays |= nets.dense(rng, layers[-1], encoding.width, "out")
    net = nets.as_shared(arrays)

    clean, noisy, weight = nets.matrix("clean"), nets.matrix("noisy"), nets.matrix("weight")
    cost = (weight * nets.huber(_rebuilt(net, noisy) - clean)).sum(axis=1).mean()

    def draw_batch(rng: np.random.Generator, step: int) -> Batch:
        chosen = random_rows(rng, len(x), _BATCH_SIZE)
        rows, present = x[chosen], known[chosen]
        shown = present & (rng.random(present.shape) >= _MASKED)
        noise = np.float32(corruption) * rng.standard_normal(rows.shape, np.float32)
        return [rows, (rows + noise) * shown[:, owners], present[:, owners].astype(FLOAT)]

    descent = Descent([clean, noisy, weight], cost, net, Schedule(steps, _RATE), draw_batch)
    Phase([descent], lambda step: rng).run()
    return nets.values_of(net)


def _residuals(encoding: Encoding, weights: list[Arrays], values: np.ndarray) -> np.ndarray:
    """(rows, columns) -> (rows, features), with NaN for the gaps

    A residual is a small difference of large numbers. In float32 it would show how BLAS rounds,
    which depends on the other rows of the batch.
    """
    rows = T.dmatrix("rows")
    rebuilt = [_rebuilt(nets.as_shared(arrays), rows) for arrays in weights]
    function = repeatable_function([rows], sum(rebuilt[1:], rebuilt[0]) / len(rebuilt))

    def residuals(values: np.ndarray) -> np.ndarray:
        x, gaps = encoding.encode(values, "float64"), np.isnan(values)[:, encoding.owners]
        # A gap's 0 would pull the other cells' expected values towards the average row's.
        for _ in range(3 if gaps.any() else 0):
            x = np.where(gaps, function(x), x)
        return np.where(gaps, np.nan, x - function(x))

    return in_large_batches(residuals, values)
