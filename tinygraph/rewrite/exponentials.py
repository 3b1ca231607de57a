"""Stability rules for exponentials: under a logarithm, and in a product with a sigmoid."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.index import Index
from tinygraph.ops.markers import DisconnectedGrad, Marker
from tinygraph.ops.reduce import Reduce, restore_axes
from tinygraph.ops.scalar import cast, eq, exp, log, maximum, minimum, number, sigmoid, switch
from tinygraph.ops.shape import Rebroadcast, Reshape
from tinygraph.rewrite.engine import typed_like
from tinygraph.rewrite.patterns import (
    added_to_one,
    are_opposite,
    exponent_of,
    factors,
    product,
    taken_from_one,
)

_VIEWS = (DimShuffle, Index, Rebroadcast, Reshape)


class _Scaled(NamedTuple):
    """The number factor * exp(exponent), which may be too large or too small for a float."""

    exponent: Variable
    factor: Variable | None = None  # None for 1
    is_weighted: bool = False  # whether the factor holds a weight of the user's, which may be 0


def log_of_sum_of_exps(node: Variable) -> Variable | None:
    """log(sum(exp(a))) = m + log(sum(exp(a - m))), where m = max(a) keeps exp from overflowing."""
    if node.op is not log:
        return None
    # The sum may be written with +, sum or mean, and its terms may have weights.
    total = node.inputs[0]
    scaled: dict[Variable, _Scaled] = {}
    has_sum = False
    for part in toposort([total], _linear_inputs):
        if part.op is exp:
            if _is_shifted(part.inputs[0]):
                return None
            scaled[part] = _Scaled(cast(part.inputs[0], part.dtype))
        elif any(x in scaled for x in _linear_inputs(part)):
            has_sum = has_sum or part.op is scalar.add or isinstance(part.op, Reduce)
            scaled[part] = _combined(part, scaled)
    if not has_sum or total not in scaled:
        return None
    return scaled[total].exponent + log(scaled[total].factor)


def _linear_inputs(node: Variable) -> Sequence[Variable]:
    """The inputs in which `node` is linear."""
    if node.op in (scalar.add, scalar.mul):
        return node.inputs
    is_sum = isinstance(node.op, Reduce) and node.op.kind == "sum"
    if is_sum or node.op is scalar.div or isinstance(node.op, _VIEWS):
        return node.inputs[:1] if is_float(node.dtype) else ()
    return ()


def _combined(node: Variable, scaled: dict[Variable, _Scaled]) -> _Scaled:
    """`node` in scaled form, from the scaled form of its inputs."""
    if node.op is scalar.add:
        zero = number(0, node)
        terms = [scaled.get(x) or _Scaled(zero, x, not _is_fixed(x)) for x in node.inputs]
        shift = _finite(reduce(maximum, map(_height, terms)))
        return _Scaled(shift, _relative(terms[0], shift) + _relative(terms[1], shift))
    if node.op in (scalar.mul, scalar.div):
        x, weight = node.inputs if node.inputs[0] in scaled else node.inputs[::-1]
        term = scaled[x]
        factor = node.op(number(1, node) if term.factor is None else term.factor, weight)
        may_vanish = node.op is scalar.mul and not _is_fixed(weight)
        return _Scaled(term.exponent, factor, term.is_weighted or may_vanish)

    x, *indices = node.inputs
    term = scaled[x]
    exponent = _as_large_as(term.exponent, x)
    if isinstance(node.op, Reduce):
        term = term._replace(exponent=exponent)
        heights = _height(term)
        shift = _finite(Reduce("max", node.op.axes, heights.dtype)(heights))
        return _Scaled(shift, node.op(_relative(term, restore_axes(shift, node.op.axes))))
    factor = None if term.factor is None else node.op(_as_large_as(term.factor, x), *indices)
    return _Scaled(node.op(exponent, *indices), factor, term.is_weighted)


def _is_fixed(weight: Variable) -> bool:
    return isinstance(weight, Constant) and bool(weight.data.all())


def _as_large_as(part: Variable, whole: Variable) -> Variable:
    if part.broadcastable == whole.broadcastable:
        return part
    return Fill()(part, whole)


def _height(term: _Scaled) -> Variable:
    """A term's exponent. One with a weight of 0 must not push the others towards underflow."""
    if not term.is_weighted:
        return term.exponent
    return switch(eq(term.factor, 0), number(-math.inf, term.exponent), term.exponent)


def _relative(term: _Scaled, shift: Variable) -> Variable:
    """The term divided by exp(shift)."""
    exponent = term.exponent - shift
    if term.is_weighted:  # beside a weight of 0 it may be large, and 0 * inf is NaN
        exponent = minimum(exponent, number(math.log(np.finfo(exponent.dtype).max) - 1, exponent))
    return exp(exponent) if term.factor is None else term.factor * exp(exponent)


def _finite(largest: Variable) -> Variable:
    """Any finite shift gives the same result, so it needs no gradient."""
    bound = number(float(np.finfo(largest.dtype).max), largest)
    return DisconnectedGrad()(minimum(maximum(largest, -bound), bound))


def _is_shifted(a: Variable) -> bool:
    """Whether a maximum was taken away, by the user or by the rule above."""
    if a.op is minimum:
        a = a.inputs[0]
    if a.op is not scalar.sub:
        return False
    shift = a.inputs[1]
    while isinstance(shift.op, DimShuffle | Index | Marker):
        shift = shift.inputs[0]
    return shift.op is minimum or isinstance(shift.op, Reduce) and shift.op.kind == "max"


def exp_times_sigmoid(node: Variable) -> Variable | None:
    """exp(a) * sigmoid(-a) = sigmoid(a), which is finite where the product would be inf * 0."""
    if node.op not in (scalar.mul, scalar.div):
        return None
    above, below = factors(node)
    for position, power in enumerate(above):
        a = exponent_of(power)
        if a is None:
            continue
        for group, logit_of in [(above, _logit_of_factor), (below, _logit_of_divisor)]:
            for partner in group:
                logit = logit_of(partner)
                if logit is not None and are_opposite(a, logit):
                    above[position] = typed_like(sigmoid(a), power)
                    group.remove(partner)
                    return product(above, below, node.dtype)
    return None


def _logit_of_factor(x: Variable) -> Variable | None:
    """b, if x is sigmoid(b) or 1 - sigmoid(-b)."""
    if x.op is sigmoid:
        return x.inputs[0]
    rest = taken_from_one(x)
    return -cast(rest.inputs[0], rest.dtype) if rest is not None and rest.op is sigmoid else None


def _logit_of_divisor(x: Variable) -> Variable | None:
    """b, if x is 1 + exp(-b), so that dividing by it multiplies by sigmoid(b)."""
    opposite = exponent_of(added_to_one(x))
    return None if opposite is None else -opposite
