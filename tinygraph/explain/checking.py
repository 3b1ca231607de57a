"""Finite differences, for a whole gradient and for each rule in it, and ops of one's own to try them on."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tinygraph.autodiff.backward import sweep
from tinygraph.explain.values import (
    Finding,
    Values,
    as_run,
    bound,
    called,
    evaluate,
    located,
    spelled,
    values_of,
)
from tinygraph.explain.working import rule_of
from tinygraph.gradient import Lop, _listed, _seeds
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, TupleType, is_float
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.elemwise import Elemwise, floating
from tinygraph.ops.markers import Bypass, Marker
from tinygraph.ops.scalar import cast, is_cast

STEPS = (1e-3, 1e-5, 1e-7)  # relative to each element. Agreement at any one of them is enough.


def define_op(name: str, value: Callable[..., Any], gradient: Callable[..., Any]) -> Elemwise:
    """An elementwise op: `value(*arrays)` in NumPy, and `gradient(g, y, *operands)` in symbols.

    g is the gradient for the result y. With several operands, `gradient` returns a list.
    """
    if (arity := len(inspect.signature(gradient).parameters) - 2) < 1:
        raise TypeError(
            f"the gradient of {name} takes the incoming gradient, the result and each operand: g, y, x"
        )
    kernel, rule = partial(_value, name, value, arity), partial(_gradient, name, gradient)
    return Elemwise(name, floating, kernel, rule, arity=arity)


def _value(name: str, value: Callable[..., Any], arity: int, *arrays: Any, out: Any = None) -> Any:
    operands, shape = arrays[:arity], np.broadcast_shapes(*[x.shape for x in arrays[:arity]])
    if np.shape(result := value(*operands)) != shape:
        raise ValueError(
            f"{name} must work elementwise, but it made the shape {shape} into {np.shape(result)}"
        )
    out = (
        arrays[arity]
        if len(arrays) > arity
        else np.empty(shape, operands[0].dtype)
        if out is None
        else out
    )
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
    ok: bool = True

    def __bool__(self) -> bool:
        return self.ok


def check_grad(cost: Variable, wrt: Any, values: Values | None = None) -> Check:
    """Compare the gradient, and each rule that went into it, with central differences in float64.

    The answer is true if all agree. Its `nodes` are those whose rules are wrong.
    """
    wrt, given, seeds = _listed(wrt), bound([cost, *_listed(wrt)], values), _seeds(cost, {})
    turns = [
        turn
        for turn in sweep(seeds, wrt)
        if turn.gradient is not None and turn.sent and not turn.stabilised
    ]
    # An op with several results is checked through each of them.
    nodes = {
        turn.node: turn.node.inputs[0] if isinstance(turn.node.op, Pick) else turn.node
        for turn in turns
    }
    receivers = {turn.node: {share.receiver for share in turn.sent} for turn in turns}
    known = values_of([*wrt, *(x for node in nodes.values() for x in node.inputs)], given)
    lines, faulty = [], []
    for node, inner in nodes.items():
        if not _is_real(node) or isinstance(node.op, Marker):
            continue
        stand_ins = [x if isinstance(x, Constant) else Variable(x.type) for x in inner.inputs]
        alone = (
            inner.with_inputs(stand_ins)
            if inner is node
            else node.with_inputs([inner.with_inputs(stand_ins)])
        )
        for x, stand_in in zip(inner.inputs, stand_ins):
            if x in receivers.get(inner, ()) and _is_real(x):
                verdict, words = _compare(
                    alone, stand_in, dict(zip(stand_ins, map(known.get, inner.inputs)))
                )
                where = f"for {called(x)} in {spelled(node)}: {words}{located(node)}"
                if verdict == "wrong":
                    faulty.append(node)
                    lines.append(f"The rule of {rule_of(node)} is wrong {where}")
                elif verdict == "unsure":
                    lines.append(f"The rule of {rule_of(node)} cannot be checked {where}")
    verdicts = []
    for x in wrt:
        verdict, words = (
            _compare(cost, x, given | {x: known[x]})
            if _is_real(x)
            else ("unsure", f"it is {x.dtype}")
        )
        verdicts.append(verdict)
        lines.append(
            f"The gradient for {called(x)} {'cannot be checked' if verdict == 'unsure' else f'is {verdict}'}: "
            + words
        )
    if "wrong" in verdicts:
        lines += [
            f"{spelled(node)} changes the gradient on purpose{located(node)}"
            for node in toposort([cost])
            if isinstance(node.op, Marker) and not isinstance(node.op, Bypass)
        ]
    return Check(
        "\n".join(lines), faulty, not faulty and all(verdict == "right" for verdict in verdicts)
    )


def _is_real(x: Variable) -> bool:
    return isinstance(x.type, TensorType) and is_float(x.dtype)


def _widened(
    y: Variable, given: Mapping[Variable, Any]
) -> tuple[dict[Variable, Variable], dict[Variable, Any]]:
    """Each node's twin in a graph that is cut at `given` and computes in float64, and the values of its leaves."""
    new, values = {}, {}
    for node in toposort([y, *given], stop=given):
        if node in given or isinstance(node, SharedVariable):
            value = given[node] if node in given else node.get_value()  # type: ignore[attr-defined]
            kind = TensorType("float64", node.broadcastable) if _is_real(node) else node.type
            new[node] = Variable(kind, name=node.name)
            values[new[node]] = value.astype("float64") if _is_real(node) else value
        elif isinstance(node.type, TupleType):  # a loop's body keeps its dtypes
            new[node] = node.with_inputs(
                [cast(new[x], x.dtype) if _is_real(x) else new[x] for x in node.inputs]
            )
        elif not _is_real(node):
            new[node] = node.with_inputs([new[x] for x in node.inputs])
        elif node.op is None or is_cast(node.op):
            new[node] = cast(new[node.inputs[0]] if node.op else node, "float64")
        else:
            wide = {
                field: "float64"
                for field in ("dtype", "accumulator")
                if getattr(node.op, field, None)
            }
            op = (
                dataclasses.replace(node.op, **wide)
                if wide and hasattr(node.op, "__dataclass_fields__")
                else node.op
            )
            new[node] = cast(op(*[new[x] for x in node.inputs]), "float64")
    return new, values


def _compare(y: Variable, x: Variable, given: Mapping[Variable, Any]) -> tuple[str, str]:
    """ "right", "wrong" or "unsure", and the figures: the slope of a random sum of y along a random direction of x."""
    new, values = _widened(y, given)
    y, x, generator = cast(new[y], "float64"), new[x], np.random.RandomState(0)
    at, stable = values[x], as_run([y])
    middle = evaluate(stable, values)[0]
    weights = generator.uniform(0.5, 1.5, middle.shape) if middle.ndim else np.array(1.0)
    size = np.where(at == 0, 1, np.nan_to_num(abs(at), nan=0, posinf=0))
    direction = (
        size * generator.uniform(0.5, 1.5, at.shape) * generator.choice([-1, 1], at.shape)
        if at.ndim
        else size
    )

    def slope(step: float) -> float:
        moved = evaluate(stable, values | {x: np.asarray(at + step * direction)})[0]
        return float(np.sum(weights * (moved - middle))) / step

    gradient = evaluate(
        as_run([Lop(y, x, constant(weights), disconnected_inputs="ignore")]), values
    )[0]
    if gradient.shape != at.shape:
        return "wrong", f"it has the shape {gradient.shape}, not {at.shape}"
    precision = max(
        [
            0.0,
            *(
                float(np.finfo(turn.node.dtype).eps)
                for turn in sweep({y: y}, [x])
                if _is_real(turn.node)
            ),
        ]
    )
    with np.errstate(all="ignore"):
        unit = (
            1 if at.ndim else float(size) or 1
        )  # for a scalar, the figures are the derivative itself
        claimed = float(np.sum(gradient * direction))
        slopes = [(slope(step), slope(-step)) for step in STEPS]
        rounding = (
            10 * precision * float(np.sum(abs(middle)) + np.sum(np.minimum(size, 1))) / STEPS[0]
        )
    finite = [(ahead + behind) / 2 for ahead, behind in slopes if np.isfinite(ahead + behind)]
    if not finite or not np.isfinite(rounding):
        return "unsure", "the value is not finite at or near this point"
    measured = min(finite, key=lambda found: abs(found - claimed))
    words = f"it gives the slope {claimed / unit:.6g}, and differences give {measured / unit:.6g}"
    if (
        abs(measured - claimed)
        <= max(1e-6, 10 * precision**0.5) * max(abs(measured), abs(finite[0])) + rounding
    ):
        return "right", words
    gaps = [
        abs(ahead - behind) for ahead, behind in slopes
    ]  # only at a kink do they not shrink with the step
    if min(gaps) > max(abs(measured - claimed), gaps[0]) / 10:
        return "unsure", "there is a kink or a jump at this point, so try other values"
    return "wrong", words
