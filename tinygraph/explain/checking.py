"""Finite differences, for a whole gradient and each rule in it; and ops of one's own to try."""

import dataclasses
import inspect
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from tinygraph.autodiff.backward import sweep
from tinygraph.autodiff.grad import listed, seeds_of
from tinygraph.explain.findings import Finding, called, located, spelled
from tinygraph.explain.notation.wording import rule_of
from tinygraph.explain.points import Points, is_real
from tinygraph.explain.values import Given, Values, as_run, bound, evaluate, values_of
from tinygraph.gradient import Lop, Variables
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, TupleType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.elemwise import Elemwise, floating
from tinygraph.ops.markers import Bypass, Marker
from tinygraph.ops.scalar import cast, is_cast
from tinygraph.printing.drawing import summary

NUDGES = (1e-3, 1e-5, 1e-7)  # relative to each element. Agreement at any one of them is enough.
OTHER_POINTS = 2  # beside the given one, at which a wrong rule may happen to be right

Verdict = Literal["right", "wrong", "unsure"]


def define_op(name: str, value: Callable[..., Any], gradient: Callable[..., Any]) -> Elemwise:
    """An elementwise op: `value(*arrays)` in NumPy, and `gradient(g, y, *operands)` in symbols.

    g is the gradient for the result y. With several operands, `gradient` returns a list.

        cube = define_op("cube", lambda x: x**3, lambda g, y, x: g * 3 * x**2)
    """
    arity = len(inspect.signature(gradient).parameters) - 2
    if arity < 1:
        raise TypeError(
            f"the gradient of {name} takes the incoming gradient, the result and each operand: "
            "g, y, x"
        )
    kernel, rule = partial(_value, name, value, arity), partial(_gradient, name, gradient)
    return Elemwise(name, floating, kernel, rule, arity=arity)


# Pickles of a defined op name the next two functions, in this module.


def _value(name: str, value: Callable[..., Any], arity: int, *arrays: Any, out: Any = None) -> Any:
    operands = arrays[:arity]
    shape = np.broadcast_shapes(*[x.shape for x in operands])
    result = value(*operands)
    if np.shape(result) != shape:
        raise ValueError(
            f"{name} must work elementwise, but it made the shape {shape} into {np.shape(result)}"
        )
    if len(arrays) > arity:
        out = arrays[arity]
    elif out is None:
        out = np.empty(shape, operands[0].dtype)
    out[...] = result
    return out


def _gradient(
    name: str, gradient: Callable[..., Any], g: Variable, y: Variable, *operands: Variable
) -> list[Any]:
    found = gradient(g, y, *operands)
    found = list(found) if isinstance(found, list | tuple) else [found]
    if len(found) != len(operands):
        raise TypeError(
            f"the gradient of {name} must return one for each of {len(operands)} operands"
        )
    return [None if x is None else as_variable(x) for x in found]


@dataclasses.dataclass(frozen=True, repr=False)
class Check(Finding):
    """A finding that is true if nothing is wrong."""

    ok: bool = True

    def __bool__(self) -> bool:
        return self.ok


def check_grad(cost: Variable, wrt: Variables, values: Values | None = None) -> Check:
    """Compare the gradient, and each rule that went into it, with central differences in float64.

    The answer is true if all agree, at `values` and at a few points near them. Its `nodes` are those
    whose rules are wrong.
    """
    wrt = listed(wrt)
    given = bound([cost, *wrt], values)
    here = _check_at(cost, wrt, given)
    if here.is_wrong:
        return here.check
    points = Points([cost, *wrt], given)
    for _ in range(OTHER_POINTS):
        point = points.nearby()
        try:
            there = _check_at(cost, wrt, given | point)
        except (ValueError, IndexError):  # the formula is not defined there
            continue
        if there.is_wrong:
            place = " and ".join(f"{called(x)} is {summary(point[x])}" for x in points.moving)
            text = f"Nothing is wrong at the given values, but where {place}:\n{there.check.text}"
            return dataclasses.replace(there.check, text=text)
    return here.check


class _Outcome(NamedTuple):
    check: Check
    is_wrong: bool  # a check also fails where it cannot tell, as at a kink


def _check_at(cost: Variable, wrt: Sequence[Variable], given: Given) -> _Outcome:
    turns = [
        turn
        for turn in sweep(seeds_of(cost, {}), wrt)
        if turn.gradient is not None and turn.sent and not turn.stabilised
    ]
    receivers = {turn.node: {share.receiver for share in turn.sent} for turn in turns}
    known = values_of([*wrt, *(x for turn in turns for x in _maker(turn.node).inputs)], given)

    lines, faulty = [], []
    for node in receivers:
        if not is_real(node) or isinstance(node.op, Marker):
            continue
        for x, verdict, words in _judge_rule(node, receivers.get(_maker(node), ()), known):
            where = f"for {called(x)} in {spelled(node)}: {words}{located(node)}"
            if verdict == "wrong":
                faulty.append(node)
                lines.append(f"The rule of {rule_of(node)} is wrong {where}")
            elif verdict == "unsure":
                lines.append(f"The rule of {rule_of(node)} cannot be checked {where}")

    verdicts = []
    for x in wrt:
        verdict, words = "unsure", f"it is {x.dtype}"
        if is_real(x):
            verdict, words = _compare(cost, x, given | {x: known[x]})
        verdicts.append(verdict)
        finding = "cannot be checked" if verdict == "unsure" else f"is {verdict}"
        lines.append(f"The gradient for {called(x)} {finding}: {words}")
    if "wrong" in verdicts:
        for node in toposort([cost]):
            if isinstance(node.op, Marker) and not isinstance(node.op, Bypass):
                lines.append(f"{spelled(node)} changes the gradient on purpose{located(node)}")
    all_right = not faulty and all(verdict == "right" for verdict in verdicts)
    return _Outcome(Check("\n".join(lines), faulty, all_right), bool(faulty) or "wrong" in verdicts)


def _maker(node: Variable) -> Variable:
    """An op with several results is checked through each of them."""
    return node.inputs[0] if isinstance(node.op, Pick) else node


def _judge_rule(
    node: Variable, receivers: Container[Variable], known: Mapping[Variable, Any]
) -> Iterator[tuple[Variable, Verdict, str]]:
    """Try the rule of `node` alone. Yields each input among `receivers`, a verdict and figures."""
    maker = _maker(node)
    stand_ins = [x if isinstance(x, Constant) else Variable(x.type) for x in maker.inputs]
    alone = maker.with_inputs(stand_ins)
    if maker is not node:
        alone = node.with_inputs([alone])
    given = {stand_in: known[x] for stand_in, x in zip(stand_ins, maker.inputs)}
    for x, stand_in in zip(maker.inputs, stand_ins):
        if x not in receivers or not is_real(x):
            continue
        verdict, words = _compare(alone, stand_in, given)
        if verdict == "right":
            # A rule that forgets g is right when g is 1, as it is at the cost. So try another g.
            if _compare(alone, stand_in, given, incoming=-1.75)[0] == "wrong":
                verdict = "wrong"
                words = "its result must be the slope times the incoming gradient g, and is not"
        yield x, verdict, words


def _widened(
    y: Variable, given: Mapping[Variable, Any]
) -> tuple[dict[Variable, Variable], dict[Variable, Any]]:
    """A copy of each node that computes in float64, cut at `given`; and the leaves' values."""
    new, values = {}, {}
    for node in toposort([y, *given], stop=given):
        if node in given or isinstance(node, SharedVariable):
            value = given[node] if node in given else node.get_value()  # type: ignore[attr-defined]
            kind = TensorType("float64", node.broadcastable) if is_real(node) else node.type
            new[node] = Variable(kind, name=node.name)
            values[new[node]] = value.astype("float64") if is_real(node) else value
        elif isinstance(node.type, TupleType):  # a loop's body keeps its dtypes
            inputs = [cast(new[x], x.dtype) if is_real(x) else new[x] for x in node.inputs]
            new[node] = node.with_inputs(inputs)
        elif not is_real(node):
            new[node] = node.with_inputs([new[x] for x in node.inputs])
        elif node.op is None or is_cast(node.op):
            new[node] = cast(new[node.inputs[0]] if node.op else node, "float64")
        else:
            new[node] = cast(_in_float64(node.op)(*[new[x] for x in node.inputs]), "float64")
    return new, values


def _in_float64(op: Any) -> Any:
    wide = {field: "float64" for field in ("dtype", "accumulator") if getattr(op, field, None)}
    return dataclasses.replace(op, **wide) if wide and hasattr(op, "__dataclass_fields__") else op


def _compare(
    y: Variable, x: Variable, given: Mapping[Variable, Any], incoming: float = 1.0
) -> tuple[Verdict, str]:
    """The verdict and the figures.

    What is compared is the slope of a random sum of y, times `incoming`, along a random direction.
    """
    new, values = _widened(y, given)
    y, x = cast(new[y], "float64"), new[x]
    at, stable, generator = values[x], as_run([y]), np.random.RandomState(0)
    middle = evaluate(stable, values)[0]
    weights = np.array(incoming)
    if middle.ndim:
        weights = incoming * generator.uniform(0.5, 1.5, middle.shape)
    direction = size = np.where(at == 0, 1, np.nan_to_num(abs(at), nan=0, posinf=0))
    if at.ndim:
        direction = size * generator.uniform(0.5, 1.5, at.shape)
        direction = direction * generator.choice([-1, 1], at.shape)

    def slope(nudge: float) -> float:
        moved = evaluate(stable, values | {x: np.asarray(at + nudge * direction)})[0]
        return float(np.sum(weights * (moved - middle))) / nudge

    symbolic = Lop(y, x, constant(weights), disconnected_inputs="ignore")
    gradient = evaluate(as_run([symbolic]), values)[0]
    if gradient.shape != at.shape:
        return "wrong", f"it has the shape {gradient.shape}, not {at.shape}"
    dtypes = [turn.node.dtype for turn in sweep({y: y}, [x]) if is_real(turn.node)]
    precision = max((float(np.finfo(dtype).eps) for dtype in dtypes), default=0.0)
    with np.errstate(all="ignore"):
        claimed = float(np.sum(gradient * direction))
        slopes = [(slope(nudge), slope(-nudge)) for nudge in NUDGES]
        magnitude = float(np.sum(abs(middle)) + np.sum(np.minimum(size, 1)))
        rounding = 10 * precision * abs(incoming) * magnitude / NUDGES[0]
    finite = [(ahead + behind) / 2 for ahead, behind in slopes if np.isfinite(ahead + behind)]
    if not finite or not np.isfinite(rounding):
        return "unsure", "the value is not finite at or near this point"

    measured = min(finite, key=lambda found: abs(found - claimed))
    unit = 1 if at.ndim else float(size) or 1  # a scalar's figures are the derivative itself
    words = f"it gives the slope {claimed / unit:.6g}, and differences give {measured / unit:.6g}"
    error, tolerance = abs(measured - claimed), max(1e-6, 10 * precision**0.5)
    if error <= tolerance * max(abs(measured), abs(finite[0])) + rounding:
        return "right", words
    # The slopes on the two sides draw together as the nudge shrinks, except at a kink.
    gaps = [abs(ahead - behind) for ahead, behind in slopes]
    if min(gaps) > max(error, gaps[0]) / 10:
        return "unsure", "there is a kink or a jump at this point, so try other values"
    return "wrong", words
