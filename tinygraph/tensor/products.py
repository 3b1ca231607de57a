"""Products of tensors of any rank, as products of matrices."""

from collections.abc import Sequence
from typing import Any

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.variable import Variable
from tinygraph.ops import linalg
from tinygraph.ops.shape import lengths, normal_axis, patternbroadcast
from tinygraph.tensor.arithmetic import mul


def dot(a: Any, b: Any) -> Variable:
    """As numpy.dot: over the last axis of a and the last but one of b."""
    a, b = as_variable(a), as_variable(b)
    if not (a.ndim and b.ndim):
        return a * b
    return (
        linalg.dot(a, b)
        if max(a.ndim, b.ndim) <= 2
        else tensordot(a, b, [[-1], [max(0, b.ndim - 2)]])
    )


@composed(2)
def outer(x: Any, y: Any) -> Variable:
    return linalg.outer(as_variable(x).flatten(), as_variable(y).flatten())


@composed(2)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Variable:
    return _contract(as_variable(a), as_variable(b), axes, [])


def batched_tensordot(x: Any, y: Any, axes: Any = 2) -> Variable:
    return _contract(as_variable(x), as_variable(y), axes, [0])


@composed(2)
def batched_dot(a: Any, b: Any) -> Variable:
    """dot(a[i], b[i]) for each i."""
    a, b = as_variable(a), as_variable(b)
    if not (a.ndim and b.ndim):
        raise TypeError("batched_dot needs an axis to run along, and a scalar has none")
    return batched_tensordot(a, b, [[-1], [max(1, b.ndim - 2)]] if min(a.ndim, b.ndim) > 1 else 0)


def _contract(a: Variable, b: Variable, axes: Any, batch: list[int]) -> Variable:
    if not isinstance(axes, list | tuple):
        axes = [*range(a.ndim - axes, a.ndim)], [*range(len(batch), len(batch) + axes)]
    inner_a, inner_b = (
        [normal_axis(axis, x.ndim) for axis in (side if isinstance(side, Sequence) else [side])]
        for x, side in zip((a, b), axes)
    )
    if len(inner_a) != len(inner_b):
        raise ValueError(f"tensordot needs as many axes of {a} as of {b}, got {axes}")
    outer_a = [axis for axis in range(a.ndim) if axis not in batch + inner_a]
    outer_b = [axis for axis in range(b.ndim) if axis not in batch + inner_b]
    leading = [batch] if batch else []
    product = linalg.BatchedDot() if batch else linalg.dot
    result = product(
        _grouped(a, [*leading, outer_a, inner_a]), _grouped(b, [*leading, inner_b, outer_b])
    )
    kept = [(a, axis) for axis in batch + outer_a] + [(b, axis) for axis in outer_b]
    return patternbroadcast(
        result.reshape([lengths(x)[axis] for x, axis in kept]),
        [x.broadcastable[axis] for x, axis in kept],
    )


def _grouped(x: Variable, groups: list[list[int]]) -> Variable:
    """`x` with one axis for each group of axes."""
    sizes = lengths(x)
    merged = [mul(constant(1, dtype="int64"), *[sizes[axis] for axis in group]) for group in groups]
    return x.dimshuffle([axis for group in groups for axis in group]).reshape(merged)
