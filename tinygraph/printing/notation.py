"""How one node is written, as Python and as LaTeX.

A template has a slot for each operand. {0:4} is operand 0, in brackets unless it binds at least as
tightly as a product, whose tightness is 4. {0:7} is also in brackets if it has a subscript already.
"""

import re
import sys
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from tinygraph.graph.op import Pick
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter, Slice, entries
from tinygraph.ops.integers import ARange, ArgSort
from tinygraph.ops.linalg import dot, transposed
from tinygraph.ops.markers import Bypass, ClipGrad, DisconnectedGrad, Marker, ScaleGrad, ZeroGrad
from tinygraph.ops.reduce import Cumulative, Reduce
from tinygraph.ops.shape import Join, ShapeOf

COMPARISON, SUM, MODULO, PRODUCT, POWER, ATOM = range(1, 7)
INDEXABLE = 7


class Layout(NamedTuple):
    """Two templates, the `operands` that fill their slots, and how tightly the result binds."""

    operands: tuple[Variable, ...]
    text: str
    latex: str = ""
    tightness: int = ATOM
    latex_tightness: int | None = None  # where it differs: a fraction needs few brackets


OPERATORS: dict[Any, tuple] = {
    scalar.add: ("{0:2} + {1:3}", "{0:2} + {1:3}", SUM),
    scalar.sub: ("{0:2} - {1:3}", "{0:2} - {1:3}", SUM),
    scalar.neg: ("-{0:4}", "-{0:4}", SUM),
    scalar.mul: ("{0:4}*{1:5}", r"{0:4} \cdot {1:5}", PRODUCT),
    scalar.div: ("{0:4}/{1:5}", r"\frac{{{0}}}{{{1}}}", PRODUCT, POWER),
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
_SMALL_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
).split()
_CAPITAL_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split()


def _greek_letter(name: str) -> str:
    size = "small" if name.islower() else "capital"
    return unicodedata.lookup(f"greek {size} letter {name.replace('mb', 'm')}")  # "lamda" there


# LaTeX's command for each Greek letter, by the letter and by its name
GREEK = {
    spelling: "\\" + name
    for name in _SMALL_GREEK + _CAPITAL_GREEK
    for spelling in (name, _greek_letter(name))
} | {"eps": r"\epsilon", "lam": r"\lambda", "lambda_": r"\lambda"}
_IN_LATEX = {
    "\\": r"\backslash{}",
    "^": r"\wedge{}",
    "~": r"\sim{}",
    " ": r"\ ",
    "'": r"{}\prime{}",
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    **{letter: command + "{}" for letter, command in GREEK.items() if len(letter) == 1},
}


def printable(text: Any) -> str:
    """The text on one line, with control characters as Python writes them."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def in_latex(text: str, font: str = "mathrm") -> str:
    """Any text as itself, in math mode, which pdflatex and Jupyter read alike."""
    letters = [
        _IN_LATEX.get(letter) or (letter if letter.isascii() else f"[U{ord(letter):04X}]")
        for letter in text
    ]
    return f"\\{font}{{{''.join(letters)}}}"


def slots(count: int, start: int = 0) -> list[str]:
    """The slots of `count` operands: {0}, {1}, ..."""
    return [f"{{{position}}}" for position in range(start, start + count)]


def braced(text: str) -> str:
    """The text as a template that has no slots."""
    return text.replace("{", "{{").replace("}", "}}")


def call(name: Any, operands: tuple[Variable, ...], *settings: str) -> Layout:
    """name(operands, settings)"""
    name, parts = printable(name), slots(len(operands))
    in_math = [*parts, *(braced(in_latex(setting)) for setting in settings)]
    return Layout(
        operands,
        f"{braced(name)}({', '.join([*parts, *settings])})",
        f"{braced(in_latex(name))}({', '.join(in_math)})",
    )


def key(form: tuple, indices: tuple[Variable, ...], start: int) -> str:
    """What stands between the brackets of x[...], for indices that are the operands from `start` on."""
    slot = dict(zip(indices, slots(len(indices), start))) | {None: ""}
    written = []
    for kind, entry, _ in entries(form, indices):
        if isinstance(kind, Slice):
            step = f":{slot[entry.step]}" if kind.step else ""
            written.append(f"{slot[entry.start]}:{slot[entry.stop]}{step}")
        else:
            written.append(slot[entry] or "None")
    return ", ".join(written) or "()"


def axes(numbers: tuple[int, ...]) -> str:
    """The setting that names these axes."""
    return f"axis={numbers[0] if len(numbers) == 1 else numbers}"


def _alike(operands: tuple[Variable, ...], template: str) -> Layout:
    return Layout(operands, template, template)


def _constant(data: Any) -> Layout:
    if np.ndim(data):
        text = " ".join(np.array2string(data, separator=", ", max_line_width=sys.maxsize).split())
        return _alike((), text)
    text = str(data[()]).removesuffix(".0")
    latex = re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{{\1\2}}", text).replace("inf", r"\infty")
    tightness = SUM if text.startswith("-") else ATOM
    return Layout((), text, latex, tightness, min(tightness, PRODUCT) if "^" in latex else None)


def _sum(x: Variable, summed: tuple[int, ...]) -> str:
    """The template of a sum with indices, with a colon for each axis that stays."""
    letters = ["ijklmpqr"[axis % 8] + "'" * (axis // 8) for axis in range(x.ndim)]
    below = ",".join(letters[axis] for axis in summed)
    beside = ",".join(letter if axis in summed else ":" for axis, letter in enumerate(letters))
    return rf"\sum_{{{{{below}}}}} {{0:7}}_{{{{{beside}}}}}"


def _product(a: Variable, b: Variable) -> Layout:
    """dot(a, b). In LaTeX a vector is a column, and a chain of matrices needs no brackets."""
    left, right = ("{0}" if a.op == dot else "{0:5}"), ("{1}" if b.op == dot else "{1:5}")
    if a.ndim == 2:
        latex = rf"{left}\,{right}"
    elif b.ndim == 2:
        latex = r"{1:6}^\top\,{0:5}"
    else:
        latex = rf"{{0:6}}^\top\,{right}"
    return Layout((a, b), "dot({0}, {1})", latex, ATOM, MODULO)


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
        if is_sign:
            return call(op, inputs)._replace(latex=op.latex, latex_tightness=COMPARISON)
        return call(op, inputs)._replace(latex=op.latex)
    if op == dot:
        return _product(*inputs)
    if op == transposed:
        return Layout(inputs, "{0:6}.T", r"{0:6}^\top")
    if isinstance(op, DimShuffle):
        kept = [axis for axis in op.order if axis != "x"]
        if kept == list(range(inputs[0].ndim)) and op.order:
            written = ", ".join("None" if axis == "x" else ":" for axis in op.order)
            return _alike(inputs, f"{{0:6}}[{written}]")
        return call("dimshuffle", inputs, repr(op.order))
    if isinstance(op, Index):
        return _alike(inputs, f"{{0:6}}[{key(op.form, inputs[1:], 1)}]")
    if isinstance(op, Scatter):
        arguments = f"({{0:6}}[{key(op.form, inputs[2:], 2)}], {{1}})"
        return Layout(inputs, f"{op}{arguments}", braced(in_latex(str(op))) + arguments)
    if isinstance(op, Reduce):
        layout = call(op.kind, inputs, *([axes(op.axes)] if node.ndim else []))
        if op.kind == "sum" and op.axes:
            return layout._replace(latex=_sum(inputs[0], op.axes), latex_tightness=MODULO)
        return layout
    if isinstance(op, Cumulative | ArgSort):
        return call(getattr(op, "kind", "argsort"), inputs, axes((op.axis,)))
    if isinstance(op, Fill):
        return call("fill", inputs[::-1])
    if isinstance(op, Join):
        return call("concatenate", inputs, axes((op.axis,)))
    if isinstance(op, Pick):
        return _alike(inputs, f"{{0:6}}[{op.position}]")
    if isinstance(op, ShapeOf):
        return Layout(inputs, "{0:6}.shape", r"{0:6}.\mathrm{{shape}}")
    return call("arange" if isinstance(op, ARange) else op, inputs)
