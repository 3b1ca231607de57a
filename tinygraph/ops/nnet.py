"""Softmax and its logarithm, along the rows of a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinygraph.graph.op import ArrayLibrary, Shape, ShapedOp, Value
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable


class RowWise(ShapedOp):
    """An op that works on each row of a matrix by itself, and keeps the shape."""

    fresh = True

    def infer_type(self, x: Variable) -> TensorType:
        return x.type

    def shifted(self, x: Value) -> Value:
        """Taking away a row's largest element changes no result, and keeps exp from overflowing."""
        return x - x.max(axis=1, keepdims=True) if x.size else x

    def infer_shape(self, x: Value) -> Shape:
        return x.shape

    def __str__(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True)
class Softmax(RowWise):
    """`exp(x) / sum(exp(x))` in each row: (n, k) -> (n, k)."""

    def perform(self, xp: ArrayLibrary, x: Value) -> Value:
        powers = xp.exp(self.shifted(x))
        return powers / powers.sum(axis=1, keepdims=True)

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        return [y * (g - (g * y).sum(axis=1, keepdims=True))]

    def tangent(self, y: Variable, tangents: Sequence[Variable]) -> Variable:
        (change,) = tangents
        return y * (change - (y * change).sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class LogSoftmax(RowWise):
    """`x - log(sum(exp(x)))` in each row, which stays finite where softmax rounds to 0."""

    def perform(self, xp: ArrayLibrary, x: Value) -> Value:
        shifted = self.shifted(x)
        return shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        return [g - softmax(x) * g.sum(axis=1, keepdims=True)]

    def tangent(self, y: Variable, tangents: Sequence[Variable]) -> Variable:
        (x,), (change,) = y.inputs, tangents
        return change - (softmax(x) * change).sum(axis=1, keepdims=True)


softmax, logsoftmax = Softmax(), LogSoftmax()
