"""Walking and copying graphs.

A graph may be far deeper than Python's call stack, so nothing here recurses. Gradients, rewrites,
printing and pickling are all plain loops over the list that `toposort` returns.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import TypeVar

from tinygraph.graph.variable import Variable

Node = TypeVar("Node")  # nearly always a Variable


def toposort(
    outputs: Iterable[Node],
    inputs_of: Callable[[Node], Sequence[Node]] = attrgetter("inputs"),
    stop: Container[Node] = (),
) -> list[Node]:
    """`outputs` and all that they depend on, each after its inputs.

    The nodes in `stop` are treated as leaves.

    >>> x = T.dscalar("x")
    >>> toposort([x * T.sin(x)])
    [x, sin(x), x*sin(x)]
    """
    order = []
    seen = set()
    # A node comes off the stack twice: first to put its inputs above it, and again once they are
    # all in the order.
    stack = [(node, False) for node in reversed(list(outputs))]
    while stack:
        node, inputs_done = stack.pop()
        if inputs_done:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if node not in stop:
                for x in reversed(inputs_of(node)):
                    if x not in seen:
                        stack.append((x, False))
    return order


def leaves(outputs: Iterable[Variable]) -> list[Variable]:
    """The inputs, constants and shared variables that `outputs` depend on."""
    return [node for node in toposort(outputs) if node.op is None]


def count_uses(outputs: Sequence[Variable]) -> Counter[Variable]:
    """How often each node is an input of another, or an output."""
    uses = list(outputs)
    for node in toposort(outputs):
        uses += node.inputs
    return Counter(uses)


def substitute(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[Variable]:
    """`outputs` with all `replacements` made at once.

    Only the nodes that depend on a replaced one are copied. The old graph is left as it is.
    """
    new = dict(replacements)
    for node in toposort(outputs, stop=replacements):
        if node not in new:
            new[node] = node.with_inputs([new[x] for x in node.inputs])
    return [new[output] for output in outputs]
