"""The C text for each kind of instruction but the products."""

import math
import re
from collections.abc import Sequence
from itertools import compress

from tinygraph.backends.c.kernel_call import KernelCall, KernelWriter, Prebuilt, parts_for
from tinygraph.graph.types import is_float
from tinygraph.ops.reduce import Cumulative
from tinygraph.plan.arrays import Array, View, with_merged_axes
from tinygraph.plan.formulas import C_TYPES, MRG_LAGS, MRG_STEP, formula_of, is_copy
from tinygraph.plan.fuse import FusedMap, Group
from tinygraph.plan.instructions import Compute, Fold, MrgDraw, Positions, Put

OWN_FUNCTIONS = {"exp", "expm1", "log", "log1p", "tanh"}  # in functions.h
_INSTRUCTIONS = {"fabs", "sqrt", "floor", "ceil", "trunc", "rint"}  # of the processor
_FUNCTION = re.compile(r"\b([a-z]\w+)\(")
_SHORT_AXIS = 8  # too short for vectors
_WORTH_TRANSPOSING = 2**14  # elements; fewer stay in the cache in any order
_SHORTEST_PIECE = 128  # of a row, for one thread
_WORK_OF_AN_EXP = 20  # or of a log or a tanh, in multiplications
_BAND = 16  # as in transpose.c


def calls_c_library(array: Array) -> bool:
    """Whether a map needs a function that takes one number at a time."""
    return not set(_FUNCTION.findall(formula_of(array) or "")) <= OWN_FUNCTIONS | _INSTRUCTIONS


def file_of(kernels: Sequence[str]) -> str:
    """The C file in which kernel i is called kernel_i."""
    lines = ['#include "maps.h"']
    # The scalar table writes exp(x) for either kind of float.
    for name in sorted(set(_FUNCTION.findall(" ".join(kernels))) - {"reduction"}):
        if name in OWN_FUNCTIONS:
            single, double = f"{name}_float", f"{name}_double"
        else:
            single, double = f"__builtin_{name}f", f"__builtin_{name}"
        choice = f"_Generic(x, float: {single}, default: {double})"
        lines.append(f"#define {name}(x, ...) {choice}(x, ##__VA_ARGS__)")
    for number, text in enumerate(kernels):
        lines += [f"KERNEL(kernel_{number}) {{", text, "}"]
    return "\n".join([*lines, ""])


def with_an_axis(views: Sequence[View]) -> list[View]:
    """With as few axes as can be, but one at least, for the threads to divide."""
    merged = with_merged_axes(views)
    return merged if merged[0].ndim else [view.shuffled("x") for view in merged]


def fused_map(group: Group, threads: int, watched: Sequence[Array] = ()) -> KernelCall:
    """One nest of loops for all the maps of a group.

    The `watched` results are matrices whose flags (see finite.py) it has to keep true.
    """
    fused, writer = FusedMap(group), KernelWriter()
    views = with_an_axis([*fused.loads, *fused.stores])
    only_moves = all(is_copy(x) or getattr(x.op, "mode", "") == "set" for x in group.arrays)
    if only_moves and len(views) == 2 and not watched:
        if call := transposition(views[0], views[1], threads):
            return call
    elements, shape = [writer.element(view) for view in views], views[0].shape
    statements = fused.statements(elements[: len(fused.loads)], elements[len(fused.loads) :])

    # The first statements are the loads. One that stays put along a row is done before the row.
    stays = [not view.strides[-1] for view in views[: len(fused.loads)]]
    before_row = list(compress(statements, stays))
    in_row = [line for line in statements if line not in before_row]
    *outer_axes, row_axis = range(len(shape))
    for array in watched:
        element = elements[len(fused.loads) + group.results.index(array)]
        in_row.append(f"is_broken |= 0 * {element} != 0;")
    row = writer.loops(shape, [row_axis], in_row, "reduction(|:is_broken)" if watched else "")
    lines = writer.loops(shape, outer_axes, [*before_row, *row])
    if watched:
        lines.insert(0, "int is_broken = 0;")
    for array in watched:
        flags, rows = writer.flags(array.view), writer.number(array.shape[0])
        lines.append(f"if (is_broken && {flags}) __builtin_memset({flags}, 0, {rows});")
    functions = len(_FUNCTION.findall(" ".join(statements)))
    work = views[0].size * (len(views) + _WORK_OF_AN_EXP * functions)
    return writer.call(lines, shape[0], parts_for(work, shape[0], threads))


def fill_with_zeros(view: View, threads: int) -> KernelCall:
    """For a contiguous view."""
    writer = KernelWriter()
    lines = writer.loops([view.size], [0], [f"{writer.pointer(view)}[i0] = 0;"], simd="")
    return writer.call(lines, view.size, parts_for(view.size, view.size, threads))


def add_parts(total: View, others: View, threads: int) -> KernelCall:
    """Add to `total` the sums that other threads have left, which are the rows of `others`."""
    writer = KernelWriter()
    into, each = writer.pointer(total), writer.element(others, ["i1", "i0"])
    row = writer.loops([total.size], [0], [f"{into}[i0] += {each};"], simd="")
    parts = parts_for(others.size, total.size, threads)
    return writer.call(writer.loops([0, others.shape[0]], [1], row), total.size, parts)


def copy(source: View, target: View, threads: int) -> KernelCall:
    """target[...] = source, in whatever order either lies."""
    order = sorted(range(target.ndim), key=lambda axis: -abs(target.strides[axis]))
    source, target = with_an_axis([source.shuffled(order), target.shuffled(order)])
    if call := transposition(source, target, threads):
        return call
    writer, shape = KernelWriter(), target.shape
    line = f"{writer.element(target)} = {writer.element(source)};"
    lines = writer.loops(shape, range(len(shape)), [line], simd="")
    return writer.call(lines, shape[0], parts_for(target.size, shape[0], threads))


def transposition(source: View, target: View, threads: int) -> KernelCall | None:
    """A copy by transpose.c, if the views are contiguous along two different long axes."""
    if source.dtype not in ("float32", "float64") or source.size < _WORTH_TRANSPOSING:
        return None
    if 1 not in source.strides or 1 not in target.strides:
        return None
    across, down = source.strides.index(1), target.strides.index(1)
    rows, columns = source.shape[down], source.shape[across]
    if across == down or min(rows, columns) < _SHORT_AXIS:
        return None
    others = [axis for axis in range(source.ndim) if axis not in (across, down)]
    numbers = [rows, columns, source.strides[down], target.strides[across]]
    numbers += axes_of(source.shuffled(others), target.shuffled(others))
    bands = source.size // (rows * columns) * math.ceil(rows / _BAND)
    parts = parts_for(source.size, bands, threads)
    return KernelCall(
        Prebuilt("transpose.c", source.dtype), [source, target], numbers, bands, parts
    )


def axes_of(first: View, second: View) -> list[int]:
    """A `struct axes` of axes.h."""
    first, second = with_merged_axes([first, second])
    axes = list(zip(first.shape, first.strides, second.strides)) or [(1, 0, 0)]
    return [len(axes), *(number for axis in axes for number in axis)]


def add_number(array: Array, threads: int) -> KernelCall:
    """On one thread, since there is nearly always nothing to do."""
    writer = KernelWriter()
    x, number = writer.pointer(array.view), writer.element(array.operands[1])
    adding = writer.loops([array.size], [0], [f"{x}[i0] += {number};"])
    return writer.call([f"if ({number} == 0) return 0;", *adding], array.size)


def _as_value(view: View, element: str) -> str:
    return f"({element} != 0)" if view.dtype == "bool" else element


def fold(array: Array, threads: int) -> KernelCall:
    """A sum, product, maximum, minimum or argmax."""
    kind, writer = array.op_as(Fold).kind, KernelWriter()
    x, out = _in_order_of_loops(array.operands[0], array.view)
    if x.shape[0] == 1 and out.strides[-1]:  # the result is one row, so each thread takes a piece
        most = parts_for(x.size, x.shape[-1] // _SHORTEST_PIECE, threads)
        pieces = max(count for count in range(1, most + 1) if x.shape[-1] % count == 0)
        x, out = _in_pieces(x, pieces), _in_pieces(out, pieces)
    reduced = [axis for axis in range(x.ndim) if x.shape[axis] > 1 and not out.strides[axis]]
    outer = [axis for axis in range(x.ndim) if axis not in reduced]
    c_type, result = C_TYPES[x.dtype if kind == "argmax" else array.dtype], writer.element(out)
    value = f"const {c_type} x = {_as_value(x, writer.element(x))};"
    start = {"sum": "0", "prod": "1"}.get(kind)
    if start is None:  # the first element
        strides = tuple(0 if axis in reduced else stride for axis, stride in enumerate(x.strides))
        start = _as_value(x, writer.element(x._replace(strides=strides)))

    if kind == "argmax":  # as in NumPy, the first NaN counts as the largest
        better = f"if (x > best || (x != x && best == best)) best = x, place = i{reduced[0]};"
        body = [f"{c_type} best = {start};", "number place = 0;"]
        body += [*writer.loops(x.shape, reduced, [value, better]), f"{result} = place;"]
    elif outer[-1] == x.ndim - 1:  # whole rows are folded into a row of the result
        row, outer = outer[-1:], outer[:-1]
        folding = [value, f"{result} = {_FOLDED[kind].format(result)};"]
        body = writer.loops(x.shape, row, [f"{result} = {start};"], simd="")
        body += writer.loops(x.shape, [*reduced, *row], folding, simd="")
    elif kind in ("max", "min") and is_float(x.dtype):  # vector code would lose a NaN
        folding = [value, f"total = x {'>' if kind == 'max' else '<'} total ? x : total;"]
        clause = f"reduction({kind}:total) reduction(|:is_nan)"
        body = [f"{c_type} total = {start};", "int is_nan = 0;"]
        body += writer.loops(x.shape, reduced, [*folding, "is_nan |= x != x;"], clause)
        body.append(f"{result} = is_nan ? 0.0 / 0.0 : total;")
    else:
        folding = [value, f"total = {_FOLDED[kind].format('total')};"]
        is_real_sum = kind == "sum" and is_float(array.dtype)
        body = [f"{c_type} total = {start};"]
        body += writer.loops(
            x.shape, reduced, folding, "reduction(+:total)" if is_real_sum else None
        )
        body.append(f"{result} = total;")
    lines = writer.loops(x.shape, outer, body)
    return writer.call(lines, x.shape[0], parts_for(x.size, x.shape[0], threads))


def _in_pieces(view: View, count: int) -> View:
    """The last axis in so many pieces, which the first axis counts in place of its one element."""
    length = view.shape[-1] // count
    stride = length * view.strides[-1] if count > 1 else 0
    shape, strides = (count, *view.shape[1:-1], length), (stride, *view.strides[1:])
    return view._replace(shape=shape, strides=strides)


_FOLDED = {
    "sum": "{0} + x",
    "prod": "{0} * x",
    "max": "x > {0} || x != x ? x : {0}",
    "min": "x < {0} || x != x ? x : {0}",
}


def _in_order_of_loops(x: View, out: View) -> list[View]:
    """Both views with the kept axes first, then the reduced, then the one that is best innermost.

    Axis 0, which the threads divide, is a kept one, if need be of length 1.
    """
    by_stride = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
    x, out = with_merged_axes([x.shuffled(by_stride), out.broadcast(x.shape).shuffled(by_stride)])
    long_axes = [axis for axis in range(x.ndim) if x.shape[axis] >= _SHORT_AXIS]
    innermost = (long_axes or range(x.ndim))[-1]
    others = sorted(set(range(x.ndim)) - {innermost}, key=lambda axis: not out.strides[axis])
    order: list = [*others, innermost]
    if not out.strides[order[0]]:
        order.insert(0, "x")
    return [x.shuffled(order), out.shuffled(order)]


def running_total(array: Array, threads: int) -> KernelCall:
    """A cumulative sum or product."""
    op, writer = array.op_as(Compute).op, KernelWriter()
    assert isinstance(op, Cumulative)
    length = array.shape[op.axis]
    after = max(1, array.view.strides[op.axis]) if length > 1 else 1
    shape = (array.size // (length * after), length, after)
    x, out = (view.reshaped(shape) for view in (array.operands[0], array.view))
    result, value = writer.element(out), _as_value(x, writer.element(x))
    before = writer.element(out, ["i0", "(i1 - 1)", "i2"])
    sign = "+" if op.kind == "cumsum" else "*"
    line = f"{result} = ({C_TYPES[array.dtype]})(i1 ? {before} {sign} {value} : {value});"
    return writer.call(writer.loops(shape, range(3), [line]), shape[0])


def positions(array: Array, threads: int) -> KernelCall:
    """Check indices, and count them from the start. On one thread, since it may fail."""
    writer = KernelWriter()
    indices, out = with_an_axis([array.operands[0], array.view])
    op = array.op_as(Positions)
    size = writer.number(op.size)
    can_be_negative = op.kind != "label" and not indices.dtype.startswith("uint")
    body = [f"number index = {writer.element(indices)};"]
    if can_be_negative:
        body.append(f"if (index < 0) index += {size};")
    body.append(f"if (index < 0 || index >= {size}) return 1;")
    body.append(f"{writer.element(out)} = index;")
    return writer.call(writer.loops(out.shape, range(out.ndim), body), out.shape[0])


def _by_rows(
    part: View, rows: View, picks: Sequence[View], statement: str, parts: int
) -> KernelCall:
    """`statement` for each element {row} of `rows`, and the element {picked} of part[picks]."""
    writer, count = KernelWriter(), len(picks)
    rest = [View(x.base, rows.shape[1:], x.strides[n:]) for x, n in [(part, count), (rows, 1)]]
    part_rest, rows_rest = with_an_axis(rest)
    shape = (rows.shape[0], *rows_rest.shape)
    counters = [f"i{axis}" for axis in range(len(shape))]
    part = part._replace(
        shape=part.shape[:count] + shape[1:], strides=part.strides[:count] + part_rest.strides
    )
    rows = rows._replace(shape=shape, strides=rows.strides[:1] + rows_rest.strides)

    picked = writer.element(part, [*(f"k{axis}" for axis in range(count)), *counters[1:]])
    statement = statement.format(row=writer.element(rows), picked=picked)
    body = [f"const number k{axis} = {writer.element(x)};" for axis, x in enumerate(picks)]
    body += writer.loops(shape, range(1, len(shape)), [statement], simd="")
    return writer.call(writer.loops(shape, [0], body), shape[0], parts)


def take(array: Array, threads: int) -> KernelCall:
    """Copy the rows that the positions pick."""
    x, *picks = array.operands
    parts = parts_for(array.size, array.shape[0], threads)
    return _by_rows(x, array.view, picks, "{row} = {picked};", parts)


def put(array: Array, threads: int) -> KernelCall:
    """On one thread, since rows may go to the same place."""
    op = array.op_as(Put)
    _, rows, *picks = array.operands
    increase = "{picked} = {picked} || {row};" if array.dtype == "bool" else "{picked} += {row};"
    statement = increase if op.mode == "inc" else "{picked} = {row};"
    return _by_rows(op.part(array), rows, picks, statement, 1)


def mrg_draw(array: Array, threads: int) -> KernelCall:
    """A block of streams makes all its draws while its state is in the nearest cache."""
    writer, streams, op = KernelWriter(), array.operands[0], array.op_as(MrgDraw)
    before, after = writer.pointer(streams), writer.pointer(array.view)
    sizes = [streams.strides[0], streams.shape[1], op.draws, op.count]
    stride, width, draws, count = map(writer.number, sizes)
    one_draw = [
        *(f"const unsigned {lag} = state[{row}][i];" for row, lag in enumerate(MRG_LAGS)),
        *MRG_STEP,
        *(f"state[{row}][i] = {lag};" for row, lag in enumerate("a a0 a1 b b0 b1".split())),
        "integers[i] = drawn;",
    ]
    each_state = "for (number row = 0; row < 6; row++) for (number i = 0; i < size; i++)"
    lines = [
        "for (number block = start; block < stop; block += 256) {",
        "    const number size = SMALLER(256, stop - block);",
        "    unsigned state[6][256];",
        f"    {each_state} state[row][i] = {before}[row * {stride} + block + i];",
        f"    for (number draw = 0; draw < {draws}; draw++)",
        f"        for (number place = block; place < {count}; place += {width}) {{",
        f"            int *integers = {after} + 6 * {width} + draw * {count} + place;",
        f"            const number end = SMALLER(size, {count} - place);",
        "            #pragma omp simd",
        "            for (number i = 0; i < end; i++) {",
        *(f"                {line}" for line in one_draw),
        "            }",
        "        }",
        f"    {each_state} {after}[row * {width} + block + i] = state[row][i];",
        "}",
    ]
    extent = streams.shape[1]
    return writer.call(lines, extent, parts_for(10 * op.draws * op.count, extent, threads))
