"""Errors in the user's terms, from functions that lay their arguments out anew.

`conv2d` reorders the axes of its images, and may cut them into groups. Those shapes would mean
nothing to its caller. So each node that an `@opaque` function makes remembers the *site*, which is
that one call, and an error in it or in its gradient shows the call and the arguments' shapes.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.origin import current_origin, made_at
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.pickles import Picklable

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Site(Picklable):
    """One call of an opaque function."""

    name: str
    arguments: tuple[str, ...]  # as text
    labels: tuple[str, ...]  # what that text calls each symbolic argument

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.arguments)})"

    def operands(self, failed: Variable, graph: Sequence[Variable]) -> dict[str, Variable]:
        """The symbolic arguments by their labels, as they are in `graph`, which may be a copy."""
        found = {}
        for node in [*graph, *toposort([failed])]:  # of several copies, the failed one counts
            if node.origin.site is self and node.op is not None:
                for position, label in node.origin.reads:
                    found[label] = node.inputs[position]
        return {label: found[label] for label in self.labels if label in found}

    def show_values(self, error: Exception, values: Mapping[str, Any]) -> None:
        """Put a line for each argument below the line of `error` that shows this call."""
        call, inner_value = f"  in {self}", f"  where {self.name}(...) "
        lines = [line for line in str(error).split("\n") if not line.startswith(inner_value)]
        if call in lines:
            below = lines.index(call) + 1
            lines[below:below] = [f"  where {x} {_described(value)}" for x, value in values.items()]
        error.args = ("\n".join(lines),)
        vars(error)["site"] = self  # a loop around the call holds the arguments that never change


def _described(value: Any) -> str:
    holds_sizes = value.ndim <= 1 and value.size <= 6 and value.dtype.kind in "iu"
    return f"is {value}" if holds_sizes else f"has shape {value.shape} ({value.dtype})"


def opaque(shown: str | None = None) -> Callable[[Function], Function]:
    """Decorate a function whose inner nodes no error should show.

    `shown` is its public name, if that is not its own.
    """

    def decorate(function: Function) -> Function:
        parameters = list(inspect.signature(function).parameters.values())
        names = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

        @functools.wraps(function)
        def at_a_site(*positional: Any, **named: Any) -> Any:
            origin = current_origin()
            if origin.site is not None:  # the user's call is the outer one
                return function(*positional, **named)
            positional = tuple(map(_symbolic_if_tensor, positional))
            named = {name: _symbolic_if_tensor(value) for name, value in named.items()}
            unnamed = [f"argument_{place + 1}" for place in range(len(names), len(positional))]
            arguments = dict(zip(names + unnamed, positional)) | named
            arguments.pop("self", None)
            labels = _labels(arguments)
            texts = [_text(name, value, labels) for name, value in arguments.items()]
            site = Site(shown or function.__name__, tuple(texts), tuple(labels.values()))
            try:
                with made_at(origin._replace(site=site)):
                    result = function(*positional, **named)
            except ValueError as error:  # with test values, the nodes are run as they are made
                values = {label: _known_value(x) for x, label in labels.items()}
                site.show_values(error, {k: v for k, v in values.items() if v is not None})
                raise
            _note_readers(result, site, labels)
            return result

        return cast(Function, at_a_site)

    return decorate


def _symbolic_if_tensor(value: Any) -> Any:
    return as_variable(value) if isinstance(value, np.ndarray) and value.ndim > 1 else value


def _labels(arguments: Mapping[str, Any]) -> dict[Variable, str]:
    """A variable goes by its name, if it has one to itself, and else by that of its parameter."""
    labels: dict[Variable, str] = {}
    for parameter, x in arguments.items():
        if isinstance(x, Variable) and x not in labels:
            wish = str(x.name or parameter)
            labels[x] = f"{wish}_{len(labels) + 1}" if wish in labels.values() else wish
    return labels


def _text(parameter: str, value: Any, labels: Mapping[Variable, str]) -> str:
    if isinstance(value, Variable):
        return labels[value]
    return f"{parameter}={value!r:.60}"


def _known_value(x: Variable) -> Any:
    if hasattr(x, "get_value"):
        return x.get_value(borrow=True)
    value = getattr(x, "data", getattr(x.tag, "test_value", None))
    return None if value is None else np.asarray(value)


def _note_readers(result: Variable, site: Site, labels: Mapping[Variable, str]) -> None:
    """Note at which inputs the arguments enter. That stays true when `givens` replace them."""

    def inputs_if_inside(node: Variable) -> Sequence[Variable]:
        return node.inputs if node.origin.site is site else ()

    for node in toposort([result], inputs_if_inside):
        inputs = enumerate(inputs_if_inside(node))
        if reads := tuple((position, labels[x]) for position, x in inputs if x in labels):
            node.origin = node.origin._replace(reads=reads)
