"""Add products and scattered values straight into the sum that uses them.

    W - rate * (a @ b + (c @ d).T)           becomes   W += -rate * a @ b;  W += -rate * d.T @ c.T
    E - rate * inc_subtensor(zeros[i], g)    becomes   E[i] += -rate * g

So no gradient as large as W or E is ever formed.
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from tinygraph.graph.types import is_float
from tinygraph.ops.scalar import add, div, mul, neg, sub
from tinygraph.plan.arrays import Array, View, count_reads, ordered
from tinygraph.plan.build import Builder
from tinygraph.plan.instructions import AddProduct, Assign, Blank, Product, Put

FEW_ROWS = 32  # a product with no more rows than this is bound by reading its matrix


class _Term(NamedTuple):
    """An operand in which an array is linear. Its factor is `op(the array's factor, *numbers)`."""

    view: View
    op: Any = None
    numbers: tuple[View, ...] = ()


class _Sums:
    def __init__(self, roots: Sequence[View]) -> None:
        self.builder = Builder()
        self.arrays = ordered(view.base for view in roots)
        self.reads = count_reads(roots, self.arrays)
        self.depth: dict[Array, int] = {}
        self.addable: set[Array] = set()  # those that can be added in place, or are linear in one
        self.scattering: set[Array] = set()  # those with a scatter inside, which has no transpose
        for array in self.arrays:
            self.depth[array] = 1 + max((self.depth[x] for x in array.inputs), default=0)
            opened = [term.view.base for term in _terms(array) if self.can_open(term.view)]
            if _is_scatter_into_zeros(array) or not self.scattering.isdisjoint(opened):
                self.scattering.add(array)
            if opened or array in self.scattering or _is_large_product(array):
                self.addable.add(array)

    def can_open(self, view: View) -> bool:
        array = view.base
        if array not in self.addable or self.reads[array] > 1:
            return False
        return view == array.view or (view.T == array.view and array not in self.scattering)

    def rewrite(self, array: Array) -> None:
        """Turn the sum `array` into its plain terms, to which the others are added in place."""
        builder = self.builder
        plain, in_place = [], []
        pending = [(array.view, builder.number(1, array.dtype))]
        while pending:
            view, factor = pending.pop()
            if view.base is not array and not self.can_open(view):
                plain.append(builder.elemwise(mul, factor, view))
            elif not _terms(view.base):
                in_place.append((view, factor))
            else:
                self.addable.discard(view.base)
                for inner, op, numbers in reversed(_terms(view.base)):
                    inner_factor = builder.elemwise(op, factor, *numbers) if op else factor
                    pending.append((inner if view == view.base.view else inner.T, inner_factor))

        total = plain.pop() if plain else builder.number(0, array.dtype, array.shape)
        for term in reversed(plain):
            total = builder.elemwise(add, term, total)
        in_place.sort(key=lambda term: self.depth[term[0].base])  # the soonest ready first
        for view, factor in in_place:
            total = self.added(total, view, factor)
        array.op, array.operands = total.base.op, total.base.operands

    def added(self, total: View, term: View, factor: View) -> View:
        source = term.base
        operands: tuple[View, ...]
        if isinstance(source.op, Product):
            a, b = source.operands
            if term != source.view:
                a, b = b.T, a.T
            op, operands = AddProduct(), (total, factor, a, b)
        else:
            _, values, *positions = source.operands
            op = source.op
            operands = (total, self.builder.elemwise(mul, factor, values), *positions)
        return Array(op, operands, total.shape, total.dtype).view


def accumulate_in_place(roots: Sequence[View]) -> None:
    """Change the arrays behind `roots`, keeping their values."""
    sums = _Sums(roots)
    for array in reversed(sums.arrays):
        if array.op in (add, sub) and array in sums.addable:
            sums.rewrite(array)

    arrays = ordered(view.base for view in roots)
    reads = count_reads(roots, arrays)
    links = {array.inputs[0] for array in arrays if isinstance(array.op, Assign)}
    for array in arrays:
        if isinstance(array.op, Assign) and array not in links:
            _tile(array, reads)


def _is_large_product(array: Array) -> bool:
    """A few rows times a matrix give a small result, which is not worth adding in place."""
    if not isinstance(array.op, Product):
        return False
    inner = array.operands[1].shape[0]
    return min(array.shape) > (FEW_ROWS if inner > FEW_ROWS else 1)


def _is_scatter_into_zeros(array: Array) -> bool:
    is_scatter = isinstance(array.op, Put | Assign) and array.op.mode == "inc"
    return is_scatter and array.operands[0].is_number(0)


def _terms(array: Array) -> list[_Term]:
    """The large operands of `array`, if it is linear in them."""
    op, operands = array.op, array.operands
    if not is_float(array.dtype) or array.size == 1:
        return []
    if op in (add, sub):
        return [_Term(operands[0]), _Term(operands[1], None if op is add else neg)]
    if op is neg:
        return [_Term(operands[0], neg)]
    if op in (mul, div) and operands[1].is_uniform:
        return [_Term(operands[0], op, (operands[1].first(),))]
    if op is mul and operands[0].is_uniform:
        return [_Term(operands[1], op, (operands[0].first(),))]
    return []


def _tile(last: Array, reads: Counter[Array]) -> None:
    """Where assignments fill an array side by side, as a concatenation does, skip the zeros."""
    chain = [last]
    while isinstance(chain[-1].inputs[0].op, Assign):
        start = chain[-1].operands[0]
        if reads[start.base] > 1 or start != start.base.view:
            return
        chain.append(start.base)
    if not chain[-1].operands[0].is_number(0):
        return
    if sum(array.operands[1].size for array in chain) != last.size:
        return
    for axis in range(len(last.shape)):
        sides = sorted((array.op.box[axis][0], array.op.box[axis][-1]) for array in chain)
        if all(end < start for (_, end), (start, _) in zip(sides, sides[1:])):
            for array in chain:
                array.op = dataclasses.replace(array.op, mode="set", is_apart=True)
            blank = Array(Blank(), (), last.shape, last.dtype)
            chain[-1].operands = (blank.view, chain[-1].operands[1])
            return
