"""Autoencoders: learn a code from which the input can be rebuilt, even after part of it was erased."""

from collections.abc import Callable
from typing import Any

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models._parameters import random_weights, zeros
from tinygraph.models.optimisers import Optimiser, Updates, sgd
from tinygraph.tensor.nnet import sigmoid
from tinygraph.tensor.shared_randomstreams import RandomStreams

LOSSES = ("cross-entropy", "squared")
NOISES = ("masking", "gaussian", "salt-and-pepper")


class Autoencoder:
    """Encodes with sigmoid(x W + b) and decodes with sigmoid(h W' + b'), where W' is W transposed if `tied`.

    Pass `W` and `bhid` to train the parameters of a layer that belongs to another model. `activation` and
    `output_activation` replace the two sigmoids, and None makes that layer linear.
    """

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        theano_rng: RandomStreams | None = None,
        input: Variable | None = None,
        n_visible: int = 784,
        n_hidden: int = 500,
        W: SharedVariable | None = None,
        bhid: SharedVariable | None = None,
        bvis: SharedVariable | None = None,
        *,
        tied: bool = True,
        loss: str = "cross-entropy",
        activation: Callable[[Variable], Variable] | None = sigmoid,
        output_activation: Callable[[Variable], Variable] | None = sigmoid,
    ) -> None:
        if loss not in LOSSES:
            raise ValueError(f"loss must be one of {', '.join(LOSSES)}, not {loss!r}")
        if loss == "cross-entropy" and output_activation is not sigmoid:
            raise ValueError(
                "cross-entropy needs outputs within 0 to 1: keep the sigmoid, or pass loss='squared'"
            )
        self.n_visible, self.n_hidden, self.loss = n_visible, n_hidden, loss
        self.activation, self.output_activation = activation, output_activation
        # The streams' seed is drawn before W. In the other order a seed would give other weights.
        self.theano_rng = (
            RandomStreams(numpy_rng.randint(2**30)) if theano_rng is None else theano_rng
        )
        self.W = (
            random_weights(numpy_rng, n_visible, n_hidden, activation is sigmoid)
            if W is None
            else W
        )
        if tied:
            self.W_prime = self.W.T
        else:
            self.W_prime = random_weights(
                numpy_rng, n_hidden, n_visible, output_activation is sigmoid
            )
        self.b = zeros(n_hidden, "b") if bhid is None else bhid
        self.b_prime = zeros(n_visible, "b_prime") if bvis is None else bvis
        self.params = [self.W, self.b, self.b_prime]
        if isinstance(self.W_prime, SharedVariable):
            self.params.append(self.W_prime)
        self.x = T.matrix("input") if input is None else input

    def get_hidden_values(self, input: Variable) -> Variable:
        """(rows, n_visible) -> (rows, n_hidden)"""
        linear = T.dot(input, self.W) + self.b
        return linear if self.activation is None else self.activation(linear)

    def get_reconstructed_input(self, hidden: Variable) -> Variable:
        """(rows, n_hidden) -> (rows, n_visible)"""
        linear = T.dot(hidden, self.W_prime) + self.b_prime
        return linear if self.output_activation is None else self.output_activation(linear)

    def get_losses(self, seen: Variable) -> Variable:
        """For each row, the loss of rebuilding x from `seen`."""
        z = self.get_reconstructed_input(self.get_hidden_values(seen))
        if self.loss == "squared":
            return 0.5 * T.sum((z - self.x) ** 2, axis=1)
        return -T.sum(self.x * T.log(z) + (1 - self.x) * T.log(1 - z), axis=1)

    def get_cost_updates(
        self, learning_rate: Variable | float, *, optimiser: Optimiser = sgd
    ) -> tuple[Variable, Updates]:
        """The cost of rebuilding x, and the updates for one step on it."""
        cost = T.mean(self.get_losses(self.x))
        return cost, optimiser(cost, self.params, learning_rate)


class DenoisingAutoencoder(Autoencoder):
    """Sees a corrupted x but is scored against the clean one, so copying its input does not pay."""

    def __init__(self, *arguments: Any, noise: str = "masking", **options: Any) -> None:
        if noise not in NOISES:
            raise ValueError(f"noise must be one of {', '.join(NOISES)}, not {noise!r}")
        super().__init__(*arguments, **options)
        self.noise = noise

    def get_corrupted_input(self, input: Variable, corruption_level: Variable | float) -> Variable:
        """`input` with new noise at each call. The level is the chance that an entry is hit, or a Gaussian's spread."""
        floatX = tinygraph.config.floatX  # the default int64 mask would turn float32 into float64
        if self.noise == "gaussian":
            return input + corruption_level * self.theano_rng.normal(size=input.shape, dtype=floatX)
        kept = self.theano_rng.binomial(size=input.shape, n=1, p=1 - corruption_level, dtype=floatX)
        if (
            self.noise == "salt-and-pepper"
        ):  # an entry that is hit becomes 0 or 1, by the toss of a coin
            return kept * input + (1 - kept) * self.theano_rng.binomial(
                size=input.shape, n=1, p=0.5, dtype=floatX
            )
        return kept * input

    def get_cost_updates(  # type: ignore[override]
        self,
        corruption_level: Variable | float,
        learning_rate: Variable | float,
        *,
        optimiser: Optimiser = sgd,
    ) -> tuple[Variable, Updates]:
        """The cost of rebuilding x from a corrupted copy, and the updates for one step on it."""
        cost = T.mean(self.get_losses(self.get_corrupted_input(self.x, corruption_level)))
        return cost, optimiser(cost, self.params, learning_rate)


class BottleneckAutoencoder(Autoencoder):
    """Squeezes x through a narrow code. The encoder and the decoder share nothing, and the loss is squared error."""

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        *,
        n_hidden: int = 128,
        loss: str = "squared",
        **options: Any,
    ) -> None:
        super().__init__(numpy_rng, n_hidden=n_hidden, tied=False, loss=loss, **options)
