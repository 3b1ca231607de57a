"""From a graph and the shapes of its inputs to arrays and views. Every check that needs only shapes is made here."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.backends.cpu import BLAS_DTYPES, cpu
from tinygraph.compile.arrays import (
    Advance,
    Assign,
    Call,
    Fold,
    Positions,
    Product,
    Put,
    Take,
    View,
    value_of,
)
from tinygraph.compile.build import Builder
from tinygraph.graph.op import Pick, Shape
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import ARRAYS, Index, Scatter, build_key, selected_shape
from tinygraph.ops.linalg import Dot
from tinygraph.ops.nnet import LogSoftmax, Softmax
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.shape import Alloc, DimShuffle, Fill, Join, Rebroadcast, Reshape, ShapeOf

_VIEWS = DimShuffle | Rebroadcast | Alloc | Fill | Reshape


class Lowering(Builder):
    """`advanced` are the draws that may move their shared generator itself."""

    def __init__(self, advanced: Collection[Variable]) -> None:
        super().__init__()
        self.advanced = advanced
        self.draws: list[View] = []

    def lower(self, roots: Sequence[Variable], arguments: Mapping[Variable, View]) -> list[View]:
        views: dict[Variable, Any] = {
            x: view if view.size else self.number(0, view.dtype, view.shape)
            for x, view in arguments.items()
        }  # an op with several results gets a tuple
        for node in toposort(roots, stop=arguments):
            if isinstance(node, Constant):
                views[node] = self.known(node.data)
            elif isinstance(node.op, Pick) and node not in views:
                views[node] = views[node.inputs[0]][node.op.position]
            elif node not in views:
                views[node] = self.node(node, [views[x] for x in node.inputs])
                if node.name and isinstance(views[node], View):
                    views[node].base.name = views[node].base.name or str(node.name)
        return [views[root] for root in roots]

    def node(self, node: Variable, operands: list[View]) -> Any:
        op, values = node.op, [_stand_in(view) for view in operands]
        op.check(node, *[getattr(value, "shape", None) for value in values])
        if isinstance(op, ShapeOf):
            return self.known(op.perform(cpu, *values))
        if (
            op.pure
            and all(view.is_known for view in operands)
            and not isinstance(op, _VIEWS | Elemwise)
        ):
            result = op.perform(cpu, *values)
            return (
                tuple(map(self.known, result)) if isinstance(result, tuple) else self.known(result)
            )
        shape = op.infer_shape(*values)
        if node in self.advanced:
            self.draws.append(self.array(Advance(op), operands, shape[1], op.sample_type.dtype))
            return operands[0], self.draws[-1]
        if isinstance(shape, list):
            results = self.array(Call(node, op.fresh), operands, (), "object")
            return tuple(
                self.array(
                    Call(Pick(position)(node), op.fresh),
                    [results],
                    tuple(one or ()),
                    getattr(node.type.items[position], "dtype", "object"),
                )
                for position, one in enumerate(shape)
            )
        shape = tuple(map(int, shape))
        return self.instructions(node, operands, shape) or self.array(
            Call(node, op.fresh), operands, shape, node.dtype
        )

    def instructions(self, node: Variable, operands: list[View], shape: Shape) -> View | None:
        """None for an op that has no better form than its own `perform`."""
        op, x = node.op, operands[0] if operands else None
        if x is None:
            return None
        if isinstance(op, Index | Scatter):
            return self.indexing(op, operands, shape)
        if 0 in shape and op.pure:
            return self.number(0, node.dtype, shape)
        match op:
            case DimShuffle():
                return x.shuffled(op.order)
            case Rebroadcast() | Alloc() | Fill():
                return x.broadcast(shape)
            case Reshape():
                return self.reshape(x, shape)
            case Elemwise() if op is scalar.softplus:
                return self.softplus(self.cast(x, node.dtype))
            case Elemwise():
                return self.elemwise(op, *operands)
            case Reduce() if op.kind != "argmax":
                folded = self.fold(op.kind, x, op.axes, op.accumulator, op.dtype)
                return self.reshape(self.cast(folded, op.dtype), shape)
            case Softmax() | LogSoftmax():
                shifted = self.elemwise(scalar.sub, x, self.fold("max", x, (1,)))
                powers = self.elemwise(scalar.exp, shifted)
                total = self.fold("sum", powers, (1,))
                if isinstance(op, Softmax):
                    return self.elemwise(scalar.div, powers, total)
                return self.elemwise(scalar.sub, shifted, self.elemwise(scalar.log, total))
            case Dot() if node.dtype in BLAS_DTYPES:
                return self.reshape(
                    self.product(*[self.cast(view, node.dtype) for view in operands]), shape
                )
            case Join():
                joined, start = self.number(0, node.dtype, shape), 0
                for part in operands:
                    key = (slice(None),) * op.axis + (
                        slice(start, start := start + part.shape[op.axis]),
                    )
                    joined = self.assign("set", joined, key, part)
                return joined
        return None

    def softplus(self, x: View) -> View:
        """max(x, 0) + log1p(exp(-|x|)), in parts, since the costly one is the same for x and -x."""
        unsigned = x.base.operands[0] if x.base.op is scalar.neg and x == x.base.view else x
        for op in (scalar.absolute, scalar.neg, scalar.exp, scalar.log1p):
            unsigned = self.elemwise(op, unsigned)
        return self.elemwise(
            scalar.add, self.elemwise(scalar.maximum, x, self.number(0, x.dtype)), unsigned
        )

    def fold(
        self,
        kind: str,
        x: View,
        axes: tuple[int, ...],
        accumulator: str | None = None,
        wanted: str | None = None,
    ) -> View:
        """The reduced axes stay, with length 1."""
        shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
        if shape == x.shape:
            return x if wanted == x.dtype else self.cast(x, accumulator or x.dtype)
        if 0 in x.shape:
            return self.number(kind == "prod", accumulator or x.dtype, shape)
        if x.is_known:
            return self.known(getattr(np, kind)(value_of(x), axes, keepdims=True))
        return self.array(Fold(kind, axes), [x], shape, accumulator or x.dtype)

    def product(self, a: View, b: View) -> View:
        a, b = (
            a if len(a.shape) == 2 else a.shuffled(["x", 0]),
            b if len(b.shape) == 2 else b.shuffled([0, "x"]),
        )
        shape = a.shape[0], b.shape[1]
        if not a.size:
            return self.number(0, a.dtype, shape)
        return self.array(
            Product(),
            [x if x.T.is_contiguous else self.contiguous(x) for x in (a, b)],
            shape,
            a.dtype,
        )

    def assign(self, mode: str, x: View, key: Sequence[Any], y: View) -> View:
        region = x.reshaped(x.shape)._replace(offset=0).selected(key)
        if not region.size:
            return x
        y = self.cast(y, x.dtype).broadcast(region.shape)
        return self.array(Assign(mode, region[1:]), [x, y], x.shape, x.dtype)

    def indexing(self, op: Index | Scatter, operands: list[View], shape: Shape) -> View | None:
        x, indices = operands[0], operands[op.data_inputs :]
        if Index(op.form).is_basic:
            key = build_key(op.form, [value_of(index) for index in indices], x.shape)[:-1]
            if isinstance(op, Scatter):
                return self.assign(op.mode, x, key, operands[1])
            return x.selected(key) if 0 not in shape else self.number(0, x.dtype, shape)
        part = selected_shape(op.form, [_stand_in(index) for index in indices], x.shape)
        if 0 in part or not all(kind in (*ARRAYS, "int") for kind in op.form):
            return None
        # Arrays that index the leading axes pick rows of a matrix.
        leading, picks = (
            x.shape[: len(indices)],
            np.broadcast_shapes(*[index.shape for index in indices]),
        )
        count, width = math.prod(picks), math.prod(x.shape[len(indices) :])
        flat = [
            self.reshape(self.cast(index, "int64").broadcast(picks), (count,)) for index in indices
        ]
        positions = self.array(
            Positions(tuple(map(str, op.form)), leading), flat, (count,), "int64"
        )
        if isinstance(op, Index):
            matrix = self.contiguous(x).reshaped((math.prod(leading), width))
            return self.array(Take(), [matrix, positions], (count, width), x.dtype).reshaped(shape)
        rows = self.reshape(self.cast(operands[1], x.dtype).broadcast(part), (count, width))
        return self.array(Put(op.mode), [x, positions, rows], shape, x.dtype)


def _stand_in(view: View) -> Any:
    """The value if it is known, else something of its shape and dtype."""
    if view.dtype == "object":
        return view.base.op.data if view.is_known else None
    return (
        value_of(view) if view.is_known else np.broadcast_to(np.zeros((), view.dtype), view.shape)
    )
