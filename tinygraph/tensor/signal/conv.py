"""The convolution of plain matrices, without channels."""

from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.sites import opaque
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.shape import shape_padleft
from tinygraph.tensor.nnet import conv

__all__ = ["conv2d"]


@opaque()
def conv2d(input: TensorLike, filters: TensorLike, *settings: Any, **options: Any) -> Variable:
    """Each image with each filter. Either may be one matrix, or a stack of them."""
    images, filters = as_variable(input), as_variable(filters)
    if not {images.ndim, filters.ndim} <= {2, 3}:
        raise TypeError(
            f"signal.conv.conv2d takes 2 or 3 dimensions, not {images.ndim} and {filters.ndim}"
        )
    x, w = (shape_padleft(one, 3 - one.ndim)[:, None, :, :] for one in (images, filters))
    result = conv.conv2d(x, w, *settings, **options)
    if images.ndim == filters.ndim:
        return result[0, 0] if images.ndim == 2 else result
    return result.reshape([-1, result.shape[2], result.shape[3]])
