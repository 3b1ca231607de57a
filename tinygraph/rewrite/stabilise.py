"""Textbook formulas that overflow or round to log(0), and equal ones that do not.

The backward sweep differentiates the stable formula in place of the written one, so gradients stay
finite too.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.index import Index
from tinygraph.ops.integers import ARange
from tinygraph.ops.markers import Marker, OwnGrad
from tinygraph.ops.nnet import logsoftmax, softmax
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.scalar import (
    cast,
    exp,
    is_cast,
    log,
    log1p,
    number,
    sigmoid,
    softplus,
)
from tinygraph.ops.shape import Join
from tinygraph.rewrite.engine import typed_like
from tinygraph.rewrite.exponentials import (
    exp_times_sigmoid,
    log_of_fraction,
    log_of_sum_of_exps,
    log_of_sum_with_impossible_terms,
    share_of_sum_of_exps,
)
from tinygraph.rewrite.patterns import (
    VIEWS,
    Complement,
    added_to_one,
    are_alike,
    beneath_views,
    exponent_of,
    factors,
    is_number,
    negated,
    product,
    taken_from_one,
    viewed,
)
from tinygraph.rewrite.powers import even_power_of_abs, power_of_root
from tinygraph.rewrite.tails import distance_from_limit, log_of_tail

_Side = tuple[Variable, bool]  # (p, False) stands for p, and (p, True) for 1 - p


def _logit(p: Variable) -> Variable | None:
    """a, if p is sigmoid(a), by name or written out."""
    if p.op is sigmoid:
        return cast(p.inputs[0], p.dtype)
    if p.op not in (scalar.div, scalar.inv):
        return None
    a = exponent_of(added_to_one(p.inputs[-1]))
    if a is None:
        return None
    if p.op is scalar.inv or is_number(p.inputs[0], 1):
        return -a
    above = exponent_of(p.inputs[0])
    return a if above is not None and are_alike(above, a) else None


def _softmax_logits(p: Variable) -> Variable | None:
    """a, if p is softmax(a), by name or written out."""
    if p.op == softmax:
        return p.inputs[0]
    if p.op is not scalar.div:
        return None
    powers, column = p.inputs
    is_column = column.op == DimShuffle((0, "x")) or isinstance(column.op, Index)
    if not (is_column and p.ndim == powers.ndim == column.ndim == 2 and column.broadcastable[1]):
        return None
    total = column.inputs[0]
    if len(column.inputs) > 1 or total.op != Reduce("sum", (1,), p.dtype, "float64"):
        return None
    summed = total.inputs[0]
    sums_its_own_rows = powers.op is summed.op is exp and powers.inputs == summed.inputs
    return exponent_of(powers) if sums_its_own_rows else None


def _beneath(p: Variable, complement: bool) -> list[_Side]:
    """The nodes whose elements `p` only rearranges, or takes from 1."""
    if (rest := taken_from_one(p)) is not None:
        return [(rest, not complement)]
    if isinstance(p.op, Join):
        return [(part, complement) for part in p.inputs]
    if isinstance(p.op, VIEWS) or is_cast(p.op) and is_float(p.dtype):
        return [(p.inputs[0], complement)]
    if isinstance(p.op, Pick) and (row := p.inputs[0].op.row_behind(p.op.position)) is not None:
        return [(row, complement)]
    return []


def _log_of_sigmoid(p: Variable, complement: bool) -> Variable | None:
    """log(p) or log(1 - p), if p is a sigmoid."""
    a = _logit(p)
    return None if a is None else -softplus(a if complement else -a)


def _log_from_logits(p: Variable, complement: bool) -> Variable | None:
    """The same, if p is a sigmoid or a softmax."""
    if (logarithm := _log_of_sigmoid(p, complement)) is not None:
        return logarithm
    if not complement and (a := _softmax_logits(p)) is not None:
        return logsoftmax(a)
    return None


def _logarithm(
    top: Variable,
    of_complement: bool,
    stable_log: Callable[[Variable, bool], Variable | None] = _log_from_logits,
) -> Variable | None:
    """log(top) or log(1 - top), if `stable_log` knows that of anything beneath it."""
    logarithms: dict[_Side, Variable | None] = {}
    for side in toposort([(top, of_complement)], lambda side: _beneath(*side)):
        logarithms[side] = stable_log(*side) or _log_from_beneath(side, logarithms)
    return logarithms[top, of_complement]


def _log_from_beneath(side: _Side, logarithms: Mapping[_Side, Variable | None]) -> Variable | None:
    """The log of rearranged elements is their logs, rearranged. None if none of those is stable."""
    p, _ = side
    beneath = _beneath(*side)
    if all(logarithms[below] is None for below in beneath):
        return None
    parts = [logarithms[x, flipped] or log(1 - x if flipped else x) for x, flipped in beneath]
    if isinstance(p.op, Pick):  # let the loop stack the logarithms
        loop = p.inputs[0]
        return loop.op.stack_of(parts[0], *loop.inputs)
    if p.op in (scalar.add, scalar.sub, Complement()):  # p is 1 minus what lies beneath it
        return typed_like(parts[0], p)
    sizes_and_indices = p.inputs[len(parts) :]
    return typed_like(p.op(*parts, *sizes_and_indices), p)


def log_of_probability(node: Variable) -> Variable | None:
    """log(sigmoid(a)) = -softplus(-a), log(1 - sigmoid(a)) = -softplus(a) and log(softmax(a)) = logsoftmax(a)."""
    if node.op is log:
        return _logarithm(node.inputs[0], False)
    if node.op is log1p and (p := negated(node.inputs[0])) is not None:
        return _logarithm(p, True)
    return None


def log_of_product_of_probabilities(node: Variable) -> Variable | None:
    """log(b * sigmoid(a)) = log(b) - softplus(-a), and so for 1 - sigmoid(a) and for a divisor."""
    if node.op is not log or node.inputs[0].op not in (scalar.mul, scalar.div):
        return None
    above, below = factors(node.inputs[0])
    if any(x.dtype != node.dtype and x.op is not None for x in above + below):
        return None  # a narrower factor would get its gradient in the wider dtype
    added, multipliers = _logs_of_sigmoids(above)
    taken, divisors = _logs_of_sigmoids(below)
    if not added and not taken:
        return None
    # Two of the other factors may both be negative, so they stay together.
    total = log(product(multipliers or [number(1, node)], divisors, node.dtype))
    return reduce(scalar.sub, taken, reduce(scalar.add, added, total))


def _logs_of_sigmoids(values: Sequence[Variable]) -> tuple[list[Variable], list[Variable]]:
    """The logs of those that are sigmoid(a) or 1 - sigmoid(a), and the other values themselves."""
    logs, others = [], []
    for value in values:
        p, views = beneath_views(value)
        rest = taken_from_one(p)
        logarithm = _log_of_sigmoid(p, False) if rest is None else _log_of_sigmoid(rest, True)
        if logarithm is None:
            others.append(value)
        else:
            logs.append(viewed(typed_like(logarithm, p), views))
    return logs, others


def log_of_any_softmax(node: Variable) -> Variable | None:
    """log(exp(a) / sum(exp(b))) = a - log(sum(exp(b))), which stays finite where the quotient rounds to 0."""
    if node.op is not log:
        return None
    return _logarithm(
        node.inputs[0], False, lambda p, flipped: None if flipped else log_of_fraction(p)
    )


def log_of_one_plus_exp(node: Variable) -> Variable | None:
    """log(1 + exp(a)) = softplus(a), which stays finite where exp(a) overflows."""
    if node.op in (log, log1p):
        a = exponent_of(node.inputs[0] if node.op is log1p else added_to_one(node.inputs[0]))
        return None if a is None else softplus(a)
    return None


def written_out_sigmoid(node: Variable) -> Variable | None:
    """1 / (1 + exp(-a)) = sigmoid(a), whose slope stays finite where exp(-a) overflows."""
    if node.op is sigmoid:
        return None
    a = _logit(node)
    return None if a is None else sigmoid(a)


def written_out_softmax(node: Variable) -> Variable | None:
    """exp(a) / sum(exp(a)) = softmax(a) along rows, in which exp cannot overflow."""
    if node.op == softmax:
        return None
    a = _softmax_logits(node)
    return None if a is None else softmax(a)


def labels_of_log_softmax(node: Variable) -> Variable | None:
    """In log(softmax(a))[arange(n), y], y holds classes, so a negative one is an error and not a count from the end."""
    if node.op == Index(("array", "array")) and isinstance(node.inputs[1].op, ARange):
        table = node.inputs[0]
        if table.op == logsoftmax or table.op is log and table.inputs[0].op == softmax:
            return Index(("array", "label"))(*node.inputs)
    return None


def log_of_one_plus(node: Variable) -> Variable | None:
    """log(1 + x) = log1p(x) and log(1 - x) = log1p(-x), which keep the digits of a tiny x."""
    if node.op is not log:
        return None
    added, taken = added_to_one(node.inputs[0]), taken_from_one(node.inputs[0])
    if added is not None and is_float(added.dtype):
        return log1p(cast(added, node.dtype))
    if taken is not None and is_float(taken.dtype):
        return log1p(-cast(taken, node.dtype))
    return None


def marker(node: Variable) -> Variable | None:
    """A mark for the backward sweep has no effect on the value."""
    if isinstance(node.op, Pick) and isinstance(node.inputs[0].op, OwnGrad):
        return node.inputs[0].inputs[node.op.position]
    return node.inputs[0] if isinstance(node.op, Marker) else None


_OF_TEXTBOOKS = [
    log_of_probability,
    log_of_one_plus_exp,
    written_out_sigmoid,
    written_out_softmax,
    exp_times_sigmoid,
    labels_of_log_softmax,
]
_FOR_BOTH = [
    *_OF_TEXTBOOKS,
    log_of_tail,
    log_of_product_of_probabilities,
    log_of_any_softmax,
    share_of_sum_of_exps,
]
FOR_VALUES = [marker, *_FOR_BOTH, log_of_sum_of_exps, log_of_one_plus, distance_from_limit]
FOR_GRADIENTS = [*_FOR_BOTH, log_of_sum_with_impossible_terms, power_of_root, even_power_of_abs]
# A printed derivation follows only these. The others would bury the steps that a textbook shows.
FOR_DERIVATIONS = [*_OF_TEXTBOOKS, log_of_sum_of_exps, power_of_root]
