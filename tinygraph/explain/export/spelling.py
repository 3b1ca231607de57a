"""How one node is written in plain NumPy."""

from collections.abc import Container
from typing import NoReturn

import numpy as np

from tinygraph.explain.composed import table
from tinygraph.explain.export import windows
from tinygraph.explain.export.helpers import HELPERS
from tinygraph.graph.op import Pick
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.branch import IfElse
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.checks import Require
from tinygraph.ops.elemwise import TABLE, Elemwise
from tinygraph.ops.external import External
from tinygraph.ops.index import Index, Scatter
from tinygraph.ops.integers import ARange, ArgSort, Nonzero, RepeatedRange
from tinygraph.ops.linalg import BatchedDot, Dot, transposed
from tinygraph.ops.markers import Marker
from tinygraph.ops.nnet import RowWise
from tinygraph.ops.random import Draw
from tinygraph.ops.reduce import Cumulative, Reduce
from tinygraph.ops.shape import Alloc, Join, Rebroadcast, Reshape, ShapeOf
from tinygraph.printing.idioms import length_read_by, stacked
from tinygraph.printing.notation import (
    ATOM,
    OPERATORS,
    PRODUCT,
    SUM,
    Layout,
    axes,
    key,
    slots,
)
from tinygraph.rewrite.patterns import Complement

_RENAMED = {
    scalar.maximum: "maximum",
    scalar.minimum: "minimum",
    scalar.switch: "where",
    scalar.absolute: "abs",
}
_SAMPLERS = {
    "uniform": "uniform({2}, {3}, {1})",
    "normal": "normal({2}, {3}, {1})",
    "poisson": "poisson({2}, {1})",
    "binomial": "binomial({2}, {3}, {1})",
    "random_integers": "randint({2}, np.int64({3}) + 1, {1})",
}


class Unspellable(NotImplementedError):
    """NumPy has no short way to write an op."""


class _Bare(Constant):
    """A number that needs no dtype, because NumPy gives it the right one where it stands."""


def _bare(x: Variable, dtype: str | None = None) -> Variable:
    if not (isinstance(x, Constant) and _is_literal(x)):
        return x
    return _Bare(x.type, x.data.astype(dtype or ("float64" if is_float(x.dtype) else x.dtype)))


def _is_literal(x: Variable) -> bool:
    return isinstance(x, Constant) and x.name is None and not x.ndim


def numbers(data: np.ndarray) -> str:
    """Python's spelling, from which each number is read back exactly."""
    if data.ndim:
        return f"[{', '.join(numbers(np.asarray(row)) for row in data)}]"
    return str(data[()]).replace("inf", "np.inf").replace("nan", "np.nan")


MOST_WRITTEN_OUT = 1000  # elements of an array that stand in the source as numbers


def array(data: np.ndarray) -> str:
    """An expression that gives this very array."""
    if not data.ndim:
        return f"np.{data.dtype}({numbers(data)})"
    if 0 < data.size <= MOST_WRITTEN_OUT:
        return f'np.array({numbers(data)}, "{data.dtype}")'
    return f'np.frombuffer(bytes.fromhex("{data.tobytes().hex()}"), "{data.dtype.str}").reshape({data.shape})'


def _elementwise(node: Variable, named: Container[Variable]) -> Layout:
    op, inputs = node.op, node.inputs
    if scalar.is_cast(op):
        return Layout(inputs, f"np.{node.dtype}({{0}})")
    # Theano's dtypes are NumPy's as long as an array has the common dtype. If none has, all
    # operands are converted.
    assert isinstance(op, Elemwise)
    pairs = list(zip(inputs, op.operand_dtypes(*[x.dtype for x in inputs])))
    without_condition = inputs[1:] if op is scalar.switch else inputs
    arrays = [x for x in without_condition if x in named or not _is_literal(x)]
    must_convert = all(x.dtype != pairs[-1][1] for x in arrays)

    def operand(x: Variable, dtype: str) -> Variable:
        if arrays and x not in arrays:
            return _bare(x, dtype)
        return scalar.cast(x, dtype) if must_convert else x

    operands = tuple(operand(x, dtype) for x, dtype in pairs)
    if op in OPERATORS:
        text, _, tightness = OPERATORS[op][:3]
        return Layout(operands, text.replace("}*{", "} * {").replace("}/{", "} / {"), "", tightness)
    is_numpys = isinstance(op.numpy, np.ufunc) and getattr(np, op.numpy.__name__, None) is op.numpy
    if op in _RENAMED or is_numpys:
        name = f"np.{_RENAMED.get(op) or op.numpy.__name__}"
    else:
        name = op.name if op.name in HELPERS and op in TABLE.values() else refuse(node)
    return Layout(operands, f"{name}({', '.join(slots(len(operands)))})")


def refuse(node: Variable, what: str | None = None) -> NoReturn:
    """Say that this node cannot be exported, and what to do about it."""
    raise Unspellable(
        f"{what or node.op} has no spelling in plain NumPy ({node.origin}); "
        "list its result among the inputs"
    )


def _template(node: Variable) -> str:
    """The NumPy code for a node, in which {0}, {1} and so on stand for its inputs."""
    op, x, every = node.op, node.inputs[0], ", ".join(slots(len(node.inputs)))
    sizes = "{1}," if len(node.inputs) == 2 else ", ".join(slots(len(node.inputs) - 1, 1))
    match op:
        case DimShuffle(order):
            kept = [axis for axis in order if axis != "x"]
            if kept == list(range(x.ndim)) and kept:
                return f"{{0:6}}[{', '.join('None' if axis == 'x' else ':' for axis in order)}]"
            dropped = tuple(axis for axis in range(x.ndim) if axis not in kept)
            added = tuple(place for place, axis in enumerate(order) if axis == "x")
            text = f"np.squeeze({{0}}, {dropped})" if dropped else "{0}"
            if kept != sorted(kept):
                places = [sorted(kept).index(axis) for axis in kept]
                text = "{0:6}.T" if op == transposed else f"np.transpose({text}, {places})"
            return f"np.expand_dims({text}, {added})" if added else text
        case Reduce("argmax", summed) if node.ndim and len(summed) != 1:
            moved, last = list(summed), list(range(-len(summed), 0))
            return f"np.moveaxis({{0}}, {moved}, {last}).reshape(*np.delete({{0:6}}.shape, {moved}), -1).argmax(-1)"
        case Reduce(kind, summed, dtype):
            arguments = ["{0}"]
            if node.ndim:
                arguments.append(axes(summed))
            if kind in ("sum", "prod") and (dtype != x.dtype or not is_float(dtype)):
                arguments.append(f'dtype="{dtype}"')
            return f"np.{kind}({', '.join(arguments)})"
        case Index(form):
            return f"{{0:6}}[{key(form, node.inputs[1:], 1)}]"
        case Scatter(form, mode):
            return f"{mode}_at({{0}}, np.s_[{key(form, node.inputs[2:], 2)}], {{1}})"
        case Require(message):
            quoted = repr(message).replace("{", "{{").replace("}", "}}")
            return f"require({every}, {quoted})"
        case Cumulative(kind, axis):
            return f'np.{kind}({{0}}, axis={axis}, dtype="{node.dtype}")'
        case Join(axis):
            return f"np.concatenate([{every}], axis={axis})"
        case ArgSort(axis):
            return f'np.argsort({{0}}, axis={axis}, kind="stable")'
        case ARange(dtype):
            return f'np.arange({every}, dtype="{dtype}")'
        case windows.Helper(name, settings):
            return f"{name}({', '.join([every, *settings])})"
        case RowWise():
            return f"{op}({{0}})"
    return {
        Fill: "fill({1}, {0})",
        ShapeOf: "np.array(np.shape({0}), int)",
        Nonzero: "np.stack(np.nonzero({0}))",
        Reshape: f"np.reshape({{0}}, ({sizes}))",
        Alloc: f"np.broadcast_to({{0}}, ({sizes}))",
        RepeatedRange: "np.arange({0}).repeat({1})",
        IfElse: "({1} if {0} else {2})",
    }.get(type(op)) or refuse(node)


def _function_in_numpy(op: External) -> str | None:
    """A user's own op may be called det too, so it is ours only if its gradient rule is."""
    is_ours = getattr(op.gradient, "__module__", None) == "tinygraph.tensor.nlinalg"
    return table.TABLE.get(op.name, table.PLAIN).numpy if is_ours else None


def _is_derivative_of_det(node: Variable) -> bool:
    rule = getattr(node.op, "gradient", None)
    return getattr(rule, "__module__", None) == "tinygraph.tensor.cofactors"


def in_numpy(node: Variable, named: Container[Variable] = ()) -> Layout:
    """The node as an expression in NumPy, with the same dtype."""
    op, inputs = node.op, node.inputs
    if isinstance(node, Constant):
        text = numbers(node.data) if isinstance(node, _Bare) else array(node.data)
        return Layout((), text, "", SUM if text.startswith("-") else ATOM)
    if isinstance(op, Marker | Rebroadcast | Complement):
        return Layout(inputs[:1], "{0}")
    if isinstance(op, Elemwise):
        return _elementwise(node, named)
    if isinstance(op, Dot | BatchedDot):
        return Layout(inputs, "{0:5} @ {1:5}", "", PRODUCT)
    if found := length_read_by(node):
        return Layout(found[:1], f"{{0:6}}.shape[{found[1]}]")
    if items := stacked(node):
        return Layout(items, f'np.array([{", ".join(slots(len(items)))}], "{node.dtype}")')
    if isinstance(op, Pick):
        source = inputs[0]
        if isinstance(source.op, External) and (name := _function_in_numpy(source.op)):
            return Layout(source.inputs, f"{name}({{0}})")
        if _is_derivative_of_det(source):
            helper = "cofactors" if len(source.inputs) == 1 else "cofactors_along"
            return Layout(source.inputs, f"{helper}({', '.join(slots(len(source.inputs)))})")
        if not (
            isinstance(source.op, Draw) and op.position == 1 and source.op.distribution in _SAMPLERS
        ):
            refuse(source)
        return Layout(
            tuple(map(_bare, source.inputs)),
            f"np.{node.dtype}({{0}}.{_SAMPLERS[source.op.distribution]})",
        )
    # The inputs after the typed ones are sizes and indices.
    typed = () if isinstance(op, ARange) else inputs[: op.data_inputs or None]
    return Layout((*typed, *map(_bare, inputs[len(typed) :])), _template(node))
