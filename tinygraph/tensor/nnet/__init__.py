"""`T.nnet`: activations, losses and convolutions."""

from typing import TYPE_CHECKING

from tinygraph.namespaces import on_first_use
from tinygraph.ops.scalar import sigmoid, softplus
from tinygraph.ops.nnet import LogSoftmax, Softmax
from tinygraph.tensor.nnet import abstract_conv, bn, conv, sigm
from tinygraph.tensor.nnet.abstract_conv import conv2d, conv2d_transpose, conv3d, separable_conv2d
from tinygraph.tensor.nnet.activations import (
    elu,
    hard_sigmoid,
    logsoftmax,
    relu,
    selu,
    softmax,
    softsign,
)
from tinygraph.tensor.nnet.bn import batch_normalization
from tinygraph.tensor.nnet.losses import (
    binary_crossentropy,
    categorical_crossentropy,
    sigmoid_binary_crossentropy,
)

crossentropy_categorical_1hot = categorical_crossentropy

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__)
