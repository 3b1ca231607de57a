"""The C text of each kind of step. `at(view, index)` below is the C expression for an element."""

import re
from collections.abc import Callable, Sequence

from tinygraph.compile.arrays import (
    AddProduct,
    Array,
    Assign,
    Fold,
    Positions,
    Product,
    Put,
    Take,
    View,
)
from tinygraph.compile.fuse import C_TYPES, Group, c_statements, has_c_form
from tinygraph.compile.native.products import Term, as_term
from tinygraph.graph.types import is_float
from tinygraph.ops.scalar import is_cast, maximum, minimum

OWN_FUNCTIONS = {"exp", "expm1", "log", "log1p", "tanh"}  # in backends/native/functions.h
_INSTRUCTIONS = {"fabs", "sqrt", "floor", "ceil", "trunc", "rint"}
_CALL = re.compile(r"(\w+)\(")
_FOLDS = {"sum": "{0} + {1}", "prod": "{0} * {1}", "max": str(maximum.c), "min": str(minimum.c)}
SMALL = 4096  # elements; up to here even a plain loop is quicker than a call of NumPy


def is_native(array: Array) -> bool:
    op, sizes = array.op, [view.size for view in array.operands]
    if not all(view.dtype in C_TYPES and view.size for view in [array.view, *array.operands]):
        return False
    if isinstance(op, Product | AddProduct):
        return as_term(array) is not None or array.size * array.operands[-1].shape[0] <= SMALL
    if isinstance(op, Fold):
        return op.kind == "sum" or sizes[0] <= SMALL
    if not has_c_form(array):
        return isinstance(op, Positions | Take | Put | Assign)
    if (
        is_cast(op)
        and is_float(array.operands[0].dtype)
        and array.dtype not in ("bool", "float32", "float64")
    ):
        return False  # C leaves it undefined for NaN and beyond the integer's range
    # The C library's functions take one number at a time, where NumPy has vector code.
    return array.size <= 64 or set(_CALL.findall(op.c)) <= OWN_FUNCTIONS | _INSTRUCTIONS


def function_macros(text: str) -> list[str]:
    """The scalar table writes exp(x) for either kind of float."""
    lines = []
    for name in sorted(set(_CALL.findall(text))):
        single, double = (
            (f"{name}_float", f"{name}_double")
            if name in OWN_FUNCTIONS
            else (f"__builtin_{name}f", f"__builtin_{name}")
        )
        rest = ("", "") if name in OWN_FUNCTIONS | _INSTRUCTIONS else (", ...", ", ##__VA_ARGS__")
        lines.append(
            f"#define {name}(x{rest[0]}) _Generic(x, float: {single}, default: {double})(x{rest[1]})"
        )
    return lines


def _nest(
    shape: Sequence[int], body: Sequence[str], pragma: str = "", first: int = 0, parts: int = 1
) -> list[str]:
    """`body` inside a loop for each axis, whose counters are i0, i1, ... The first may be cut into `parts`."""
    lines = ["{", *(f"    {line}" for line in body), "}"]
    for axis in reversed(range(len(shape))):
        counter, start, stop = f"i{first + axis}", "0", str(shape[axis])
        if parts > 1 and axis == 0:
            start, stop = f"{stop} * part / {parts}", f"{stop} * (part + 1) / {parts}"
        lines = [f"for (number {counter} = {start}; {counter} < {stop}; {counter}++)", *lines]
        lines = [f"#pragma omp {pragma}", *lines] if pragma and axis == len(shape) - 1 else lines
    return lines


class Writer:
    def __init__(self, pointer: Callable[[Array], str]) -> None:
        self.pointer = pointer

    def at(self, view: View, *counters: str) -> str:
        counters = counters or tuple(f"i{axis}" for axis in range(len(view.shape)))
        parts = [
            f"{i} * {step}" if step != 1 else i for i, step in zip(counters, view.strides) if step
        ]
        return f"{self.pointer(view.base)}[{' + '.join([*parts, str(view.offset)] if view.offset else parts) or 0}]"

    def loop(self, group: Group, parts: int) -> list[str]:
        views = [
            view.squeezed() for view in [*group.operands, *(array.view for array in group.results)]
        ]
        if all(view.is_contiguous or not any(view.strides) for view in views):
            views = [
                view._replace(shape=(view.size,), strides=(int(any(view.strides)),))
                for view in views
            ]
        texts, count = [self.at(view) for view in views], len(group.operands)
        return _nest(
            views[0].shape, c_statements(group, texts[:count], texts[count:]), "simd", parts=parts
        )

    def sweep(self, terms: Sequence[Term], parts: int, backwards: bool, spare: str) -> list[str]:
        matrix, lines = terms[0].matrix, []
        for kind, own, _, _, alpha in terms:
            if kind == "UPDATE" and alpha is None:
                lines += _nest(own.shape, [f"{self.at(own)} = 0;"], "simd")
        listed = [
            f"    {{{kind}, {v.shape[0]}, {self.at(alpha) if alpha else 1}, &{self.at(u.first())}, "
            f"{u.strides[0]}, {u.strides[1]}, &{self.at(v.first())}}},"
            for kind, _, u, v, alpha in terms
        ]
        return [
            *lines,
            f"runtime->sweep_{C_TYPES[matrix.dtype]}(&(struct sweep){{&{self.at(matrix.first())}, "
            f"{matrix.shape[0]}, {matrix.shape[1]}, {parts}, {int(backwards)}, {spare}, {len(terms)}, "
            "(struct term[]){",
            *listed,
            "}});",
        ]

    def single(self, array: Array) -> list[str]:
        op, operands, out, at = array.op, array.operands, array.view, self.at
        sign = "+=" if isinstance(op, AddProduct) or getattr(op, "mode", "") == "inc" else "="
        match op:
            case Fold():
                return self.fold(array)
            case Positions():
                lines = [f"{at(out)} = 0;"]
                for index, kind, size in zip(operands, op.kinds, op.sizes):
                    lowest = 0 if kind == "label" else -size
                    lines += [
                        f"if ({at(index)} < {lowest} || {at(index)} >= {size}) return 1;",
                        f"{at(out)} = {at(out)} * {size} + {at(index)} + ({at(index)} < 0) * {size};",
                    ]
                return _nest(out.shape, lines)
            case Take():
                return _nest(
                    out.shape, [f"{at(out)} = {at(operands[0], at(operands[1]), 'i1')};"], "simd"
                )
            case Put():
                rows = operands[2]
                matrix = out.reshaped((out.size // rows.shape[1], rows.shape[1]))
                return _nest(
                    rows.shape, [f"{at(matrix, at(operands[1]), 'i1')} {sign} {at(rows)};"], "simd"
                )
            case Assign():
                part, y = View(array, *op.region).squeezed(), operands[1].squeezed()
                return _nest(part.shape, [f"{at(part)} {sign} {at(y)};"], "simd")
        *_, a, b = operands
        inner = _nest(b.shape[:1], [f"sum += {at(a, 'i0', 'i2')} * {at(b, 'i2', 'i1')};"], first=2)
        alpha = at(operands[1]) if isinstance(op, AddProduct) else 1
        return _nest(
            out.shape,
            [f"{C_TYPES[out.dtype]} sum = 0;", *inner, f"{at(out)} {sign} {alpha} * sum;"],
        )

    def fold(self, array: Array) -> list[str]:
        op, x, kind = array.op, array.operands[0], C_TYPES[array.dtype]
        axes = [axis for axis, length in enumerate(x.shape) if length > 1]
        x, out = x.shuffled(axes), array.view.shuffled(axes)
        start = {"sum": "0", "prod": "1"}.get(op.kind) or self.at(
            x._replace(
                strides=tuple(step * (length > 1) for step, length in zip(x.strides, out.shape))
            )
        )
        lines, element = _nest(out.shape, [f"{self.at(out)} = {start};"]), f"(({kind}){self.at(x)})"
        if axes[-1] not in op.axes:
            folded = _FOLDS[op.kind].format(self.at(out), element)
            return lines + _nest(x.shape, [f"{self.at(out)} = {folded};"], "simd")
        pragma = "simd reduction(+:total)" if op.kind == "sum" and is_float(array.dtype) else ""
        row = _nest(
            x.shape[-1:],
            [f"total = {_FOLDS[op.kind].format('total', element)};"],
            pragma,
            len(axes) - 1,
        )
        return lines + _nest(
            x.shape[:-1], [f"{kind} total = {self.at(out)};", *row, f"{self.at(out)} = total;"]
        )


def work_of(array: Array) -> int:
    """Roughly, how many numbers it multiplies or moves."""
    if isinstance(array.op, Product | AddProduct):
        return array.size * array.operands[-1].shape[0]
    return max(view.size for view in [array.view, *array.operands])


def loop_work(group: Group) -> int:
    """The same for a fused loop, in which a function such as exp counts as ten."""
    return group.arrays[0].size * (
        1 + sum(10 for array in group.arrays if _CALL.search(array.op.c))
    )
