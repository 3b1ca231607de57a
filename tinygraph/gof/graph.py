"""Walking a graph in Theano's order.

The order matters: libraries list a network's parameters by such a walk, and save them by position.
"""

from collections.abc import Collection, Iterable

from tinygraph.graph.variable import Apply, Constant, Variable
from tinygraph.ops.custom import Op

__all__ = ["Apply", "Constant", "Op", "Variable", "ancestors", "inputs"]


def ancestors(
    variable_list: Iterable[Variable], blockers: Collection[Variable] | None = None
) -> list[Variable]:
    """The variables and all that they depend on, without looking behind `blockers`.

    The walk is depth first. It starts from the last variable, and takes an op's inputs in order.
    """
    blocked = set(blockers or ())
    found: dict[Variable, None] = {}
    stack = list(variable_list)
    while stack:
        node = stack.pop()
        if node not in found:
            found[node] = None
            if node not in blocked:
                stack.extend(reversed(node.inputs))
    return list(found)


def inputs(
    variable_list: Iterable[Variable], blockers: Collection[Variable] | None = None
) -> list[Variable]:
    """The leaves that the variables depend on, in the order of `ancestors`."""
    return [node for node in ancestors(variable_list, blockers) if node.op is None]
