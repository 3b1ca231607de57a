"""From a graph to arrays and views. Every check that needs only shapes is made here.

plan = make_plan([T.tanh(T.dot(x, W))], [], {x: numpy.ones((2, 3)), W: numpy.ones((3, 4))})
plan.instructions     # a Product, and then tanh
"""

from __future__ import annotations

import math
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from tinygraph.graph.interpret import host
from tinygraph.graph.op import Pick, Shape
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, TupleType
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.branch import choose
from tinygraph.loops.idle import only_for_iterations
from tinygraph.loops.loop import Loop
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.conv import Correlate, FilterGradient, ImageGradient
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter
from tinygraph.ops.linalg import BatchedDot, Dot
from tinygraph.ops.mrg import MrgUniform
from tinygraph.ops.nnet import LogSoftmax, Softmax
from tinygraph.ops.pool import MaxPool, SumPool, Unpool
from tinygraph.ops.reduce import Cumulative, Reduce
from tinygraph.ops.shape import Alloc, Join, Rebroadcast, Reshape, ShapeOf
from tinygraph.plan import branches, draws, repeats
from tinygraph.plan.arrays import OBJECT, Argument, Array, View
from tinygraph.plan.build import LARGEST_KNOWN, are_at_hand, new_part, with_results
from tinygraph.plan.indexing import lower_index, lower_scatter
from tinygraph.plan.instructions import Call, Compute, Plan
from tinygraph.plan.schedule import schedule
from tinygraph.plan.scopes import FailsIfItRuns, Scope, UnknownShape
from tinygraph.plan.windows import lower_convolution, lower_pooling

_VIEWS = DimShuffle | Rebroadcast | Alloc | Fill | Reshape
_PRODUCT_DTYPES = ("float32", "float64")


def make_plan(
    roots: Sequence[Variable], targets: Sequence[Variable], given: Mapping[Variable, Any]
) -> Plan:
    """`roots` are the outputs, and then a new value for each target. Only shapes of `given` count.

    Raises `UnknownShape` for a node whose shape those do not decide.
    """
    arguments = {}
    for x, value in given.items():
        dtype = _dtype_of(x.type)
        shape = () if dtype == OBJECT else value.shape
        arguments[x] = Array(Argument(), (), shape, dtype, x.name)
    count = len(roots) - len(targets)

    lowering = Lowering({x: array.view for x, array in arguments.items()})
    lowering.advanced = draws.movable_generators(roots, dict(zip(targets, roots[count:])))
    views = lowering.lower(roots)
    updates = {arguments[target]: view for target, view in zip(targets, views[count:])}
    return schedule(list(arguments.values()), views[:count], updates, lowering.draws)


class Lowering(Scope):
    """Turns each op of one graph into instructions."""

    def lower(self, roots: Sequence[Variable]) -> list[View]:
        views: MutableMapping[Variable, Any] = {}  # an op with several results gets a list
        nodes = []
        for node in toposort(roots, stop=self.certain):
            if node in self.certain:
                views[node] = self.certain[node]
            else:
                nodes.append(node)
        for batch, is_certain in branches.in_batches(roots, nodes):
            if batch[0].op == choose:
                condition = views[batch[0].inputs[0]]
                results = branches.lower_choices(self, batch, condition, is_certain)
            else:
                try:
                    results = [self.node(batch[0], [views[x] for x in batch[0].inputs])]
                except UnknownShape:
                    raise
                except Exception as error:
                    if batch[0] in only_for_iterations(roots):
                        raise FailsIfItRuns from error
                    raise
            for node, result in zip(batch, results):
                views[node] = result
                if is_certain:
                    self.certain[node] = result
                if node.name and isinstance(result, View) and not result.base.name:
                    result.base.name = str(node.name)
        return [views[root] for root in roots]

    def node(self, node: Variable, operands: list[Any]) -> Any:
        """The view for one node, or a list of views if it has several results."""
        op = node.op
        if isinstance(node, Constant):
            return self.known(node.data)
        if isinstance(op, Pick):
            return operands[0][op.position]
        if isinstance(op, Loop):
            return repeats.lower_loop(self, node, operands)
        if isinstance(op, ShapeOf):
            return self.known(np.array(operands[0].shape, "int64"))

        op.check(node, *[view.shape for view in operands])
        if op is scalar.softplus:
            return self.softplus(node, *operands)
        if isinstance(op, Elemwise):
            return self.elemwise(op, *operands)
        values = [_stand_in(view) for view in operands]
        sizing = op.sizing_inputs(node.inputs)
        if op.pure and are_at_hand(*operands) and not isinstance(op, _VIEWS):
            if sizing is None or _is_small(op.infer_shape(*values)):
                result = op.perform(host, *values)
                if isinstance(result, tuple):
                    return [self.known(part) for part in result]
                return self.known(result)

        unknown = [x for x, view in zip(node.inputs, operands) if not view.is_known]
        if sizing is None or not set(sizing).isdisjoint(unknown):
            raise UnknownShape(node)
        shape = op.infer_shape(*values)
        if isinstance(op, MrgUniform):
            return draws.lower_mrg(self, node, operands[0], shape[1])
        if node in self.advanced:
            self.draws.append(draws.lower_advance(node, operands, shape[1]))
            return [operands[0], self.draws[-1]]
        if isinstance(shape, list):
            assert isinstance(node.type, TupleType)
            return self.call(node, operands, shape, node.type.items)
        shape = tuple(map(int, shape))
        if 0 in shape and op.pure and not isinstance(op, Index | Scatter):
            return self.number(0, node.dtype, shape)
        lowered = self.instructions(node, operands, shape)
        return lowered or self.call(node, operands, [shape], [node.type])[0]

    def call(
        self, node: Variable, operands: list[View], shapes: Sequence[Any], types: Sequence[Any]
    ) -> list[View]:
        results = [
            new_part(tuple(shape or ()), _dtype_of(kind)) for shape, kind in zip(shapes, types)
        ]
        return with_results(Call(node, results), operands)

    def instructions(self, node: Variable, operands: list[View], shape: Shape) -> View | None:
        """None for an op that has no better form than its own `perform`."""
        op, x = node.op, operands[0]
        match op:
            case DimShuffle():
                return x.shuffled(op.order)
            case Rebroadcast() | Alloc() | Fill():
                return x.broadcast(shape)
            case Reshape():
                return self.reshape(x, shape)
            case Index() if 0 in shape:  # nothing is read, but the indices are still checked
                return self.number(0, x.dtype, shape) if _all_known(operands[1:]) else None
            case Index():
                return lower_index(self, op, operands)
            case Scatter():
                return lower_scatter(self, op, operands) if x.size else None
            case Join():
                return self.join(op.axis, operands)
            case Reduce():
                return self.reshape(self.reduce(op, x), shape)
            case Softmax() | LogSoftmax():
                return self.softmax(x, logarithm=isinstance(op, LogSoftmax))
            case Dot() if node.dtype in _PRODUCT_DTYPES:
                a, b = (self.cast(view, node.dtype) for view in operands)
                a = a if a.ndim == 2 else a.shuffled(["x", 0])
                b = b if b.ndim == 2 else b.shuffled([0, "x"])
                return self.reshape(self.product(a, b), shape)
            case BatchedDot() | Cumulative() if x.size:
                data = [self.contiguous(self.cast(view, node.dtype)) for view in operands]
                return self.array(Compute(op), data, shape, node.dtype)
            case Correlate() | ImageGradient() | FilterGradient():
                return lower_convolution(self, op, operands, shape, node.dtype)
            case MaxPool() | SumPool() | Unpool():
                return lower_pooling(self, op, operands, shape)
        return None

    def reduce(self, op: Reduce, x: View) -> View:
        if op.kind == "argmax":  # it counts through its axes as through one
            kept = [axis for axis in range(x.ndim) if axis not in op.axes]
            count = math.prod(x.shape[axis] for axis in op.axes)
            rows = self.reshape(x.shuffled([*kept, *op.axes]), (x.size // count, count))
            return self.fold("argmax", rows, (1,), op.dtype)
        if op.dtype == x.dtype and all(x.shape[axis] == 1 for axis in op.axes):
            return x
        return self.cast(self.fold(op.kind, x, op.axes, op.accumulator), op.dtype)

    def softmax(self, x: View, logarithm: bool) -> View:
        shifted = self.elemwise(scalar.sub, x, self.fold("max", x, (1,)))
        powers = self.elemwise(scalar.exp, shifted)
        total = self.fold("sum", powers, (1,))
        if logarithm:
            return self.elemwise(scalar.sub, shifted, self.elemwise(scalar.log, total))
        return self.elemwise(scalar.div, powers, total)

    def softplus(self, node: Variable, x: View) -> View:
        """max(x, 0) + log1p(exp(-|x|)), in parts, since the costly one is the same for x and -x."""
        x = self.cast(x, node.dtype)
        is_negation = x.base.op is scalar.neg and x == x.base.view
        tail = x.base.operands[0] if is_negation else x
        for op in (scalar.absolute, scalar.neg, scalar.exp, scalar.log1p):
            tail = self.elemwise(op, tail)
        positive_part = self.elemwise(scalar.maximum, x, self.number(0, x.dtype))
        return self.elemwise(scalar.add, positive_part, tail)


def _dtype_of(kind: object) -> str:
    """A sparse matrix has a dtype too, but a plan can only pass it on whole."""
    return kind.dtype if isinstance(kind, TensorType) else OBJECT


def _is_small(shape: Any) -> bool:
    """An op with several results has a list of shapes, with None for a generator."""
    shapes = shape if isinstance(shape, list) else [shape]
    return all(math.prod(map(int, lengths or ())) <= LARGEST_KNOWN for lengths in shapes)


def _all_known(views: Sequence[View]) -> bool:
    return all(view.is_known for view in views)


def _stand_in(view: View) -> Any:
    """The value if it is known, else something of its shape and dtype."""
    if view.is_known:
        return view.value
    if view.dtype == OBJECT:
        return None
    return np.ndarray(view.shape, view.dtype, bytes(8), 0, (0,) * view.ndim)
