"""Applying a scalar function to every element: broadcasting, and the rules for dtypes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.op import ArrayLibrary, Shape, ShapedOp, Value
from tinygraph.graph.types import TensorType, is_float, upcast
from tinygraph.graph.variable import Variable

Pattern = tuple[bool, ...]
# The dtypes to which the operands are converted, and the result's dtype.
Signature = tuple[list[str], str]


def broadcast_pattern(patterns: Sequence[Pattern]) -> Pattern:
    """The pattern of a result. A *pattern* says of each axis whether it is sure to have length 1.

    Axes line up from the right. One stays broadcastable if it is so in every pattern that has it.
    """
    ndim = max(len(pattern) for pattern in patterns)
    padded = [(True,) * (ndim - len(pattern)) + pattern for pattern in patterns]
    return tuple(all(flags) for flags in zip(*padded))


def check_broadcast(patterns: Sequence[Pattern], shapes: Sequence[Shape]) -> None:
    """NumPy would stretch any axis of length 1. But a gradient is built before lengths are known.

    It sums only over the axes that the patterns call broadcastable, so only those may stretch.
    """
    lengths: dict[int, int] = {}  # by axis, counted from the right
    for pattern, shape in zip(patterns, shapes):
        for axis in range(-len(shape), 0):
            if pattern[axis] or lengths.setdefault(axis, shape[axis]) == shape[axis]:
                continue
            listed = " and ".join(str(shape) for shape in shapes)
            ndim = max(len(shape) for shape in shapes)
            message = f"dimension mismatch: shapes {listed} differ on axis {ndim + axis}"
            if 1 in (lengths[axis], shape[axis]):
                message += (
                    "; an axis of length 1 broadcasts only if its type says so (see T.addbroadcast)"
                )
            raise ValueError(message)


def promoted(*dtypes: str) -> Signature:
    """Operands and result share the narrowest dtype that holds all operands."""
    return [upcast(*dtypes)] * len(dtypes), upcast(*dtypes)


def signed(*dtypes: str) -> Signature:
    """As `promoted`, but not for bools."""
    if upcast(*dtypes) == "bool":
        raise TypeError("it is not defined for bool; cast first, or use ~ and ^")
    return promoted(*dtypes)


def numeric(*dtypes: str) -> Signature:
    """As `promoted`, with bools counted as int8."""
    if upcast(*dtypes) == "bool":
        return ["int8"] * len(dtypes), "int8"
    return promoted(*dtypes)


def integral(*dtypes: str) -> Signature:
    """As `promoted`, but not for floats."""
    if is_float(upcast(*dtypes)):
        raise TypeError("it takes only integers and bools")
    return promoted(*dtypes)


def floating(*dtypes: str) -> Signature:
    """Integers become the narrowest float that holds them, from float32 up."""
    common = upcast(*dtypes)
    if not is_float(common):
        common = upcast(common, "float32")
    return [common] * len(dtypes), common


def comparing(*dtypes: str) -> Signature:
    """The operands are promoted, and the result is a bool."""
    return promoted(*dtypes)[0], "bool"


def selecting(condition: str, *dtypes: str) -> Signature:
    """A condition, and then operands that are promoted."""
    return ["bool", *promoted(*dtypes)[0]], upcast(*dtypes)


@dataclass(frozen=True, eq=False, repr=False)
class Elemwise(ShapedOp):
    """One row of the scalar table. In `c` and `latex`, {0}, {1}, ... stand for the operands."""

    name: str
    signature: Callable[..., Signature]  # one of the dtype rules above
    numpy: Callable[..., Any]  # takes the operands, then optionally `out`, which may be one of them
    # (g, y, *operands) -> their gradients. None for a step function.
    derivative: Callable[..., Sequence[Any]] | None
    c: str | None = None
    latex: str | None = None
    arity: int = 1
    integers_in_c: bool = False  # whether `c` is right for integers and bools, too

    fresh = True

    def infer_type(self, *inputs: Variable) -> TensorType:
        try:
            if len(inputs) != self.arity:
                raise TypeError(f"it takes {self.arity} operands")
            _, dtype = self.signature(*[x.dtype for x in inputs])
        except TypeError as error:
            operands = " and ".join(f"{x} ({x.dtype})" for x in inputs)
            raise TypeError(f"cannot apply {self} to {operands}: {error}") from None
        return TensorType(dtype, broadcast_pattern([x.broadcastable for x in inputs]))

    def operand_dtypes(self, *dtypes: str) -> list[str]:
        """The dtypes to which operands of these dtypes are converted."""
        return self.signature(*dtypes)[0]

    def check(self, node: Variable, *shapes: Shape) -> None:
        if self.arity > 1:
            check_broadcast([x.broadcastable for x in node.inputs], shapes)

    def perform(self, xp: ArrayLibrary, *values: Value) -> Value:
        dtypes = self.operand_dtypes(*[value.dtype.name for value in values])
        operands = [value.astype(dtype, copy=False) for value, dtype in zip(values, dtypes)]
        return self.numpy(*operands)

    def grad(self, g: Variable, y: Variable, *inputs: Variable) -> Sequence[Any]:
        return [None] * self.arity if self.derivative is None else self.derivative(g, y, *inputs)

    def tangent(self, y: Variable, tangents: Sequence[Variable | None]) -> list[Variable | None]:
        # Both directions multiply by the same slope, so the rule for gradients serves.
        terms = []
        for position, tangent in enumerate(tangents):
            if tangent is not None:
                terms.append(self.grad(tangent, y, *y.inputs)[position])
        return terms

    def infer_shape(self, *values: Value) -> Shape:
        return np.broadcast_shapes(*[value.shape for value in values])

    def __reduce__(self) -> tuple[object, ...]:
        if TABLE.get(self.name) is self:  # a row holds lambdas, so it is pickled by name
            return _row, (self.name,)
        return object.__new__, (type(self),), vars(self)

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__


TABLE: dict[str, Elemwise] = {}


def _row(name: str) -> Elemwise:
    return TABLE[name]
