"""What stays on the host when there is a GPU, and performing one op where CuPy differs from NumPy."""

import math
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from tinygraph.backends.cuda.batches import outside_the_batch
from tinygraph.backends.host import cpu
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
from tinygraph.plan.arrays import Array
from tinygraph.plan.instructions import Advance, Call, Part, Plan, Positions, changed_operands

HOST_OPS = Draw | MrgUniform | ARange | RepeatedRange | External  # they draw, count or call Python


def is_bookkeeping(ndim: int, dtype: str) -> bool:
    """Scalars and integer vectors are rates, sizes and indices. The host keeps those that it has."""
    return ndim == 0 or (ndim == 1 and not is_float(dtype))


def on_host(plan: Plan, arguments: Set[Array]) -> set[Array]:
    """These arguments, and what the host computes from them alone: draws and bookkeeping."""
    host = set(arguments)
    changed = {array.inputs[i] for array in plan.instructions for i in changed_operands(array)}
    changed.update(plan.writes)
    for array in plan.instructions:
        if isinstance(array.op, Call):
            suits = isinstance(array.op.node.op, HOST_OPS) and changed.isdisjoint(array.op.results)
        elif isinstance(array.op, Elemwise | Positions):
            views = [array.view, *array.operands]
            suits = all(is_bookkeeping(view.squeezed().ndim, view.dtype) for view in views)
        else:
            suits = isinstance(array.op, Advance | Part)
        is_at_hand = all(x.is_known or x.base in host for x in array.operands)
        if suits and is_at_hand and array not in changed:
            host.add(array)
            host.update(array.op.results if isinstance(array.op, Call) else ())
    return host


def perform_with_gpu(node: Variable, xp: Any, *values: Any) -> Any:
    """The values may be on either side, and so may the result."""
    op = node.op
    if isinstance(op, HOST_OPS):
        downloaded = xp.download(*values)  # which first launches the calls that were put off
        with outside_the_batch():
            return op.perform(cpu, *downloaded)
    if isinstance(op, ShapeOf | Pick) or not isinstance(node.type, TensorType):
        return op.perform(xp, *values)  # a loop places its own work
    are_on_host = all(isinstance(value, np.ndarray) for value in values)
    if are_on_host and all(is_bookkeeping(x.ndim, str(x.dtype)) for x in [node, *values]):
        return op.perform(cpu, *values)

    count = len(values) if op.data_inputs is None else op.data_inputs
    data, others = xp.upload(*values[:count]), values[count:]
    if isinstance(op, Elemwise):
        return elemwise(op, xp, *data)
    if not isinstance(op, Index | Scatter) or Index(op.form).is_basic:
        return op.perform(xp, *data, *others)
    x = data[0]
    key = tuple(xp.upload(*build_key(op.form, others, x.shape)))  # which checks the bounds
    if isinstance(op, Index):
        return x[key]
    result, positions = x.copy(), xp.arange(x.size).reshape(x.shape)[key]
    rows = xp.broadcast_to(data[1].astype(x.dtype, copy=False), positions.shape)
    put(op.mode, xp, result.reshape(-1), rows.ravel(), positions.ravel())
    return result


def elemwise(op: Elemwise, xp: Any, *values: Any) -> Any:
    """A row of the scalar table on the GPU, with NumPy's results where CuPy's differ."""
    dtype = op.signature(*[value.dtype.name for value in values])[1]
    if op is power and not is_float(dtype) and (values[1] < 0).any():
        raise ValueError("Integers to negative integer powers are not allowed.")
    if op not in (floor_div, mod) or not is_float(dtype):
        return op.perform(xp, *values)  # NumPy's functions hand CuPy's arrays on to CuPy's
    # CuPy rounds a / b first, so its 1 // 0.1 is 10 and not 9. fmod is exact.
    a, b = (value.astype(dtype, copy=False) for value in values)
    rest = xp.fmod(a, b)
    is_short = (rest != 0) & ((rest < 0) != (b < 0))
    if op is mod:
        return xp.where(is_short, rest + b, rest)
    return xp.where(b == 0, a / b, xp.rint((a - rest) / b) - is_short)


def put(mode: str, xp: Any, x: Any, rows: Any, *positions: Any) -> None:
    """x[positions] = rows, or += rows. Where a position repeats, the last stays, or all add up."""
    if not rows.size:
        return
    if mode == "set":  # CuPy keeps any one of the rivals, so each of them brings the last
        x[positions] = rows if len(rows) == 1 else rows[_last_rivals(xp, x.shape, positions)]
    elif is_float(x.dtype.name) or x.itemsize > 2:
        xp.add.at(x, positions, rows)
    else:  # a GPU has no atomic sum of narrow integers
        wide = x.astype("int32")
        xp.add.at(wide, positions, rows.astype("int32"))
        x[...] = wide.astype(x.dtype)


def _last_rivals(xp: Any, shape: Sequence[int], positions: Sequence[Any]) -> Any:
    """For each row, the number of the last row that goes to the same place."""
    places = positions[0]
    for length, along_axis in zip(shape[1:], positions[1:]):
        places = places * length + along_axis
    last = xp.zeros(math.prod(shape[: len(positions)]), "int32")
    xp.maximum.at(last, places, xp.arange(len(places), dtype="int32"))
    return last[places]
