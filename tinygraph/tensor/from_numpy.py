"""What NumPy's own functions do when they are given a variable.

To NumPy a variable is one object, like a number. That suits `np.exp(x)`, which calls `x.exp()`, and
`np.array([x, y])`. But it would make an elementwise product of `np.dot(x, y)`. So the products are
carried out here or refused, and everything else is left to NumPy.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.tensor.products import dot, matmul, outer, tensordot


def _inner(a: TensorLike, b: TensorLike) -> Variable:
    a, b = as_variable(a), as_variable(b)
    return tensordot(a, b, [-1, -1]) if a.ndim and b.ndim else a * b


def _vdot(a: TensorLike, b: TensorLike) -> Variable:
    return dot(as_variable(a).flatten(), as_variable(b).flatten())


_PRODUCTS: dict[str, Callable[..., Variable]] = {
    "dot": dot,
    "inner": _inner,
    "matmul": matmul,
    "outer": outer,
    "tensordot": tensordot,
    "vdot": _vdot,
}
_REFUSED = {
    "convolve", "correlate", "cross", "einsum", "kron", "matrix_power", "matvec", "multi_dot",
    "norm", "vecdot", "vecmat",
}  # fmt: skip

# For `array + variable` NumPy calls np.add. Each has its method, and that for swapped operands.
_OPERATORS = {
    "add": ("__add__", "__radd__"),
    "subtract": ("__sub__", "__rsub__"),
    "multiply": ("__mul__", "__rmul__"),
    "divide": ("__truediv__", "__rtruediv__"),
    "floor_divide": ("__floordiv__", "__rfloordiv__"),
    "remainder": ("__mod__", "__rmod__"),
    "power": ("__pow__", "__rpow__"),
    "matmul": ("__matmul__", "__rmatmul__"),
    "bitwise_and": ("__and__", "__rand__"),
    "bitwise_or": ("__or__", "__ror__"),
    "bitwise_xor": ("__xor__", "__rxor__"),
    "less": ("__lt__", "__gt__"),
    "less_equal": ("__le__", "__ge__"),
    "greater": ("__gt__", "__lt__"),
    "greater_equal": ("__ge__", "__le__"),
}


def call_function(function: Any, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """A function such as `np.dot` or `np.transpose`, on arguments among which is a variable."""
    name = function.__name__
    if name in _PRODUCTS:
        is_plain = name == "tensordot" or (len(arguments) == 2 and not named)
        if is_plain:
            return _PRODUCTS[name](*arguments, **named)
    if name in _PRODUCTS or name in _REFUSED:
        raise _refusal(f"this call of np.{name}")
    return np.empty(0).__array_function__(function, (np.ndarray,), tuple(arguments), dict(named))


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], named: dict[str, Any]) -> Any:
    """A function of each element, such as `np.exp`, or an operator with an array on its left."""
    name = ufunc.__name__
    is_in_place = named.keys() == {"out"} and named["out"][0] is inputs[0]  # array += variable
    if method == "__call__" and (is_in_place or not named):
        if name in _OPERATORS:
            (left, right), (forward, swapped) = inputs, _OPERATORS[name]
            if isinstance(left, Variable):
                return getattr(left, forward)(right)
            return getattr(right, swapped)(left)
        if name in ("equal", "not_equal"):  # variables compare by identity
            return (inputs[0] is inputs[1]) == (name == "equal")
    if name in _PRODUCTS or name in _REFUSED or method == "outer":
        raise _refusal(f"this call of np.{name}")
    if any(isinstance(x, Variable) for x in (*named.get("out", ()), named.get("where"))):
        return NotImplemented
    objects = [_boxed(x) if isinstance(x, Variable) else x for x in inputs]
    return getattr(ufunc, method)(*objects, **named)


def as_array(x: Variable) -> np.ndarray:
    """The array without axes that holds x."""
    is_scalar = getattr(x.type, "ndim", 0) == 0
    return _boxed(x) if is_scalar else _boxed(x).view(_BoxedTensor)


def _boxed(x: Variable) -> np.ndarray:
    box = np.empty((), object)
    box[()] = x
    return box


class _BoxedTensor(np.ndarray):
    """`array.dot(variable)` asks the variable nothing. It shows only as a product with this box."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **named: Any) -> Any:
        if ufunc is np.multiply and any(np.ndim(x) for x in inputs):
            raise _refusal("an array's method dot")
        plain = [x.view(np.ndarray) if isinstance(x, _BoxedTensor) else x for x in inputs]
        return getattr(ufunc, method)(*plain, **named)


def _refusal(what: str) -> TypeError:
    return TypeError(
        f"{what} cannot take a symbolic variable; write it with T.dot or another function of T"
    )
