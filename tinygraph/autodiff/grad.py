"""`grad`: from a user's arguments to one backward sweep, and from that to the results."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tinygraph.autodiff.backward import gradients
from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.origin import derived_from
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.scalar import cast
from tinygraph.ops.shape import patternbroadcast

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
    check_choice("disconnected_inputs", disconnected_inputs, ("raise", "warn", "ignore"))
    check_choice("return_disconnected", return_disconnected.lower(), ("zero", "none"))
    check_choice("null_gradients", null_gradients, ("raise",))
    variables, known = listed(wrt), known_grads or {}
    found = gradients(seeds_of(cost, known), variables, listed(consider_constant or []), known)
    for x in variables:
        if x not in found and disconnected_inputs != "ignore":
            finding = f"the cost does not depend on {x} ({x.origin})"
            report_disconnected(finding, "disconnected_inputs", disconnected_inputs)
    return shaped_like(wrt, or_zeros(found, variables, return_disconnected))


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    """Raise unless the argument `name` is one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def or_zeros(
    found: Mapping[Variable, Any], variables: Sequence[Variable], return_disconnected: str
) -> list[Variable | None]:
    """What was found for each variable, or else zeros."""
    results: list[Variable | None] = []
    for x in variables:
        if x not in found and return_disconnected.lower() == "none":
            results.append(None)
        else:
            results.append(found.get(x) or filled(0, x))
    return results


def report_disconnected(finding: str, option: str, choice: str) -> None:
    """Raise or warn, as the caller chose by the argument `option`."""
    message = f"{finding}; pass {option}='ignore' to get zeros for it"
    if choice == "raise":
        raise DisconnectedInputError(message)
    warnings.warn(message, stacklevel=3)


def seeds_of(cost: Any, known: Mapping[Variable, Any]) -> dict[Variable, Variable]:
    """The gradients that the sweep starts from: 1 for the cost, and those that are known."""
    if cost is None and not known:
        raise ValueError("grad needs a cost or known_grads")
    seeds = {x: fitted_to(x, g, "the gradient") for x, g in known.items()}
    if cost is not None:
        if not isinstance(cost, Variable) or cost.ndim:
            raise TypeError(
                f"the cost must be a symbolic scalar, but {cost} is {getattr(cost, 'type', type(cost))}; "
                "take its sum or its mean"
            )
        with derived_from(cost, "gradient"):
            seeds.setdefault(cost, filled(1, cost))
    return seeds


def fitted_to(x: Variable, derivative: TensorLike, what: str) -> Variable:
    """A gradient or a tangent that the caller gave for x, as floats with the axes of x."""
    given = as_variable(derivative)
    if given.ndim != x.ndim:
        raise TypeError(
            f"{what} {given} must have {x.ndim} dimensions, like its variable, not {given.ndim}"
        )
    if not _is_dense(x):
        return given
    floats = given if is_float(given.dtype) else cast(given, config.floatX)
    return patternbroadcast(floats, x.broadcastable)


def filled(value: int, like: Variable) -> Variable:
    """`value` as floats, in the shape of `like`."""
    if value == 0 and not _is_dense(like):
        return like.zeros_like()
    number = constant(value, dtype=like.dtype if is_float(like.dtype) else config.floatX)
    return Fill()(number, like) if like.ndim else number


def listed(variables: Any) -> list[Variable]:
    """One variable or several, as a list."""
    is_single = isinstance(variables, Variable) or hasattr(variables, "dtype")
    items = [variables] if is_single else list(variables)
    for x in items:
        if not isinstance(x, Variable):
            raise TypeError(f"expected a symbolic variable, got {type(x).__name__}")
    return items


def shaped_like(model: Any, results: list[Any]) -> Any:
    """`results` as one variable, a tuple or a list, whichever `model` is."""
    if isinstance(model, Variable):
        return results[0]
    return tuple(results) if isinstance(model, tuple) else results


def _is_dense(x: Variable) -> bool:
    return isinstance(x.type, TensorType)
