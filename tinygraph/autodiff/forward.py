"""The forward sweep: the chain rule, from the leaves to the outputs.

Move the inputs a little in some direction. A node's *tangent* is how fast its value then moves.
Each op turns its inputs' tangents into its own, so tangents travel with the values, and one sweep
gives J v for the Jacobian J of every output.

    for turn in sweep([y], {x: direction}):
        print(turn.node, turn.tangent)
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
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
from tinygraph.ops.broadcast import DimShuffle, Fill, spread
from tinygraph.ops.conv import Correlate, FilterGradient, ImageGradient
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter
from tinygraph.ops.linalg import BatchedDot, Dot
from tinygraph.ops.markers import Bypass
from tinygraph.ops.nnet import LogSoftmax, Softmax, softmax
from tinygraph.ops.scalar import cast, neg
from tinygraph.ops.shape import Alloc, Join, Rebroadcast, Reshape
from tinygraph.rewrite.engine import Rewrite, Rule, first_rewrite
from tinygraph.rewrite.stabilise import FOR_GRADIENTS

# A tangent is a variable, or None for zero. An op with several results has a dictionary of them,
# by position. A tangent rule gets a node and the tangents of its data inputs.
TangentRule = Callable[[Variable, Sequence[Any]], Any]

_LINEAR = (DimShuffle, Rebroadcast, Reshape, Alloc, Fill, Index, Scatter, Join)
_PRODUCTS = (Dot, BatchedDot, Correlate, ImageGradient, FilterGradient)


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
    tangent_rules: Mapping[type, TangentRule] | None = None,
) -> Iterator[Turn]:
    """Visit each node on a path from `seeds` to `outputs`, after its inputs.

    `seeds` gives the tangents to start from. `tangent_rules` has rules for further kinds of op.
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
                rule = (tangent_rules or {}).get(type(node.op), tangent_of)
                tangents[node] = _fitted(rule(node, incoming), node)
        yield Turn(node, incoming, tangents[node], stable.get(node))


def tangent_of(node: Variable, tangents: Sequence[Any]) -> Any:
    """The tangent of `node`, given those of its data inputs."""
    op, inputs = node.op, node.inputs
    if isinstance(node.type, TensorType) and not is_float(node.dtype):
        return None  # a step function
    if isinstance(op, Pick):
        return tangents[0].get(op.position)
    if hasattr(op, "tangent"):  # an op may bring a rule of its own
        return op.tangent(node, tangents)
    moving = [(place, tangent) for place, tangent in enumerate(tangents) if tangent is not None]

    if isinstance(op, Elemwise):
        # Both directions multiply by the same slope, so the rule for gradients serves.
        return total([op.grad(tangent, node, *inputs)[place] for place, tangent in moving])
    if isinstance(op, _PRODUCTS):  # (a b)' = a' b + a b'
        terms = [op(*inputs[:place], tangent, *inputs[place + 1 :]) for place, tangent in moving]
        return total(terms)
    if isinstance(op, _LINEAR) or getattr(op, "kind", None) in ("sum", "cumsum"):  # f(a)' = f(a')
        parts = [cast(tangent or zeros_like(x), node.dtype) for x, tangent in zip(inputs, tangents)]
        return op(*parts, *inputs[len(parts) :])
    if isinstance(op, Softmax):
        return node * (tangents[0] - (node * tangents[0]).sum(axis=1, keepdims=True))
    if isinstance(op, LogSoftmax):
        return tangents[0] - (softmax(inputs[0]) * tangents[0]).sum(axis=1, keepdims=True)
    return transposed_rule(node, tangents)


def transposed_rule(node: Variable, tangents: Sequence[Any]) -> Any:
    """J v for any op that has a gradient rule, such as a user's own.

    That rule gives g J, which is linear in g. So its own gradient for g, started from v, is J v.
    """
    several = isinstance(node.type, TupleType)
    if several:
        kinds = enumerate(node.type.items)
        results = {place: Pick(place)(node) for place, kind in kinds if holds_floats(kind)}
    else:
        results = {0: node}
    if not results:
        return None
    # The value of g does not matter, only its shape.
    g = {place: Fill()(constant(0, dtype=y.dtype), y) for place, y in results.items()}
    wanted = [tangent is not None for tangent in tangents]
    gradients = node.op.wanted_grads(g if several else g[0], node, wanted)

    seeds = {}
    for gradient, tangent in zip(gradients, tangents):
        if gradient is not None and tangent is not None:
            # A new node each, since a rule may give one variable as the gradient for two inputs.
            end = Rebroadcast(gradient.broadcastable)(gradient)
            seeds[end] = _fitted(tangent, end)
    found = {turn.node: turn.gradient for turn in backward.sweep(seeds, g.values())}
    if not several:
        return found.get(g[0])
    return {place: found.get(g[place]) for place in results}


def holds_floats(kind: Any) -> bool:
    """Whether a variable of this type can have a tangent."""
    return isinstance(kind, TensorType) and is_float(kind.dtype)


def zeros_like(x: Variable) -> Variable:
    """The tangent of something that does not move."""
    return Fill()(constant(0, dtype=x.dtype), x)


def total(terms: Sequence[Variable | None]) -> Variable | None:
    """The sum of the terms that are not zero."""
    present = [term for term in terms if term is not None]
    return reduce(_plus, present) if present else None


def _plus(a: Variable, b: Variable) -> Variable:
    return a - b.inputs[0] if b.op is neg else a + b


def _fitted(tangent: Any, node: Variable) -> Any:
    """A tangent has its node's type. In x + b, the tangent of b is repeated as b is."""
    if not isinstance(tangent, Variable):
        return tangent
    tangent = cast(tangent, node.dtype)
    return tangent if tangent.broadcastable == node.broadcastable else spread(tangent, node)


def skipped(stabilised: Rewrite) -> list[Variable]:
    """The nodes of the written formula that the stable one does without."""

    # The rewrite's own nodes are few. Stop at the first that are older, or the walk would be long.
    def inputs_if_new(node: Variable) -> Sequence[Variable]:
        return node.inputs if node.origin.source is stabilised.before else ()

    kept = set(toposort([stabilised.after], inputs_if_new))
    written = toposort(data_inputs(stabilised.before), data_inputs, stop=kept)
    return [node for node in written if node not in kept and node.op is not None]
