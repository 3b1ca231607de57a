"""`grad` and its kin: the public face of the backward and the forward sweep."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tinygraph.autodiff.chain_rule import data_inputs
from tinygraph.compile.verify import GradientError, numeric_grad, verify_grad
from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import NullTypeGradError
from tinygraph.graph.origin import derived_from
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.loops.guards import gradients
from tinygraph.loops.loop import loop
from tinygraph.loops.tangents import forward_sweep
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.custom import (
    DisconnectedType,
    NullType,
    disconnected_type,
    grad_not_implemented,
    grad_undefined,
)
from tinygraph.ops.integers import ARange
from tinygraph.ops.markers import ClipGrad, DisconnectedGrad, ScaleGrad, UndefinedGrad, ZeroGrad
from tinygraph.ops.scalar import cast
from tinygraph.ops.shape import Rebroadcast, patternbroadcast

__all__ = [
    "DisconnectedInputError",
    "DisconnectedType",
    "GradientError",
    "Lop",
    "NullType",
    "NullTypeGradError",
    "Rop",
    "consider_constant",
    "disconnected_grad",
    "disconnected_type",
    "grad",
    "grad_clip",
    "grad_not_implemented",
    "grad_scale",
    "grad_undefined",
    "hessian",
    "jacobian",
    "numeric_grad",
    "subgraph_grad",
    "undefined_grad",
    "verify_grad",
    "zero_grad",
]

Variables = Variable | Iterable[Variable]  # one gives one result, and several give a list


class DisconnectedInputError(ValueError):
    """The cost does not depend on a variable in `wrt`."""


def grad(
    cost: Variable | None,
    wrt: Variables,
    consider_constant: Sequence[Variable] | None = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[Variable, Any] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
) -> Any:
    """The gradient of the scalar `cost` for `wrt`: one variable, or a list or tuple of them.

    Each gradient has the shape of its variable. Nothing flows on through the variables in
    `consider_constant`. `known_grads` gives the whole gradient of some nodes.
    """
    _check_choice("disconnected_inputs", disconnected_inputs, ("raise", "warn", "ignore"))
    _check_choice("return_disconnected", return_disconnected.lower(), ("zero", "none"))
    _check_choice("null_gradients", null_gradients, ("raise",))
    variables, known = _listed(wrt), known_grads or {}
    found = gradients(_seeds(cost, known), variables, _listed(consider_constant or []), known)
    for x in variables:
        if x not in found and disconnected_inputs != "ignore":
            finding = f"the cost does not depend on {x} ({x.origin})"
            _disconnected(finding, "disconnected_inputs", disconnected_inputs)
    return _shaped_like(wrt, _or_zeros(found, variables, return_disconnected))


def _check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _or_zeros(
    found: Mapping[Variable, Any], variables: Sequence[Variable], return_disconnected: str
) -> list[Variable | None]:
    results: list[Variable | None] = []
    for x in variables:
        if x not in found and return_disconnected.lower() == "none":
            results.append(None)
        else:
            results.append(found.get(x) or _filled(0, x))
    return results


def _disconnected(finding: str, option: str, choice: str) -> None:
    message = f"{finding}; pass {option}='ignore' to get zeros for it"
    if choice == "raise":
        raise DisconnectedInputError(message)
    warnings.warn(message, stacklevel=3)


def _seeds(cost: Any, known: Mapping[Variable, Any]) -> dict[Variable, Variable]:
    if cost is None and not known:
        raise ValueError("grad needs a cost or known_grads")
    seeds = {x: _fitted_to(x, g, "the gradient") for x, g in known.items()}
    if cost is not None:
        if not isinstance(cost, Variable) or cost.ndim:
            raise TypeError(
                f"the cost must be a symbolic scalar, but {cost} is {getattr(cost, 'type', type(cost))}; "
                "take its sum or its mean"
            )
        with derived_from(cost, "gradient"):
            seeds.setdefault(cost, _filled(1, cost))
    return seeds


def _fitted_to(x: Variable, derivative: TensorLike, what: str) -> Variable:
    """A gradient or a tangent that the caller gave for x, as floats with the axes of x."""
    given = as_variable(derivative)
    if given.ndim != x.ndim:
        raise TypeError(
            f"{what} {given} must have {x.ndim} dimensions, like its variable, not {given.ndim}"
        )
    floats = given if is_float(given.dtype) else cast(given, config.floatX)
    return patternbroadcast(floats, x.broadcastable)


def _filled(value: int, like: Variable) -> Variable:
    number = constant(value, dtype=like.dtype if is_float(like.dtype) else config.floatX)
    return Fill()(number, like) if like.ndim else number


def _listed(variables: Any) -> list[Variable]:
    is_single = isinstance(variables, Variable) or hasattr(variables, "dtype")
    listed = [variables] if is_single else list(variables)
    for x in listed:
        if not isinstance(x, Variable):
            raise TypeError(f"expected a symbolic variable, got {type(x).__name__}")
    return listed


def _shaped_like(model: Any, results: list[Any]) -> Any:
    if isinstance(model, Variable):
        return results[0]
    return tuple(results) if isinstance(model, tuple) else results


def _with_points(variables: Any, points: Any) -> list[tuple[Variable, Any]]:
    variables = _listed(variables)
    points = points if isinstance(points, list | tuple) else [points]
    if len(points) != len(variables):
        raise ValueError(f"expected {len(variables)} eval_points, got {len(points)}")
    return list(zip(variables, points))


def Lop(
    f: Variables,
    wrt: Variables,
    eval_points: Any,
    consider_constant: Sequence[Variable] | None = None,
    disconnected_inputs: str = "raise",
) -> Any:
    """v J, for the Jacobian J of `f` and v = `eval_points`, by one backward sweep.

    Each point has the shape of its output in `f`, and each result that of its variable in `wrt`.
    """
    # Each output gets a node of its own, so that the gradients add up even if one output is
    # computed from another.
    known = {Rebroadcast(y.broadcastable)(y): point for y, point in _with_points(f, eval_points)}
    return grad(None, wrt, consider_constant, disconnected_inputs, known_grads=known)


def Rop(
    f: Variables,
    wrt: Variables,
    eval_points: Any,
    disconnected_outputs: str = "raise",
    return_disconnected: str = "zero",
) -> Any:
    """J v, for the Jacobian J of `f` and v = `eval_points`, by one forward sweep.

    Each point has the shape of its variable in `wrt`, and each result that of its output in `f`.
    `Rop(grad(cost, w), w, v)` is the Hessian times v.
    """
    _check_choice("disconnected_outputs", disconnected_outputs, ("raise", "warn", "ignore"))
    outputs = _listed(f)
    seeds: dict[Variable, Variable] = {}
    for x, point in _with_points(wrt, eval_points):
        tangent = _fitted_to(x, point, "the point")
        seeds[x] = seeds[x] + tangent if x in seeds else tangent
    found = {turn.node: turn.tangent for turn in forward_sweep(outputs, seeds)}
    for y in outputs:
        if y not in found and disconnected_outputs != "ignore" and not _is_filled_from(y, seeds):
            finding = f"{y} does not depend on {wrt}"
            _disconnected(finding, "disconnected_outputs", disconnected_outputs)
    return _shaped_like(f, _or_zeros(found, outputs, return_disconnected))


def _is_filled_from(y: Variable, moving: Mapping[Variable, Variable]) -> bool:
    """Whether y has a `fill` of a moving node, as a constant gradient has. Theano counts that."""
    reached = toposort([y], lambda x: x.inputs if isinstance(x.op, Fill) else data_inputs(x))
    return not moving.keys().isdisjoint(reached)


def jacobian(
    expression: Variable,
    wrt: Variables,
    consider_constant: Sequence[Variable] | None = None,
    disconnected_inputs: str = "raise",
) -> Any:
    """Row i is the gradient of `expression[i]`.

    The rows share one forward pass, and so its random draws.
    """
    if not isinstance(expression, Variable) or expression.ndim > 1:
        raise TypeError(
            f"jacobian needs a symbolic vector or scalar, but {expression} is "
            f"{getattr(expression, 'type', type(expression))}; flatten it"
        )
    if not expression.ndim:
        return grad(expression, wrt, consider_constant, disconnected_inputs)
    count, i = expression.shape[0], TensorType("int64", ())("i")
    rows = grad(expression[i], _listed(wrt), consider_constant, disconnected_inputs)
    return _shaped_like(wrt, loop(count, {i: ARange("int64")(0, count, 1)}, {}, [], rows)[1])


def hessian(
    cost: Variable,
    wrt: Variables,
    consider_constant: Sequence[Variable] | None = None,
    disconnected_inputs: str = "raise",
) -> Any:
    """The matrix of second derivatives of the scalar `cost`, for each vector in `wrt`."""
    variables = _listed(wrt)
    for x in variables:
        if x.ndim != 1:
            raise TypeError(f"hessian is taken for vectors, but {x} is {x.type}")
    slopes = grad(cost, variables, consider_constant, disconnected_inputs)
    return _shaped_like(
        wrt, [jacobian(g, x, consider_constant, "ignore") for g, x in zip(slopes, variables)]
    )


def zero_grad(x: TensorLike) -> Variable:
    """x, with a gradient of zero."""
    return ZeroGrad()(x)


consider_constant = zero_grad


def disconnected_grad(x: TensorLike) -> Variable:
    """x, as if it were a leaf."""
    return DisconnectedGrad()(x)


def grad_clip(x: TensorLike, lower_bound: float, upper_bound: float) -> Variable:
    """x, with each element of its gradient held within the bounds."""
    return ClipGrad(float(lower_bound), float(upper_bound))(x)


def grad_scale(x: TensorLike, multiplier: float) -> Variable:
    """x, with its gradient multiplied by `multiplier`."""
    return ScaleGrad(float(multiplier))(x)


def undefined_grad(x: TensorLike) -> Variable:
    """x, but asking for a gradient through it raises NullTypeGradError."""
    return UndefinedGrad()(x)


def subgraph_grad(
    wrt: Sequence[Variable],
    end: Sequence[Variable],
    start: Mapping[Variable, Variable] | None = None,
    cost: Variable | None = None,
    details: bool = False,
) -> tuple[Any, ...]:
    """The gradients for `wrt` and for `end`, from one stretch of the backward sweep.

    It begins at `cost` and at the gradients `start`, and goes no further back than `end`. With
    `details`, what `start` and what `cost` gave follow, each for `wrt` and then `end`.
    """
    if start is None and cost is None:
        raise ValueError("subgraph_grad needs a cost or start")
    variables = [*wrt, *end]
    from_start = None if start is None else grad(None, variables, end, "ignore", known_grads=start)
    from_cost = None if cost is None else grad(cost, variables, end, "ignore")
    totals: Any = from_start or from_cost
    if from_start and from_cost:
        totals = [a + b for a, b in zip(from_start, from_cost)]
    parted = totals[: len(wrt)], totals[len(wrt) :]
    return (*parted, from_start, from_cost) if details else parted
