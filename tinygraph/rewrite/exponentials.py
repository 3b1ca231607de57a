"""Stability rules for exponentials: in a sum, and in a product with a sigmoid.

A sum is taken apart into its terms, and all of them are divided by one exp(shift), which is about
as large as the largest. The weights stay factors, so a weight of 0 keeps its slope.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from tinygraph.graph.leaves import constant
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index
from tinygraph.ops.markers import DisconnectedGrad, Marker
from tinygraph.ops.reduce import Peak, Reduce, restore_axes, sum_over
from tinygraph.ops.scalar import (
    cast,
    eq,
    exp,
    fixed_number,
    log,
    maximum,
    minimum,
    number,
    sigmoid,
    switch,
)
from tinygraph.ops.shape import (
    Rebroadcast,
    Reshape,
    lengths,
    patternbroadcast,
    shape_padleft,
)
from tinygraph.rewrite.engine import typed_like
from tinygraph.rewrite.patterns import (
    VIEWS,
    added_to_one,
    are_opposite,
    beneath_views,
    exponent_of,
    factors,
    is_number,
    product,
    taken_from_one,
    viewed,
)

_MOST_PARTS = 500  # of a sum, so that looking at each sum of a long chain takes linear time


class _Term(NamedTuple):
    """exp(exponent) with its weights, added up over the last `summed` axes."""

    exponent: Variable
    weights: tuple[tuple[Elemwise, Variable], ...] = ()  # each with `mul` or `div`
    summed: int = 0


def log_of_sum_of_exps(node: Variable) -> Variable | None:
    """log(sum(exp(a))) = m + log(sum(exp(a - m))), where m = max(a) keeps exp from overflowing."""
    terms, views = _sum_under_log(node)
    if not terms:
        return None
    shift = _as_shift(_height(terms))
    return viewed(shift, views) + log(viewed(_relative(terms, shift), views))


def log_of_sum_with_impossible_terms(node: Variable) -> Variable | None:
    """log(sum(exp(a))) = m + log(sum(exp(a - m))), where m = max(a). If every a is -inf, it is flat."""
    terms, views = _sum_under_log(node)
    if not terms:
        return None
    shift = _as_shift(_height(terms))
    # A weight that can move has a slope at 0, so it makes no term impossible.
    height = _height(list(map(_with_only_fixed_weights, terms)))
    total = _relative(terms, shift)
    impossible = viewed(eq(total, 0) & eq(DisconnectedGrad()(height), -math.inf), views)
    divisor = switch(impossible, 1, viewed(total, views))  # the slope of log divides by it
    return switch(impossible, number(-math.inf, node), viewed(shift, views) + log(divisor))


def share_of_sum_of_exps(node: Variable) -> Variable | None:
    """exp(a) / sum(exp(b)) = exp(a - m) / sum(exp(b - m)), where m = max(b) keeps exp from overflowing."""
    quotient = _over_sum_of_exps(node)
    if quotient is None:
        return None
    total, views = beneath_views(quotient[1])
    above = _terms(quotient[0], node.dtype, _inputs_within_softmax)
    below = _terms(total, node.dtype, _inputs_within_softmax)
    if not above or not below:
        return None
    shift = _as_shift(_height(below))
    shift_above = viewed(shift, views)
    if any(_stretched_axes(term, shift_above) for term in above):
        return None
    return _relative(above, shift_above) / viewed(_relative(below, shift), views)


def log_of_fraction(p: Variable) -> Variable | None:
    """log(p), if p is exp(a) over a sum of exps."""
    quotient = _over_sum_of_exps(p)
    if quotient is None:
        return None
    power, views = beneath_views(quotient[0])
    a = exponent_of(power)
    return None if a is None else typed_like(viewed(a, views) - log(quotient[1]), p)


def _over_sum_of_exps(node: Variable) -> Sequence[Variable] | None:
    """(a, total), if the node is a / total or a * (1 / total), and total is a sum of exps."""
    if node.op is scalar.div and _is_share(*node.inputs):
        return node.inputs
    if node.op is scalar.mul:
        for a, other in (node.inputs, node.inputs[::-1]):
            x, views = beneath_views(other)
            inverts = x.op is scalar.inv or x.op is scalar.div and is_number(x.inputs[0], 1)
            if inverts and x.ndim == x.inputs[-1].ndim and _is_share(a, x.inputs[-1]):
                return a, viewed(x.inputs[-1], views)
    return None


def _is_share(part: Variable, total: Variable) -> bool:
    """Most quotients have no exp above the line, which is quick to see."""
    top, _ = beneath_views(part)
    if isinstance(top.op, Reduce):  # as in a mean that is weighted by a softmax
        top = top.inputs[0]
    return _is_weighted_exp(top) and _is_normaliser(total)


def _is_normaliser(total: Variable) -> bool:
    """Whether `total` is a sum of nothing but exps, with or without weights, and fixed numbers."""
    top, _ = beneath_views(total)
    if not _adds_up(top):
        return False
    waiting, seen = [top], set()
    while waiting:
        x, _ = beneath_views(waiting.pop())
        if x in seen:
            continue
        seen.add(x)
        if len(seen) > _MOST_PARTS:
            return False
        if _adds_up(x):
            waiting += x.inputs
        elif not _is_weighted_exp(x) and fixed_number(x) is None:
            return False
    return any(map(_is_weighted_exp, seen))


def _adds_up(x: Variable) -> bool:
    return x.op is scalar.add or isinstance(x.op, Reduce) and x.op.kind == "sum"


def _is_weighted_exp(x: Variable) -> bool:
    above, _ = factors(beneath_views(x)[0])
    return any(beneath_views(factor)[0].op is exp for factor in above)


def _inputs_within_softmax(node: Variable) -> Sequence[Variable]:
    """As `_linear_inputs`, but not into a weight, which may be a long history of earlier softmaxes."""
    if node.op is not scalar.mul:
        return _linear_inputs(node)
    for kind in (exp, scalar.mul):
        if found := [x for x in node.inputs if beneath_views(x)[0].op is kind]:
            return found
    return ()


def _linear_inputs(node: Variable) -> Sequence[Variable]:
    """The inputs in which `node` is linear."""
    if node.op in (scalar.add, scalar.mul):
        return node.inputs
    if _adds_up(node) or node.op is scalar.div or isinstance(node.op, VIEWS):
        return node.inputs[:1] if is_float(node.dtype) else ()
    return ()


def _sum_under_log(node: Variable) -> tuple[list[_Term], list[Variable]]:
    """Its terms, and the views between it and the log. It may be written with +, sum or mean."""
    if node.op is not log:
        return [], []
    total, views = beneath_views(node.inputs[0])
    terms = _terms(total, node.dtype, _linear_inputs)
    return terms if len(terms) > 1 or any(term.summed for term in terms) else [], views


# Taking a sum apart


def _terms(
    total: Variable, dtype: str, inputs_of: Callable[[Variable], Sequence[Variable]]
) -> list[_Term]:
    """The terms that add up to `total`. There are none if no exp can overflow, or too many can."""
    terms: dict[Variable, list[_Term]] = {}
    for node in toposort([total], inputs_of):
        if node.op is exp and not _is_shifted(node.inputs[0]):
            terms[node] = [_Term(cast(node.inputs[0], dtype))]
        elif any(x in terms for x in inputs_of(node)):
            terms[node] = _combined(node, terms, dtype)
            if _size(terms[node]) > _MOST_PARTS:
                return []
    return terms.get(total, [])


def _size(terms: Sequence[_Term]) -> int:
    return sum(1 + len(term.weights) + term.summed for term in terms)


def _combined(node: Variable, terms: dict[Variable, list[_Term]], dtype: str) -> list[_Term]:
    """The terms of `node`, from those of its inputs."""
    if node.op is scalar.add:
        return [term for x in node.inputs for term in terms.get(x) or _plain_terms(x, dtype)]
    if node.op not in (scalar.mul, scalar.div):
        return [_rearranged(term, node) for term in terms[node.inputs[0]]]

    x, weight = node.inputs
    if node.op is scalar.mul and x in terms and weight in terms:
        if _size(terms[x]) == _size(terms[weight]) == 1:  # exp(a) * exp(b) = exp(a + b)
            return [_Term(terms[x][0].exponent + terms[weight][0].exponent)]
        x, weight = sorted(node.inputs, key=lambda side: _size(terms[side]))
    elif x not in terms:
        x, weight = weight, x
    return [
        term._replace(weights=(*term.weights, (node.op, _padded(weight, term.summed))))
        for term in terms[x]
    ]


def _plain_terms(x: Variable, dtype: str) -> list[_Term]:
    """What is added to exps is a weight of exp(0)."""
    if is_number(x, 0):
        return []
    zero = constant(0, dtype=dtype)
    return [_Term(zero) if is_number(x, 1) else _Term(zero, ((scalar.mul, x),))]


def _rearranged(term: _Term, node: Variable) -> _Term:
    """A term of the input of `node`, which is a view or a sum, as a term of `node`."""
    op, x = node.op, node.inputs[0]
    visible = x.ndim
    summed_axes = range(visible, visible + term.summed)

    def moved(part: Variable) -> Variable:
        part = shape_padleft(part, visible + term.summed - part.ndim)
        if part.broadcastable[:visible] != x.broadcastable:
            part = Fill()(part, _padded(x, term.summed))
        if isinstance(op, Index):
            return op(part, *node.inputs[1:])
        if isinstance(op, Reshape | Rebroadcast):
            if isinstance(op, Reshape):
                sizes = lengths(node) if term.summed else node.inputs[1:]  # -1 needs elements
                part = op(part, *sizes, *lengths(part)[visible:])
            return patternbroadcast(part, node.broadcastable + part.broadcastable[node.ndim :])
        if isinstance(op, DimShuffle):
            return DimShuffle((*op.order, *summed_axes))(part)
        assert isinstance(op, Reduce)
        order = (*[axis for axis in range(visible) if axis not in op.axes], *op.axes, *summed_axes)
        return part if order == tuple(range(part.ndim)) else DimShuffle(order)(part)

    exponent = moved(term.exponent)
    weights = tuple((how, moved(w) if w.ndim else w) for how, w in term.weights)
    return _Term(exponent, weights, exponent.ndim - node.ndim)


def _padded(x: Variable, count: int) -> Variable:
    """`x` with further axes of length 1 at the end, unless it is a scalar."""
    return DimShuffle((*range(x.ndim), *["x"] * count))(x) if count and x.ndim else x


def _with_only_fixed_weights(term: _Term) -> _Term:
    def is_fixed(weight: Variable) -> bool:
        return isinstance(beneath_views(weight)[0], Constant) or not is_float(weight.dtype)

    return term._replace(weights=tuple((how, w) for how, w in term.weights if is_fixed(w)))


# Putting it together again


def _log_of_weights(term: _Term) -> Variable:
    """It is -inf where a weight is 0."""
    logs = [(how, log(abs(cast(w, term.exponent.dtype)))) for how, w in term.weights]
    return reduce(scalar.add, [x if how is scalar.mul else -x for how, x in logs])


def _height(terms: Sequence[_Term]) -> Variable:
    """The log of the size of the largest term."""
    heights = []
    for term in terms:
        height = term.exponent + _log_of_weights(term) if term.weights else term.exponent
        axes = tuple(range(height.ndim - term.summed, height.ndim))
        heights.append(Peak("max", axes, height.dtype)(height) if axes else height)
    return reduce(maximum, heights)


def _as_shift(height: Variable) -> Variable:
    """Any finite shift gives the same result, so it needs no gradient. With 0, all is as written."""
    return DisconnectedGrad()(switch(scalar.isinf(height), 0, height))


def _relative(terms: Sequence[_Term], shift: Variable) -> Variable:
    """The sum of the terms, divided by exp(shift)."""
    parts = []
    for term in terms:
        if axes := _stretched_axes(term, shift):  # add it up once, for the lowest of the shifts
            depth = switch(scalar.isnan(shift), number(-math.inf, shift), -shift)
            lowest = restore_axes(-Peak("max", axes, shift.dtype)(depth), axes)
            lowest = _as_shift(maximum(lowest, _height([term])))
            parts.append(_one_relative(term, lowest) * exp(lowest - shift))
        else:
            parts.append(_one_relative(term, shift))
    return reduce(scalar.add, parts)


def _stretched_axes(term: _Term, shift: Variable) -> tuple[int, ...]:
    """The axes along which one sum meets several shifts, as in `exp(a).sum() + exp(vector)`."""
    if not term.summed:
        return ()
    single = ((True,) * shift.ndim + term.exponent.broadcastable)[: -term.summed]
    axes = range(-shift.ndim, 0)
    return tuple(shift.ndim + k for k in axes if single[k] and not shift.broadcastable[k])


def _one_relative(term: _Term, shift: Variable) -> Variable:
    exponent = term.exponent - _padded(shift, term.summed)
    if not term.weights:
        power = exp(exponent)
    else:
        # Beside a weight of 0 the exponent has no bound, and 0 * inf is NaN. The limit changes no
        # value, and lies where the slope for that weight has long overflowed.
        limit = number(1.5 * math.log(np.finfo(exponent.dtype).max), exponent)
        vanishes = eq(_log_of_weights(term), -math.inf)
        # In w * exp(a), the exp alone may overflow. In w * exp(a / 2) * exp(a / 2) neither does.
        half = exp(minimum(exponent, switch(vanishes, limit, number(math.inf, limit))) / 2)
        power = half
        for how, weight in term.weights:
            power = how(power, weight)
        power = power * half
    return sum_over(power, tuple(range(power.ndim - term.summed, power.ndim)))


def _is_shifted(a: Variable) -> bool:
    """Whether a maximum was taken away, by the user or by the rules above."""
    if a.op is scalar.div and a.inputs[0].op is minimum:
        a = a.inputs[0].inputs[0]
    if a.op is not scalar.sub:
        return False
    shift = a.inputs[1]
    while isinstance(shift.op, (*VIEWS, Marker)):
        shift = shift.inputs[0]
    if shift.op is switch:
        return shift.inputs[0].op is scalar.isinf
    return isinstance(shift.op, Reduce) and shift.op.kind == "max"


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
