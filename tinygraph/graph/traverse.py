"""Walking and copying graphs. Nothing here recurses, so a graph may be of any depth."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from operator import attrgetter

from tinygraph.graph.variable import Variable


def toposort(
    outputs: Iterable[Variable],
    inputs_of: Callable[[Variable], Sequence[Variable]] = attrgetter("inputs"),
    stop: Container[Variable] = (),
) -> list[Variable]:
    """`outputs` and all that they depend on, each after its inputs. Nodes in `stop` are treated as leaves."""
    order, seen = [], set()
    stack = [(node, False) for node in reversed(list(outputs))]
    while stack:
        node, inputs_done = stack.pop()
        if inputs_done:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if node not in stop:
                stack.extend((x, False) for x in reversed(inputs_of(node)) if x not in seen)
    return order


def leaves(outputs: Iterable[Variable]) -> list[Variable]:
    """The inputs, constants and shared variables that `outputs` depend on."""
    return [node for node in toposort(outputs) if node.op is None]


def count_uses(outputs: Sequence[Variable]) -> Counter[Variable]:
    """How often each node is an input of another, or an output."""
    return Counter([*outputs, *(x for node in toposort(outputs) for x in node.inputs)])


def substitute(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[Variable]:
    """`outputs` with all `replacements` made at once. Whatever they do not reach is shared, not copied."""
    new = dict(replacements)
    for node in toposort(outputs, stop=replacements):
        if node not in new:
            new[node] = node.with_inputs([new[x] for x in node.inputs])
    return [new[output] for output in outputs]
