"""Products and convolutions, as calls of the two kernels that have files of their own.

A matrix times a few vectors is bound by reading the matrix: that is a *pass*, in pass.c. Everything
else is bound by arithmetic: that is a *contraction*, in product.c.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinygraph.backends.c.calls import KernelCall, LoopCounter, Prebuilt, Room, parts_for
from tinygraph.backends.c.kernels import add_parts, fill_with_zeros
from tinygraph.ops.conv import Correlate, FilterGradient
from tinygraph.ops.windows import Slide
from tinygraph.plan.arrays import Array, View, with_merged_axes
from tinygraph.plan.build import Builder
from tinygraph.plan.instructions import AddProduct, Product
from tinygraph.plan.windows import windows_of

MOST_VECTORS = 32  # in a pass
BLOCK_BYTES = 2**18  # of b that a contraction packs at a time; it should stay in the L2 cache
_PANEL_BYTES = 256  # no tile is wider
_MULTIPLICATIONS_AT_ONCE = 8  # in the time of one in a pass, for counting the work of a thread

DOT, COMBINE, UPDATE = range(3)
BY_BATCH, BY_ROWS, BY_COLUMNS, BY_DEPTH = range(4)


def _one(dtype: str) -> View:
    return Builder().number(1, dtype)


class Term(NamedTuple):
    """One product of a pass: u = M v (DOT), v = u M (COMBINE), or M += alpha u' v (UPDATE)."""

    kind: int
    matrix: View  # contiguous, (rows, columns)
    u: View  # (count, rows)
    v: View  # contiguous, (count, columns)
    alpha: View | None = None


def as_term(array: Array, most_vectors: int) -> Term | None:
    """The form of a product in which the matrix is largest, if it has one with so few vectors."""
    out, terms = array.view, []
    if isinstance(array.op, AddProduct):
        _, alpha, a, b = array.operands
        terms = [Term(UPDATE, out, a.T, b, alpha)]
    elif isinstance(array.op, Product):
        a, b = array.operands
        terms = [Term(COMBINE, b, a, out), Term(DOT, b.T, out, a)]
        terms += [Term(COMBINE, a.T, b.T, out.T), Term(DOT, a, out.T, b.T)]
    fitting = [
        term
        for term in terms
        if term.matrix.is_contiguous
        and term.v.is_contiguous
        and term.v.shape[0] <= min(most_vectors, *term.matrix.shape)
    ]
    return max(fitting, key=lambda term: (term.matrix.size, term.matrix.shape[1]), default=None)


def matrix_pass(terms: Sequence[Term], backwards: bool, threads: int) -> list[KernelCall]:
    """The call of pass.c, and those that add up the threads' sums."""
    matrix, itemsize = terms[0].matrix, np.dtype(terms[0].matrix.dtype).itemsize
    # It goes by the matrix alone, so that each thread meets the same rows in every pass.
    parts = parts_for(matrix.size * terms[0].v.shape[0], 1 + matrix.shape[0] // 8, threads)
    pointers: list[Any] = [matrix]
    numbers, sums = [*matrix.shape, parts, backwards, len(terms)], []
    for place, (kind, _, u, v, alpha) in enumerate(terms):
        # In a COMBINE all rows add to v, so each further thread needs a sum of its own.
        extra_sums = parts - 1 if kind == COMBINE else 0
        others = Room(f"sums {place}", extra_sums * v.size * itemsize)
        pointers += [alpha or _one(matrix.dtype), u, v, others]
        numbers += [kind, v.shape[0], *u.strides]
        if others.size:
            sums.append(add_parts(v, others, parts - 1, threads))
    kernel = Prebuilt("pass.c", matrix.dtype, _thin_variant(terms))
    return [KernelCall(kernel, pointers, numbers, parts, parts), *sums]


def _thin_variant(terms: Sequence[Term]) -> int:
    """A bit for each slot of thin.h that the terms fill, or 0 if they do not fit."""
    slots: list[int] = []
    for term in terms:
        is_second_update = term.kind == UPDATE and UPDATE in slots
        slot = UPDATE + 1 if is_second_update else term.kind
        if slot in slots or term.v.shape[0] > 1:
            return 0
        slots.append(slot)
    return sum(2**slot for slot in slots)


@dataclass
class Contraction:
    """c[I, J] = a[I, K] b[K, J], where each capital stands for several axes of the views."""

    a: View
    b: View
    c: View
    row_axes: int = 1  # how many axes I has
    alpha: View | None = None  # with it, c += alpha a b
    keeps: bool = False  # whether b is the same in each iteration of a loop, and packed only once
    # If it is not 0, rows of c overlap within runs of so many, and one thread does a whole run.
    overlap: int = 0
    batch: tuple[int, ...] = (1, 0, 0, 0)  # how many such products, and their strides in a, b and c

    def calls(self, threads: int) -> list[KernelCall]:
        """The kernel calls that work out this product, on at most that many threads."""
        a, b, c, dtype = self.a, self.b, self.c, self.c.dtype
        depth_axes = a.ndim - self.row_axes
        axes = [
            _index(_axes(a, 0, self.row_axes), _axes(c, 0, self.row_axes)),
            _index(_axes(b, depth_axes, b.ndim), _axes(c, self.row_axes, c.ndim)),
            _index(_axes(a, self.row_axes, a.ndim), _axes(b, 0, depth_axes)),
        ]
        rows, columns, depth = (math.prod(index[1::3]) for index in axes)
        itemsize = np.dtype(dtype).itemsize
        split, unit, parts = self._division(rows, columns, depth, 64 // itemsize, threads)

        room = BLOCK_BYTES
        if self.keeps:
            own_columns = columns // parts + unit if split == BY_COLUMNS else columns
            panels = math.ceil(own_columns * itemsize / _PANEL_BYTES)
            room = panels * _PANEL_BYTES * depth
        extra_sums = parts - 1 if split == BY_DEPTH else 0
        others = Room("sums 0", extra_sums * rows * columns * itemsize)
        pointers: list[Any] = [a, b, c, self.alpha or _one(dtype)]
        pointers += [Room("panels", parts * room, self.keeps), others, LoopCounter()]
        numbers = [self.alpha is not None, split, unit, parts, room, self.keeps, *self.batch]
        numbers += [number for index in axes for number in index]
        calls = [KernelCall(Prebuilt("product.c", dtype), pointers, numbers, parts, parts)]
        if others.size:
            calls.append(add_parts(c, others, parts - 1, threads))
        return calls

    def _division(
        self, rows: int, columns: int, depth: int, lanes: int, threads: int
    ) -> tuple[int, int, int]:
        """Which index the threads divide, in multiples of what, and into how many parts."""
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


def _index(first: View, second: View) -> list[int]:
    """A `struct axes` of product.c."""
    first, second = with_merged_axes([first, second])
    axes = list(zip(first.shape, first.strides, second.strides)) or [(1, 0, 0)]
    return [len(axes), *(number for axis in axes for number in axis)]


def product(array: Array, keeps: bool, threads: int) -> list[KernelCall]:
    """For `Product` and `AddProduct`. `keeps` is as in `Contraction`."""
    a, b = array.operands[-2:]
    alpha = array.operands[1] if isinstance(array.op, AddProduct) else None
    return Contraction(a, b, array.view, alpha=alpha, keeps=keeps).calls(threads)


def batched_product(array: Array, threads: int) -> list[KernelCall]:
    """The products of two stacks of matrices, which the threads divide among them."""
    views = [*array.operands, array.view]
    batch = (array.shape[0], *(view.strides[0] for view in views))
    a, b, c = (view.selected([0]) for view in views)
    return Contraction(a, b, c, batch=batch).calls(threads)


def convolution(array: Array, threads: int) -> list[KernelCall]:
    """For `Correlate` and its two gradients, in the layouts of ops/conv.py and without padding."""
    op, (first, second, *_) = array.op.op, array.operands
    if isinstance(op, Correlate):
        images, filters, outputs = first, second, array.view
    elif isinstance(op, FilterGradient):
        images, filters, outputs = first, array.view, second
    else:
        images, filters, outputs = array.view, second, first

    # Make these three: filters[filter, *window], outputs[filter, *place], patches[*window, *place].
    # A window is (channel, row, column, ...) and a place is (row, column, ..., image).
    down, *across = op.slides
    slides, sizes = [down, Slide(), *across, Slide()], [filters.shape[1], 1, *filters.shape[3:], 1]
    stops = (outputs.shape[0], images.shape[1], *outputs.shape[2:])
    columns = range(4, 2 * images.ndim - 2, 2)
    window, place = [2, 1, *(axis + 1 for axis in columns)], [0, *columns, 2 * images.ndim - 2]
    patches = windows_of(images, slides, sizes, stops).shuffled([*window, *place])
    filters = filters.shuffled([0, 2, 1, *range(3, filters.ndim)])
    outputs = outputs.shuffled([1, 0, *range(2, outputs.ndim)])

    if isinstance(op, Correlate):
        return Contraction(filters, patches, outputs).calls(threads)
    filters = _first_axis_last(filters)
    if isinstance(op, FilterGradient):
        return Contraction(patches, _first_axis_last(outputs), filters, len(window)).calls(threads)
    # Each patch's gradient is added into the image. Patches of different channels never overlap.
    one_channel = math.prod(filters.shape[1:-1])
    adding = Contraction(
        filters, outputs, patches, len(window), _one(array.dtype), False, one_channel
    )
    return [fill_with_zeros(array.view, threads), *adding.calls(threads)]


def _first_axis_last(view: View) -> View:
    return view.shuffled([*range(1, view.ndim), 0])
