"""A condition that is checked each time a function runs.

x = require(x, x.min() >= 0, "x cannot be negative")
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import ArrayLibrary, Op, Shape, Value
from tinygraph.graph.variable import TensorLike, Variable


@dataclass(frozen=True)
class Require(Op):
    """Require(message, error)(x, condition) is x, unless an element of the condition is false."""

    message: str
    error: type[Exception]

    data_inputs = 1

    def infer_type(self, x: Variable, condition: Variable) -> Any:
        return x.type

    def perform(self, xp: ArrayLibrary, x: Value, condition: Value) -> Value:
        if not xp.download(condition)[0].all():
            raise self.error(self.message)
        return x

    def grad(self, g: Variable, y: Variable, x: Variable, condition: Variable) -> list[Variable]:
        return [g]

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable]:
        return ()

    def infer_shape(self, x: Value, condition: Value) -> Shape:
        return x.shape

    def __str__(self) -> str:
        return "require"


def require(
    x: TensorLike, condition: TensorLike, message: str, error: type[Exception] = ValueError
) -> Variable:
    """`x`, but computing it raises `error(message)` unless all of `condition` is true."""
    return Require(message, error)(as_variable(x), condition)
