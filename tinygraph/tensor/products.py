"""Products of tensors with any number of axes.

The ops multiply only vectors and matrices. So a larger tensor is first laid out as a matrix, with
the axes that are summed over on one side and the rest on the other.
"""

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np

from tinygraph.graph import spelling
from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.sites import opaque
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops import linalg
from tinygraph.ops.scalar import eq, mul, switch
from tinygraph.ops.shape import (
    Alloc,
    lengths,
    normal_axis,
    patternbroadcast,
    require_shape,
    shape_padleft,
)

SummedAxes: TypeAlias = int | Sequence[int | Sequence[int]]
"""A count n, for the last n axes of a and the first n of b. Or a pair: a's axes, and b's."""


def dot(a: TensorLike, b: TensorLike) -> Variable:
    """The matrix product: (n, k) and (k, m) -> (n, m).

    As in NumPy, the sum runs over the last axis of a and the last but one of b, or b's only axis.
    A scalar multiplies each element.

    >>> T.dot([[1, 2], [3, 4]], [10, 1]).eval()
    array([12, 34])
    """
    a, b = as_variable(a), as_variable(b)
    if hasattr(a.type, "format") or hasattr(b.type, "format"):
        return spelling.sparse.structured_dot(a, b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if a.ndim <= 2 and b.ndim <= 2:
        return linalg.dot(a, b)
    return tensordot(a, b, [-1, max(0, b.ndim - 2)])


def matmul(a: TensorLike, b: TensorLike) -> Variable:
    """`a @ b`, as in NumPy. Axes before the last two make a stack of matrices, and broadcast."""
    a, b = as_variable(a), as_variable(b)
    if a.ndim == 0 or b.ndim == 0:
        scalar = b if a.ndim else a
        raise ValueError(f"@ takes no scalar, but {scalar} is one; multiply by it with *")
    return dot(a, b) if a.ndim <= 2 and b.ndim <= 2 else _product_of_stacks(a, b)


@opaque("matmul")
def _product_of_stacks(a: Variable, b: Variable) -> Variable:
    summed_in_a, summed_in_b = lengths(a)[-1], lengths(b)[max(0, b.ndim - 2)]
    message = "each row of the first operand must be as long as each column of the second"
    a = require_shape(a, eq(summed_in_a, summed_in_b), message)
    if a.ndim == 1 or b.ndim <= 2:
        return dot(a, b)
    if a.ndim == 2:  # `dot` puts the rows of a before the stack
        return dot(a, b).dimshuffle(*range(1, b.ndim - 1), 0, b.ndim - 1)

    ndim = max(a.ndim, b.ndim)
    a, b = shape_padleft(a, ndim - a.ndim), shape_padleft(b, ndim - b.ndim)
    stack = list(range(ndim - 2))
    pattern = [a.broadcastable[axis] and b.broadcastable[axis] for axis in stack]
    pattern += [a.broadcastable[-2], b.broadcastable[-1]]
    a, b = _stretched(a, b), _stretched(b, a)
    for axis in stack:
        message = "the two stacks of matrices do not broadcast against each other"
        a = require_shape(a, eq(lengths(a)[axis], lengths(b)[axis]), message)
    groups = [stack, [ndim - 2], [ndim - 1]]
    product = linalg.BatchedDot()(_grouped(a, groups), _grouped(b, groups))
    return patternbroadcast(product.reshape([*lengths(a)[:-1], lengths(b)[-1]]), pattern)


def _stretched(x: Variable, other: Variable) -> Variable:
    """x, repeated along each axis of the stack that turns out to have length 1, to match `other`."""
    *stack, rows, columns = lengths(x)
    order: list[int | str] = []
    parted, merged = [], []
    for axis, (length, wanted) in enumerate(zip(stack, lengths(other))):
        copies = switch(eq(length, 1), wanted, 1)
        order += [axis, "x"]
        parted += [length, copies]
        merged.append(length * copies)
    with_room = x.dimshuffle(*order, x.ndim - 2, x.ndim - 1)
    return Alloc()(with_room, *parted, rows, columns).reshape([*merged, rows, columns])


@composed(2)
def outer(x: TensorLike, y: TensorLike) -> Variable:
    """Each element of x times each element of y: (n,) and (m,) -> (n, m). Both are flattened."""
    return linalg.outer(as_variable(x).flatten(), as_variable(y).flatten())


@composed(2)
def tensordot(a: TensorLike, b: TensorLike, axes: SummedAxes = 2) -> Variable:
    """Multiply, and sum over pairs of axes. With `axes=2`, (n, j, k) and (j, k, m) -> (n, m).

    `axes` may also name them: `[[1, 2], [0, 1]]` means the same here.
    """
    return _contract(as_variable(a), as_variable(b), axes, batch=[])


def batched_tensordot(x: TensorLike, y: TensorLike, axes: SummedAxes = 2) -> Variable:
    """`tensordot(x[i], y[i])` for each i. In `axes`, the axis that i runs along counts as 0."""
    return _contract(as_variable(x), as_variable(y), axes, batch=[0])


@composed(2)
def batched_dot(a: TensorLike, b: TensorLike) -> Variable:
    """`dot(a[i], b[i])` for each i: (batch, n, k) and (batch, k, m) -> (batch, n, m)."""
    a, b = as_variable(a), as_variable(b)
    if a.ndim == 0 or b.ndim == 0:
        raise TypeError("batched_dot needs an axis to run along, and a scalar has none")
    if a.ndim == 1 or b.ndim == 1:  # a[i] or b[i] is a scalar, so there is nothing to sum
        return batched_tensordot(a, b, 0)
    return batched_tensordot(a, b, [-1, max(1, b.ndim - 2)])


def _contract(a: Variable, b: Variable, axes: SummedAxes, batch: list[int]) -> Variable:
    """The inner axes are summed over, the outer ones are kept, and a batch axis is shared."""
    if isinstance(axes, np.ndarray):
        axes = axes.tolist()
    if not isinstance(axes, Sequence):
        axes = range(a.ndim - axes, a.ndim), range(len(batch), len(batch) + axes)
    axes_of_a, axes_of_b = axes
    inner_a, inner_b = _listed(axes_of_a, a), _listed(axes_of_b, b)
    if len(inner_a) != len(inner_b):
        raise ValueError(f"tensordot needs as many axes of {a} as of {b}, got {axes}")
    outer_a = [axis for axis in range(a.ndim) if axis not in batch + inner_a]
    outer_b = [axis for axis in range(b.ndim) if axis not in batch + inner_b]

    leading = [batch] if batch else []
    left = _grouped(a, [*leading, outer_a, inner_a])
    right = _grouped(b, [*leading, inner_b, outer_b])
    product = linalg.BatchedDot()(left, right) if batch else linalg.dot(left, right)

    # The outer axes of each side were merged into one. Part them again.
    kept = [(a, axis) for axis in batch + outer_a] + [(b, axis) for axis in outer_b]
    shape = [lengths(x)[axis] for x, axis in kept]
    pattern = [x.broadcastable[axis] for x, axis in kept]
    return patternbroadcast(product.reshape(shape), pattern)


def _listed(axes: int | Sequence[int], x: Variable) -> list[int]:
    return [normal_axis(axis, x.ndim) for axis in np.ravel(axes)]


def _grouped(x: Variable, groups: list[list[int]]) -> Variable:
    """`x` with one axis for each group of axes."""
    sizes = lengths(x)
    order, merged_sizes = [], []
    for group in groups:
        order += group
        factors = [sizes[axis] for axis in group]
        merged_sizes.append(reduce(mul, [constant(1, dtype="int64"), *factors]))
    return x.dimshuffle(order).reshape(merged_sizes)
