"""Classifiers: a softmax layer, a hidden layer, and the perceptron made of the two."""

from collections.abc import Callable

import numpy as np

import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models._parameters import random_weights, zeros


class LogisticRegression:
    """A linear classifier, for an `input` of shape (rows, n_in).

    `p_y_given_x` = softmax(input W + b) holds the chance of each class, in shape (rows, n_out).
    `y_pred` is each row's likeliest class.
    """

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
                "labels must be a vector of integers, "
                f"but {y} has {y.ndim} axes and dtype {y.dtype}"
            )
        return T.mean(T.neq(self.y_pred, y))


class HiddenLayer:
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
        if W is None:
            W = random_weights(rng, n_in, n_out, for_sigmoid=activation is T.nnet.sigmoid)
        if b is None:
            b = zeros(n_out, "b")
        self.input = input
        self.W = W
        self.b = b
        self.params = [self.W, self.b]
        linear = T.dot(input, self.W) + self.b
        self.output = linear if activation is None else activation(linear)


class MLP:
    """A tanh layer under a logistic regression, for an `input` of shape (rows, n_in).

    `L1` and `L2_sqr` measure the two weight matrices. Add them to a cost to keep the weights small.
    """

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
