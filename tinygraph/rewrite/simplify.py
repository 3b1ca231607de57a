"""Identities that leave less to compute and less to read.

Each keeps the very number, at most but for the sign of a 0, and hides no NaN or infinity. So 0 * x,
x - x and x / x stay as they are, and no sum or product is regrouped.
"""

import math

import numpy as np

from tinygraph.graph.leaves import constant
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, spread
from tinygraph.ops.elemwise import Elemwise, broadcast_pattern
from tinygraph.ops.index import Index
from tinygraph.ops.linalg import dot
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.scalar import add, cast, div, mul, power, sub
from tinygraph.ops.shape import Join, Rebroadcast, Reshape
from tinygraph.rewrite.patterns import is_number, negated

SMALL_CONSTANT = 4096  # elements


def fold_constants(node: Variable) -> Variable | None:
    """An op on constants is a constant."""
    keeps_size = isinstance(
        node.op, Elemwise | DimShuffle | Rebroadcast | Reshape | Index | Reduce | Join
    )
    if not (keeps_size and all(isinstance(x, Constant) for x in node.inputs)):
        return None
    values = [x.data for x in node.inputs if isinstance(x, Constant)]
    try:
        with np.errstate(all="ignore"):
            node.op.check(node, *[value.shape for value in values])
            if _may_grow(node, values):
                return None
            return Constant(node.type, np.array(node.op.perform(np, *values), order="C"))
    except (ValueError, IndexError):
        return None  # a call that needs it will say so, with the user's line


def _may_grow(node: Variable, values: list[np.ndarray]) -> bool:
    """A column times a row can fill the memory, and so can a table indexed by a long list."""
    if not isinstance(node.op, Elemwise | Index):
        return False
    size = math.prod(node.op.infer_shape(*values))
    return size > max(SMALL_CONSTANT, sum(value.size for value in values))


def neutral_operand(node: Variable) -> Variable | None:
    """x * 1 = x / 1 = x ** 1 = x + 0 = x - 0 = x"""
    if node.op in (mul, div, power, add, sub):
        a, b = node.inputs
        neutral = 0 if node.op in (add, sub) else 1
        if is_number(b, neutral):
            return a
        if node.op in (mul, add) and is_number(a, neutral):
            return b
    return None


def square(node: Variable) -> Variable | None:
    """x ** 2 = x * x"""
    if node.op is power and is_number(node.inputs[1], 2):
        return scalar.sqr(cast(node.inputs[0], node.dtype))
    return None


def root(node: Variable) -> Variable | None:
    """x ** 0.5 = sqrt(x), as in NumPy. For C's pow, that of -inf would be no NaN."""
    if node.op is power and is_number(node.inputs[1], 0.5):
        return scalar.sqrt(cast(node.inputs[0], node.dtype))
    return None


def doubled(node: Variable) -> Variable | None:
    """x + x = 2 * x"""
    if node.op is add and node.inputs[0] is node.inputs[1] and is_float(node.dtype):
        return 2 * node.inputs[0]
    return None


def idle_rearrangement(node: Variable) -> Variable | None:
    """Two reorderings of the axes are one, and an order that changes nothing is none."""
    if isinstance(node.op, DimShuffle):
        x = node.inputs[0]
        if node.op.order == tuple(range(x.ndim)):
            return x
        if isinstance(x.op, DimShuffle):
            return DimShuffle(
                tuple(axis if axis == "x" else x.op.order[axis] for axis in node.op.order)
            )(*x.inputs)
    return None


def without_sign(x: Variable) -> Variable | None:
    """a, if x is -a or a small negative constant."""
    if isinstance(x, Constant) and all(x.broadcastable) and -128 < x.data.item() < 0:
        return constant(-x.data)
    return negated(x)


def sign_of_product(node: Variable) -> Variable | None:
    """(-a) * b = -(a * b), and so for every op that is linear in a. It brings signs together, where they cancel."""
    linear = (
        node.op in (mul, div, dot)
        or isinstance(node.op, DimShuffle)
        or getattr(node.op, "kind", "") == "sum"
    )
    if linear and is_float(node.dtype):
        for position, x in enumerate(node.inputs):
            if (positive := without_sign(x)) is not None:
                return -node.op(*node.inputs[:position], positive, *node.inputs[position + 1 :])
    return None


def sign_of_sum(node: Variable) -> Variable | None:
    """-(-a) = a, a + (-b) = a - b and a - (-b) = a + b"""
    if (x := negated(node)) is not None:
        return negated(x)
    if node.op in (add, sub):
        a, b = node.inputs
        if (positive := negated(b)) is not None:
            return a - positive if node.op is add else a + positive
        if node.op is add and (positive := negated(a)) is not None:
            return b - positive
    return None


def spread_last(node: Variable) -> Variable | None:
    """f(fill(c)) = fill(f(c)): work on the one number, and repeat it afterwards."""
    if isinstance(node.op, Elemwise):
        for position, x in enumerate(node.inputs):
            if x.op == spread:
                value, model = x.inputs
                return spread(
                    node.op(*node.inputs[:position], value, *node.inputs[position + 1 :]), model
                )
    if (
        isinstance(node.op, DimShuffle)
        and (x := node.inputs[0]).op == spread
        and not x.inputs[0].ndim
    ):
        return spread(x.inputs[0], node.op(x.inputs[1]))
    return None


def idle_spread(node: Variable) -> Variable | None:
    """A gradient that has its full shape needs no filling, and one fill covers a smaller one."""
    if node.op == spread:
        value, model = node.inputs
        if value.broadcastable == node.broadcastable:
            return value
        if value.op == spread:
            inner = value.inputs[0]
            if broadcast_pattern([inner.broadcastable, model.broadcastable]) == node.broadcastable:
                return spread(inner, model)
    return None


def slice_first(node: Variable) -> Variable | None:
    """f(x)[i:j] = f(x[i:j]), so that a batch of a converted data set converts only the batch."""
    if isinstance(node.op, Index) and isinstance((whole := node.inputs[0]).op, Elemwise):
        arrays = [x for x in whole.inputs if x.ndim]
        if len(arrays) == 1 and arrays[0].op is None:
            return whole.op(*[node.op(x, *node.inputs[1:]) if x.ndim else x for x in whole.inputs])
    return None


RULES = [
    fold_constants,
    neutral_operand,
    square,
    root,
    doubled,
    idle_rearrangement,
    idle_spread,
    spread_last,
    sign_of_product,
    sign_of_sum,
    slice_first,
]
