"""How a derivation writes one node: calls by their names, and no casts or layouts."""

import inspect
from collections.abc import Container

import numpy as np

from tinygraph.explain.composed.folding import Called, record_of
from tinygraph.explain.notation.sizes import Sizes
from tinygraph.graph.calls import COMPOSED
from tinygraph.graph.op import Pick
from tinygraph.graph.types import TupleType, is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.loops.branch import IfElse
from tinygraph.ops import scalar
from tinygraph.ops.linalg import transposed
from tinygraph.ops.markers import Marker
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.shape import DimShuffle, Rebroadcast
from tinygraph.printing.formulas import symbol
from tinygraph.printing.idioms import axis_read_by, length_of, textbook
from tinygraph.printing.notation import (
    ATOM,
    POWER,
    PRODUCT,
    Layout,
    braced,
    call,
    in_latex,
    printable,
)
from tinygraph.rewrite.patterns import is_number


def rule_of(node: Variable) -> str:
    """The name of the rule that differentiates this node."""
    op = node.inputs[0].op if isinstance(node.op, Pick) else node.op
    if isinstance(op, Reduce):
        return op.kind
    if op == transposed:
        return "transpose"
    name = printable(op).split("{")[0]
    usual = {"true_div": "div", "Subtensor": "index", "AdvancedSubtensor": "index"}
    return usual.get(name, "ifelse" if isinstance(op, IfElse) else name)


def in_lesson(node: Variable, named: Container[Variable], sizes: Sizes) -> Layout:
    """As `textbook`, for a folded graph."""
    op, inputs = node.op, node.inputs
    if isinstance(node, Constant) and node.name:
        name = symbol(printable(node.name))
        return Layout((), braced(name.text.string), braced(name.latex.string))
    if isinstance(op, Called):
        return _call(node)
    is_conversion = scalar.is_cast(op) and is_float(node.dtype) and inputs[0].dtype != "bool"
    results = inputs[0].type if isinstance(op, Pick) else None
    is_only_result = isinstance(results, TupleType) and len(results.items) == 1
    if is_conversion or is_only_result or isinstance(op, Rebroadcast):
        return Layout(inputs, "{0}", "{0}")
    if isinstance(op, Marker) and node.origin.rule == "log_of_sum_of_exps":
        largest = inputs[0].inputs[0].inputs[0]  # without the bounds that keep it finite
        return Layout((largest,), "{0}", "{0}")
    if isinstance(op, IfElse):
        return call("ifelse", inputs)
    if op in (scalar.add, scalar.sub) and node.origin.rule and not is_float(node.dtype):
        # A rule that works out an index starts counting at 0.
        if is_number(inputs[1], 0):
            return Layout(inputs[:1], "{0}", "{0}")
        if is_number(inputs[0], 0) and op is scalar.add:
            return Layout(inputs[1:], "{0}", "{0}")
    if found := axis_read_by(node):
        return _length(*found, named, sizes)
    if isinstance(op, DimShuffle) and _only_drops_axes(node):
        key = ", ".join(":" if axis in op.order else "0" for axis in range(inputs[0].ndim))
        return Layout(inputs, f"{{0:6}}[{key}]", f"{{0:6}}[{key}]")
    layout = textbook(node, named)
    if op == transposed and inputs[0] not in named:
        if latex := record_of(inputs[0]).latex_transposed:
            return Layout(inputs[0].inputs, f"{inputs[0].op}({{0}}).T", latex, ATOM, POWER)
    if op is scalar.add and inputs[1] in named:  # which may stand for a whole sum
        return layout._replace(text="{0:2} + {1:2}", latex="{0:2} + {1:2}")
    if op is scalar.mul and layout.tightness == PRODUCT and r"\cdot" in layout.latex:
        first, second = layout.operands
        if first not in named and isinstance(first, Constant) and _starts_with_a_name(second):
            return layout._replace(latex=layout.latex.replace(r" \cdot ", r"\,"))  # 2 x
    return layout


def _only_drops_axes(node: Variable) -> bool:
    assert isinstance(node.op, DimShuffle)
    order = node.op.order
    return "x" not in order and list(order) == sorted(order) and node.ndim < node.inputs[0].ndim


def _starts_with_a_name(x: Variable) -> bool:
    base = x.inputs[0] if x.op is scalar.power else x
    return base.op is None and not isinstance(base, Constant)


def _length(x: Variable, axis: int, named: Container[Variable], sizes: Sizes) -> Layout:
    """Equal lengths are read from the same input. In LaTeX a length has its letter."""
    size = sizes.of(x)[axis]
    layout = length_of(*(size.source if size.source and size.source[0] in named else (x, axis)))
    if size.number is None:
        return layout._replace(latex=braced(symbol(sizes.name(size)).latex.string))
    return layout


def _call(node: Variable) -> Layout:
    """How to write a composed op: as a call of the function that built it."""
    op, record = node.op, record_of(node)
    if record.layout and (layout := record.layout(node)):
        return layout
    assert isinstance(op, Called)
    name, settings = op.name, op.settings
    operands = dict(zip(op.operands, node.inputs))
    for parameter in record.unwritten:
        operands.pop(parameter, None)

    # An operand stands in its own place, or else after its parameter's name.
    parameters = list(inspect.signature(COMPOSED[name]).parameters)
    text, latex = [], []
    for place, parameter in enumerate(operands):
        label = "" if parameters[place] == parameter and parameter != "like" else f"{parameter}="
        text.append(f"{label}{{{place}}}")
        latex.append((braced(in_latex(label)) if label else "") + f"{{{place}}}")
    for parameter, value in settings:
        if isinstance(value, np.generic):
            value = value.item()
        written = printable(f"{parameter}={value!r}")
        text.append(braced(written))
        latex.append(braced(in_latex(written)))

    in_math, tightness = f"{braced(in_latex(name))}({', '.join(latex)})", ATOM
    if record.latex and not settings and "like" not in operands:
        in_math, tightness = record.latex
    return Layout(tuple(operands.values()), f"{name}({', '.join(text)})", in_math, ATOM, tightness)
