"""Ops that leave a value as it is, and speak only to the backward sweep. Compiling removes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tinygraph.graph.op import Op, unpack
from tinygraph.graph.types import TupleType
from tinygraph.graph.variable import Variable
from tinygraph.ops.external import checked_gradients
from tinygraph.ops.scalar import maximum, minimum, number


class Marker(Op):
    """An op whose value is its first input."""

    def infer_type(self, x: Variable, *others: Variable) -> Any:
        return x.type

    def perform(self, xp: Any, x: Any, *others: Any) -> Any:
        return x


@dataclass(frozen=True)
class ZeroGrad(Marker):
    """Passes back a gradient of zero."""

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[None]:
        return [None]


@dataclass(frozen=True)
class DisconnectedGrad(Marker):
    """Ends the sweep, as a leaf does."""

    data_inputs = 0


@dataclass(frozen=True)
class UndefinedGrad(Marker):
    """Makes it an error to ask for a gradient through here."""


@dataclass(frozen=True)
class ClipGrad(Marker):
    """Holds each element of the gradient within bounds."""

    low: float
    high: float

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        return [minimum(maximum(g, number(self.low, g)), number(self.high, g))]


@dataclass(frozen=True)
class ScaleGrad(Marker):
    """Multiplies the gradient."""

    factor: float

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        return [g * number(self.factor, g)]


@dataclass(frozen=True)
class Bypass(Marker):
    """Bypass()(g, *skipped) is a gradient that a stable formula carries past the nodes `skipped`.

    It no longer reads those nodes, so replacing one of them later could not have its effect, and
    is refused.
    """

    data_inputs = 1

    def grad(self, g: Variable, y: Variable, x: Variable, *skipped: Variable) -> Sequence[Variable]:
        return [self(g, *skipped)]


@dataclass(frozen=True, eq=False)
class OwnGrad(Op):
    """OwnGrad(n, rule)(*results, *arguments) gives the n `results` of a formula of `arguments`.

    The sweep asks `rule(arguments, results, gradients)` in place of the formula.
    """

    count: int
    rule: Callable[..., Sequence[Any]]

    def infer_type(self, *inputs: Variable) -> TupleType:
        return TupleType(tuple(x.type for x in inputs[: self.count]))

    def perform(self, xp: Any, *values: Any) -> tuple:
        return values[: self.count]

    def wanted_grads(self, g: Any, y: Variable, wanted: Sequence[bool]) -> Sequence[Any]:
        results, arguments = unpack(y), list(y.inputs[self.count :])
        gradients = [g[k] if k in g else result.zeros_like() for k, result in enumerate(results)]
        found = checked_gradients(self.rule(arguments, results, gradients), y, wanted[self.count :])
        return [*[None] * self.count, *found]

    def __str__(self) -> str:
        return "OpFromGraph"
