"""One call of a kernel: its C text, and the addresses and numbers that the text leaves open.

No size is written into the text. So one build serves every length and every batch size, and a net
unrolled 200 times needs no more kernels than one of its layers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tinygraph.graph.op import Shape
from tinygraph.plan.arrays import Argument, Array, Instruction, View
from tinygraph.plan.fuse import stored_type

WORK_OF_A_THREAD = 40_000  # multiplications; handing less to another core costs more than it saves


@dataclass(frozen=True)
class Room(Instruction):
    """Fills no array: it is memory for the kernels' own use, shared by all rooms of this name."""

    name: str
    lasts: bool  # if so it is not shared, and keeps its contents while other calls run


def room(name: str, shape: Shape, dtype: str = "uint8", lasts: bool = False) -> View:
    return Array(Room(name, lasts), (), shape, dtype).view


LOOP_COUNTER = Array(Argument(), (), (), "int64").view  # of the innermost loop, or 0 outside one


class Spare(NamedTuple):
    """Stands for the normal number that generators.py holds for this generator."""

    generator: View


class FiniteFlags(NamedTuple):
    """Stands for the flags that finite.py keeps for this matrix, or for null if it keeps none."""

    matrix: View

    @property
    def dtype(self) -> str:
        return "bool"


class Prebuilt(NamedTuple):
    """A kernel that has a file of its own in this folder."""

    file: str
    dtype: str
    variant: int = 0  # for a file that is built in several ways
    fuses: bool = True  # whether a multiplication and an addition may round as one


@dataclass
class KernelCall:
    """The threads divide range(extent) into `parts`."""

    kernel: str | Prebuilt  # the body of a C function
    pointers: list[View | FiniteFlags | Spare]
    numbers: list[int]
    extent: int = 1
    parts: int = 1


class InPython(NamedTuple):
    """What has no C form. `function` gives a value for each of `results`."""

    function: Callable[..., Sequence[Any]]
    operands: Sequence[View]
    results: Sequence[Array]


class Either(NamedTuple):
    """Two ways to do one thing. At each run, a kernel looks at the data and chooses."""

    question: KernelCall
    if_yes: Sequence["Action"]
    if_no: Sequence["Action"]


Action = KernelCall | InPython | Either


def parts_for(work: int, extent: int, threads: int) -> int:
    """Into how many parts to divide a range of this extent, so that each has enough work."""
    return max(1, min(threads, extent, work // WORK_OF_A_THREAD))


@dataclass
class KernelWriter:
    """Collects the pointers and the numbers, while the text of a kernel is put together."""

    pointers: list[View | FiniteFlags] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)

    def number(self, value: int) -> str:
        self.numbers.append(value)
        return f"n{len(self.numbers) - 1}"

    def pointer(self, view: View) -> str:
        self.pointers.append(view.first())
        return f"p{len(self.pointers) - 1}"

    def flags(self, matrix: View) -> str:
        self.pointers.append(FiniteFlags(matrix))
        return f"p{len(self.pointers) - 1}"

    def element(self, view: View, counters: Sequence[str] = ()) -> str:
        """The element at `counters`, which are i0, i1, ... unless they are given."""
        terms = []
        for axis, stride in enumerate(view.strides):
            counter = counters[axis] if counters else f"i{axis}"
            if stride == 1 and axis == view.ndim - 1:  # the compiler must know, to use vectors
                terms.append(counter)
            elif stride:
                terms.append(f"{counter} * {self.number(stride)}")
        return f"{self.pointer(view)}[{' + '.join(terms) or 0}]"

    def loops(
        self,
        shape: Sequence[int],
        axes: Sequence[int],
        body: Sequence[str],
        simd: str | None = None,
    ) -> list[str]:
        """`body` within a loop over each of `axes`. The threads divide axis 0.

        With `simd`, which may name a reduction, the innermost loop becomes vector code.
        """
        lines = list(body)
        for axis in reversed(axes):
            start, stop = ("start", "stop") if axis == 0 else ("0", self.number(shape[axis]))
            head = f"for (number i{axis} = {start}; i{axis} < {stop}; i{axis}++) {{"
            lines = [head, *(f"    {line}" for line in lines), "}"]
            if simd is not None and axis == axes[-1]:
                lines.insert(0, f"#pragma omp simd {simd}".strip())
        return lines

    def call(self, lines: Sequence[str], extent: int = 1, parts: int = 1) -> KernelCall:
        declarations = [
            f"{stored_type(view.dtype)} *const p{place} = (void *)pointers[{place}];"
            for place, view in enumerate(self.pointers)
        ]
        declarations += [f"const number n{i} = numbers[{i}];" for i in range(len(self.numbers))]
        text = "\n".join(f"    {line}" for line in [*declarations, *lines, "return 0;"])
        return KernelCall(text, list(self.pointers), self.numbers, extent, parts)
