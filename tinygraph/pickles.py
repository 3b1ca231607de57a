"""The one entry through which pickles name the library's classes and functions.

pickle would name a class by the file that it is in, which could then never move. So we have it
write `find(1, "op", "Dot")`, and migrations.py says in which files the ops are today. Stored
pickles name this module and `find`: neither may be renamed.
"""

import copy
import functools
import importlib
import operator
import sys
from pickle import UnpicklingError
from types import FunctionType
from typing import Any, Self

VERSION = 1


class Picklable:
    """The base of every class of ours whose instances can be stored, but for named tuples."""

    def __reduce_ex__(self, protocol: object) -> str | tuple[object, ...]:
        recipe = object.__reduce_ex__(self, 2)
        return recipe if isinstance(recipe, str) else _without_paths(recipe)

    def __copy__(self) -> Self:
        """As `copy.copy` would do. It must not meet the stand-ins, which only pickle resolves."""
        recipe = object.__reduce_ex__(self, 2)
        if isinstance(recipe, str):
            return self
        return copy._reconstruct(self, None, *recipe)  # type: ignore[attr-defined]


def find(version: int, group: str, name: str) -> object:
    """The class or the function that a pickle means."""
    from tinygraph.migrations import HOMES

    if version > VERSION:
        raise UnpicklingError(f"this pickle has version {version}; it needs a newer tinygraph")
    for home in HOMES.get(group, "").split():
        module = importlib.import_module(f"tinygraph.{home}")
        found = vars(module).get(name)
        if getattr(found, "__module__", None) == module.__name__:
            return found
    raise UnpicklingError(f"this pickle holds the {group} {name}; it needs a newer tinygraph")


def _without_paths(recipe: Any) -> tuple[object, ...]:
    """What a `__reduce__` gave, changed so that pickle meets none of our classes or functions."""
    function, arguments, *rest = recipe
    if rest and type(rest[0]) is dict:  # the attributes
        rest[0] = {name: _hidden(value) for name, value in rest[0].items()}
    elif rest:
        rest[0] = _hidden(rest[0])
    return operator.call, _hidden((function, *arguments)), *rest


class _StandIn:
    """It is pickled in the place of `value`, and is loaded as that value."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[object, ...]:
        if isinstance(self.value, type | FunctionType):
            return find, (VERSION, _group_of(self.value), self.value.__name__)
        return _without_paths(self.value.__reduce_ex__(2))


_stand_in_for_definition = functools.cache(_StandIn)  # so that a pickle spells each name once


def _hidden(value: Any) -> Any:
    """`value`, or a stand-in if it would be named by its file.

    Lists and dictionaries are left alone. A changed copy would no longer be the same object as
    that which the program holds elsewhere.
    """
    if isinstance(value, type | FunctionType):
        is_ours = (
            _group_of(value) and vars(sys.modules[value.__module__]).get(value.__name__) is value
        )
        return _stand_in_for_definition(value) if is_ours else value
    if type(value) is functools.partial:
        parts = value.func, value.args
        return value if _hidden(parts) is parts else _StandIn(value)
    if type(value) is tuple:
        items = tuple(map(_hidden, value))
        return value if all(map(operator.is_, items, value)) else items
    is_named_tuple = isinstance(value, tuple) and _group_of(type(value))
    return _StandIn(value) if is_named_tuple else value


def _group_of(definition: type | FunctionType) -> str | None:
    return _groups().get(definition.__module__)


@functools.cache
def _groups() -> dict[str, str]:
    from tinygraph.migrations import HOMES

    return {f"tinygraph.{home}": group for group, homes in HOMES.items() for home in homes.split()}
