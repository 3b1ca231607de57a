"""Stacked denoising autoencoders that classify the rows of a table.

Each of a few nets is pretrained layer by layer without labels, and then fine-tuned with them. The
nets' probabilities are averaged. Rows without a label take part in both phases.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import Variable
from tinygraph.data._back_end import one_back_end
from tinygraph.data.encoding import Encoding, Style
from tinygraph.gradient import disconnected_grad
from tinygraph.models.tables import nets
from tinygraph.models.tables.nets import Arrays, Descent, Parameters, affine, generator

ACTIVATIONS = ["relu", "linear"]  # of each encoder and decoder, as a model file names them
NOISES = ("swap", "masking", "gaussian", "salt-and-pepper")
_FEWEST_STEPS = 20  # in an epoch, which goes over a small table several times
_RAMP_NOISE = 0.6  # or a net would tell single rows apart by their ramps
_SPARSITY = 2.0  # over the number of labels, as are the weight decays
_DECAYS = (6, 2, 18)  # noisy labels want much and clean ones little, so the nets differ
_START, _PRETRAIN, _FINETUNE = range(3)  # the places where random numbers are drawn


@dataclass(frozen=True)
class Recipe:
    """The fields mean what the flags of `tinygraph train` do."""

    layers: Sequence[int] = (128, 128)
    corruption: Sequence[float] = (0.2, 0.2)
    batch_size: int = 64
    pretrain_epochs: int = 0
    pretrain_lr: float = 0.003
    finetune_epochs: int = 0
    finetune_lr: float = 0.01
    nets: int = 3
    noise: str = "swap"
    loss: str = "squared"
    optimiser: str = "adam"
    schedule: str = "linear"
    input_dropout: float = 0.0
    seed: int = 0


def style_for(rows: int, columns: int) -> Style:
    """Ramps pay only where there are many rows to each of them."""
    return Style(ramps=min(rows // 150, 256 // columns, 16), flags_gaps=True)


def batch_size_for(rows: int) -> int:
    """Larger on a large table, so that the budget of steps still sees each row often."""
    return min(rows, 64 if rows < 10_000 else 256)


def steps_per_epoch(rows: int, batch_size: int) -> int:
    """As many batches as the rows fill, and at least 20."""
    return max(_FEWEST_STEPS, rows // batch_size)


def epochs_for(rows: int, batch_size: int) -> tuple[int, int]:
    """Of pretraining and of fine-tuning: 150 steps a layer, and 50 passes within a budget."""
    steps = min(max(50 * rows // batch_size, 400), 4000)
    epoch = steps_per_epoch(rows, batch_size)
    return math.ceil(150 / epoch), max(3, round(steps / epoch))


@dataclass(frozen=True)
class Phase:
    """The pretraining of one layer, or the fine-tuning, for all nets."""

    step: Callable[[int], float]  # takes the step with that number, and returns the mean cost
    state: Parameters  # the optimiser's


class TableClassifier:
    """Relu layers under a softmax, each with a linear decoder. It learns from the features `x`."""

    def __init__(self, encoding: Encoding, x: np.ndarray, classes: int, recipe: Recipe) -> None:
        self.encoding, self.x, self.recipe = encoding, x, recipe
        self.steps_per_epoch = steps_per_epoch(len(x), recipe.batch_size)
        self.nets: list[Parameters] = []
        for net in range(recipe.nets):
            rng, below = generator(recipe.seed, _START, net), encoding.width
            arrays: Arrays = {}
            for layer, units in enumerate(recipe.layers):
                arrays |= nets.dense(rng, below, units, f"{layer}")
                arrays |= nets.dense(rng, units, below, f"prime_{layer}", gain=0.5)
                below = units
            arrays |= nets.dense(rng, below, max(1, classes), "out", gain=0)
            self.nets.append(nets.share(arrays))

    def named_parameters(self) -> Parameters:
        """Every parameter under its name in a saved file."""
        return _joined(self.nets)

    def fit(self, labelled: np.ndarray, y: np.ndarray) -> None:
        """The whole recipe. `labelled` are the rows of `x` whose classes are `y`."""
        recipe = self.recipe
        with one_back_end(), np.errstate(all="ignore"):
            for layer in range(len(recipe.layers) if recipe.pretrain_epochs else 0):
                self._run(self.pretraining(layer), recipe.pretrain_epochs)
            self._run(self.finetuning(labelled, y), recipe.finetune_epochs)
            self.fit_decoders()

    def _run(self, phase: Phase, epochs: int) -> None:
        for step in range(epochs * self.steps_per_epoch):
            if not math.isfinite(phase.step(step)):
                raise ValueError("the cost is no longer finite; lower the learning rate")

    def pretraining(self, layer: int) -> Phase:
        """The layer learns to rebuild its clean input from a corrupted copy."""
        recipe, descents, inputs = self.recipe, [], []
        # A column's features are corrupted together. Higher up, each unit stands alone.
        owners = self.encoding.owners if layer == 0 else np.arange(recipe.layers[layer - 1])
        for net in self.nets:
            clean, noisy = nets.matrix("clean"), nets.matrix("noisy")
            code = T.nnet.relu(affine(noisy, net, f"{layer}"))
            rebuilt = affine(code, net, f"prime_{layer}")
            if recipe.loss == "squared":
                losses = T.sqr(rebuilt - clean) / 2
            else:  # the cross-entropy between the two, each squashed into 0 to 1
                losses = T.nnet.softplus(rebuilt) - T.nnet.sigmoid(clean) * rebuilt
            moved = {name: net[name] for name in net if name.endswith(f"_{layer}")}
            steps, adam = recipe.pretrain_epochs * self.steps_per_epoch, recipe.optimiser == "adam"
            cost = losses.sum(axis=1).mean()
            # Plain descent on a sum over many features would need a rate for each table.
            rate = recipe.pretrain_lr if adam else recipe.pretrain_lr / len(owners)
            descents.append(Descent([clean, noisy], cost, moved, steps, rate, adam=adam))
            inputs.append(self._encoder(net, layer))

        def step(number: int) -> float:
            rng, costs = generator(recipe.seed, _PRETRAIN, layer, number), []
            for descent, input_of in zip(descents, inputs):
                clean = input_of(self.x[nets.batch_of(rng, len(self.x), recipe.batch_size)])
                noisy = corrupted(rng, clean, owners, recipe.noise, recipe.corruption[layer])
                costs.append(descent(number, clean, noisy))
            return sum(costs) / len(costs)

        return Phase(step, _joined([descent.state for descent in descents]))

    def finetuning(self, labelled: np.ndarray, y: np.ndarray) -> Phase:
        """The fewer the labels, the more noise and weight decay keep the nets from memorising."""
        recipe, owners = self.recipe, self.encoding.owners
        steps = recipe.finetune_epochs * self.steps_per_epoch
        plain_noise = min(0.5, 30 / len(y))
        jitter = np.where(self.encoding.plain, plain_noise, _RAMP_NOISE).astype(nets.FLOAT)
        unlabelled_share = 1 - len(y) / len(self.x)
        descents = [
            self._finetuning_descent(net, y, strength, steps)
            for net, strength in zip(self.nets, itertools.cycle(_DECAYS))
        ]

        def step(number: int) -> float:
            rng, costs = generator(recipe.seed, _FINETUNE, number), []
            for descent in descents:
                batch = nets.batch_of(rng, len(y), recipe.batch_size)
                rows = self.x[labelled[batch]]
                rows += jitter * rng.standard_normal(rows.shape, np.float32)
                if recipe.input_dropout:  # an erased column looks like a gap
                    rows = corrupted(rng, rows, owners, "masking", recipe.input_dropout)
                inputs = [rows, y[batch]]
                if unlabelled_share:
                    clean = self.x[nets.batch_of(rng, len(self.x), recipe.batch_size)]
                    noisy = clean + jitter * rng.standard_normal(clean.shape, np.float32)
                    # A net's own guesses are worth little at first.
                    trust = unlabelled_share * min(1, 2 * number / steps)
                    inputs += [clean, noisy, np.float32(trust)]
                costs.append(descent(number, *inputs))
            return sum(costs) / len(costs)

        return Phase(step, _joined([descent.state for descent in descents]))

    def _finetuning_descent(
        self, net: Parameters, y: np.ndarray, strength: float, steps: int
    ) -> Descent:
        recipe = self.recipe
        label_count = max(len(y), 100)  # or the penalties would leave a net nothing to learn with
        rows, labels = nets.matrix("rows"), T.ivector("labels")
        inputs = [rows, labels]
        cost = T.nnet.categorical_crossentropy(self._probabilities(net, rows), labels).mean()
        # A penalty on the length of each feature's weights switches useless features off.
        lengths = T.sqrt(T.sqr(net["W_0"]).sum(axis=1) + np.float32(1e-8))
        cost += np.float32(_SPARSITY / label_count) * lengths.sum()
        if len(y) < len(self.x):
            clean, noisy = nets.matrix("clean"), nets.matrix("noisy")
            trust = T.scalar("trust", dtype=nets.FLOAT)
            inputs += [clean, noisy, trust]
            cost += trust * self._inconsistency(net, clean, noisy, y)

        adam, falls = recipe.optimiser == "adam", recipe.schedule == "linear"
        decay = min(0.06, strength / label_count)
        if not adam:  # plain steps are too short to make up for that much
            decay *= recipe.finetune_lr / 10
        moved = {name: net[name] for name in net if "prime" not in name}
        return Descent(inputs, cost, moved, steps, recipe.finetune_lr, decay, falls, adam)

    def _inconsistency(
        self, net: Parameters, clean: Variable, noisy: Variable, y: np.ndarray
    ) -> Variable:
        """What rows without labels teach: a noisy row should get its clean copy's class.

        That moves the borders between the classes to where there are few rows.
        """
        guesses = self._probabilities(net, clean) + np.float32(1e-6)
        # Keep the classes as common as they are among the labels, or one would swallow the rest.
        counts = np.bincount(y, minlength=len(net["b_out"].get_value()))
        balanced = guesses * (counts / len(y)).astype(nets.FLOAT) / guesses.mean(axis=0)
        sharpened = balanced**4
        targets = disconnected_grad(sharpened / sharpened.sum(axis=1, keepdims=True))
        return T.nnet.categorical_crossentropy(self._probabilities(net, noisy), targets).mean()

    def _probabilities(self, net: Parameters, rows: Variable) -> Variable:
        code = _code(rows, net, len(self.recipe.layers))
        return T.nnet.softmax(affine(code, net, "out"))

    def fit_decoders(self) -> None:
        """Fine-tuning moves the codes away from the decoders. Least squares fits them again."""
        for net in self.nets:
            rows = self.x[:: 1 + len(self.x) // 5000]
            below = rows.astype(float)
            for layer in range(len(self.recipe.layers)):
                code = nets.in_large_batches(self._encoder(net, layer + 1), rows).astype(float)
                centred = code - code.mean(axis=0)
                gram = centred.T @ centred
                ridge = 1e-4 * gram.diagonal().mean() + 1e-12
                W = np.linalg.solve(gram + ridge * np.eye(len(gram)), centred.T @ below)
                b = below.mean(axis=0) - code.mean(axis=0) @ W
                net[f"W_prime_{layer}"].set_value(W.astype(nets.FLOAT))
                net[f"b_prime_{layer}"].set_value(b.astype(nets.FLOAT))
                below = code

    def predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function from features to the most likely class, with the weights of the moment."""
        rows = nets.matrix("rows")
        votes = [self._probabilities(net, rows) for net in self.nets]
        return tinygraph.function([rows], T.argmax(sum(votes[1:], votes[0]), axis=1))

    def denoised(self, clean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A corrupted copy of some features, and what the first net's first layer makes of it."""
        recipe, net, rows = self.recipe, self.nets[0], nets.matrix("rows")
        rng, owners = generator(recipe.seed), self.encoding.owners
        noisy = corrupted(rng, clean, owners, recipe.noise, recipe.corruption[0])
        with one_back_end():
            return noisy, affine(_code(rows, net, 1), net, "prime_0").eval({rows: noisy})

    def _encoder(self, net: Parameters, depth: int) -> Callable[[np.ndarray], np.ndarray]:
        if depth == 0:
            return lambda rows: rows
        rows = nets.matrix("rows")
        return tinygraph.function([rows], _code(rows, net, depth))

    def weights(self) -> Arrays:
        """The values of `named_parameters`."""
        return nets.values_of(self.named_parameters())


def _code(rows: Variable, net: Parameters, depth: int) -> Variable:
    for layer in range(depth):
        rows = T.nnet.relu(affine(rows, net, f"{layer}"))
    return rows


def _joined(each: list[Parameters]) -> Parameters:
    """The first net's names stay as they are. The others' start with net1., net2. and so on."""
    return {
        f"net{number}.{name}" if number else name: variable
        for number, variables in enumerate(each)
        for name, variable in variables.items()
    }


def corrupted(
    rng: np.random.Generator, rows: np.ndarray, owners: np.ndarray, noise: str, level: float
) -> np.ndarray:
    """`level` is the chance that a cell is hit, or the spread of Gaussian noise.

    `owners` gives each feature's column. Swap noise puts another row's cell in a cell's place, so
    only the rest of the row can show that it is wrong.
    """
    if noise == "gaussian":
        return rows + np.float32(level) * rng.standard_normal(rows.shape, np.float32)
    cells = (len(rows), owners[-1] + 1)
    hit = (rng.random(cells) < level)[:, owners]
    if noise == "swap":
        donors = rng.integers(len(rows), size=cells)[:, owners]
        return np.where(hit, np.take_along_axis(rows, donors, axis=0), rows)
    if noise == "salt-and-pepper":
        extremes = np.where(rng.random(rows.shape) < 0.5, rows.min(axis=0), rows.max(axis=0))
        return np.where(hit, extremes, rows)
    return np.where(hit, np.float32(0), rows)
