"""Add products and scattered values straight into the sum that uses them.

W - rate * (a @ b + (c @ d).T) becomes W += -rate * a @ b and W += -rate * d.T @ c.T, so no gradient as large as W is
ever formed. E - rate * inc_subtensor(zeros[rows], g) touches only those rows.
"""

from collections.abc import Sequence
from typing import Any

from tinygraph.compile.arrays import (
    FEW_ROWS,
    AddProduct,
    Array,
    Assign,
    Product,
    Put,
    View,
    count_reads,
    ordered,
)
from tinygraph.compile.build import Builder, is_number
from tinygraph.graph.types import is_float
from tinygraph.ops.scalar import add, div, mul, neg, sub


def accumulate_in_place(roots: Sequence[View], builder: Builder) -> None:
    reads, arrays = count_reads(roots), ordered(view.base for view in roots)
    worthwhile: set[Array] = (
        set()
    )  # those that are, or are linear in, something that can be added in place
    scattering: set[Array] = (
        set()
    )  # those of them with a scatter inside, which cannot be transposed

    def can_open(view: View) -> bool:
        if view.base not in worthwhile or reads[view.base] > 1:
            return False
        return view == view.base.view or (view.T == view.base.view and view.base not in scattering)

    depth: dict[Array, int] = {}
    for array in arrays:
        depth[array] = 1 + max(map(depth.__getitem__, array.inputs), default=0)
        if isinstance(array.op, Product) and not _is_thin(array):
            worthwhile.add(array)
        elif (
            isinstance(array.op, Put | Assign)
            and array.op.mode == "inc"
            and is_number(array.operands[0], 0)
        ):
            worthwhile.add(array)
            scattering.add(array)
        elif opened := [term.base for term, _, _ in _terms(array) if can_open(term)]:
            worthwhile.add(array)
            scattering.update([array] if scattering.intersection(opened) else [])
    for array in reversed(arrays):
        if array.op in (add, sub) and array in worthwhile:
            plain, in_place, pending = [], [], [(array.view, builder.number(1, array.dtype))]
            while pending:
                view, alpha = pending.pop()
                if view.base is not array and not can_open(view):
                    plain.append(builder.elemwise(mul, alpha, view))
                elif terms := _terms(view.base):
                    worthwhile.discard(view.base)
                    pending += [
                        (
                            term if view == view.base.view else term.T,
                            builder.elemwise(op, alpha, *number) if op else alpha,
                        )
                        for term, op, number in reversed(terms)
                    ]
                else:
                    in_place.append((view, alpha))
            total = plain.pop() if plain else builder.number(0, array.dtype, array.shape)
            for term in reversed(plain):
                total = builder.elemwise(add, term, total)
            for view, alpha in sorted(
                in_place, key=lambda term: depth[term[0].base]
            ):  # the soonest ready first
                total = _added(total, view, alpha, builder)
            array.op, array.operands = total.base.op, total.base.operands


def _is_thin(product: Array) -> bool:
    """A few rows times a large matrix. The result is small, and as a plain product it has more forms in C."""
    return min(product.shape) <= (FEW_ROWS if product.operands[1].shape[0] > FEW_ROWS else 1)


def _terms(array: Array) -> list[tuple[View, Any, list[View]]]:
    """If `array` is linear in large operands: each of them, and the op and number that turn alpha into its factor."""
    if not is_float(array.dtype) or array.size == 1:
        return []
    if array.op in (add, sub):
        return [
            (array.operands[0], None, []),
            (array.operands[1], None if array.op is add else neg, []),
        ]
    if array.op is neg:
        return [(array.operands[0], neg, [])]
    if array.op in (mul, div):
        for term, number in [array.operands, array.operands[::-1]][: 1 + (array.op is mul)]:
            if not any(number.strides):
                return [(term, array.op, [number.first()])]
    return []


def _added(total: View, term: View, alpha: View, builder: Builder) -> View:
    source = term.base
    operands: tuple[View, ...]
    if isinstance(source.op, Product):
        a, b = source.operands
        op, operands = (
            AddProduct(),
            (total, alpha, *((a, b) if term == source.view else (b.T, a.T))),
        )
    else:
        op, operands = (
            source.op,
            (total, *source.operands[1:-1], builder.elemwise(mul, alpha, source.operands[-1])),
        )
    return Array(op, operands, total.shape, total.dtype).view
