"""Making arrays: what is known is computed at once, equal instructions are one, and nothing repeated is worked on."""

import math
from typing import Any

import numpy as np

from tinygraph.compile.arrays import Array, Known, View, value_of
from tinygraph.graph.op import Shape
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.scalar import CASTS, div, is_cast, mul


def is_number(view: View, number: float) -> bool:
    return view.is_known and not any(view.strides) and value_of(view.first()) == number


def copy_of(view: View) -> View:
    return Array(CASTS[view.dtype], (view,), view.shape, view.dtype).view


class Builder:
    def __init__(self) -> None:
        self.made: dict[Any, View] = {}

    def known(self, data: Any) -> View:
        if not isinstance(data, np.ndarray | np.generic):
            return Array(Known(data), (), (), "object").view
        data = np.asarray(data, order="C")
        view = Array(Known(data), (), data.shape, data.dtype.name).view
        return (
            self.made.setdefault((data.dtype, data.shape, data.tobytes()), view)
            if data.size <= 8
            else view
        )

    def number(self, value: float, dtype: str, shape: Shape = ()) -> View:
        return self.known(np.full(shape if 0 in shape else (), value, dtype)).broadcast(shape)

    def array(self, op: Any, operands: Any, shape: Shape, dtype: str) -> View:
        return self.made.setdefault(
            (op, tuple(operands), dtype), Array(op, tuple(operands), shape, dtype).view
        )

    def elemwise(self, op: Elemwise, *operands: View) -> View:
        shape = np.broadcast_shapes(*[view.shape for view in operands])
        dtypes, dtype = op.signature(*[view.dtype for view in operands])
        if 0 in shape:
            return self.number(0, dtype, shape)
        if not is_cast(op):
            operands = tuple(map(self.cast, operands, dtypes))
        operands = tuple(view.broadcast(shape) for view in operands)
        # Along an axis that every operand only repeats, one result is enough.
        distinct = tuple(
            length if any(view.strides[axis] for view in operands) else 1
            for axis, length in enumerate(shape)
        )
        operands = tuple(view._replace(shape=distinct) for view in operands)
        if all(view.is_known for view in operands):
            return self.known(op.perform(np, *map(value_of, operands))).broadcast(shape)
        if op in (mul, div):  # a mean over one row divides by 1
            for x, factor in [operands, operands[::-1]][: 1 + (op is mul)]:
                if is_number(factor, 1):
                    return x.broadcast(shape)
        return self.array(op, operands, distinct, dtype).broadcast(shape)

    def cast(self, view: View, dtype: str) -> View:
        return view if view.dtype == dtype else self.elemwise(CASTS[dtype], view)

    def contiguous(self, view: View) -> View:
        if view.is_contiguous:
            return view
        if view.is_known:
            return self.known(value_of(view))
        return self.array(CASTS[view.dtype], [view], view.shape, view.dtype)

    def reshape(self, view: View, shape: Shape) -> View:
        if math.prod(shape) == 0:
            return self.number(0, view.dtype, shape)
        if not any(view.strides):
            return view.first().broadcast(shape)
        view = view.squeezed()
        if view.shape == tuple(length for length in shape if length != 1):
            axes = iter(range(len(shape)))
            return view.shuffled("x" if length == 1 else next(axes) for length in shape)
        return self.contiguous(view).reshaped(shape)
