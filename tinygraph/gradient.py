"""`grad` and its kin: the public face of the backward sweep."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tinygraph.autodiff.backward import sweep
from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import NullTypeGradError
from tinygraph.graph.origin import derived_from
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Variable
from tinygraph.loops.branch import gradients
from tinygraph.loops.loop import loop
from tinygraph.ops.custom import DisconnectedType
from tinygraph.ops.integers import ARange
from tinygraph.ops.markers import ClipGrad, DisconnectedGrad, ScaleGrad, ZeroGrad
from tinygraph.ops.shape import Fill, Rebroadcast, patternbroadcast

__all__ = [
    "DisconnectedInputError",
    "DisconnectedType",
    "Lop",
    "NullTypeGradError",
    "Rop",
    "consider_constant",
    "disconnected_grad",
    "grad",
    "grad_clip",
    "grad_scale",
    "hessian",
    "jacobian",
    "zero_grad",
]


class DisconnectedInputError(ValueError):
    """The cost does not depend on a variable in `wrt`."""


def grad(
    cost: Variable | None,
    wrt: Any,
    consider_constant: Sequence[Variable] | None = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[Variable, Any] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
) -> Any:
    """The gradient of the scalar `cost` for `wrt`: one variable, or a list or tuple of them.

    Nothing flows on through the variables in `consider_constant`. `known_grads` gives the whole gradient of some nodes.
    """
    for name, value, choices in [
        ("disconnected_inputs", disconnected_inputs, ("raise", "warn", "ignore")),
        ("return_disconnected", return_disconnected.lower(), ("zero", "none")),
        ("null_gradients", null_gradients, ("raise",)),
    ]:
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    variables = _listed(wrt)
    found = gradients(
        _seeds(cost, known_grads or {}),
        variables,
        _listed(consider_constant or []),
        known_grads or (),
    )
    for x in variables:
        if x not in found and disconnected_inputs != "ignore":
            _disconnected(
                f"the cost does not depend on {x} ({x.origin})",
                "disconnected_inputs",
                disconnected_inputs,
            )
    missing_is_none = return_disconnected.lower() == "none"
    return _shaped_like(
        wrt,
        [
            None if missing_is_none and x not in found else found.get(x) or _filled(0, x)
            for x in variables
        ],
    )


def _disconnected(finding: str, option: str, choice: str) -> None:
    message = f"{finding}; pass {option}='ignore' to get zeros for it"
    if choice == "raise":
        raise DisconnectedInputError(message)
    warnings.warn(message, stacklevel=3)


def _seeds(cost: Any, known: Mapping[Variable, Any]) -> dict[Variable, Variable]:
    if cost is None and not known:
        raise ValueError("grad needs a cost or known_grads")
    seeds = {}
    for x, g in known.items():
        g = as_variable(g)
        if g.ndim != x.ndim:
            raise TypeError(
                f"the gradient {g} must have {x.ndim} dimensions, like its variable, not {g.ndim}"
            )
        seeds[x] = patternbroadcast(
            g if is_float(g.dtype) else g.astype(config.floatX), x.broadcastable
        )
    if cost is not None:
        if not isinstance(cost, Variable) or cost.ndim:
            raise TypeError(
                f"the cost must be a symbolic scalar, but {cost} is {getattr(cost, 'type', type(cost))}; "
                "take its sum or its mean"
            )
        with derived_from(cost, "gradient"):
            seeds.setdefault(cost, _filled(1, cost))
    return seeds


def _filled(value: int, like: Variable) -> Variable:
    number = constant(value, dtype=like.dtype if is_float(like.dtype) else config.floatX)
    return Fill()(number, like) if like.ndim else number


def _listed(variables: Any) -> list[Variable]:
    listed = (
        [variables]
        if isinstance(variables, Variable) or hasattr(variables, "dtype")
        else list(variables)
    )
    for x in listed:
        if not isinstance(x, Variable):
            raise TypeError(f"expected a symbolic variable, got {type(x).__name__}")
    return listed


def _shaped_like(model: Any, results: list[Any]) -> Any:
    return (
        results[0]
        if isinstance(model, Variable)
        else tuple(results)
        if isinstance(model, tuple)
        else results
    )


def _paired(variables: Any, points: Any) -> dict[Variable, Variable]:
    points = [points] if not isinstance(points, list | tuple) else points
    if len(points) != len(_listed(variables)):
        raise ValueError(f"expected {len(_listed(variables))} eval_points, got {len(points)}")
    # Each gets a node of its own, so that their gradients add up even if one is computed from another.
    return {Rebroadcast(x.broadcastable)(x): point for x, point in zip(_listed(variables), points)}


def Lop(
    f: Any,
    wrt: Any,
    eval_points: Any,
    consider_constant: Sequence[Variable] | None = None,
    disconnected_inputs: str = "raise",
) -> Any:
    """v J, for the Jacobian J of `f` and v = `eval_points`."""
    return grad(
        None, wrt, consider_constant, disconnected_inputs, known_grads=_paired(f, eval_points)
    )


def Rop(
    f: Any,
    wrt: Any,
    eval_points: Any,
    disconnected_outputs: str = "raise",
    return_disconnected: str = "zero",
) -> Any:
    """J v. As u J is linear in u, its own Lop at v is J v, whatever u is."""
    outputs = _listed(f)
    dummies = [Fill()(_filled(0, y.sum()), y) for y in outputs]
    backward = Lop(outputs, _listed(wrt), dummies, disconnected_inputs="ignore")
    for y, dummy in zip(outputs, dummies):
        if disconnected_outputs != "ignore" and not any(sweep({y: dummy}, _listed(wrt))):
            _disconnected(
                f"{y} does not depend on {wrt}", "disconnected_outputs", disconnected_outputs
            )
    return _shaped_like(f, Lop(backward, dummies, eval_points, disconnected_inputs="ignore"))


def jacobian(
    expression: Variable,
    wrt: Any,
    consider_constant: Sequence[Variable] | None = None,
    disconnected_inputs: str = "raise",
) -> Any:
    """Row i is the gradient of `expression[i]`. The rows share one forward pass, and so its random draws."""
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
    wrt: Any,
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


def zero_grad(x: Any) -> Variable:
    """x, with a gradient of zero."""
    return ZeroGrad()(x)


consider_constant = zero_grad


def disconnected_grad(x: Any) -> Variable:
    """x, as if it were a leaf."""
    return DisconnectedGrad()(x)


def grad_clip(x: Any, lower_bound: float, upper_bound: float) -> Variable:
    """x, with each element of its gradient held within the bounds."""
    return ClipGrad(float(lower_bound), float(upper_bound))(x)


def grad_scale(x: Any, multiplier: float) -> Variable:
    return ScaleGrad(float(multiplier))(x)
