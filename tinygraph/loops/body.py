"""The graph of one step of a loop, and running it over and over."""

import copy
import threading
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tinygraph.compile.function import optimised
from tinygraph.compile.interpret import interpret
from tinygraph.compile.program import Interpreted, Program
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

    def split(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
        """Sequences, first states and fixed values."""
        first, second = len(self.rows), len(self.rows) + len(self.states)
        return inputs[:first], inputs[first:second], inputs[second:]


@dataclass(frozen=True)
class HistoryType:
    """The type of a list with a value for each step, for what cannot be stacked: the states of a generator."""

    item: Any


def stack_type(x: Variable) -> Any:
    return TensorType(x.dtype, (False, *x.broadcastable)) if isinstance(x.type, TensorType) else HistoryType(x.type)


def stand_in(x: Variable) -> Variable:
    return Variable(x.type, name=x.name, origin=x.origin)


def row_of(sequence: Variable) -> Variable:
    return TensorType(sequence.dtype, sequence.broadcastable[1:])(sequence.name and f"{sequence.name}[t]")


class Runner:
    """The step, compiled once. The states are private shared variables, so that the step may update them in place."""

    def __init__(self, body: Body, recorded: Sequence[Variable], last_only: Collection[Variable], mode: str) -> None:
        self.body, self.recorded, self.last_only = body, recorded, last_only
        self.lock = threading.Lock()
        self.states = [object.__new__(SharedVariable) for _ in body.states]  # each run gives them their values
        for shared, state in zip(self.states, body.states):
            Variable.__init__(shared, state.type, name=state.name, origin=state.origin)
        written = substitute([*recorded, *body.stop, *body.following], dict(zip(body.states, self.states)))
        self.read = set(leaves(written))
        inputs = [x for x in [*body.rows, *body.fixed] if x in self.read]
        kind = Program if mode == "FAST_RUN" else Interpreted
        self.program = kind(inputs, optimised(written, mode), self.states, written)

    def run(self, xp: Any, steps: int, values: Sequence[Any]) -> tuple:
        """The number of steps taken, the last states, and a stack of the values of each recorded node."""
        body = self.body
        sequences, first, fixed = body.split(values)
        if steps < 0:
            raise ValueError(f"n_steps is {steps}, but it cannot be negative; to run backwards use go_backwards")
        for row, sequence in zip(body.rows, sequences):
            if len(sequence) < steps:
                raise ValueError(f"n_steps is {steps}, but the sequence behind {row} has only {len(sequence)} rows")
        sequences = [value for x, value in zip(body.rows, sequences) if x in self.read]
        fixed = [xp.asarray(value, order="C") if isinstance(x.type, TensorType) else value
                 for x, value in zip(body.fixed, fixed) if x in self.read]
        records: list[deque] = [deque(maxlen=1 if x in self.last_only else None) for x in self.recorded]
        taken = 0
        with self.lock:
            for state, value in zip(self.states, first):
                state._storage = xp.array(value, order="C") if hasattr(value, "shape") else copy.deepcopy(value)
                state._on_card, state._owned = None, True
            while taken < steps:
                results = self.program.run([*[xp.asarray(x[taken, ...], order="C") for x in sequences], *fixed])
                for record, result in zip(records, results):
                    record.append(result)
                taken += 1
                if body.stop and results[-1]:
                    break
            last = [state._storage for state in self.states]
        stacks = [list(record) if not isinstance(x.type, TensorType)
                  else _stacked(xp, x, record) if taken else self.no_rows(xp, x, values)
                  for x, record in zip(self.recorded, records)]
        return xp.asarray(taken, "int64"), *last, *stacks

    def no_rows(self, xp: Any, x: Variable, values: Sequence[Any]) -> Any:
        """An empty stack. Its rows have the shape that a step on rows of zeros gives, if such a step can be taken."""
        body, shape = self.body, [int(single) for single in x.broadcastable]
        sequences, first, fixed = body.split(values)
        rows = [xp.zeros(sequence.shape[1:], sequence.dtype) for sequence in sequences]
        if all(node.op is None or node.op.pure for node in toposort([x])):
            with suppress(ValueError, IndexError):
                given = dict(zip([*body.rows, *body.states, *body.fixed], [*rows, *first, *fixed]))
                shape = interpret([x], given, xp)[0].shape
        return xp.zeros((0, *shape), x.dtype)


def _stacked(xp: Any, x: Variable, rows: deque) -> Any:
    stack = xp.empty((len(rows), *rows[0].shape), x.dtype)
    for step, row in enumerate(rows):
        if row.shape != stack.shape[1:]:
            raise ValueError(f"a loop's results must keep their shape, but {x} ({x.origin}) "
                             f"went from {stack.shape[1:]} to {row.shape} at step {step}")
        stack[step] = row
    rows.clear()
    return stack
