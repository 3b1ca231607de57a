"""Sums, means, extremes and their kin. `axis` is None for all axes, a number, or several."""

from typing import Any

import numpy as np

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops.reduce import Cumulative, Reduce, restore_axes
from tinygraph.ops.scalar import cast, neq, sqr, sqrt
from tinygraph.ops.shape import lengths, normal_axis


def _axes(x: Variable, axis: Any) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(x.ndim))
    listed = axis if isinstance(axis, list | tuple | range) or np.ndim(axis) else [axis]
    return tuple(sorted({normal_axis(one, x.ndim) for one in listed}))


def _reduce(kind: str, x: Any, axis: Any, keepdims: bool, *dtypes: str) -> Variable:
    x = as_variable(x)
    axes = _axes(x, axis)
    result = Reduce(kind, axes, *(dtypes or [x.dtype]))(x)
    return restore_axes(result, axes) if keepdims else result


def _accumulate(
    kind: str, x: Any, axis: Any, dtype: Any, keepdims: bool, accumulator: Any
) -> Variable:
    x = as_variable(x)
    widest = "float64" if is_float(x.dtype) else "uint64" if x.dtype.startswith("uint") else "int64"
    dtypes = dtype or (x.dtype if is_float(x.dtype) else widest), accumulator or widest
    return _reduce(kind, x, axis, keepdims, *[TensorType(name, ()).dtype for name in dtypes])


def sum(
    input: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, acc_dtype: Any = None
) -> Variable:
    return _accumulate("sum", input, axis, dtype, keepdims, acc_dtype)


def prod(
    input: Any,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    acc_dtype: Any = None,
    no_zeros_in_input: bool = False,
) -> Variable:
    return _accumulate("prod", input, axis, dtype, keepdims, acc_dtype)


def _divided_by_count(total: Variable, x: Variable, axis: Any, less: int = 0) -> Variable:
    sizes = [lengths(x)[one] for one in _axes(x, axis)] or [as_variable(1)]
    count = sizes[0]
    for size in sizes[1:]:
        count = count * size
    dtype = (
        "float32" if total.dtype in ("float16", "float32") and not less else "float64"
    )  # as Theano has it
    return total / cast(count - less if less else count, dtype)


@composed(1)
def mean(
    input: Any,
    axis: Any = None,
    dtype: Any = None,
    op: bool = False,
    keepdims: bool = False,
    acc_dtype: Any = None,
) -> Variable:
    x = as_variable(input)
    return _divided_by_count(sum(x, axis, dtype, keepdims, acc_dtype), x, axis)


@composed(1)
def var(
    input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False
) -> Variable:
    x = as_variable(input)
    return _divided_by_count(
        sum(sqr(x - mean(x, axis, keepdims=True)), axis, keepdims=keepdims), x, axis, ddof
    )


@composed(1)
def std(
    input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False, corrected: bool = False
) -> Variable:
    return sqrt(var(input, axis, ddof, keepdims))


@composed(1)
def norm(x: Variable, L: float, axis: Any = None, keepdims: bool = False) -> Variable:
    if L == 0 or np.isinf(L):
        raise NotImplementedError(f"norm takes a finite power other than 0, not {L}")
    return sum(abs(x) ** L, axis, keepdims=keepdims) ** (1.0 / L)


def max(x: Any, axis: Any = None, keepdims: bool = False) -> Variable:
    return _reduce("max", x, axis, keepdims)


def min(x: Any, axis: Any = None, keepdims: bool = False) -> Variable:
    return _reduce("min", x, axis, keepdims)


def ptp(a: Any, axis: Any = None) -> Variable:
    return max(a, axis) - min(a, axis)


def argmax(x: Any, axis: Any = None, keepdims: bool = False) -> Variable:
    return _reduce("argmax", x, axis, keepdims, "int64")


def argmin(x: Any, axis: Any = None, keepdims: bool = False) -> Variable:
    x = as_variable(x)
    return argmax(
        -x if is_float(x.dtype) else ~x, axis, keepdims
    )  # ~ reverses the order of integers without overflow


def max_and_argmax(a: Any, axis: Any = None, keepdims: bool = False) -> list[Variable]:
    return [max(a, axis, keepdims), argmax(a, axis, keepdims)]


def any(x: Any, axis: Any = None, keepdims: bool = False) -> Variable:
    return sum(neq(x, 0), axis, keepdims=keepdims) > 0


def all(x: Any, axis: Any = None, keepdims: bool = False) -> Variable:
    return ~any(~neq(x, 0), axis, keepdims)


def _running(kind: str, x: Any, axis: Any) -> Variable:
    x = as_variable(x).flatten() if axis is None else as_variable(x)
    return Cumulative(kind, normal_axis(axis or 0, x.ndim))(x)


def cumsum(x: Any, axis: Any = None) -> Variable:
    return _running("cumsum", x, axis)


def cumprod(x: Any, axis: Any = None) -> Variable:
    return _running("cumprod", x, axis)
