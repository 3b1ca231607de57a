"""Ops that count or find positions. No gradient passes through them, so other ops are composed from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinygraph.graph.op import ArrayLibrary, Op, Shape, ShapedOp, Value
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable


@dataclass(frozen=True)
class ARange(Op):
    """ARange(dtype)(start, stop, step)"""

    dtype: str
    fresh = True

    def infer_type(self, *bounds: Variable) -> TensorType:
        for bound in bounds:
            if bound.ndim:
                raise TypeError(f"arange takes scalars, but {bound} is {bound.type}")
        return TensorType(self.dtype, [False])

    def perform(self, xp: ArrayLibrary, start: Value, stop: Value, step: Value) -> Value:
        self.infer_shape(start, stop, step)
        return xp.arange(start.item(), stop.item(), step.item(), dtype=self.dtype)

    def grad(
        self, g: Variable, y: Variable, start: Variable, stop: Variable, step: Variable
    ) -> list:
        return [g, None, g * self(0, y.shape[0], 1)]  # element i is start + i * step

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable]:
        return inputs

    def infer_shape(self, start: Value, stop: Value, step: Value) -> Shape:
        if step == 0:
            raise ValueError("the step of arange is 0")
        return (max(0, math.ceil((stop.item() - start.item()) / step.item())),)


@dataclass(frozen=True)
class ArgSort(ShapedOp):
    """The indices that would sort a tensor along `axis`."""

    axis: int
    fresh = True

    def infer_type(self, x: Variable) -> TensorType:
        return TensorType("int64", x.broadcastable)

    def perform(self, xp: ArrayLibrary, x: Value) -> Value:
        return xp.argsort(x, self.axis, kind="stable")

    def infer_shape(self, x: Value) -> Shape:
        return x.shape


@dataclass(frozen=True)
class Nonzero(Op):
    """The positions of the elements that are not 0, with a row for each axis."""

    fresh = True

    def infer_type(self, x: Variable) -> TensorType:
        if not x.ndim:
            raise ValueError(f"nonzero needs at least one dimension, but {x} is a scalar")
        return TensorType("int64", [False, False])

    def perform(self, xp: ArrayLibrary, x: Value) -> Value:
        return xp.stack(xp.nonzero(x))


@dataclass(frozen=True)
class RepeatedRange(Op):
    """RepeatedRange()(n, counts) holds each of 0, 1, ..., n - 1 as often as `counts` says."""

    data_inputs = 0
    fresh = True

    def infer_type(self, n: Variable, counts: Variable) -> TensorType:
        return TensorType("int64", [False])

    def perform(self, xp: ArrayLibrary, n: Value, counts: Value) -> Value:
        return xp.arange(int(n)).repeat(counts.tolist())

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable]:
        return inputs

    def infer_shape(self, n: Value, counts: Value) -> Shape:
        if (counts < 0).any():
            raise ValueError("repeat cannot take a negative count")
        return (int(np.broadcast_to(counts, int(n)).sum()),)
