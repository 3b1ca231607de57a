"""`T.nnet`: activations and losses."""

from tinygraph.ops.scalar import sigmoid, softplus
from tinygraph.tensor.nnet.activations import elu, hard_sigmoid, logsoftmax, relu, selu, softmax, softsign
from tinygraph.tensor.nnet.losses import binary_crossentropy, categorical_crossentropy
