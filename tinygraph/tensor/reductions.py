"""Sums, means, extremes and their kin.

`axis` is a number, several numbers, or None for all axes. The result lacks those axes, or with
`keepdims` has them with length 1: over axis 1, (n, m) -> (n,) or (n, 1).
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Axes, TensorLike, Variable
from tinygraph.namespaces import moved_names
from tinygraph.ops.reduce import Cumulative, Reduce, restore_axes
from tinygraph.ops.scalar import cast, sqr, sqrt
from tinygraph.ops.shape import lengths, normal_axis


def sum(
    input: TensorLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    acc_dtype: DTypeLike | None = None,
) -> Variable:
    """The sum over `axis`, or over all axes: over axis 1, (n, m) -> (n,).

    The terms are added in `acc_dtype`, by default 64 bits wide. The result has `dtype`, by default
    that of a float input, or else a 64-bit integer.

    >>> T.sum([[1, 2], [3, 4]], axis=1).eval()
    array([3, 7])
    """
    return _accumulate("sum", input, axis, dtype, keepdims, acc_dtype)


def prod(
    input: TensorLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    acc_dtype: DTypeLike | None = None,
    no_zeros_in_input: bool = False,
) -> Variable:
    """The product over `axis`, with the shapes and dtypes of `sum`.

    The gradient is right at zeros too, so `no_zeros_in_input` changes nothing.
    """
    return _accumulate("prod", input, axis, dtype, keepdims, acc_dtype)


@composed(1)
def mean(
    input: TensorLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    op: bool = False,
    keepdims: bool = False,
    acc_dtype: DTypeLike | None = None,
) -> Variable:
    """The mean over `axis`, or over all axes: over axis 0, (n, m) -> (m,).

    `dtype` and `acc_dtype` are those of the sum. `op` changes nothing.
    """
    x = as_variable(input)
    if (dtype or x.dtype) == "float16":  # the sum may overflow where the mean does not
        return cast(mean(x, axis, "float32", op, keepdims, acc_dtype), "float16")
    total = sum(x, axis, dtype, keepdims, acc_dtype)
    return _divided_by_count(total, x, axis)


@composed(1)
def var(
    input: TensorLike,
    axis: Axes = None,
    ddof: int = 0,
    keepdims: bool = False,
    corrected: bool = False,
) -> Variable:
    """The variance over `axis`: the squared distances from the mean, summed, over `n - ddof`.

    `corrected` changes nothing.
    """
    x = as_variable(input)
    if x.dtype == "float16":
        return cast(var(cast(x, "float32"), axis, ddof, keepdims), "float16")
    distances = x - mean(x, axis, keepdims=True)
    total = sum(sqr(distances), axis, keepdims=keepdims)
    return _divided_by_count(total, x, axis, ddof)


@composed(1)
def std(
    input: TensorLike,
    axis: Axes = None,
    ddof: int = 0,
    keepdims: bool = False,
    corrected: bool = False,
) -> Variable:
    """The standard deviation over `axis`: the square root of `var`."""
    return sqrt(var(input, axis, ddof, keepdims))


@composed(1)
def norm(x: Variable, L: float, axis: Axes = None, keepdims: bool = False) -> Variable:
    """`sum(abs(x) ** L) ** (1 / L)` over `axis`."""
    if L == 0 or np.isinf(L):
        raise NotImplementedError(f"norm takes a finite power other than 0, not {L}")
    return sum(abs(x) ** L, axis, keepdims=keepdims) ** (1.0 / L)


def max(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The largest element along `axis`, or of all. Tied elements each get the whole gradient."""
    return _reduce("max", x, axis, keepdims)


def min(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The smallest element along `axis`, or of all. Tied elements each get the whole gradient."""
    return _reduce("min", x, axis, keepdims)


def ptp(a: TensorLike, axis: Axes = None) -> Variable:
    """From peak to peak: the largest element along `axis` minus the smallest."""
    return max(a, axis) - min(a, axis)


def argmax(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The position of the first largest element along `axis`, or in the flattened tensor.

    >>> T.argmax([[0.1, 0.9], [0.8, 0.2]], axis=1).eval()
    array([1, 0])
    """
    return _reduce("argmax", x, axis, keepdims, "int64")


def argmin(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Variable:
    """The position of the first smallest element along `axis`, or in the flattened tensor."""
    x = as_variable(x)
    # Negating an integer can overflow. ~x reverses the order of integers too, and cannot.
    in_reverse_order = -x if is_float(x.dtype) else ~x
    return argmax(in_reverse_order, axis, keepdims)


def max_and_argmax(a: TensorLike, axis: Axes = None, keepdims: bool = False) -> list[Variable]:
    """`[max(a), argmax(a)]`, along the same axes."""
    return [max(a, axis, keepdims), argmax(a, axis, keepdims)]


def cumsum(x: TensorLike, axis: int | None = None) -> Variable:
    """The running sum along `axis`, in the shape of x. With no axis, x is flattened first.

    >>> T.cumsum([1, 2, 3]).eval()
    array([1, 3, 6])
    """
    return _running("cumsum", x, axis)


def cumprod(x: TensorLike, axis: int | None = None) -> Variable:
    """The running product along `axis`, in the shape of x. With no axis, x is flattened first."""
    return _running("cumprod", x, axis)


def checked_axes(x: Variable, axis: Any) -> tuple[int, ...]:
    """The axes as the ops want them: from 0, each once, in rising order."""
    if axis is None:
        return tuple(range(x.ndim))
    is_several = isinstance(axis, list | tuple | range) or np.ndim(axis) > 0
    listed = axis if is_several else [axis]
    return tuple(sorted({normal_axis(one, x.ndim) for one in listed}))


def _reduce(
    kind: str,
    x: TensorLike,
    axis: Axes,
    keepdims: bool,
    dtype: str | None = None,
    accumulator: str | None = None,
) -> Variable:
    x = as_variable(x)
    axes = checked_axes(x, axis)
    result = Reduce(kind, axes, dtype or x.dtype, accumulator)(x)
    return restore_axes(result, axes) if keepdims else result


def _accumulate(
    kind: str,
    x: TensorLike,
    axis: Axes,
    dtype: DTypeLike | None,
    keepdims: bool,
    accumulator: DTypeLike | None,
) -> Variable:
    """A sum or a product, with Theano's default dtypes."""
    x = as_variable(x)
    if is_float(x.dtype):
        widest, usual = "float64", x.dtype
    else:
        widest = usual = "uint64" if x.dtype.startswith("uint") else "int64"
    dtype = TensorType(dtype or usual, ()).dtype  # a type turns any spelling into the plain name
    accumulator = TensorType(accumulator or widest, ()).dtype
    return _reduce(kind, x, axis, keepdims, dtype, accumulator)


def _divided_by_count(total: Variable, x: Variable, axis: Axes, ddof: int = 0) -> Variable:
    sizes = [lengths(x)[one] for one in checked_axes(x, axis)] or [as_variable(1)]
    count = sizes[0]
    for size in sizes[1:]:
        count = count * size
    if ddof:
        count = count - ddof
    # The count is an int64, which would turn a float32 mean into float64. Theano prevents that,
    # except when there is a ddof.
    stays_narrow = total.dtype in ("float16", "float32") and not ddof
    return total / cast(count, "float32" if stays_narrow else "float64")


def _running(kind: str, x: TensorLike, axis: int | None) -> Variable:
    x = as_variable(x)
    if axis is None:
        x, axis = x.flatten(), 0
    return Cumulative(kind, normal_axis(axis, x.ndim))(x)


__getattr__ = moved_names(__name__)
