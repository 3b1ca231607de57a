"""Working along an axis that is known only when the function runs, as in `T.sort(x, T.lscalar())`.

Any tensor can be reshaped to three axes: all before the axis, the axis, and all after it. The work
is then done along axis 1, and the result is reshaped back.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygraph.graph.leaves import constant
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops.checks import require
from tinygraph.ops.scalar import eq, ge, lt, switch


def is_symbolic(axis: Any) -> bool:
    """Whether `axis` is a variable whose value is not known yet."""
    return isinstance(axis, Variable) and not isinstance(axis, Constant)


def along_symbolic_axis(
    work: Callable[..., Variable], tensors: Sequence[Variable], axis: Any
) -> Variable:
    """The result of `work`, which takes tensors of three axes and acts along the middle one."""
    first, rank = tensors[0], tensors[0].ndim
    if axis.ndim or "int" not in axis.dtype:
        raise TypeError(f"an axis must be an integer scalar, but {axis} is {axis.type}")
    if any(x.ndim != rank for x in tensors):
        raise TypeError(f"the tensors must have one rank, not {[x.ndim for x in tensors]}")
    exists = ge(axis, -rank) & lt(axis, rank)
    axis = require(axis, exists, f"there is no such axis in {rank} dimensions", IndexError) % rank
    is_the_axis = eq(constant(np.arange(rank), dtype="int64"), axis)
    before, after = first.shape[:axis].prod(), first.shape[axis + 1 :].prod()
    with_three_axes = []
    for x in tensors:
        fits = is_the_axis | eq(x.shape, first.shape)
        length = require(x.shape[axis], fits, "the shapes must agree on all the other axes")
        with_three_axes.append(x.reshape((before, length, after)))
    result = work(*with_three_axes)
    lengths = switch(is_the_axis, result.shape[1], first.shape)
    return result.reshape([lengths[position] for position in range(rank)])
