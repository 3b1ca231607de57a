"""The backward sweep: the chain rule, from the cost back to the leaves.

Each node adds up what its users sent it, and its op turns that sum into a gradient for each input. All of it is
ordinary graph, so it can be differentiated again.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from tinygraph.graph.origin import derived_from
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.markers import Bypass
from tinygraph.ops.reduce import restore_axes, sum_over
from tinygraph.ops.scalar import add, cast, is_cast, switch
from tinygraph.ops.shape import spread
from tinygraph.rewrite.engine import Rewrite, Rule, first_rewrite
from tinygraph.rewrite.patterns import is_number
from tinygraph.rewrite.stabilise import FOR_GRADIENTS


class Share(NamedTuple):
    """What `sender` adds to the gradient of `receiver`."""

    sender: Variable | None  # None for a gradient that the sweep starts from
    receiver: Variable
    raw: Any  # as the op's rule gave it; None for zero
    gradient: Any  # summed back to the receiver's shape


class Step(NamedTuple):
    """One node's turn."""

    node: Variable
    received: list[Share]
    gradient: Any  # the sum of what it received; None for zero
    sent: list[Share]
    stabilised: Rewrite | None  # the stable formula that was differentiated in its place


def data_inputs(node: Variable) -> Sequence[Variable]:
    return node.inputs[: node.op.data_inputs] if node.op is not None else ()


def sweep(
    seeds: Mapping[Variable, Variable],
    wrt: Collection[Variable],
    constants: Collection[Variable] = (),
    rules: Sequence[Rule] = FOR_GRADIENTS,
    known: Collection[Variable] = (),
) -> Iterator[Step]:
    """Visit each node on a path from `seeds` back to `wrt`, after all its users.

    Nothing flows through `constants`. For a node in `known` the seed is the whole gradient, whatever its users send.
    """
    wrt, constants = set(wrt), set(constants)
    named = {*seeds, *wrt, *constants}
    depends: dict[Variable, bool] = {}  # whether a node's value depends on wrt

    def newly_reached(roots: Collection[Variable]) -> list[Variable]:
        nodes = [node for node in toposort(roots, stop=depends) if node not in depends]
        for node in nodes:
            depends[node] = (
                node in wrt or node not in constants and any(depends[x] for x in data_inputs(node))
            )
        return nodes

    waiting = newly_reached(seeds)
    received = {node: [Share(None, node, g, g)] for node, g in seeds.items()}
    while waiting:
        node = waiting.pop()
        if node not in received or not depends[node]:
            continue
        sent: list[Share] = []
        stabilised = None
        with derived_from(node, "gradient"):
            g = _total([share.gradient for share in received[node]])
            if node not in constants and any(depends[x] for x in data_inputs(node)):
                g = _in_dtype_of(node, g)
                stabilised = first_rewrite(node, rules) if g is not None else None
                skipped = _skipped(stabilised, depends) if stabilised else []
                if stabilised and named.isdisjoint(skipped):
                    waiting += newly_reached([stabilised.after])
                    sent = [
                        Share(node, stabilised.after, g, Bypass()(g, *skipped) if skipped else g)
                    ]
                else:
                    stabilised = None
                    sent = [
                        Share(node, x, raw, _fitted(raw, x, node))
                        for x, raw in _chain_rule(node, g, depends)
                    ]
        for share in sent:
            if share.receiver not in known:
                received.setdefault(share.receiver, []).append(share)
        yield Step(node, received.pop(node), g, sent, stabilised)


def _chain_rule(
    node: Variable, g: Any, depends: Mapping[Variable, bool]
) -> list[tuple[Variable, Any]]:
    wanted = [depends[x] for x in data_inputs(node)]
    is_step_function = isinstance(node.type, TensorType) and not is_float(node.dtype)
    gradients = (
        [None] * len(wanted) if g is None or is_step_function else _apply_rule(node, g, wanted)
    )
    return [
        (x, gradient) for x, gradient, is_wanted in zip(node.inputs, gradients, wanted) if is_wanted
    ]


def _apply_rule(node: Variable, g: Any, wanted: Sequence[bool]) -> Sequence[Any]:
    """An element that a switch discarded gets 0, even where its slope is infinite: switch(x > 0, log(x), 0) at 0."""
    if isinstance(node.op, Elemwise) and node.op is not switch:
        choice = g.inputs[0] if is_cast(g.op) else g
        if choice.op is switch and is_number(choice.inputs[1], 0) != is_number(choice.inputs[2], 0):
            condition, a, b = choice.inputs
            kept = cast(b if (flipped := is_number(a, 0)) else a, g.dtype)
            return [
                g
                if raw is kept
                else raw and switch(condition, *((0, raw) if flipped else (raw, 0)))
                for raw in node.op.wanted_grads(kept, node, wanted)
            ]
    return node.op.wanted_grads(g, node, wanted)


def _total(gradients: list[Any]) -> Any:
    gradients = [g for g in gradients if g is not None]
    if gradients and isinstance(
        gradients[0], dict
    ):  # an op with several results has a gradient for each position
        positions = sorted({position for g in gradients for position in g})
        return {position: _total([g.get(position) for g in gradients]) for position in positions}
    return reduce(add, gradients) if gradients else None


def _in_dtype_of(x: Variable, g: Any) -> Any:
    """As in Theano, a float64 cost above float32 layers does not widen the gradients within them."""
    return cast(g, x.dtype) if isinstance(g, Variable) and is_float(x.dtype) else g


def _fitted(g: Any, x: Variable, user: Variable) -> Any:
    """Each element of x that broadcasting repeated gets the sum of its copies' gradients."""
    if not isinstance(g, Variable) or g.broadcastable == x.broadcastable:
        return g
    g = sum_over(g, tuple(range(g.ndim - x.ndim)))
    repeated = tuple(
        axis
        for axis in range(g.ndim)
        if x.broadcastable[axis - g.ndim] and not g.broadcastable[axis]
    )
    g = restore_axes(sum_over(g, repeated), repeated)
    if (
        isinstance(user.op, Elemwise) and x.ndim < user.ndim
    ):  # Theano adds the missing axes by a node of their own
        g = _in_dtype_of(x, g)
    return g if g.broadcastable == x.broadcastable else spread(g, x)


def _skipped(stabilised: Rewrite, old_nodes: Collection[Variable]) -> list[Variable]:
    """The nodes of the written formula that the stable one does without."""
    kept = set(toposort([stabilised.after], stop=old_nodes))
    written = toposort(data_inputs(stabilised.before), data_inputs, stop=kept)
    return [node for node in written if node not in kept and node.op is not None]
