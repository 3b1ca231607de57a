"""Denoising autoencoders that fill the gaps in a table.

A net sees a row with some cells hidden, and learns to give them back. Each net is also denied a
tenth of the cells altogether. Its errors on those are an honest measure of its errors on the gaps.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

import tinygraph.tensor as T
from tinygraph import Variable
from tinygraph.models.repeatable import in_large_batches, repeatable_function
from tinygraph.models.tables import nets
from tinygraph.models.tables.encoding import Category, Encoding, Number, Style
from tinygraph.models.tables.nets import FLOAT, Arrays, Parameters, affine
from tinygraph.models.tables.training import Batch, Descent, Phase, Schedule, generator, random_rows
from tinygraph.pickles import Picklable

STYLE = Style(spread=3)
_HELD_OUT = 0.1  # of the cells, for each net
_SEEN_WEIGHT = 0.1  # of the loss on a cell that the net can see
_MOST_ERRORS = 1000  # kept for each column of numbers, to draw from
_DEALING, _TRAINING, _DRAWING = range(3)  # the places where random numbers are drawn
_DECAY = 1.5  # over the number of rows
_BATCH_SIZE = 128
_RATE = 0.01


@dataclass(frozen=True)
class Score(Picklable):
    """A column's error on the cells that were held out, beside that of the plainest guess.

    For numbers these are root mean squares in standard deviations, and the guess is the mean. For
    categories they are shares of wrong cells, and the guess is the commonest.
    """

    cells: int
    error: float
    baseline: float


@dataclass(frozen=True, eq=False)
class Imputer(Picklable):
    """The trained nets. Its methods take and return the values of `encoding`."""

    encoding: Encoding
    weights: list[Arrays]
    errors: list[np.ndarray]  # for each column of numbers, on held-out cells and standardised
    scores: list[Score]

    def fill(self, values: np.ndarray) -> np.ndarray:
        """(rows, columns) with each gap replaced by the best guess"""
        guesses = [_predictor(self.encoding, weights)(values) for weights in self.weights]
        best = self.encoding.decode(np.mean(guesses, axis=0), values)
        return np.where(np.isnan(values), best, values)

    def draw(self, values: np.ndarray, seed: int, number: int) -> np.ndarray:
        """One of many fillings, which differ by as much as the gaps are uncertain.

        Columns are drawn one after another, so the gaps of one row agree with each other.
        """
        rng, drawn = generator(seed, _DRAWING, number), values.copy()
        predict = _predictor(self.encoding, self.weights[number % len(self.weights)])
        for index in rng.permutation(values.shape[1]):
            gaps = np.isnan(drawn[:, index])
            if gaps.any():
                drawn[gaps, index] = self._draw(rng, index, predict(drawn[gaps]))
        return drawn

    def _draw(self, rng: np.random.Generator, index: int, guesses: np.ndarray) -> np.ndarray:
        coder, guess = self.encoding.columns[index], guesses[:, self.encoding.owners == index]
        if isinstance(coder, Category):
            below = guess.cumsum(axis=1)[:, :-1] < rng.random((len(guess), 1))
            return below.sum(axis=1)
        return coder.decode(guess + rng.choice(self.errors[index], (len(guess), 1)))


def steps_for(rows: int) -> int:
    """The budget of each net."""
    return min(max(rows, 600), 3000)


def train_imputer(
    encoding: Encoding,
    values: np.ndarray,
    seed: int,
    layers: Sequence[int] = (128, 128),
    corruption: float = 0.25,
    steps: int | None = None,
    count: int = 3,
) -> Imputer:
    """Train `count` nets on the `values`, hiding the share `corruption` of the cells each time."""
    known = ~np.isnan(values)
    # Cells are dealt into piles, one for each net to do without. Every column deals its own, so
    # that even a sparse one is tested; its first cell stays in, so that something is learnt.
    order = np.where(known, generator(seed, _DEALING).random(values.shape), np.inf)
    place_in_column = order.argsort(axis=0).argsort(axis=0)
    pile_count = max(round(1 / _HELD_OUT), count + 1)
    piles = (place_in_column - 1) % pile_count
    steps = steps or steps_for(len(values))
    weights = []
    guesses = np.full((len(values), encoding.width), np.nan, FLOAT)
    for net in range(count):
        held_out = known & (piles == net)
        seen = np.where(held_out, np.nan, values)
        rng = generator(seed, _TRAINING, net)
        weights.append(_train(encoding, seen, rng, layers, corruption, steps))
        predicted = _predictor(encoding, weights[-1])(seen)
        np.copyto(guesses, predicted, where=held_out[:, encoding.owners])
    errors, scores = [], []
    for index in range(len(encoding.columns)):
        column_errors, score = _judge(encoding, index, values, guesses)
        errors.append(column_errors)
        scores.append(score)
    return Imputer(encoding, weights, errors, scores)


def _judge(
    encoding: Encoding, index: int, values: np.ndarray, guesses: np.ndarray
) -> tuple[np.ndarray, Score]:
    """One column's errors on its held-out cells, which are those that have `guesses`."""
    coder, guess = encoding.columns[index], guesses[:, encoding.owners == index]
    tested = ~np.isnan(guess[:, 0])
    if not tested.any():
        return np.zeros(1), Score(0, 0.0, 0.0)
    truth, guess = values[tested, index], guess[tested]
    others = values[~tested & ~np.isnan(values[:, index]), index]
    if isinstance(coder, Number):
        unit = coder.high - coder.low or 1  # so that no square overflows
        deviation = np.nanstd(values[:, index] / unit) or 1
        error, baseline = (
            float(np.sqrt(np.mean(((found - truth) / unit) ** 2)) / deviation)
            for found in (coder.decode(guess), others.mean())
        )
        errors = coder.standardised(truth) - guess[:, 0]
        return errors[:: 1 + len(errors) // _MOST_ERRORS], Score(len(truth), error, baseline)
    commonest = np.bincount(others.astype(int)).argmax()
    error, baseline = np.mean(coder.decode(guess) != truth), np.mean(commonest != truth)
    return np.zeros(1), Score(len(truth), float(error), float(baseline))


def _outputs(
    encoding: Encoding, net: Parameters, features: Variable, visible: Variable
) -> Variable:
    """A guess at each number, and the logarithm of each category's probability.

    The linear path beside the layers gives what a linear regression would for free.
    """
    hidden = inputs = T.concatenate([features, 1 - visible], axis=1)
    depth = len(net) // 2 - 2  # each layer has a W and a b, and so do "out" and "skip"
    for layer in range(depth):
        hidden = T.nnet.relu(affine(hidden, net, f"{layer}"))
    outputs = affine(hidden, net, "out") + affine(inputs, net, "skip")
    if not encoding.is_category.any():
        return outputs
    # One product sums over each column's categories, and gives every softmax its denominator.
    is_category = encoding.is_category[encoding.owners].astype(FLOAT)
    together = (encoding.owners[:, None] == encoding.owners).astype(FLOAT)
    logits = T.clip(outputs, -60, 60)
    return logits - is_category * T.log(T.dot(T.exp(logits), together))


def _train(
    encoding: Encoding,
    values: np.ndarray,
    rng: np.random.Generator,
    layers: Sequence[int],
    corruption: float,
    steps: int,
) -> Arrays:
    x, known, owners = encoding.encode(values), ~np.isnan(values), encoding.owners
    n_in = encoding.width + known.shape[1]  # the features, and whether each cell is hidden
    arrays = nets.dense(rng, n_in, encoding.width, "skip", gain=0)
    arrays |= nets.hidden_layers(rng, n_in, layers)
    arrays |= nets.dense(rng, layers[-1], encoding.width, "out", gain=0)
    net = nets.as_shared(arrays)

    clean, features = nets.matrix("clean"), nets.matrix("features")
    visible, weight = nets.matrix("visible"), nets.matrix("weight")
    outputs = _outputs(encoding, net, features, visible)
    is_category = encoding.is_category[owners].astype(FLOAT)
    losses = (1 - is_category) * nets.huber(outputs - clean) - is_category * clean * outputs
    cost = (weight * losses).sum(axis=1).mean()

    def draw_batch(rng: np.random.Generator, step: int) -> Batch:
        chosen = random_rows(rng, len(x), _BATCH_SIZE)
        rows, present = x[chosen], known[chosen]
        shown = present & (rng.random(present.shape) >= corruption)
        cell_weights = np.where(shown, np.float32(_SEEN_WEIGHT), present)
        feature_weights = cell_weights[:, owners] * encoding.plain
        return [rows, rows * shown[:, owners], shown.astype(FLOAT), feature_weights]

    schedule = Schedule(steps, _RATE, decay=min(0.05, _DECAY / len(x)))
    descent = Descent([clean, features, visible, weight], cost, net, schedule, draw_batch)
    Phase([descent], lambda step: rng).run()
    return nets.values_of(net)


def _predictor(encoding: Encoding, weights: Arrays) -> Callable[[np.ndarray], np.ndarray]:
    """A function from values with gaps to features: standardised numbers, and probabilities."""
    features, visible = nets.matrix("features"), nets.matrix("visible")
    outputs = _outputs(encoding, nets.as_shared(weights), features, visible)
    function = repeatable_function([features, visible], outputs)

    def predict(values: np.ndarray) -> np.ndarray:
        guesses = function(encoding.encode(values), (~np.isnan(values)).astype(FLOAT))
        return np.exp(guesses, out=guesses, where=encoding.is_category[encoding.owners])

    return lambda values: in_large_batches(predict, values)
