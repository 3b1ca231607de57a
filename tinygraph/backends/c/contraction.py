"""A call of product.c, which multiplies in one of three ways."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinygraph.backends.c.kernel_call import (
    LOOP_COUNTER,
    KernelCall,
    KernelWriter,
    Prebuilt,
    parts_for,
    room,
)
from tinygraph.backends.c.kernels import add_parts, axes_of
from tinygraph.plan.arrays import View
from tinygraph.plan.build import Builder

DENSE, SKIPPING, DOTS = range(3)  # dense.h, skipping.h and dots.h
BY_BATCH, BY_ROWS, BY_COLUMNS, BY_DEPTH = range(4)

BLOCK_BYTES = 2**18  # of b that dense.h packs at a time; it should stay in the L2 cache
VECTOR_BYTES = 64  # none is longer
_PANEL_BYTES = 256  # no tile of dense.h is wider
_MULTIPLICATIONS_AT_ONCE = 3  # in the time of one in a pass, for counting the work of a thread

# As in skipping.h: the size of `struct room`, a panel's rows, and the most bytes in one of them.
_ROOM_BEFORE_PANELS, _PANEL_DEPTH, _ROW_BYTES = 656 * 1024, 64, 512
_SHARE_THAT_BREAKS_EVEN = 0.62  # of factors that are not 0, where a panel has its full width
_WORTH_ASKING = 400_000  # multiplications
_SAMPLES, _SAMPLE_LENGTH = 64, 8


def one(dtype: str) -> View:
    return Builder().number(1, dtype)


@dataclass(frozen=True)
class Contraction:
    """c[I, J] = a[I, K] b[K, J], where each capital stands for several axes of the views."""

    a: View
    b: View
    c: View
    row_axes: int = 1  # how many axes I has
    alpha: View | None = None  # with it, c += alpha a b
    way: int = DENSE
    keeps: bool = False  # whether b is the same in each iteration of a loop, and packed only once
    earlier_calls: View = LOOP_COUNTER  # of this one, since that loop began
    # If it is not 0, rows of c overlap within runs of so many, and one thread does a whole run.
    overlap: int = 0
    batch: tuple[int, ...] = (1, 0, 0, 0)  # how many such products, and their strides in a, b and c

    @cached_property
    def axes(self) -> list[list[int]]:
        """A `struct axes` for each of I, J and K."""
        a, b, c, row_axes = self.a, self.b, self.c, self.row_axes
        depth_axes = a.ndim - row_axes
        return [
            axes_of(_axes(a, 0, row_axes), _axes(c, 0, row_axes)),
            axes_of(_axes(b, depth_axes, b.ndim), _axes(c, row_axes, c.ndim)),
            axes_of(_axes(a, row_axes, a.ndim), _axes(b, 0, depth_axes)),
        ]

    @property
    def lengths(self) -> list[int]:
        """The rows, the columns and the depth."""
        return [math.prod(index[1::3]) for index in self.axes]

    @property
    def lanes(self) -> int:
        return VECTOR_BYTES // np.dtype(self.c.dtype).itemsize

    def run_along(self, index: int) -> int:
        """For how long I (0), J (1) or K (2) goes through adjacent numbers in both its arrays."""
        length, *strides = self.axes[index][-3:]
        return length if strides == [1, 1] else 1

    def share_worth_skipping(self, threads: int) -> float:
        """With a smaller share of a's numbers that are not 0, skipping.h is the quicker way."""
        rows, columns, depth = self.lengths
        run = self.axes[1][-3]
        if rows * columns * depth < _WORTH_ASKING or self.a.size <= _SAMPLE_LENGTH:
            return 0
        split, _, parts = self._division(threads)
        own_columns = columns / parts if split == BY_COLUMNS else columns
        busy_lanes = run / (math.ceil(run / self.lanes) * self.lanes)
        width = min(1, own_columns * np.dtype(self.c.dtype).itemsize / _ROW_BYTES)
        return _SHARE_THAT_BREAKS_EVEN * busy_lanes * width if busy_lanes * width > 0.3 else 0

    def calls(self, threads: int) -> list[KernelCall]:
        """The kernel calls that work out this product, on at most that many threads."""
        (rows, columns, depth), dtype = self.lengths, self.c.dtype
        split, unit, parts = self._division(threads)
        own_columns = columns // parts + unit if split == BY_COLUMNS else columns
        size = self._size_of_room(own_columns * np.dtype(dtype).itemsize, depth)
        rooms = room("panels", (parts, size), lasts=self.keeps)
        others = room("sums 0", (parts - 1 if split == BY_DEPTH else 0, rows * columns), dtype)
        pointers: list = [self.a, self.b, self.c, self.alpha or one(dtype)]
        pointers += [rooms, others, self.earlier_calls]
        numbers = [self.alpha is not None, split, unit, parts, size, self.keeps, *self.batch]
        numbers += [number for index in self.axes for number in index]
        kernel = Prebuilt("product.c", dtype, self.way)
        calls = [KernelCall(kernel, pointers, numbers, parts, parts)]
        if others.size:
            calls.append(add_parts(self.c, others, threads))
        return calls

    def _size_of_room(self, row_bytes: int, depth: int) -> int:
        """For a thread whose part of b has this size."""
        row_bytes = math.ceil(row_bytes / _PANEL_BYTES) * _PANEL_BYTES
        if self.way != SKIPPING:
            return row_bytes * depth if self.keeps else BLOCK_BYTES
        if not self.keeps:
            row_bytes, depth = _ROW_BYTES, _PANEL_DEPTH
        rows_and_header = _PANEL_DEPTH + 4  # which is enough even for a panel of one short vector
        return _ROOM_BEFORE_PANELS + math.ceil(depth / _PANEL_DEPTH) * rows_and_header * row_bytes

    def _division(self, threads: int) -> tuple[int, int, int]:
        """Which index the threads divide, in multiples of what, and into how many parts."""
        (rows, columns, depth), lanes = self.lengths, self.lanes
        work = self.batch[0] * rows * columns * depth // _MULTIPLICATIONS_AT_ONCE
        if self.batch[0] > 1:
            split, unit, length = BY_BATCH, 1, self.batch[0]
        elif self.overlap:
            split, unit, length = BY_ROWS, self.overlap, rows
        elif depth >= 16 * max(rows, columns):  # c is small, so each thread can have its own
            split, unit, length = BY_DEPTH, lanes, depth
        elif columns >= min(rows, 8 * lanes * threads):  # each thread packs only its part of b
            split, unit, length = BY_COLUMNS, lanes, columns
        else:
            split, unit, length = BY_ROWS, 2, rows
        return split, unit, parts_for(work, math.ceil(length / unit), threads)


def _axes(view: View, start: int, stop: int) -> View:
    return View(view.base, view.shape[start:stop], view.strides[start:stop])


def has_few_nonzeros(x: View, share: float, turns: View | None = None) -> KernelCall:
    """The question whether under this share of x is not 0, by a sample. x lies in one piece.

    turns[0] then says how often the answer has been no before in this loop, and turns[1] yes.
    """
    writer = KernelWriter()
    numbers, counter = writer.pointer(x), writer.pointer(LOOP_COUNTER)
    counts = writer.pointer(turns or room("turns", (2,), "int64"))
    starts = writer.number(x.size - _SAMPLE_LENGTH)
    limit = writer.number(round(share * _SAMPLES * _SAMPLE_LENGTH))
    lines = [
        "int count = 0;",
        f"for (unsigned sample = 1; sample <= {_SAMPLES}; sample++) {{",
        "    const double where = sample * 2654435769u * 0x1p-32; /* by the golden ratio */",
        f"    const number first = where * {starts};",
        f"    for (int i = 0; i < {_SAMPLE_LENGTH}; i++) count += {numbers}[first + i] != 0;",
        "}",
        f"const int answer = count < {limit};",
        f"if (*{counter} == 0) {counts}[0] = {counts}[1] = -1;",
        f"{counts}[answer]++;",
        "if (answer) return 1;",
    ]
    return writer.call(lines)
