"""The numbers in a graph. No shared variable changes, so random draws repeat."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinygraph.compile.assemble import MissingInputError
from tinygraph.configuration import config
from tinygraph.graph.interpret import interpret
from tinygraph.graph.traverse import leaves, toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.namespaces import moved_names
from tinygraph.printing.formulas import Names, is_given
from tinygraph.rewrite.engine import rewrite
from tinygraph.rewrite.stabilise import FOR_VALUES, marker

# By variable or by name; shared variables have their own unless they are given one.
Values = Mapping[Any, Any]
Given = dict[Variable, Any]  # the same by variable alone: arrays, and the states of generators
Evaluator = Callable[[Sequence[Variable]], list[Any]]  # gives the values of nodes


def bound(roots: Iterable[Variable], values: Values | None, strict: bool = True) -> Given:
    """`values` by variable, each of its variable's type. If `strict`, an unknown name is refused."""
    if not isinstance(values or {}, Mapping):
        raise TypeError(f"values must be a dictionary such as {{x: 1.5}}, not {values!r:.60}")
    by_name = {name: x for x, name in Names(x for x in toposort(roots) if is_given(x)).items()}
    given = {}
    for key, value in (values or {}).items():
        x = key if isinstance(key, Variable) else by_name.get(key)
        if x is None and not strict:
            continue
        if x is None or x.op is not None:
            raise ValueError(f"{key} is not one of the inputs, which are {', '.join(by_name)}")
        try:
            given[x] = x.type.filter(
                value, allow_downcast=getattr(x.type, "dtype", "").startswith("float")
            )
        except TypeError as error:
            raise TypeError(f"bad value for {x}: {error}") from None
    return given


@contextmanager
def without_test_values() -> Iterator[None]:
    """A derivation makes leaves of its own, which have no test values."""
    before, config.compute_test_value = config.compute_test_value, "off"
    try:
        yield
    finally:
        config.compute_test_value = before


def as_run(roots: Sequence[Variable], stable: bool = True) -> list[Variable]:
    """The graph with the rewrites for stability that `function` would make, if `stable`."""
    return rewrite(roots, FOR_VALUES if stable else [marker])


def evaluate(roots: Sequence[Variable], given: Mapping[Variable, Any]) -> list[Any]:
    """The values of `roots`. Raises if an input has none."""
    for x in leaves(roots):
        if x not in given and not isinstance(x, Constant | SharedVariable):
            raise MissingInputError(f"{x} needs a value")
    return [
        np.array(value) if isinstance(value, np.ndarray) else value
        for value in interpret(roots, given)
    ]


def values_of(
    nodes: Iterable[Variable], given: Mapping[Variable, Any], stable: bool = True
) -> dict[Variable, Any]:
    """The value of each node, by node."""
    nodes = list(nodes)
    return dict(zip(nodes, evaluate(as_run(nodes, stable), given)))


def norm(value: np.ndarray) -> float:
    """The Euclidean length, also where the squares would overflow or vanish."""
    return float(np.hypot.reduce(abs(value), axis=None, initial=0))


def arrays_in(value: Any) -> list[Any]:
    """An op with several results has a tuple for its value, and a dictionary for its gradient."""
    if isinstance(value, dict):
        value = tuple(value.values())
    items = value if isinstance(value, tuple) else [value]
    return [item for item in items if isinstance(item, np.ndarray | Variable)]


__getattr__ = moved_names(__name__)
