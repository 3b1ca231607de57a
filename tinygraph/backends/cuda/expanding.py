"""Spelling some instructions in simpler ones, each of which can keep a whole GPU busy.

a convolution          a copy that unfolds the images, and one product
a long reduction       many short ones, and then a reduction of their results
x[positions] = rows    first find the last row for each position, so that rivals agree
a binomial draw        the host draws uniform numbers, and the GPU compares them with its chances
"""

import math
from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from tinygraph.graph.op import Shape
from tinygraph.graph.types import TensorType
from tinygraph.ops import scalar
from tinygraph.ops.conv import Correlate, FilterGradient, ImageGradient
from tinygraph.ops.random import Draw
from tinygraph.ops.windows import Slide
from tinygraph.plan.arrays import Array, Instruction, View, ordered, with_merged_axes
from tinygraph.plan.build import Builder, copy_of
from tinygraph.plan.formulas import C_TYPES
from tinygraph.plan.instructions import (
    AddProduct,
    Advance,
    Assign,
    Blank,
    Compute,
    Control,
    Fold,
    Plan,
    Put,
    Take,
)

LONGEST_FOLD = 4096  # terms that one block adds up, unless there are results enough to go round
ENOUGH_RESULTS = 4096
TERMS_IN_A_PART = 1024
LARGEST_UNFOLDED = 2**30  # bytes; beyond that a convolution goes row by row, as on the CPU
LARGEST_KEPT_UNFOLDED = 2**26  # bytes; the gradient unfolds larger images again

_COMBINING = {"sum": scalar.add, "prod": scalar.mul, "max": scalar.maximum, "min": scalar.minimum}


@dataclass(frozen=True)
class Refold(Instruction):
    """(unfolded,): images in which each pixel is the sum of all its copies in `unfolded`.

    Its axes are (row in the window, channel, column in the window, ..., *the stops, batch).
    """

    slides: tuple[Slide, ...]


@dataclass(frozen=True)
class Trial(Instruction):
    """(uniform numbers, chances): NumPy's binomial draw of one trial, which checks the chances."""


def expand(plan: Plan, host: Set[Array] = frozenset()) -> None:
    """Change the plan and those within it, keeping all values. `host` has what the host computes."""
    builder, instructions = Builder(), []
    seen = set(plan.instructions)
    for array in plan.instructions:
        for inner in array.op.plans if isinstance(array.op, Control) else ():
            expand(inner)
        if array.size and array not in host:
            _expand_one(builder, plan, array)
        added = ordered(array.inputs, lambda x: x not in seen and not x.is_given)
        seen.update(added)
        for earlier in plan.after.values() if added else ():
            if array in earlier:  # what overwrites its operands must wait for their new readers too
                earlier += added
        instructions += [*added, array]
    plan.instructions = instructions


def _expand_one(builder: Builder, plan: Plan, array: Array) -> None:
    match array.op:
        case Compute(Correlate() | ImageGradient() | FilterGradient() as op):
            _become(array, _convolution(builder, op, array))
        case Fold(kind, axes) if array.operands[0].dtype == "float16":  # which C does not have
            x = builder.cast(array.operands[0], "float32")
            dtype = "float32" if array.dtype == "float16" else array.dtype
            _become(array, builder.cast(_in_rounds(builder, kind, x, axes, dtype), array.dtype))
        case Fold(kind, axes) if _is_long(kind, array.operands[0], axes):
            _become(array, _in_rounds(builder, kind, array.operands[0], axes, array.dtype))
        case AddProduct() if not array.operands[1].is_known and array.operands[3].shape[0] > 2:
            matrix, alpha, a, b = array.operands  # cuBLAS would miss the NaNs if alpha were 0
            term = builder.elemwise(scalar.mul, alpha, builder.product(a, b))
            array.op, array.operands = Assign("inc", tuple(map(range, array.shape))), (matrix, term)
        case Put("set", (shape, _, _)):
            x, rows, *positions = array.operands
            if rows.strides[0]:  # so the rows may differ
                array.operands = (x, _last_rivals(builder, shape, rows, positions), *positions)
        case Advance() if _is_one_trial(array):
            _compare_on_the_gpu(builder, plan, array)


def _become(array: Array, view: View | None) -> None:
    """Make `array` a copy of `view`, which costs nothing once it shares that one's stage."""
    if view:
        array.op, array.operands = scalar.CASTS[array.dtype], (view,)


# Convolution. ops/conv.py has the order of the axes, and the plan has already padded the images.


def _convolution(
    builder: Builder, op: Correlate | ImageGradient | FilterGradient, array: Array
) -> View | None:
    a, b = array.operands[:2]
    images = array.shape if isinstance(op, ImageGradient) else a.shape
    filters = array.shape if isinstance(op, FilterGradient) else b.shape
    rows, count, *others = op.result_shape(images, filters)
    window, stops = filters[1:], (rows, *others)
    size = math.prod(window + stops) * np.dtype(array.dtype).itemsize
    if array.dtype not in ("float32", "float64") or size > LARGEST_UNFOLDED:
        return None

    def by_filter(result: View) -> View:
        swapped = builder.contiguous(result.shuffled([1, 0, *range(2, result.ndim)]))
        return swapped.reshaped((count, math.prod(stops)))

    if isinstance(op, ImageGradient):
        weights = b.reshaped((count, math.prod(window)))
        unfolded = builder.product(weights.T, by_filter(a)).reshaped(window + stops)
        return builder.array(Refold(op.slides), [unfolded], images, array.dtype)

    copying = builder.contiguous if size <= LARGEST_KEPT_UNFOLDED else copy_of
    unfolded = copying(_windows(a, op.slides, window, stops))
    unfolded = unfolded.reshaped((math.prod(window), math.prod(stops)))
    if isinstance(op, FilterGradient):
        return builder.product(by_filter(b), unfolded.T).reshaped(filters)
    result = builder.product(b.reshaped((count, math.prod(window))), unfolded)
    return result.reshaped((count, *stops)).shuffled([1, 0, *range(2, array.view.ndim)])


def _windows(images: View, slides: tuple[Slide, ...], window: Shape, stops: Shape) -> View:
    """What each element of the window sees at each stop."""
    down, channel, *across, batch = images.strides
    sliding = list(zip([down, *across], slides))
    within = [stride * slide.dilation for stride, slide in sliding]
    between = [stride * slide.stride for stride, slide in sliding]
    strides = [within[0], channel, *within[1:], *between, batch]
    strides = [stride if length > 1 else 0 for stride, length in zip(strides, window + stops)]
    return View(images.base, window + stops, tuple(strides), images.offset)


# Reductions


def _is_long(kind: str, x: View, axes: tuple[int, ...]) -> bool:
    terms = math.prod(x.shape[axis] for axis in axes)
    return kind != "argmax" and terms > LONGEST_FOLD and x.size // terms < ENOUGH_RESULTS


def _in_rounds(builder: Builder, kind: str, x: View, axes: tuple[int, ...], dtype: str) -> View:
    """As `Builder.fold`, with no fold that is long."""
    if not _is_long(kind, x, axes):
        return builder.fold(kind, x, axes, dtype)
    kept = x.shuffled(axis for axis in range(x.ndim) if axis not in axes)
    slowest_first = sorted(axes, key=lambda axis: -abs(x.strides[axis]))
    (terms,) = with_merged_axes([x.shuffled(slowest_first)])

    def folded(offset: int, shape: Shape, strides: Shape) -> View:
        """The fold of these terms: first of all their axes but one, and then of that one."""
        view = View(x.base, kept.shape + shape, kept.strides + strides, x.offset + offset)
        first, *inner = range(kept.ndim, view.ndim)
        parts = _in_rounds(builder, kind, view, tuple(inner), dtype) if inner else view
        return builder.reshape(_in_rounds(builder, kind, parts, (first,), dtype), kept.shape)

    if terms.ndim > 1:
        total = folded(0, terms.shape, terms.strides)
    else:
        (stride,), (count, left_over) = terms.strides, divmod(terms.size, TERMS_IN_A_PART)
        total = folded(0, (count, TERMS_IN_A_PART), (TERMS_IN_A_PART * stride, stride))
        if left_over:
            rest = folded((terms.size - left_over) * stride, (left_over,), (stride,))
            total = builder.elemwise(_COMBINING[kind], total, rest)
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    return builder.reshape(total, shape)


# Scatters


def _last_rivals(builder: Builder, shape: Shape, rows: View, positions: list[View]) -> View:
    """For each row, the last one that goes to the same position of an array of this shape."""
    count, table = rows.shape[0], Array(Blank(), (), shape[: len(positions)], "int64").view
    numbers = builder.known(np.arange(count, dtype="int64"))
    for mode, values in ("set", builder.number(0, "int64", (count,))), ("max", numbers):
        operands = table, values, *positions
        table = Array(Put(mode, table[1:]), operands, table.shape, "int64").view
    last = builder.array(Take(), [table, *positions], (count,), "int64")
    return builder.array(Take(), [rows, last], rows.shape, rows.dtype)


# Draws


def _is_one_trial(array: Array) -> bool:
    if array.op_as(Advance).draw.distribution != "binomial":
        return False
    _, _, trials, chances = array.operands
    lengths = zip(chances.shape[::-1], array.shape[::-1])
    fits = chances.ndim <= len(array.shape) and all(ours in (1, wanted) for ours, wanted in lengths)
    has_types = C_TYPES.keys() >= {array.dtype, chances.dtype}
    return fits and has_types and not trials.ndim and trials.is_number(1) and not chances.is_known


def _compare_on_the_gpu(builder: Builder, plan: Plan, array: Array) -> None:
    """One trial uses up one uniform number, whatever its chance."""
    generator, size, _, chances = array.operands
    node = array.op_as(Advance).node
    sample_type = TensorType("float64", [False] * len(array.shape))
    op = Advance(Draw("uniform", sample_type)(*node.inputs))
    bounds = builder.number(0, "float64"), builder.number(1, "float64")
    uniform = Array(op, (generator, size, *bounds), array.shape, "float64")
    plan.after[uniform] = plan.after.pop(array, [])
    array.op, array.operands = Trial(), (uniform.view, chances.broadcast(array.shape))
