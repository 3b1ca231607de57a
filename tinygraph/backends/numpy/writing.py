"""For each kind of instruction, the quickest call of NumPy or BLAS.

Those that may change a shared value must be calls of C functions, which Ctrl-C cannot interrupt.
"""

import operator
from collections.abc import Callable

import numpy as np

from tinygraph.backends.host import blas
from tinygraph.backends.script import Invocation, Script
from tinygraph.graph.interpret import host
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.scalar import is_cast
from tinygraph.plan.arrays import Array, View
from tinygraph.plan.fuse import Task
from tinygraph.plan.instructions import (
    AddNumber,
    AddProduct,
    AddTwoProducts,
    Assign,
    Fold,
    Positions,
    Product,
    Put,
    Take,
)

# OpenBLAS keeps a smaller matrix on one core for gemv and for a rank-1 gemm. Its ger would spread
# it over all cores, and the rows' trips between their caches can triple the time.
_SHARED_BY_CORES = 460_800
_FOLDS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


class NumPyScript(Script):
    """A step's source, with one call for each instruction."""

    def invocations(self, task: Task) -> list[Invocation]:
        assert isinstance(task, Array)  # this back end makes no groups
        if not task.size and isinstance(task.op, Elemwise):
            return []
        if isinstance(task.op, AddTwoProducts):
            return _two_products(self, task)
        kind = Elemwise if isinstance(task.op, Elemwise) else type(task.op)
        calls = [_CALLS.get(kind, _plainly)(self, task)]
        if isinstance(task.op, AddProduct) and not task.operands[1].is_known:
            calls.append(_what_blas_skips(self, task))
        return calls


def _plainly(script: Script, array: Array) -> Invocation:
    run = script.bind(array.op, type(array.op).__name__) + ".run"
    return [run, "xp", *map(script.ref, [array.view, *array.operands])]


def _map(script: Script, array: Array) -> Invocation:
    op = array.op_as(Elemwise)
    # NumPy is quickest when all operands have one shape or none.
    views = [x.first() if x.is_uniform else x.squeezed() for x in [*array.operands, array.view]]
    *operands, out = map(script.ref, views)
    if is_cast(op):
        return [script.bind(operator.setitem, "put"), out, "...", *operands]
    return [script.bind(op.numpy, op.name), *operands, out]


def _fold(script: Script, array: Array) -> Invocation:
    op = array.op_as(Fold)
    if op.kind not in _FOLDS:
        return _plainly(script, array)
    reduce = script.bind(_FOLDS[op.kind], op.kind) + ".reduce"
    x, out = script.ref(array.operands[0]), script.ref(array.view)
    return [reduce, x, op.axes, repr(array.dtype), out, True]


def _positions(script: Script, array: Array) -> Invocation:
    return [script.bind(_find_positions, "positions"), script.bind(array.op, "axis")] + [
        script.ref(view) for view in [array.view, *array.operands]
    ]


def _find_positions(op: Positions, out: np.ndarray, indices: np.ndarray) -> None:
    try:
        out[...] = np.ravel_multi_index((indices,), (op.size,))
    except (ValueError, TypeError):  # out of range, counted from the end, or of uint64
        op.run(host, out, indices)


def _take(script: Script, array: Array) -> Invocation:
    x, positions, *more = array.operands
    if more or not x.is_contiguous:  # `take` would copy all of x
        return _plainly(script, array)
    # The positions are checked already, and "clip" spares NumPy a buffer.
    return [f"{script.ref(x)}.take", script.ref(positions), 0, script.ref(array.view), "'clip'"]


def _put(script: Script, array: Array) -> Invocation:
    op = array.op_as(Put)
    _, rows, *positions = map(script.ref, array.operands)
    part, key = script.ref(op.part(array)), f"({', '.join(positions)},)"
    if op.mode == "inc":
        return [script.bind(np.add, "add") + ".at", part, key, rows]
    return [script.bind(operator.setitem, "put"), part, key, rows]


def _assign(script: Script, array: Array) -> Invocation:
    op = array.op_as(Assign)
    part, y = script.ref(op.part(array)), script.ref(array.operands[1])
    if op.mode == "inc":
        return [script.bind(np.add, "add"), part, y, part]
    return [script.bind(operator.setitem, "put"), part, "...", y]


def _add_number(script: Script, array: Array) -> Invocation:
    number = script.ref(array.operands[1])
    all_or_nothing = f"{script.ref(array.view)}[: None if {number} else 0]"
    return [script.bind(np.add, "add"), all_or_nothing, number, all_or_nothing]


def _product(script: Script, array: Array) -> Invocation:
    a, b = array.operands[-2:]
    if isinstance(array.op, AddProduct):
        return _blas_call(script, array.view, a, b, script.ref(array.operands[1]), beta=1)
    return _blas_call(script, array.view, a, b, "1", beta=0)


def _what_blas_skips(script: Script, array: Array) -> Invocation:
    """If alpha is 0, add 0 times the product, which is NaN where that is not finite."""
    _, alpha, a, b = map(script.ref, array.operands)
    all_or_nothing = f"{script.ref(array.view)}[: 0 if {alpha} else None]"
    term = f"{alpha} if {alpha} else {alpha} * xp.dot({a}, {b})"
    return [script.bind(operator.iadd, "add_to"), all_or_nothing, term]


def _two_products(script: Script, array: Array) -> list[Invocation]:
    _, alpha, a, b, c, d, room = array.operands
    total, out = script.ref(room), script.ref(array.view)
    return [
        _blas_call(script, room, a, b, "1", beta=0),
        _blas_call(script, room, c, d, "1", beta=1),
        [script.bind(np.multiply, "mul"), script.ref(alpha), total, total],
        [script.bind(np.add, "add"), out, total, out],
    ]


def _blas_call(script: Script, out: View, a: View, b: View, alpha: str, beta: int) -> Invocation:
    """out = alpha * (a @ b) + beta * out. BLAS is column-major, so it is given the transposes."""

    def routine(name: str) -> str:
        return script.bind(blas(name, out.dtype), name)

    def vector(view: View) -> str:
        return script.ref(view.reshaped((view.size,)))

    def matrix(view: View) -> tuple[str, int]:
        """An array in Fortran's order, and whether BLAS has to transpose it."""
        return (script.ref(view), 0) if view.T.is_contiguous else (script.ref(view.T), 1)

    # The numbers at the end are offsets and strides, and the permission to overwrite.
    if 1 in out.shape:
        (first, flip), x = (matrix(b.T), a) if out.shape[0] == 1 else (matrix(a), b)
        return [routine("gemv"), alpha, first, vector(x), beta, vector(out), 0, 1, 0, 1, flip, 1]
    if a.shape[1] == 1 and beta and out.size >= _SHARED_BY_CORES:
        return [routine("ger"), alpha, vector(b), vector(a), 1, 1, script.ref(out.T), 1, 1, 1]
    (first, flip_first), (second, flip_second) = matrix(b.T), matrix(a.T)
    target = script.ref(out.T)
    return [routine("gemm"), alpha, first, second, beta, target, flip_first, flip_second, 1]


_CALLS: dict[type, Callable[[Script, Array], Invocation]] = {
    Elemwise: _map,
    Fold: _fold,
    Positions: _positions,
    Take: _take,
    Put: _put,
    Assign: _assign,
    AddNumber: _add_number,
    Product: _product,
    AddProduct: _product,
}
