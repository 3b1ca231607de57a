"""Whether a student's formula is the gradient. The two are compared in numbers, at many points."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from tinygraph.autodiff.grad import listed
from tinygraph.explain.checking import Check
from tinygraph.explain.findings import called
from tinygraph.explain.notation.sizes import Sizes
from tinygraph.explain.parsing import parse_answers, parse_labelled
from tinygraph.explain.points import MOST_SHOWN, Points, is_real
from tinygraph.explain.rounding import rough_values
from tinygraph.explain.values import Given, Values, as_run, bound, evaluate, without_test_values
from tinygraph.gradient import Variables, grad
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import SharedVariable, TensorLike, Variable
from tinygraph.ops.linalg import dot
from tinygraph.ops.scalar import fixed_number, power
from tinygraph.ops.shape import Join
from tinygraph.printing.formulas import Names, brief, is_given

Answer = str | TensorLike | Sequence[str | TensorLike]

_MARGIN = 10  # a difference counts if it is this many times what rounding was seen to do
_HIGHEST_POWER = 8  # of a matrix, that is multiplied out for a hint
_MOST_TRANSPOSES = 24  # that are tried for a hint
_PLAIN_FRACTION = 10_000  # numerator times denominator; a longer one may fit by chance


class _Sample(NamedTuple):
    """The true gradient at one point."""

    point: Given
    gradient: np.ndarray


def check_formula(
    cost: Variable,
    wrt: Variables,
    answer: Answer,
    values: Values | None = None,
) -> Check:
    """Whether `answer` is the gradient of `cost` for `wrt`. The result is true if it is.

    An answer is a graph, or text as the command reads it, in the names of the cost. Several
    variables take a list of answers, or one text with commas. `values` give the first point and
    the first shapes; the other points are random, and the same in every run.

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
        answers = _graphs(answer, tensors, wrt)
        if len(answers) != len(wrt):
            raise ValueError(
                f"give one formula for each of {', '.join(map(called, wrt))}, with commas between "
                "them, or differentiate for fewer variables"
            )
        given = bound([cost, *wrt], values)
        for leaf in toposort(answers):
            if is_given(leaf) and leaf not in names and type(leaf) is Variable:
                raise ValueError(f"the answer has {leaf}, which is not a variable of the cost")
        faults = {x: _fault(cost, wrt, x, mine, given, names) for x, mine in zip(wrt, answers)}

    lines = []
    for x, fault in faults.items():
        verdict = f"wrong. {fault}" if fault else "right."
        lines.append(f"d{names.get(x) or called(x)} is {verdict}")
    wrong = [x for x, fault in faults.items() if fault]
    return Check("\n".join(lines), wrong, not wrong)


def _graphs(
    answer: Answer, variables: Mapping[str, Variable], wrt: Sequence[Variable]
) -> list[Variable]:
    parts = answer if isinstance(answer, list | tuple) else [answer]
    graphs = []
    for place, part in enumerate(parts):
        if isinstance(part, str):
            is_for_a_tensor = len(parts) == len(wrt) and wrt[place].ndim > 0
            graphs += parse_answers(part, variables, is_for_a_tensor)
        else:
            graphs.append(as_variable(part))
    return graphs


def _fault(
    cost: Variable, wrt: Sequence[Variable], x: Variable, mine: Variable, given: Given, names: Names
) -> str:
    """What is wrong with `mine` as the gradient for x. Nothing, if it is right."""
    gradient = grad(cost, x, disconnected_inputs="ignore")
    shape = _written_shape(mine)
    if shape and len(shape) == x.ndim and type(x) is Variable and x.op is None:
        given = {x: np.ones(shape, x.dtype)} | given
    points = Points([cost, *wrt], given)
    marker = _Marker(cost, gradient, points, points.everywhere([cost, mine]), names)
    fault = marker.fault_of(mine)
    if fault or shape:
        return fault

    # A length may be lucky too: 2*x/3 is 2*x/len(x) for three elements.
    kept = {leaf: value for leaf, value in given.items() if _keeps_its_size(leaf)}
    others = Points([cost, *wrt], kept, larger=2, avoided=points.whole_numbers())
    if others.is_complete:
        return ""
    try:
        marker = _Marker(cost, gradient, others, others.ordinary(), names)
    except (ValueError, IndexError):  # the cost takes only the first sizes
        return ""
    fault = marker.fault_of(mine)
    sizes = [f"{names[leaf]} is {value.shape}" for leaf, value in points.start.items() if leaf.ndim]
    if fault and sizes:
        fault += f"\nYours holds only at these sizes: {', '.join(sizes)}."
        fault += " If a number in it stands for a length, write len(...)."
    return fault


def _keeps_its_size(leaf: Variable) -> bool:
    return isinstance(leaf, SharedVariable) or not getattr(leaf.type, "ndim", 0)


def _written_shape(mine: Variable) -> list[int]:
    """The shape of an answer that lists its elements, and so is meant for that shape alone."""
    if not isinstance(mine.op, Join):
        return []
    numbers = [size.number for size in Sizes([mine], {}).of(mine)]
    known = [number for number in numbers if number is not None]
    return known if known == numbers else []


def _samples(cost: Variable, gradient: Variable, tried: Iterable[Given]) -> list[_Sample]:
    """Only points at which the cost and its gradient are finite say anything."""
    samples, failure = [], None
    for point in tried:
        try:
            value, slope = evaluate([cost, gradient], point)
        except (ValueError, IndexError) as error:  # such as a matrix without an inverse
            failure = failure or error
            continue
        if np.isfinite(value) and np.isfinite(slope).all():
            samples.append(_Sample(point, slope))
    if not samples:
        raise failure or ValueError(
            "the gradient is not finite at any point that was tried; give values at which it is"
        )
    return samples


class _Marker:
    """Compares formulas with one gradient, at the points that are `tried`."""

    def __init__(
        self,
        cost: Variable,
        gradient: Variable,
        points: Points,
        tried: Iterable[Given],
        names: Names,
    ) -> None:
        cost, self.gradient = as_run([cost, gradient])
        self.samples = _samples(cost, self.gradient, tried)
        self.moving, self.names = points.moving, names
        self.tolerance = 10 * math.sqrt(points.precision)
        if not any(map(self._has_digits, self.samples)):
            raise ValueError(
                "the gradient is only rounding error at each point that was tried, as that of "
                "log(det(A.T @ A)) is for a wide A; give values at which it is not"
            )

    def _has_digits(self, sample: _Sample) -> bool:
        rough = next(rough_values(self.gradient, sample.point, self.moving))
        return np.allclose(rough, sample.gradient, rtol=0.01, atol=self.tolerance)

    def fault_of(self, mine: Variable) -> str:
        """What is wrong with it. Nothing, if it is the gradient."""
        difference = self._difference(mine)
        if difference is None:
            return ""
        hint = next(self._hints(mine), None)
        return f"{difference}\nHint: {hint}." if hint else difference

    def _difference(self, mine: Variable) -> str | None:
        """The first point at which it is not the gradient, in words."""
        (graph,) = as_run([mine])
        excused = []
        for sample in self.samples:
            try:
                value = evaluate([graph], sample.point)[0].astype("float64")
            except (ValueError, IndexError) as error:
                beside = next(rough_values(graph, sample.point, self.moving))
                if np.isfinite(beside).all():  # only this very matrix has no inverse
                    excused.append(np.array(np.nan))
                    continue
                cause = str(error).partition("\n")[0]
                return f"At {self._place(sample)} yours cannot be computed: {cause}."
            if value.ndim and value.shape not in [
                sample.gradient.shape,
                (1, *sample.gradient.shape),
            ]:
                return (
                    f"At {self._place(sample)} the gradient has the shape {sample.gradient.shape}, "
                    f"and yours has {value.shape}."
                )
            if not self._agrees(graph, value, sample):
                return self._comparison(sample, value)
            if not np.allclose(value, sample.gradient, rtol=self.tolerance, atol=self.tolerance):
                excused.append(value)
        # A right formula may overflow, lose its digits or divide by 0, but not everywhere.
        if len(excused) == len(self.samples):
            return self._comparison(self.samples[0], excused[0])
        return None

    @np.errstate(all="ignore")
    def _agrees(self, mine: Variable, value: np.ndarray, sample: _Sample) -> bool:
        """Whether each element is the gradient's, or else rounding or a kink can be to blame."""
        truth = sample.gradient
        error = abs(value - truth)
        allowed = self.tolerance * abs(truth) + np.finfo(truth.dtype).tiny
        agrees = error <= allowed
        rough_truths = rough_values(self.gradient, sample.point, self.moving)
        rough_mines = rough_values(mine, sample.point, self.moving)
        while not agrees.all():
            rough_truth, rough_mine = next(rough_truths, None), next(rough_mines, None)
            if rough_truth is None or rough_mine is None:
                return False
            noise = abs(rough_truth - truth) + abs(rough_mine - value)
            is_noise = ~np.isfinite(noise) | (error <= allowed + _MARGIN * noise)
            # An infinity or a NaN is excused only if other last digits would have avoided it.
            agrees = agrees | np.where(np.isfinite(value), is_noise, np.isfinite(rough_mine))
            agrees = agrees | np.isnan(rough_truth)  # it exists at this point, but not beside it
        return True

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
        multiplied = _with_matrix_powers(mine)
        if multiplied is not mine and self._difference(multiplied) is None:
            yield "a power of a matrix is taken element by element; write A @ A for the product"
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


def _with_matrix_powers(root: Variable) -> Variable:
    """The formula with A @ A in place of A**2, and so on."""
    products = {}
    for node in toposort([root]):
        if node.op is power and node.inputs[0].ndim == 2:
            matrix, exponent = node.inputs[0], fixed_number(node.inputs[1])
            if exponent is not None and exponent in range(2, _HIGHEST_POWER + 1):
                products[node] = reduce(dot, [matrix] * int(exponent))
    return substitute([root], products)[0] if products else root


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
