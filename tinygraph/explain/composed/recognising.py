"""Formulas that are a known function, written out. The sweep then uses that function's one rule.

These rules work on folded graphs. Each one's name is printed as the reason for its step.
"""

from typing import NamedTuple

from tinygraph.explain.composed.folding import Called, loss_from_logits
from tinygraph.explain.composed.rules import NORMALISED, reduced_axes
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle
from tinygraph.ops.index import Index, Slice
from tinygraph.ops.reduce import Reduce
from tinygraph.rewrite.patterns import are_alike, factors, is_number, product
from tinygraph.rewrite.stabilise import FOR_DERIVATIONS

# Of a vector. Those of ops/nnet.py are for the rows of a matrix.
SOFTMAX, LOGSOFTMAX = Called("softmax", ("x",)), Called("logsoftmax", ("x",))


def written_out_softmax(node: Variable) -> Variable | None:
    """exp(a) / sum(exp(a)) = softmax(a) for a vector a, also if other factors stand beside it."""
    if node.op not in (scalar.div, scalar.mul) or node.ndim > 1:
        return None
    above, below = factors(node)
    for divisor in below:
        total = divisor.inputs[0] if _only_adds_axes(divisor) else divisor
        if not (_is_reduction(total, "sum") and total.inputs[0].ndim == 1):
            continue
        for factor in above:
            if (share := _share(factor, total.inputs[0])) is not None:
                above.remove(factor)
                below.remove(divisor)
                return _product([*above, share], below)
    return None


def _share(part: Variable, powers: Variable) -> Variable | None:
    """part / sum(powers), if those are exp(a), and the part is exp(a), exp(a)[k] or exp(a[k])."""
    if powers.op is not scalar.exp:
        return None
    (logits,) = powers.inputs
    if are_alike(part, powers):
        return SOFTMAX(_unshifted(logits))
    chosen, whole = (part.inputs[0], logits) if part.op is scalar.exp else (part, powers)
    if isinstance(chosen.op, Index) and are_alike(chosen.inputs[0], whole):
        return chosen.op(SOFTMAX(_unshifted(logits)), *chosen.inputs[1:])
    return None


def _is_reduction(node: Variable, kind: str) -> bool:
    return isinstance(node.op, Reduce) and node.op.kind == kind


def _unshifted(logits: Variable) -> Variable:
    """z, for z - max(z). A softmax is the same for both."""
    is_shifted = logits.op is scalar.sub and _is_reduction(logits.inputs[1], "max")
    return logits.inputs[0] if is_shifted and logits.inputs[1].ndim == 0 else logits


def _product(above: list[Variable], below: list[Variable]) -> Variable:
    above = [x for x in above if not is_number(x, 1)]
    return product(above, below, above[-1].dtype)


def log_of_softmax(node: Variable) -> Variable | None:
    """log(softmax(a)) = logsoftmax(a) for a vector a, and so for some of its elements."""
    if node.op is not scalar.log:
        return None
    chosen = written_out_softmax(node.inputs[0]) or node.inputs[0]
    p = chosen.inputs[0] if isinstance(chosen.op, Index) else chosen
    form = written_out_softmax(p) or p
    if form.op != SOFTMAX:
        return None
    logarithms = LOGSOFTMAX(*form.inputs)
    return logarithms if chosen is p else chosen.op(logarithms, *chosen.inputs[1:])


class _Centred(NamedTuple):
    """Tells of x - mean(x, axes), or of the mean of its square."""

    x: Variable
    axes: tuple[int, ...]

    def matches(self, other: "_Centred | None") -> bool:
        return other is not None and self.axes == other.axes and are_alike(self.x, other.x)


def _statistic(node: Variable, name: str) -> _Centred | None:
    """x and the axes, if the node is name(x, axes), laid out so that it broadcasts against x."""
    call = node.inputs[0] if _only_adds_axes(node) else node
    if not (isinstance(call.op, Called) and call.op.name == name):
        return None
    settings, x = dict(call.op.settings), call.inputs[0]
    if settings.keys() - {"axis", "keepdims"} or not 0 < x.ndim >= node.ndim:
        return None
    axes = reduced_axes(x, settings.get("axis"))
    pattern = (True,) * (x.ndim - node.ndim) + node.broadcastable
    expected = tuple(axis in axes or single for axis, single in enumerate(x.broadcastable))
    return _Centred(x, axes) if pattern == expected else None


def _only_adds_axes(node: Variable) -> bool:
    if isinstance(node.op, DimShuffle):
        return [axis for axis in node.op.order if axis != "x"] == list(range(node.inputs[0].ndim))
    return isinstance(node.op, Index) and set(node.op.form) <= {None, Slice(False, False, False)}


def _centred(node: Variable) -> _Centred | None:
    """For x - mean(x)."""
    found = _statistic(node.inputs[1], "mean") if node.op is scalar.sub else None
    return found if found and are_alike(found.x, node.inputs[0]) else None


def _variance(node: Variable) -> _Centred | None:
    """For var(x), or mean((x - mean(x))**2)."""
    mean = _statistic(node, "mean")
    if mean is None:
        return _statistic(node, "var")
    if not (mean.x.op is scalar.sqr or _is_power(mean.x, 2)):
        return None
    found = _centred(mean.x.inputs[0])
    return found if found and found.axes == mean.axes else None


def _is_power(node: Variable, exponent: float) -> bool:
    return node.op is scalar.power and scalar.fixed_number(node.inputs[1]) == exponent


def _epsilons(radicand: Variable, centred: _Centred) -> list[Variable] | None:
    """[epsilon] for var(x) + epsilon, [] for var(x), and None for anything else."""
    if radicand.op is scalar.add:
        for variance, epsilon in radicand.inputs, radicand.inputs[::-1]:
            if epsilon.ndim == 0 and centred.matches(_variance(variance)):
                return [epsilon]
    return [] if centred.matches(_variance(radicand)) else None


def _epsilons_in(factor: Variable, divides: bool, centred: _Centred) -> list[Variable] | None:
    """As `_epsilons`, if to multiply or divide by this factor is to divide by the deviation of x."""
    if divides and centred.matches(_statistic(factor, "std")):
        return []
    is_root = _is_power(factor, 0.5 if divides else -0.5) or divides and factor.op is scalar.sqrt
    return _epsilons(factor.inputs[0], centred) if is_root else None


def written_out_normalisation(node: Variable) -> Variable | None:
    """(x - mean(x)) / sqrt(var(x) + epsilon) = normalise(x, epsilon), as in layer normalisation."""
    if node.op not in (scalar.div, scalar.mul) or not node.ndim or node.name == NORMALISED:
        return None
    above, below = factors(node)
    for difference in above:
        centred = _centred(difference)
        if centred is None:
            continue
        for side in below, above:
            for factor in side:
                epsilons = _epsilons_in(factor, side is below, centred)
                if epsilons is not None:
                    above.remove(difference)
                    side.remove(factor)
                    return _product([*above, _normalised(centred, epsilons)], below)
    return None


def _normalised(centred: _Centred, epsilons: list[Variable]) -> Variable:
    x, axes = centred
    settings = () if len(axes) == x.ndim else (("axis", axes if axes[1:] else axes[0]),)
    operands = ("x", "epsilon") if epsilons else ("x",)
    return Called("normalise", operands, settings)(x, *epsilons)


WRITTEN_OUT = [written_out_softmax, written_out_normalisation]
STABLE_FORMS = [*FOR_DERIVATIONS, loss_from_logits, log_of_softmax, *WRITTEN_OUT]
