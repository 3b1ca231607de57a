"""Moving axes and summing over them, for expressions that are right only up to broadcasting."""

from collections.abc import Callable
from typing import Any

from sympy import Expr, Mul

from tinygraph.explain.algebra.expressions import Algebra
from tinygraph.explain.algebra.matrices import EYE, Matrices
from tinygraph.explain.algebra.shortening import content
from tinygraph.explain.composed.folding import Called
from tinygraph.explain.composed.recognising import SOFTMAX
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.index import Index
from tinygraph.ops.linalg import transposed
from tinygraph.ops.reduce import Reduce

ONEHOT = Called("onehot", ("y", "like"))
ELEMENT = Index(("int",))  # x[k]


class Axes:
    """`length(x, axis)` gives the tidy graph of x.shape[axis]."""

    def __init__(
        self, algebra: Algebra, matrices: Matrices, length: Callable[[Variable, int], Variable]
    ) -> None:
        self.algebra, self.matrices, self.length = algebra, matrices, length

    def shuffled(self, order: tuple[Any, ...], term: Expr, ndim: int) -> Expr:
        """DimShuffle(order) of a term that stands for a tensor with `ndim` axes."""
        scale, tensor = self.algebra.scaled(term)
        if tensor == 1:
            return term
        graph = self.algebra.graph(tensor)
        missing = ndim - graph.ndim
        order = tuple("x" if axis == "x" or axis < missing else axis - missing for axis in order)
        if isinstance(graph.op, DimShuffle):
            order = tuple(axis if axis == "x" else graph.op.order[axis] for axis in order)
            graph = graph.inputs[0]
        while order[:1] == ("x",):  # broadcasting adds leading axes by itself
            order = order[1:]
        if order == tuple(range(graph.ndim)):
            return scale * self.algebra.atom(graph)
        if order == transposed.order and graph.ndim == 2:
            return scale * self.algebra.atom(self.matrices.transposed(graph))
        return scale * self.algebra.atom(self.algebra.make(DimShuffle(order), graph))

    def summed(self, term: Expr, x: Variable, axes: tuple[int, ...]) -> Expr:
        """The sum of x, whose value is `term`. What is the same in all its terms stands before it."""
        number, factors = content(self.algebra.shortest(term))
        if number == 0:
            return number
        inside = Mul(*[factor for factor in factors if self.varying(factor, x, axes)])
        outside = Mul(*[factor for factor in factors if not self.varying(factor, x, axes)])
        kept = tuple(axis for axis in range(x.ndim) if axis not in axes)
        result = number * Mul(*[self.shuffled(kept, f, x.ndim) for f in Mul.make_args(outside)])
        summed = self.varying(inside, x, axes)
        for axis in axes:
            if axis not in summed and not x.broadcastable[axis]:
                length = self.length(x, axis)
                result *= (
                    int(length.data) if isinstance(length, Constant) else self.algebra.atom(length)
                )
        if not summed:
            return result
        graph = self.algebra.graph(self.algebra.aliased(inside))
        missing = x.ndim - graph.ndim
        is_unit = graph.op == ELEMENT and graph.inputs[0].op == EYE
        if is_unit or graph.op == SOFTMAX or graph.op == ONEHOT and summed == (1,):
            return result  # each row adds up to 1
        op = Reduce("sum", tuple(axis - missing for axis in summed), "float64", "float64")
        left = [axis for axis in range(x.ndim) if axis not in summed]
        order = tuple(left.index(axis) for axis in kept)
        return result * self.shuffled(
            order, self.algebra.atom(self.algebra.make(op, graph)), len(left)
        )

    def varying(self, term: Expr, x: Variable, axes: tuple[int, ...]) -> tuple[int, ...]:
        """Those of these axes of x along which the term is not broadcast."""
        pattern = self.algebra.pattern(term)
        padded = (True,) * (x.ndim - len(pattern)) + pattern
        return tuple(axis for axis in axes if not padded[axis])
