"""Remembering that a group of nodes was one call.

`relu(x)` builds 0.5 * (x + abs(x)), and the graph holds only those three ops. A derivation should
still say `relu`, so `@composed` leaves a note in the result's origin. The note changes nothing that
is computed: only tinygraph.explain reads it.
"""

import functools
import inspect
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.origin import Call
from tinygraph.graph.variable import Variable

Function = TypeVar("Function", bound=Callable[..., Any])

COMPOSED: dict[str, Callable[..., Any]] = {}  # the decorated functions, by name


def composed(tensors: int, shown: str | None = None) -> Callable[[Function], Function]:
    """Decorate a function that is made of several ops, whose first arguments are `tensors`.

    `shown` is its public name, if that is not its own.
    """

    def decorate(function: Function) -> Function:
        parameters = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def noting(*positional: Any, **named: Any) -> Any:
            if len(positional) > len(parameters) or named.keys() & parameters[: len(positional)]:
                return function(*positional, **named)  # which says what is wrong with the call
            arguments = dict(zip(parameters, positional)) | named
            for name in arguments.keys() & parameters[:tensors]:
                arguments[name] = as_variable(arguments[name])
            results = function(**arguments)
            first = results[0] if isinstance(results, tuple) else results
            _note(first, shown or function.__name__, arguments)
            return results

        COMPOSED[shown or function.__name__] = noting
        return cast(Function, noting)

    return decorate


def _note(result: Variable, name: str, arguments: dict[str, Any]) -> None:
    operands = {key: x for key, x in arguments.items() if isinstance(x, Variable)}
    if result in operands.values():
        return
    way_to = _ways_down(result, set(operands.values()))
    paths = [(key, way_to[x]) for key, x in operands.items() if x in way_to]
    settings = [(key, _frozen(value)) for key, value in arguments.items() if _is_plain(value)]
    result.origin = result.origin._replace(call=Call(name, tuple(paths), tuple(settings)))


def _ways_down(top: Variable, ends: set[Variable]) -> dict[Variable, tuple[int, ...]]:
    ways: dict[Variable, tuple[int, ...]] = {top: ()}
    waiting = deque([top])
    while waiting and not ends <= ways.keys():
        node = waiting.popleft()
        for position, x in enumerate(node.inputs):
            if x not in ways:
                ways[x] = (*ways[node], position)
                if x not in ends:
                    waiting.append(x)
    return ways


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str | np.generic)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple | range) else value
