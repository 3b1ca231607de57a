"""Ops that combine the elements along axes."""

import math
from dataclasses import dataclass

from tinygraph.graph.op import ArrayLibrary, Shape, ShapedOp, Value
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import DimShuffle, spread
from tinygraph.ops.scalar import eq, switch
from tinygraph.ops.tangents import Tangents, linear


def restore_axes(reduced: Variable, axes: tuple[int, ...]) -> Variable:
    """Put the reduced axes back, with length 1."""
    remaining = iter(range(reduced.ndim))
    order = tuple(
        "x" if axis in axes else next(remaining) for axis in range(reduced.ndim + len(axes))
    )
    return DimShuffle(order)(reduced) if axes else reduced


def _without(items: tuple, axes: tuple[int, ...]) -> tuple:
    return tuple(item for axis, item in enumerate(items) if axis not in axes)


@dataclass(frozen=True)
class Reduce(ShapedOp):
    """`kind` is sum, prod, max, min or argmax.

    `axes` are in rising order. argmax counts through them as if they were one.
    """

    kind: str
    axes: tuple[int, ...]
    dtype: str
    accumulator: str | None = None  # the dtype in which a sum or a product is formed

    fresh = True

    def infer_type(self, x: Variable) -> TensorType:
        return TensorType(self.dtype, _without(x.broadcastable, self.axes))

    def perform(self, xp: ArrayLibrary, x: Value) -> Value:
        shape = self.infer_shape(x)
        if self.kind == "argmax":
            other_axes = _without(tuple(range(x.ndim)), self.axes)
            count = math.prod(x.shape[axis] for axis in self.axes)
            result = x.transpose(other_axes + self.axes).reshape(*shape, count).argmax(-1)
        elif self.accumulator:
            result = getattr(x, self.kind)(axis=self.axes, dtype=self.accumulator)
        else:
            result = getattr(x, self.kind)(axis=self.axes)
        return result.astype(self.dtype, copy=False)

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        if self.kind == "sum":
            return [spread(restore_axes(g, self.axes) if g.ndim else g, x)]
        g = restore_axes(g, self.axes)
        if self.kind == "prod":
            return [self._gradient_of_product(g, x)]
        return [g * eq(x, restore_axes(y, self.axes))]  # every tied element gets the whole gradient

    def tangent(self, y: Variable, tangents: Tangents) -> Variable:
        return linear(self, y, tangents) if self.kind == "sum" else super().tangent(y, tangents)

    def _gradient_of_product(self, g: Variable, x: Variable) -> Variable:
        """An element's slope is the product of the others. y / x would fail where x is 0."""
        is_zero = eq(x, 0)
        nonzero, zeros = switch(is_zero, 1, x), switch(is_zero, x, 0)
        other_nonzeros = restore_axes(self(nonzero), self.axes) / nonzero
        other_zeros = is_zero.sum(self.axes, keepdims=True) - is_zero  # how many there are
        # A second derivative needs the slope of a lone zero, so it cannot become the constant 0.
        lone_zero = switch(eq(other_zeros, 1), zeros.sum(self.axes, keepdims=True) - zeros, 0)
        return g * switch(other_zeros, lone_zero, 1) * other_nonzeros

    def infer_shape(self, x: Value) -> Shape:
        if not self.accumulator and any(x.shape[axis] == 0 for axis in self.axes):
            raise ValueError(
                f"{self.kind} of no elements: the shape is {x.shape} and the axes are {self.axes}"
            )
        return _without(x.shape, self.axes)

    def __str__(self) -> str:
        return f"{self.kind}{{axis={list(self.axes)}}}"


@dataclass(frozen=True)
class Peak(Reduce):
    """A max that the user did not write, and that so must not fail. Of no elements it is 0."""

    def perform(self, xp: ArrayLibrary, x: Value) -> Value:
        return super().perform(xp, x) if x.size else xp.zeros(self.infer_shape(x), self.dtype)

    def infer_shape(self, x: Value) -> Shape:
        return _without(x.shape, self.axes)


def sum_over(x: Variable, axes: tuple[int, ...]) -> Variable:
    """The sum of floats, formed in float64."""
    return Reduce("sum", axes, x.dtype, "float64")(x) if axes else x


@dataclass(frozen=True)
class Cumulative(ShapedOp):
    """`kind` is cumsum or cumprod."""

    kind: str
    axis: int

    fresh = True

    def infer_type(self, x: Variable) -> TensorType:
        return x.type

    def perform(self, xp: ArrayLibrary, x: Value) -> Value:
        return getattr(x, self.kind)(axis=self.axis, dtype=x.dtype)

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        if self.kind == "cumsum":
            return [self._sum_to_the_end(g)]
        # An element is a factor of every later product, so dividing by it gives their slopes.
        zero = eq(x, 0)
        gradient = self._sum_to_the_end(g * y) / switch(zero, 1, x)
        # A zero cannot be divided out, so multiply again without it. Behind two zeros, the first
        # and second derivatives are 0.
        zeros_so_far = zero.astype("int64").cumsum(self.axis)
        for count in (1, 2):
            this_zero = zero & eq(zeros_so_far, count)
            without = self(switch(this_zero, 1, x))
            gradient = switch(this_zero, self._sum_to_the_end(g * without), gradient)
        return [gradient]

    def tangent(self, y: Variable, tangents: Tangents) -> Variable:
        return linear(self, y, tangents) if self.kind == "cumsum" else super().tangent(y, tangents)

    def _sum_to_the_end(self, terms: Variable) -> Variable:
        """For each element, its sum with all that follow it."""
        backwards = (slice(None),) * self.axis + (slice(None, None, -1),)
        return Cumulative("cumsum", self.axis)(terms[backwards])[backwards]

    def infer_shape(self, x: Value) -> Shape:
        return x.shape
