"""The names of `T` that few programs use, and that fit no other module."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygraph.graph.interpret import interpret
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import leaves
from tinygraph.graph.types import DTYPES, is_float
from tinygraph.graph.variable import Constant, TensorLike, Variable
from tinygraph.ops import broadcast, shape
from tinygraph.ops.elemwise import floating
from tinygraph.ops.index import Index
from tinygraph.ops.markers import Marker
from tinygraph.ops.scalar import (
    cast,
    lt,
    number,
    round_half_away_from_zero,
    round_half_to_even,
    switch,
)
from tinygraph.tensor.shapes import sizes_of, zeros

__all__ = [
    "AllocEmpty", "DimShuffle", "NoneConst", "NotScalarConstantError", "all_dtypes", "angle",
    "ceil_intdiv", "complex_dtypes", "conj", "continuous_dtypes", "cov", "deg2rad", "discrete_dtypes",
    "divmod", "extract_constant", "float_dtypes", "get_scalar_constant_value", "imag", "int_dtypes",
    "integer_dtypes", "rad2deg", "real", "round_half_away_from_zero", "round_half_to_even",
    "tensor_copy", "uint_dtypes",
]  # fmt: skip

all_dtypes = list(DTYPES)
float_dtypes = continuous_dtypes = [dtype for dtype in DTYPES if is_float(dtype)]
discrete_dtypes = [dtype for dtype in DTYPES if not is_float(dtype)]
int_dtypes = [dtype for dtype in DTYPES if dtype.startswith("int")]
uint_dtypes = [dtype for dtype in DTYPES if dtype.startswith("uint")]
integer_dtypes = int_dtypes + uint_dtypes
complex_dtypes: list[str] = []

NoneConst = None
AsTensorError = TypeError  # for what cannot become a tensor


def _floats(x: TensorLike) -> Variable:
    return cast(x, floating(as_variable(x).dtype)[1])


def deg2rad(a: TensorLike) -> Variable:
    """Degrees as radians."""
    a = _floats(a)
    return a * number(math.pi / 180, a)


def rad2deg(a: TensorLike) -> Variable:
    """Radians as degrees."""
    a = _floats(a)
    return a * number(180 / math.pi, a)


def real(z: TensorLike) -> Variable:
    """z itself, since every tensor is real."""
    return as_variable(z)


conj = real


def imag(z: TensorLike) -> Variable:
    """Zeros, since every tensor is real."""
    return as_variable(z).zeros_like()


def angle(z: TensorLike) -> Variable:
    """pi for a negative number, and otherwise 0."""
    z = _floats(z)
    return switch(lt(z, 0), number(math.pi, z), 0)


def ceil_intdiv(a: TensorLike, b: TensorLike) -> Variable:
    """a / b of integers, rounded up."""
    return (as_variable(a) + b - 1) // b


def divmod(x: TensorLike, y: TensorLike) -> tuple[Variable, Variable]:
    """(x // y, x % y)"""
    return as_variable(x) // y, as_variable(x) % y


def tensor_copy(a: TensorLike) -> Variable:
    """A new node with the same value."""
    return as_variable(a).copy()


def sparse_grad(var: Variable) -> Variable:
    """`var` itself. In Theano it made the gradient of `x[indices]` sparse, which here is dense."""
    return var


def cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Variable:
    """The covariances of the rows of m and then y, or without `rowvar` of their columns."""
    parts = [as_variable(part) for part in ([m] if y is None else [m, y])]
    parts = [shape.shape_padleft(x) if x.ndim == 1 else x if rowvar else x.T for x in parts]
    rows = shape.concatenate(parts)
    centred = rows - rows.mean(axis=1, keepdims=True)
    count = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return (centred.dot(centred.T) / cast(count, centred.dtype)).squeeze()


class NotScalarConstantError(Exception):
    """The graph alone does not tell one number for this variable."""


def get_scalar_constant_value(v: TensorLike, *tuning: Any, **more_tuning: Any) -> np.ndarray:
    """The one number that every element of `v` is, if the graph alone tells it."""
    x = as_variable(v)
    while isinstance(
        x.op, shape.Alloc | broadcast.Fill | broadcast.DimShuffle | shape.Rebroadcast | Marker
    ):
        x = x.inputs[0]
    if isinstance(x.op, Index) and shape._is_one(x):
        return np.array(1, x.dtype)
    if x.op == Index(("int",)) and isinstance(x.inputs[0].op, shape.Join) and x.ndim == 0:
        if all(part.broadcastable[0] for part in x.inputs[0].inputs):  # a stack of scalars
            position = get_scalar_constant_value(x.inputs[1])
            return get_scalar_constant_value(x.inputs[0].inputs[position])
    if all(isinstance(leaf, Constant) for leaf in leaves([x])):
        distinct = np.unique(interpret([x], {})[0])
        if len(distinct) == 1:
            return distinct.reshape(())
    raise NotScalarConstantError(f"{v!r} is not one fixed number")


def extract_constant(x: TensorLike, *tuning: Any, **more_tuning: Any) -> Any:
    """`get_scalar_constant_value(x)` if there is one, and otherwise x."""
    try:
        return get_scalar_constant_value(x)
    except NotScalarConstantError:
        return x


def DimShuffle(
    input_broadcastable: Sequence[bool], new_order: Sequence[int | str], inplace: bool = True
) -> Callable[[TensorLike], Variable]:
    """Theano's op behind `x.dimshuffle(new_order)`."""
    return broadcast.DimShuffle(tuple(new_order))


def AllocEmpty(dtype: str) -> Callable[..., Variable]:
    """Theano's op for a tensor whose elements are yet to be set. Here they are 0."""
    return lambda *sizes: zeros(sizes_of(sizes), dtype)
