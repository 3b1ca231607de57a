"""Add a product, or scattered values, straight into the sum that uses them.

    W - rate * (a @ b)                       becomes   W += -rate * (a @ b)
    E - rate * inc_subtensor(zeros[i], g)    becomes   E[i] -= rate * g, as scatters.py explains

So no gradient as large as W or E is formed. Each sum is rewritten by itself, and keeps its two
operands. Regrouping (x - product) + epsilon as (x + epsilon) - product would lose the epsilon.
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tinygraph.ops.scalar import add, mul, neg, sub
from tinygraph.plan.arrays import Array, View, count_reads, ordered
from tinygraph.plan.build import Builder
from tinygraph.plan.instructions import AddProduct, AddTwoProducts, Assign, Blank, Product
from tinygraph.plan.scatters import Scatters

FEW_ROWS = 32  # a product with no more rows than this is bound by reading its matrix

# A longer product is added to its target in several parts, here as in BLAS, and each part could be
# rounded away. It gains little in any case, since its arithmetic takes far longer than one pass.
MOST_TERMS = 256


def accumulate_in_place(roots: Sequence[View]) -> None:
    """Change the arrays behind `roots`, keeping their values."""
    builder = Builder()
    arrays = ordered(view.base for view in roots)
    reads = count_reads(roots, arrays)
    sums = [x for x in arrays if x.op in (add, sub) and x.dtype in ("float32", "float64")]
    for array in sums:
        if product := _as_one_product(builder, array, reads):
            _replace(array, product)

    scatters = Scatters(builder, arrays, reads)
    for array in reversed(sums):  # so that a sum sees its operands as they were written
        if isinstance(array.op, Product):
            continue
        total = scatters.added_in_place(array) or _with_products_in_place(builder, array, reads)
        if total:
            _replace(array, total)

    arrays = ordered(view.base for view in roots)
    reads = count_reads(roots, arrays)
    links = {array.inputs[0] for array in arrays if isinstance(array.op, Assign)}
    for array in arrays:
        if isinstance(array.op, Assign) and array not in links:
            _tile(array, reads)


def _replace(array: Array, by: View) -> None:
    array.op, array.operands = by.base.op, by.base.operands


class _Scaled(NamedTuple):
    """`array` or its transpose, times `factor` if there is one, and perhaps negated."""

    array: Array
    operands: list[View]  # those that would give it in that orientation
    factor: View | None
    is_negated: bool


def _scaled(view: View, reads: Counter[Array]) -> _Scaled | None:
    """What lies behind signs, transposes and one factor at most, if nothing else reads it."""
    factor, is_negated = None, False
    while reads[view.base] == 1 and view.base.view in (view, view.T):
        array = view.base
        operands = list(array.operands)
        if view != array.view:
            operands = [operand.T for operand in operands]
            if isinstance(array.op, Product):  # (a @ b).T is b.T @ a.T
                operands.reverse()

        numbers = [operand for operand in operands if operand.is_uniform]
        if array.op is neg:
            is_negated = not is_negated
        elif array.op is mul and factor is None and len(numbers) == 1:
            factor = numbers[0].first()
            operands.remove(numbers[0])
        else:
            return _Scaled(array, operands, factor, is_negated)
        (view,) = operands
    return None


def _is_large_product(array: Array, most_terms: int = MOST_TERMS) -> bool:
    """A few rows times a matrix give a small result, which is not worth adding in place."""
    if not isinstance(array.op, Product):
        return False
    terms = array.operands[1].shape[0]
    fewest_rows = FEW_ROWS + 1 if terms > FEW_ROWS else 2
    return terms <= most_terms and min(array.shape) >= fewest_rows


def _two_products(builder: Builder, total: _Scaled, reads: Counter[Array]) -> list[View]:
    """[a, b, c, d] if `total` is a @ b + c @ d for short products, as with tied weights; or []."""
    if total.array.op not in (add, sub):
        return []
    matrices = []
    for view, is_subtracted in zip(total.operands, [False, total.array.op is sub]):
        product = _scaled(view, reads)
        if not product or product.factor or not _is_large_product(product.array, FEW_ROWS):
            return []
        a, b = product.operands
        matrices.append(_signed(builder, a, product.is_negated != is_subtracted))
        matrices.append(builder.contiguous(b))
    return matrices


def _as_one_product(builder: Builder, array: Array, reads: Counter[Array]) -> View | None:
    """outer(u, v) + outer(x, y) is a product with two terms: [u x] @ [v y].T."""
    total = _Scaled(array, list(array.operands), None, False)
    match _two_products(builder, total, reads):
        case [u, v, x, y] if v.shape[0] == y.shape[0] == 1:
            left = builder.join(0, [u.T, x.T])
            return builder.product(left.T, builder.join(0, [v, y]))
    return None


def _with_products_in_place(builder: Builder, array: Array, reads: Counter[Array]) -> View | None:
    """The sum `array` as an instruction that adds to one operand the products in the other."""
    left, right = array.operands
    is_difference = array.op is sub
    # Each try: what is added to and whether that is subtracted, then the same for what is added.
    tries = [(left, False, right, is_difference), (right, is_difference, left, False)]
    for start, is_start_subtracted, view, is_subtracted in tries:
        term = _scaled(view, reads)
        if term is None or _is_unfit_for_blas(term.factor):
            continue
        op: AddProduct | AddTwoProducts
        factor = term.factor or builder.number(1, array.dtype)
        if _is_large_product(term.array):
            op, operands = AddProduct(), term.operands
        elif matrices := _two_products(builder, term, reads):
            op = AddTwoProducts()
            operands = [*matrices, Array(Blank(), (), array.shape, array.dtype).view]
        else:
            continue
        start = _signed(builder, start, is_start_subtracted)
        alpha = _signed(builder, factor, term.is_negated != is_subtracted)
        return Array(op, (start, alpha, *operands), array.shape, array.dtype).view
    return None


def _is_unfit_for_blas(factor: View | None) -> bool:
    """With a factor of 0, BLAS reads neither matrix, and so would miss a NaN in them."""
    return factor is not None and factor.is_number(0)


def _signed(builder: Builder, view: View, is_negated: bool) -> View:
    return builder.elemwise(neg, view) if is_negated else view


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
    boxes = [array.op_as(Assign).box for array in chain]
    for axis in range(len(last.shape)):
        sides = sorted((box[axis][0], box[axis][-1]) for box in boxes)
        if all(end < start for (_, end), (start, _) in zip(sides, sides[1:])):
            for array in chain:
                array.op = dataclasses.replace(array.op_as(Assign), mode="set", is_apart=True)
            blank = Array(Blank(), (), last.shape, last.dtype)
            chain[-1].operands = (blank.view, chain[-1].operands[1])
            return
