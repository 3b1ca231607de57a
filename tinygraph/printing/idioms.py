"""The usual spelling of some groups of ops: outer(a, b), len(x), onehot(y), zeros_like(x)."""

from collections.abc import Callable, Container, Sequence
from typing import Any

from tinygraph.graph.op import Pick
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter
from tinygraph.ops.integers import ARange
from tinygraph.ops.linalg import dot, transposed
from tinygraph.ops.markers import Marker
from tinygraph.ops.nnet import RowWise
from tinygraph.ops.random import Draw
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.shape import Alloc, Join, Rebroadcast, Reshape, ShapeOf
from tinygraph.printing.notation import (
    ATOM,
    MODULO,
    OPERATORS,
    POWER,
    PRODUCT,
    Layout,
    axes,
    call,
    literal,
    slots,
)
from tinygraph.rewrite.patterns import is_number

_COLUMN, _ROW = DimShuffle((0, "x")), DimShuffle(("x", 0))
_PICKS_LABELS = Index(("array", "label")), Index(("array", "array"))


def stacked(x: Variable) -> tuple[Variable, ...]:
    """The scalars of which x is the vector, if it is one."""
    parts = x.inputs if isinstance(x.op, Join) else ()
    if all(part.op == DimShuffle(("x",)) for part in parts):
        return tuple(part.inputs[0] for part in parts)
    return ()


def counts_up(x: Variable) -> bool:
    """Whether x is arange(n)."""
    return isinstance(x.op, ARange) and is_number(x.inputs[0], 0) and is_number(x.inputs[2], 1)


def _size_of(x: Variable, axis: int) -> Variable | None:
    """The length that a range or a random sample was asked to have."""
    if isinstance(x.op, Pick) and isinstance(x.inputs[0].op, Draw):
        sizes = stacked(x.inputs[0].inputs[1])
        return sizes[axis] if axis < len(sizes) else None
    return x.inputs[1] if counts_up(x) else None


def axis_read_by(node: Variable) -> tuple[Variable, int] | None:
    """x and the axis, if `node` is x.shape[axis]."""
    match node:
        case Variable(Index(("int",)), [Variable(ShapeOf(), [x]), Constant(data=axis)]):
            if -x.ndim <= axis < x.ndim:
                return x, int(axis) % x.ndim
    return None


def source_of_length(x: Variable, axis: int) -> tuple[Variable, int]:
    """An earlier variable and axis of the same length: tanh(dot(x, W)) has as many rows as x."""
    for _ in range(64):  # a bound keeps the work linear in a deep graph
        earlier = _earlier_axis(x, axis)
        if earlier is None:
            break
        x, axis = earlier
    return x, axis


def _earlier_axis(x: Variable, axis: int) -> tuple[Variable, int] | None:
    op = x.op
    if isinstance(op, Elemwise | Fill | RowWise | Marker | Rebroadcast):
        from_end = axis - x.ndim
        operands = x.inputs[:1] if isinstance(op, Marker) else x.inputs
        full = [y for y in operands if y.ndim >= -from_end and not y.broadcastable[from_end]]
        full = full or [max(operands, key=lambda y: y.ndim)]
        plainest = min(full, key=lambda y: (not isinstance(y, SharedVariable), y.op is not None))
        return plainest, from_end + plainest.ndim
    if isinstance(op, DimShuffle) and op.order[axis] != "x":
        return x.inputs[0], op.order[axis]
    if isinstance(op, Reduce):
        return x.inputs[0], [kept for kept in range(x.inputs[0].ndim) if kept not in op.axes][axis]
    if isinstance(op, Scatter) or op == dot and axis < x.inputs[0].ndim - 1:
        return x.inputs[0], axis
    if op == dot:
        return x.inputs[1], 1
    if op in _PICKS_LABELS and x.ndim == 1 and x.inputs[2].broadcastable == (False,):
        return x.inputs[2], axis
    size = _size_of(x, axis)
    return None if size is None else axis_read_by(size)


def length_read_by(node: Variable) -> tuple[Variable, int] | None:
    """The source of the length, if `node` is x.shape[axis]."""
    found = axis_read_by(node)
    return source_of_length(*found) if found else None


def labels_in(form: tuple, indices: Sequence[Variable]) -> Variable | None:
    """y, if the key is [arange(n), y], which picks one column in each row."""
    if Index(form) not in _PICKS_LABELS:
        return None
    rows, y = indices
    if rows.op is scalar.add and is_filled(rows.inputs[1], 0):
        rows = rows.inputs[0]
    return y if counts_up(rows) and y.ndim == 1 else None


def _hot_labels(x: Variable) -> Variable | None:
    """y, if x is zeros with a 1 in column y[i] of each row i."""
    if x.op != Scatter(("array", "label"), "inc"):
        return None
    zeros, amount, *indices = x.inputs
    return labels_in(x.op.form, indices) if is_filled(zeros, 0) and is_number(amount, 1) else None


def is_filled(x: Variable, number: int) -> bool:
    """Whether x is this number, repeated to the shape of something else."""
    return isinstance(x.op, Fill) and is_number(x.inputs[0], number)


def textbook(node: Variable, named: Container[Variable] = ()) -> Layout:
    """As `literal`, but with the usual spellings. It does not look into what has a name."""

    def made_by(x: Variable, op: Any) -> bool:
        if x.name is not None or x in named:
            return False
        return isinstance(x.op, op) if isinstance(op, type) else x.op == op

    for idiom in _arithmetic, _matrices, _shapes, _draws:
        layout = idiom(node, made_by)
        if layout is not None:
            return layout
    return literal(node)


MadeBy = Callable[[Variable, Any], bool]  # whether a node has no name, and this op or kind of op


def _arithmetic(node: Variable, made_by: MadeBy) -> Layout | None:
    op, inputs = node.op, node.inputs
    if op is scalar.mul:
        a, b = inputs
        if isinstance(b, Constant) and not isinstance(a, Constant):
            return Layout((b, a), "{0:4}*{1:4}", r"{0:4} \cdot {1:4}", PRODUCT)
        if made_by(a, scalar.div) and is_number(a.inputs[0], 1):
            return Layout((b, a.inputs[1]), *OPERATORS[scalar.div])
        if made_by(b, _COLUMN) and made_by(total := b.inputs[0], Reduce):
            assert isinstance(total.op, Reduce)
            if (total.op.kind, total.op.axes) == ("sum", (1,)) and _hot_labels(total.inputs[0]):
                return Layout((a,), "{0}", "{0}")  # each row of onehot(y) adds up to 1
    if op is scalar.div and made_by(inputs[0], op) and inputs[0].inputs[1] is inputs[1]:
        latex = r"\frac{{{0}}}{{{1:6}^2}}"
        return Layout(inputs[0].inputs, "{0:4}/{1:6}**2", latex, PRODUCT, POWER)
    if scalar.is_cast(op) and is_float(node.dtype) and inputs[0].dtype == "int64" and not node.ndim:
        return Layout(inputs, "{0}", "{0}")  # a count
    return None


def _matrices(node: Variable, made_by: MadeBy) -> Layout | None:
    op, inputs = node.op, node.inputs
    if op == transposed and made_by(inputs[0], dot):
        a, b = inputs[0].inputs
        if made_by(a, transposed):
            return Layout((b, *a.inputs), "dot({0:6}.T, {1})", r"{0:6}^\top\,{1:5}", ATOM, MODULO)
    if op == dot and made_by(inputs[0], _COLUMN) and made_by(inputs[1], _ROW):
        vectors = inputs[0].inputs + inputs[1].inputs
        return Layout(vectors, "outer({0}, {1})", r"{0:5}\,{1:6}^\top", ATOM, MODULO)
    if op == dot and inputs[0].ndim == 1 and made_by(inputs[1], transposed):
        operands = inputs[0], *inputs[1].inputs
        return Layout(operands, "dot({0}, {1:6}.T)", r"{1:5}\,{0:5}", ATOM, MODULO)
    if isinstance(op, DimShuffle) and made_by(reduced := inputs[0], Reduce) and reduced.ndim:
        assert isinstance(reduced.op, Reduce)
        added = tuple(axis for axis, source in enumerate(op.order) if source == "x")
        kept = [source for source in op.order if source != "x"]
        if added == reduced.op.axes and kept == list(range(reduced.ndim)):
            text = call(reduced.op.kind, reduced.inputs, axes(added), "keepdims=True").text
            return literal(reduced)._replace(text=text)
    y = _hot_labels(node)
    return call("onehot", (y,)) if y else None


def _shapes(node: Variable, made_by: MadeBy) -> Layout | None:
    op, inputs = node.op, node.inputs
    if found := length_read_by(node):
        return length_of(*found)
    for number, word in (0, "zeros"), (1, "ones"):
        if not inputs or not made_by(inputs[0], inputs[0].op):
            break  # the number has a name, which should be seen
        if is_filled(node, number) and node.ndim == inputs[1].ndim:
            return call(f"{word}_like", inputs[1:])
        if isinstance(op, Alloc) and is_number(inputs[0], number):
            return _with_shape(word, (), inputs[1:])
    if isinstance(op, Alloc):
        return call("alloc", inputs)
    if isinstance(op, Reshape):
        return _with_shape("reshape", inputs[:1], inputs[1:])
    return call("arange", inputs[1:2]) if counts_up(node) else None


def length_of(x: Variable, axis: int) -> Layout:
    """len(x) or x.shape[axis]"""
    if axis == 0:
        return call("len", (x,))
    return Layout((x,), f"{{0:6}}.shape[{axis}]", rf"{{0:6}}.\mathrm{{{{shape}}}}[{axis}]")


def _with_shape(name: str, operands: tuple[Variable, ...], sizes: tuple[Variable, ...]) -> Layout:
    shape = ", ".join(slots(len(sizes), len(operands))) + "," * (len(sizes) == 1)
    arguments = ", ".join([*slots(len(operands)), f"({shape})"])
    return Layout(operands + sizes, f"{name}({arguments})", rf"\mathrm{{{{{name}}}}}({arguments})")


def _draws(node: Variable, made_by: MadeBy) -> Layout | None:
    if not (isinstance(node.op, Pick) and made_by(draw := node.inputs[0], Draw)):
        return None
    if node.op.position == 0:
        return call("advanced", draw.inputs[:1])
    return call(f"random_{draw.op}".replace("random_random", "random"), draw.inputs[2:])
