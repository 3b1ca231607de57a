"""One call of a kernel: its C text, and the addresses and numbers that the text leaves open.

No size is written into the text. So one build serves every length and every batch size, and a net
unrolled 200 times needs no more kernels than one of its layers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tinygraph.plan.arrays import View
from tinygraph.plan.fuse import stored_type

WORK_OF_A_THREAD = 40_000  # multiplications; handing less to another core costs more than it saves


class Room(NamedTuple):
    """Memory for a kernel's own use. Equal rooms of consecutive calls are the same memory."""

    name: str
    size: int  # in bytes
    lasts: bool = False  # whether it has to keep its contents while other calls run


class LoopCounter:
    """Stands for the address of the innermost loop's counter."""


class Prebuilt(NamedTuple):
    """A kernel that has a file of its own in this folder."""

    file: str
    dtype: str
    variant: int = 0  # for a file that is built in several ways


@dataclass
class KernelCall:
    """The threads divide range(extent) into `parts`."""

    kernel: str | Prebuilt  # the body of a C function
    pointers: list[View | Room | LoopCounter]
    numbers: list[int]
    extent: int = 1
    parts: int = 1


def parts_for(work: int, extent: int, threads: int) -> int:
    """Into how many parts to divide a range of this extent, so that each has enough work."""
    return max(1, min(threads, extent, work // WORK_OF_A_THREAD))


@dataclass
class KernelWriter:
    """Collects the pointers and the numbers, while the text of a kernel is put together."""

    pointers: list[View] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)

    def number(self, value: int) -> str:
        self.numbers.append(value)
        return f"n{len(self.numbers) - 1}"

    def pointer(self, view: View) -> str:
        self.pointers.append(view.first())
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
