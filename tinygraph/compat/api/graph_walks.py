"""Walking a graph in Theano's order.

The order matters: libraries list a network's parameters by such a walk, and save them by position.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.variable import Apply, Constant, Variable

__all__ = [
    "ancestors",
    "equal_computations",
    "inputs",
    "io_toposort",
    "is_same_graph",
    "list_of_nodes",
    "ops",
    "orphans",
    "variables",
]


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


def variables(i: Collection[Variable], o: Iterable[Variable]) -> list[Variable]:
    """The variables from the inputs `i` to the outputs `o`."""
    return ancestors(o, blockers=i)


def orphans(i: Collection[Variable], o: Iterable[Variable]) -> list[Variable]:
    """The leaves that the outputs `o` need besides the inputs `i`."""
    return [node for node in inputs(o, blockers=i) if node not in i]


def io_toposort(inputs: Collection[Variable], outputs: Iterable[Variable]) -> list[Apply]:
    """The ops from `inputs` to `outputs`, each after those that it needs."""
    given = set(inputs)
    nodes = toposort(list(outputs)[::-1], lambda node: node.inputs[::-1], stop=given)
    return [node.owner for node in nodes if node.owner and node not in given]


def list_of_nodes(inputs: Collection[Variable], outputs: Iterable[Variable]) -> list[Apply]:
    """The ops from `inputs` to `outputs`, in the order of `ancestors`."""
    return [node.owner for node in ancestors(outputs, inputs) if node.owner and node not in inputs]


def ops(i: Collection[Variable], o: Iterable[Variable]) -> set[Apply]:
    """The ops from the inputs `i` to the outputs `o`."""
    return set(list_of_nodes(i, o))


def equal_computations(
    xs: Sequence[Variable],
    ys: Sequence[Variable],
    in_xs: Sequence[Variable] | None = None,
    in_ys: Sequence[Variable] | None = None,
) -> bool:
    """Whether the two lists hold the same formulas, taking each of `in_xs` for that of `in_ys`."""
    in_xs, in_ys = in_xs or [], in_ys or []
    if len(xs) != len(ys) or [x.type for x in in_xs] != [y.type for y in in_ys]:
        return False
    seen, waiting = set(zip(in_xs, in_ys)), list(zip(xs, ys))
    while waiting:
        x, y = waiting.pop()
        if x is y or (x, y) in seen:
            continue
        seen.add((x, y))
        if isinstance(x, Constant) and isinstance(y, Constant):
            is_equal = np.array_equal(x.data, y.data, equal_nan=True)
        else:
            is_equal = x.op is not None and x.op == y.op and len(x.inputs) == len(y.inputs)
        if not is_equal or x.type != y.type:
            return False
        waiting += zip(x.inputs, y.inputs)
    return True


def is_same_graph(var1: Variable, var2: Variable, givens: Any = None) -> bool:
    """Whether the two are the same formula, once `givens` are replaced."""
    first, second = substitute([var1, var2], dict(givens or {}))
    return equal_computations([first], [second])


def map_variables(
    replacer: Callable[[Variable], Variable],
    graphs: Sequence[Variable],
    additional_inputs: Sequence[Variable] = (),
) -> list[Variable]:
    """`graphs` with each node, from the leaves up, replaced by what `replacer` gives for it.

    A loop counts as one node: its body is left as it is.
    """
    new: dict[Variable, Variable] = {}
    for node in toposort(graphs):
        rebuilt = node.with_inputs([new[x] for x in node.inputs])
        if rebuilt is not node:
            rebuilt.tag = node.tag
        new[node] = replacer(rebuilt)
    return [new[x] for x in graphs]
