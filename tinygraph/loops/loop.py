"""The loop op, and its gradient: another loop, which runs backwards."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from tinygraph.autodiff.backward import data_inputs
from tinygraph.configuration import config
from tinygraph.graph.op import Op, Pick, unpack
from tinygraph.graph.traverse import leaves, substitute, toposort
from tinygraph.graph.types import TensorType, TupleType, is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.body import Body, Runner, row_of, stack_type, stand_in
from tinygraph.loops.branch import always_needed, gradients, zeros_like
from tinygraph.loops.saving import Recall, worth_saving
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, inc_subtensor
from tinygraph.ops.integers import ARange
from tinygraph.ops.markers import Bypass
from tinygraph.ops.scalar import cast, eq, maximum, switch
from tinygraph.ops.shape import DimShuffle, Rebroadcast, Reshape, concatenate, lengths
from tinygraph.rewrite.engine import rewrite


@dataclass(frozen=True)
class Loop(Op):
    """Loop(...)(n_steps, *sequences, *first states, *fixed values) gives (steps taken, *last states, *stacks)."""

    body: Body
    recorded: tuple[Variable, ...]  # the nodes of the body whose values are stacked
    last_only: frozenset[Variable] = frozenset()  # those whose stacks need hold only the last row
    mode: str = "FAST_COMPILE"  # until a function's own mode replaces it

    fresh = True

    @cached_property
    def pure(self) -> bool:  # type: ignore[override]
        return all(
            x.op is None or x.op.pure
            for x in toposort([*self.recorded, *self.body.following, *self.body.stop])
        )

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.body, self.recorded, self.last_only, self.mode)

    def infer_type(self, *inputs: Variable) -> TupleType:
        states = [x.type for x in self.body.states]
        return TupleType((TensorType("int64", ()), *states, *map(stack_type, self.recorded)))

    def perform(self, xp: Any, steps: Any, *values: Any) -> tuple:
        return self.runner.run(xp, int(steps), values)

    def wanted_grads(
        self, g: dict[int, Variable], y: Variable, wanted: Sequence[bool]
    ) -> Sequence[Any]:
        body, (taken, *results) = self.body, unpack(y)
        outer, final = dict(zip(body.leaves, y.inputs[1:])), dict(zip(body.states, results))
        active = _active(
            body,
            [
                x
                for x, want in zip(outer, wanted[1:])
                if want
                and isinstance(x.type, TensorType)
                and (is_float(x.dtype) or outer[x].op is None)
            ],
        )
        of_last = {
            x: g[position]
            for position, x in enumerate(body.states, 1)
            if position in g and x in active
        }
        of_stacks = {
            x: g[position]
            for position, x in enumerate(self.recorded, 1 + len(body.states))
            if position in g
        }
        sequences = {row_of(stack): stack for stack in of_stacks.values()}
        slopes, found = _step_backwards(
            body, active, dict(zip(of_stacks, sequences)), list(of_last)
        )
        if not found:
            return [None] * len(y.inputs)

        # That step reads values of the forward pass. A twin of this loop records them, and compiling merges the two.
        saved = {x: stand_in(x) for x in worth_saving(body, self.recorded)}
        roots = rewrite(substitute(list(found.values()), saved), [_without_bypass])
        read, time = set(leaves(roots)), TensorType("int64", ())("t")
        records = tuple(x for x in saved if saved[x] in read)
        sequences |= {x: outer[x] for x in body.rows} | {time: ARange("int64")(0, taken, 1)}
        recalled = {}
        for x, stack in zip(
            records, unpack(Loop(body, records)(*y.inputs))[1 + len(body.states) :]
        ):
            if isinstance(x.type, TensorType):
                sequences[saved[x]] = stack
            else:
                recalled[saved[x]] = Recall()(stack, time)
                read.add(time)
        fixed = {x: outer[x] for x in body.fixed if x in read}
        roots = substitute(roots, fixed | recalled)

        # Run it from the last step down to `start`.
        start = 0 if body.truncate == -1 else maximum(taken - body.truncate, 0)
        first = {
            slope: cast(
                of_last.get(x) or zeros_like(final.get(x, outer[x]), slope.dtype), slope.dtype
            )
            for x, slope in slopes.items()
        }
        last, stacks = loop(
            taken - start,
            {x: whole[start:taken][::-1] for x, whole in sequences.items() if x in read},
            first,
            roots[: len(first)],
            roots[len(first) :],
            fixed.values(),
        )
        for x, result in zip(list(found), [*last, *stacks]):
            if x in body.rows:
                stack = Reshape()(
                    result, taken - start, *lengths(outer[x])[1:]
                )  # no rows may mean no known shape
                result = inc_subtensor(zeros_like(outer[x], stack.dtype)[start:taken], stack[::-1])
            elif (
                x in body.windows and body.truncate != -1
            ):  # by `start`, the window has moved on that many rows
                result = concatenate([zeros_like(result, result.dtype)[:start], result])[
                    : outer[x].shape[0]
                ]
            elif x in body.states and body.truncate != -1:
                result = switch(eq(start, 0), result, 0)
            found[x] = result
        return [None, *map(found.get, outer)]

    def __reduce__(self) -> tuple:
        return Loop, tuple(
            getattr(self, field.name) for field in fields(self)
        )  # without the compiled step

    def __str__(self) -> str:
        return "scan"


def _step_backwards(
    body: Body,
    active: list[Variable],
    of_outputs: dict[Variable, Variable],
    carried: list[Variable],
) -> tuple[dict[Variable, Variable], dict[Variable, Variable]]:
    """The gradients of states and fixed values that the step is handed; and those that it hands on, then the rows'.

    A state carries a gradient if it starts with one, or gets one from a later step.
    """
    slopes = {x: _slope_like(x) for x in active if x not in body.rows}
    sums = {x: slopes[x] for x in body.fixed if x in active}  # each step adds to what it is handed
    following = dict(zip(body.states, body.following))
    while True:
        ends = [*of_outputs.items(), *[(following[x], slopes[x]) for x in carried]]
        # Each end is a new node, so that ends may coincide and a stable formula may still look past them.
        seeds = {Rebroadcast(x.broadcastable)(x): slope for x, slope in ends}
        found = {
            x: cast(slope, _slope_like(x).dtype)
            for x, slope in gradients(seeds | sums, active).items()
            if slope is not None and slope is not sums.get(x)
        }
        if not (more := [x for x in body.states if x in found and x not in carried]):
            break
        carried = carried + more
    handed = {x: slope for x, slope in slopes.items() if x in carried or x in found}
    return handed, {x: zeros_like(slope, slope.dtype) for x, slope in handed.items()} | found


def _slope_like(x: Variable) -> Variable:
    return TensorType(x.dtype if is_float(x.dtype) else config.floatX, x.broadcastable)()


def _without_bypass(node: Variable) -> Variable | None:
    """Nobody can replace a node of a body, so a gradient need not remember which of them it skipped."""
    return node.inputs[0] if isinstance(node.op, Bypass) else None


def _active(body: Body, wanted: list[Variable]) -> list[Variable]:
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
    steps: Variable,
    sequences: Mapping[Variable, Variable],
    first: Mapping[Variable, Variable],
    following: Sequence[Variable],
    outputs: Sequence[Variable],
    fixed: Collection[Variable] = (),
    stop: Sequence[Variable] = (),
    truncate: int = -1,
    windows: Collection[Variable] = (),
) -> tuple[list[Variable], list[Variable]]:
    """The last states and the stacked outputs. The keys of `sequences` and `first` are the step's own leaves.

    Whatever does not depend on those keys is computed once, before the loop, and becomes an input of the op.
    """
    roots, boundary = [*following, *outputs, *stop], set(fixed)
    varying, needed = {*sequences, *first}, always_needed(roots, boundary)
    outside, numbers = set(), set[Variable]()
    for node in toposort(roots, stop=boundary):
        if node in varying or not varying.isdisjoint(node.inputs):
            varying.add(node)
        elif (
            isinstance(node, Constant)
            and all(node.broadcastable)
            or isinstance(node.op, Elemwise)
            and numbers.issuperset(node.inputs)
        ):
            numbers.add(node)  # they stay in, for the rewrites to see
        elif node.op is None or node in boundary:
            outside.add(node)
        elif (
            node in needed
            and not isinstance(node.op, DimShuffle)
            and not isinstance(node.type, TupleType)
        ):
            outside.add(
                node
            )  # but not a branch, which is lazy, nor a transpose, which costs nothing
    places = {
        x: stand_in(x)
        for x in [*toposort(roots, stop=outside), *fixed]
        if x in outside or x in boundary and not isinstance(x, Constant)
    }
    roots = substitute(roots, places)
    end = len(following) + len(outputs)
    body = Body(
        list(sequences),
        list(first),
        list(places.values()),
        roots[: len(following)],
        roots[end:],
        truncate,
        windows,
    )
    recorded = tuple(dict.fromkeys(roots[len(following) : end]))
    _, *results = unpack(Loop(body, recorded)(steps, *sequences.values(), *first.values(), *places))
    stacks = dict(zip(recorded, results[len(first) :]))
    return results[: len(first)], [stacks[x] for x in roots[len(following) : end]]


def merge_loops(roots: list[Variable], mode: str) -> list[Variable]:
    """Run a body once for all the loops that share it and its inputs, and record only what is read."""
    nodes = toposort(roots)
    if not any(isinstance(node.op, Loop) for node in nodes):
        return roots
    read_whole = {*roots, *(x for node in nodes if not _is_last_row(node) for x in node.inputs)}
    picks = {
        x: x.inputs[0] for x in nodes if isinstance(x.op, Pick) and isinstance(x.inputs[0].op, Loop)
    }
    records: dict[
        tuple, dict[Variable, bool]
    ] = {}  # for each run of a body: is a node's whole stack read?
    for pick, source in picks.items():
        record = records.setdefault((source.op.body, source.inputs), {})
        if (position := pick.op.position - 1 - len(source.op.body.states)) >= 0:
            x = source.op.recorded[position]
            record[x] = record.get(x, False) or pick in read_whole
    new: dict[Variable, Variable] = {}
    merged: dict[tuple, Variable] = {}
    for node in nodes:
        if node not in picks:
            new[node] = node.with_inputs([new[x] for x in node.inputs])
            continue
        source, position = picks[node], node.op.position
        body, key = source.op.body, (source.op.body, source.inputs)
        if key not in merged:
            op = Loop(
                body,
                tuple(records[key]),
                frozenset(x for x, whole in records[key].items() if not whole),
                mode,
            )
            merged[key] = Variable(op.infer_type(), op, new[source].inputs, origin=source.origin)
        if position >= (stacks := 1 + len(body.states)):
            position = stacks + merged[key].op.recorded.index(source.op.recorded[position - stacks])
        new[node] = Variable(node.type, Pick(position), [merged[key]], node.name, node.origin)
    return [new[root] for root in roots]


def _is_last_row(node: Variable) -> bool:
    return (
        isinstance(node.op, Index)
        and node.op.form[:1] == ("int",)
        and len(node.inputs) == 2
        and isinstance(node.inputs[1], Constant)
        and node.inputs[1].data == -1
    )
