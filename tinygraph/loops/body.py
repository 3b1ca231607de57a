"""The graph of one iteration of a loop, and the plainest way to run it over and over."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from tinygraph.graph.op import LazyOp, Op
from tinygraph.graph.types import TensorType, ValueType
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.branch import choose
from tinygraph.pickles import Picklable


@dataclass(frozen=True, eq=False)
class Body(Picklable):
    """A closed graph, whose leaves stand for what an iteration is given."""

    rows: list[Variable]  # a row of each sequence
    states: list[Variable]  # what the iteration before left
    fixed: list[Variable]  # what no iteration changes
    following: list[Variable]  # the states after the iteration
    stop: list[Variable]  # the condition that ends the loop early, if there is one
    truncate: int  # how many of the last iterations a gradient passes through; -1 for all
    windows: Collection[Variable]  # the states that hold the latest few rows of an output
    sums: Collection[Variable] = ()  # the states that are of no use unless an iteration runs

    @property
    def leaves(self) -> list[Variable]:
        return [*self.rows, *self.states, *self.fixed]


class Iterating(LazyOp):
    """An op that runs `body`. It takes the count of iterations, and then a value for each leaf."""

    body: Body
    recorded: tuple[Variable, ...]

    def idle_positions(self, node: Variable) -> list[int]:
        """Those of its computed inputs that only an iteration needs, if there may be none."""
        count, body = node.inputs[0], self.body
        if isinstance(count, Constant) and count.data > 0:
            return []
        idle = {*body.fixed, *body.sums}
        return [
            position
            for position, leaf in enumerate(body.leaves, 1)
            if leaf in idle and node.inputs[position].op is not None
        ]

    def lazy_inputs(self, node: Variable) -> dict[int, bool]:
        idle = self.idle_positions(node)
        always_read = {x for position, x in enumerate(node.inputs) if position not in idle}
        return {position: True for position in idle if node.inputs[position] not in always_read}

    def choice(self) -> Op:
        return choose


@dataclass(frozen=True)
class HistoryType(ValueType):
    """The type of a list with a value for each iteration, for generators, which do not stack."""

    item: Any


def stack_type(x: Variable) -> Any:
    """The type that holds the value of `x` in every iteration."""
    if isinstance(x.type, TensorType):
        return TensorType(x.dtype, (False, *x.broadcastable))
    return HistoryType(x.type)


def stand_in(x: Variable) -> Variable:
    """A new leaf with the type and the name of `x`."""
    return Variable(x.type, name=x.name, origin=x.origin)


def row_of(sequence: Variable) -> Variable:
    """A new leaf for one row of `sequence`."""
    name = sequence.name and f"{sequence.name}[t]"
    return TensorType(sequence.dtype, sequence.broadcastable[1:])(name)


class Stack(Picklable):
    """The values of `x` so far: all of them, or with `kept` only so many of the latest."""

    def __init__(self, x: Variable, kept: int | None) -> None:
        self.x, self.kept = x, kept
        self.rows: list[Any] = []
        self.count = 0

    def append(self, row: Any) -> None:
        if self.rows and isinstance(self.x.type, TensorType) and row.shape != self.rows[-1].shape:
            raise ValueError(
                f"a loop's results must keep their shape, but {self.x} ({self.x.origin}) "
                f"went from {self.rows[-1].shape} to {row.shape} in iteration {self.count}"
            )
        self.rows.append(row)
        self.count += 1
        if self.kept and len(self.rows) > self.kept:
            del self.rows[0]

    def result(self, xp: Any) -> Any:
        return xp.stack(xp.upload(*self.rows)) if isinstance(self.x.type, TensorType) else self.rows


def iterate(
    count: int,
    sequences: Sequence[Any],
    stacks: Sequence[Stack],
    iteration: Callable[[list[Any]], list[Any]],
) -> int:
    """Call `iteration` on each row of the sequences, and return how often that was.

    It gives a row for each stack, and then the condition to stop, if there is one.
    """
    for t in range(count):
        results = iteration([sequence[t, ...] for sequence in sequences])
        for stack, row in zip(stacks, results):
            stack.append(row)
        if len(results) > len(stacks) and results[-1]:
            return t + 1
    return count
