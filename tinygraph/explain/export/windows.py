"""Convolution and pooling in plain NumPy, for exported modules.

Our ops keep images as (row, channel, column, batch), which is quicker but is nobody's business. So
each is rewritten as a call of one of helpers.py in the usual layout, between two transposes. Those then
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
