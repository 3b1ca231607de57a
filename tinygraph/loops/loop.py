"""The loop op, and its gradient: another loop, which runs backwards."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import InitVar, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from tinygraph.autodiff import forward
from tinygraph.autodiff.backward import gradients
from tinygraph.autodiff.chain_rule import data_inputs
from tinygraph.configuration import config
from tinygraph.graph.interpret import interpret
from tinygraph.graph.op import unpack
from tinygraph.graph.traverse import leaves, substitute, toposort
from tinygraph.graph.types import TensorType, TupleType, is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.body import Body, Iterating, Stack, iterate, row_of, stack_type, stand_in
from tinygraph.loops.branch import always_needed, zeros_like
from tinygraph.loops.idle import blanks, lazily, only_for_iterations, rows_of_zeros
from tinygraph.loops.saving import Recall, inputs_read, worth_saving
from tinygraph.loops.tangents import tangents_of_body
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import inc_subtensor
from tinygraph.ops.integers import ARange
from tinygraph.ops.markers import Bypass
from tinygraph.ops.scalar import cast, eq, maximum, switch
from tinygraph.ops.shape import Rebroadcast, Reshape, concatenate, lengths
from tinygraph.rewrite import stabilise
from tinygraph.rewrite.engine import rewrite


@dataclass(frozen=True)
class Loop(Iterating):
    """Takes (n_steps, *sequences, *first states, *fixed values).

    Gives (the count of iterations, *last states, *a stack for each recorded node).
    """

    body: Body
    recorded: tuple[Variable, ...]  # the nodes of the body whose values are stacked
    kept: tuple[int | None, ...] = ()  # for each, how many last rows are read, if not all
    mode: InitVar[str] = ""  # older pickles pass it

    fresh = True
    # Whether the condition to stop is the last state, and a stack may have rows beyond the stop.
    ends_on_last_state: ClassVar[bool] = False

    @property
    def iteration(self) -> list[Variable]:
        """What each iteration computes, but for the condition to stop."""
        return [*self.recorded, *self.body.following]

    @cached_property
    def pure(self) -> bool:  # type: ignore[override]
        nodes = toposort([*self.iteration, *self.body.stop])
        return all(node.op is None or node.op.pure for node in nodes)

    @property
    def rows_kept(self) -> Sequence[int | None]:
        return self.kept or [None] * len(self.recorded)

    def infer_type(self, *inputs: Variable) -> TupleType:
        states = [x.type for x in self.body.states]
        return TupleType((TensorType("int64", ()), *states, *map(stack_type, self.recorded)))

    def row_behind(self, position: int) -> Variable | None:
        index = position - 1 - len(self.body.states)
        return self.recorded[index] if index >= 0 else None

    def stack_of(self, row: Variable, *inputs: Variable) -> Variable:
        return unpack(Loop(self.body, (row,))(*inputs))[-1]

    def check_lengths(self, count: int, sequences: Sequence[Any]) -> None:
        if count < 0:
            raise ValueError(
                f"n_steps is {count}, but it cannot be negative; to run backwards use go_backwards"
            )
        for x, sequence in zip(self.body.rows, sequences):
            if sequence.shape[0] < count:
                raise ValueError(
                    f"n_steps is {count}, but the sequence behind {x} has only "
                    f"{sequence.shape[0]} rows"
                )

    @cached_property
    def _interpreted(self) -> list[Variable]:
        roots = [*self.recorded, *self.body.stop, *self.body.following]
        return lazily(rewrite(roots, stabilise.FOR_VALUES))

    def perform(self, xp: Any, n_steps: Any, *values: Any) -> tuple:
        body, count = self.body, int(n_steps)
        given = dict(zip(body.leaves, values))
        self.check_lengths(count, values)

        def iteration(rows: list[Any]) -> list[Any]:
            results = interpret(self._interpreted, given | dict(zip(body.rows, rows)), xp)
            end = len(results) - len(body.states)
            given.update(zip(body.states, results[end:]))
            return results[:end]

        stacks = list(map(Stack, self.recorded, self.rows_kept))
        taken = iterate(count, values[: len(body.rows)], stacks, iteration)
        last = [xp.duplicate(given[x]) for x in body.states]
        if not taken:
            return np.asarray(0), *last, *self._empty_stacks(xp, given)
        return np.asarray(taken), *last, *[stack.result(xp) for stack in stacks]

    def _empty_stacks(self, xp: Any, given: dict[Variable, Any]) -> list[Any]:
        """Their rows have the shapes that rows of zeros would give, if they can."""
        rows = blanks(self.recorded, given | rows_of_zeros(self.body, given))
        return [
            xp.zeros((0, *row.shape), x.dtype) if isinstance(x.type, TensorType) else []
            for x, row in zip(self.recorded, rows)
        ]

    def wanted_grads(
        self, g: dict[int, Variable], y: Variable, wanted: Sequence[bool]
    ) -> Sequence[Any]:
        found = _LoopGradient(y, g, wanted[1:]).for_each_leaf()
        return [None, *map(found.get, self.body.leaves)]

    def tangent(self, y: Variable, tangents: Sequence[Any]) -> Any:
        return _tangents_of_loop(y, tangents)

    def __reduce__(self) -> tuple:
        return type(self), (self.body, self.recorded, self.kept)  # without what is cached

    def __str__(self) -> str:
        return "scan"


class _LoopGradient:
    """Backpropagation through time, for the loop `node` whose results have the gradients `g`."""

    def __init__(self, node: Variable, g: dict[int, Variable], wanted: Sequence[bool]) -> None:
        assert isinstance(node.op, Loop)
        self.node, self.op, self.body = node, node.op, node.op.body
        body = self.body
        self.taken, *results = unpack(node)
        self.outer = dict(zip(body.leaves, node.inputs[1:]))  # what each leaf stands for
        self.last = dict(zip(body.states, results))
        self.start: Any = 0 if body.truncate == -1 else maximum(self.taken - body.truncate, 0)

        asked = [x for x, want in zip(body.leaves, wanted) if want and self._can_have_gradient(x)]
        self.active = _with_dependent_states(body, asked)
        self.of_last = {
            x: g[position]
            for position, x in enumerate(body.states, 1)
            if position in g and x in self.active
        }
        first_stack = 1 + len(body.states)
        self.of_stacks = {
            x: g[position]
            for position, x in enumerate(node.op.recorded, first_stack)
            if position in g
        }

    def _can_have_gradient(self, x: Variable) -> bool:
        return isinstance(x.type, TensorType) and (is_float(x.dtype) or self.outer[x].op is None)

    def for_each_leaf(self) -> dict[Variable, Variable]:
        """The gradient of what each leaf of the body stands for."""
        arriving = {x: row_of(stack) for x, stack in self.of_stacks.items()}
        slopes, found = _one_iteration_back(self.body, self.active, arriving, list(self.of_last))
        if not found:
            return {}
        sequences = {arriving[x]: self._span(stack) for x, stack in self.of_stacks.items()}
        sequences |= {x: self._span(self.outer[x]) for x in self.body.rows}
        roots = self._reading_saved_values(list(found.values()), sequences)

        read = set(leaves(roots))
        fixed = {x: self.outer[x] for x in self.body.fixed if x in read}
        roots = substitute(roots, fixed)
        backwards = {x: sequence[::-1] for x, sequence in sequences.items() if x in read}
        first = {
            slope: cast(self._first_slope(x, slope), slope.dtype) for x, slope in slopes.items()
        }
        following, outputs = roots[: len(first)], roots[len(first) :]
        count = self.taken - self.start
        # autodiff/guards.py sees to it that these are read only if an iteration has run.
        guarded = {self.node.inputs[position] for position in self.op.lazy_inputs(self.node)}
        sums = [slope for x, slope in slopes.items() if self.outer[x] in guarded]
        last, stacks = loop(count, backwards, first, following, outputs, fixed.values(), sums=sums)
        return {x: self._for_input(x, result) for x, result in zip(found, [*last, *stacks])}

    def _span(self, sequence: Variable) -> Variable:
        """The rows that the gradient passes through."""
        return sequence[self.start : self.taken]

    def _first_slope(self, x: Variable, slope: Variable) -> Variable:
        if x in self.of_last:
            return self.of_last[x]
        return zeros_like(self.last.get(x, self.outer[x]), slope.dtype)

    def _reading_saved_values(
        self, roots: list[Variable], sequences: dict[Variable, Variable]
    ) -> list[Variable]:
        """`roots` read values of the forward pass. Make those rows of further `sequences`.

        A second loop on the same body records them, and compiling merges it with the first.
        """
        body = self.body
        saved = {x: stand_in(x) for x in worth_saving(body, self.op.recorded)}
        roots = rewrite(substitute(roots, saved), [_without_bypass])
        # Of a window the gradient needs the tapped rows and the shape, which the first one has too.
        values_read = set(toposort(roots, inputs_read))
        only_shapes = [x for x in body.windows if saved[x] not in values_read]
        roots = substitute(roots, {saved[x]: self.outer[x] for x in only_shapes})
        read = set(leaves(roots))
        records = tuple(x for x in saved if saved[x] in read)
        stacks = unpack(Loop(body, records)(*self.node.inputs))[1 + len(body.states) :]

        time = TensorType("int64", ())("t")
        sequences[time] = ARange("int64")(self.start, self.taken, 1)
        recalled = {}
        for x, stack in zip(records, stacks):
            if isinstance(x.type, TensorType):
                sequences[saved[x]] = stack if body.truncate == -1 else stack[-body.truncate :]
            else:
                recalled[saved[x]] = Recall()(stack, time)
        return substitute(roots, recalled)

    def _for_input(self, x: Variable, result: Variable) -> Variable:
        """From a result of the backward loop to the gradient of what the leaf `x` stands for."""
        body, outer = self.body, self.outer[x]
        if x in body.rows:
            # A stack with no rows may not know the shape of a row, so say it.
            stack = Reshape()(result, self.taken - self.start, *lengths(outer)[1:])
            return inc_subtensor(self._span(zeros_like(outer, stack.dtype)), stack[::-1])
        if body.truncate == -1 or x in body.fixed:
            return result
        if x in body.windows:  # by `start`, the window has moved on that many rows
            passed = zeros_like(result, result.dtype)[: self.start]
            return concatenate([passed, result])[: outer.shape[0]]
        return switch(eq(self.start, 0), result, 0)


def _one_iteration_back(
    body: Body,
    active: list[Variable],
    of_outputs: dict[Variable, Variable],
    carried: list[Variable],
) -> tuple[dict[Variable, Variable], dict[Variable, Variable]]:
    """The body of the backward loop, as two dictionaries whose keys are leaves of `body`.

    The first has the gradients that it is handed, for states and fixed values. The second has those
    that it hands on, and then the gradients of the rows.
    """
    slopes = {x: _slope_like(x) for x in active if x not in body.rows}
    sums = {x: slopes[x] for x in body.fixed if x in active}  # each iteration adds to these
    following = dict(zip(body.states, body.following))
    while True:  # a state carries a gradient if it starts with one, or gets one from another
        ends = [*of_outputs.items(), *[(following[x], slopes[x]) for x in carried]]
        # Each end is a new node, so that ends may coincide, and a stable formula may look past them.
        seeds = {Rebroadcast(x.broadcastable)(x): slope for x, slope in ends}
        found = {
            x: cast(slope, _slope_like(x).dtype)
            for x, slope in gradients(seeds | sums, active).items()
            if slope is not None and slope is not sums.get(x)
        }
        more = [x for x in body.states if x in found and x not in carried]
        if not more:
            break
        carried = carried + more
    handed = {x: slope for x, slope in slopes.items() if x in carried or x in found}
    return handed, {x: zeros_like(slope, slope.dtype) for x, slope in handed.items()} | found


def _slope_like(x: Variable) -> Variable:
    return TensorType(x.dtype if is_float(x.dtype) else config.floatX, x.broadcastable)()


def _without_bypass(node: Variable) -> Variable | None:
    """Nobody can replace a node of a body, so a gradient need not remember which it skipped."""
    return node.inputs[0] if isinstance(node.op, Bypass) else None


def _with_dependent_states(body: Body, wanted: list[Variable]) -> list[Variable]:
    """`wanted`, and the states that come to depend on them."""
    while True:
        reached = set(wanted)
        for node in toposort(body.following):
            if not reached.isdisjoint(data_inputs(node)):
                reached.add(node)
        more = [
            x
            for x, after in zip(body.states, body.following)
            if after in reached and x not in reached and is_float(getattr(x.type, "dtype", ""))
        ]
        if not more:
            return wanted
        wanted = wanted + more


def loop(
    count: Variable,
    sequences: Mapping[Variable, Variable],
    first: Mapping[Variable, Variable],
    following: Sequence[Variable],
    outputs: Sequence[Variable],
    fixed: Collection[Variable] = (),
    stop: Sequence[Variable] = (),
    truncate: int = -1,
    windows: Collection[Variable] = (),
    sums: Collection[Variable] = (),
) -> tuple[list[Variable], list[Variable]]:
    """The last states and the stacked outputs.

    The keys of `sequences` and `first` are the body's own leaves. Whatever does not depend on them
    is computed once, before the loop, and becomes an input of the op.
    """
    roots = [*following, *outputs, *stop]
    outside = _same_in_each_iteration(roots, {*sequences, *first}, set(fixed))
    places = {x: stand_in(x) for x in [*toposort(roots, stop=outside), *fixed] if x in outside}
    roots = substitute(roots, places)

    end = len(following) + len(outputs)
    following, outputs, stop = roots[: len(following)], roots[len(following) : end], roots[end:]
    own_leaves = [*sequences], [*first], [*places.values()]
    body = Body(*own_leaves, following, stop, truncate, windows, sums)
    recorded = tuple(dict.fromkeys(outputs))
    _, *results = unpack(Loop(body, recorded)(count, *sequences.values(), *first.values(), *places))
    stacks = dict(zip(recorded, results[len(first) :]))
    return results[: len(first)], [stacks[x] for x in outputs]


def _same_in_each_iteration(
    roots: Sequence[Variable], own_leaves: set[Variable], fixed: set[Variable]
) -> set[Variable]:
    """The nodes that belong before the loop."""
    varying = set(own_leaves)
    # What only a branch or an inner loop reads has to stay lazy, since that may not run.
    needed = always_needed(roots, fixed) - only_for_iterations(roots)
    outside = {x for x in fixed if not isinstance(x, Constant)}
    numbers: set[Variable] = set()  # they stay in the body, for the rewrites to see
    for node in toposort(roots, stop=fixed):
        is_number = isinstance(node, Constant) and all(node.broadcastable)
        if node in varying or not varying.isdisjoint(node.inputs):
            varying.add(node)
        elif is_number or isinstance(node.op, Elemwise) and numbers.issuperset(node.inputs):
            numbers.add(node)
        elif node.op is None or node in fixed:
            outside.add(node)
        elif node in needed and not isinstance(node.type, TupleType):
            if not isinstance(node.op, DimShuffle):  # and a transpose costs nothing
                outside.add(node)
    return outside


def _tangents_of_loop(node: Variable, tangents: Sequence[Any]) -> Any:
    """The same loop once more, with a tangent carried beside each state."""
    assert isinstance(node.op, Loop)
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
        windows=[*body.windows, *[inner[x] for x in body.windows if x in inner]],
    )
    places = [1 + body.states.index(x) for x in moving]
    places += [1 + len(body.states) + node.op.recorded.index(x) for x in recorded]
    return dict(zip(places, [*last[len(body.states) :], *stacks]))
