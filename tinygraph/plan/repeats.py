"""Lowering a loop to a `Repeat`, which holds only the work that has to be done in order.

The body is lowered once, on arguments that stand for a row of each sequence and for the states.
hoisting.py then finds what can be done for all iterations at once, before or after the loop.
"""

from collections.abc import Sequence

from tinygraph.graph.variable import Variable
from tinygraph.loops.loop import Loop
from tinygraph.plan import draws
from tinygraph.plan.arrays import OBJECT, Argument, Array, View, next_serial
from tinygraph.plan.build import copy_of, new_part, with_results
from tinygraph.plan.hoisting import Hoisting
from tinygraph.plan.instructions import Repeat
from tinygraph.plan.schedule import schedule
from tinygraph.plan.scopes import DEEPEST, Closure, FailsIfItRuns, Scope, UnknownShape

_REVERSED = [slice(None, None, -1)]


def lower_loop(lowering: Scope, node: Variable, operands: Sequence[View]) -> list[View]:
    """The results of the loop op: the count of iterations, the last states and the stacks."""
    assert isinstance(node.op, Loop)
    op, body = node.op, node.op.body
    may_stop = body.stop and not op.ends_on_last_state
    if may_stop or not operands[0].is_known or lowering.depth >= DEEPEST:
        raise UnknownShape(node)
    count, given = int(operands[0].value), dict(zip(body.leaves, operands[1:]))
    op.check_lengths(count, operands[1:])

    start = next_serial()
    rows = {x: _argument(x, given[x].shape[1:], given[x].dtype) for x in body.rows}
    states = {x: _argument(x, given[x].shape, given[x].dtype) for x in body.states}
    inner = lowering.inner(given | {x: array.view for x, array in (rows | states).items()})
    recorded, following = op.iteration[: len(op.recorded)], op.iteration[len(op.recorded) :]
    inner.advanced = draws.movable_generators(op.iteration, dict(zip(body.states, following)))
    try:
        views = inner.lower(op.iteration)
    except UnknownShape:
        raise UnknownShape(node) from None
    except Exception as error:
        if count:
            raise
        raise FailsIfItRuns from error
    # An output that is a part of an array is copied, so that the rest need not be stacked.
    outputs = [copy_of(x) if 0 < x.size < x.base.size else x for x in views[: len(recorded)]]
    updates = dict(zip(states.values(), views[len(recorded) :]))
    if not _keeps_its_shapes(outputs, updates):
        raise UnknownShape(node)

    taken = lowering.number(count, "int64")
    firsts = {states[x]: given[x] for x in body.states}
    if not count:
        empty_stacks = [lowering.number(0, view.dtype, (0, *view.shape)) for view in outputs]
        return [taken, *firsts.values(), *empty_stacks]
    sequences = {rows[x]: given[x].selected([slice(count)]) for x in body.rows}
    loop = _Loop(lowering, op, count, start, sequences, firsts, updates, outputs, inner)
    return [taken, *loop.results()]


def _argument(x: Variable, shape: tuple[int, ...], dtype: str) -> Array:
    return Array(Argument(), (), shape, dtype, x.name)


def _keeps_its_shapes(outputs: Sequence[View], updates: dict[Array, View]) -> bool:
    """Whether every iteration can use the same memory. A generator must be advanced in place."""
    for state, view in updates.items():
        if view.shape != state.shape or (state.dtype == OBJECT and view.base is not state):
            return False
    return all(view.dtype != OBJECT for view in outputs)


class _Loop:
    """A lowered body, on its way to a `Repeat`."""

    def __init__(
        self,
        lowering: Scope,
        op: Loop,
        count: int,
        start: int,
        sequences: dict[Array, View],
        firsts: dict[Array, View],
        updates: dict[Array, View],
        outputs: list[View],
        inner: Scope,
    ) -> None:
        """`inner` has lowered the body, and `lowering` the graph around it."""
        samples, self.stream_draws = inner.draws, inner.stream_draws
        self.lowering, self.count = lowering, count
        self.firsts, self.updates, self.outputs, self.samples = firsts, updates, outputs, samples
        self.kept = [min(count, kept or count) for kept in op.rows_kept]
        self.until = list(firsts)[-1:] if op.ends_on_last_state else []

        # A gradient's loop reads its sequences from the end. If its stacks are filled from the end
        # too, then they all lie in memory in one order, and products of them need no copies.
        directions = [view.strides[0] for view in sequences.values() if view.strides[0]]
        self.backwards = (
            2 * sum(stride < 0 for stride in directions) > len(directions)
            and min(self.kept, default=count) == count
            and not (samples or self.until)
        )
        sequences = {row: self.in_order(view) for row, view in sequences.items()}

        held = [view.size for view in sequences.values() if view.strides[0]]
        held += [kept * view.size for kept, view in zip(self.kept, outputs)]
        roots = [*outputs, *updates.values(), *samples]
        self.hoisting = Hoisting(lowering, count, start, sequences, list(firsts), roots)
        if not self.until:  # work for rows that such a loop never reaches might fail
            self.hoisting.allow(max(held, default=0))

    def in_order(self, stack: View) -> View:
        """Between the order of the iterations and the order in memory, either way."""
        return stack.selected(_REVERSED) if self.backwards else stack

    def results(self) -> list[View]:
        hoisting = self.hoisting
        last = hoisting.draw_at_once(self.samples, self.firsts)
        last |= hoisting.draw_streams_at_once(self.stream_draws, self.firsts)
        sums = hoisting.find_sums(self.updates, self.firsts)
        carried = {
            state: view
            for state, view in self.updates.items()
            if state not in sums and state not in last and state.size
        }
        samples = [view for view in self.samples if view.base.inputs[0] in carried]
        cut_short = [view for view, kept in zip(self.outputs, self.kept) if kept < self.count]
        hoisting.keep_inside([*carried.values(), *samples, *cut_short])

        latest: list[tuple[View, Array]] = []  # the outputs of which only the last rows are kept
        stacks = []
        for view, kept in zip(self.outputs, self.kept):
            if not view.size:
                stacks.append(self.lowering.number(0, view.dtype, (kept, *view.shape)))
            elif kept == self.count:
                stacks.append(self.in_order(hoisting.stacked(view)))
            else:
                latest.append((view, new_part((kept, *view.shape), view.dtype)))
                stacks.append(latest[-1][1].view)
        for state, term in sums.items():
            last[state] = hoisting.summed(term)

        recorded = [(array.view, stack) for array, stack in hoisting.recorded.items()] + latest
        if carried or recorded:
            last |= self.repeat(carried, recorded, samples)
        return [*(last.get(state, first) for state, first in self.firsts.items()), *stacks]

    def repeat(
        self, carried: dict[Array, View], recorded: list[tuple[View, Array]], samples: list[View]
    ) -> dict[Array, View]:
        """Make the instruction. Returns the last value of each carried state."""
        roots = [*(view for view, _ in recorded), *carried.values(), *samples]
        sequences = self.hoisting.as_sequences(roots)
        closure = Closure(self.hoisting.varying.__contains__)
        roots = closure.close(roots)
        arguments = [*sequences, *carried, *closure.arguments.values()]
        updates = dict(zip(carried, roots[len(recorded) :]))
        body = schedule(arguments, roots[: len(recorded)], updates, samples)

        last = [new_part(state.shape, state.dtype) for state in carried]
        results = [*last, *(stack for _, stack in recorded)]
        op = Repeat(
            [body], results, self.count, len(sequences), len(carried), self.backwards, self.until
        )
        firsts = [self.firsts[state] for state in carried]
        fixed = [array.view for array in closure.arguments]
        return dict(zip(carried, with_results(op, [*sequences.values(), *firsts, *fixed])))
