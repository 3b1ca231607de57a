"""Autoencoders: learn a code from which the input can be rebuilt, even after part of it was erased.

Read `dA` first. It is the Deep Learning Tutorial's class, and the others only add options to it.
"""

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

Activation = Callable[[Variable], Variable]

LOSSES = ("cross-entropy", "squared")
NOISES = ("masking", "gaussian", "salt-and-pepper")


class dA:
    """A denoising autoencoder, for an `input` of shape (rows, n_visible) with values from 0 to 1.

    It sees a corrupted input but is scored against the clean one, so copying does not pay:

        tilde_x = x, with some entries set to 0
        y = sigmoid(tilde_x W + b)          the code, of shape (rows, n_hidden)
        z = sigmoid(y W.T + b_prime)        the reconstruction, of the shape of x

    `numpy_rng` draws the first weights, and `theano_rng` draws the noise of each step. Pass `W`
    and `bhid` to train the parameters of a layer that belongs to another model.

    >>> model = dA(np.random.RandomState(0), n_visible=4, n_hidden=2)
    >>> cost, updates = model.get_cost_updates(corruption_level=0.25, learning_rate=0.5)
    >>> train = tinygraph.function([model.x], cost, updates=updates)
    >>> costs = [train([[1, 1, 0, 0], [0, 0, 1, 1]]) for _ in range(100)]
    >>> bool(np.mean(costs[-20:]) < costs[0] / 2)
    True
    """

    activation: Activation | None = sigmoid
    output_activation: Activation | None = sigmoid
    loss = "cross-entropy"

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        theano_rng: Any = None,
        input: Variable | None = None,
        n_visible: int = 784,
        n_hidden: int = 500,
        W: SharedVariable | None = None,
        bhid: SharedVariable | None = None,
        bvis: SharedVariable | None = None,
    ) -> None:
        self.n_visible = n_visible
        self.n_hidden = n_hidden

        # The noise's seed is drawn before W. In the other order, a seed would give other weights
        # than it does in the tutorial.
        if theano_rng is None:
            theano_rng = RandomStreams(numpy_rng.randint(2**30))
        if W is None:
            W = random_weights(numpy_rng, n_visible, n_hidden, self.activation is sigmoid)
        if bhid is None:
            bhid = zeros(n_hidden, "b")
        if bvis is None:
            bvis = zeros(n_visible, "b_prime")

        self.W = W
        self.b = bhid
        self.b_prime = bvis
        self.W_prime = W.T  # "tied weights": the decoder has no matrix of its own
        self.theano_rng = theano_rng
        self.x = T.matrix("input") if input is None else input
        self.params = [self.W, self.b, self.b_prime]

    def get_corrupted_input(self, input: Variable, corruption_level: Variable | float) -> Variable:
        """`input` with each entry set to 0 by this chance, drawn anew at each step."""
        # The mask would be int64 by default, and that would turn float32 into float64.
        kept = self.theano_rng.binomial(
            size=input.shape, n=1, p=1 - corruption_level, dtype=tinygraph.config.floatX
        )
        return kept * input

    def get_hidden_values(self, input: Variable) -> Variable:
        """Encode: (rows, n_visible) -> (rows, n_hidden)."""
        linear = T.dot(input, self.W) + self.b
        return linear if self.activation is None else self.activation(linear)

    def get_reconstructed_input(self, hidden: Variable) -> Variable:
        """Decode: (rows, n_hidden) -> (rows, n_visible)."""
        linear = T.dot(hidden, self.W_prime) + self.b_prime
        return linear if self.output_activation is None else self.output_activation(linear)

    def get_cost_updates(
        self, corruption_level: Variable | float, learning_rate: Variable | float
    ) -> tuple[Variable, Updates]:
        """The cost of rebuilding x from a corrupted copy, and the updates for one step on it."""
        tilde_x = self.get_corrupted_input(self.x, corruption_level)
        y = self.get_hidden_values(tilde_x)
        z = self.get_reconstructed_input(y)
        cost = T.mean(cross_entropy(self.x, z))

        gradients = T.grad(cost, self.params)
        updates = []
        for param, gradient in zip(self.params, gradients):
            updates.append((param, param - learning_rate * gradient))
        return cost, updates


def cross_entropy(x: Variable, z: Variable) -> Variable:
    """For each row, how badly the chances z predict x: (rows, n) -> (rows,)."""
    return -T.sum(x * T.log(z) + (1 - x) * T.log(1 - z), axis=1)


class Autoencoder(dA):
    """A `dA` that sees its input clean, with a choice of weights, loss and activations.

    Unless `tied`, the decoder has its own matrix `W_prime`. `loss` is "cross-entropy" or "squared".
    `activation` and `output_activation` replace the two sigmoids, and None makes a layer linear.
    """

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        theano_rng: Any = None,
        input: Variable | None = None,
        n_visible: int = 784,
        n_hidden: int = 500,
        W: SharedVariable | None = None,
        bhid: SharedVariable | None = None,
        bvis: SharedVariable | None = None,
        *,
        tied: bool = True,
        loss: str = "cross-entropy",
        activation: Activation | None = sigmoid,
        output_activation: Activation | None = sigmoid,
    ) -> None:
        if loss not in LOSSES:
            raise ValueError(f"loss must be one of {', '.join(LOSSES)}, not {loss!r}")
        if loss == "cross-entropy" and output_activation is not sigmoid:
            raise ValueError(
                "cross-entropy needs outputs within 0 to 1: keep the sigmoid, "
                "or pass loss='squared'"
            )
        self.loss = loss
        self.activation = activation
        self.output_activation = output_activation
        super().__init__(numpy_rng, theano_rng, input, n_visible, n_hidden, W, bhid, bvis)
        if not tied:
            W_prime = random_weights(numpy_rng, n_hidden, n_visible, output_activation is sigmoid)
            self.W_prime = W_prime
            self.params.append(W_prime)

    def get_losses(self, seen: Variable) -> Variable:
        """For each row, the loss of rebuilding x from `seen`: (rows, n_visible) -> (rows,)."""
        z = self.get_reconstructed_input(self.get_hidden_values(seen))
        if self.loss == "squared":
            return 0.5 * T.sum((z - self.x) ** 2, axis=1)
        return cross_entropy(self.x, z)

    def get_cost_updates(  # type: ignore[override]
        self, learning_rate: Variable | float, *, optimiser: Optimiser = sgd
    ) -> tuple[Variable, Updates]:
        """The cost of rebuilding x, and the updates for one step on it."""
        cost = T.mean(self.get_losses(self.x))
        return cost, optimiser(cost, self.params, learning_rate)


class DenoisingAutoencoder(Autoencoder):
    """A `dA` with the options of `Autoencoder`, and a choice of `noise`.

    With "masking" an entry that is hit becomes 0, and with "salt-and-pepper" 0 or 1 by the toss of
    a coin. "gaussian" adds noise to every entry.
    """

    def __init__(self, *arguments: Any, noise: str = "masking", **options: Any) -> None:
        if noise not in NOISES:
            raise ValueError(f"noise must be one of {', '.join(NOISES)}, not {noise!r}")
        super().__init__(*arguments, **options)
        self.noise = noise

    def get_corrupted_input(self, input: Variable, corruption_level: Variable | float) -> Variable:
        """`input` with new noise at each step.

        The level is the chance that an entry is hit, or the Gaussian's standard deviation.
        """
        if self.noise == "masking":
            return super().get_corrupted_input(input, corruption_level)
        streams, floatX = self.theano_rng, tinygraph.config.floatX
        if self.noise == "gaussian":
            return input + corruption_level * streams.normal(size=input.shape, dtype=floatX)
        kept = streams.binomial(size=input.shape, n=1, p=1 - corruption_level, dtype=floatX)
        coins = streams.binomial(size=input.shape, n=1, p=0.5, dtype=floatX)
        return kept * input + (1 - kept) * coins

    def get_cost_updates(  # type: ignore[override]
        self,
        corruption_level: Variable | float,
        learning_rate: Variable | float,
        *,
        optimiser: Optimiser = sgd,
    ) -> tuple[Variable, Updates]:
        """The cost of rebuilding x from a corrupted copy, and the updates for one step on it."""
        tilde_x = self.get_corrupted_input(self.x, corruption_level)
        cost = T.mean(self.get_losses(tilde_x))
        return cost, optimiser(cost, self.params, learning_rate)


class BottleneckAutoencoder(Autoencoder):
    """Squeezes x through a narrow code, with untied weights and the squared loss.

    `options` are the other arguments of `Autoencoder`.
    """

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        *,
        n_hidden: int = 128,
        loss: str = "squared",
        **options: Any,
    ) -> None:
        super().__init__(numpy_rng, n_hidden=n_hidden, tied=False, loss=loss, **options)
