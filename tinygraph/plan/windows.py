"""Lowering convolution and pooling.

Padding becomes a copy into a larger array, so no back end has to know of borders. All windows of
an image are then one view of it, and pooling is a fold over that view.
"""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from tinygraph.graph.op import Shape
from tinygraph.ops import scalar
from tinygraph.ops.conv import Correlate, FilterGradient, ImageGradient
from tinygraph.ops.pool import MaxPool, SumPool, Unpool
from tinygraph.ops.windows import Slide
from tinygraph.plan.arrays import View
from tinygraph.plan.build import Builder
from tinygraph.plan.instructions import Compute

_STILL = Slide()


def windows_of(x: View, slides: Sequence[Slide], sizes: Sequence[int], stops: Shape) -> View:
    """Each axis of x becomes two: the window's stops, and the elements of the window."""
    shape: list[int] = []
    strides: list[int] = []
    for stride, slide, size, count in zip(x.strides, slides, sizes, stops):
        shape += [count, size]
        strides += [stride * slide.stride * (count > 1), stride * slide.dilation * (size > 1)]
    return View(x.base, tuple(shape), tuple(strides), x.offset)


class _Border:
    """The padding around an array of `shape`."""

    def __init__(self, shape: Shape, slides: Sequence[Slide], sizes: Sequence[int]) -> None:
        self.inside: list[slice] = []
        lengths = []
        for length, slide, size in zip(shape, slides, sizes):
            before, after = slide.padding(size)
            if slide.border == "cover":  # only as far as the last window sticks out
                end = (slide.stops(length, size) - 1) * slide.stride + size
                after = max(0, end - length)
            self.inside.append(slice(before, before + length))
            lengths.append(before + length + after)
        self.shape = tuple(lengths)

    def around(self, builder: Builder, x: View, filling: float = 0) -> View:
        return builder.assign("set", builder.number(filling, x.dtype, self.shape), self.inside, x)


def lower_convolution(
    builder: Builder,
    op: Correlate | ImageGradient | FilterGradient,
    operands: Sequence[View],
    shape: Shape,
    dtype: str,
) -> View:
    """For `Correlate` and its two gradients, whose layouts are in ops/conv.py."""
    a, b = (builder.cast(view, dtype) for view in operands[:2])
    if not (a.size and b.size):
        return builder.number(0, dtype, shape)
    images = shape if isinstance(op, ImageGradient) else a.shape
    filters = shape if isinstance(op, FilterGradient) else b.shape
    down, *across = op.slides
    border = _Border(images, [down, _STILL, *across, _STILL], [filters[1], 1, *filters[3:], 1])
    slides = tuple(slide._replace(border=(0, 0)) for slide in op.slides)
    unpadded = Compute(dataclasses.replace(op, slides=slides))

    if isinstance(op, ImageGradient):
        sizes = [builder.number(length, "int64") for length in border.shape]
        data = [builder.contiguous(a), builder.contiguous(b)]
        return builder.array(unpadded, [*data, *sizes], border.shape, dtype).selected(border.inside)
    data = [builder.contiguous(border.around(builder, a)), builder.contiguous(b)]
    return builder.array(unpadded, [*data, *operands[2:]], shape, dtype)


def lower_pooling(
    builder: Builder, op: MaxPool | SumPool | Unpool, operands: Sequence[View], shape: Shape
) -> View:
    """For `MaxPool`, `SumPool` and `Unpool`."""
    first, *others = operands
    if not first.size:
        return builder.number(0, first.dtype, shape)
    image = shape if isinstance(op, Unpool) else first.shape
    border, stops = _Border(image, op.slides, op.sizes), op.pooled(image)
    window_axes = tuple(range(1, 2 * len(image), 2))

    def windows(x: View, filling: float = 0) -> View:
        return windows_of(border.around(builder, x, filling), op.slides, op.sizes, stops)

    def for_each_window(pooled: View) -> View:
        return windows_of(pooled, [_STILL] * len(image), [1] * len(image), stops)

    def where_largest(values: View) -> View:
        if len(others) < 2:
            return values
        x, maxima = others
        is_largest = builder.elemwise(scalar.eq, windows(x), for_each_window(maxima))
        return builder.elemwise(scalar.mul, values, is_largest)

    if isinstance(op, MaxPool):
        largest = builder.fold("max", windows(first, _lowest(first.dtype)), window_axes)
        return builder.reshape(largest, shape)
    if not isinstance(op, Unpool):
        total = builder.fold("sum", where_largest(windows(first)), window_axes)
        return builder.reshape(total, shape)
    first = builder.contiguous(first)  # each of its elements is read for a whole window
    each_element = tuple(itertools.chain(*zip(stops, op.sizes)))
    shares = where_largest(for_each_window(first)).broadcast(each_element)
    return _added_up(builder, op, shares, border.shape).selected(border.inside)


def _added_up(builder: Builder, op: Unpool, shares: View, shape: Shape) -> View:
    """The image in which each pixel holds the sum of its shares in all the windows."""
    stops = shares.shape[::2]
    image = builder.number(0, shares.dtype, shape)
    if all(slide.stride == size for slide, size in zip(op.slides, op.sizes)):  # side by side
        covered = tuple(count * size for count, size in zip(stops, op.sizes))
        key = [slice(length) for length in covered]
        return builder.assign("set", image, key, builder.reshape(shares, covered))
    for element in itertools.product(*map(range, op.sizes)):
        key = [
            slice(start, start + count * slide.stride, slide.stride)
            for start, count, slide in zip(element, stops, op.slides)
        ]
        share = shares.selected([entry for start in element for entry in (slice(None), start)])
        image = builder.assign("inc", image, key, share)
    return image


def _lowest(dtype: str) -> float:
    kind = np.dtype(dtype).kind
    return -np.inf if kind == "f" else 0 if kind == "b" else np.iinfo(dtype).min
