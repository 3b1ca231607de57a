"""Performing one op when there is a card: where it runs, and what CuPy would compute otherwise than NumPy."""

from typing import Any

import numpy as np

from tinygraph.backends.cpu import cpu
from tinygraph.backends.cuda import Cuda, is_bookkeeping
from tinygraph.graph.op import Pick
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.external import External
from tinygraph.ops.index import Index, Scatter, build_key
from tinygraph.ops.integers import ARange, RepeatedRange
from tinygraph.ops.mrg import MrgUniform
from tinygraph.ops.random import Draw
from tinygraph.ops.scalar import floor_div, mod, power
from tinygraph.ops.shape import ShapeOf

HOST_OPS = Draw | MrgUniform | ARange | RepeatedRange | External  # they draw, count or call Python


def perform_with_card(node: Variable, xp: Cuda, *values: Any) -> Any:
    """The values may be on either side, and so may the result."""
    op = node.op
    if isinstance(op, HOST_OPS):
        return op.perform(cpu, *xp.download(*values))
    if isinstance(op, ShapeOf | Pick) or not isinstance(
        node.type, TensorType
    ):  # a loop places its own work
        return op.perform(xp, *values)
    if all(
        isinstance(value, np.ndarray) and is_bookkeeping(value.ndim, value.dtype.name)
        for value in values
    ):
        if is_bookkeeping(node.ndim, node.dtype):
            return op.perform(cpu, *values)
    count = len(values) if op.data_inputs is None else op.data_inputs
    data, others = xp.upload(*values[:count]), values[count:]
    if isinstance(op, Elemwise):
        return elemwise(op, xp, *data)
    if not isinstance(op, Index | Scatter) or Index(op.form).is_basic:
        return op.perform(xp, *data, *others)
    x, key = (
        data[0],
        tuple(xp.upload(*build_key(op.form, others, data[0].shape))),
    )  # this checks the bounds
    if isinstance(op, Index):
        return x[key]
    result, positions = x.copy(), xp.arange(x.size).reshape(x.shape)[key]
    rows = xp.broadcast_to(data[1].astype(x.dtype, copy=False), positions.shape)
    put(op.mode, xp, result.reshape(-1), positions.ravel(), rows.ravel())
    return result


def elemwise(op: Elemwise, xp: Cuda, *values: Any) -> Any:
    dtype = op.signature(*[value.dtype.name for value in values])[1]
    if op is power and not is_float(dtype) and (values[1] < 0).any():
        raise ValueError("Integers to negative integer powers are not allowed.")
    if op not in (floor_div, mod) or not is_float(dtype):
        return op.perform(xp, *values)  # NumPy's functions hand CuPy's arrays on to CuPy's
    # CuPy rounds a / b first, so its 1 // 0.1 is 10 and not 9. fmod is exact.
    a, b = (value.astype(dtype, copy=False) for value in values)
    rest = xp.fmod(a, b)
    short = (rest != 0) & ((rest < 0) != (b < 0))
    return (
        xp.where(short, rest + b, rest)
        if op is mod
        else xp.where(b == 0, a / b, xp.rint((a - rest) / b) - short)
    )


def put(mode: str, xp: Cuda, x: Any, positions: Any, rows: Any) -> None:
    """x[positions] = rows, or += rows. Where a position repeats, the last row stays, or all add up."""
    if not rows.size:
        return
    if mode == "set":  # CuPy keeps any one of the rivals, so each brings the last row
        last = xp.zeros(len(x), "int32")
        xp.maximum.at(last, positions, xp.arange(len(positions), dtype="int32"))
        x[positions] = rows[last[positions]]
    elif is_float(x.dtype.name) or x.itemsize > 2:
        xp.add.at(x, positions, rows)
    else:  # the card has no atomic sum of narrow integers
        wide = x.astype("int32")
        xp.add.at(wide, positions, rows.astype("int32"))
        x[...] = wide.astype(x.dtype)
