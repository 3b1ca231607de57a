"""The forward sweep through a loop."""

from collections.abc import Mapping, Sequence
from typing import Any

from tinygraph.autodiff import forward
from tinygraph.graph.traverse import substitute
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.loops.loop import Loop, loop
from tinygraph.ops.scalar import cast
from tinygraph.rewrite.engine import Rule
from tinygraph.rewrite.stabilise import FOR_GRADIENTS


def forward_sweep(
    outputs: Sequence[Variable],
    seeds: Mapping[Variable, Variable],
    rules: Sequence[Rule] = FOR_GRADIENTS,
) -> list[forward.Turn]:
    """The forward sweep, with the rule for loops."""
    return list(forward.sweep(outputs, seeds, rules, {Loop: _tangents_of_loop}))


def _tangents_of_loop(node: Variable, tangents: Sequence[Any]) -> Any:
    """The same loop once more, with a tangent carried beside each state."""
    body, (count, *inputs) = node.op.body, node.inputs
    if body.truncate != -1:  # then it should leave out the same iterations as the gradient
        return forward.transposed_rule(node, tangents)
    outside = dict(zip(body.leaves, inputs))
    given = {x: tangent for x, tangent in zip(body.leaves, tangents[1:]) if tangent is not None}
    inner, found = tangents_of_body(dict(zip(body.states, body.following)), node.op.recorded, given)

    def with_fixed_values(variables: Sequence[Variable]) -> list[Variable]:
        fixed = {x: outside[x] for x in body.fixed}
        fixed |= {inner[x]: given[x] for x in body.fixed if x in given}
        return substitute(variables, fixed)

    sequences = {x: outside[x] for x in body.rows}
    sequences |= {inner[x]: given[x] for x in body.rows if x in given}
    first = {x: outside[x] for x in body.states}
    following = list(body.following)
    moving = [x for x in body.states if x in inner]
    for x, after in zip(body.states, body.following):
        if x in inner:
            first[inner[x]] = given.get(x) or forward.zeros_like(outside[x])
            following.append(cast(found.get(after) or forward.zeros_like(after), inner[x].dtype))
    recorded = [x for x in node.op.recorded if found.get(x) is not None]

    roots = with_fixed_values([*following, *[found[x] for x in recorded], *body.stop])
    end = len(following) + len(recorded)
    fixed = [*[outside[x] for x in body.fixed], *[given[x] for x in body.fixed if x in given]]
    last, stacks = loop(
        count,
        sequences,
        first,
        roots[: len(following)],
        roots[len(following) : end],
        fixed,
        roots[end:],
    )
    places = [1 + body.states.index(x) for x in moving]
    places += [1 + len(body.states) + node.op.recorded.index(x) for x in recorded]
    return dict(zip(places, [*last[len(body.states) :], *stacks]))


def tangents_of_body(
    following: Mapping[Variable, Variable],
    recorded: Sequence[Variable],
    given: Mapping[Variable, Variable],
    rules: Sequence[Rule] = FOR_GRADIENTS,
) -> tuple[dict[Variable, Variable], dict[Variable, Any]]:
    """A new leaf for the tangent of each leaf of a body that moves, and the tangents of one iteration.

    `following` has each state's next value. A state moves if it is `given` a tangent at the start,
    or gets one from an earlier iteration.
    """
    inner = {x: TensorType(given[x].dtype, x.broadcastable)() for x in given}
    while True:
        swept = forward_sweep([*following.values(), *recorded], inner, rules)
        found = {turn.node: turn.tangent for turn in swept}
        pairs = following.items()
        more = [x for x, after in pairs if x not in inner and found.get(after) is not None]
        if not more:
            return inner, found
        inner |= {x: x.type() for x in more}
