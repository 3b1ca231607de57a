"""Logistic regression, as the Deep Learning Tutorial has it."""

import tinygraph.tensor as T
from tinygraph import Variable
from tinygraph.models._checks import with_integer_labels
from tinygraph.models._parameters import zeros
from tinygraph.pickles import Picklable


class LogisticRegression(Picklable):
    """A linear classifier, for an `input` of shape (rows, n_in).

    `p_y_given_x` = softmax(input W + b) holds the chance of each class, in shape (rows, n_out).
    `y_pred` is each row's likeliest class.
    """

    def __init__(self, input: Variable, n_in: int, n_out: int) -> None:
        self.W = zeros((n_in, n_out), name="W")
        self.b = zeros(n_out, name="b")
        self.p_y_given_x = T.nnet.softmax(T.dot(input, self.W) + self.b)
        self.y_pred = T.argmax(self.p_y_given_x, axis=1)
        self.params = [self.W, self.b]
        self.input = input
        self.p_y_given_x.name, self.y_pred.name = "p_y_given_x", "y_pred"

    def negative_log_likelihood(self, y: Variable) -> Variable:
        """The mean of -log p(right class), where y holds each row's right class."""
        return -T.mean(T.log(self.p_y_given_x)[T.arange(y.shape[0]), y])

    @with_integer_labels
    def errors(self, y: Variable) -> Variable:
        """The fraction of rows that are given the wrong class."""
        return T.mean(T.neq(self.y_pred, y))
