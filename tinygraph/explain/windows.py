"""Convolution and pooling in plain NumPy, for exported modules.

Our ops keep images as (row, channel, column, batch), which is quicker but is nobody's business. So
each is rewritten as a call of a helper in the usual layout, between two transposes. Those then
cancel against the transposes that conv2d and pool_2d put around the op.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.op import Op
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.conv import Correlate, FilterGradient, ImageGradient
from tinygraph.ops.pool import MaxPool, SumPool, Unpool
from tinygraph.ops.windows import Slide, batch_first

# Each helper's parameters, and then its statements
HELPERS = {
    "windows": (
        "x, size, stride=1, padding=(0, 0), dilation=1, fill=0",
        '"""Every window over the last axes of x, as an array of (..., *places, *size)."""',
        "count = len(size)",
        "stride, dilation = np.broadcast_to(stride, count), np.broadcast_to(dilation, count)",
        "spans = (np.array(size) - 1) * dilation + 1",
        "pads = [(0, 0)] * (x.ndim - count)",
        "for axis, span in enumerate(spans):",
        "    pad = padding[axis] if isinstance(padding, list) else padding",
        "    sticking_out = max(min(span, stride[axis]) - 1, span - x.shape[axis - count])",
        '    named = {"full": [span - 1] * 2, "half": [span // 2] * 2, "cover": [0, sticking_out]}',
        "    pads.append(named.get(pad, pad))",
        "x = np.pad(x, pads, constant_values=fill)",
        "every = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(-count, 0)))",
        "return every[(..., *[slice(None, None, gap) for gap in [*stride, *dilation]])]",
    ),
    "from_windows": (
        "values, shape, size, **moves",
        '"""Add each element of each window to the pixel on which it lies."""',
        "pixels = windows(np.arange(np.prod(shape)).reshape(shape), size, fill=-1, **moves)",
        "total = np.zeros(np.prod(shape) + 1, values.dtype)  # the last one collects the padding",
        "np.add.at(total, pixels, np.broadcast_to(values, pixels.shape))",
        "return total[:-1].reshape(shape)",
    ),
    "correlate": (
        "images, filters, **moves",
        "summed = [1, *range(2 - images.ndim, 0)]  # the channels and the window",
        "covered = windows(images, filters.shape[2:], **moves)",
        "return np.moveaxis(np.tensordot(covered, filters, (summed, summed)), -1, 1)",
    ),
    "filter_gradient": (
        "images, g, *shape, **moves",
        "summed = [0, *range(2, g.ndim)]  # the batch and the places",
        "return np.tensordot(g, windows(images, shape[2:], **moves), (summed, summed))",
    ),
    "image_gradient": (
        "g, filters, *shape, **moves",
        "shares = np.moveaxis(np.tensordot(g, filters, (1, 0)), g.ndim - 1, 1)",
        "return from_windows(shares, shape, filters.shape[2:], **moves)",
    ),
    "max_pool": (
        "x, *, size, **moves",
        'lowest = -np.inf if x.dtype.kind == "f" else x.min()',
        "return windows(x, size, fill=lowest, **moves).max(axis=tuple(range(-len(size), 0)))",
    ),
    "sum_pool": (
        "values, x=None, maxima=None, *, size, **moves",
        "within, covered = tuple(range(-len(size), 0)), windows(values, size, **moves)",
        "if maxima is not None:",
        "    covered = covered * (windows(x, size, **moves) == np.expand_dims(maxima, within))",
        "return covered.sum(axis=within, dtype=values.dtype)",
    ),
    "unpool": (
        "g, x, maxima=None, *, size, **moves",
        "within = tuple(range(-len(size), 0))",
        "shares = np.expand_dims(g, within)",
        "if maxima is not None:",
        "    shares = shares * (windows(x, size, **moves) == np.expand_dims(maxima, within))",
        "return from_windows(shares, x.shape, size, **moves)",
    ),
}
_POOLS = {MaxPool: "max_pool", SumPool: "sum_pool", Unpool: "unpool"}


@dataclass(frozen=True)
class Helper(Op):
    """A call of one of the helpers. It is only ever written, and never run."""

    name: str
    settings: tuple[str, ...]
    kind: TensorType

    def infer_type(self, *inputs: Variable) -> TensorType:
        return self.kind


def usual_layout(node: Variable) -> Variable | None:
    """A convolution or a pooling, on images of (batch, channel, row, column)."""
    op, inputs = node.op, node.inputs
    if not isinstance(op, Correlate | ImageGradient | FilterGradient | MaxPool | SumPool | Unpool):
        return None
    images, filters = batch_first(node.ndim), (0, 2, 1, *range(3, node.ndim))
    if isinstance(op, MaxPool | SumPool | Unpool):
        idle = [size == 1 and slide == Slide() for size, slide in zip(op.sizes, op.slides)]
        order = images if node.ndim >= 4 and idle[1] and idle[-1] else tuple(range(node.ndim))
        pooled = list(order)
        while len(pooled) > 1 and idle[pooled[0]]:
            pooled.pop(0)
        size = f"size={tuple(op.sizes[axis] for axis in pooled)}"
        settings = (size, *_settings([op.slides[axis] for axis in pooled]))
        return _call(_POOLS[type(op)], settings, node, order, [(x, order) for x in inputs])

    if isinstance(op, FilterGradient):
        name, result, second = "filter_gradient", filters, images
    else:
        name = "correlate" if isinstance(op, Correlate) else "image_gradient"
        result, second = images, filters
    sizes = [inputs[2 + axis] for axis in result] if inputs[2:] else []
    operands = [(inputs[0], images), (inputs[1], second)]
    return _call(name, _settings(op.slides), node, result, operands, sizes)


def _call(
    name: str,
    settings: tuple[str, ...],
    node: Variable,
    order: tuple[int, ...],
    operands: Sequence[tuple[Variable, tuple[int, ...]]],
    sizes: Sequence[Variable] = (),
) -> Variable:
    kind = TensorType(node.dtype, [node.broadcastable[axis] for axis in order])
    result = Helper(name, settings, kind)(*[DimShuffle(axes)(x) for x, axes in operands], *sizes)
    return DimShuffle(tuple(np.argsort(order).tolist()))(result)


def _settings(slides: Sequence[Slide]) -> tuple[str, ...]:
    columns: dict[str, list[Any]] = {
        "stride": [slide.stride for slide in slides],
        "padding": [slide.border for slide in slides],
        "dilation": [slide.dilation for slide in slides],
    }
    return tuple(
        f"{name}={column[0] if len(set(column)) == 1 else column!r}"
        for (name, column), usual in zip(columns.items(), Slide())
        if set(column) != {usual}
    )
