"""The tutorial's autoencoders with options: of weights, loss, activation, noise and optimiser."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import In, SharedVariable, Variable
from tinygraph.models._checks import CheckedStep, check_examples, check_rows
from tinygraph.models._names import name_nodes
from tinygraph.models._parameters import Streams, Updates, random_weights, zeros
from tinygraph.models.denoising_autoencoder import dA
from tinygraph.models.hidden_layer import HiddenLayer
from tinygraph.models.logistic_regression import LogisticRegression
from tinygraph.models.optimisers import Optimiser, sgd
from tinygraph.models.stacked_autoencoder import SdA, function_of_a_batch, pretraining_step
from tinygraph.pickles import Picklable
from tinygraph.tensor.nnet import sigmoid
from tinygraph.tensor.shared_randomstreams import RandomStreams

Activation = Callable[[Variable], Variable]

LOSSES = ("cross-entropy", "squared")
NOISES = ("masking", "gaussian", "salt-and-pepper")


class _EncoderAndDecoder(Picklable):
    """What an autoencoder with options is, with noise or without."""

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        theano_rng: "Streams | None" = None,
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
        self.n_visible = n_visible
        self.n_hidden = n_hidden
        self.x = T.matrix("input") if input is None else input

        # The random numbers are drawn in the order of `dA`.
        self.theano_rng = theano_rng or RandomStreams(numpy_rng.randint(2**30))
        if W is None:
            W = random_weights(numpy_rng, n_visible, n_hidden, activation is sigmoid)
        self.W = W
        self.b = zeros(n_hidden, "b") if bhid is None else bhid
        self.b_prime = zeros(n_visible, "b_prime") if bvis is None else bvis
        self.params = [self.W, self.b, self.b_prime]
        self.W_prime: Variable = W.T
        if not tied:
            W_prime = random_weights(numpy_rng, n_hidden, n_visible, output_activation is sigmoid)
            W_prime.name = "W_prime"
            self.W_prime = W_prime
            self.params.append(W_prime)

    def get_hidden_values(self, input: Variable) -> Variable:
        """Encode: (rows, n_visible) -> (rows, n_hidden)."""
        linear = T.dot(input, self.W) + self.b
        return linear if self.activation is None else self.activation(linear)

    def get_reconstructed_input(self, hidden: Variable) -> Variable:
        """Decode: (rows, n_hidden) -> (rows, n_visible)."""
        linear = T.dot(hidden, self.W_prime) + self.b_prime
        return linear if self.output_activation is None else self.output_activation(linear)

    def get_losses(self, seen: Variable) -> Variable:
        """For each row, the loss of rebuilding x from `seen`: (rows, n_visible) -> (rows,)."""
        y = self.get_hidden_values(seen)
        z = self.get_reconstructed_input(y)
        name_nodes(y=y, z=z)
        if self.loss == "squared":
            return 0.5 * T.sum((z - self.x) ** 2, axis=1)
        return -T.sum(self.x * T.log(z) + (1 - self.x) * T.log(1 - z), axis=1)


class Autoencoder(_EncoderAndDecoder):
    """An autoencoder that sees its input clean. It takes the arguments of `dA`, and options.

    Unless `tied`, the decoder has its own matrix `W_prime`. `loss` is "cross-entropy" or "squared".
    `activation` and `output_activation` replace the two sigmoids, and None makes a layer linear.
    """

    def get_cost_updates(
        self, learning_rate: Variable | float, *, optimiser: Optimiser = sgd
    ) -> tuple[Variable, Updates]:
        """The cost of rebuilding x, and the updates for one step on it."""
        cost = T.mean(self.get_losses(self.x))
        return cost, optimiser(cost, self.params, learning_rate)


class BottleneckAutoencoder(Autoencoder):
    """Squeezes x through a narrow code, with untied weights and the squared loss."""

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        *,
        theano_rng: "Streams | None" = None,
        input: Variable | None = None,
        n_visible: int = 784,
        n_hidden: int = 128,
        W: SharedVariable | None = None,
        bhid: SharedVariable | None = None,
        bvis: SharedVariable | None = None,
        loss: str = "squared",
        activation: Activation | None = sigmoid,
        output_activation: Activation | None = sigmoid,
    ) -> None:
        super().__init__(
            numpy_rng, theano_rng, input, n_visible, n_hidden, W, bhid, bvis,
            tied=False, loss=loss, activation=activation, output_activation=output_activation,
        )  # fmt: skip


class DenoisingAutoencoder(_EncoderAndDecoder, dA):
    """A `dA` with the options of `Autoencoder`, and a choice of `noise`.

    With "masking" an entry that is hit becomes 0, and with "salt-and-pepper" 0 or 1 by the toss of
    a coin. "gaussian" adds noise to every entry.
    """

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        theano_rng: "Streams | None" = None,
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
        noise: str = "masking",
    ) -> None:
        if noise not in NOISES:
            raise ValueError(f"noise must be one of {', '.join(NOISES)}, not {noise!r}")
        self.noise = noise
        super().__init__(
            numpy_rng, theano_rng, input, n_visible, n_hidden, W, bhid, bvis,
            tied=tied, loss=loss, activation=activation, output_activation=output_activation,
        )  # fmt: skip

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

    def get_cost_updates(
        self,
        corruption_level: Variable | float,
        learning_rate: Variable | float,
        *,
        optimiser: Optimiser = sgd,
    ) -> tuple[Variable, Updates]:
        """The cost of rebuilding x from a corrupted copy, and the updates for one step on it."""
        tilde_x = self.get_corrupted_input(self.x, corruption_level)
        name_nodes(tilde_x=tilde_x)
        cost = T.mean(self.get_losses(tilde_x))
        return cost, optimiser(cost, self.params, learning_rate)


class StackedDenoisingAutoencoder(SdA):
    """An `SdA` with options. `tied`, `loss` and `noise` go to each `DenoisingAutoencoder`.

    Unlike `SdA`, it takes the sizes straight after `numpy_rng`, and `theano_rng` only by name.
    `autoencoder_layers`, `hidden_layers` and `log_layer` are its three kinds of layer.
    """

    def __init__(
        self,
        numpy_rng: np.random.RandomState,
        n_ins: int = 784,
        hidden_layers_sizes: Sequence[int] = (500, 500),
        n_outs: int = 10,
        corruption_levels: Sequence[float] = (0.1, 0.1),
        *,
        theano_rng: "Streams | None" = None,
        tied: bool = True,
        loss: str = "cross-entropy",
        noise: str = "masking",
    ) -> None:
        self.tied = tied
        self._new_dA = partial(DenoisingAutoencoder, tied=tied, loss=loss, noise=noise)
        super().__init__(
            numpy_rng, theano_rng, n_ins, hidden_layers_sizes, n_outs, corruption_levels
        )
        del self._new_dA  # it was needed only to make the layers
        self.autoencoder_layers = cast(list[DenoisingAutoencoder], self.dA_layers)
        self.hidden_layers: list[HiddenLayer] = self.sigmoid_layers
        self.log_layer: LogisticRegression = self.logLayer

    def named_parameters(self) -> dict[str, SharedVariable]:
        """Every parameter, the decoders' too, under its name in a saved file."""
        named = {"W_out": self.logLayer.W, "b_out": self.logLayer.b}
        for number, autoencoder in enumerate(self.dA_layers):
            names = [f"W_{number}", f"b_{number}", f"b_prime_{number}", f"W_prime_{number}"]
            named.update(zip(names, autoencoder.params))
        return named

    def pretraining_function(
        self,
        layer: int,
        train_set_x: Variable,
        batch_size: int,
        *,
        encoded: bool = False,
        optimiser: Optimiser = sgd,
    ) -> CheckedStep:
        """One of `pretraining_functions`, with a choice of optimiser.

        With `encoded`, the rows have already been through the layers below, which saves that work
        at every step.
        """
        autoencoder = self.autoencoder_layers[layer]
        source = autoencoder.x if encoded else self.x
        rebuilds_these_rows = source is autoencoder.x
        for_cross_entropy = rebuilds_these_rows and autoencoder.loss == "cross-entropy"
        check_rows(train_set_x, "train_set_x", for_cross_entropy)

        get_cost_updates = partial(autoencoder.get_cost_updates, optimiser=optimiser)
        return pretraining_step(get_cost_updates, {source: train_set_x}, batch_size)

    def finetuning_function(
        self,
        x: Variable,
        y: Variable,
        batch_size: int,
        *,
        optimiser: Optimiser = sgd,
        input_dropout: float = 0,
    ) -> CheckedStep:
        """`f(index, lr)`: a step of fine-tuning, at a rate that may change from call to call.

        `input_dropout` is the fraction of the inputs that each step erases.
        """
        check_examples(x, y, self.logLayer.b, "training")
        rows, lr = T.matrix("rows"), T.scalar("lr")
        seen = rows
        if input_dropout:
            kept = self.theano_rng.binomial(
                size=rows.shape, n=1, p=1 - input_dropout, dtype=tinygraph.config.floatX
            )
            # After training nothing is erased. To see the same mean input now, scale the rest up.
            seen = kept * rows / (1 - input_dropout)
        cost = tinygraph.clone(self.finetune_cost, {self.x: seen})
        updates = optimiser(cost, self.params, lr)
        return function_of_a_batch(cost, updates, {rows: x, self.y: y}, batch_size, [In(lr)])
