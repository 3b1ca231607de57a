"""Whether a student's formula is the gradient. The two are compared in numbers, at many points."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tinygraph.autodiff.grad import listed
from tinygraph.explain.checking import Check
from tinygraph.explain.findings import called
from tinygraph.explain.parsing import parse_answers, parse_labelled
from tinygraph.explain.points import MOST_SHOWN, Points, is_real
from tinygraph.explain.values import Given, Values, as_run, bound, evaluate, without_test_values
from tinygraph.gradient import Variables, grad
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.linalg import dot
from tinygraph.printing.formulas import Names, brief, is_given

Answer = str | TensorLike | Sequence[str | TensorLike]

_ENOUGH = 32  # points at which the gradient exists
_MOST_TRANSPOSES = 24  # that are tried for a hint
_PLAIN_FRACTION = 10_000  # numerator times denominator; a longer one may fit by chance


class _Sample(NamedTuple):
    """The true gradient at one point."""

    point: Given
    nudged: Given  # the same, but for its last digits
    gradient: np.ndarray
    noise: np.ndarray  # how far rounding may have moved the gradient


def check_formula(
    cost: Variable,
    wrt: Variables,
    answer: Answer,
    values: Values | None = None,
) -> Check:
    """Whether `answer` is the gradient of `cost` for `wrt`. The result is true if it is.

    An answer is a graph, or text as the command reads it, in the names of the cost. Several
    variables take a list of answers, or one text with commas. `values` give the first point and
    the shapes; the other points are random, and the same in every run.

    >>> x = T.dscalar("x")
    >>> tinygraph.explain.check_formula(T.cos(x), x, "sin(x)", {x: 1})
    dx is wrong. At x=1 the gradient is -0.841471, and yours is 0.841471.
    Hint: yours has the wrong sign.
    """
    if not isinstance(cost, Variable):
        raise TypeError(f"the cost must be a symbolic variable, not {cost!r:.60}")
    wrt = listed(wrt)
    names = Names(toposort([cost, *wrt]))
    with without_test_values():
        tensors = {name: x for x, name in names.items() if isinstance(x.type, TensorType)}
        if isinstance(answer, str):
            answer = parse_labelled(answer, [names.get(x, called(x)) for x in wrt])
        answers = _graphs(answer, tensors)
        if len(answers) != len(wrt):
            raise ValueError(
                f"give one formula for each of {', '.join(map(called, wrt))}, with commas between "
                "them, or differentiate for fewer variables"
            )
        given = bound([cost, *wrt], values)
        points = Points([cost, *wrt], given)
        for leaf in toposort(answers):
            if is_given(leaf) and leaf not in names and type(leaf) is Variable:
                raise ValueError(f"the answer has {leaf}, which is not a variable of the cost")
        faults = {}
        for x, mine in zip(wrt, answers):
            gradient = grad(cost, x, disconnected_inputs="ignore")
            faults[x] = _Marker(_samples(cost, gradient, points), points, names).fault_of(mine)
            if not faults[x] and not points.is_complete:
                # A made-up length may be lucky too: 2*x/3 is 2*x/len(x) for three elements.
                others = Points([cost, *wrt], given, larger=2)
                with suppress(ValueError, IndexError):  # the cost takes only the first sizes
                    samples = _samples(cost, gradient, others)
                    faults[x] = _Marker(samples, others, names).fault_of(mine)

    lines = []
    for x, fault in faults.items():
        verdict = f"wrong. {fault}" if fault else "right."
        lines.append(f"d{names.get(x) or called(x)} is {verdict}")
    wrong = [x for x, fault in faults.items() if fault]
    return Check("\n".join(lines), wrong, not wrong)


def _graphs(answer: Answer, variables: Mapping[str, Variable]) -> list[Variable]:
    graphs = []
    for one in answer if isinstance(answer, list | tuple) else [answer]:
        graphs += parse_answers(one, variables) if isinstance(one, str) else [as_variable(one)]
    return graphs


def _samples(cost: Variable, gradient: Variable, points: Points) -> list[_Sample]:
    """Only points at which the cost and its gradient are finite, and which are no kinks, say anything."""
    graphs, samples, failure = as_run([cost, gradient]), [], None
    for point in points.everywhere():
        nudged = points.nudged(point)
        try:
            (value, slope), (_, other) = evaluate(graphs, point), evaluate(graphs, nudged)
            _, opposite = evaluate(graphs, points.opposite(nudged, point))
        except (ValueError, IndexError) as error:  # such as a matrix without an inverse
            failure = failure or error
            continue
        beside = np.array([other, opposite])
        is_finite = np.isfinite(value) and np.isfinite(slope).all() and np.isfinite(beside).all()
        if is_finite and np.allclose(slope, beside, rtol=0.01, atol=1e-4):  # or else it is a kink
            noise = abs(other - slope) + 100 * points.precision * min(abs(value), 1)
            samples.append(_Sample(point, nudged, slope, noise))
        if len(samples) == _ENOUGH:
            break
    if not samples:
        raise failure or ValueError(
            "the gradient is not finite at any point that was tried; give values at which it is"
        )
    return samples


class _Marker:
    """Compares formulas with one gradient."""

    def __init__(self, samples: Sequence[_Sample], points: Points, names: Names) -> None:
        self.samples, self.points, self.names = samples, points, names
        self.tolerance = 10 * math.sqrt(points.precision)
        # Far out, 1 - tanh(x)**2 has no digits left. So errors are also measured against this.
        self.typical = np.median([abs(sample.gradient).max(initial=0) for sample in samples])

    def fault_of(self, mine: Variable) -> str:
        """What is wrong with it. Nothing, if it is the gradient."""
        difference = self._difference(mine)
        if difference is None:
            return ""
        hint = next(self._hints(mine), None)
        return f"{difference}\nHint: {hint}." if hint else difference

    def _difference(self, mine: Variable) -> str | None:
        """The first point at which it is not the gradient, in words."""
        graphs, overflows = as_run([mine]), []
        for sample in self.samples:
            try:
                (value,), (other,) = evaluate(graphs, sample.point), evaluate(graphs, sample.nudged)
            except (ValueError, IndexError) as error:
                cause = str(error).partition("\n")[0]
                return f"At {self._place(sample)} yours cannot be computed: {cause}."
            value, other = value.astype("float64"), other.astype("float64")
            if value.ndim and value.shape not in [
                sample.gradient.shape,
                (1, *sample.gradient.shape),
            ]:
                return (
                    f"At {self._place(sample)} the gradient has the shape {sample.gradient.shape}, "
                    f"and yours has {value.shape}."
                )
            if not np.isfinite([value, other]).all():
                if not _meets_infinity(graphs, sample.point):
                    return self._comparison(sample, value)
                overflows.append(self._comparison(sample, value))
                continue
            allowed = self.tolerance * (abs(sample.gradient) + self.typical / 100)
            allowed = allowed + 10 * (sample.noise + abs(other - value))
            if (abs(value - sample.gradient) > allowed).any():
                return self._comparison(sample, value)
        # A right formula may overflow far out, or divide by 0 at a point, but not everywhere.
        return overflows[0] if len(overflows) == len(self.samples) else None

    def _comparison(self, sample: _Sample, value: np.ndarray) -> str:
        truth, mine = _numbers(sample.gradient), _numbers(value)
        return f"At {self._place(sample)} the gradient is {truth}, and yours is {mine}."

    def _place(self, sample: _Sample) -> str:
        values = [f"{self.names[x]}={_numbers(value)}" for x, value in sample.point.items()]
        return ", ".join(values) or "every point"

    def _hints(self, mine: Variable) -> Iterator[str]:
        """Each small change that would make it right."""
        if hint := self._hint_on_factor(mine):
            yield f"yours {hint}"
        if mine.ndim == 2 and self._difference(mine.T) is None:
            yield "yours is the transpose of the gradient"
        if mine.ndim == 2 and (hint := self._hint_on_factor(mine.T)):
            yield f"yours is transposed, and {hint}"
        for matrix, user, changed in _with_one_transpose(mine):
            if self._difference(changed) is None:
                yield f"transpose {called(matrix)} in {brief(user)}"
        if self.samples[0].gradient.ndim == 2 and mine.ndim == 0:
            if any(node.op == dot and node.ndim == 0 for node in toposort([mine])):
                yield "for vectors, a @ b.T is one number; the matrix is outer(a, b)"

    def _hint_on_factor(self, mine: Variable) -> str | None:
        factor = self._factor(mine)
        if factor is None or self._difference(mine * factor) is not None:
            return None
        if math.isclose(factor, -1, rel_tol=self.tolerance):
            return "has the wrong sign"
        fraction = Fraction(factor).limit_denominator(1000)
        is_plain = abs(fraction.numerator) * fraction.denominator <= _PLAIN_FRACTION
        is_exact = is_plain and math.isclose(fraction, factor, rel_tol=self.tolerance)
        hint = f"is off by a factor: multiply it by {fraction if is_exact else f'{factor:.6g}'}"
        for x, value in self.samples[0].point.items():
            for axis, length in enumerate(value.shape):
                if length > 2 and is_exact and fraction.denominator == length:
                    return f"{hint} (here {self.names[x]}.shape[{axis}] is {length})"
        return hint

    def _factor(self, mine: Variable) -> float | None:
        """The number by which it would have to be multiplied, at most of the points."""
        graphs, ratios = as_run([mine]), []
        for sample in self.samples:
            try:
                value = evaluate(graphs, sample.point)[0]
                with np.errstate(all="ignore"):
                    ratios += list(np.ravel(sample.gradient / value))
            except (ValueError, IndexError):
                return None
        usable = [ratio for ratio in ratios if np.isfinite(ratio) and ratio]
        return float(np.median(usable)) if usable else None


def _meets_infinity(graphs: Sequence[Variable], point: Given) -> bool:
    nodes = [node for node in toposort(graphs) if is_real(node)]
    return any(np.isinf(value).any() for value in evaluate(nodes, point))


def _with_one_transpose(root: Variable) -> Iterator[tuple[Variable, Variable, Variable]]:
    """For each use of a matrix: the matrix, its user, and the formula with it transposed there."""
    uses = [(node, place) for node in toposort([root]) for place in range(len(node.inputs))]
    of_matrices = [(node, place) for node, place in uses if is_real(node.inputs[place], ndim=2)]
    for node, place in of_matrices[:_MOST_TRANSPOSES]:
        inputs = list(node.inputs)
        matrix = inputs[place]
        if not any(matrix.broadcastable):
            inputs[place] = matrix.T
            yield matrix, node, substitute([root], {node: node.with_inputs(inputs)})[0]


def _numbers(value: np.ndarray) -> str:
    """As the command's --at takes them."""
    digits = {"float_kind": lambda number: f"{number + 0:.6g}"}
    with np.printoptions(threshold=MOST_SHOWN, edgeitems=2):
        text = np.array2string(value, separator=", ", formatter=digits)  # type: ignore[arg-type]
    return " ".join(text.split())
