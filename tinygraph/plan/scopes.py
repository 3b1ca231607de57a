"""What loops and branches share: cutting an inner plan loose from the arrays around it."""

from collections.abc import Callable, Sequence

from tinygraph.graph.variable import Variable
from tinygraph.plan.arrays import Argument, Array, View, ordered

DEEPEST = 8  # loops and branches within each other; Python nests at most 20 blocks


class UnknownShape(Exception):
    """The shape of `node` depends on values, so only running it can tell."""

    def __init__(self, node: Variable) -> None:
        super().__init__(f"the shape of {node} depends on values")
        self.node = node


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
