"""Apply rules from the leaves up until none applies, merging equal nodes on the way.

A rule is a function from a node to a better node, or to None. Its docstring is the identity that it uses.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from tinygraph.graph.origin import derived_from
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops.scalar import cast
from tinygraph.ops.shape import patternbroadcast, shape_padleft

Rule = Callable[[Variable], Variable | None]


class Rewrite(NamedTuple):
    """One use of a rule."""

    rule: Rule
    before: Variable
    after: Variable


def first_rewrite(node: Variable, rules: Sequence[Rule]) -> Rewrite | None:
    """What the first rule that applies makes of `node`, given the type of `node`."""
    if node.op is not None:
        for rule in rules:
            with derived_from(node, rule.__name__):
                if (better := rule(node)) is not None:
                    return Rewrite(rule, node, typed_like(better, node))
    return None


def typed_like(x: Variable, model: Variable) -> Variable:
    """`x` with the dtype, the number of axes and the pattern of `model`."""
    if not isinstance(model.type, TensorType):
        return x
    x = shape_padleft(cast(x, model.dtype), model.ndim - x.ndim)
    return patternbroadcast(x, model.broadcastable)


def rewrite(
    outputs: Sequence[Variable], rules: Sequence[Rule], log: list[Rewrite] | None = None
) -> list[Variable]:
    """`outputs` once no rule applies to any of their nodes. `log` is told of each rewrite."""
    final: dict[Variable, Variable] = {}  # what has taken each node's place
    # By identity: the node that stands for all its equals.
    first_with: dict[Hashable, Variable] = {}
    # A rule's result is rewritten in turn, before it takes the node's place.
    awaiting: dict[Variable, Rewrite] = {}
    stack = toposort(outputs)[::-1]
    while stack:
        node = stack.pop()
        if node in final:
            continue
        if node in awaiting:
            final[node] = final[awaiting[node].before] = final[awaiting[node].after]
        elif any(x not in final for x in node.inputs):
            stack += [node, *[x for x in node.inputs if x not in final]]  # come back after those
        else:
            rebuilt = node.with_inputs([final[x] for x in node.inputs])
            rebuilt = first_with.setdefault(_identity(rebuilt), rebuilt)
            found = None if rebuilt in final else first_rewrite(rebuilt, rules)
            if found is not None:
                awaiting[node] = found
                stack += [node, found.after]
                if log is not None:
                    log.append(found)
            else:
                final[node] = final.setdefault(rebuilt, rebuilt)
    return [final[output] for output in outputs]


def _identity(node: Variable) -> Hashable:
    """What two nodes have in common if they are sure to have the same value."""
    if isinstance(node, Constant) and getattr(node.data, "size", 65) <= 64:
        return node.type, node.data.shape, node.data.tobytes()
    return node if node.op is None else (node.op, node.inputs)
