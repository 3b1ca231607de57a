"""How one node is written, as Python and as LaTeX.

In a template, {0:4} is operand 0, in brackets unless it binds at least as tightly as a product.
"""

import re
import sys
import unicodedata
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from tinygraph.graph.op import Pick
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops import scalar
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter, Slice, entries
from tinygraph.ops.integers import ARange
from tinygraph.ops.linalg import dot, transposed
from tinygraph.ops.markers import Bypass, ClipGrad, DisconnectedGrad, Marker, ScaleGrad, ZeroGrad
from tinygraph.ops.nnet import RowWise
from tinygraph.ops.random import Draw
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.shape import DimShuffle, Fill, Join, Rebroadcast, ShapeOf
from tinygraph.rewrite.patterns import is_number

COMPARISON, SUM, MODULO, PRODUCT, POWER, ATOM = range(1, 7)


class Layout(NamedTuple):
    operands: tuple[Variable, ...]
    text: str
    latex: str = ""
    tightness: int = ATOM


OPERATORS = {
    scalar.add: ("{0:2} + {1:3}", "{0:2} + {1:3}", SUM),
    scalar.sub: ("{0:2} - {1:3}", "{0:2} - {1:3}", SUM),
    scalar.neg: ("-{0:4}", "-{0:4}", SUM),
    scalar.mul: ("{0:4}*{1:5}", r"{0:4} \cdot {1:5}", PRODUCT),
    scalar.div: ("{0:4}/{1:5}", r"\frac{{{0}}}{{{1}}}", PRODUCT),
    scalar.floor_div: ("{0:4}//{1:5}", r"\lfloor {0:4} / {1:5} \rfloor", MODULO),
    scalar.mod: ("{0:4} % {1:5}", r"{0:4} \bmod {1:5}", MODULO),
    scalar.power: ("{0:6}**{1:6}", "{0:6}^{{{1}}}", POWER),
    scalar.sqr: ("{0:6}**2", "{0:6}^2", POWER),
    **{
        op: (f"{{0:2}} {sign} {{1:2}}", f"{{0:2}} {latex} {{1:2}}", COMPARISON)
        for op, sign, latex in [
            (scalar.lt, "<", "<"),
            (scalar.le, "<=", r"\le"),
            (scalar.gt, ">", ">"),
            (scalar.ge, ">=", r"\ge"),
        ]
    },
}
_MARKERS = {
    ZeroGrad: "zero_grad",
    DisconnectedGrad: "disconnected_grad",
    ClipGrad: "grad_clip",
    ScaleGrad: "grad_scale",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_IN_LATEX = {
    "\\": r"\backslash{}",
    "^": r"\wedge{}",
    "~": r"\sim{}",
    " ": r"\ ",
    "'": r"{}\prime{}",
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    **{
        unicodedata.lookup(f"greek small letter {name.replace('mb', 'm')}"): f"\\{name}{{}}"
        for name in _GREEK.split()
    },
}


def printable(text: Any) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def in_latex(text: str, font: str = "mathrm") -> str:
    """Any text as itself, in math mode, which pdflatex and Jupyter read alike."""
    letters = [
        _IN_LATEX.get(letter) or (letter if letter.isascii() else f"[U{ord(letter):04X}]")
        for letter in text
    ]
    return f"\\{font}{{{''.join(letters)}}}"


def slots(count: int, start: int = 0) -> list[str]:
    return [f"{{{position}}}" for position in range(start, start + count)]


def _braced(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def call(name: Any, operands: tuple[Variable, ...], *settings: str) -> Layout:
    name, parts = printable(name), slots(len(operands))
    in_math = [*parts, *(_braced(in_latex(setting)) for setting in settings)]
    return Layout(
        operands,
        f"{_braced(name)}({', '.join([*parts, *settings])})",
        f"{_braced(in_latex(name))}({', '.join(in_math)})",
    )


def key(form: tuple, indices: tuple[Variable, ...], start: int) -> str:
    """What stands between the brackets of x[...], for indices that are the operands from `start` on."""
    slot = dict(zip(indices, slots(len(indices), start))) | {None: ""}
    return (
        ", ".join(
            f"{slot[x.start]}:{slot[x.stop]}" + (f":{slot[x.step]}" if kind.step else "")
            if isinstance(kind, Slice)
            else slot[x] or "None"
            for kind, x, _ in entries(form, indices)
        )
        or "()"
    )


def axes(numbers: tuple[int, ...]) -> str:
    return f"axis={numbers[0] if len(numbers) == 1 else numbers}"


def _alike(operands: tuple[Variable, ...], template: str) -> Layout:
    return Layout(operands, template, template)


def _constant(data: Any) -> Layout:
    if np.ndim(data):
        text = " ".join(np.array2string(data, separator=", ", max_line_width=sys.maxsize).split())
        return _alike((), text)
    text = str(data[()]).removesuffix(".0")
    latex = re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{{\1\2}}", text).replace("inf", r"\infty")
    return Layout(
        (), text, f"({latex})" if "^" in latex else latex, SUM if text.startswith("-") else ATOM
    )


def literal(node: Variable) -> Layout:
    """The op as it stands."""
    op, inputs = node.op, node.inputs
    if isinstance(node, Constant):
        return _constant(node.data)
    if type(op) in (Marker, Bypass):
        return Layout(inputs[:1], "{0}", "{0}")
    if type(op) in _MARKERS:
        return call(_MARKERS[type(op)], inputs, *map(str, vars(op).values()))
    if op is scalar.mul and all(x.ndim for x in inputs):  # to tell it from a product of matrices
        return Layout(inputs, OPERATORS[op][0], r"{0:4} \odot {1:5}", PRODUCT)
    if op in OPERATORS:
        return Layout(inputs, *OPERATORS[op])
    if isinstance(op, Elemwise) and op.latex and not scalar.is_cast(op):
        is_sign = op.latex.endswith(("{0}", "{1}"))
        return call(op, inputs)._replace(latex=f"({op.latex})" if is_sign else op.latex)
    if op == dot:
        return call(op, inputs)._replace(latex=r"{0:5}\,{1:5}")
    if op == transposed:
        return Layout(inputs, "{0:6}.T", r"{0:6}^\top")
    if isinstance(op, DimShuffle):
        if [axis for axis in op.order if axis != "x"] == list(range(inputs[0].ndim)) and op.order:
            return _alike(
                inputs, f"{{0:6}}[{', '.join('None' if x == 'x' else ':' for x in op.order)}]"
            )
        return call("dimshuffle", inputs, repr(op.order))
    if isinstance(op, Index):
        return _alike(inputs, f"{{0:6}}[{key(op.form, inputs[1:], 1)}]")
    if isinstance(op, Scatter):
        arguments = f"({{0:6}}[{key(op.form, inputs[2:], 2)}], {{1}})"
        return Layout(inputs, f"{op}{arguments}", _braced(in_latex(str(op))) + arguments)
    if isinstance(op, Reduce):
        return call(op.kind, inputs, *([axes(op.axes)] if node.ndim else []))
    if isinstance(op, Fill):
        return call("fill", inputs[::-1])
    if isinstance(op, Join):
        return call("concatenate", inputs, axes((op.axis,)))
    if isinstance(op, Pick):
        return _alike(inputs, f"{{0:6}}[{op.position}]")
    if isinstance(op, ShapeOf):
        return Layout(inputs, "{0:6}.shape", r"{0:6}.\mathrm{{shape}}")
    return call("arange" if isinstance(op, ARange) else op, inputs)


_PICKS_LABELS = Index(("array", "label")), Index(("array", "array"))


def stacked(x: Variable) -> tuple[Variable, ...]:
    """The scalars of which x is the vector, if it is one."""
    parts = x.inputs if isinstance(x.op, Join) else ()
    return (
        tuple(part.inputs[0] for part in parts)
        if all(part.op == DimShuffle(("x",)) for part in parts)
        else ()
    )


def _counts_up(x: Variable) -> bool:
    return isinstance(x.op, ARange) and is_number(x.inputs[0], 0) and is_number(x.inputs[2], 1)


def _size_of(x: Variable, axis: int) -> Variable | None:
    """The length that a range or a random sample was asked to have."""
    if isinstance(x.op, Pick) and isinstance(x.inputs[0].op, Draw):
        sizes = stacked(x.inputs[0].inputs[1])
        return sizes[axis] if axis < len(sizes) else None
    return x.inputs[1] if _counts_up(x) else None


def _axis_read_by(node: Variable) -> tuple[Variable, int] | None:
    match node:
        case Variable(Index(("int",)), [Variable(ShapeOf(), [x]), Constant(data=axis)]) if (
            -x.ndim <= axis < x.ndim
        ):
            return x, int(axis) % x.ndim
    return None


def source_of_length(x: Variable, axis: int) -> tuple[Variable, int]:
    """An earlier variable and axis with the same length: sigmoid(dot(x, W)) has as many rows as x."""
    for _ in range(64):  # a bound keeps the work linear in a deep graph
        op = x.op
        if isinstance(op, Elemwise | Fill | RowWise | Marker | Rebroadcast):
            axis -= x.ndim
            full = [
                y
                for y in (x.inputs[:1] if isinstance(op, Marker) else x.inputs)
                if y.ndim >= -axis and not y.broadcastable[axis]
            ] or [max(x.inputs, key=lambda y: y.ndim)]
            x = min(full, key=lambda y: (not isinstance(y, SharedVariable), y.op is not None))
            axis += x.ndim
        elif isinstance(op, DimShuffle) and op.order[axis] != "x":
            x, axis = x.inputs[0], op.order[axis]
        elif isinstance(op, Reduce):
            x, axis = (
                x.inputs[0],
                [kept for kept in range(x.inputs[0].ndim) if kept not in op.axes][axis],
            )
        elif isinstance(op, Scatter) or op == dot and axis < x.inputs[0].ndim - 1:
            x = x.inputs[0]
        elif op == dot:
            x, axis = x.inputs[1], 1
        elif op in _PICKS_LABELS and x.ndim == 1 and x.inputs[2].broadcastable == (False,):
            x = x.inputs[2]
        elif (size := _size_of(x, axis)) is not None and (found := _axis_read_by(size)):
            x, axis = found
        else:
            break
    return x, axis


def length_read_by(node: Variable) -> tuple[Variable, int] | None:
    """The source of the length, if `node` is x.shape[axis]."""
    return source_of_length(*found) if (found := _axis_read_by(node)) else None


def _hot_labels(x: Variable) -> Variable | None:
    """y, if x is zeros with a 1 in column y[i] of each row i."""
    match x:
        case Variable(
            Scatter(("array", "label"), "inc"), [Variable(Fill(), [zero, _]), one, rows, y]
        ):
            rows = (
                rows.inputs[0] if rows.op is scalar.add and _is_filled(rows.inputs[1], 0) else rows
            )
            return (
                y
                if _counts_up(rows) and is_number(zero, 0) and is_number(one, 1) and y.ndim == 1
                else None
            )
    return None


def _is_filled(x: Variable, number: int) -> bool:
    return isinstance(x.op, Fill) and is_number(x.inputs[0], number)


def textbook(node: Variable, named: Container[Variable] = ()) -> Layout:
    """As `literal`, but with the usual spelling for some groups of ops. It does not look into what has a name."""

    def is_(x: Variable, op: Any) -> bool:
        return (
            x.name is None
            and x not in named
            and (isinstance(x.op, op) if isinstance(op, type) else x.op == op)
        )

    op, inputs = node.op, node.inputs
    if op is scalar.mul:
        a, b = inputs
        if isinstance(b, Constant) and not isinstance(a, Constant):
            return Layout((b, a), "{0:4}*{1:4}", r"{0:4} \cdot {1:4}", PRODUCT)
        if is_(a, scalar.div) and is_number(a.inputs[0], 1):
            return Layout((b, a.inputs[1]), *OPERATORS[scalar.div])
        if is_(b, DimShuffle((0, "x"))) and is_(total := b.inputs[0], Reduce):
            if (total.op.kind, total.op.axes) == ("sum", (1,)) and _hot_labels(total.inputs[0]):
                return Layout((a,), "{0}", "{0}")  # each row of onehot(y) adds up to 1
    if op is scalar.div and is_(inputs[0], op) and inputs[0].inputs[1] is inputs[1]:
        return Layout(inputs[0].inputs, "{0:4}/{1:6}**2", r"\frac{{{0}}}{{{1:6}^2}}", PRODUCT)
    if (
        op == transposed
        and is_(inputs[0], dot)
        and is_((factors := inputs[0].inputs)[0], transposed)
    ):
        return Layout((factors[1], *factors[0].inputs), "dot({0:6}.T, {1})", r"{0:6}^\top\,{1:5}")
    if scalar.is_cast(op) and is_float(node.dtype) and inputs[0].dtype == "int64" and not node.ndim:
        return Layout(inputs, "{0}", "{0}")  # a count
    if found := length_read_by(node):
        x, axis = found
        return (
            call("len", (x,))
            if axis == 0
            else Layout((x,), f"{{0:6}}.shape[{axis}]", rf"{{0:6}}.\mathrm{{{{shape}}}}[{axis}]")
        )
    if y := _hot_labels(node):
        return call("onehot", (y,))
    if (
        (_is_filled(node, 0) or _is_filled(node, 1))
        and node.ndim == inputs[1].ndim
        and inputs[0] not in named
    ):
        return call("zeros_like" if _is_filled(node, 0) else "ones_like", inputs[1:])
    if _counts_up(node):
        return call("arange", inputs[1:2])
    if isinstance(op, Pick) and is_(draw := inputs[0], Draw):
        if op.position == 0:
            return call("advanced", draw.inputs[:1])
        return call(f"random_{draw.op}".replace("random_random", "random"), draw.inputs[2:])
    return literal(node)
