"""`T.nnet`: activations, losses and convolutions."""

from tinygraph.ops.scalar import sigmoid, softplus
from tinygraph.tensor.nnet.activations import elu, hard_sigmoid, logsoftmax, relu, selu, softmax, softsign
from tinygraph.tensor.nnet.losses import binary_crossentropy, categorical_crossentropy
from tinygraph.tensor.nnet.abstract_conv import conv2d, conv2d_transpose, conv3d, separable_conv2d
