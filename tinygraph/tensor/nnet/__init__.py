"""`T.nnet`: activations, losses and convolutions."""

from typing import TYPE_CHECKING

from tinygraph.namespaces import imports_on_first_use
from tinygraph.ops.nnet import LogSoftmax, Softmax
from tinygraph.ops.scalar import sigmoid, softplus

# These are imported when first used.
if TYPE_CHECKING:
    import tinygraph.tensor.nnet.sigm as sigm
    from tinygraph.tensor.nnet import abstract_conv, blocksparse, bn, conv, conv3d2d, neighbours
    from tinygraph.tensor.nnet.abstract_conv import (
        conv2d, conv2d_grad_wrt_inputs, conv2d_transpose, conv3d, separable_conv2d,
        separable_conv3d,
    )  # fmt: skip
    from tinygraph.tensor.nnet.activations import (
        elu, hard_sigmoid, logsoftmax, logsoftmax as logsoftmax_op, relu, selu, softmax,
        softmax as softmax_graph, softmax as softmax_op, softsign, ultra_fast_sigmoid,
    )  # fmt: skip
    from tinygraph.tensor.nnet.bn import batch_normalization
    from tinygraph.tensor.nnet.classes import (
        confusion_matrix, crossentropy_softmax_1hot, crossentropy_softmax_1hot_with_bias,
        crossentropy_softmax_argmax_1hot_with_bias, crossentropy_softmax_max_and_argmax_1hot,
        crossentropy_softmax_max_and_argmax_1hot_with_bias, h_softmax, prepend_0_to_each_row,
        prepend_1_to_each_row, prepend_scalar_to_each_row, softmax_with_bias,
    )  # fmt: skip
    from tinygraph.tensor.nnet.losses import (
        binary_crossentropy, categorical_crossentropy,
        categorical_crossentropy as crossentropy_categorical_1hot, sigmoid_binary_crossentropy,
    )  # fmt: skip
else:
    __getattr__, __dir__ = imports_on_first_use(__name__)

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
