"""The forward sweep through the body of a loop."""

from collections.abc import Mapping, Sequence
from typing import Any

from tinygraph.autodiff import forward
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.rewrite.engine import Rule
from tinygraph.rewrite.stabilise import FOR_GRADIENTS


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
        swept = forward.sweep([*following.values(), *recorded], inner, rules)
        found = {turn.node: turn.tangent for turn in swept}
        pairs = following.items()
        more = [x for x, after in pairs if x not in inner and found.get(after) is not None]
        if not more:
            return inner, found
        inner |= {x: x.type() for x in more}
