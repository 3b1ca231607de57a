"""Theano's path to the activations and the losses."""

from tinygraph.ops.nnet import LogSoftmax, Softmax  # noqa: F401
from tinygraph.ops.scalar import sigmoid, softplus  # noqa: F401
from tinygraph.tensor.nnet.activations import *  # noqa: F403
from tinygraph.tensor.nnet.classes import *  # noqa: F403
from tinygraph.tensor.nnet.losses import *  # noqa: F403
