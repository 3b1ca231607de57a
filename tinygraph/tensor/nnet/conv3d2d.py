"""Theano's first convolution of videos, in which time comes before the channels."""

from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.sites import opaque
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.tensor.nnet import abstract_conv

__all__ = ["conv3d"]


@opaque()
def conv3d(
    signals: TensorLike,
    filters: TensorLike,
    signals_shape: Any = None,
    filters_shape: Any = None,
    border_mode: Any = "valid",
) -> Variable:
    """(batch, time, channel, row, column) -> (batch, time, filter, row, column).

    The filters are (filter, time, channel, row, column).
    """
    videos, kernels = (as_variable(x).swapaxes(1, 2) for x in (signals, filters))
    return abstract_conv.conv3d(videos, kernels, border_mode=border_mode).swapaxes(1, 2)
