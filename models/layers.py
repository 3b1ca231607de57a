"""Classifiers: a softmax layer, a hidden layer, and the perceptron made of the two."""

from collections.abc import Callable

import numpy as np

import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models._parameters import random_weights, zeros


class LogisticRegression:
    """Class probabilities softmax(input W + b), for an `input` of shape (rows, n_in)."""

    def __init__(self, input: Variable, n_in: int, n_out: int) -> None:
        self.input = input
        self.W = zeros((n_in, n_out), "W")
        self.b = zeros(n_out, "b")
        self.params = [self.W, self.b]
        self.p_y_given_x = T.nnet.softmax(T.dot(input, self.W) + self.b)
        self.y_pred = T.argmax(self.p_y_given_x, axis=1)

    def negative_log_likelihood(self, y: Variable) -> Variable:
        """The mean of -log p(right class), where y holds each row's right class."""
        rows = T.arange(y.shape[0])
        return -T.mean(T.log(self.p_y_given_x)[rows, y])

    def errors(self, y: Variable) -> Variable:
        """The fraction of rows that are given the wrong class."""
        if y.ndim != 1 or not np.issubdtype(y.dtype, np.integer):
            raise TypeError(
                f"labels must be a vector of integers, but {y} has {y.ndim} axes and dtype {y.dtype}"
            )
        return T.mean(T.neq(self.y_pred, y))


class HiddenLayer:
    """`output` = activation(input W + b). With `activation=None` the layer is linear."""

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
        self.W = (
            random_weights(rng, n_in, n_out, for_sigmoid=activation is T.nnet.sigmoid)
            if W is None
            else W
        )
        self.b = zeros(n_out, "b") if b is None else b
        self.params = [self.W, self.b]
        linear = T.dot(input, self.W) + self.b
        self.output = linear if activation is None else activation(linear)


class MLP:
    """A tanh layer under a logistic regression. `L1` and `L2_sqr` are penalties on the two weight matrices."""

    def __init__(
        self, rng: np.random.RandomState, input: Variable, n_in: int, n_hidden: int, n_out: int
    ) -> None:
        self.input = input
        self.hiddenLayer = hidden = HiddenLayer(rng, input, n_in, n_hidden)
        self.logRegressionLayer = top = LogisticRegression(hidden.output, n_hidden, n_out)
        self.params = hidden.params + top.params
        self.L1 = T.sum(abs(hidden.W)) + T.sum(abs(top.W))
        self.L2_sqr = T.sum(hidden.W**2) + T.sum(top.W**2)
        self.negative_log_likelihood = top.negative_log_likelihood
        self.errors = top.errors
