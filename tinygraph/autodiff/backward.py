"""The backward sweep: the chain rule, from the cost back to the leaves.

Each node adds up what its users sent it, and its op turns that sum into a gradient for each input.
All of it is ordinary graph, so it can be differentiated again.

Two things keep gradients finite where the mathematics is. A formula that overflows is
differentiated in a stable form (rewrite/stabilise.py), and elements that the cost discards get 0
whatever their slope (discards.py).
"""

import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from tinygraph.autodiff.discards import Discards, Mask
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
    """The inputs through which a gradient can flow. The others are sizes and indices."""
    return node.inputs[: node.op.data_inputs] if node.op is not None else ()


def sweep(
    seeds: Mapping[Variable, Variable],
    wrt: Collection[Variable],
    constants: Collection[Variable] = (),
    rules: Sequence[Rule] = FOR_GRADIENTS,
    known: Collection[Variable] = (),
) -> Iterator[Step]:
    """Visit each node on a path from `seeds` back to `wrt`, after all its users.

    Nothing flows through `constants`. For a node in `known` the seed is the whole gradient,
    whatever its users send.
    """
    wrt, constants = set(wrt), set(constants)
    named = {*seeds, *wrt, *constants}
    depends: dict[Variable, bool] = {}  # whether a node's value depends on wrt
    discards = Discards()

    def passes_on(node: Variable) -> bool:
        return node not in constants and any(depends[x] for x in data_inputs(node))

    def newly_reached(roots: Collection[Variable]) -> list[Variable]:
        nodes = [node for node in toposort(roots, stop=depends) if node not in depends]
        for node in nodes:
            depends[node] = node in wrt or passes_on(node)
            if depends[node]:
                discards.meet(node)
        return nodes

    waiting = newly_reached(seeds)
    received = {node: [Share(None, node, g, g)] for node, g in seeds.items()}
    for node in seeds:
        discards.receive(node, None)
    while waiting:
        node = waiting.pop()
        if node not in received or not depends[node]:
            continue
        sent: list[Share] = []
        stabilised = None
        with derived_from(node, "gradient"):
            g = _total([share.gradient for share in received[node]])
            if passes_on(node):
                g, kept = _in_dtype_of(node, g), discards.kept(node)
                stabilised = first_rewrite(node, rules) if g is not None else None
                skipped = _skipped(stabilised, depends) if stabilised else []
                if stabilised and named.isdisjoint(skipped):
                    waiting += newly_reached([stabilised.after])
                    carried = Bypass()(g, *skipped) if skipped else g
                    sent = [Share(node, stabilised.after, g, carried)]
                    discards.receive(stabilised.after, kept)
                else:
                    stabilised = None
                    sent = _chain_rule(node, g, depends, discards, kept)
        for share in sent:
            if share.receiver not in known:
                received.setdefault(share.receiver, []).append(share)
        yield Step(node, received.pop(node), g, sent, stabilised)


def _chain_rule(
    node: Variable, g: Any, depends: Mapping[Variable, bool], discards: Discards, kept: Mask
) -> list[Share]:
    """What `node`, whose gradient is `g`, sends to each input that leads to `wrt`."""
    wanted = [depends[x] for x in data_inputs(node)]
    is_step_function = isinstance(node.type, TensorType) and not is_float(node.dtype)
    if g is None or is_step_function:
        gradients: Sequence[Any] = [None] * len(wanted)
    else:
        gradients = _apply_rule(node, g, wanted)
    shares = []
    for position, (x, raw, is_wanted) in enumerate(zip(node.inputs, gradients, wanted)):
        if is_wanted:
            if raw is not None:
                raw = discards.cleared(node, kept, raw)
                discards.receive(x, discards.of_input(node, kept, position))
            shares.append(Share(node, x, raw, _fitted(raw, x, node)))
    return shares


def _apply_rule(node: Variable, g: Any, wanted: Sequence[bool]) -> Sequence[Any]:
    """The op's rule. If g is `switch(c, kept, 0)`, it is applied to `kept`, and then switched."""
    if not isinstance(node.op, Elemwise) or node.op is switch:
        return node.op.wanted_grads(g, node, wanted)
    choice = g.inputs[0] if is_cast(g.op) else g
    if choice.op is not switch or is_number(choice.inputs[1], 0) == is_number(choice.inputs[2], 0):
        return node.op.wanted_grads(g, node, wanted)

    condition, if_true, if_false = choice.inputs
    keeps_where_true = is_number(if_false, 0)
    kept = cast(if_true if keeps_where_true else if_false, g.dtype)

    def switched(raw: Variable | None) -> Variable | None:
        if raw is None or raw is kept:
            return None if raw is None else g
        return switch(condition, raw, 0) if keeps_where_true else switch(condition, 0, raw)

    return [switched(raw) for raw in node.op.wanted_grads(kept, node, wanted)]


def _total(gradients: list[Any]) -> Any:
    gradients = [g for g in gradients if g is not None]
    if not gradients:
        return None
    if isinstance(gradients[0], dict):  # an op with several results has one for each position
        positions = sorted({position for g in gradients for position in g})
        return {position: _total([g.get(position) for g in gradients]) for position in positions}
    return reduce(add if isinstance(gradients[0].type, TensorType) else operator.add, gradients)


def _in_dtype_of(x: Variable, g: Any) -> Any:
    """As in Theano, a float64 cost above float32 layers does not widen the gradients within."""
    return cast(g, x.dtype) if _is_tensor(g) and is_float(x.dtype) else g


def _is_tensor(g: Any) -> bool:
    return isinstance(g, Variable) and isinstance(g.type, TensorType)


def _fitted(g: Any, x: Variable, user: Variable) -> Any:
    """Each element of x that broadcasting repeated gets the sum of its copies' gradients."""
    if not _is_tensor(g) or g.broadcastable == x.broadcastable:
        return g
    g = sum_over(g, tuple(range(g.ndim - x.ndim)))
    repeated = tuple(
        axis
        for axis in range(g.ndim)
        if x.broadcastable[axis - g.ndim] and not g.broadcastable[axis]
    )
    g = restore_axes(sum_over(g, repeated), repeated)
    if isinstance(user.op, Elemwise) and x.ndim < user.ndim:
        g = _in_dtype_of(x, g)  # Theano adds the missing axes by a node of their own
    return g if g.broadcastable == x.broadcastable else spread(g, x)


def _skipped(stabilised: Rewrite, old_nodes: Collection[Variable]) -> list[Variable]:
    """The nodes of the written formula that the stable one does without."""
    kept = set(toposort([stabilised.after], stop=old_nodes))
    written = toposort(data_inputs(stabilised.before), data_inputs, stop=kept)
    return [node for node in written if node not in kept and node.op is not None]
