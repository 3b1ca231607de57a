"""Identities that give a gradient the form in which a textbook prints it.

They hold in mathematics, but round differently: t - sigmoid(a) loses the digits of a far tail. So
they serve what is shown, and a compiled function does not use them.
"""

from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill, spread
from tinygraph.ops.index import Scatter
from tinygraph.ops.nnet import softmax
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.scalar import cast, div, mul, sigmoid, sub
from tinygraph.rewrite import simplify
from tinygraph.rewrite.patterns import is_number, negated, taken_from_one
from tinygraph.rewrite.simplify import without_sign


def halved_and_doubled(node: Variable) -> Variable | None:
    """x / 2 * 2 = x, as in the slope of x ** 2 / 2."""
    if node.op is mul and is_number(node.inputs[1], 2) and (half := node.inputs[0]).op is div:
        return half.inputs[0] if is_number(half.inputs[1], 2) else None
    return None


def _last_factor(x: Variable) -> tuple[Variable | None, Variable]:
    return (x.inputs[0], x.inputs[1]) if x.op is mul else (None, x)


def _are_opposite(a: Variable, b: Variable) -> bool:
    return (
        negated(a) is b or negated(b) is a or (a.op is b.op is sub and a.inputs == b.inputs[::-1])
    )


def slope_of_cross_entropy(node: Variable) -> Variable | None:
    """g t sigmoid(-a) - g (1 - t) sigmoid(a) = g (t - sigmoid(a))"""
    if node.op is not sub:
        return None
    if not all(x.op is mul and x.inputs[1].op is sigmoid for x in node.inputs):
        return None
    for for_ones, for_zeros in (node.inputs, node.inputs[::-1]):
        weight, z_of_opposite = for_ones.inputs
        other_weight, z = for_zeros.inputs
        if not _are_opposite(z.inputs[0], z_of_opposite.inputs[0]):
            continue
        g, complement = _last_factor(other_weight)
        t = taken_from_one(complement)
        factors = (None, weight) if g is None else _last_factor(weight)
        if t is not None and factors == (g, t):
            difference = t - z if for_ones is node.inputs[0] else z - t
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
                if (positive := without_sign(c)) is not None:
                    return cast(positive, g.dtype) * (expected - onehot)
                return cast(c, g.dtype) * (onehot - expected)
    return None


RULES = [*simplify.RULES, halved_and_doubled, slope_of_cross_entropy, slope_of_softmax_loss]
