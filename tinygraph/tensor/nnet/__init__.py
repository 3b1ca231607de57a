"""`T.nnet`: activations, losses and convolutions."""

from tinygraph.ops.scalar import sigmoid, softplus
from tinygraph.tensor.nnet import bn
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
