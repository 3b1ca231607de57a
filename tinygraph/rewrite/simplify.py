"""Identities that leave less to compute and less to read.

None of them hides a NaN or an infinity, so 0 * x, x - x and x / x stay as they are.
"""

import numpy as np

from tinygraph.graph.leaves import constant
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill, spread
from tinygraph.ops.elemwise import Elemwise, broadcast_pattern
from tinygraph.ops.index import Index, Scatter
from tinygraph.ops.linalg import dot
from tinygraph.ops.nnet import softmax
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.scalar import add, cast, div, mul, power, sigmoid, sub
from tinygraph.ops.shape import Join, Rebroadcast, Reshape
from tinygraph.rewrite.patterns import is_number, negated, taken_from_one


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
            return Constant(node.type, np.array(node.op.perform(np, *values), order="C"))
    except (ValueError, IndexError):
        return None  # a call that needs it will say so, with the user's line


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


def doubled(node: Variable) -> Variable | None:
    """x + x = 2 * x"""
    if node.op is add and node.inputs[0] is node.inputs[1] and is_float(node.dtype):
        return 2 * node.inputs[0]
    return None


def halved_and_doubled(node: Variable) -> Variable | None:
    """x / 2 * 2 = x, as in the slope of x ** 2 / 2."""
    if node.op is mul and is_number(node.inputs[1], 2) and (half := node.inputs[0]).op is div:
        return half.inputs[0] if is_number(half.inputs[1], 2) else None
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


def _without_sign(x: Variable) -> Variable | None:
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
            if (positive := _without_sign(x)) is not None:
                return -node.op(*node.inputs[:position], positive, *node.inputs[position + 1 :])
    return None


def sign_of_sum(node: Variable) -> Variable | None:
    """-(-a) = a, -(a - b) = b - a, a + (-b) = a - b and a - (-b) = a + b"""
    if (x := negated(node)) is not None:
        return x.inputs[1] - x.inputs[0] if x.op is sub else negated(x)
    if node.op in (add, sub):
        a, b = node.inputs
        if (positive := negated(b)) is not None:
            return a - positive if node.op is add else a + positive
        if (positive := negated(a)) is not None:
            return b - positive if node.op is add else -(positive + b)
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


def _last_factor(x: Variable) -> tuple[Variable | None, Variable]:
    return (x.inputs[0], x.inputs[1]) if x.op is mul else (None, x)


def _are_opposite(a: Variable, b: Variable) -> bool:
    return (
        negated(a) is b or negated(b) is a or (a.op is b.op is sub and a.inputs == b.inputs[::-1])
    )


def slope_of_cross_entropy(node: Variable) -> Variable | None:
    """g t sigmoid(-a) - g (1 - t) sigmoid(a) = g (t - sigmoid(a))"""
    if node.op is sub and all(x.op is mul and x.inputs[1].op is sigmoid for x in node.inputs):
        for ones, zeros in (node.inputs, node.inputs[::-1]):
            (weight, z_of_opposite), (other_weight, z) = ones.inputs, zeros.inputs
            if _are_opposite(z.inputs[0], z_of_opposite.inputs[0]):
                g, complement = _last_factor(other_weight)
                t = taken_from_one(complement)
                if t is not None and ((None, weight) if g is None else _last_factor(weight)) == (
                    g,
                    t,
                ):
                    difference = t - z if ones is node.inputs[0] else z - t
                    return difference if g is None else g * difference
    return None


def slope_of_softmax_loss(node: Variable) -> Variable | None:
    """g - p sum(g) = c (p - onehot(y)), where p is a softmax and g holds -c at each row's label y and 0 elsewhere."""
    match node:
        case Variable(
            scalar.sub,
            [
                Variable(
                    Scatter(("array", "label"), "inc"),
                    [Variable(Fill(), [zero, _]) as zeros, amount, *key],
                ) as g,
                Variable(
                    scalar.mul,
                    [p, Variable(DimShuffle((0, "x")), [Variable(Reduce("sum", (1,)), [summed])])],
                ),
            ],
        ) if summed is g and p.op == softmax and is_number(zero, 0) and amount.op == spread:
            c = amount.inputs[0]
            if c.ndim == 0:
                onehot = g.op(zeros, scalar.number(1, g), *key)
                # The sum is 1 in each row that has a label. It stays for the sake of rows that have none.
                expected = p * onehot.sum(axis=1, keepdims=True)
                if (positive := _without_sign(c)) is not None:
                    return cast(positive, g.dtype) * (expected - onehot)
                return cast(c, g.dtype) * (onehot - expected)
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
    doubled,
    halved_and_doubled,
    idle_rearrangement,
    idle_spread,
    spread_last,
    sign_of_product,
    sign_of_sum,
    slope_of_cross_entropy,
    slope_of_softmax_loss,
    slice_first,
]
