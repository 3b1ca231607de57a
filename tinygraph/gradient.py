"""The kin of `grad`, which is in autodiff/grad.py: `Lop`, `Rop`, Jacobians and Hessians."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tinygraph.autodiff import forward
from tinygraph.autodiff.chain_rule import data_inputs
from tinygraph.autodiff.grad import (
    DisconnectedInputError,
    Variables,
    check_choice,
    fitted_to,
    grad,
    listed,
    or_zeros,
    report_disconnected,
    shaped_like,
)
from tinygraph.compile.verify import GradientError, numeric_grad, verify_grad
from tinygraph.graph.op import NullTypeGradError
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.loops.loop import loop
from tinygraph.namespaces import imports_on_first_use
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.integers import ARange
from tinygraph.ops.markers import ClipGrad, DisconnectedGrad, ScaleGrad, UndefinedGrad, ZeroGrad
from tinygraph.ops.shape import Rebroadcast

# For the `grad` methods of ops that are written in Theano's manner
if TYPE_CHECKING:
    from tinygraph.compat.api.custom_ops import (
        DisconnectedType,
        NullType,
        disconnected_type,
        grad_not_implemented,
        grad_undefined,
    )
else:
    __getattr__, __dir__ = imports_on_first_use(__name__)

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


def _with_points(variables: Any, points: Any) -> list[tuple[Variable, Any]]:
    variables = listed(variables)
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
    disconnected_outputs: str = "ignore",
    return_disconnected: str = "zero",
) -> Any:
    """J v, for the Jacobian J of `f` and v = `eval_points`, by one forward sweep.

    Each point has the shape of its variable in `wrt`, and each result that of its output in `f`.
    `Rop(grad(cost, w), w, v)` is the Hessian times v. An output that `wrt` does not affect gets
    zeros, unless `disconnected_outputs` is "raise".
    """
    check_choice("disconnected_outputs", disconnected_outputs, ("raise", "warn", "ignore"))
    outputs = listed(f)
    seeds: dict[Variable, Variable] = {}
    for x, point in _with_points(wrt, eval_points):
        tangent = fitted_to(x, point, "the point")
        seeds[x] = seeds[x] + tangent if x in seeds else tangent
    found = {turn.node: turn.tangent for turn in forward.sweep(outputs, seeds)}
    for y in outputs:
        if y not in found and disconnected_outputs != "ignore" and not _is_filled_from(y, seeds):
            finding = f"{y} does not depend on {wrt}"
            report_disconnected(finding, "disconnected_outputs", disconnected_outputs)
    results = []
    for y, change in zip(outputs, or_zeros(found, outputs, return_disconnected)):
        sources = [y, *seeds.values()] if y in found else [y]
        if change is not None and (change.op is None or change in sources):
            change = forward.new_node_for(change)  # the caller's own node must stay as it is
        results.append(change and _counting_as_used(sources, change))
    return shaped_like(f, results)


def _counting_as_used(sources: Sequence[Variable], change: Variable) -> Variable:
    """`change`, for which `function` accepts the inputs of `sources`, as Theano's does.

    The change of `dot(x, w) + b` along w reads no b, but Theano's read the shape of b.
    """
    change.origin = change.origin._replace(companions=(*change.origin.companions, *sources))
    return change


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
    rows = grad(expression[i], listed(wrt), consider_constant, disconnected_inputs)
    return shaped_like(wrt, loop(count, {i: ARange("int64")(0, count, 1)}, {}, [], rows)[1])


def hessian(
    cost: Variable,
    wrt: Variables,
    consider_constant: Sequence[Variable] | None = None,
    disconnected_inputs: str = "raise",
) -> Any:
    """The matrix of second derivatives of the scalar `cost`, for each vector in `wrt`."""
    variables = listed(wrt)
    for x in variables:
        if x.ndim != 1:
            raise TypeError(f"hessian is taken for vectors, but {x} is {x.type}")
    slopes = grad(cost, variables, consider_constant, disconnected_inputs)
    return shaped_like(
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
