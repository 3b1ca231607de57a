"""Making arrays with as little work as possible.

What is known and small is computed at once, equal instructions become one, and an element that is
only repeated is worked on once.
"""

import bisect
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tinygraph.graph.interpret import host
from tinygraph.graph.op import Shape
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.integers import ARange
from tinygraph.ops.scalar import CASTS, div, is_cast, mul
from tinygraph.plan.arrays import OBJECT, Array, Known, Operation, View, c_strides, with_merged_axes
from tinygraph.plan.instructions import Assign, Call, Control, Duplicate, Fold, Part, Product

# Elements. A plan keeps what is computed while it is made, even for a branch that is never taken.
# So anything larger, such as a mask, is left to an instruction, which fills the shared scratch.
LARGEST_KNOWN = 4096


def are_at_hand(*views: View) -> bool:
    """Whether they are known, and small enough to be worked on while planning."""
    return all(view.is_known and view.size <= LARGEST_KNOWN for view in views)


def copy_of(view: View) -> View:
    """A copy that is never merged with another one, so that its reader may change it."""
    op = Duplicate() if view.dtype == OBJECT else CASTS[view.dtype]
    return Array(op, (view,), view.shape, view.dtype).view


def new_part(shape: Shape, dtype: str) -> Array:
    """A result of an instruction that is yet to be made by `with_results`."""
    return Array(Part(), (), shape, dtype)


def with_results(op: Call | Control, operands: Sequence[View]) -> list[View]:
    """The results of an instruction that has several."""
    maker = Array(op, tuple(operands), (), OBJECT)
    for result in op.results:
        result.operands = (maker.view,)
    return [result.view for result in op.results]


class Builder:
    """Each method gives a view of its result, and makes an instruction only if it has to."""

    def __init__(self) -> None:
        self.made: dict[Hashable, View] = {}

    def array(self, op: Operation, operands: Sequence[View], shape: Shape, dtype: str) -> View:
        key = op, tuple(operands), shape, dtype
        if key not in self.made:
            self.made[key] = Array(op, tuple(operands), shape, dtype).view
        return self.made[key]

    def known(self, data: Any) -> View:
        if not isinstance(data, np.ndarray | np.generic):
            return Array(Known(data), (), (), OBJECT).view
        data = np.asarray(data, order="C")
        key = (data.dtype, data.shape, data.tobytes()) if data.size <= 8 else object()
        if key not in self.made:
            self.made[key] = Array(Known(data), (), data.shape, str(data.dtype)).view
        return self.made[key]

    def number(self, value: float, dtype: str, shape: Shape = ()) -> View:
        return self.known(np.full(shape if 0 in shape else (), value, dtype)).broadcast(shape)

    def arange(self, count: int) -> View:
        """0, 1, ..., count - 1"""
        if count <= LARGEST_KNOWN:
            return self.known(np.arange(count, dtype="int64"))
        call = Call(ARange("int64")(0, count, 1), [new_part((count,), "int64")])
        return with_results(call, [self.number(bound, "int64") for bound in (0, count, 1)])[0]

    def elemwise(self, op: Elemwise, *operands: View) -> View:
        """An elementwise op on broadcast operands. What is at hand is worked out now."""
        shape = operands[0].shape
        if any(view.shape != shape for view in operands):
            shape = np.broadcast_shapes(*[view.shape for view in operands])
        dtypes, dtype = op.signature(*[view.dtype for view in operands])
        if 0 in shape:
            return self.number(0, dtype, shape)
        if not is_cast(op):
            operands = tuple(map(self.cast, operands, dtypes))

        # Along an axis that every operand only repeats, one result is enough.
        views = [view.broadcast(shape) for view in operands]
        strides_by_axis = zip(*[view.strides for view in views])
        distinct = tuple(n if any(strides) else 1 for n, strides in zip(shape, strides_by_axis))
        views = [View(view.base, distinct, view.strides, view.offset) for view in views]

        if are_at_hand(*views):
            return self.known(op.perform(np, *[view.value for view in views])).broadcast(shape)
        if op in (mul, div) and views[1].is_number(1):  # a mean over one row divides by 1
            return views[0].broadcast(shape)
        if op is mul and views[0].is_number(1):
            return views[1].broadcast(shape)

        # If the operands are all transposed alike, so is the result. Memory is then read in order.
        order = _order_in_memory(views)
        views = [view.shuffled(order) for view in views]
        result = self.array(op, views, views[0].shape, dtype)
        return result.shuffled(map(order.index, range(len(order)))).broadcast(shape)

    def cast(self, view: View, dtype: str) -> View:
        return view if view.dtype == dtype else self.elemwise(CASTS[dtype], view)

    def contiguous(self, view: View) -> View:
        if view.is_contiguous:
            return view
        if are_at_hand(view):
            return self.known(view.value)
        return self.array(CASTS[view.dtype], [view], view.shape, view.dtype)

    def reshape(self, view: View, shape: Shape) -> View:
        if 0 in shape:
            return self.number(0, view.dtype, shape)
        strides = _strides_without_copying(view, shape)
        if strides is not None:
            return View(view.base, shape, strides, view.offset)
        # The copy keeps the order in memory, but for the axes that have to become one.
        groups = _groups_of_axes(view.shape, shape)
        groups.sort(key=lambda group: -max(abs(view.strides[axis]) for axis in group[0]))
        old_order = [axis for old_axes, _ in groups for axis in old_axes]
        new_order = [axis for _, new_axes in groups for axis in new_axes]
        copy = self.contiguous(view.shuffled(old_order))
        copy = copy.reshaped(tuple(shape[axis] for axis in new_order))
        return copy.shuffled(map(new_order.index, range(len(shape))))

    def fold(self, kind: str, x: View, axes: tuple[int, ...], dtype: str | None = None) -> View:
        """The reduced axes stay, with length 1."""
        dtype = dtype or x.dtype
        shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
        if 0 in x.shape:
            return self.number(kind == "prod", dtype, shape)
        if shape == x.shape:
            return self.number(0, dtype, shape) if kind == "argmax" else self.cast(x, dtype)
        if are_at_hand(x):
            result = np.empty(shape, dtype)
            Fold(kind, axes).run(host, result, x.value)
            return self.known(result)
        # As for a map, the result lies in memory in the order of x.
        order = _order_in_memory([x])
        op = Fold(kind, tuple(sorted(map(order.index, axes))))
        folded = self.array(op, [x.shuffled(order)], tuple(shape[axis] for axis in order), dtype)
        return folded.shuffled(map(order.index, range(x.ndim)))

    def product(self, a: View, b: View) -> View:
        """a @ b, for two matrices of one float dtype."""
        shape = a.shape[0], b.shape[1]
        if not (a.size and b.size):
            return self.number(0, a.dtype, shape)
        operands = [x if x.T.is_contiguous else self.contiguous(x) for x in (a, b)]
        return self.array(Product(), operands, shape, a.dtype)

    def assign(self, mode: str, x: View, key: Sequence[Any], y: View) -> View:
        """x with x[key] = y ("set") or += y ("inc"), for a key of integers, slices and None."""
        y = self.cast(y, x.dtype).broadcast(x.selected(key).shape)
        if not y.size:
            return x

        # Say the same with a rising range for each axis of x, and give y those axes.
        box: list[range] = []
        key_of_y: list[Any] = []
        for entry in key:
            if entry is None:
                key_of_y.append(0)
                continue
            picked = range(x.shape[len(box)])[entry]
            if isinstance(picked, range):
                direction = 1 if picked.step > 0 else -1
                box.append(picked[::direction])
                key_of_y.append(slice(None, None, direction))
            else:
                box.append(range(picked, picked + 1))
                key_of_y.append(None)
        box += map(range, x.shape[len(box) :])
        y = y.selected(key_of_y)

        if y.shape == x.shape and (mode == "set" or x.is_number(0)):
            return y
        return self.array(Assign(mode, tuple(box)), [x, y], x.shape, x.dtype)

    def join(self, axis: int, parts: Sequence[View]) -> View:
        """The parts end to end along an axis."""
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        joined, start = self.number(0, parts[0].dtype, tuple(shape)), 0
        for part in parts:
            stop = start + part.shape[axis]
            joined = self.assign("set", joined, [slice(None)] * axis + [slice(start, stop)], part)
            start = stop
        return joined


def _order_in_memory(views: Sequence[View]) -> list[int]:
    """The axes from the slowest to the fastest, if all operands without repeats agree on that."""
    shape = views[0].shape
    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    orders = set()
    for view in views if len(long_axes) > 1 else ():
        distances = {axis: abs(view.strides[axis]) for axis in long_axes}
        if all(distances.values()):
            orders.add(tuple(sorted(long_axes, key=distances.__getitem__, reverse=True)))
    if len(orders) != 1:
        return list(range(len(shape)))
    remaining = iter(orders.pop())
    return [next(remaining) if length > 1 else axis for axis, length in enumerate(shape)]


def _groups_of_axes(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The smallest runs of old axes that a reshape turns into runs of new axes."""
    ends = {math.prod(old[:stop]) for stop in range(1, len(old) + 1)}
    ends &= {math.prod(new[:stop]) for stop in range(1, len(new) + 1)}
    starts = sorted(ends | {1})[:-1]
    groups: list[tuple[list[int], list[int]]] = [([], []) for _ in starts]
    for side, shape in enumerate([old, new]):
        for axis in range(len(shape)):
            group = bisect.bisect_right(starts, math.prod(shape[:axis])) - 1
            groups[group][side].append(axis)
    return groups


def _strides_without_copying(view: View, shape: Shape) -> Shape | None:
    """With which `view` has this shape; None if an axis of it would span two unrelated axes."""
    (merged,) = with_merged_axes([view])
    strides: list[int] = []
    for length, stride in zip(merged.shape, merged.strides):
        start = stop = len(strides)
        while math.prod(shape[start:stop]) < length:
            stop += 1
        if math.prod(shape[start:stop]) != length:
            return None
        strides += [stride * inner for inner in c_strides(shape[start:stop])]
    return (*strides, *[0] * (len(shape) - len(strides)))
