"""Gradients that are as lazy as the choices that they pass through.

Take `ifelse(x > 0, sqrt(x), x)` at x = -1. The branch that is not taken gets a gradient of 0. But
the chain rule goes on to multiply that 0 by the slope of sqrt, which is NaN there. In another
graph it might index out of bounds, or only waste time.

So a gradient that comes out of a branch has a *guard*: a scalar flag that is true if the branch is
taken. The guard travels down with the gradient. Where it meets a gradient with another guard, or
arrives at `wrt`, it is replaced by `ifelse(guard, gradient, 0)`, which skips all of that work.
"""

from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

from tinygraph.autodiff.backward import sweep
from tinygraph.autodiff.chain_rule import Share, Turn
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.loops.branch import choose, zeros_like
from tinygraph.ops.scalar import eq, neq, or_

Guard = Variable | None  # None for a gradient that is always needed


def gradients(
    seeds: Mapping[Variable, Variable],
    wrt: Collection[Variable],
    constants: Collection[Variable] = (),
    known: Collection[Variable] = (),
) -> dict[Variable, Any]:
    """The backward sweep's result for each of `wrt` that it reaches, with its guards in place."""
    wrt = set(wrt)
    guards = _Guards()
    found = {}
    turns = list(sweep(seeds, wrt, constants, known=known))  # `_Guards` needs them to stay alive
    for turn in turns:
        guards.follow(turn, is_result=turn.node in wrt)
        if turn.node in wrt:
            found[turn.node] = turn.gradient
    return guards.applied_to(found)


class _Guards:
    """The guards of one backward sweep."""

    def __init__(self) -> None:
        self._of_share: dict[int, Guard] = {}  # by the id of a share
        self._sides: dict[tuple[Guard, Variable], tuple[Variable, Variable]] = {}
        self._undivided: dict[frozenset[Guard], Guard] = {}  # from both sides of a choice
        # The gradients to wrap in a choice, each with its guard and a node of its shape.
        self._to_wrap: dict[Variable, tuple[Variable, Any]] = {}

    def follow(self, turn: Turn, is_result: bool) -> None:
        """Pass the guards of what a node received on to what it sent."""
        arrived = [self._of_share.get(id(share)) for share in turn.received]
        guard = self._any_of(arrived)
        for share, own_guard in zip(turn.received, arrived):
            if own_guard is not None and (own_guard is not guard or is_result):
                self._wrap_afterwards(share, own_guard)

        for share in turn.sent:
            self._of_share[id(share)] = guard
            if turn.node.op == choose and share.raw is not None:
                if_true, if_false = self._both_sides(guard, turn.node.inputs[0])
                # The first branch is sent ifelse(c, g, 0), and the second ifelse(c, 0, g).
                is_for_first = share.raw.inputs[1] is turn.gradient
                self._of_share[id(share)] = if_true if is_for_first else if_false

    def _any_of(self, guards: list[Guard]) -> Guard:
        """The guard of a sum of gradients."""
        flags = [guard for guard in dict.fromkeys(guards) if guard is not None]
        if None in guards:
            return None
        if frozenset(flags) in self._undivided:
            return self._undivided[frozenset(flags)]
        return reduce(or_, flags)

    def _both_sides(self, guard: Guard, condition: Variable) -> tuple[Variable, Variable]:
        """The guards of the two branches of a choice, which itself has the given `guard`."""
        if (guard, condition) not in self._sides:
            holds, fails = neq(condition, 0), eq(condition, 0)
            if guard is not None:  # an inner condition must not be computed outside its branch
                holds, fails = choose(guard, holds, False), choose(guard, fails, False)
            self._sides[guard, condition] = holds, fails
            self._undivided[frozenset([holds, fails])] = guard
        return self._sides[guard, condition]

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
                new[node] = choose(guard, new[node], zeros_like(same_shape, node.dtype))
        return {x: new.get(g, g) for x, g in found.items()}
