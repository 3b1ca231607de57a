"""Which products are a pass over one matrix with a few vectors, in the terms of backends/native/common.h."""

from typing import NamedTuple

from tinygraph.compile.arrays import FEW_ROWS, AddProduct, Array, Product, View


class Term(NamedTuple):
    kind: str
    matrix: View  # contiguous, (rows, columns)
    u: View  # (count, rows)
    v: View  # contiguous, (count, columns)
    alpha: View | None = None


def as_term(array: Array) -> Term | None:
    """The form of a product in which the matrix is largest, if it has any."""
    out, terms = array.view, []
    if isinstance(array.op, AddProduct):
        _, alpha, a, b = array.operands
        terms = [Term("UPDATE", out, a.T, b, alpha)]
    elif isinstance(array.op, Product):
        a, b = array.operands
        terms = [
            Term("COMBINE", b, a, out),
            Term("DOT", b.T, out, a),
            Term("COMBINE", a.T, b.T, out.T),
            Term("DOT", a, out.T, b.T),
            Term("UPDATE", out, a.T, b),
        ]
    fitting = [
        term
        for term in terms
        if term.matrix.is_contiguous and term.v.is_contiguous and term.v.shape[0] <= FEW_ROWS
    ]
    return max(fitting, key=lambda term: (term.matrix.size, term.matrix.shape[1]), default=None)
