"""`T.nnet`: activations, losses and convolutions."""

from typing import TYPE_CHECKING

from tinygraph.namespaces import on_first_use
from tinygraph.ops.scalar import sigmoid, softplus
from tinygraph.ops.nnet import LogSoftmax, Softmax
from tinygraph.tensor.nnet import abstract_conv, bn, conv, sigm
from tinygraph.tensor.nnet.abstract_conv import (
    conv2d,
    conv2d_grad_wrt_inputs,
    conv2d_transpose,
    conv3d,
    separable_conv2d,
    separable_conv3d,
)
from tinygraph.tensor.nnet.activations import (
    elu,
    hard_sigmoid,
    logsoftmax,
    relu,
    selu,
    softmax,
    softsign,
    ultra_fast_sigmoid,
)
from tinygraph.tensor.nnet.bn import batch_normalization
from tinygraph.tensor.nnet.losses import (
    binary_crossentropy,
    categorical_crossentropy,
    sigmoid_binary_crossentropy,
)

crossentropy_categorical_1hot = categorical_crossentropy
logsoftmax_op = logsoftmax
softmax_op = softmax_graph = softmax

if TYPE_CHECKING:
    from tinygraph.tensor.nnet import blocksparse, conv3d2d, neighbours, nnet
    from tinygraph.tensor.nnet.classes import *
else:
    __getattr__ = on_first_use(
        __name__,
        ["blocksparse", "conv3d2d", "neighbours", "nnet"],
        {
            "classes": "confusion_matrix crossentropy_softmax_1hot "
            "crossentropy_softmax_1hot_with_bias "
            "crossentropy_softmax_argmax_1hot_with_bias "
            "crossentropy_softmax_max_and_argmax_1hot "
            "crossentropy_softmax_max_and_argmax_1hot_with_bias h_softmax "
            "prepend_0_to_each_row prepend_1_to_each_row prepend_scalar_to_each_row "
            "softmax_with_bias"
        },
    )

__all__ = [
    "LogSoftmax", "Softmax", "abstract_conv", "batch_normalization", "binary_crossentropy", "bn",
    "categorical_crossentropy", "confusion_matrix", "conv", "conv2d", "conv2d_grad_wrt_inputs",
    "conv2d_transpose", "conv3d", "crossentropy_categorical_1hot", "crossentropy_softmax_1hot",
    "crossentropy_softmax_1hot_with_bias", "crossentropy_softmax_argmax_1hot_with_bias",
    "crossentropy_softmax_max_and_argmax_1hot",
    "crossentropy_softmax_max_and_argmax_1hot_with_bias", "elu", "h_softmax", "hard_sigmoid",
    "logsoftmax", "prepend_0_to_each_row", "prepend_1_to_each_row", "prepend_scalar_to_each_row",
    "relu", "selu", "separable_conv2d", "separable_conv3d", "sigm", "sigmoid",
    "sigmoid_binary_crossentropy", "softmax", "softmax_with_bias", "softplus", "softsign",
    "ultra_fast_sigmoid",
]  # fmt: skip
