"""Lowering `x[key]` and `set_subtensor`, so that each costs only the part that the key names."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygraph.graph.op import Shape
from tinygraph.ops.index import ARRAYS, Form, Index, Scatter, check_bounds, entries
from tinygraph.plan.arrays import View
from tinygraph.plan.build import Builder, are_at_hand
from tinygraph.plan.instructions import Positions, Put, Take


class _Key(NamedTuple):
    """A key in two parts: what a view can say, and the indices that only a call will bring."""

    fixed: list[Any]  # integers, slices and None; an axis that is picked from is left whole
    axes: list[int]  # those axes, among the axes of x[fixed]
    positions: list[View]  # a vector for each of them
    picks: Shape  # the shape to which the indices broadcast
    place: int  # the axis of x[key] at which NumPy puts that shape


def lower_index(builder: Builder, op: Index, operands: Sequence[View]) -> View:
    """x[key] is a view, unless a call brings some of the indices. Then it is a `Take`."""
    x, *indices = operands
    key = _split(builder, op.form, indices, x.shape)
    if not key.axes:
        return x.selected(key.fixed)
    part = _picked_axes_first(x, key)
    rest = part.shape[len(key.axes) :]
    shape = (math.prod(key.picks), *rest)
    rows = builder.array(Take(), [part, *key.positions], shape, x.dtype)
    return rows.reshaped(key.picks + rest).shuffled(_numpys_order(key, len(rest)))


def lower_scatter(builder: Builder, op: Scatter, operands: Sequence[View]) -> View:
    """Setting or increasing x[key] is an `Assign`, or a `Put` if a call brings indices."""
    x, y, *indices = operands
    key = _split(builder, op.form, indices, x.shape)
    if not key.axes:
        return builder.assign(op.mode, x, key.fixed, y)
    whole = x.reshaped(x.shape)._replace(offset=0)  # as the result will lie in memory
    part = _picked_axes_first(whole, key)
    rest = part.shape[len(key.axes) :]
    if 0 in key.picks + rest:
        return x
    order = _numpys_order(key, len(rest))
    y = builder.cast(y, x.dtype).broadcast(tuple((key.picks + rest)[axis] for axis in order))
    y = y.shuffled(map(order.index, range(len(order))))
    rows = builder.reshape(y, (math.prod(key.picks), *rest))
    return builder.array(Put(op.mode, part[1:]), [x, rows, *key.positions], x.shape, x.dtype)


def _split(builder: Builder, form: Form, indices: Sequence[View], shape: Shape) -> _Key:
    fixed: list[Any] = []
    picked: dict[int, View] = {}
    axes_so_far = 0
    for kind, entry, axis in entries(form, indices):
        if isinstance(entry, slice):
            bounds = entry.start, entry.stop, entry.step
            entry = slice(*[None if bound is None else int(bound.value) for bound in bounds])
        elif kind == "int" and entry.is_known:
            fixed.append(int(entry.value))
            continue
        elif kind is not None:
            picked[axes_so_far] = _positions(builder, kind, entry, axis, shape[axis])
            entry = slice(None)
        fixed.append(entry)
        axes_so_far += 1

    picks = np.broadcast_shapes(*[view.shape for view in picked.values()])
    count = math.prod(picks)
    positions = [builder.reshape(view.broadcast(picks), (count,)) for view in picked.values()]
    # NumPy leaves the picked axes where they are if they stand together, else they go first.
    places = [place for place, kind in enumerate(form) if kind in (*ARRAYS, "int")]
    together = places and places[-1] - places[0] + 1 == len(places)
    return _Key(fixed, list(picked), positions, picks, places[0] if together else 0)


def _positions(builder: Builder, kind: str, indices: View, axis: int, size: int) -> View:
    if are_at_hand(indices) or not indices.size:
        known = indices.value if indices.size else np.zeros(indices.shape, "int64")
        check_bounds(kind, known, axis, size)
        if known.size and known.dtype == "int64" and known.min() >= 0:
            return indices  # so that the plan keeps no second copy
        return builder.known(known.astype("int64") % max(size, 1))
    return builder.array(Positions(kind, size), [indices], indices.shape, "int64")


def _picked_axes_first(x: View, key: _Key) -> View:
    part = x.selected(key.fixed)
    return part.shuffled([*key.axes, *(axis for axis in range(part.ndim) if axis not in key.axes)])


def _numpys_order(key: _Key, other_axes: int) -> list[int]:
    """From (*picks, *the other axes) to the order of x[key]."""
    picks = range(len(key.picks))
    others = range(len(picks), len(picks) + other_axes)
    return [*others[: key.place], *picks, *others[key.place :]]
