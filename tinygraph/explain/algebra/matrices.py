"""The identities of matrices: (A B).T is B.T A.T, A times its inverse is gone, and so on."""

from collections.abc import Mapping
from functools import reduce

import sympy
from sympy import Add, Expr

from tinygraph.explain.algebra.expressions import Algebra
from tinygraph.explain.composed.folding import Called
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.linalg import dot, transposed

INVERSE = Called("matrix_inverse", ("x",))
IDENTITY = Called("identity_like", ("x",))
EYE = Called("eye", ("n",))
COLUMN, ROW = (0, "x"), ("x", 0)  # the orders of DimShuffle that make these of a vector
_LONGEST = 200  # characters of a product that is taken apart


class Matrices:
    """Works on tidy graphs. `definitions` has the graph behind each name that tidying gave."""

    def __init__(self, algebra: Algebra, definitions: Mapping[Variable, Variable]) -> None:
        self.algebra, self.definitions = algebra, definitions
        self.square: set[Variable] = set()  # the identity matrices that are sure to be square

    def product(self, left: Variable, right: Variable) -> Expr:
        """dot(left, right), without identities and without a factor beside its inverse."""
        written = self._chain(left) + self._chain(right)
        if left.ndim == 2 and right.op == dot and right.inputs[0].ndim > right.ndim:  # A (B x)
            written[-1:] = [*self._chain(right.inputs[0]), right.inputs[1]]
        factors: list[Variable] = []
        for factor in written:
            if factors and self._are_inverses(factors[-1], factor):
                cancelled = factors.pop()
            elif factor not in self.square:
                factors.append(factor)
        if not factors:
            model = written[0] if written[0] in self.square else cancelled
            return self.algebra.atom(self.identity(_bare(model)))
        if all(factor.op == transposed for factor in factors) and len(factors) > 1:
            backwards = self._multiplied([factor.inputs[0] for factor in reversed(factors)])
            return self.algebra.atom(self.algebra.make(transposed, backwards))
        if factors == written:
            return self.algebra.atom(self.algebra.make(dot, left, right))
        return self.algebra.atom(self._multiplied(factors))

    def _chain(self, x: Variable) -> list[Variable]:
        """The factors of a product of matrices."""
        if x.op == transposed and x.inputs[0].op == dot and self.algebra.lengths[x] <= _LONGEST:
            return [self.transposed(y) for y in reversed(self._chain(x.inputs[0]))]
        if x.op != dot or x.ndim != 2 or _is_outer(x) or self.algebra.lengths[x] > _LONGEST:
            return [x]
        return self._chain(x.inputs[0]) + self._chain(x.inputs[1])

    def _multiplied(self, factors: list[Variable]) -> Variable:
        return reduce(lambda a, b: self.algebra.make(dot, a, b), factors)

    def _are_inverses(self, a: Variable, b: Variable) -> bool:
        if a.op == b.op == transposed:
            a, b = a.inputs[0], b.inputs[0]
        return any(x.op == INVERSE and x.inputs[0] is y for x, y in ((a, b), (b, a)))

    def identity(self, model: Variable) -> Variable:
        """The identity with the shape of a square matrix."""
        if model not in self.square:
            model = self.algebra.make(IDENTITY, model)
            self.square.add(model)
            self.algebra.lengths[model] = 1  # it is I, and mostly vanishes
        return model

    def inverse(self, x: Variable) -> Expr:
        """The inverse of an inverse is gone, and a transpose moves outside."""
        if x.op == INVERSE:
            return self.algebra.atom(x.inputs[0])
        if x.op != transposed:
            return self.algebra.atom(self.algebra.make(INVERSE, x))
        inner = self.algebra.atom(self.algebra.make(INVERSE, *x.inputs))
        return self.algebra.atom(self.transposed(self.algebra.graph(inner)))

    def transposed(self, x: Variable) -> Variable:
        """x.T, with the transpose moved wherever that saves one."""
        if x.op == transposed:
            return x.inputs[0]
        if self._is_symmetric(x):
            return x
        if _is_outer(x):
            column, row = x.inputs
            sides = (COLUMN, row), (ROW, column)
            vectors = [self.algebra.make(DimShuffle(order), y.inputs[0]) for order, y in sides]
            return self._multiplied(vectors)
        if x.op == dot:
            factors = self._chain(x)
            if any(factor.op == transposed for factor in factors):
                return self._multiplied([self.transposed(y) for y in reversed(factors)])
        return self.algebra.make(transposed, x)

    def _is_symmetric(self, x: Variable) -> bool:
        """Whether it is the identity, or the inverse of a matrix such as X.T X."""
        x = self.definitions.get(x, x)
        if x.op == INVERSE:
            return self.transposed(x.inputs[0]) is x.inputs[0]
        return x in self.square

    def with_transposes_collected(self, total: Expr) -> Expr:
        """A x + A.T x = (A + A.T) x"""
        seen: dict[tuple, tuple[Expr, Variable]] = {}
        for term in Add.make_args(total):
            scale, tensor = self.algebra.scaled(term) if term.is_Mul else (sympy.S.One, term)
            graph = self.algebra.nodes.get(tensor)
            if graph is None or graph.op != dot or graph.ndim != 1:
                continue
            matrix, vector = graph.inputs
            if matrix.ndim == 1:
                matrix, vector = self.transposed(vector), matrix
            partner = seen.get((scale, vector, self.transposed(matrix)))
            if partner is not None:
                both = self.algebra.graph(self.algebra.atom(matrix) + self.algebra.atom(partner[1]))
                return total - term - partner[0] + scale * self.product(both, vector)
            seen[scale, vector, matrix] = term, matrix
        return total


def _is_outer(x: Variable) -> bool:
    return x.op == dot and [y.op for y in x.inputs] == [DimShuffle(COLUMN), DimShuffle(ROW)]


def _bare(x: Variable) -> Variable:
    """A, for A.T or the inverse of A."""
    while x.op in (transposed, INVERSE):
        x = x.inputs[0]
    return x
