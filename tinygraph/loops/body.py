"""The graph of one step of a loop, and running it over and over."""

import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tinygraph.backends.cpu import cpu
from tinygraph.compile.function import finished, optimised
from tinygraph.compile.program import Interpreted, Program, copied
from tinygraph.graph.interpret import host, interpret
from tinygraph.graph.storage import Storage
from tinygraph.graph.traverse import leaves, substitute, toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import SharedVariable, Variable


@dataclass(frozen=True, eq=False)
class Body:
    """A closed graph. Its leaves stand for a row of each sequence, the states, and values that no step changes."""

    rows: list[Variable]
    states: list[Variable]
    fixed: list[Variable]
    following: list[Variable]  # the states after the step
    stop: list[Variable]  # the condition that ends the loop early, if there is one
    truncate: int  # how many of the last steps a gradient passes through; -1 for all
    windows: Collection[Variable]  # the states that hold the latest few rows of an output

    @property
    def leaves(self) -> list[Variable]:
        return [*self.rows, *self.states, *self.fixed]


@dataclass(frozen=True)
class HistoryType:
    """The type of a list with a value for each step, for what cannot be stacked: the states of a generator."""

    item: Any


def stack_type(x: Variable) -> Any:
    return (
        TensorType(x.dtype, (False, *x.broadcastable))
        if isinstance(x.type, TensorType)
        else HistoryType(x.type)
    )


def stand_in(x: Variable) -> Variable:
    return Variable(x.type, name=x.name, origin=x.origin)


def row_of(sequence: Variable) -> Variable:
    return TensorType(sequence.dtype, sequence.broadcastable[1:])(
        sequence.name and f"{sequence.name}[t]"
    )


class Runner:
    """The step, compiled once. The states are private shared variables, so that the step may update them in place."""

    def __init__(
        self, body: Body, recorded: Sequence[Variable], last_only: Collection[Variable], mode: str
    ) -> None:
        self.body, self.recorded, self.last_only = body, recorded, last_only
        self.lock = threading.Lock()
        self.states = [
            object.__new__(SharedVariable) for _ in body.states
        ]  # each run gives them their values
        for shared, state in zip(self.states, body.states):
            Variable.__init__(shared, state.type, name=state.name, origin=state.origin)
            shared._storage = Storage(None)
        written = substitute(
            [*recorded, *body.stop, *body.following], dict(zip(body.states, self.states))
        )
        read = set(leaves(written))
        self.rows, self.fixed = (
            [x for x in body.rows if x in read],
            [x for x in body.fixed if x in read],
        )
        kind, roots = Program if mode == "FAST_RUN" else Interpreted, optimised(written, mode)
        written = finished(written, "FAST_COMPILE")
        self.program = cache(
            lambda xp: kind([*self.rows, *self.fixed], roots, self.states, written, xp)
        )

    def run(self, xp: Any, steps: int, values: Sequence[Any]) -> tuple:
        """The number of steps taken, the last states, and a stack of the values of each recorded node."""
        xp = cpu if xp is host else xp
        body, step = self.body, self.program(xp).run
        given = dict(zip(body.leaves, values))
        if steps < 0:
            raise ValueError(
                f"n_steps is {steps}, but it cannot be negative; to run backwards use go_backwards"
            )
        for x in body.rows:
            if len(given[x]) < steps:
                raise ValueError(
                    f"n_steps is {steps}, but the sequence behind {x} has only {len(given[x])} rows"
                )
        if not steps:
            return np.asarray(0), *[copied(given[x]) for x in body.states], *self.no_rows(xp, given)
        sequences = [given[x] if xp is cpu else xp.settle(given[x]) for x in self.rows]
        fixed = [
            xp.settle(given[x]) if isinstance(x.type, TensorType) else given[x] for x in self.fixed
        ]
        stacks = [
            _Stack(xp, x, 1 if body.stop else steps, x in self.last_only) for x in self.recorded
        ]
        with self.lock:
            xp.store(self.states, [copied(given[x]) for x in body.states])
            for t in range(steps):
                results = step([*[xp.settle(x[t, ...]) for x in sequences], *fixed])
                for stack, row in zip(stacks, results):
                    stack.put(t, row)
                if body.stop and results[-1]:
                    break
            last = [xp.load(state) for state in self.states]
        return np.asarray(t + 1), *last, *[stack.rows[: t + 1] for stack in stacks]

    def no_rows(self, xp: Any, given: dict[Variable, Any]) -> Iterator[Any]:
        """Empty stacks. Their rows have the shapes that a step on rows of zeros gives, if such a step can be taken."""
        given = given | {x: xp.zeros(given[x].shape[1:], x.dtype) for x in self.body.rows}
        for x in self.recorded:
            shape = getattr(x.type, "broadcastable", ())
            if all(node.op is None or node.op.pure for node in toposort([x])):
                with suppress(ValueError, IndexError):
                    shape = getattr(interpret([x], given, xp)[0], "shape", ())
            yield xp.zeros((0, *map(int, shape)), x.dtype) if isinstance(x.type, TensorType) else []


class _Stack:
    """The values of x so far. When the room is used up, it doubles."""

    def __init__(self, xp: Any, x: Variable, room: int, last_only: bool) -> None:
        self.xp, self.x, self.room, self.last_only = xp, x, room, last_only
        self.rows: Any = []

    def put(self, t: int, row: Any) -> None:
        if not isinstance(self.x.type, TensorType):
            self.rows.append(row)
        elif t and row.shape != self.rows.shape[1:]:
            raise ValueError(
                f"a loop's results must keep their shape, but {self.x} ({self.x.origin}) "
                f"went from {self.rows.shape[1:]} to {row.shape} at step {t}"
            )
        elif self.last_only:
            self.rows = row[None]
        else:
            if not t:
                self.rows = self.xp.empty((self.room, *row.shape), row.dtype)
            elif t == len(self.rows):
                self.rows = self.xp.concatenate([self.rows, self.rows])
            self.rows[t] = row
