"""From Python and NumPy values to leaves of a graph, with Theano's choice of dtype."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph import spelling
from tinygraph.graph.types import RandomStateType, TensorType, numbers_of
from tinygraph.graph.variable import Constant, SharedVariable, TensorLike, Variable


def constant(
    x: Any, name: str | None = None, ndim: int | None = None, dtype: Any = None
) -> Constant:
    """A fixed value. Its axes of length 1 are broadcastable."""
    dtype = config.floatX if dtype == "floatX" else dtype or _narrowest(x)
    data = np.array(numbers_of(x, dtype), order="C", ndmin=ndim or 0)
    if data.dtype.kind not in "biuf":
        raise TypeError(f"cannot make a tensor of {x!r:.60}")
    if ndim is not None and data.ndim != ndim:
        raise ValueError(
            f"a value of shape {data.shape} cannot be a constant with {ndim} dimensions"
        )
    data = data.astype(data.dtype.name, copy=False)  # in this machine's byte order
    return Constant(TensorType(data.dtype.name, [length == 1 for length in data.shape]), data, name)


def _narrowest(x: Any) -> str | None:
    """Python numbers get a narrow dtype, so that `2 * x` keeps the dtype of x."""
    if type(x) is int:
        for bits in (8, 16, 32, 64):
            if -(2 ** (bits - 1)) <= x < 2 ** (bits - 1):
                return f"int{bits}"
    if type(x) is float:
        with np.errstate(over="ignore"):
            is_exact = float(np.float32(x)) == x
        return "float32" if is_exact else config.floatX
    return None


def as_variable(x: TensorLike) -> Variable:
    """`x` itself if it is a variable, the stack of a list that holds variables, or else a constant."""
    if isinstance(x, Variable):
        return x
    return spelling.shape_ops.stack(x) if _holds_a_variable(x) else constant(x)


def _holds_a_variable(item: object) -> bool:
    if isinstance(item, list | tuple):
        return any(_holds_a_variable(part) for part in item)
    return isinstance(item, Variable)


def shared(
    value: Any,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    broadcastable: Sequence[bool] | None = None,
    target: str | None = None,
) -> SharedVariable:
    """A variable that holds a copy of `value` between calls, or with `borrow` the array itself.

    `target` named the device on which Theano kept it. Here it lies wherever it is used.
    """
    if isinstance(value, Variable):
        raise TypeError(f"shared takes a value, not the symbolic variable {value}")
    if hasattr(value, "tocsr"):
        return spelling.sparse.shared(value, name, strict, allow_downcast, borrow)
    if isinstance(value, np.random.RandomState):
        return SharedVariable(RandomStateType(), value, name, borrow=borrow)
    value = numbers_of(value)
    kind = TensorType(value.dtype, [False] * value.ndim if broadcastable is None else broadcastable)
    return SharedVariable(kind, value, name, strict, allow_downcast, borrow)
