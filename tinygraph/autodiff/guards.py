"""Gradients that are as lazy as the choices that they pass through.

Take `ifelse(x > 0, sqrt(x), x)` at x = -1. The branch that is not taken gets a gradient of 0. But
the chain rule goes on to multiply that 0 by the slope of sqrt, which is NaN there. In another
graph it might index out of bounds, or only waste time.

So the condition (conditions.py) of a gradient that comes out of a branch is a *guard*: a scalar
that is true if the branch is taken. Where the gradient meets one with another guard, or arrives at
`wrt`, it is replaced by `ifelse(guard, gradient, 0)`, which skips all of that work.

What is computed before a loop for the sake of its body is such a branch too. It is taken if the loop
has any iterations.
"""

from collections.abc import Sequence
from typing import Any

from tinygraph.autodiff.chain_rule import Share, Turn
from tinygraph.autodiff.conditions import Condition, Conditions, Sides
from tinygraph.graph.leaves import constant
from tinygraph.graph.op import LazyOp, Op
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.ops.scalar import eq, neq


def guarded(found: dict[Variable, Any], turns: Sequence[Turn], choose: Op) -> dict[Variable, Any]:
    """The gradients `found` by these turns, with their guards in place. `choose` is `ifelse`."""
    guards = _Guards(choose)
    for turn in turns:
        guards.follow(turn, is_result=turn.node in found)
    return guards.applied_to(found)


class _Guards:
    """The guards of one backward sweep."""

    def __init__(self, choose: Op) -> None:
        self._choose = choose
        self._conditions = Conditions(self._both_sides)
        self._of_share: dict[int, Condition] = {}  # by the id of a share
        # The gradients to wrap in a choice, each with its guard and a node of its shape.
        self._to_wrap: dict[Variable, tuple[Variable, Any]] = {}

    def follow(self, turn: Turn, is_result: bool) -> None:
        """Pass the guards of what a node received on to what it sent."""
        node = turn.node
        arrived = [self._of_share.get(id(share)) for share in turn.received]
        guard = self._conditions.any_of(arrived)
        for share, own_guard in zip(turn.received, arrived):
            if own_guard is not None and (own_guard is not guard or is_result):
                self._wrap_afterwards(share, own_guard)

        lazy = node.op.lazy_inputs(node) if isinstance(node.op, LazyOp) else {}
        for share in turn.sent:
            self._of_share[id(share)] = guard
            if share.position in lazy and share.raw is not None:
                side = self._conditions.side(guard, node.inputs[0], lazy[share.position])
                self._of_share[id(share)] = side

    def _both_sides(self, guard: Condition, test: Variable) -> Sides:
        holds, fails = neq(test, 0), eq(test, 0)
        if guard is None:
            return holds, fails
        # An inner test must not be computed outside its branch, so `&` would not do.
        return self._choose(guard, holds, False), self._choose(guard, fails, False)

    def _wrap_afterwards(self, share: Share, guard: Variable) -> None:
        if isinstance(share.gradient, dict):  # for one result, the sender, of an op with several
            for gradient in share.gradient.values():
                self._to_wrap[gradient] = guard, share.sender
        else:
            self._to_wrap[share.gradient] = guard, share.receiver

    def applied_to(self, found: dict[Variable, Any]) -> dict[Variable, Any]:
        """The gradients, rebuilt with a choice around each part that has to be lazy."""
        if not self._to_wrap:
            return found
        new: dict[Variable, Variable] = {}
        for node in toposort(g for g in found.values() if g is not None):
            new[node] = node.with_inputs([new[x] for x in node.inputs])
            if node in self._to_wrap:
                guard, same_shape = self._to_wrap[node]
                zero = constant(0, dtype=node.dtype)
                zeros = same_shape.fill(zero) if same_shape.ndim else zero
                new[node] = self._choose(guard, new[node], zeros)
        return {x: new.get(g, g) for x, g in found.items()}
