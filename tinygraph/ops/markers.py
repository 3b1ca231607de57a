"""Ops that leave a value as it is, and speak only to the backward sweep. Compiling removes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tinygraph.graph.op import Op
from tinygraph.graph.variable import Variable
from tinygraph.ops.scalar import maximum, minimum, number


class Marker(Op):
    def infer_type(self, x: Variable, *others: Variable) -> Any:
        return x.type

    def perform(self, xp: Any, x: Any, *others: Any) -> Any:
        return x


@dataclass(frozen=True)
class ZeroGrad(Marker):
    def grad(self, g: Variable, y: Variable, x: Variable) -> list[None]:
        return [None]


@dataclass(frozen=True)
class DisconnectedGrad(Marker):
    data_inputs = 0


@dataclass(frozen=True)
class ClipGrad(Marker):
    low: float
    high: float

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        return [minimum(maximum(g, number(self.low, g)), number(self.high, g))]


@dataclass(frozen=True)
class ScaleGrad(Marker):
    factor: float

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        return [g * number(self.factor, g)]


@dataclass(frozen=True)
class Bypass(Marker):
    """Bypass()(g, *skipped) is a gradient that a stable formula carries past the nodes `skipped`.

    It no longer reads those nodes, so replacing one of them later could not have its effect, and is refused.
    """

    data_inputs = 1

    def grad(self, g: Variable, y: Variable, x: Variable, *skipped: Variable) -> Sequence[Variable]:
        return [self(g, *skipped)]
