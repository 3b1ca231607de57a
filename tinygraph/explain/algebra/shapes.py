"""Giving an expression its shape back: x/x is 1, but it is ones_like(x) if x is a matrix."""

from collections.abc import Callable, Container

import numpy as np
from sympy import Expr

from tinygraph.explain.algebra.expressions import Algebra
from tinygraph.explain.notation.sizes import Size, Sizes
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.index import Index
from tinygraph.ops.shape import Alloc, ShapeOf


class Shapes:
    """Reads shapes from what is `named`. Failing that, `fallback(node)` has the node's shape."""

    def __init__(
        self,
        algebra: Algebra,
        sizes: Sizes,
        named: Container[Variable],
        fallback: Callable[[Variable], Variable],
    ) -> None:
        self.algebra, self.sizes, self.named, self.fallback = algebra, sizes, named, fallback
        self.models: dict[tuple[Size, ...], Variable] = {}  # a leaf for each shape

    def add_model(self, leaf: Variable, node: Variable) -> None:
        """Note a leaf that has a name, and the shape of `node`."""
        self.sizes.copy_shape(leaf, node)
        model = self.models.setdefault(self.sizes.of(node), leaf)
        if is_float(leaf.dtype) and not is_float(model.dtype):  # zeros_like keeps the dtype
            self.models[self.sizes.of(node)] = leaf

    def model_for(self, node: Variable) -> Variable | None:
        """A leaf that has a name, and this node's shape."""
        return self.models.get(self.sizes.of(node))

    def filled_out(self, term: Expr, node: Variable) -> Variable:
        """The graph of a term, broadcast to the shape of `node`."""
        pattern = self.algebra.pattern(term)
        padded = (True,) * (node.ndim - len(pattern)) + pattern
        if any(single and not wanted for single, wanted in zip(padded, node.broadcastable)):
            if term == 0:
                return self.like(node, 0.0)
            return self.algebra.graph(term * self.algebra.symbol(self.like(node, 1.0)))
        graph = self.algebra.graph(term)
        if graph.ndim < node.ndim:
            order = ("x",) * (node.ndim - graph.ndim) + tuple(range(graph.ndim))
            return self.algebra.make(DimShuffle(order), graph)
        return graph

    def like(self, node: Variable, number: float) -> Variable:
        """zeros_like or ones_like, of something that has a name if there is one of that shape."""
        value, shape = self.algebra.constant(number), self.sizes.of(node)
        kind = TensorType("float64", node.broadcastable)
        if shape in self.models:
            return self.algebra.make(Fill(), value, self.models[shape], kind=kind)
        lengths = [self.length_graph(node, axis) for axis in range(node.ndim)]
        if all(lengths):
            return self.algebra.make(Alloc(), value, *lengths, kind=kind)  # type: ignore[arg-type]
        return self.algebra.make(Fill(), value, self.fallback(node), kind=kind)

    def length_graph(self, x: Variable, axis: int) -> Variable | None:
        """x.shape[axis], read from an input or from something else that has a name."""
        if x.broadcastable[axis]:
            return self.algebra.constant(np.int64(1))
        size = self.sizes.of(x)[axis]
        sources = [size.source] if size.source and size.source[0] in self.named else []
        sources += [
            (leaf, shape.index(size)) for shape, leaf in self.models.items() if size in shape
        ]
        if sources:
            return self.read_length(*sources[0])
        return None if size.number is None else self.algebra.constant(np.int64(size.number))

    def read_length(self, graph: Variable, axis: int) -> Variable:
        """graph.shape[axis]"""
        shape = self.algebra.make(ShapeOf(), graph)
        length = self.algebra.make(Index(("int",)), shape, self.algebra.constant(np.int64(axis)))
        self.algebra.lengths[length] = self.algebra.lengths.get(graph, 1) + 5
        return length
