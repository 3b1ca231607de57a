"""What loops and branches both need: a scope of their own, cut loose from the arrays around it."""

from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

from tinygraph.graph.variable import Variable
from tinygraph.plan.arrays import Argument, Array, View, ordered
from tinygraph.plan.build import Builder

DEEPEST = 8  # loops and branches within each other; Python nests at most 20 blocks


class UnknownShape(Exception):
    """The shape of `node` depends on values, so only running it can tell."""

    def __init__(self, node: Variable) -> None:
        super().__init__(f"the shape of {node} depends on values")
        self.node = node


class FailsIfItRuns(Exception):
    """What a loop's body needs cannot be computed at these shapes, but the loop may not run."""


class Scope(Builder):
    """Where one graph is lowered: a function's, a loop's body, or a side of a branch."""

    def __init__(self, given: Mapping[Variable, View], outer: Self | None = None) -> None:
        super().__init__()
        # The views that a branch may use, since they are computed whichever way it goes.
        self.certain: ChainMap[Variable, Any] = outer.certain.new_child() if outer else ChainMap()
        for x, view in given.items():
            self.certain[x] = view if view.size else self.number(0, view.dtype, view.shape)
        self.depth: int = outer.depth + 1 if outer else 0
        self.advanced: Collection[Variable] = ()  # the draws that may move their generator itself
        self.draws: list[View] = []
        self.stream_draws: dict[Array, Array] = {}  # a loop's MRG streams, and what each gives

    def inner(self, given: Mapping[Variable, View]) -> Self:
        return type(self)(given, self)

    def lower(self, roots: Sequence[Variable]) -> list[View]:
        """A view for each root. `Lowering` in lower.py has the rule for each op."""
        raise NotImplementedError


class Closure:
    """The outer arrays that inner plans read, and the argument that stands for each inside."""

    def __init__(self, is_inside: Callable[[Array], bool]) -> None:
        self.is_inside = is_inside
        self.arguments: dict[Array, Array] = {}

    def close(self, roots: Sequence[View]) -> list[View]:
        """`roots`, after making them and the inner arrays read arguments in place of outer ones."""
        for array in ordered([view.base for view in roots], self.is_inside):
            array.operands = tuple(map(self._from_inside, array.operands))
        return [self._from_inside(view) for view in roots]

    def _from_inside(self, view: View) -> View:
        outer = view.base
        if view.is_known or self.is_inside(outer):
            return view
        if outer not in self.arguments:
            self.arguments[outer] = Array(Argument(), (), outer.shape, outer.dtype, outer.name)
        return view.on(self.arguments[outer].view)
