"""Ops that hand their inputs to a Python function, on the host.

A user's function becomes an op by a decorator:

    @as_op(itypes=[T.dvector], otypes=[T.dscalar])
    def median(x):
        return numpy.median(x)

Much of the library beyond the core is one call of `host_call`, with a gradient rule.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import NullTypeGradError, Op, unpack
from tinygraph.graph.types import TensorType, TupleType
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.elemwise import broadcast_pattern, check_broadcast
from tinygraph.pickles import Picklable


@dataclass(frozen=True)
class NoGradient(Picklable):
    """What a gradient rule gives for an input that has none. It is an error only if it is needed."""

    why_null: str


@dataclass(frozen=True, eq=False)
class External(Op):
    """`compute` takes arrays and gives one for each of `types`.

    `gradient(gradients, results, *inputs)` gives a gradient for each input, from two lists.
    `shapes(*shapes)` gives the results' shapes, if they follow from those of the inputs.
    """

    name: str
    types: tuple[Any, ...]
    compute: Callable[..., Sequence[Any]]
    gradient: Callable[..., Sequence[Any]] | None = None
    shapes: Callable[..., Sequence[tuple[int, ...]]] | None = None

    pure = False

    def infer_type(self, *inputs: Variable) -> TupleType:
        return TupleType(self.types)

    def perform(self, xp: Any, *values: Any) -> tuple:
        # The function gets copies, so that it cannot change a shared value or a caller's array.
        results = self.compute(*map(_copy, values))
        if len(results) != len(self.types):
            raise ValueError(f"{self} must give {len(self.types)} results, not {len(results)}")
        return tuple(_copy(kind.filter(result)) for kind, result in zip(self.types, results))

    def grad(self, g: dict[int, Variable], y: Variable, *inputs: Variable) -> Sequence[Any]:
        if self.gradient is None:
            return super().grad(g, y, *inputs)
        results = [with_own_class(result) for result in unpack(y)]
        gradients = [g[k] if k in g else result.zeros_like() for k, result in enumerate(results)]
        return self.gradient(gradients, results, *inputs)

    def wanted_grads(self, g: Any, y: Variable, wanted: Sequence[bool]) -> Sequence[Any]:
        return checked_gradients(self.grad(g, y, *y.inputs), y, wanted)

    def __str__(self) -> str:
        return self.name


def checked_gradients(gradients: Sequence[Any], node: Variable, wanted: Sequence[bool]) -> list:
    """What a user's rule gave for `node`, unless it is of the wrong length or lacks a wanted one."""
    if len(gradients) != len(wanted):
        raise ValueError(f"{node.op} has {len(wanted)} inputs, but gave {len(gradients)} gradients")
    for gradient, is_wanted in zip(gradients, wanted):
        if is_wanted and isinstance(gradient, NoGradient):
            raise NullTypeGradError(f"{gradient.why_null} ({node.origin})")
    return [g if isinstance(g, Variable) or g is None else _plain(g) for g in gradients]


def _plain(gradient: Any) -> Variable | None:
    return None if isinstance(gradient, NoGradient) else as_variable(gradient)


def _copy(value: Any) -> Any:
    is_array = isinstance(value, np.ndarray | np.generic)
    return np.array(value, order="C") if is_array else copy.deepcopy(value)


def with_own_class(result: Variable) -> Variable:
    """`result`, as an instance of the class that its type asks for. Sparse matrices have one."""
    return result.type.adopt(result) if hasattr(result.type, "adopt") else result


def host_call(
    name: str,
    compute: Callable[..., Any],
    inputs: Sequence[TensorLike],
    types: Sequence[Any],
    gradient: Callable[..., Sequence[Any]] | None = None,
    shapes: Callable[..., Sequence[tuple[int, ...]]] | None = None,
) -> list[Variable]:
    """The results of `compute(*inputs)`, converted to `types`. One result needs no list around it.

        [y] = host_call("det", numpy.linalg.det, [x], [T.dscalar], gradient)

    The functions must be ones that pickle can find, or `functools.partial` of such.
    """
    op = External(
        name, tuple(types), functools.partial(_converted, compute, types), gradient, shapes
    )
    return [with_own_class(result) for result in unpack(op(*inputs))]


def _converted(compute: Callable[..., Any], types: Sequence[Any], *values: Any) -> list[Any]:
    results = compute(*values)
    if len(types) == 1:
        results = [results]
    return [kind.filter(result, allow_downcast=True) for kind, result in zip(types, results)]


def elementwise_host_call(
    name: str,
    compute: Callable[..., Any],
    inputs: Sequence[Variable],
    dtypes: Sequence[str],
    gradient: Callable[..., Sequence[Any]] | None = None,
) -> list[Variable]:
    """As `host_call`, for a function of each element. The inputs broadcast against each other."""
    patterns = [x.broadcastable for x in inputs]
    types = [TensorType(dtype, broadcast_pattern(patterns)) for dtype in dtypes]
    checked = functools.partial(_on_equal_shapes, compute, patterns)
    shapes = functools.partial(_common_shapes, len(dtypes))
    return host_call(name, checked, inputs, types, gradient, shapes)


def _on_equal_shapes(compute: Callable[..., Any], patterns: list, *values: np.ndarray) -> Any:
    check_broadcast(patterns, [value.shape for value in values])
    return compute(*values)


def _common_shapes(count: int, *shapes: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [np.broadcast_shapes(*shapes)] * count


def as_op(
    itypes: Any, otypes: Any, infer_shape: Any = None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function of arrays into one of variables, without a gradient.

    `infer_shape` only saved Theano work.
    """
    taken = tuple(itypes) if isinstance(itypes, list | tuple) else (itypes,)
    given = tuple(otypes) if isinstance(otypes, list | tuple) else (otypes,)

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def symbolic(*arguments: Any) -> Any:
            inputs = [as_variable(x) for x in arguments]
            if [(x.dtype, x.ndim) for x in inputs] != [(kind.dtype, kind.ndim) for kind in taken]:
                raise TypeError(
                    f"{symbolic.__name__} takes {list(taken)}, not {[x.type for x in inputs]}"
                )
            # The op holds `symbolic`, since that is what pickle finds under the function's name.
            results = unpack(
                External(symbolic.__name__, given, functools.partial(_call, symbolic))(*inputs)
            )
            return results[0] if len(results) == 1 else results

        return symbolic

    return decorate


def _call(symbolic: Any, *values: np.ndarray) -> Sequence[Any]:
    results = symbolic.__wrapped__(*values)
    return results if isinstance(results, list | tuple) else [results]


@dataclass
class Print(Picklable):
    """Print("hidden")(h) is h, and prints `attrs` of its value whenever that is computed."""

    message: str = ""
    attrs: Sequence[str] = ("__str__",)
    global_fn: Callable[["Print", np.ndarray], None] | None = None  # is called in place of printing

    def __call__(self, x: Any) -> Variable:
        return unpack(External("print", (as_variable(x).type,), self._show, _passed_on)(x))[0]

    def _show(self, value: np.ndarray) -> list[np.ndarray]:
        if self.global_fn:
            self.global_fn(self, value)
        else:
            for name in self.attrs:
                attribute = getattr(value, name)
                print(self.message, name, "=", attribute() if callable(attribute) else attribute)
        return [value]


def _passed_on(gradients: list[Variable], results: list[Variable], x: Variable) -> list[Variable]:
    return gradients
