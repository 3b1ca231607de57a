"""Checking what a user offers in place of a variable: an update, a given, or a swap."""

from collections.abc import Mapping
from typing import Any

from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops.shape import patternbroadcast


class MissingInputError(Exception):
    """The outputs depend on a variable that has no value."""


def pairs(container: Any, what: str) -> list[tuple[Variable, Any]]:
    """The entries of a dictionary, or of a sequence of pairs."""
    entries = list(container.items() if isinstance(container, Mapping) else container or ())
    for entry in entries:
        if not (
            isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], Variable)
        ):
            raise TypeError(f"{what} must pair variables with values, but it holds {entry!r:.80}")
    return entries


def in_place_of(old: Variable, new: Any, role: str) -> Variable:
    """`new` as a variable of the type of `old`."""
    if not isinstance(new, Variable):
        try:
            return Constant(old.type, old.type.filter(new).copy())
        except TypeError as error:
            raise TypeError(f"bad {role} for {old}: {error}") from None
    if isinstance(old.type, TensorType) and isinstance(new.type, TensorType):
        if (old.dtype, old.ndim) == (new.dtype, new.ndim):
            return patternbroadcast(new, old.broadcastable)
    elif old.type == new.type:
        return new
    widened = [getattr(x.type, "dtype", "") for x in (old, new)] == ["float32", "float64"]
    raise TypeError(
        f"the {role} for {old} must be {old.type}, but it is {new.type}"
        + (_where_float64_entered(new) if widened else f" ({new.origin})")
    )


def _where_float64_entered(node: Variable) -> str:
    while wide := [x for x in node.inputs if getattr(x.type, "dtype", "") == "float64"]:
        node = wide[0]
    operands = " and ".join(
        f"{x._formula(1)} is {x.dtype}" for x in node.inputs if isinstance(x.type, TensorType)
    )
    return (
        f"\n  float64 entered with {node._formula()}{', where ' + operands if operands else ''}"
        f"\n  written at {node.origin}\n  cast it to float32 there"
    )
