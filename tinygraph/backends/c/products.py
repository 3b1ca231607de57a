"""Matrix products, as calls of the two kernels that have files of their own.

A matrix times a few vectors is bound by reading the matrix: that is a *pass*, in pass.c. Everything
else is bound by arithmetic: that is a *contraction*, in product.c.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tinygraph.backends.c.contraction import SKIPPING, Contraction, has_few_nonzeros, one
from tinygraph.backends.c.kernel_call import (
    Action,
    Either,
    FiniteFlags,
    KernelCall,
    Prebuilt,
    parts_for,
    room,
)
from tinygraph.backends.c.kernels import add_parts, copy
from tinygraph.plan.arrays import Array, View
from tinygraph.plan.instructions import AddProduct, AddTwoProducts, Product

MOST_VECTORS = 32  # in a pass
_WORTH_ASKING_TWICE = 4_000_000  # multiplications
_TERMS_OF_A_TRANSPOSITION = 100  # it takes as long as a product of this depth

DOT, COMBINE, UPDATE, SECOND_UPDATE = range(4)  # as in pass.c


class Term(NamedTuple):
    """One product of a pass: u = M v (DOT), v = u M (COMBINE), or M += alpha (u' v) (UPDATE)."""

    kind: int
    matrix: View  # contiguous, (rows, columns)
    u: View  # (count, rows)
    v: View  # contiguous, (count, columns)
    alpha: View | None = None
    second: "Term | None" = None  # an UPDATE's other product, which is added to its own first

    @property
    def products(self) -> list["Term"]:
        return [self, self.second] if self.second else [self]


def as_term(array: Array, most_vectors: int) -> Term | None:
    """The form of a product in which the matrix is largest, if it has one with so few vectors."""
    out, terms = array.view, []
    if isinstance(array.op, AddTwoProducts):
        _, alpha, a, b, c, d, _ = array.operands
        return Term(UPDATE, out, a.T, b, alpha, Term(SECOND_UPDATE, out, c.T, d, alpha))
    if isinstance(array.op, AddProduct):
        _, alpha, a, b = array.operands
        terms = [Term(UPDATE, out, a.T, b, alpha)]
    elif isinstance(array.op, Product):
        a, b = array.operands
        terms = [Term(COMBINE, b, a, out), Term(DOT, b.T, out, a)]
        terms += [Term(COMBINE, a.T, b.T, out.T), Term(DOT, a, out.T, b.T)]
    fitting = [
        term
        for term in terms
        if term.matrix.is_contiguous
        and term.v.is_contiguous
        and term.v.shape[0] <= min(most_vectors, *term.matrix.shape)
    ]
    return max(fitting, key=lambda term: (term.matrix.size, term.matrix.shape[1]), default=None)


def matrix_pass(terms: Sequence[Term], backwards: bool, threads: int) -> list[KernelCall]:
    """The call of pass.c, and those that add up the threads' sums."""
    matrix = terms[0].matrix
    # It goes by the matrix alone, so that each thread meets the same rows in every pass.
    parts = parts_for(matrix.size * terms[0].v.shape[0], 1 + matrix.shape[0] // 8, threads)
    terms = [product for term in terms for product in term.products]
    pointers: list[Any] = [matrix, FiniteFlags(matrix)]
    numbers, sums = [*matrix.shape, parts, backwards, len(terms)], []
    for place, (kind, _, u, v, alpha, _) in enumerate(terms):
        # In a COMBINE all rows add to v, so each further thread needs a sum of its own.
        extra_sums = parts - 1 if kind == COMBINE else 0
        others = room(f"sums {place}", (extra_sums, v.size), v.dtype)
        pointers += [alpha or one(matrix.dtype), u, v, others]
        numbers += [kind, v.shape[0], *u.strides]
        if others.size:
            sums.append(add_parts(v, others, threads))
    kernel = Prebuilt("pass.c", matrix.dtype, _thin_variant(terms))
    return [KernelCall(kernel, pointers, numbers, parts, parts), *sums]


def _thin_variant(terms: Sequence[Term]) -> int:
    """A bit for each slot of thin.h that the terms fill, or 0 if they do not fit."""
    slots: list[int] = []
    for term in terms:
        vectors = term.v.shape[0]
        own_slots = range(term.kind, term.kind + vectors)
        if vectors > (2 if term.kind == UPDATE else 1) or any(x in slots for x in own_slots):
            return 0
        slots += own_slots
    return sum(2**slot for slot in slots)


def product(array: Array, keeps: bool, threads: int) -> list[Action]:
    """For `Product` and `AddProduct`. `keeps` is as in `Contraction`."""
    a, b = array.operands[-2:]
    alpha = array.operands[1] if isinstance(array.op, AddProduct) else None
    dense = Contraction(a, b, array.view, alpha=alpha, keeps=keeps)
    actions: list[Action] = [*dense.calls(threads)]
    if not (keeps or alpha):
        actions = _skipping_on_the_right(dense, actions, threads)
    share = dense.share_worth_skipping(threads)
    if not share:
        return actions
    # Each way keeps its own copy of b, and so has to know whether it has run before.
    turns = room("turns", (2,), "int64", lasts=keeps)
    if keeps:
        actions = [*replace(dense, earlier_calls=turns.selected([0])).calls(threads)]
    skipping = replace(dense, way=SKIPPING, earlier_calls=turns.selected([1]))
    return [Either(has_few_nonzeros(a, share, turns), skipping.calls(threads), actions)]


def _skipping_on_the_right(
    dense: Contraction, otherwise: list[Action], threads: int
) -> list[Action]:
    """For zeros in b, as in W @ x. The product is then the transpose of b.T @ a.T."""
    turned = room("transposed product", dense.c.T.shape, dense.c.dtype)
    skipping = Contraction(dense.b.T, dense.a.T, turned, way=SKIPPING)
    depth = dense.b.shape[0]
    share = skipping.share_worth_skipping(threads) * depth / (depth + _TERMS_OF_A_TRANSPOSITION)
    if not share or turned.size * depth < _WORTH_ASKING_TWICE:
        return otherwise
    calls = [*skipping.calls(threads), copy(turned.T, dense.c, threads)]
    return [Either(has_few_nonzeros(dense.b, share), calls, otherwise)]


def batched_product(array: Array, threads: int) -> list[KernelCall]:
    """The products of two stacks of matrices, which the threads divide among them."""
    views = [*array.operands, array.view]
    batch = (array.shape[0], *(view.strides[0] for view in views))
    a, b, c = (view.selected([0]) for view in views)
    return Contraction(a, b, c, batch=batch).calls(threads)
