"""The base class of users' own ops, which are written in Theano's manner.

class Double(tinygraph.Op):
    itypes = otypes = [T.dvector]

    def perform(self, node, inputs, output_storage):
        output_storage[0][0] = 2 * inputs[0]

    def grad(self, inputs, output_gradients):
        return [2 * output_gradients[0]]
"""

from functools import partial
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import unpack
from tinygraph.graph.variable import Apply, Variable
from tinygraph.ops.external import External, NoGradient, with_own_class


class TheanoOp:
    """Programs know it as `tinygraph.Op`.

    Write `make_node` (or give `itypes` and `otypes`) and `perform`.

    A gradient comes from `grad` or `L_op`. The attributes named in `__props__` decide which
    instances are equal.
    """

    itypes: Any
    otypes: Any
    default_output: int | None = None

    def make_node(self, *inputs: Any) -> Apply:
        """The op with its inputs as variables, and a new variable of each result's type."""
        variables = [as_variable(x) for x in inputs]
        taken = getattr(self, "itypes", None)
        arrived = [(x.dtype, x.ndim) for x in variables]
        if taken is not None and arrived != [(kind.dtype, kind.ndim) for kind in taken]:
            raise TypeError(f"{self} takes {list(taken)}, not {[x.type for x in variables]}")
        return Apply(self, variables, [kind() for kind in self.otypes])

    def perform(self, node: Apply, inputs: list[Any], output_storage: list[list[Any]]) -> None:
        """Put result i into `output_storage[i][0]`."""
        raise NotImplementedError(
            f"{type(self).__name__} needs a perform method; tinygraph does not run c_code"
        )

    def __call__(self, *inputs: Any, return_list: bool = False, **options: Any) -> Any:
        node = self.make_node(*inputs, **options)
        has_gradient = hasattr(self, "grad") or hasattr(self, "L_op")
        op = External(
            type(self).__name__,
            tuple(x.type for x in node.outputs),
            partial(_perform, node),
            partial(_grad, self) if has_gradient else None,
        )
        results = [with_own_class(result) for result in unpack(op(*node.inputs))]
        if self.default_output is not None:
            results = [results[self.default_output]]
        return results if return_list or len(results) > 1 else results[0]

    def _properties(self) -> Any:
        names = getattr(self, "__props__", None)
        return id(self) if names is None else tuple(getattr(self, name) for name in names)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TheanoOp) or type(other) is not type(self):
            return False
        return self._properties() == other._properties()

    def __hash__(self) -> int:
        return hash((type(self), self._properties()))

    def __str__(self) -> str:
        settings = [f"{name}={getattr(self, name)!r}" for name in getattr(self, "__props__", ())]
        return type(self).__name__ + (f"{{{', '.join(settings)}}}" if settings else "")


def hashtype(op: object) -> int:
    """For the `__hash__` of an op whose instances are all equal."""
    return hash(type(op))


class DisconnectedType:
    """`DisconnectedType()()`, as a gradient, says that the input has no effect."""

    def __call__(self) -> None:
        return None


disconnected_type = DisconnectedType()


class NullType:
    """`NullType()()`, as a gradient, says that there is none to be had."""

    def __init__(self, why_null: str = "an op has no gradient for this input") -> None:
        self.why_null = why_null

    def __call__(self) -> NoGradient:
        return NoGradient(self.why_null)


def grad_undefined(op: Any, x_pos: int, x: Variable, comment: str = "") -> NoGradient:
    """For an op's `grad`: in mathematics, input `x_pos` has no gradient."""
    return NoGradient(
        f"the gradient of {op} for input {x_pos}, {x}, is undefined. {comment}".strip()
    )


def grad_not_implemented(op: Any, x_pos: int, x: Variable, comment: str = "") -> NoGradient:
    """For an op's `grad`: the gradient for input `x_pos` has not been written."""
    reason = f"the gradient of {op} for input {x_pos}, {x}, is not implemented. {comment}"
    return NoGradient(reason.strip())


def _perform(node: Apply, *values: Any) -> list[Any]:
    """Run a user's op, whose `perform` writes its results into lists."""
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(values), storage)
    return [cell[0] for cell in storage]


def _grad(op: Any, gradients: list[Variable], results: list[Variable], *inputs: Variable) -> Any:
    """Ask a user's op for its gradients, by whichever of the two methods it has."""
    if hasattr(op, "L_op"):
        return op.L_op(list(inputs), results, gradients)
    return op.grad(list(inputs), gradients)
