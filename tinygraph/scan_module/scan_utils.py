"""Theano's helpers for comparing and rebuilding graphs, which it kept beside `scan`."""

from collections.abc import Callable, Sequence

from tinygraph.compile.cloning import clone
from tinygraph.gof.graph import equal_computations
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.loops import until

__all__ = ["clone", "equal_computations", "map_variables", "until"]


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
