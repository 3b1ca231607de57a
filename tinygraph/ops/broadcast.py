"""The two ops that lay a tensor out for broadcasting: one adds axes, and one repeats along them.

A sum's gradient needs both. For `x.sum(axis=1)`, `DimShuffle` puts axis 1 back with length 1, and
`Fill` repeats the gradient along it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.op import ArrayLibrary, Op, Shape, ShapedOp, Value
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.ops import tangents
from tinygraph.ops.elemwise import broadcast_pattern, check_broadcast


@dataclass(frozen=True)
class DimShuffle(ShapedOp):
    """Reorder axes. "x" adds a broadcastable axis, and a broadcastable axis may be left out."""

    order: tuple[Any, ...]

    def infer_type(self, x: Variable) -> TensorType:
        kept = [axis for axis in self.order if axis != "x"]
        if len(set(kept)) < len(kept) or not set(kept) <= set(range(x.ndim)):
            raise ValueError(f"{self.order} is not an order for the {x.ndim} axes of {x}")
        for axis in range(x.ndim):
            if axis not in kept and not x.broadcastable[axis]:
                raise ValueError(f"cannot drop axis {axis} of {x}, which is not broadcastable")
        return TensorType(x.dtype, [axis == "x" or x.broadcastable[axis] for axis in self.order])

    def perform(self, xp: ArrayLibrary, x: Value) -> Value:
        kept = [axis for axis in self.order if axis != "x"]
        dropped = [axis for axis in range(x.ndim) if axis not in kept]
        return x.transpose(kept + dropped).reshape(self.infer_shape(x))

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        back = [self.order.index(axis) if axis in self.order else "x" for axis in range(x.ndim)]
        return [DimShuffle(tuple(back))(g)]

    tangent = tangents.linear

    def infer_shape(self, x: Value) -> Shape:
        return tuple(1 if axis == "x" else x.shape[axis] for axis in self.order)


@dataclass(frozen=True)
class Fill(Op):
    """Fill()(value, model) broadcasts `value` against `model`, of which it reads only the shape."""

    # If true, the forward pass has matched the shapes, and a rewrite need not.
    from_gradient: bool = False
    data_inputs = 1

    def infer_type(self, value: Variable, model: Variable) -> TensorType:
        pattern = broadcast_pattern([value.broadcastable, model.broadcastable])
        return TensorType(value.dtype, pattern)

    def check(self, node: Variable, *shapes: Shape) -> None:
        check_broadcast([x.broadcastable for x in node.inputs], shapes)

    def perform(self, xp: ArrayLibrary, value: Value, model: Value) -> Value:
        return xp.broadcast_to(value, self.infer_shape(value, model))

    def grad(self, g: Variable, y: Variable, value: Variable, model: Variable) -> list[Variable]:
        return [g]

    tangent = tangents.linear

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable]:
        return ()

    def infer_shape(self, value: Value, model: Value) -> Shape:
        return np.broadcast_shapes(value.shape, model.shape)

    def __str__(self) -> str:
        return "fill"


spread = Fill(from_gradient=True)  # repeats a gradient to the shape of its variable
