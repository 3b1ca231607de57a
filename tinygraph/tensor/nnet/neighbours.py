"""Cutting images into patches, and putting them together again."""

from collections.abc import Callable
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.checks import require
from tinygraph.ops.index import set_subtensor
from tinygraph.ops.scalar import eq, ge, gt, le, lt, switch
from tinygraph.tensor.shapes import arange, sizes_of, zeros

__all__ = ["Images2Neibs", "images2neibs", "neibs2images"]

_MODES = ("valid", "ignore_borders", "half", "full", "wrap_centered")


def images2neibs(
    ten4: TensorLike,
    neib_shape: TensorLike,
    neib_step: TensorLike | None = None,
    mode: str = "valid",
) -> Variable:
    """A row for each patch: (batch, channel, row, column) -> (patch, pixel).

    Patches lie side by side unless `neib_step` is given. In the mode "valid" they must fit the
    image exactly, and "ignore_borders" drops what is left over. "half" and "full" pad with zeros
    as a convolution does. "wrap_centered" centres odd patches on pixels, and wraps at the edges.
    """
    images = as_variable(ten4)
    if mode not in _MODES:
        raise NotImplementedError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if images.ndim != 4:
        raise TypeError(f"images2neibs takes 4 dimensions, but {images} has {images.ndim}")
    height, width = images.shape[2], images.shape[3]
    sizes = sizes_of(neib_shape, 2)
    steps = sizes if neib_step is None else sizes_of(neib_step, 2)
    # Both become (patch's row, patch's column, row in the patch, column in the patch).
    rows = _positions(height, sizes[0], steps[0], mode).dimshuffle(0, "x", 1, "x")
    columns = _positions(width, sizes[1], steps[1], mode).dimshuffle("x", 0, "x", 1)
    patches = images[:, :, rows % height, columns % width]
    if mode in ("half", "full"):
        inside = ge(rows, 0) & lt(rows, height) & ge(columns, 0) & lt(columns, width)
        patches = switch(inside, patches, patches.zeros_like())
    return patches.reshape((-1, sizes[0].astype("int64") * sizes[1]))


def _positions(length: Variable, size: Variable, step: Variable, mode: str) -> Variable:
    """Along one axis, the pixels of each patch: (patch, pixel). Those of padding are outside."""
    size = require(size, gt(size, 0) & gt(step, 0), "a patch's size and step must be above 0")
    padding = {"half": size // 2, "wrap_centered": size // 2, "full": size - 1}.get(mode, 0)
    room = length + 2 * padding - size  # how far the first patch can move
    if mode == "wrap_centered":
        fits, needs = eq(size % 2, 1), "the patch's size must be odd"
    else:
        fits, needs = eq(room % step, 0), "the steps must end at the image's edge"
    if mode != "ignore_borders":
        message = f"in the mode {mode}, {needs}, and the patch cannot exceed the image"
        room = require(room, fits & le(size, length), message, TypeError)
    return arange(0, room + 1, step).dimshuffle(0, "x") + arange(size) - padding


def neibs2images(
    neibs: TensorLike, neib_shape: TensorLike, original_shape: TensorLike, mode: str = "valid"
) -> Variable:
    """The inverse of `images2neibs` for patches that lie side by side. Dropped borders are 0."""
    if mode not in _MODES[:2]:
        raise NotImplementedError(
            f"neibs2images takes the modes valid and ignore_borders, not {mode}"
        )
    neibs, (tall, wide) = as_variable(neibs), sizes_of(neib_shape, 2)
    batch, channels, height, width = shape = sizes_of(original_shape, 4)
    down, across = height // tall, width // wide
    grid = neibs.reshape((batch, channels, down, across, tall, wide)).swapaxes(3, 4)
    if mode == "valid":
        return grid.reshape(shape)
    covered = zeros(shape, neibs.dtype)[:, :, : down * tall, : across * wide]
    return set_subtensor(covered, grid.reshape(covered.shape))


# Theano's op class. An instance of it is the function that does its work.


def Images2Neibs(mode: str = "valid") -> Callable[..., Any]:
    """`Images2Neibs(mode)(x, shape, step)` is `images2neibs(x, shape, step, mode)`."""
    return lambda x, shape, step=None: images2neibs(x, shape, step, mode)
