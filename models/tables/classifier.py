"""Stacked denoising autoencoders that classify the rows of a table.

Each of a few nets is pretrained layer by layer without labels, and then fine-tuned with them. The
nets' probabilities are averaged. Rows without a label take part in both phases.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

import tinygraph.tensor as T
from tinygraph import Variable
from tinygraph.gradient import disconnected_grad
from tinygraph.models.repeatable import in_large_batches, repeatable_function
from tinygraph.models.tables import nets
from tinygraph.models.tables.encoding import Encoding, Style
from tinygraph.models.tables.nets import FLOAT, Arrays, Parameters, affine
from tinygraph.models.tables.noise import corrupted
from tinygraph.models.tables.training import (
    Batch,
    Descent,
    DrawBatch,
    Phase,
    Schedule,
    generator,
    random_rows,
)

ACTIVATIONS = ["relu", "linear"]  # of each encoder and decoder, as a model file names them
_FEWEST_STEPS = 20  # in an epoch, which goes over a small table several times
_RAMP_NOISE = 0.6  # or a net would tell single rows apart by their ramps
_SPARSITY = 2.0  # over the number of labels, as are the weight decays
_DECAYS = (6, 2, 18)  # noisy labels want much and clean ones little, so the nets differ
_FEWEST_LABELS = 100  # that those count, or they would leave a net nothing to learn with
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
            self.nets.append(nets.as_shared(arrays))

    def named_parameters(self) -> Parameters:
        """Every parameter under its name in a saved file."""
        return nets.joined(self.nets)

    def fit(self, labelled: np.ndarray, y: np.ndarray) -> None:
        """The whole recipe. `labelled` are the rows of `x` whose classes are `y`."""
        if self.recipe.pretrain_epochs:
            for layer in range(len(self.recipe.layers)):
                self.pretraining(layer).run()
        self.finetuning(labelled, y).run()
        with np.errstate(all="ignore"):
            self.fit_decoders()

    def pretraining(self, layer: int) -> Phase:
        """The layer learns to rebuild its clean input from a corrupted copy."""
        descents = [self._pretraining_descent(net, layer) for net in self.nets]
        return Phase(descents, lambda step: generator(self.recipe.seed, _PRETRAIN, layer, step))

    def _pretraining_descent(self, net: Parameters, layer: int) -> Descent:
        recipe = self.recipe
        clean, noisy = nets.matrix("clean"), nets.matrix("noisy")
        code = T.nnet.relu(affine(noisy, net, f"{layer}"))
        rebuilt = affine(code, net, f"prime_{layer}")
        if recipe.loss == "squared":
            losses = T.sqr(rebuilt - clean) / 2
        else:  # the cross-entropy between the two, each squashed into 0 to 1
            losses = T.nnet.softplus(rebuilt) - T.nnet.sigmoid(clean) * rebuilt
        cost = losses.sum(axis=1).mean()

        # A column's features are corrupted together. Higher up, each unit stands alone.
        owners = self.encoding.owners if layer == 0 else np.arange(recipe.layers[layer - 1])
        layers_below = self._encoder(net, layer)

        def draw_batch(rng: np.random.Generator, step: int) -> Batch:
            rows = layers_below(self._random_batch(rng))
            return [rows, corrupted(rng, rows, owners, recipe.noise, recipe.corruption[layer])]

        adam = recipe.optimiser == "adam"
        # Plain descent on a sum over many features would need a rate for each table.
        rate = recipe.pretrain_lr if adam else recipe.pretrain_lr / len(owners)
        schedule = Schedule(recipe.pretrain_epochs * self.steps_per_epoch, rate, adam=adam)
        moved = {name: net[name] for name in net if name.endswith(f"_{layer}")}
        return Descent([clean, noisy], cost, moved, schedule, draw_batch)

    def _random_batch(self, rng: np.random.Generator) -> np.ndarray:
        """Of all rows, with a label or without."""
        return self.x[random_rows(rng, len(self.x), self.recipe.batch_size)]

    def finetuning(self, labelled: np.ndarray, y: np.ndarray) -> Phase:
        """The fewer the labels, the more noise and weight decay keep the nets from memorising."""
        recipe = self.recipe
        steps = recipe.finetune_epochs * self.steps_per_epoch
        adam = recipe.optimiser == "adam"
        falls = recipe.schedule == "linear"
        draw_batch = self._finetuning_batches(labelled, y, steps)
        descents = []
        for net, strength in zip(self.nets, itertools.cycle(_DECAYS)):
            decay = min(0.06, strength / max(len(y), _FEWEST_LABELS))
            if not adam:  # plain steps are too short to make up for that much
                decay *= recipe.finetune_lr / 10
            schedule = Schedule(steps, recipe.finetune_lr, decay, falls, adam)
            inputs, cost = self._finetuning_cost(net, y)
            moved = {name: net[name] for name in net if "prime" not in name}
            descents.append(Descent(inputs, cost, moved, schedule, draw_batch))
        return Phase(descents, lambda step: generator(recipe.seed, _FINETUNE, step))

    def _finetuning_batches(self, labelled: np.ndarray, y: np.ndarray, steps: int) -> DrawBatch:
        """What draws the inputs of `_finetuning_cost`."""
        recipe, owners = self.recipe, self.encoding.owners
        plain_noise = min(0.5, 30 / len(y))
        jitter = np.where(self.encoding.plain, plain_noise, _RAMP_NOISE).astype(FLOAT)
        unlabelled_fraction = 1 - len(y) / len(self.x)

        def draw_batch(rng: np.random.Generator, step: int) -> Batch:
            chosen = random_rows(rng, len(y), recipe.batch_size)
            rows = self.x[labelled[chosen]]
            rows += jitter * rng.standard_normal(rows.shape, np.float32)
            if recipe.input_dropout:  # an erased column looks like a gap
                rows = corrupted(rng, rows, owners, "masking", recipe.input_dropout)
            if not unlabelled_fraction:
                return [rows, y[chosen]]
            clean = self._random_batch(rng)
            noisy = clean + jitter * rng.standard_normal(clean.shape, np.float32)
            # A net's own guesses are worth little at first.
            trust = unlabelled_fraction * min(1, 2 * step / steps)
            return [rows, y[chosen], clean, noisy, np.array(trust, FLOAT)]

        return draw_batch

    def _finetuning_cost(self, net: Parameters, y: np.ndarray) -> tuple[list[Variable], Variable]:
        """The inputs, and the cost."""
        rows, labels = nets.matrix("rows"), T.ivector("labels")
        cost = T.nnet.categorical_crossentropy(self._probabilities(net, rows), labels).mean()
        # A penalty on the length of each feature's weights switches useless features off.
        lengths = T.sqrt(T.sqr(net["W_0"]).sum(axis=1) + np.float32(1e-8))
        cost += np.float32(_SPARSITY / max(len(y), _FEWEST_LABELS)) * lengths.sum()
        if len(y) == len(self.x):
            return [rows, labels], cost
        clean, noisy = nets.matrix("clean"), nets.matrix("noisy")
        trust = T.scalar("trust", dtype=FLOAT)
        cost += trust * self._inconsistency(net, clean, noisy, y)
        return [rows, labels, clean, noisy, trust], cost

    def _inconsistency(
        self, net: Parameters, clean: Variable, noisy: Variable, y: np.ndarray
    ) -> Variable:
        """What rows without labels teach: a noisy row should get its clean copy's class.

        That moves the borders between the classes to where there are few rows.
        """
        guesses = self._probabilities(net, clean) + np.float32(1e-6)
        # Keep the classes as common as they are among the labels, or one would swallow the rest.
        counts = np.bincount(y, minlength=len(net["b_out"].get_value()))
        balanced = guesses * (counts / len(y)).astype(FLOAT) / guesses.mean(axis=0)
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
                code = in_large_batches(self._encoder(net, layer + 1), rows).astype(float)
                centred = code - code.mean(axis=0)
                gram = centred.T @ centred
                ridge = 1e-4 * gram.diagonal().mean() + 1e-12
                W = np.linalg.solve(gram + ridge * np.eye(len(gram)), centred.T @ below)
                b = below.mean(axis=0) - code.mean(axis=0) @ W
                net[f"W_prime_{layer}"].set_value(W.astype(FLOAT))
                net[f"b_prime_{layer}"].set_value(b.astype(FLOAT))
                below = code

    def predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function from features to the most likely class, with the weights of the moment."""
        rows = nets.matrix("rows")
        votes = [self._probabilities(net, rows) for net in self.nets]
        return repeatable_function([rows], T.argmax(sum(votes[1:], votes[0]), axis=1))

    def denoised(self, clean: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """A corrupted copy of some features, and what the first net's first layer makes of it."""
        recipe, net, rows = self.recipe, self.nets[0], nets.matrix("rows")
        rng, owners = generator(recipe.seed), self.encoding.owners
        noisy = corrupted(rng, clean, owners, recipe.noise, level)
        rebuild = repeatable_function([rows], affine(_code(rows, net, 1), net, "prime_0"))
        return noisy, rebuild(noisy)

    def _encoder(self, net: Parameters, depth: int) -> Callable[[np.ndarray], np.ndarray]:
        if depth == 0:
            return lambda rows: rows
        rows = nets.matrix("rows")
        return repeatable_function([rows], _code(rows, net, depth))

    def weights(self) -> Arrays:
        """The values of `named_parameters`."""
        return nets.values_of(self.named_parameters())


def _code(rows: Variable, net: Parameters, depth: int) -> Variable:
    for layer in range(depth):
        rows = T.nnet.relu(affine(rows, net, f"{layer}"))
    return rows
