"""Enlarging images by linear interpolation."""

import math
from typing import Any

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.scalar import cast, minimum
from tinygraph.tensor.products import outer
from tinygraph.tensor.selections import take
from tinygraph.tensor.shapes import arange, shape_padright

__all__ = [
    "bilinear_kernel_1D",
    "bilinear_kernel_2D",
    "bilinear_upsampling",
    "frac_bilinear_upsampling",
]


def bilinear_upsampling(
    input: TensorLike,
    ratio: TensorLike | None = None,
    frac_ratio: Any = None,
    batch_size: int | None = None,
    num_input_channels: int | None = None,
    use_1D_kernel: bool = True,
) -> Variable:
    """(batch, channel, row, column), with `ratio` times as many rows and columns.

    Or give `frac_ratio`, as to `frac_bilinear_upsampling`. The other arguments tuned Theano.
    """
    if (ratio is None) == (frac_ratio is None):
        raise ValueError("give either ratio or frac_ratio")
    if ratio is None:
        return frac_bilinear_upsampling(input, frac_ratio)
    return _stretched(_stretched(as_variable(input), 2, ratio, 1), 3, ratio, 1)


def frac_bilinear_upsampling(input: TensorLike, frac_ratio: Any) -> Variable:
    """As `bilinear_upsampling`, by a fraction (numerator, denominator), or by one for each axis."""
    if not isinstance(frac_ratio, tuple):
        raise ValueError(f"frac_ratio must be a tuple, not {frac_ratio!r}")
    images = as_variable(input)
    fractions = frac_ratio if isinstance(frac_ratio[0], tuple) else (frac_ratio, frac_ratio)
    for axis, (above, below) in zip((2, 3), fractions):
        common = math.gcd(above, below)
        images = _stretched(images, axis, above // common, below // common)
    return images


def _stretched(images: Variable, axis: int, ratio: Any, stride: int) -> Variable:
    """Each pixel becomes `ratio` pixels along `axis`, and of those one in `stride` is kept."""
    if images.ndim != 4:
        raise TypeError(f"upsampling takes 4 dimensions, but {images} has {images.ndim}")
    dtype = images.dtype if is_float(images.dtype) else config.floatX
    # An old pixel lies in the middle of its new ones. Beyond the edge, the last pixel goes on.
    places = arange(0, images.shape[axis] * ratio, stride) - (ratio - 1) // 2
    before, rest = divmod(places, ratio)
    weight = shape_padright(cast(rest, dtype) / cast(ratio, dtype), 3 - axis)
    left, right = (take(images, before + step, axis, mode="clip") for step in (0, 1))
    return (1 - weight) * left + weight * right


def bilinear_kernel_1D(ratio: Any, normalize: bool = True) -> Variable:
    """The vector 1, 2, ..., ratio, ..., 2, 1, which `normalize` divides by `ratio`."""
    rising = arange(1, 2 * ratio, dtype=config.floatX)
    kernel = minimum(rising, rising[::-1])
    return kernel / cast(ratio, config.floatX) if normalize else kernel


def bilinear_kernel_2D(ratio: Any, normalize: bool = True) -> Variable:
    """The outer product of two `bilinear_kernel_1D`. `ratio` may be a pair."""
    down, across = ratio if isinstance(ratio, tuple) else (ratio, ratio)
    return outer(bilinear_kernel_1D(down, normalize), bilinear_kernel_1D(across, normalize))
