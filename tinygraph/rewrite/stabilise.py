"""Textbook formulas that overflow or round to log(0), and equal ones that do not.

The backward sweep differentiates the stable formula in place of the written one, so gradients stay
finite too.
"""

import math

from tinygraph.graph.op import Pick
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
    fixed_number,
    is_cast,
    log,
    log1p,
    number,
    sigmoid,
    softplus,
)
from tinygraph.ops.shape import Join, Rebroadcast, Reshape
from tinygraph.rewrite.engine import typed_like
from tinygraph.rewrite.exponentials import exp_times_sigmoid, log_of_sum_of_exps
from tinygraph.rewrite.patterns import (
    added_to_one,
    are_alike,
    exponent_of,
    factors,
    is_number,
    negated,
    product,
    taken_from_one,
)

_VIEWS = (DimShuffle, Rebroadcast, Reshape, Index)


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


def _beneath(p: Variable, complement: bool) -> list[tuple[Variable, bool]]:
    """The nodes whose elements `p` only rearranges, or takes from 1."""
    if (rest := taken_from_one(p)) is not None:
        return [(rest, not complement)]
    if isinstance(p.op, Join):
        return [(part, complement) for part in p.inputs]
    if isinstance(p.op, _VIEWS) or is_cast(p.op) and is_float(p.dtype):
        return [(p.inputs[0], complement)]
    if isinstance(p.op, Pick) and (row := p.inputs[0].op.row_behind(p.op.position)) is not None:
        return [(row, complement)]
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
        elif isinstance(p.op, Pick):  # let the loop stack the logarithms
            loop = p.inputs[0]
            found[key] = loop.op.stack_of(found[beneath[0]], *loop.inputs)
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


def _root(x: Variable) -> tuple[Variable, float] | None:
    """(a, p), if x is a ** p for a fixed p between 0 and 1, or a view of that."""
    views = []
    while isinstance(x.op, _VIEWS):
        views.append(x)
        x = x.inputs[0]
    exponent = 0.5 if x.op is scalar.sqrt else None
    if x.op is scalar.power and x.inputs[0].broadcastable == x.broadcastable:
        exponent = fixed_number(x.inputs[1])
    if exponent is None or not 0 < exponent < 1:
        return None
    base = cast(x.inputs[0], x.dtype)
    for view in reversed(views):
        base = view.op(base, *view.inputs[1:])
    return base, exponent


def _raised(root: tuple[Variable, float], times: float) -> Variable | None:
    """A root to the power of `times`, if its slope at 0 is finite."""
    base, exponent = root[0], root[1] * times
    if math.isclose(exponent, 1, rel_tol=1e-6):  # a third is not exact
        return base
    return base ** number(exponent, base) if exponent > 1 else None


def power_of_root(node: Variable) -> Variable | None:
    """sqrt(a) ** 2 = a, whose slope is finite at 0, where that of the root is not."""
    if node.op in (scalar.sqr, scalar.power):
        root = _root(node.inputs[0])
        times = root and (2 if node.op is scalar.sqr else fixed_number(node.inputs[1]))
        return _raised(root, times) if root and times else None
    if node.op is scalar.mul:
        above, below = factors(node)
        for x in above:
            root = _root(x)
            others = [other for other in above if not are_alike(other, x)] if root else above
            power = root and _raised(root, len(above) - len(others))
            if power is not None:
                return product([power, *others], below, node.dtype)
    return None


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


def exp_less_one(node: Variable) -> Variable | None:
    """exp(x) - 1 = expm1(x), which keeps the digits of a tiny x."""
    if node.op is not scalar.sub or not is_number(node.inputs[1], 1):
        return None
    x = exponent_of(node.inputs[0])
    return None if x is None else scalar.expm1(x)


def marker(node: Variable) -> Variable | None:
    """A mark for the backward sweep has no effect on the value."""
    if isinstance(node.op, Pick) and isinstance(node.inputs[0].op, OwnGrad):
        return node.inputs[0].inputs[node.op.position]
    return node.inputs[0] if isinstance(node.op, Marker) else None


_FOR_BOTH = [
    log_of_probability,
    log_of_one_plus_exp,
    log_of_sum_of_exps,
    written_out_sigmoid,
    written_out_softmax,
    exp_times_sigmoid,
    labels_of_log_softmax,
]
FOR_GRADIENTS = [*_FOR_BOTH, power_of_root]
FOR_VALUES = [marker, *_FOR_BOTH, log_of_one_plus, exp_less_one]
