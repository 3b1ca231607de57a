"""Stability rules for a function that is close to its limit, as erf(a) is to -1 at a = -10.

Taking the limit away leaves only rounding error. But the distance is a function of its own, here
erfc(-a), and so is the logarithm of that distance.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tinygraph.graph.types import is_float, upcast
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.log_tails import log1mexp, log_erfc, log_half_erfc
from tinygraph.ops.scalar import cast, erf, erfc, exp, expm1, fixed_number, number, sigmoid
from tinygraph.ops.shape import shape_padleft
from tinygraph.rewrite.engine import typed_like
from tinygraph.rewrite.patterns import VIEWS, Complement, is_one_beside, taken_from_one

_MOST_NODES = 8  # so that looking at each node of a long sum takes linear time

# (f, limit): (sign, h, direction) says that f(a) - limit = sign * h(direction * a).
_DISTANCES: dict[tuple[Elemwise, Fraction | int], tuple[int, Elemwise, int]] = {
    (erf, -1): (1, erfc, -1),
    (erf, 1): (-1, erfc, 1),
    (erfc, 1): (-1, erf, 1),
    (erfc, 2): (-1, erfc, -1),
    (sigmoid, 1): (-1, sigmoid, -1),
    (exp, 1): (1, expm1, 1),
    (expm1, -1): (1, exp, 1),
}
_FUNCTIONS = (erf, erfc, sigmoid, exp, expm1)


class _Multiple(NamedTuple):
    """The number scale * function(argument)."""

    scale: float
    function: Elemwise
    argument: Variable
    was_difference: bool  # whether it was written as a distance from a limit


class _Linear(NamedTuple):
    """A node as offset + scale * operand. Fractions are exact, so no epsilon is rounded away."""

    offset: Fraction | int
    scale: Fraction | int
    operand: Variable


def distance_from_limit(node: Variable) -> Variable | None:
    """1 + erf(a) = erfc(-a), 1 - sigmoid(a) = sigmoid(-a) and exp(a) - 1 = expm1(a), which keep their digits."""
    found = _as_multiple(node) if node.op in (scalar.add, scalar.sub) else None
    if found is None or not found.was_difference:
        return None
    distance = found.function(found.argument)
    if found.scale != 1:
        return number(found.scale, node) * distance
    p = taken_from_one(node)
    if found.function is sigmoid and p is not None:
        return Complement()(typed_like(distance, node), p)
    return distance


def log_of_tail(node: Variable) -> Variable | None:
    """log(erfc(a)) = log_erfc(a) and log(1 - exp(a)) = log1mexp(a), which never take the log of a rounded 0."""
    if node.op not in (scalar.log, scalar.log1p):
        return None
    found = _as_multiple(node.inputs[0], plus=1 if node.op is scalar.log1p else 0)
    if found is None:
        return None
    scale, function, a, _ = found
    if function is expm1 and scale < 0:
        scale, logarithm = -scale, log1mexp(a)
    elif scale < 0 or function is erf:
        return None
    elif function is expm1:
        logarithm = a + log1mexp(-a)
    elif function is exp:
        logarithm = a
    elif function is sigmoid:
        logarithm = -scalar.softplus(-a)
    elif scale == 1:
        logarithm = log_erfc(a)
    else:
        scale, logarithm = 2 * scale, log_half_erfc(a)
    return logarithm if scale == 1 else logarithm + number(math.log(scale), node)


def _as_multiple(top: Variable, plus: int = 0) -> _Multiple | None:
    """`top + plus` as a multiple of one function, however its fixed numbers are arranged."""
    offset, scale = Fraction(plus), Fraction(1)
    x, passed = top, list[Variable]()
    while x.op not in _FUNCTIONS:  # top + plus = offset + scale * x
        linear = _as_linear(x) if len(passed) < _MOST_NODES else None
        if linear is None:
            return None
        passed.append(x)
        offset, scale, x = offset + scale * linear.offset, scale * linear.scale, linear.operand

    sizes = np.finfo(top.dtype)
    if not float(sizes.tiny) < abs(scale) < float(sizes.max) / 2:
        return None
    limit = -offset / scale
    identity = (1, x.op, 1) if limit == 0 else _DISTANCES.get((x.op, limit))
    if identity is None:
        return None
    sign, function, direction = identity

    a = x.inputs[0]
    for node in reversed(passed):
        if isinstance(node.op, VIEWS):
            a = node.op(a, *node.inputs[1:])
        else:
            a = shape_padleft(a, node.ndim - a.ndim)
    a = cast(a, top.dtype)
    return _Multiple(sign * float(scale), function, a if direction == 1 else -a, limit != 0)


def _as_linear(x: Variable) -> _Linear | None:
    """What x does to its one operand that is not a fixed number, if it only scales or shifts it."""
    if x.op is None or not x.inputs:
        return None
    first = x.inputs[0]
    is_widening = (
        scalar.is_cast(x.op) and is_float(x.dtype) and upcast(first.dtype, x.dtype) == x.dtype
    )
    if is_widening or isinstance(x.op, (*VIEWS, Complement)):
        return _Linear(0, 1, first)
    if x.op is scalar.neg:
        return _Linear(0, -1, first)
    if x.op not in (scalar.add, scalar.sub, scalar.mul, scalar.div):
        return None

    second = x.inputs[1]
    if (c := _exactly(second, first)) is not None:
        if x.op in (scalar.add, scalar.sub):
            return _Linear(c if x.op is scalar.add else -c, 1, first)
        return _Linear(0, c if x.op is scalar.mul else 1 / c, first) if c else None
    if x.op is not scalar.div and (c := _exactly(first, second)) is not None:
        if x.op is scalar.mul:
            return _Linear(0, c, second)
        return _Linear(c, 1 if x.op is scalar.add else -1, second)
    return None


def _exactly(x: Variable, beside: Variable) -> Fraction | None:
    """The value of x, if it is one finite number."""
    value = 1 if is_one_beside(x, beside) else fixed_number(x)
    return Fraction(value) if value is not None and math.isfinite(value) else None
