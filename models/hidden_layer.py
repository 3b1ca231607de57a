"""A layer of hidden units, as the Deep Learning Tutorial has it."""

from collections.abc import Callable

import numpy as np

import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models._parameters import random_weights, zeros
from tinygraph.pickles import Picklable


class HiddenLayer(Picklable):
    """`output` = activation(input W + b): (rows, n_in) -> (rows, n_out).

    With `activation=None` the layer is linear.
    """

    def __init__(
        self,
        rng: np.random.RandomState,
        input: Variable,
        n_in: int,
        n_out: int,
        W: SharedVariable | None = None,
        b: SharedVariable | None = None,
        activation: Callable[[Variable], Variable] | None = T.tanh,
    ) -> None:
        self.input = input
        if W is None:
            W = random_weights(rng, n_in, n_out, for_sigmoid=activation is T.nnet.sigmoid)
        if b is None:
            b = zeros(n_out, name="b")
        self.W = W
        self.b = b
        lin_output = T.dot(input, self.W) + self.b
        self.output = lin_output if activation is None else activation(lin_output)
        self.params = [self.W, self.b]
