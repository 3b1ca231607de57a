"""The kinds of instruction, and the plan that lists them.

Besides the classes here, every row of the scalar table is an instruction: a map over operands of
one shape. Each docstring starts with the operands. `run` says in NumPy what the instruction means,
and is what a back end calls when it has no code of its own for a kind.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinygraph.graph.interpret import Host
from tinygraph.graph.op import Op, Shape
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops import mrg
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import check_bounds
from tinygraph.ops.random import Draw
from tinygraph.ops.scalar import power
from tinygraph.plan.arrays import Array, Instruction, View, ordered, strided


@dataclass
class Plan:
    """One call of a function, one iteration of a loop, or one side of a branch."""

    arguments: list[Array]
    instructions: list[Array]  # in an order that works, with the writes last
    writes: dict[Array, Array]  # the instructions that change an argument, and that argument
    after: dict[Array, list[Array]]  # what must precede an instruction, besides its operands
    outputs: list[View]  # each is the whole of an array of its own
    replacements: dict[Array, View]  # likewise: new values that cannot go into their argument

    def split(self, is_early: Callable[[Array], bool]) -> tuple[list[Array], list[Array]]:
        """The instructions that `is_early` picks, with all that they need; and the others."""
        early = set(ordered(filter(is_early, self.instructions)))
        return (
            [array for array in self.instructions if array in early],
            [array for array in self.instructions if array not in early],
        )

    def walk(self, times: int = 1) -> Iterator[tuple[Array, int]]:
        """Each instruction, those of inner plans too, and how often it may run."""
        for array in self.instructions:
            yield array, times
            for inner in array.op.plans if isinstance(array.op, Control) else ():
                yield from inner.walk(times * getattr(array.op, "count", 1))


# Arithmetic


@dataclass(frozen=True)
class Fold(Instruction):
    """(x,): the sum, prod, max, min or argmax over `axes`, which stay with length 1.

    A sum or a product is formed in the array's dtype. An argmax has one axis.
    """

    kind: str
    axes: tuple[int, ...]

    def run(self, xp: Host, out: Any, x: Any) -> None:
        if self.kind == "argmax":
            out[...] = x.argmax(self.axes[0]).reshape(out.shape)
        elif self.kind in ("sum", "prod"):
            getattr(x, self.kind)(self.axes, out.dtype, out, True)
        else:
            getattr(x, self.kind)(self.axes, out, True)


@dataclass(frozen=True)
class Product(Instruction):
    """(a, b): a @ b, for float matrices that are contiguous, or transposes of contiguous ones."""

    def run(self, xp: Host, out: Any, a: Any, b: Any) -> None:
        out[...] = xp.dot(a, b)


@dataclass(frozen=True)
class Compute(Instruction):
    """(*the op's inputs): an op that cannot fail once its shapes are checked, on contiguous data.

    Convolutions without padding, batched products and running sums are of this kind.
    """

    op: Op

    def run(self, xp: Host, out: Any, *operands: Any) -> None:
        out[...] = self.op.perform(xp, *operands)


# Indexing


@dataclass(frozen=True)
class Positions(Instruction):
    """(indices,): the same counted from the start of an axis. Raises if one is out of bounds."""

    kind: str  # "label" may not count from the end
    size: int

    def run(self, xp: Host, out: Any, indices: Any) -> None:
        check_bounds(self.kind, indices, 0, self.size)
        out[...] = indices.astype("int64") % self.size


@dataclass(frozen=True)
class Take(Instruction):
    """(x, *positions): x[positions], for vectors of one length that index the first axes."""

    def run(self, xp: Host, out: Any, x: Any, *positions: Any) -> None:
        out[...] = x[positions]


@dataclass(frozen=True)
class Blank(Instruction):
    """(): room whose every element a chain of `Assign` is going to set."""


class InPlace(Instruction):
    """An instruction that changes its first operand, which nothing else may read."""


@dataclass(frozen=True)
class AddProduct(InPlace):
    """(matrix, alpha, a, b): matrix += alpha * (a @ b), with a and b as for `Product`.

    A known alpha is never 0, but a call may bring one. BLAS then misses the product's NaNs.
    """

    def run(self, xp: Host, out: Any, matrix: Any, alpha: Any, a: Any, b: Any) -> None:
        out += alpha * xp.dot(a, b)


@dataclass(frozen=True)
class AddTwoProducts(InPlace):
    """(matrix, alpha, a, b, c, d, room): matrix += alpha * (a @ b + c @ d), for short products.

    b and d are contiguous. `room` has the matrix's shape, for a back end that forms the sum whole.
    """

    def run(self, xp: Host, out: Any, matrix: Any, alpha: Any, *operands: Any) -> None:
        a, b, c, d, _ = operands
        out += alpha * (xp.dot(a, b) + xp.dot(c, d))


@dataclass(frozen=True)
class AddNumber(InPlace):
    """(x, number): x += number, which is nearly always 0 and then costs nothing."""

    def run(self, xp: Host, out: Any, x: Any, number: Any) -> None:
        out += number


@dataclass(frozen=True)
class Put(InPlace):
    """(x, rows, *positions): part[positions] = rows, or += rows, one row after another."""

    mode: str  # "set" or "inc"
    region: tuple[Shape, Shape, int]  # the shape, strides and offset of that part of x

    def part(self, array: Array) -> View:
        return View(array, *self.region)

    def run(self, xp: Host, out: Any, x: Any, rows: Any, *positions: Any) -> None:
        part = strided(out, *self.region)
        if self.mode == "set":
            part[positions] = rows
        else:
            np.add.at(part, positions, rows)


@dataclass(frozen=True)
class Assign(InPlace):
    """(x, y): x[box] = y, or += y."""

    mode: str
    box: tuple[range, ...]  # one for each axis, rising
    is_apart: bool = False  # whether it shares no element with the other links of its chain

    @property
    def key(self) -> tuple[slice, ...]:
        return tuple(slice(side.start, side.stop, side.step) for side in self.box)

    def part(self, array: Array) -> View:
        return array.view.selected(self.key)

    def run(self, xp: Host, out: Any, x: Any, y: Any) -> None:
        if self.mode == "set":
            out[(*self.key, ...)] = y
        else:
            out[(*self.key, ...)] += y


# Random numbers


@dataclass(frozen=True)
class MrgDraw(Instruction):
    """(streams,): a vector that holds those streams afterwards, and then the integers drawn."""

    draws: int  # how many, one after another
    count: int  # of integers in each

    def run(self, xp: Host, out: Any, streams: Any) -> None:
        moved, integers = out[: streams.size], out[streams.size :]
        mrg.draw(streams, moved.reshape(streams.shape), integers.reshape(self.draws, -1))


@dataclass(frozen=True)
class Advance(Instruction):
    """(generator, size, *parameters): a sample, which moves that very generator on."""

    node: Variable

    @property
    def draw(self) -> Draw:
        assert isinstance(self.node.op, Draw)
        return self.node.op

    def run(self, xp: Host, out: Any, *operands: Any) -> None:
        out[...] = self.draw.advance(*operands)


@dataclass(frozen=True)
class Duplicate(Instruction):
    """(generator,): a copy, which a loop may advance."""


# Instructions with several results


@dataclass(frozen=True, eq=False)
class Part(Instruction):
    """(maker,): one of the `results` that another instruction fills."""


@dataclass(eq=False)
class Call(Instruction):
    """(*the node's inputs): any other op, through its own `perform`. It may fail."""

    node: Variable
    results: list[Array]


@dataclass(eq=False)
class Control(Instruction):
    """An instruction that holds plans. Its operands are their arguments, in order."""

    plans: list[Plan]
    results: list[Array]


@dataclass(eq=False)
class If(Control):
    """(*arguments, condition): the outputs of the first plan if it is true, else of the second."""


@dataclass(eq=False)
class Repeat(Control):
    """(*sequences, *first states, *fixed arrays): run the plan `count` times.

    The plan sees one row of each sequence, and changes the states in place. The results are the
    last states, and then a stack for each output. A stack with fewer rows keeps the latest ones.
    """

    count: int = 0
    sequence_count: int = 0
    state_count: int = 0
    backwards: bool = False  # whether to walk the sequences and the stacks from their last rows
    until: list[Array] = field(default_factory=list)  # a state that ends the loop once it is true


def changed_operands(array: Array) -> range:
    """The positions of the operands that turn into its first results, in the same memory."""
    op = array.op
    if isinstance(op, Repeat):
        return range(op.sequence_count, op.sequence_count + op.state_count)
    return range(1 if isinstance(op, InPlace) else 0)


def results_of(array: Array) -> list[Array]:
    """The arrays that an instruction fills."""
    if isinstance(array.op, Call | Control):
        return array.op.results
    return [] if isinstance(array.op, Part) else [array]


def run(array: Array, xp: Host, out: Any, *operands: Any) -> None:
    """Carry out an instruction that fills one tensor, in the plainest way."""
    if isinstance(array.op, Elemwise):
        out[...] = array.op.perform(xp, *operands)
    else:
        array.op.run(xp, out, *operands)


def can_fail(array: Array) -> bool:
    """Whether the instruction may raise, depending on the values of a call."""
    op = array.op
    if isinstance(op, Control):
        return any(can_fail(inner) for plan in op.plans for inner in plan.instructions)
    if isinstance(op, Advance):  # known parameters were tried when the plan was made
        return not all(view.is_known for view in array.operands[1:])
    return isinstance(op, Call | Positions) or (op is power and not is_float(array.dtype))


def work_of(array: Array) -> int:
    """Roughly, how many numbers it multiplies or moves."""
    op = array.op
    if isinstance(op, Product | AddProduct):
        return array.size * array.operands[-1].shape[0]
    if isinstance(op, AddTwoProducts):
        return array.size * (array.operands[3].shape[0] + array.operands[5].shape[0])
    if isinstance(op, Compute) and hasattr(op.op, "multiplications"):
        return op.op.multiplications(array.shape, *[view.shape for view in array.operands])
    if isinstance(op, Put | Assign):
        return array.operands[1].size
    if isinstance(op, Take):
        return array.size
    if isinstance(op, Control | Part | Blank | AddNumber):
        return 0
    return max(view.size for view in [array.view, *array.operands])
