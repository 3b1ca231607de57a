"""The forward sweep: the chain rule, from the leaves to the outputs.

Move the inputs a little in some direction. A node's *tangent* is how fast its value then moves.
Each op turns its inputs' tangents into its own, so tangents travel with the values, and one sweep
gives J v for the Jacobian J of every output.

    for turn in sweep([y], {x: direction}):
        print(turn.node, turn.tangent)
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from tinygraph.autodiff import backward
from tinygraph.autodiff.chain_rule import data_inputs
from tinygraph.graph.leaves import constant
from tinygraph.graph.op import Pick
from tinygraph.graph.origin import derived_from
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, TupleType, is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import Fill, spread
from tinygraph.ops.external import with_own_class
from tinygraph.ops.markers import Bypass
from tinygraph.ops.scalar import cast, neg
from tinygraph.ops.shape import Rebroadcast
from tinygraph.rewrite.engine import Rewrite, Rule, first_rewrite
from tinygraph.rewrite.stabilise import FOR_GRADIENTS

# A tangent is a variable, or None for zero. An op with several results has a dictionary of them,
# by position.


class Turn(NamedTuple):
    """One node's turn."""

    node: Variable
    incoming: Sequence[Any]  # the tangents of its data inputs
    tangent: Any
    stabilised: Rewrite | None  # the stable formula that was differentiated in its place


def sweep(
    outputs: Sequence[Variable],
    seeds: Mapping[Variable, Variable],
    rules: Sequence[Rule] = FOR_GRADIENTS,
) -> Iterator[Turn]:
    """Visit each node on a path from `seeds` to `outputs`, after its inputs.

    `seeds` gives the tangents to start from.
    """
    stable: dict[Variable, Rewrite] = {}

    def differentiated_inputs(node: Variable) -> Sequence[Variable]:
        found = first_rewrite(node, rules)
        if found is None or not seeds.keys().isdisjoint(skipped(found)):
            return data_inputs(node)
        stable[node] = found
        return [found.after]

    tangents: dict[Variable, Any] = {}  # of the nodes that depend on the seeds
    for node in toposort(outputs, differentiated_inputs, stop=seeds):
        if node in seeds:
            tangents[node] = seeds[node]
            yield Turn(node, [], seeds[node], None)
            continue
        inputs = [stable[node].after] if node in stable else data_inputs(node)
        if tangents.keys().isdisjoint(inputs):
            continue
        incoming = [tangents.get(x) for x in inputs]
        with derived_from(node, "tangent"):
            if all(tangent is None for tangent in incoming):
                tangents[node] = None
            elif node in stable:
                tangents[node] = Bypass()(incoming[0], *skipped(stable[node]))
            else:
                tangents[node] = _fitted(tangent_of(node, incoming), node)
        yield Turn(node, incoming, tangents[node], stable.get(node))


def tangent_of(node: Variable, tangents: Sequence[Any]) -> Any:
    """The tangent of `node`, given those of its data inputs."""
    if isinstance(node.type, TensorType) and not is_float(node.dtype):
        return None  # a step function
    tangent = node.op.tangent(node, tangents)
    if tangent is NotImplemented:
        return transposed_rule(node, tangents)
    return total(tangent) if isinstance(tangent, list) else tangent


def transposed_rule(node: Variable, tangents: Sequence[Any]) -> Any:
    """J v for any op that has a gradient rule, such as a user's own.

    That rule gives g J, which is linear in g. So its own gradient for g, started from v, is J v.
    """
    several = isinstance(node.type, TupleType)
    if isinstance(node.type, TupleType):
        kinds = enumerate(node.type.items)
        floats = [place for place, kind in kinds if is_float(getattr(kind, "dtype", ""))]
        results = {place: Pick(place)(node) for place in floats}
    else:
        results = {0: node}
    if not results:
        return None
    # The value of g does not matter, only its shape.
    g = {place: zeros_like(y) for place, y in results.items()}
    wanted = [tangent is not None for tangent in tangents]
    gradients = node.op.wanted_grads(g if several else g[0], node, wanted)

    seeds = {}
    for gradient, tangent in zip(gradients, tangents):
        if gradient is not None and tangent is not None:
            # A new node each, since a rule may give one variable as the gradient for two inputs.
            end = new_node_for(gradient)
            seeds[end] = _fitted(tangent, end)
    found = {turn.node: turn.gradient for turn in backward.sweep(seeds, g.values())}
    if not several:
        return found.get(g[0])
    return {place: found.get(g[place]) for place in results}


def new_node_for(x: Variable) -> Variable:
    """A node with the value of x, which nothing else uses."""
    if isinstance(x.type, TensorType):
        return Rebroadcast(x.broadcastable)(x)
    return x * 1  # a sparse matrix


def holds_floats(kind: Any) -> bool:
    """Whether a variable of this type can have a tangent."""
    return isinstance(kind, TensorType) and is_float(kind.dtype)


def zeros_like(x: Variable) -> Variable:
    """The tangent of something that does not move."""
    if not isinstance(x.type, TensorType):
        return with_own_class(x).zeros_like()  # a sparse matrix
    return Fill()(constant(0, dtype=x.dtype), x)


def total(terms: Sequence[Variable | None]) -> Variable | None:
    """The sum of the terms that are not zero."""
    present = [term for term in terms if term is not None]
    return reduce(_plus, present) if present else None


def _plus(a: Variable, b: Variable) -> Variable:
    return a - b.inputs[0] if b.op is neg else a + b


def _fitted(tangent: Any, node: Variable) -> Any:
    """A tangent has its node's type. In x + b, the tangent of b is repeated as b is."""
    if not isinstance(tangent, Variable) or not isinstance(node.type, TensorType):
        return tangent
    tangent = cast(tangent, node.dtype)
    return tangent if tangent.broadcastable == node.broadcastable else spread(tangent, node)


def skipped(stabilised: Rewrite) -> list[Variable]:
    """The nodes of the written formula that the stable one does without."""

    # The rewrite's own nodes are few. Stop at the first that are older, or the walk would be long.
    def inputs_if_new(node: Variable) -> Sequence[Variable]:
        return data_inputs(node) if node.origin.source is stabilised.before else ()

    kept = set(toposort([stabilised.after], inputs_if_new))
    written = toposort(data_inputs(stabilised.before), data_inputs, stop=kept)
    return [node for node in written if node not in kept and node.op is not None]
