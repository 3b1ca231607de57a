"""Ops for the prelude, which run compiled programs of their own from Python.

A loop that may stop early has results of unknown length, so it runs in planned chunks. A loop whose
shapes change from one iteration to the next runs one planned iteration at a time.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from tinygraph.graph.op import ArrayLibrary, Op, unpack
from tinygraph.graph.storage import Storage
from tinygraph.graph.traverse import leaves, substitute
from tinygraph.graph.types import TensorType, TupleType
from tinygraph.graph.variable import SharedVariable, Variable
from tinygraph.loops.body import Stack, iterate, stand_in
from tinygraph.loops.loop import Loop
from tinygraph.ops.scalar import cast

FIRST_CHUNK, LARGEST_CHUNK = 16, 4096  # iterations; each chunk has twice as many as the last


class InnerProgram(Protocol):
    """What these ops need of a `Program`, which stands above them."""

    inputs: Sequence[Variable]

    def run(self, arguments: Sequence[Any]) -> list[Any]: ...


# From inputs, roots and targets to the program that computes them.
MakeProgram = Callable[[Sequence[Variable], list[Variable], Sequence[SharedVariable]], InnerProgram]


def _as_arguments(xp: ArrayLibrary, values: Sequence[Any]) -> list[Any]:
    return [xp.as_argument(value) if hasattr(value, "shape") else value for value in values]


class Stage(Op):
    """Computes `results` from `arguments`."""

    fresh = True
    pure = False  # it may hold any op

    def __init__(
        self, arguments: list[Variable], results: list[Variable], make_program: MakeProgram
    ) -> None:
        self.arguments, self.results, self.make_program = arguments, results, make_program

    @cached_property
    def program(self) -> InnerProgram:
        return self.make_program(self.arguments, self.results, [])

    def infer_type(self, *inputs: Variable) -> TupleType:
        return TupleType(tuple(x.type for x in self.results))

    def perform(self, xp: ArrayLibrary, *values: Any) -> tuple:
        return tuple(self.program.run(_as_arguments(xp, values)))


class _LoopFromPython(Op):
    """Takes and gives what `loop` does."""

    fresh = True
    pure = False

    def __init__(self, loop: Loop, make_program: MakeProgram) -> None:
        self.loop, self.make_program = loop, make_program

    def in_place_of(self, node: Variable) -> Variable:
        return Variable(node.type, self, node.inputs, origin=node.origin)

    def perform(self, xp: ArrayLibrary, n_steps: Any, *values: Any) -> tuple:
        loop, count = self.loop, int(n_steps)
        if count <= 0:
            return loop.perform(xp, n_steps, *values)
        loop.check_lengths(count, values)
        start, stop = len(loop.body.rows), len(loop.body.rows) + len(loop.body.states)
        fixed = _as_arguments(xp, values[stop:])
        taken, *results = self.run(xp, count, values[:start], values[start:stop], fixed)
        return np.asarray(taken, "int64"), *results

    def run(
        self, xp: ArrayLibrary, count: int, sequences: Sequence, states: Sequence, fixed: Sequence
    ) -> list[Any]:
        raise NotImplementedError

    def __str__(self) -> str:
        return "scan"


class OneByOne(_LoopFromPython):
    """The states are shared variables of its own, so that an iteration can change them in place."""

    @cached_property
    def states(self) -> list[SharedVariable]:
        return [_Hidden(state) for state in self.loop.body.states]

    @cached_property
    def program(self) -> InnerProgram:
        loop, body = self.loop, self.loop.body
        roots = [*loop.recorded, *body.stop, *body.following]
        roots = substitute(roots, dict(zip(body.states, self.states)))
        read = set(leaves(roots))
        return self.make_program(
            [x for x in [*body.rows, *body.fixed] if x in read], roots, self.states
        )

    def run(
        self, xp: ArrayLibrary, count: int, sequences: Sequence, states: Sequence, fixed: Sequence
    ) -> list[Any]:
        body = self.loop.body
        given = dict(zip(body.fixed, fixed))

        def iteration(rows: list[Any]) -> list[Any]:
            given.update(zip(body.rows, _as_arguments(xp, rows)))
            return self.program.run([given[x] for x in self.program.inputs])

        xp.store(self.states, [xp.duplicate(state) for state in states])
        stacks = list(map(Stack, self.loop.recorded, self.loop.rows_kept))
        taken = iterate(count, sequences, stacks, iteration)
        last = [xp.load(state) for state in self.states]
        return [taken, *last, *[stack.result(xp) for stack in stacks]]


class _Hidden(SharedVariable):
    """A shared variable of any type, which has no value yet."""

    def __init__(self, model: Variable) -> None:
        Variable.__init__(self, model.type, name=model.name, origin=model.origin)
        self._storage = Storage(None)


class _Chunk(Loop):
    ends_on_last_state = True


class InChunks(_LoopFromPython):
    """A chunk is the loop with two more states: the iterations taken, and whether it has stopped."""

    @cached_property
    def program(self) -> InnerProgram:
        loop, body = self.loop, self.loop.body
        taken, stopped = TensorType("int64", ())("taken"), TensorType("bool", ())("stopped")
        stop = cast(body.stop[0], "bool")
        body = dataclasses.replace(
            body,
            states=[*body.states, taken, stopped],
            following=[*body.following, taken + 1, stop],
            stop=[stop],
        )
        # Where a chunk will stop is not known, so it can only keep its last row, or all.
        op = _Chunk(body, loop.recorded, tuple(1 if k == 1 else None for k in loop.rows_kept))
        inputs = [TensorType("int64", ())("count")]
        inputs += [TensorType(x.dtype, (False, *x.broadcastable))(x.name) for x in body.rows]
        inputs += map(stand_in, [*body.states, *body.fixed])
        return self.make_program(inputs, unpack(op(*inputs))[1:], [])

    def run(
        self, xp: ArrayLibrary, count: int, sequences: Sequence, states: Sequence, fixed: Sequence
    ) -> list[Any]:
        rows_kept, start, size = self.loop.rows_kept, 0, FIRST_CHUNK
        pieces: list[list[Any]] = [[] for _ in rows_kept]
        while start < count:
            size = min(size, count - start)
            rows = [sequence[start : start + size] for sequence in sequences]
            arguments = [np.asarray(size), *rows, *states, np.asarray(0), np.asarray(False), *fixed]
            results = self.program.run(_as_arguments(xp, arguments))
            states, (taken, stopped, *stacks) = results[: len(states)], results[len(states) :]
            for earlier, stack, kept in zip(pieces, stacks, rows_kept):
                earlier.append(stack[: int(taken)])
                if kept:
                    earlier[:] = [_joined(xp, earlier)[-kept:]]
            start += int(taken)
            if stopped:
                break
            if all(kept in (None, 1) for kept in rows_kept):
                size = min(2 * size, LARGEST_CHUNK)
        return [start, *states, *[_joined(xp, earlier) for earlier in pieces]]


def _joined(xp: ArrayLibrary, pieces: list[Any]) -> Any:
    if isinstance(pieces[0], list):  # of generators
        return [row for piece in pieces for row in piece]
    return xp.concatenate(xp.upload(*pieces))
