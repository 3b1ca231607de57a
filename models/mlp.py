"""The multilayer perceptron, as the Deep Learning Tutorial has it."""

import numpy as np

import tinygraph.tensor as T
from tinygraph import Variable
from tinygraph.models._names import name_layers
from tinygraph.models.hidden_layer import HiddenLayer
from tinygraph.models.logistic_regression import LogisticRegression
from tinygraph.pickles import Picklable


class MLP(Picklable):
    """A tanh layer under a logistic regression, for an `input` of shape (rows, n_in).

    `L1` and `L2_sqr` measure the two weight matrices. Add them to a cost to keep the weights small.
    """

    def __init__(
        self, rng: np.random.RandomState, input: Variable, n_in: int, n_hidden: int, n_out: int
    ) -> None:
        self.hiddenLayer = HiddenLayer(rng, input, n_in, n_hidden, activation=T.tanh)
        self.logRegressionLayer = LogisticRegression(self.hiddenLayer.output, n_hidden, n_out)
        self.L1 = abs(self.hiddenLayer.W).sum() + abs(self.logRegressionLayer.W).sum()
        self.L2_sqr = (self.hiddenLayer.W**2).sum() + (self.logRegressionLayer.W**2).sum()
        self.negative_log_likelihood = self.logRegressionLayer.negative_log_likelihood
        self.errors = self.logRegressionLayer.errors
        self.params = self.hiddenLayer.params + self.logRegressionLayer.params
        self.input = input
        name_layers([self.hiddenLayer], self.logRegressionLayer)
