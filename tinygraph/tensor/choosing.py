"""Choosing elements by their rank or by an index for each, and grids of indices."""

from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.checks import require
from tinygraph.ops.scalar import cast, ge, gt, le, lt, neq, switch
from tinygraph.ops.shape import lengths, normal_axis, shape_padleft, stack
from tinygraph.tensor.selections import argsort, take
from tinygraph.tensor.shapes import alloc, arange, fill

__all__ = [
    "argtopk", "choose", "inverse_permutation", "mgrid", "ogrid", "permute_row_elements", "topk",
    "topk_and_argtopk",
]  # fmt: skip


def _along_one_axis(positions: Variable, axis: int, rank: int) -> Variable:
    return positions.dimshuffle([0 if other == axis else "x" for other in range(rank)])


def _take_along(x: Variable, indices: Variable, axis: int) -> Variable:
    """As `numpy.take_along_axis`."""
    key = [_along_one_axis(arange(size), one, x.ndim) for one, size in enumerate(lengths(x))]
    key[axis] = indices
    return x[tuple(key)]


def choose(a: TensorLike, choices: TensorLike, out: None = None, mode: str = "raise") -> Variable:
    """At each position, the element of `choices[a]`. `mode` is "raise", "wrap" or "clip".

    >>> T.choose([1, 0], [[1, 2], [3, 4]]).eval()
    array([3, 2])
    """
    a = as_variable(a)
    if is_float(a.dtype) or out is not None:
        raise TypeError(f"choose takes integers and no `out`, but {a} is {a.type}")
    if isinstance(choices, list | tuple):
        model = a
        for choice in choices:
            model = fill(choice, model)
        choices = stack([fill(model, choice) for choice in choices])
    choices, a = as_variable(choices), cast(a, "int64")
    if mode == "raise":
        a = require(a, ge(a, 0) & lt(a, choices.shape[0]), "a choice is out of range")
    picks = take(arange(choices.shape[0]), a, mode=mode)
    added = max(0, picks.ndim + 1 - choices.ndim)
    choices = choices.dimshuffle(0, *"x" * added, *range(1, choices.ndim))
    return _take_along(choices, shape_padleft(picks, choices.ndim - picks.ndim), 0)[0]


def topk_and_argtopk(
    x: TensorLike,
    kth: TensorLike,
    axis: int | None = -1,
    sorted: bool = True,
    idx_dtype: str = "int64",
) -> list[Variable]:
    """The `kth` largest elements along `axis`, or for kth < 0 the smallest; and their positions.

    They always come in rising order.
    """
    x, k = as_variable(x), as_variable(kth)
    if k.ndim or is_float(k.dtype):
        raise TypeError(f"kth must be an integer scalar, but it is {k.type}")
    x, axis = (x.flatten(), 0) if axis is None else (x, normal_axis(axis, x.ndim))
    length = x.shape[axis]
    k = require(k, neq(k, 0) & le(abs(k), length), "kth cannot be 0, or longer than the axis")
    part = slice(switch(gt(k, 0), length - k, 0), switch(gt(k, 0), length, -k))
    positions = argsort(x, axis)[(slice(None),) * axis + (part,)]
    return [_take_along(x, positions, axis), cast(positions, idx_dtype)]


def topk(
    x: TensorLike,
    kth: TensorLike,
    axis: int | None = -1,
    sorted: bool = True,
    idx_dtype: str = "int64",
) -> Variable:
    """The elements that `topk_and_argtopk` finds."""
    return topk_and_argtopk(x, kth, axis, sorted, idx_dtype)[0]


def argtopk(
    x: TensorLike,
    kth: TensorLike,
    axis: int | None = -1,
    sorted: bool = True,
    idx_dtype: str = "int64",
) -> Variable:
    """The positions that `topk_and_argtopk` finds."""
    return topk_and_argtopk(x, kth, axis, sorted, idx_dtype)[1]


def permute_row_elements(x: TensorLike, y: TensorLike, inverse: bool = False) -> Variable:
    """Each row of x, along the last axis, in the order that the row of y gives or undoes."""
    x, y = as_variable(x), inverse_permutation(y) if inverse else as_variable(y)
    rank = max(x.ndim, y.ndim)
    return _take_along(shape_padleft(x, rank - x.ndim), shape_padleft(y, rank - y.ndim), rank - 1)


def inverse_permutation(perm: TensorLike) -> Variable:
    """For each row of `perm`, the order that undoes it."""
    return cast(argsort(perm), as_variable(perm).dtype)


class _Grid:
    """`mgrid[0:n, 0:m]` is two tensors of the shape (n, m), which count the rows and the columns.

    `ogrid` gives them as (n, 1) and (1, m), which broadcast to the same.
    """

    def __init__(self, is_open: bool) -> None:
        self.is_open = is_open

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self[key,][0]
        if any(isinstance(part.step, complex) for part in key):
            raise NotImplementedError("a grid takes the length of a step, not a complex count")
        ranges = [arange(part.start or 0, part.stop, part.step or 1) for part in key]
        grids = [_along_one_axis(steps, axis, len(key)) for axis, steps in enumerate(ranges)]
        if self.is_open:
            return grids
        return [alloc(grid, *[steps.shape[0] for steps in ranges]) for grid in grids]


mgrid = _Grid(is_open=False)
ogrid = _Grid(is_open=True)
