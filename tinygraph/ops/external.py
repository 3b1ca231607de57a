"""Ops that hand their inputs to a Python function, on the host.

@as_op(itypes=[T.dvector], otypes=[T.dscalar])
def median(x):
    return numpy.median(x)
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import Op, unpack
from tinygraph.graph.types import TupleType
from tinygraph.graph.variable import Variable


@dataclass(frozen=True, eq=False)
class External(Op):
    """`compute` takes arrays and gives one for each of `types`. `gradient` is as a scalar derivative, on lists."""

    name: str
    types: tuple[Any, ...]
    compute: Callable[..., Sequence[Any]]
    gradient: Callable[..., Sequence[Any]] | None = None

    pure = False

    def infer_type(self, *inputs: Variable) -> TupleType:
        return TupleType(self.types)

    def perform(self, xp: Any, *values: Any) -> tuple:
        # The function gets copies, so that it cannot change a shared value or a caller's array.
        results = self.compute(*map(np.array, values))
        if len(results) != len(self.types):
            raise ValueError(f"{self} must give {len(self.types)} results, not {len(results)}")
        return tuple(kind.filter(result).copy() for kind, result in zip(self.types, results))

    def grad(self, g: dict[int, Variable], y: Variable, *inputs: Variable) -> Sequence[Any]:
        if self.gradient is None:
            return super().grad(g, y, *inputs)
        results = unpack(y)
        return self.gradient(
            [g.get(k) or result.zeros_like() for k, result in enumerate(results)], results, *inputs
        )

    def __str__(self) -> str:
        return self.name


def as_op(
    itypes: Any, otypes: Any, infer_shape: Any = None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function of arrays into one of variables, without a gradient. `infer_shape` only saved Theano work."""
    taken, given = (
        tuple(types) if isinstance(types, list | tuple) else (types,) for types in (itypes, otypes)
    )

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
class Print:
    """Print("hidden")(h) is h, and prints these attributes of its value whenever that is computed."""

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
