"""Textbook formulas that overflow or round to log(0), and equal ones that do not.

The backward sweep differentiates the stable formula in place of the written one, so gradients stay finite too.
"""

import numpy as np

from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.index import Index
from tinygraph.ops.integers import ARange
from tinygraph.ops.markers import DisconnectedGrad, Marker
from tinygraph.ops.nnet import logsoftmax, softmax
from tinygraph.ops.reduce import Reduce, restore_axes
from tinygraph.ops.scalar import (
    cast,
    exp,
    is_cast,
    log,
    log1p,
    maximum,
    minimum,
    number,
    sigmoid,
    softplus,
)
from tinygraph.ops.shape import DimShuffle, Join, Rebroadcast, Reshape
from tinygraph.rewrite.engine import typed_like
from tinygraph.rewrite.patterns import added_to_one, is_number, negated, taken_from_one


def _exponent(x: Variable | None) -> Variable | None:
    """a, if x is exp(a)."""
    return cast(x.inputs[0], x.dtype) if x is not None and x.op is exp else None


def _logit(p: Variable) -> Variable | None:
    """a, if p is sigmoid(a), by name or written out."""
    if p.op is sigmoid:
        return cast(p.inputs[0], p.dtype)
    if (
        p.op in (scalar.div, scalar.inv)
        and (a := _exponent(added_to_one(p.inputs[-1]))) is not None
    ):
        if p.op is scalar.inv or is_number(p.inputs[0], 1):
            return -a
        if _exponent(p.inputs[0]) is a:
            return a
    return None


def _softmax_logits(p: Variable) -> Variable | None:
    """a, if p is softmax(a), by name or written out."""
    if p.op == softmax:
        return p.inputs[0]
    match p:
        case Variable(
            scalar.div, [powers, Variable(DimShuffle((0, "x")) | Index(), [total]) as column]
        ):
            if total.op == Reduce("sum", (1,), p.dtype, "float64") and column.broadcastable[1:] == (
                True,
            ):
                a, summed = powers.inputs[:1], total.inputs[0]
                if (
                    powers.op is summed.op is exp
                    and a == summed.inputs
                    and p.ndim == powers.ndim == column.ndim == 2
                ):
                    return _exponent(powers)
    return None


def _beneath(p: Variable, complement: bool) -> list[tuple[Variable, bool]]:
    """The nodes whose elements `p` only rearranges, or takes from 1."""
    if (rest := taken_from_one(p)) is not None:
        return [(rest, not complement)]
    if isinstance(p.op, Join):
        return [(part, complement) for part in p.inputs]
    if (
        isinstance(p.op, DimShuffle | Rebroadcast | Reshape | Index)
        or is_cast(p.op)
        and is_float(p.dtype)
    ):
        return [(p.inputs[0], complement)]
    return []


def _logarithm(top: Variable, of_complement: bool) -> Variable | None:
    """log(top) or log(1 - top) from logits, if there are any beneath it."""
    found: dict[tuple[Variable, bool], Variable | None] = {}
    stack = [(top, of_complement)]
    while stack:
        p, complement = key = stack.pop()
        beneath = _beneath(p, complement)
        if unvisited := [below for below in beneath if below not in found]:
            stack += [key, *unvisited]
        elif (a := _logit(p)) is not None:
            found[key] = -softplus(a if complement else -a)
        elif not complement and (a := _softmax_logits(p)) is not None:
            found[key] = logsoftmax(a)
        elif all(found[below] is None for below in beneath):
            found[key] = None
        else:
            parts = [found[x, flipped] or log(1 - x if flipped else x) for x, flipped in beneath]
            subtracts = p.op in (scalar.add, scalar.sub)
            found[key] = typed_like(
                parts[0] if subtracts else p.op(*parts, *p.inputs[len(parts) :]), p
            )
    return found[top, of_complement]


def log_of_probability(node: Variable) -> Variable | None:
    """log(sigmoid(a)) = -softplus(-a), log(1 - sigmoid(a)) = -softplus(a) and log(softmax(a)) = logsoftmax(a)."""
    if node.op is log:
        return _logarithm(node.inputs[0], False)
    if node.op is log1p and (p := negated(node.inputs[0])) is not None:
        return _logarithm(p, True)
    return None


def log_of_one_plus_exp(node: Variable) -> Variable | None:
    """log(1 + exp(a)) = softplus(a), which stays finite where exp(a) overflows."""
    if node.op in (log, log1p):
        a = _exponent(node.inputs[0] if node.op is log1p else added_to_one(node.inputs[0]))
        return None if a is None else softplus(a)
    return None


def written_out_sigmoid(node: Variable) -> Variable | None:
    """1 / (1 + exp(-a)) = sigmoid(a), whose slope stays finite where exp(-a) overflows."""
    return sigmoid(a) if node.op is not sigmoid and (a := _logit(node)) is not None else None


def written_out_softmax(node: Variable) -> Variable | None:
    """exp(a) / sum(exp(a)) = softmax(a) along rows, in which exp cannot overflow."""
    return softmax(a) if node.op != softmax and (a := _softmax_logits(node)) is not None else None


def _shift(largest: Variable) -> Variable:
    """Any finite number gives the same result, so it needs no gradient."""
    bound = number(float(np.finfo(largest.dtype).max), largest)
    return DisconnectedGrad()(minimum(maximum(largest, -bound), bound))


def _is_shifted(a: Variable) -> bool:
    """Whether a maximum was taken away, by the user or by the rule below."""
    shift = a.inputs[1] if a.op is scalar.sub else a
    while isinstance(shift.op, DimShuffle | Index | Marker):
        shift = shift.inputs[0]
    return a.op is scalar.sub and (
        shift.op is minimum or isinstance(shift.op, Reduce) and shift.op.kind == "max"
    )


def log_of_sum_of_exps(node: Variable) -> Variable | None:
    """log(sum(exp(a))) = m + log(sum(exp(a - m))), where m = max(a) keeps exp from overflowing."""
    if node.op is not log:
        return None
    view = node.inputs[0]
    total = view.inputs[0] if isinstance(view.op, DimShuffle) else view
    a, b = (
        (_exponent(x) for x in (total.inputs[0], total.inputs[-1]))
        if total.inputs
        else (None, None)
    )
    if a is None or b is None or _is_shifted(a):
        return None
    if isinstance(total.op, Reduce) and total.op.kind == "sum":
        m = _shift(Reduce("max", total.op.axes, a.dtype)(a))
        result = m + log(total.op(exp(a - restore_axes(m, total.op.axes))))
    elif total.op is scalar.add:
        m = _shift(maximum(a, b))
        result = m + log(exp(a - m) + exp(b - m))
    else:
        return None
    return result if view is total else view.op(result)


def labels_of_log_softmax(node: Variable) -> Variable | None:
    """In log(softmax(a))[arange(n), y], y holds classes, so a negative one is an error and not a count from the end."""
    if node.op == Index(("array", "array")) and isinstance(node.inputs[1].op, ARange):
        table = node.inputs[0]
        if table.op == logsoftmax or table.op is log and table.inputs[0].op == softmax:
            return Index(("array", "label"))(*node.inputs)
    return None


def log_of_one_plus(node: Variable) -> Variable | None:
    """log(1 + x) = log1p(x) and log(1 - x) = log1p(-x), which keep the digits of a tiny x."""
    if node.op is log and (x := added_to_one(node.inputs[0])) is not None and is_float(x.dtype):
        return log1p(cast(x, node.dtype))
    if node.op is log and (x := taken_from_one(node.inputs[0])) is not None and is_float(x.dtype):
        return log1p(-cast(x, node.dtype))
    return None


def exp_less_one(node: Variable) -> Variable | None:
    """exp(x) - 1 = expm1(x), which keeps the digits of a tiny x."""
    if (
        node.op is scalar.sub
        and is_number(node.inputs[1], 1)
        and (x := _exponent(node.inputs[0])) is not None
    ):
        return scalar.expm1(x)
    return None


def marker(node: Variable) -> Variable | None:
    """A mark for the backward sweep has no effect on the value."""
    return node.inputs[0] if isinstance(node.op, Marker) else None


FOR_GRADIENTS = [
    log_of_probability,
    log_of_one_plus_exp,
    log_of_sum_of_exps,
    written_out_sigmoid,
    written_out_softmax,
    labels_of_log_softmax,
]
FOR_VALUES = [marker, *FOR_GRADIENTS, log_of_one_plus, exp_less_one]
