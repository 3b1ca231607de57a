"""Theano's first convolution, whose arguments differ from those of `T.nnet.conv2d`."""

from typing import Any

from tinygraph.graph.sites import opaque
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.tensor.nnet import abstract_conv

__all__ = ["conv2d"]

# Options that chose among Theano's own loops.
_TUNING = {
    "unroll_batch",
    "unroll_kern",
    "unroll_patch",
    "version",
    "direction_hint",
    "verbose",
    "openmp",
}


@opaque()
def conv2d(
    input: TensorLike,
    filters: TensorLike,
    image_shape: Any = None,
    filter_shape: Any = None,
    border_mode: str = "valid",
    subsample: Any = (1, 1),
    **options: Any,
) -> Variable:
    """The first convolution. Its further options chose among Theano's loops."""
    if unknown := set(options) - _TUNING:
        raise TypeError(f"conv2d does not take {', '.join(sorted(unknown))}")
    return abstract_conv.conv2d(input, filters, image_shape, filter_shape, border_mode, subsample)
