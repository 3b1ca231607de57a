"""Sums with a gradient that is zero but for a few rows, as that of an embedding is.

    E - rate * inc_subtensor(zeros[i], g)

costs only the rows that i names, and still rounds as it is written. The shares of one row are
added up first. The formula is then worked out on those totals, and each meets its weight once.
For all other rows it is worked out on a single 0, which gives 0 unless the rate is broken.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from tinygraph.graph.types import is_float
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.scalar import add, neg, sub
from tinygraph.plan.arrays import Array, View, c_strides
from tinygraph.plan.build import Builder
from tinygraph.plan.instructions import AddNumber, Assign, Blank, Put, Take

PASSES_OVER_ROWS = 4  # about how many more this way takes than the plain one takes over the table
MOST_SCATTERS = 16  # in one formula


class Scatters:
    """Knows which of `arrays` are formulas of scatters into zeros, and of single numbers."""

    def __init__(self, builder: Builder, arrays: Sequence[Array], reads: Counter[Array]) -> None:
        self.builder, self.reads = builder, reads
        self.scatters: dict[Array, list[Array]] = {}  # those in each such formula
        for array in arrays:
            if _is_scatter_into_zeros(array):
                scatters = [array]
            elif isinstance(array.op, Elemwise) and is_float(array.dtype):
                scatters = self._scatters_of_map(array)
            else:
                continue
            if scatters and _are_worth_it(scatters):
                self.scatters[array] = scatters

    def _scatters_behind(self, view: View) -> list[Array]:
        is_private = view == view.base.view and self.reads[view.base] == 1
        return self.scatters.get(view.base, []) if is_private else []

    def _scatters_of_map(self, array: Array) -> list[Array]:
        behind = [self._scatters_behind(view) for view in array.operands if not view.is_uniform]
        return [scatter for scatters in behind for scatter in scatters] if all(behind) else []

    def added_in_place(self, array: Array) -> View | None:
        """The sum or difference `array`, if one operand is such a formula."""
        left, right = array.operands
        if self._scatters_behind(right):
            return self._added(left, right.base, is_negated=array.op is sub)
        if self._scatters_behind(left) and array.op is not sub:
            return self._added(right, left.base, is_negated=False)
        return None

    def _added(self, x: View, formula: Array, is_negated: bool) -> View:
        """x + formula, or x - formula."""
        builder, scatters = self.builder, self.scatters[formula]
        op = scatters[0].op
        assert isinstance(op, Put | Assign)
        zeros = {scatter: builder.number(0, scatter.dtype) for scatter in scatters}
        elsewhere = self._value(formula, zeros, is_negated)
        is_rest_unchanged = elsewhere.is_number(0)

        positions: list[View] = []
        shares = {scatter: scatter.operands[1] for scatter in scatters}
        if isinstance(op, Put):
            for along_axis in zip(*[scatter.operands[2:] for scatter in scatters]):
                positions.append(builder.join(0, along_axis))
            shares = _totals(builder, scatters, positions, in_each_row=not is_rest_unchanged)
        change = self._value(formula, shares, is_negated)
        if is_rest_unchanged:
            return Array(op, (x, change, *positions), x.shape, x.dtype).view

        x = builder.contiguous(x)
        part = op.part(formula).on(x)
        old = (
            builder.array(Take(), [part, *positions], change.shape, x.dtype) if positions else part
        )
        new = builder.elemwise(add, old, change)
        moved = Array(AddNumber(), (x, elsewhere), x.shape, x.dtype).view
        setting = dataclasses.replace(op, mode="set")
        return Array(setting, (moved, new, *positions), x.shape, x.dtype).view

    def _value(self, formula: Array, scatters: Mapping[Array, View], is_negated: bool) -> View:
        """What `formula` gives with these values in place of its scatters."""
        values = dict(scatters)
        maps = [] if formula in scatters else [formula]
        for array in maps:  # the list grows, from the formula down to its scatters
            maps += [x.base for x in array.operands if not x.is_uniform and x.base not in scatters]
        for array in reversed(maps):
            operands = [x.first() if x.is_uniform else values[x.base] for x in array.operands]
            values[array] = self.builder.elemwise(array.op_as(Elemwise), *operands)
        return self.builder.elemwise(neg, values[formula]) if is_negated else values[formula]


def _is_scatter_into_zeros(array: Array) -> bool:
    is_scatter = isinstance(array.op, Put | Assign) and array.op.mode == "inc"
    return is_scatter and array.operands[0].is_number(0)


def _are_worth_it(scatters: Sequence[Array]) -> bool:
    """Whether they index one part of their arrays in one way, and touch little of it."""
    first = scatters[0]
    are_alike = all(x.op == first.op and len(x.operands) == len(first.operands) for x in scatters)
    if not are_alike or len(scatters) > MOST_SCATTERS:
        return False
    if isinstance(first.op, Assign):
        return True
    rows = sum(scatter.operands[1].shape[0] for scatter in scatters)
    return rows == 1 or PASSES_OVER_ROWS * len(scatters) * rows <= math.prod(_places(first))


def _places(scatter: Array) -> tuple[int, ...]:
    """The lengths of the axes that the positions of a `Put` index."""
    axes = len(scatter.operands) - 2
    return scatter.op_as(Put).part(scatter).shape[:axes]


def _totals(
    builder: Builder, scatters: Sequence[Array], positions: Sequence[View], in_each_row: bool
) -> dict[Array, View]:
    """For each scatter, what it adds up at `positions`, which are those of all of them.

    Where a place is named several times, its last row holds the total. The others hold zeros, or
    with `in_each_row` the same.
    """
    (count,) = positions[0].shape
    if count == 1:
        return {scatter: scatter.operands[1] for scatter in scatters}

    # Each row writes its number at its place, and reads back that of the last row to do so.
    table = Array(Blank(), (), _places(scatters[0]), "int64").view
    numbers = builder.known(np.arange(count, dtype="int64"))
    table = _put(builder, "set", table, numbers, positions)
    last_rows = builder.array(Take(), [table, *positions], (count,), "int64")

    totals, start = {}, 0
    for scatter in scatters:
        rows = scatter.operands[1]
        stop = start + rows.shape[0]
        zeros = builder.number(0, rows.dtype, (count, *rows.shape[1:]))
        total = _put(builder, "inc", zeros, rows, [last_rows.selected([slice(start, stop)])])
        if in_each_row:
            total = builder.array(Take(), [total, last_rows], total.shape, total.dtype)
        totals[scatter], start = total, stop
    return totals


def _put(builder: Builder, mode: str, x: View, rows: View, positions: Sequence[View]) -> View:
    whole = (x.shape, c_strides(x.shape), 0)
    return builder.array(Put(mode, whole), [x, rows, *positions], x.shape, x.dtype)
