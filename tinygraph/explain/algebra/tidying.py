"""A graph simplified as a person would, for display. Nothing that is computed passes through here.

    tidier = Tidier(names, sizes)
    tidier.tidy(gradient)      # x/x is 1, (A B).T is B.T A.T, A times its inverse is gone, ...

The compiler may not do this: x/x is NaN at 0, and it must not hide that. A textbook may.
This file turns each node into an expression, and keeps the names. It leaves what is elementwise to
expressions.py, products to matrices.py, sums to axes.py, and broadcasting to shapes.py.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy
from sympy import Expr

from tinygraph.explain.algebra.axes import ELEMENT, ONEHOT, Axes
from tinygraph.explain.algebra.expressions import SMALL, Algebra, is_single_number
from tinygraph.explain.algebra.guards import unguarded
from tinygraph.explain.algebra.matrices import COLUMN, EYE, IDENTITY, INVERSE, Matrices
from tinygraph.explain.algebra.shapes import Shapes
from tinygraph.explain.algebra.shortening import depth_of, parts_in
from tinygraph.explain.composed.folding import Called, Folding, record_of
from tinygraph.explain.composed.recognising import LOGSOFTMAX, SOFTMAX, written_out_softmax
from tinygraph.explain.composed.rules import NORMALISED
from tinygraph.explain.notation.sizes import Sizes
from tinygraph.graph.op import Op
from tinygraph.graph.origin import derived_from
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter, Slice
from tinygraph.ops.linalg import dot, transposed
from tinygraph.ops.markers import Bypass, Marker
from tinygraph.ops.nnet import RowWise, softmax
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.shape import Alloc, Rebroadcast, Reshape
from tinygraph.printing.formulas import Formula, symbol
from tinygraph.printing.idioms import axis_read_by, labels_in
from tinygraph.rewrite.engine import Rule, first_rewrite, typed_like
from tinygraph.rewrite.patterns import is_number
from tinygraph.rewrite.stabilise import FOR_DERIVATIONS

_LARGEST = 200  # parts of an expression; a larger one becomes a symbol, which keeps the work linear
_DEEPEST = 20  # levels of one; SymPy recurses, with several frames a level
# In the rule of maximum(a, b), "the result equals a" is a >= b.
_WINS: dict[tuple[Op, Op], Elemwise] = {
    (scalar.maximum, scalar.eq): scalar.ge,
    (scalar.maximum, scalar.neq): scalar.lt,
    (scalar.minimum, scalar.eq): scalar.le,
    (scalar.minimum, scalar.neq): scalar.gt,
}


class Tidier:
    """Tidies graphs down to the nodes that have `names`, which must be in topological order.

    A tidy graph has a leaf of its own for each of those. `symbols` tells how to write such a leaf,
    and `stands_for` which node it is. A formula that one of the `known` rules recognises is written
    as the function that it is.
    """

    def __init__(
        self, names: Mapping[Variable, Formula], sizes: Sizes, known: Sequence[Rule] = ()
    ) -> None:
        self.algebra, self.sizes, self.known = Algebra(), sizes, known
        self.symbols: dict[Variable, Formula] = {}
        self.stands_for: dict[Variable, Variable] = {}
        self.definitions: dict[Variable, Variable] = {}  # the graphs of leaves that `name` made
        self.terms: dict[Variable, Expr] = {}  # each node's value, up to broadcasting
        self.graphs: dict[Variable, Variable] = {}  # for nodes that are not floats
        self.sigmoids: set[Expr] = set()
        self.shapes = Shapes(self.algebra, sizes, self.symbols, self._model_below)
        self.matrices = Matrices(self.algebra, self.definitions)
        self.axes = Axes(self.algebra, self.matrices, self.length_of)
        for node in sorted(names, key=lambda x: x.op is not None):
            self.add_name(node, names[node])

    def add_name(self, node: Variable, name: Formula, look_inside: bool = True) -> Variable:
        """From now on, write `name` for the node. Returns its leaf."""
        is_tensor = isinstance(node.type, TensorType)
        spellings = []
        if look_inside and node.op and is_tensor:
            # If 1/(1 + exp(-a)) is p, then so is sigmoid(a), which the sweep puts in its place.
            stable = first_rewrite(node, [*FOR_DERIVATIONS, written_out_softmax])
            spellings = [self.term(node), *([self.term(stable.after)] if stable else [])]
        leaf = node if node.op is None else Variable(node.type)
        self.symbols[leaf], self.stands_for[leaf], self.graphs[node] = name, node, leaf
        self.terms[node] = self.algebra.symbol(leaf, name.text.string)
        if is_tensor:
            self.shapes.add_model(leaf, node)
        if isinstance(node, Constant) and is_tensor and node.ndim == 0:
            for famous, value in (sympy.pi, np.pi), (sympy.E, np.e):
                if node.data == value and node.name in ("pi", "π", "e"):
                    self.terms[node], self.algebra.nodes[famous] = famous, leaf
        for inner in spellings:
            is_plain = inner.is_number or inner.is_Symbol and self.algebra.nodes[inner].op is None
            if not is_plain and self.algebra.pattern(inner) == node.broadcastable:
                self.algebra.aliases.setdefault(inner, self.terms[node])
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
        return self.shapes.filled_out(self.algebra.shortest(term, thorough), node)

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
            largest = SMALL if self.algebra.is_tired else _LARGEST
            if parts_in(term) > largest or depth_of(term) > _DEEPEST:
                term = self.algebra.symbol(self.algebra.graph(self.algebra.shortest(term)))
            self.terms[node] = self.algebra.aliased(term)
            if node.name == NORMALISED and node.origin.rule and term not in self.algebra.aliases:
                self.name(node, symbol(self._unused(node.name)))
        return self.terms[root]

    def _unused(self, wish: str) -> str:
        taken = {name.text.string for name in self.symbols.values()}
        while wish in taken:
            wish += "_"
        return wish

    # Shapes

    def _model_below(self, node: Variable) -> Variable:
        """A tidy graph that has the node's shape, made without asking for the node's own."""
        if isinstance(node.op, Fill | Elemwise | Marker):
            for x in reversed(node.inputs):
                if x.broadcastable == node.broadcastable:
                    return self.tidy(x, thorough=False)
        return self._rebuilt(node)

    def length_of(self, x: Variable, axis: int) -> Variable:
        """The tidy graph of x.shape[axis]."""
        return self.shapes.length_graph(x, axis) or self.shapes.read_length(
            self.tidy(x, False), axis
        )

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
            if self.axes.varying(
                self.terms[inputs[0]], node, singles
            ):  # it must broadcast from now on
                return self.algebra.atom(self._rebuilt(node))
        if type(op) in (Marker, Bypass, Fill, Alloc, Rebroadcast) or scalar.is_cast(op):
            return self.terms[inputs[0]]
        if isinstance(op, Elemwise):
            found = first_rewrite(node, self.known)
            return self.term(found.after) if found else self._elementwise(node)
        if isinstance(op, RowWise) and self.algebra.pattern(self.terms[inputs[0]]) == (False,):
            vector = self.algebra.graph(self.algebra.shortest(self.terms[inputs[0]]))
            return self.algebra.atom(
                self.algebra.make(SOFTMAX if op == softmax else LOGSOFTMAX, vector)
            )
        if isinstance(op, DimShuffle):
            return self.axes.shuffled(op.order, self.terms[inputs[0]], inputs[0].ndim)
        if isinstance(op, Index) and set(op.form) <= {None, Slice(False, False, False)}:
            axes = iter(range(inputs[0].ndim))  # x[:, None] only adds an axis
            order = ["x" if entry is None else next(axes) for entry in op.form]
            return self.axes.shuffled((*order, *axes), self.terms[inputs[0]], inputs[0].ndim)
        if isinstance(op, Reduce) and op.kind == "sum":
            return self.axes.summed(self.terms[inputs[0]], inputs[0], op.axes)
        if op == dot:
            return self._dot(*inputs)
        if isinstance(op, Scatter) and (term := self._at_labels(node)) is not None:
            return term
        if isinstance(op, Scatter) and (term := self._at_one_place(node)) is not None:
            return term
        if _only_reshapes_a_row(node):
            return self.axes.shuffled((inputs[0].ndim - 1,), self.terms[inputs[0]], inputs[0].ndim)
        if op == ELEMENT and inputs[0].broadcastable[0] and is_number(inputs[1], 0):
            kept = tuple(range(1, inputs[0].ndim))  # x[0] only drops an axis of length 1
            return self.axes.shuffled(kept, self.terms[inputs[0]], inputs[0].ndim)
        if _fills_backwards(node) and self.terms[inputs[0]] == 0:
            amount, stride = self.tidy(inputs[1], thorough=False), self.graphs[inputs[2]]
            assert isinstance(op, Scatter)
            return self.algebra.atom(self.algebra.make(Index(op.form), amount, stride))
        if isinstance(op, Index | Reshape) or record_of(node).keeps_uniform:
            if self.algebra.pattern(self.terms[inputs[0]]) == ():
                return self.terms[inputs[0]]  # all elements are the same
        return (
            self._call(node) if isinstance(op, Called) else self.algebra.atom(self._rebuilt(node))
        )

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

    def _not_float(self, node: Variable) -> Expr:
        """Indices, lengths and comparisons must keep their dtypes, so they keep their graphs."""
        op, inputs = node.op, node.inputs
        if found := axis_read_by(node):
            graph = self.length_of(*found)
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
        return self.algebra.atom(graph)

    def _starts_at_zero(self, total: Variable) -> bool:
        return self.terms[total.inputs[0]] == 0 and total.inputs[1].type == total.type

    def _elementwise(self, node: Variable) -> Expr:
        op, arguments = node.op, [self.terms[x] for x in node.inputs]
        if op is scalar.switch and (condition := node.inputs[0]).op is scalar.eq:
            if all(self.terms[x] == 0 for x in condition.inputs):  # as for the base of 0**x
                return arguments[1]
        if op is scalar.switch and (usual := unguarded(node)) is not None:
            return self.terms[usual]
        if op is scalar.switch and arguments[0].is_Number:
            return arguments[1 if arguments[0] != 0 else 2]
        if op is scalar.sigmoid:
            if -arguments[0] in self.sigmoids and arguments[0] not in self.sigmoids:
                opposite = self.algebra.functions[op](-arguments[0])
                return 1 - self.algebra.aliased(opposite)
            self.sigmoids.add(arguments[0])
        if all(map(self.algebra.is_constant, arguments)):
            # SymPy would work out 9**9**9 to the last digit, and log(-1) as a complex number.
            values = [self.algebra.value(argument) for argument in arguments]
            with np.errstate(all="ignore"):
                value = np.asarray(op.perform(np, *values), "float64")[()]
            is_extreme = not 1e-30 < abs(value) < 1e30 or max(map(abs, values)) > 1e9
            assert isinstance(op, Elemwise)
            if op.derivative is None or is_extreme:
                return self.algebra.number(value)
        result = self.algebra.applied(op, arguments)
        if result is None:
            return self.algebra.atom(self.algebra.make(op, *map(self.algebra.graph, arguments)))
        if op is scalar.add and node.ndim:
            return self.matrices.with_transposes_collected(result)
        return result

    def _split(self, x: Variable) -> tuple[Expr, Variable]:
        """A scalar, and the tidy graph of the tensor that it multiplies."""
        if not is_float(x.dtype):
            return sympy.S.One, self.tidy(x)
        scale, tensor = self.algebra.scaled(self.terms[x])
        return scale, self.shapes.filled_out(tensor, x)

    def _dot(self, a: Variable, b: Variable) -> Expr:
        (scale_a, left), (scale_b, right) = self._split(a), self._split(b)
        return scale_a * scale_b * self.matrices.product(left, right)

    def _call(self, node: Variable) -> Expr:
        """A composed function, with the identities that its record allows."""
        op, record = node.op, record_of(node)
        assert isinstance(op, Called)
        if record.in_full:
            with derived_from(node, op.name):
                in_full = record.in_full(*node.inputs, **dict(op.settings))
            return self.term(Folding(stop=node.inputs).fold(in_full))
        scale, inputs = sympy.S.One, []
        for place, x in enumerate(node.inputs):
            if place in record.scales_with and x.ndim:
                factor, graph = self._split(x)
                scale *= factor
            elif record.reads_only_shape or op.operands[place] == "like":
                graph = self.shapes.model_for(x) or self.tidy(x, thorough=False)
            else:
                graph = self.tidy(x, thorough=False)
            inputs.append(graph)
        if op == IDENTITY and len(set(self.sizes.of(node.inputs[0]))) == 1:
            return self.algebra.atom(self.matrices.identity(inputs[0]))
        if op == INVERSE:
            return self.matrices.inverse(inputs[0])
        if record.ignores_transpose and inputs[0].op == transposed:
            inputs = list(inputs[0].inputs)
        return scale * self.algebra.atom(self.algebra.make(op, *inputs))

    def _at_labels(self, node: Variable) -> Expr | None:
        """Zeros with g[i] in column y[i] of each row i are g[:, None] * onehot(y)."""
        zeros, amount, *indices = node.inputs
        assert isinstance(node.op, Scatter)
        labels = labels_in(node.op.form, indices)
        if labels is None or node.ndim != 2 or self.terms[zeros] != 0:
            return None
        if self.sizes.of(labels)[0] is not self.sizes.of(zeros)[0]:
            return None
        like = self.shapes.model_for(zeros) or self.shapes.like(zeros, 0.0)
        hot = self.algebra.make(ONEHOT, self.tidy(labels), like)
        return self.axes.shuffled(COLUMN, self.terms[amount], 1) * self.algebra.atom(hot)

    def _at_one_place(self, node: Variable) -> Expr | None:
        """Zeros with g at [k] are g*eye(n)[k], in a vector or in a matrix of one row."""
        zeros, amount, *indices = node.inputs
        assert isinstance(node.op, Scatter)
        if set(node.op.form) != {"int"} or self.terms[zeros] != 0:
            return None
        if node.broadcastable == (True, False) and len(indices) == 1:
            return self.terms[amount]
        if node.broadcastable not in [(False,), (True, False)]:
            return None
        identity = self.algebra.make(EYE, self.length_of(zeros, node.ndim - 1))
        unit = self.algebra.make(ELEMENT, identity, self.tidy(indices[-1]))
        return self.terms[amount] * self.algebra.atom(unit)


def _only_reshapes_a_row(node: Variable) -> bool:
    """Whether it turns a matrix of one row into a vector, or the reverse."""
    is_call = isinstance(node.op, Called) and node.op.name in ("flatten", "reshape_like")
    if not (is_call or isinstance(node.op, Reshape)):
        return False
    return {node.broadcastable, node.inputs[0].broadcastable} == {(False,), (True, False)}


def _fills_backwards(node: Variable) -> bool:
    """Whether it puts a whole tensor g into x[::-1]. If x is zeros, that gives g[::-1]."""
    if not (isinstance(node.op, Scatter) and node.op.form == (Slice(False, False, True),)):
        return False
    _, amount, stride = node.inputs
    return is_single_number(stride) and is_number(stride, -1) and amount.type == node.type
