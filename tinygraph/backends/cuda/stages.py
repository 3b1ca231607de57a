"""Stages: the parallel passes of which a kernel is made.

A stage has `count` elements, and its text is a loop in which a *team* of blocks deals them out to
its threads. The team is the whole grid for a large stage, and one block for a small one.
"""

import math
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from tinygraph.backends.cuda.kernels import Text, offset_of
from tinygraph.plan.arrays import Array, View
from tinygraph.plan.formulas import C_TYPES, MRG_LAGS, MRG_STEP
from tinygraph.plan.fuse import Task
from tinygraph.plan.instructions import AddNumber, MrgDraw, Put

THREADS_OF_A_GPU = 2**17  # about as many as it takes to fill a large one


class Team(NamedTuple):
    """The threads that share a stage."""

    block: str  # the number of this block within the team
    blocks: str
    block_size: int
    size: int  # how many threads the stage may count on
    rows: int = 0  # if set, the team has the rows from `top` to `bottom`, out of so many
    own_rows: int = 0  # and at most so many of them

    def share(self, count: int) -> int:
        """How many of so many elements are this team's."""
        return count // self.rows * self.own_rows if self.rows else count

    def bounds(self, text: Text, count: int) -> tuple[str, str]:
        """Its first element, and the one after its last."""
        if not self.rows:
            return "0", text.number(count)
        in_a_row = text.number(count // self.rows)
        return f"top * {in_a_row}", f"bottom * {in_a_row}"

    @contextmanager
    def for_each(self, text: Text, count: int) -> Iterator[None]:
        """A loop over the elements i, in which neighbouring threads take neighbouring ones."""
        start, stop = self.bounds(text, count)
        first = f"{start} + (Index){self.block} * blockDim.x + threadIdx.x"
        with text.block(f"for (Index i = {first}; i < {stop}; i += {self.blocks} * blockDim.x)"):
            yield


@dataclass(eq=False)
class Stage:
    """One task, as a part of a kernel."""

    task: Task
    count: int  # of elements
    work: int  # roughly, how many numbers it reads

    def threads(self, team: Team) -> int:
        """How many it can keep busy."""
        return self.count

    def keeps_to_its_rows(self, rows: int, changing: Set[Array]) -> bool:
        """Whether each of so many equal parts of it touches only that part of `changing` arrays."""
        return rows == 1

    def write(self, text: Text, team: Team) -> None:
        raise NotImplementedError


class Scatter(Stage):
    """A `Put`, with a thread for each element of its rows.

    Rivals for a position add up atomically. Where they are set, expanding.py has made them equal.
    """

    def __init__(self, array: Array) -> None:
        self.array, self.op, rows = array, array.op_as(Put), array.operands[1]
        self.atomic_type = _ATOMIC_TYPES.get(array.dtype)
        # A GPU cannot add narrow integers atomically, so a thread then walks down a column.
        self.is_by_column = self.op.mode == "inc" and not self.atomic_type
        count = rows.size // rows.shape[0] if self.is_by_column else rows.size
        super().__init__(array, count if self.op.part(array).size else 0, rows.size)

    def write(self, text: Text, team: Team) -> None:
        _, rows, *positions = self.array.operands
        part = self.op.part(self.array)
        target, value = picked(text, part, positions), in_row(text, rows)
        with team.for_each(text, self.count):
            if self.is_by_column:
                sign = "|" if rows.dtype == "bool" else "+"
                text.add("const Index column = i;")
                text.add(f"for (Index row = 0; row < {text.number(rows.shape[0])}; row++)")
                text.add(f"    {target} {sign}= {value};")
                return
            text.add(row_and_column(rows.shape))
            if self.op.mode == "set":
                text.add(f"{target} = {value};")
            elif self.op.mode == "max":
                text.add(f"atomicMax(&{target}, {value});")
            elif rows.dtype == "float64":
                text.add(*_ADD_DOUBLES.format(target=target, value=value).splitlines())
            else:
                text.add(f"atomicAdd(({self.atomic_type}*)&{target}, {value});")


_ATOMIC_TYPES = {
    "float32": "float",
    "float64": "double",
    **dict.fromkeys(["int32", "uint32"], "unsigned"),
    **dict.fromkeys(["int64", "uint64"], "unsigned long long"),
}

_ADD_DOUBLES = """\
#if __CUDA_ARCH__ >= 600
atomicAdd(&{target}, {value});
#else
unsigned long long* const word = (unsigned long long*)&{target};
for (unsigned long long seen = *word, assumed = ~seen; seen != assumed;) {{
    assumed = seen;
    seen = atomicCAS(word, assumed, __double_as_longlong(__longlong_as_double(seen) + {value}));
}}
#endif"""


def row_and_column(shape: tuple[int, ...]) -> str:
    """Defines both for element i, where all axes but the first count as columns."""
    columns = math.prod(shape[1:])
    return f"const Index row = i / {columns}, column = i % {columns};"


def _columns(view: View, row_axes: int) -> str:
    return offset_of(view.shuffled(range(row_axes, view.ndim)), "column")


def in_row(text: Text, rows: View) -> str:
    """rows[row, column]"""
    return text.at(rows, f"row * {rows.strides[0]}", _columns(rows, 1))


def picked(text: Text, x: View, positions: list[View]) -> str:
    """x[positions][row, column]"""
    offsets = [
        f"(Index){text.element(along_axis, 'row')} * {stride}"
        for along_axis, stride in zip(positions, x.strides)
    ]
    return text.at(x, *offsets, _columns(x, len(positions)))


class Addition(Stage):
    """An `AddNumber`, which touches no element if the number is 0."""

    def __init__(self, array: Array) -> None:
        super().__init__(array, array.size, array.size)
        self.array = array

    def write(self, text: Text, team: Team) -> None:
        number = text.element(self.array.operands[1].first())
        with text.block(f"if ({number} != 0)"), team.for_each(text, self.count):
            text.add(f"{text.element(self.array.view)} += {number};")


class Streams(Stage):
    """An `MrgDraw`. Thread i is stream i of n, and gives the numbers i, i + n, i + 2 n, ..."""

    def __init__(self, array: Array) -> None:
        super().__init__(array, array.operands[0].shape[1], array.size)
        self.array = array

    def write(self, text: Text, team: Team) -> None:
        op, (streams,) = self.array.op_as(MrgDraw), self.array.operands
        before, after = text.pointer(streams), text.pointer(self.array.view)
        n, stride = text.number(self.count), text.number(streams.strides[0])
        draws, count = text.number(op.draws), text.number(op.count)
        with team.for_each(text, self.count):
            for row, lag in enumerate(MRG_LAGS):
                text.add(f"unsigned {lag} = {before}[{row} * {stride} + i];")
            with (
                text.block(f"for (Index draw = 0; draw < {draws}; draw++)"),
                text.block(f"for (Index place = i; place < {count}; place += {n})"),
            ):
                text.add(*MRG_STEP, "a2 = a1, a1 = a0, a0 = a, b2 = b1, b1 = b0, b0 = b;")
                text.add(f"{after}[6 * {n} + draw * {count} + place] = drawn;")
            for row, lag in enumerate(MRG_LAGS):
                text.add(f"{after}[{row} * {n} + i] = {lag};")


def kind_of_stage(array: Array) -> type[Scatter | Addition | Streams] | None:
    """For an instruction that is a stage by itself."""
    match array.op:
        case Put() if array.op.mode == "set" or array.dtype in C_TYPES:
            return Scatter
        case AddNumber() if array.dtype in C_TYPES:
            return Addition
        case MrgDraw():
            return Streams
    return None
