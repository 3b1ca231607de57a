"""A graph simplified as a person would, for display. Nothing that is computed passes through here.

    tidier = Tidier(names, sizes)
    tidier.tidy(gradient)      # x/x is 1, (A B).T is B.T A.T, A times its inverse is gone, ...

The compiler may not do this: x/x is NaN at 0, and it must not hide that. A textbook may.
algebra.py handles what is elementwise. This file has the identities of matrices and of sums.
"""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy
from sympy import Add, Expr, Mul

from tinygraph.explain.algebra import Algebra, is_single_number
from tinygraph.explain.folding import Called, is_call
from tinygraph.explain.rules import NORMALISED
from tinygraph.explain.shortening import content, depth_of, parts_in
from tinygraph.explain.sizes import Sizes
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter, Slice
from tinygraph.ops.linalg import dot, transposed
from tinygraph.ops.markers import Bypass, Marker
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.shape import Alloc, Join, Rebroadcast, Reshape, ShapeOf
from tinygraph.printing.formulas import Formula, symbol
from tinygraph.printing.idioms import axis_read_by, labels_in
from tinygraph.rewrite.engine import first_rewrite, typed_like
from tinygraph.rewrite.patterns import is_number
from tinygraph.rewrite.stabilise import FOR_GRADIENTS

_LARGEST = 200  # parts of an expression; a larger one becomes a symbol, which keeps the work linear
_DEEPEST = 20  # levels of one; SymPy recurses, with several frames a level
_INVERSE = Called("matrix_inverse", ("x",))
_ONEHOT = Called("onehot", ("y", "like"))
_MOVING = (Index, Scatter, DimShuffle, Rebroadcast, Reshape, Join, Reduce)
_COLUMN, _ROW = (0, "x"), ("x", 0)
# The operands out of which a scalar factor can be taken
_LINEAR_IN = {
    **dict.fromkeys(
        ("mean", "trace", "flatten", "reshape_like", "flip", "unpool", "at_maxima"), (0,)
    ),
    **dict.fromkeys(("outer", "tensordot", "correlate", "conv_transpose", "conv2d"), (0, 1)),
}
# In the rule of maximum(a, b), "the result equals a" is a >= b.
_WINS = {
    (scalar.maximum, scalar.eq): scalar.ge,
    (scalar.maximum, scalar.neq): scalar.lt,
    (scalar.minimum, scalar.eq): scalar.le,
    (scalar.minimum, scalar.neq): scalar.gt,
}


class Tidier:
    """Tidies graphs down to the nodes that have `names`, which must be in topological order.

    A tidy graph has a leaf of its own for each of those. `symbols` tells how to write such a leaf,
    and `stands_for` which node it is.
    """

    def __init__(self, names: Mapping[Variable, Formula], sizes: Sizes) -> None:
        self.algebra, self.sizes = Algebra(), sizes
        self.symbols: dict[Variable, Formula] = {}
        self.stands_for: dict[Variable, Variable] = {}
        self.definitions: dict[Variable, Variable] = {}  # the graphs of leaves that `name` made
        self.terms: dict[Variable, Expr] = {}  # each node's value, up to broadcasting
        self.graphs: dict[Variable, Variable] = {}  # for nodes that are not floats
        self.aliases: dict[Expr, Expr] = {}  # what has a name: sigmoid(a) is p
        self.sigmoids: set[Expr] = set()
        self.models: dict[tuple, Variable] = {}  # a leaf for each shape
        self.square: set[Variable] = set()  # the identity matrices that are sure to be square
        for node in sorted(names, key=lambda x: x.op is not None):
            self.add_name(node, names[node])

    def add_name(self, node: Variable, name: Formula, look_inside: bool = True) -> Variable:
        """From now on, write `name` for the node. Returns its leaf."""
        is_tensor = isinstance(node.type, TensorType)
        spellings = []
        if look_inside and node.op and is_tensor:
            # If 1/(1 + exp(-a)) is p, then so is sigmoid(a), which the sweep puts in its place.
            stable = first_rewrite(node, FOR_GRADIENTS)
            spellings = [self.term(node), *([self.term(stable.after)] if stable else [])]
        leaf = node if node.op is None else Variable(node.type)
        self.symbols[leaf], self.stands_for[leaf], self.graphs[node] = name, node, leaf
        self.terms[node] = self.algebra.symbol(leaf, name.text.string)
        if is_tensor:
            self.sizes.share(leaf, node)
            model = self.models.setdefault(self.sizes.of(node), leaf)
            if is_float(leaf.dtype) and not is_float(model.dtype):  # zeros_like keeps the dtype
                self.models[self.sizes.of(node)] = leaf
        if isinstance(node, Constant) and is_tensor and node.ndim == 0:
            for famous, value in (sympy.pi, np.pi), (sympy.E, np.e):
                if node.data == value and node.name in ("pi", "π", "e"):
                    self.terms[node], self.algebra.nodes[famous] = famous, leaf
        for inner in spellings:
            is_plain = inner.is_number or inner.is_Symbol and self.algebra.nodes[inner].op is None
            if not is_plain and self.algebra.pattern(inner) == node.broadcastable:
                self.aliases.setdefault(inner, self.terms[node])
        return leaf

    def name(self, node: Variable, name: Formula) -> Variable:
        """As `add_name`, and keep the node's tidy graph as the name's definition."""
        graph = self.tidy(node)
        leaf = self.add_name(node, name)
        self.definitions[leaf] = graph
        return leaf

    def same_as(self, node: Variable, leaf: Variable) -> None:
        """From now on, write the name of this leaf for the node, too."""
        self.graphs[node], self.terms[node] = leaf, self.algebra.symbol(leaf)

    def restored(self, graph: Variable, like: Variable) -> Variable:
        """A tidy graph on the nodes that its leaves stand for, with the type of `like`."""
        found = dict(self.stands_for)
        for leaf, definition in self.definitions.items():
            found[leaf] = typed_like(substitute([definition], found)[0], leaf)
        return typed_like(substitute([graph], found)[0], like)

    def tidy(self, node: Variable, thorough: bool = True) -> Variable:
        """A short graph with the node's value and shape."""
        term = self.term(node)
        if node in self.graphs:
            return self.graphs[node]
        return self._filled_out(self.algebra.shortest(term, thorough), node)

    def length(self, node: Variable) -> int:
        """About how long its tidy graph is in print. It is 0 if that needs no name."""
        term = self.algebra.shortest(self.term(node))
        if self.algebra.pattern(term) != node.broadcastable:
            return 0
        return self.algebra.lengths.get(self.algebra.graph(term), 0)

    def term(self, root: Variable) -> Expr:
        """The node's value as an expression."""
        for node in toposort([root], stop=self.terms):
            if node in self.terms:
                continue
            term = self._converted(node)
            if parts_in(term) > _LARGEST or depth_of(term) > _DEEPEST:
                term = self.algebra.symbol(self.algebra.graph(self.algebra.shortest(term)))
            self.terms[node] = self.aliases.get(term, term)
            if node.name == NORMALISED and node.origin.rule and term not in self.aliases:
                self.name(node, symbol(self._unused(node.name)))
        return self.terms[root]

    def _unused(self, wish: str) -> str:
        taken = {name.text.string for name in self.symbols.values()}
        return next(
            name for name in (wish + "_" * count for count in range(99)) if name not in taken
        )

    # Shapes

    def _filled_out(self, term: Expr, node: Variable) -> Variable:
        """The graph of a term, broadcast to the shape of `node`."""
        pattern = self.algebra.pattern(term)
        padded = (True,) * (node.ndim - len(pattern)) + pattern
        if padded != node.broadcastable and any(
            single and not wanted for single, wanted in zip(padded, node.broadcastable)
        ):
            if term == 0:
                return self._like(node, 0.0)
            return self.algebra.graph(term * self.algebra.symbol(self._like(node, 1.0)))
        graph = self.algebra.graph(term)
        if graph.ndim < node.ndim:
            order = ("x",) * (node.ndim - graph.ndim) + tuple(range(graph.ndim))
            return self.algebra.make(DimShuffle(order), graph)
        return graph

    def _like(self, node: Variable, number: float) -> Variable:
        """zeros_like or ones_like, of something that has a name if there is one of that shape."""
        value, shape = self.algebra.constant(number), self.sizes.of(node)
        kind = TensorType("float64", node.broadcastable)
        if shape in self.models:
            return self.algebra.make(Fill(), value, self.models[shape], kind=kind)
        lengths = [self._length_graph(node, axis) for axis in range(node.ndim)]
        if all(lengths):
            return self.algebra.make(Alloc(), value, *lengths, kind=kind)  # type: ignore[arg-type]
        return self.algebra.make(Fill(), value, self._model_below(node), kind=kind)

    def _model_below(self, node: Variable) -> Variable:
        """A tidy graph that has the node's shape, made without asking for the node's own."""
        if isinstance(node.op, Fill | Elemwise | Marker):
            for x in reversed(node.inputs):
                if x.broadcastable == node.broadcastable:
                    return self.tidy(x, thorough=False)
        return self._rebuilt(node)

    def _length_graph(self, x: Variable, axis: int) -> Variable | None:
        """x.shape[axis], read from an input or from something else that has a name."""
        if x.broadcastable[axis]:
            return self.algebra.constant(np.int64(1))
        size = self.sizes.of(x)[axis]
        sources = [size.source] if size.source and size.source[0] in self.symbols else []
        sources += [
            (leaf, shape.index(size)) for shape, leaf in self.models.items() if size in shape
        ]
        if sources:
            return self._read_length(*sources[0])
        return None if size.number is None else self.algebra.constant(np.int64(size.number))

    def _read_length(self, graph: Variable, axis: int) -> Variable:
        shape = self.algebra.make(ShapeOf(), graph)
        length = self.algebra.make(Index(("int",)), shape, self.algebra.constant(np.int64(axis)))
        self.algebra.lengths[length] = self.algebra.lengths.get(graph, 1) + 5
        return length

    def _length(self, x: Variable, axis: int) -> Variable:
        return self._length_graph(x, axis) or self._read_length(self.tidy(x, False), axis)

    # One node

    def _converted(self, node: Variable) -> Expr:
        """A node as a SymPy expression. Its inputs are already in `terms`."""
        op, inputs = node.op, node.inputs
        if is_single_number(node):
            data = node.data.reshape(())  # type: ignore[attr-defined]
            if not is_float(node.dtype):
                self.graphs[node] = self.algebra.constant(node.data)  # type: ignore[attr-defined]
            return self.algebra.number(data[()])
        if op is None:
            self.graphs[node] = node
            return self.algebra.symbol(node)
        if not (isinstance(node.type, TensorType) and is_float(node.dtype)):
            return self._not_float(node)
        if isinstance(op, Marker) and node.origin.rule == "log_of_sum_of_exps":
            return sympy.S.Zero  # the shift against overflow, which may be any number
        if isinstance(op, Rebroadcast):
            singles = tuple(axis for axis, single in enumerate(op.pattern) if single)
            if self._varying(self.terms[inputs[0]], node, singles):  # it must broadcast from now on
                return self._atom(self._rebuilt(node))
        if type(op) in (Marker, Bypass, Fill, Alloc, Rebroadcast) or scalar.is_cast(op):
            return self.terms[inputs[0]]
        if isinstance(op, Elemwise):
            return self._elementwise(node)
        if isinstance(op, DimShuffle):
            return self._shuffled(op.order, self.terms[inputs[0]], inputs[0].ndim)
        if isinstance(op, Index) and set(op.form) <= {None, Slice(False, False, False)}:
            axes = iter(range(inputs[0].ndim))  # x[:, None] only adds an axis
            order = ["x" if entry is None else next(axes) for entry in op.form]
            return self._shuffled((*order, *axes), self.terms[inputs[0]], inputs[0].ndim)
        if isinstance(op, Reduce) and op.kind == "sum":
            return self._sum(inputs[0], op.axes)
        if op == dot:
            return self._dot(*inputs)
        if isinstance(op, Scatter) and (found := self._at_labels(node)) is not None:
            return found
        if _fills_backwards(node) and self.terms[inputs[0]] == 0:
            amount, step = self.tidy(inputs[1], thorough=False), self.graphs[inputs[2]]
            return self._atom(self.algebra.make(Index(op.form), amount, step))
        if isinstance(op, Index | Reshape) or is_call(node, "flatten", "reshape_like", "mean"):
            if self.algebra.pattern(self.terms[inputs[0]]) == ():
                return self.terms[inputs[0]]  # all elements are the same
        return self._call(node) if isinstance(op, Called) else self._atom(self._rebuilt(node))

    def _rebuilt(self, node: Variable) -> Variable:
        """The same op on tidy inputs, which are given their own types again."""
        inputs = []
        for place, x in enumerate(node.inputs):
            if isinstance(node.op, Scatter) and place == 1:  # which the op itself broadcasts
                inputs.append(self.algebra.graph(self.algebra.shortest(self.terms[x])))
                continue
            graph = self.tidy(x, thorough=False)
            if graph.type != x.type and not isinstance(node.op, Elemwise):
                if graph.dtype != x.dtype:
                    graph = self.algebra.make(scalar.CASTS[x.dtype], graph)
                if graph.broadcastable != x.broadcastable:
                    graph = self.algebra.make(Rebroadcast(x.broadcastable), graph)
            inputs.append(graph)
        return self.algebra.make(node.op, *inputs, kind=node.type)

    def _atom(self, graph: Variable) -> Expr:
        """The expression for a tidy graph."""
        found = self.algebra.expressions.get(graph)
        found = self.algebra.symbol(graph) if found is None else found
        return self.aliases.get(found, found)

    def _not_float(self, node: Variable) -> Expr:
        """Indices, lengths and comparisons must keep their dtypes, so they keep their graphs."""
        op, inputs = node.op, node.inputs
        if found := axis_read_by(node):
            graph = self._length(*found)
        elif isinstance(op, Elemwise) and all(
            is_single_number(self.graphs.get(x, x)) for x in inputs
        ):
            values = [self.graphs.get(x, x).data for x in inputs]  # type: ignore[attr-defined]
            with np.errstate(all="ignore"):
                graph = self.algebra.constant(np.asarray(op.perform(np, *values)))
        elif op is scalar.add and node.dtype == "int64" and self._starts_at_zero(node):
            graph = self.graphs[inputs[1]]
        elif inputs[1:] and (inputs[0].op, op) in _WINS and inputs[0].inputs[0] is inputs[1]:
            sides = [self.tidy(x, thorough=False) for x in inputs[0].inputs]
            graph = self.algebra.make(_WINS[inputs[0].op, op], *sides)
        else:
            graph = self._rebuilt(node)
        self.graphs[node] = graph
        if is_single_number(graph):
            return self.algebra.number(graph.data.reshape(())[()])  # type: ignore[attr-defined]
        if op in (scalar.add, scalar.sub, scalar.mul) and node.dtype == "int64":
            return self._elementwise(node)
        return self._atom(graph)

    def _starts_at_zero(self, total: Variable) -> bool:
        return self.terms[total.inputs[0]] == 0 and total.inputs[1].type == total.type

    def _elementwise(self, node: Variable) -> Expr:
        op, arguments = node.op, [self.terms[x] for x in node.inputs]
        if op is scalar.switch and (usual := _unguarded(node)) is not None:
            return self.terms[usual]
        if op is scalar.switch and arguments[0].is_Number:
            return arguments[1 if arguments[0] != 0 else 2]
        if op is scalar.sigmoid:
            if -arguments[0] in self.sigmoids and arguments[0] not in self.sigmoids:
                opposite = self.algebra.functions[op](-arguments[0])
                return 1 - self.aliases.get(opposite, opposite)
            self.sigmoids.add(arguments[0])
        if all(map(self.algebra.is_constant, arguments)):
            # SymPy would work out 9**9**9 to the last digit, and log(-1) as a complex number.
            values = [self.algebra.value(argument) for argument in arguments]
            with np.errstate(all="ignore"):
                value = np.asarray(op.perform(np, *values), "float64")[()]
            if (
                op.derivative is None
                or not 1e-30 < abs(value) < 1e30
                or max(map(abs, values)) > 1e9
            ):
                return self.algebra.number(value)
        result = self.algebra.applied(op, arguments)
        if result is None:
            return self._atom(self.algebra.make(op, *map(self.algebra.graph, arguments)))
        return self._with_transposes_collected(result) if op is scalar.add else result

    # Products of matrices

    def _scaled(self, term: Expr) -> tuple[Expr, Expr]:
        """A scalar, and the tensor that it multiplies."""
        number, factors = content(self.algebra.shortest(term))
        scalars = [factor for factor in factors if self.algebra.pattern(factor) == ()]
        tensor = Mul(*[factor for factor in factors if factor not in scalars])
        return number * Mul(*scalars), self.aliases.get(tensor, tensor)

    def _split(self, x: Variable) -> tuple[Expr, Variable]:
        """A scalar, and the tidy graph of the tensor that it multiplies."""
        if not is_float(x.dtype):
            return sympy.S.One, self.tidy(x)
        scale, tensor = self._scaled(self.terms[x])
        return scale, self._filled_out(tensor, x)

    def _dot(self, a: Variable, b: Variable) -> Expr:
        (scale_a, left), (scale_b, right) = self._split(a), self._split(b)
        return scale_a * scale_b * self._product(left, right)

    def _product(self, left: Variable, right: Variable) -> Expr:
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
            return self._atom(self._identity(_bare(model)))
        if all(factor.op == transposed for factor in factors) and len(factors) > 1:
            backwards = self._multiplied([factor.inputs[0] for factor in reversed(factors)])
            return self._atom(self.algebra.make(transposed, backwards))
        if factors == written:
            return self._atom(self.algebra.make(dot, left, right))
        return self._atom(self._multiplied(factors))

    def _chain(self, x: Variable) -> list[Variable]:
        """The factors of a product of matrices."""
        if x.op == transposed and x.inputs[0].op == dot and self.algebra.lengths[x] <= _LARGEST:
            return [self._transposed(y) for y in reversed(self._chain(x.inputs[0]))]
        if x.op != dot or x.ndim != 2 or _is_outer(x) or self.algebra.lengths[x] > _LARGEST:
            return [x]
        return self._chain(x.inputs[0]) + self._chain(x.inputs[1])

    def _multiplied(self, factors: list[Variable]) -> Variable:
        return reduce(lambda a, b: self.algebra.make(dot, a, b), factors)

    def _are_inverses(self, a: Variable, b: Variable) -> bool:
        if a.op == b.op == transposed:
            a, b = a.inputs[0], b.inputs[0]
        return any(x.op == _INVERSE and x.inputs[0] is y for x, y in ((a, b), (b, a)))

    def _identity(self, model: Variable) -> Variable:
        if model not in self.square:
            model = self.algebra.make(Called("identity_like", ("x",)), model)
            self.square.add(model)
            self.algebra.lengths[model] = 1  # it is I, and mostly vanishes
        return model

    def _transposed(self, x: Variable) -> Variable:
        if x.op == transposed:
            return x.inputs[0]
        if self._is_symmetric(x):
            return x
        if _is_outer(x):
            column, row = x.inputs
            sides = (_COLUMN, row), (_ROW, column)
            vectors = [self.algebra.make(DimShuffle(order), y.inputs[0]) for order, y in sides]
            return self._multiplied(vectors)
        if x.op == dot:
            factors = self._chain(x)
            if any(factor.op == transposed for factor in factors):
                return self._multiplied([self._transposed(y) for y in reversed(factors)])
        return self.algebra.make(transposed, x)

    def _is_symmetric(self, x: Variable) -> bool:
        """Whether it is the identity, or the inverse of a matrix such as X.T X."""
        x = self.definitions.get(x, x)
        if x.op == _INVERSE:
            return self._transposed(x.inputs[0]) is x.inputs[0]
        return x in self.square

    def _with_transposes_collected(self, total: Expr) -> Expr:
        """A x + A.T x = (A + A.T) x"""
        seen: dict[tuple, tuple[Expr, Variable]] = {}
        for term in Add.make_args(total):
            scale, tensor = self._scaled(term) if term.is_Mul else (sympy.S.One, term)
            graph = self.algebra.nodes.get(tensor)
            if graph is None or graph.op != dot or graph.ndim != 1:
                continue
            matrix, vector = graph.inputs
            if matrix.ndim == 1:
                matrix, vector = self._transposed(vector), matrix
            partner = seen.get((scale, vector, self._transposed(matrix)))
            if partner is not None:
                both = self.algebra.graph(self._atom(matrix) + self._atom(partner[1]))
                return total - term - partner[0] + scale * self._product(both, vector)
            seen[scale, vector, matrix] = term, matrix
        return total

    def _call(self, node: Variable) -> Expr:
        op, name = node.op, node.op.name
        scale, inputs = sympy.S.One, []
        for place, x in enumerate(node.inputs):
            if place in _LINEAR_IN.get(name, ()) and x.ndim:
                factor, graph = self._split(x)
                scale *= factor
            elif op.operands[place] == "like" or name == "identity_like":
                graph = self.models.get(self.sizes.of(x)) or self.tidy(x, thorough=False)
            else:
                graph = self.tidy(x, thorough=False)
            inputs.append(graph)
        first = inputs[0] if inputs else node
        if name == "identity_like" and len(set(self.sizes.of(node.inputs[0]))) == 1:
            return self._atom(self._identity(first))
        if name in ("det", "trace") and first.op == transposed:
            inputs = list(first.inputs)
        if op == _INVERSE and first.op == _INVERSE:
            return self._atom(first.inputs[0])
        if op == _INVERSE and first.op == transposed:
            inverse = self.algebra.make(op, *first.inputs)
            return self._atom(self._transposed(self.algebra.graph(self._atom(inverse))))
        return scale * self._atom(self.algebra.make(op, *inputs))

    # Axes and sums

    def _shuffled(self, order: tuple[Any, ...], term: Expr, ndim: int) -> Expr:
        """DimShuffle(order) of a term that stands for a tensor with `ndim` axes."""
        scale, tensor = self._scaled(term)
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
            return scale * self._atom(graph)
        if order == transposed.order and graph.ndim == 2:
            return scale * self._atom(self._transposed(graph))
        return scale * self._atom(self.algebra.make(DimShuffle(order), graph))

    def _sum(self, x: Variable, axes: tuple[int, ...]) -> Expr:
        """What is the same in all terms of a sum stands before it."""
        number, factors = content(self.algebra.shortest(self.terms[x]))
        if number == 0:
            return number
        inside = Mul(*[factor for factor in factors if self._varying(factor, x, axes)])
        outside = Mul(*[factor for factor in factors if not self._varying(factor, x, axes)])
        kept = tuple(axis for axis in range(x.ndim) if axis not in axes)
        result = number * Mul(*[self._shuffled(kept, f, x.ndim) for f in Mul.make_args(outside)])
        summed = self._varying(inside, x, axes)
        for axis in axes:
            if axis not in summed and not x.broadcastable[axis]:
                length = self._length(x, axis)
                is_known = isinstance(length, Constant)
                result *= int(length.data) if is_known else self._atom(length)  # type: ignore[attr-defined]
        if not summed:
            return result
        graph = self.algebra.graph(self.aliases.get(inside, inside))
        missing = x.ndim - graph.ndim
        if graph.op == _ONEHOT and summed == (1,):
            return result  # each row has a single 1
        op = Reduce("sum", tuple(axis - missing for axis in summed), "float64", "float64")
        left = [axis for axis in range(x.ndim) if axis not in summed]
        order = tuple(left.index(axis) for axis in kept)
        return result * self._shuffled(order, self._atom(self.algebra.make(op, graph)), len(left))

    def _varying(self, term: Expr, x: Variable, axes: tuple[int, ...]) -> tuple[int, ...]:
        pattern = self.algebra.pattern(term)
        padded = (True,) * (x.ndim - len(pattern)) + pattern
        return tuple(axis for axis in axes if not padded[axis])

    def _at_labels(self, node: Variable) -> Expr | None:
        """Zeros with g[i] in column y[i] of each row i are g[:, None] * onehot(y)."""
        zeros, amount, *indices = node.inputs
        labels = labels_in(node.op.form, indices)
        if labels is None or node.ndim != 2 or self.terms[zeros] != 0:
            return None
        if self.sizes.of(labels)[0] is not self.sizes.of(zeros)[0]:
            return None
        like = self.models.get(self.sizes.of(zeros)) or self._like(zeros, 0.0)
        hot = self.algebra.make(_ONEHOT, self.tidy(labels), like)
        return self._shuffled(_COLUMN, self.terms[amount], 1) * self._atom(hot)


def _fills_backwards(node: Variable) -> bool:
    """Whether it puts a whole tensor g into x[::-1]. If x is zeros, that gives g[::-1]."""
    if not (isinstance(node.op, Scatter) and node.op.form == (Slice(False, False, True),)):
        return False
    _, amount, step = node.inputs
    return is_single_number(step) and is_number(step, -1) and amount.type == node.type


def _is_outer(x: Variable) -> bool:
    return x.op == dot and [y.op for y in x.inputs] == [DimShuffle(_COLUMN), DimShuffle(_ROW)]


def _bare(x: Variable) -> Variable:
    """A, for A.T or the inverse of A."""
    while x.op in (transposed, _INVERSE):
        x = x.inputs[0]
    return x


def _unguarded(switch: Variable) -> Variable | None:
    """The usual case of a switch that a sweep added only to keep 0 * inf from being NaN."""
    condition, if_true, if_false = switch.inputs
    source = _made_for(switch)
    if source is None or source.op is scalar.switch:
        return None
    guarded = _made_for(condition)
    if guarded is not None and guarded.op is scalar.power:  # at a base or an exponent of 0
        return if_false
    return if_true if _is_mask(condition) and is_number(if_false, 0) else None


def _made_for(node: Variable) -> Variable | None:
    """The node whose rule made this one."""
    return node.origin.source if node.origin.rule in ("gradient", "tangent") else None


def _is_mask(condition: Variable) -> bool:
    """Whether it marks the elements that the cost reads. The others' gradient is 0 anyway."""
    source = _made_for(condition)
    if source is None:
        return False
    if condition.op in (scalar.and_, scalar.or_):
        return any(map(_is_mask, condition.inputs))
    if isinstance(source.op, Elemwise):
        return source.op is scalar.switch
    return condition.op is scalar.neq and isinstance(source.op, _MOVING)
