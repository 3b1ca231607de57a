"""`T.extra_ops`: more of NumPy's functions for counting, searching and filling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import TensorType, is_float, upcast
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.checks import require
from tinygraph.ops.external import host_call
from tinygraph.ops.index import inc_subtensor, set_subtensor
from tinygraph.ops.scalar import eq, ge, maximum, switch
from tinygraph.ops.shape import concatenate, normal_axis
from tinygraph.pickles import Picklable
from tinygraph.tensor.reductions import cumprod, cumsum
from tinygraph.tensor.selections import eye, flatnonzero, repeat, take
from tinygraph.tensor.shapes import arange, get_vector_length, squeeze, zeros

__all__ = [
    "CpuContiguous", "CumOp", "DiffOp", "RepeatOp", "SearchsortedOp", "Unique",
    "bartlett", "bincount", "compress", "cpu_contiguous",
    "cumprod", "cumsum", "diff", "fill_diagonal", "fill_diagonal_offset", "ravel_multi_index",
    "repeat", "searchsorted", "squeeze", "to_one_hot", "unravel_index",
]  # fmt: skip

_POSITIONS = TensorType("int64", [False])

cpu_contiguous = as_variable  # how a value lies in memory is the back end's business


def to_one_hot(y: TensorLike, nb_class: TensorLike, dtype: Any = None) -> Variable:
    """A row for each label, with 1 in the label's column: (n,) -> (n, nb_class)."""
    y = as_variable(y)
    return set_subtensor(zeros((y.shape[0], nb_class), dtype)[arange(y.shape[0]), y], 1)


def bincount(
    x: TensorLike,
    weights: TensorLike | None = None,
    minlength: TensorLike | None = None,
    assert_nonneg: bool = False,
) -> Variable:
    """How often each of 0, 1, ..., max(x) occurs in the vector x, or the sum of its `weights`."""
    x = as_variable(x)
    if x.ndim != 1:
        raise TypeError(f"bincount takes a vector, but {x} is {x.type}")
    error = AssertionError if assert_nonneg else ValueError
    x = require(x, ge(x, 0), "bincount cannot count negative numbers", error)
    weights = x.ones_like() if weights is None else as_variable(weights)
    length = concatenate([x.astype("int64") + 1, [0]]).max()
    length = length if minlength is None else maximum(length, minlength)
    return inc_subtensor(zeros([length], weights.dtype)[x], weights)


def diff(x: TensorLike, n: int = 1, axis: int = -1) -> Variable:
    """Each element less the one before it along `axis`, n times over."""
    x = as_variable(x)
    before = (slice(None),) * normal_axis(axis, x.ndim)
    for _ in range(n):
        x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
    return x


def compress(condition: TensorLike, x: TensorLike, axis: int | None = None) -> Variable:
    """The slices of x along `axis` for which the vector `condition` is not 0."""
    return take(x, flatnonzero(condition), axis)


def searchsorted(
    x: TensorLike, v: TensorLike, side: str = "left", sorter: TensorLike | None = None
) -> Variable:
    """Where each of `v` would go in the sorted vector x. `sorter` is an order that sorts x."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be left or right, not {side!r}")
    x, v = as_variable(x), as_variable(v)
    if x.ndim != 1:
        raise TypeError(f"searchsorted searches a vector, but {x} is {x.type}")
    ordered = x if sorter is None else x[sorter]
    compute = partial(np.searchsorted, side=side)
    return host_call("searchsorted", compute, [ordered, v], [v.type.clone("int64")])[0]


def bartlett(M: TensorLike) -> Variable:
    """The triangular window of M points, in float64."""
    M = as_variable(M)
    if M.ndim or is_float(M.dtype):
        raise TypeError(f"bartlett takes an integer scalar, but {M} is {M.type}")
    return host_call("bartlett", np.bartlett, [M], [TensorType("float64", [False])])[0]


def fill_diagonal(a: TensorLike, val: TensorLike) -> Variable:
    """A copy of a with the scalar `val` wherever all indices are equal."""
    a = as_variable(a)
    if a.ndim <= 2:
        return fill_diagonal_offset(a, val, 0)
    a = require(a, eq(a.shape, a.shape[0]), "all axes must be equally long")
    return set_subtensor(a[(arange(a.shape[0]),) * a.ndim], _filling(a, val))


def fill_diagonal_offset(a: TensorLike, val: TensorLike, offset: TensorLike) -> Variable:
    """A copy of a matrix with the scalar `val` on the diagonal that is `offset` above the main."""
    a, offset = as_variable(a), as_variable(offset)
    if a.ndim != 2 or offset.ndim or is_float(offset.dtype):
        raise TypeError(f"expected a matrix and an integer scalar, not {a.type} and {offset.type}")
    return switch(eye(a.shape[0], a.shape[1], offset, "bool"), _filling(a, val), a)


def _filling(a: Variable, value: TensorLike) -> Variable:
    value = as_variable(value)
    if value.ndim or upcast(a.dtype, value.dtype) != a.dtype:
        raise TypeError(f"the filling must be a scalar that fits {a.dtype}, but it is {value.type}")
    return value


@dataclass(frozen=True)
class Unique(Picklable):
    """`Unique()(x)` is the sorted distinct elements of x, or its distinct slices along `axis`.

    Each option adds a result, as for `numpy.unique`, and then they come as a list.
    """

    return_index: bool = False
    return_inverse: bool = False
    return_counts: bool = False
    axis: int | None = None

    def __call__(self, x: TensorLike) -> Any:
        x = as_variable(x)
        pattern = [False]
        if self.axis is not None:
            pattern = list(x.broadcastable)
            pattern[normal_axis(self.axis, x.ndim)] = False
        further = sum(map(bool, [self.return_index, self.return_inverse, self.return_counts]))
        types = [TensorType(x.dtype, pattern), *[_POSITIONS] * further]
        results = host_call("unique", self._compute, [x], types)
        return results if further else results[0]

    def _compute(self, x: np.ndarray) -> Any:
        return np.unique(x.ravel() if self.axis is None else x, **vars(self))


def unravel_index(
    indices: TensorLike, dims: TensorLike, order: str = "C", ndim: int | None = None
) -> tuple[Variable, ...]:
    """Positions in a flattened array of the shape `dims`, as an index for each axis."""
    indices, count = as_variable(indices), ndim or get_vector_length(dims)
    kind = TensorType("int64", [False] * (indices.ndim + 1))
    [stacked] = host_call("unravel_index", partial(_unravel, order), [indices, dims], [kind])
    return tuple(stacked[axis] for axis in range(count))


def _unravel(order: Any, indices: np.ndarray, dims: np.ndarray) -> np.ndarray:
    return np.array(np.unravel_index(indices, dims, order))


def ravel_multi_index(
    multi_index: Sequence[TensorLike], dims: TensorLike, mode: str = "raise", order: str = "C"
) -> Variable:
    """The inverse of `unravel_index`. `mode` is "raise", "wrap" or "clip"."""
    if not isinstance(multi_index, list | tuple):
        raise TypeError("multi_index must be a list or a tuple, with an index for each axis")
    indices = [as_variable(index) for index in multi_index]
    kind = TensorType("int64", [False] * max(index.ndim for index in indices))
    return host_call("ravel_multi_index", partial(_ravel, mode, order), [dims, *indices], [kind])[0]


def _ravel(mode: Any, order: Any, dims: np.ndarray, *indices: np.ndarray) -> Any:
    return np.ravel_multi_index(indices, dims.tolist(), mode, order)


# Theano's op classes. An instance of one is the function that does its work.


def CumOp(axis: int | None = None, mode: str = "add") -> Callable[..., Any]:
    """`CumOp(axis)(x)` is `cumsum(x, axis)`, or with `mode="mul"` it is `cumprod`."""
    return partial({"add": cumsum, "mul": cumprod}[mode], axis=axis)


def DiffOp(n: int = 1, axis: int = -1) -> Callable[..., Any]:
    """`DiffOp(n, axis)(x)` is `diff(x, n, axis)`."""
    return partial(diff, n=n, axis=axis)


def SearchsortedOp(side: str = "left") -> Callable[..., Any]:
    """`SearchsortedOp(side)(x, v, sorter)` is `searchsorted(x, v, side, sorter)`."""
    return lambda x, v, sorter=None: searchsorted(x, v, side, sorter)


def CpuContiguous() -> Callable[..., Any]:
    """`CpuContiguous()(x)` is `cpu_contiguous(x)`."""
    return cpu_contiguous


def RepeatOp(axis: int | None = None) -> Callable[..., Any]:
    """`RepeatOp(axis)(x, repeats)` is `repeat(x, repeats, axis)`."""
    return partial(repeat, axis=axis)
