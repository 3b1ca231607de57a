"""Ops that tell a shape, or lay the same numbers out in another one."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import ArrayLibrary, Op, Shape, ShapedOp, Value
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, is_float, upcast
from tinygraph.graph.variable import Constant, TensorLike, Variable
from tinygraph.namespaces import moved_names
from tinygraph.ops import tangents
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.checks import require
from tinygraph.ops.elemwise import Pattern
from tinygraph.ops.moving_axis import along_symbolic_axis, is_symbolic
from tinygraph.ops.scalar import cast, mul


def normal_axis(axis: Any, ndim: int) -> int:
    """`axis` as a number from 0."""
    axis = operator.index(axis.data if isinstance(axis, Constant) else axis)
    if not -ndim <= axis < ndim:
        raise ValueError(f"there is no axis {axis} in a tensor with {ndim} dimensions")
    return axis % ndim


def pattern_of(sizes: Sequence[Variable]) -> list[bool]:
    """For each of these lengths, whether it is sure to be 1."""
    for size in sizes:
        if size.ndim or is_float(size.dtype):
            raise TypeError(f"a length must be an integer scalar, but {size} is {size.type}")
    return [
        all(map(_is_one, toposort([size], lambda x: x.inputs if x.op is mul else ())))
        for size in sizes
    ]


def _is_one(factor: Variable) -> bool:
    """Whether a length is 1 by its type: the number itself, or x.shape[i] for a broadcastable axis."""
    is_index = getattr(factor.op, "form", None) == ("int",)
    match factor.inputs:
        case [Variable(ShapeOf(), [x]), Constant() as axis] if is_index and axis.ndim == 0:
            return -x.ndim <= int(axis.data) < x.ndim and x.broadcastable[int(axis.data)]
    return factor.op is mul or isinstance(factor, Constant) and factor.data == 1


@dataclass(frozen=True)
class ShapeOf(Op):
    """The lengths of the axes, as a vector."""

    data_inputs = 0
    fresh = True

    def infer_type(self, x: Variable) -> TensorType:
        return TensorType("int64", [False])

    def perform(self, xp: ArrayLibrary, x: Value) -> Value:
        return np.array(x.shape, "int64")  # on the host, wherever x is

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable]:
        return ()

    def infer_shape(self, x: Value) -> Shape:
        return (x.ndim,)


@dataclass(frozen=True)
class Rebroadcast(ShapedOp):
    """The same value, with other axes declared broadcastable."""

    pattern: Pattern

    def infer_type(self, x: Variable) -> TensorType:
        if len(self.pattern) != x.ndim:
            raise ValueError(f"the pattern {self.pattern} does not fit the {x.ndim} axes of {x}")
        return TensorType(x.dtype, self.pattern)

    def perform(self, xp: ArrayLibrary, x: Value) -> Value:
        self.infer_shape(x)
        return x

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        return [patternbroadcast(g, x.broadcastable)]

    tangent = tangents.linear

    def infer_shape(self, x: Value) -> Shape:
        for axis, length in enumerate(x.shape):
            if self.pattern[axis] and length != 1:
                raise ValueError(
                    f"axis {axis} was declared broadcastable, but the shape is {x.shape}"
                )
        return x.shape


@dataclass(frozen=True)
class Reshape(ShapedOp):
    """Reshape()(x, *lengths). One length may be -1."""

    data_inputs = 1

    def infer_type(self, x: Variable, *sizes: Variable) -> TensorType:
        return TensorType(x.dtype, pattern_of(sizes))

    def perform(self, xp: ArrayLibrary, x: Value, *sizes: Value) -> Value:
        return x.reshape([int(size) for size in sizes])

    def grad(self, g: Variable, y: Variable, x: Variable, *sizes: Variable) -> list[Variable]:
        return [Reshape()(g, *lengths(x))]

    tangent = tangents.linear

    def infer_shape(self, x: Value, *sizes: Value) -> Shape:
        return (
            np.broadcast_to(False, math.prod(x.shape)).reshape([int(size) for size in sizes]).shape
        )


@dataclass(frozen=True)
class Alloc(ShapedOp):
    """Alloc()(value, *lengths) repeats `value` to that shape."""

    data_inputs = 1

    def infer_type(self, value: Variable, *sizes: Variable) -> TensorType:
        if value.ndim > len(sizes):
            raise TypeError(
                f"cannot spread the {value.ndim} dimensions of {value} over {len(sizes)}"
            )
        return TensorType(value.dtype, pattern_of(sizes))

    def perform(self, xp: ArrayLibrary, value: Value, *sizes: Value) -> Value:
        return xp.broadcast_to(value, [int(size) for size in sizes])

    def grad(self, g: Variable, y: Variable, value: Variable, *sizes: Variable) -> list[Variable]:
        return [g]

    tangent = tangents.linear

    def infer_shape(self, value: Value, *sizes: Value) -> Shape:
        return self.perform(np, value, *sizes).shape


@dataclass(frozen=True)
class Join(ShapedOp):
    """Concatenate tensors of one dtype."""

    axis: int
    fresh = True

    def infer_type(self, *parts: Variable) -> TensorType:
        if len({part.ndim for part in parts}) > 1:
            raise TypeError(
                "cannot join tensors of different ranks: "
                + ", ".join(f"{x} has {x.ndim}" for x in parts)
            )
        pattern = [any(column) for column in zip(*[part.broadcastable for part in parts])]
        pattern[self.axis] &= len(parts) == 1
        return TensorType(parts[0].dtype, pattern)

    def perform(self, xp: ArrayLibrary, *parts: Value) -> Value:
        return xp.concatenate(parts, self.axis)

    def grad(self, g: Variable, y: Variable, *parts: Variable) -> list[Variable]:
        gradients: list[Variable] = []
        start: Any = 0
        for part in parts:
            stop = start + lengths(part)[self.axis]
            gradients.append(g[(slice(None),) * self.axis + (slice(start, stop),)])
            start = stop
        return gradients

    tangent = tangents.linear

    def infer_shape(self, *parts: Value) -> Shape:
        first, axis = parts[0].shape, self.axis
        if len({part.shape[:axis] + part.shape[axis + 1 :] for part in parts}) > 1:
            raise ValueError(
                f"cannot join shapes {', '.join(str(part.shape) for part in parts)} along axis {axis}"
            )
        return (*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :])


def shape(x: TensorLike) -> Variable:
    """The lengths of the axes of `x`, as a vector of int64."""
    return ShapeOf()(x)


def lengths(x: Variable) -> list[Variable]:
    """The shape of `x`, as scalars."""
    whole = shape(x)
    return [
        constant(1, dtype="int64") if single else whole[axis]
        for axis, single in enumerate(x.broadcastable)
    ]


def patternbroadcast(x: TensorLike, broadcastable: Sequence[bool]) -> Variable:
    """`x`, with just these axes declared to have length 1. That is checked when it is computed."""
    x, pattern = as_variable(x), tuple(map(bool, broadcastable))
    return x if x.broadcastable == pattern else Rebroadcast(pattern)(x)


def shape_padleft(t: TensorLike, n_ones: int = 1) -> Variable:
    """`t` with axes of length 1 in front: (3,) becomes (1, 3)."""
    t = as_variable(t)
    return DimShuffle(("x",) * n_ones + tuple(range(t.ndim)))(t) if n_ones else t


def shape_padaxis(t: TensorLike, axis: int) -> Variable:
    """`t` with an axis of length 1 at `axis`: (2, 3) becomes (2, 1, 3) for axis 1."""
    t = as_variable(t)
    axis = normal_axis(axis, t.ndim + 1)
    return DimShuffle((*range(axis), "x", *range(axis, t.ndim)))(t)


def concatenate(tensor_list: Sequence[TensorLike], axis: int | Variable = 0) -> Variable:
    """The tensors end to end along `axis`. Shapes (2, 3) and (4, 3) give (6, 3) along axis 0."""
    if not isinstance(tensor_list, list | tuple):
        raise TypeError(f"concatenate takes a list of tensors, not {tensor_list}")
    if not tensor_list:
        raise ValueError("cannot join an empty list of tensors")
    parts = [as_variable(part) for part in tensor_list]
    if not all(part.ndim for part in parts):
        raise TypeError("cannot concatenate scalars; use T.stack")
    dtype = upcast(*{part.dtype for part in parts})
    parts = [cast(part, dtype) for part in parts]
    if is_symbolic(axis):
        return along_symbolic_axis(Join(1), parts, axis)
    return Join(normal_axis(axis, parts[0].ndim))(*parts)


def stack(*listed: Any, axis: int = 0, tensors: Sequence[TensorLike] | None = None) -> Variable:
    """`stack([a, b], axis)` joins tensors of one shape along a new axis.

    `stack(a, b)` is the older spelling.
    """
    if tensors is None:
        tensors = listed
        if listed and isinstance(listed[0], list | tuple):
            tensors = listed[0]
            axis = listed[1] if len(listed) > 1 else axis
    return concatenate([shape_padaxis(tensor, axis) for tensor in tensors], axis)


def require_shape(x: Variable, condition: TensorLike, message: str) -> Variable:
    """As `require`, for a condition on shapes alone. A plan checks it once, and not at each call."""
    first, *others = lengths(x)
    checked = Reshape()(x, require(first, condition, message), *others)
    return patternbroadcast(checked, x.broadcastable)


__getattr__ = moved_names(__name__)
