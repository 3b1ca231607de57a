"""Autoencoders: learn a code from which the input can be rebuilt, even after part of it was erased."""

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models._parameters import Updates, descend, random_weights, zeros
from tinygraph.tensor.shared_randomstreams import RandomStreams


class Autoencoder:
    """Encodes with sigmoid(x W + b) and decodes with sigmoid(h W' + b'), where W' is W transposed.

    Pass `W` and `bhid` to train the parameters of a layer that belongs to another model.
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
    ) -> None:
        self.n_visible, self.n_hidden = n_visible, n_hidden
        # The streams' seed is drawn before W. In the other order a seed would give other weights.
        self.theano_rng = RandomStreams(numpy_rng.randint(2**30)) if theano_rng is None else theano_rng
        self.W = random_weights(numpy_rng, n_visible, n_hidden, for_sigmoid=True) if W is None else W
        self.W_prime = self.W.T
        self.b = zeros(n_hidden, "b") if bhid is None else bhid
        self.b_prime = zeros(n_visible, "b_prime") if bvis is None else bvis
        self.params = [self.W, self.b, self.b_prime]
        self.x = T.matrix("input") if input is None else input

    def get_hidden_values(self, input: Variable) -> Variable:
        """(rows, n_visible) -> (rows, n_hidden)"""
        return T.nnet.sigmoid(T.dot(input, self.W) + self.b)

    def get_reconstructed_input(self, hidden: Variable) -> Variable:
        """(rows, n_hidden) -> (rows, n_visible)"""
        return T.nnet.sigmoid(T.dot(hidden, self.W_prime) + self.b_prime)

    def get_cost_updates(self, learning_rate: Variable | float) -> tuple[Variable, Updates]:
        """The cost of rebuilding x, and the updates for one step of gradient descent on it."""
        return self._learn_from(self.x, learning_rate)

    def _learn_from(self, seen: Variable, learning_rate: Variable | float) -> tuple[Variable, Updates]:
        z = self.get_reconstructed_input(self.get_hidden_values(seen))
        cross_entropy = -T.sum(self.x * T.log(z) + (1 - self.x) * T.log(1 - z), axis=1)  # one value a row
        cost = T.mean(cross_entropy)
        return cost, descend(cost, self.params, learning_rate)


class DenoisingAutoencoder(Autoencoder):
    """Sees a corrupted x but is scored against the clean one, so copying its input does not pay."""

    def get_corrupted_input(self, input: Variable, corruption_level: Variable | float) -> Variable:
        """`input` with each entry set to 0 with probability `corruption_level`, drawn anew at each call."""
        # The default int64 mask would turn float32 into float64.
        kept = self.theano_rng.binomial(size=input.shape, n=1, p=1 - corruption_level, dtype=tinygraph.config.floatX)
        return kept * input

    def get_cost_updates(  # type: ignore[override]
        self, corruption_level: Variable | float, learning_rate: Variable | float
    ) -> tuple[Variable, Updates]:
        """The cost of rebuilding x from a corrupted copy, and the updates for one step of gradient descent on it."""
        return self._learn_from(self.get_corrupted_input(self.x, corruption_level), learning_rate)
