"""From what `function` is told to one closed graph: givens put in, updates gathered, inputs checked."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import leaves, substitute, toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.markers import Bypass
from tinygraph.rewrite.replacing import MissingInputError, in_place_of, pairs


class UnusedInputError(Exception):
    """An input has no effect."""


def replaced(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[Variable]:
    if not replacements:
        return list(outputs)
    for node in toposort(outputs, stop=replacements):
        if isinstance(node.op, Bypass) and node not in replacements:
            for skipped in filter(replacements.__contains__, node.inputs[1:]):
                raise ValueError(
                    f"cannot replace {skipped} ({skipped.origin}): to stay finite, a gradient was taken "
                    "straight past it. Replace it first, with clone, and then take the gradient"
                )
    return substitute(outputs, replacements)


def retyped(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[Variable]:
    """As `replaced`, for replacements of any type: each op works out its result's type anew."""
    replaced(outputs, replacements)  # for its refusal
    new = dict(replacements)
    for node in toposort(outputs, stop=replacements):
        if node not in new:
            inputs = tuple(new[x] for x in node.inputs)
            new[node] = node if inputs == node.inputs else node.op(*inputs)
    return [new[output] for output in outputs]


def assemble(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    updates: Any,
    givens: Any,
    no_default_updates: Any,
    on_unused_input: str,
    strict: bool = True,
) -> tuple[list[Variable], list[Variable], dict[SharedVariable, Variable]]:
    """The inputs as leaves, the outputs, and every update, with the givens in place."""
    # An input may be any node. The graph is cut there.
    cuts = {x: Variable(x.type, name=x.name, origin=x.origin) for x in inputs if x.op is not None}
    given = {
        old: in_place_of(old, new, "given value") if strict else as_variable(new)
        for old, new in pairs(givens, "givens")
    }
    replacements = cuts | dict(zip(given, replaced(list(given.values()), cuts)))
    new_values = _explicit_updates(updates)
    frozen = set(no_default_updates) if isinstance(no_default_updates, Iterable) else set()
    while True:  # a default update may read another variable that has one
        roots = (replaced if strict else retyped)([*outputs, *new_values.values()], replacements)
        read = leaves(roots)
        defaults = {
            x: in_place_of(x, x.default_update, "default update")
            for x in read
            if isinstance(x, SharedVariable)
            and hasattr(x, "default_update")
            and x not in new_values
            and x not in frozen
        }
        if no_default_updates is True or not defaults:
            break
        new_values |= defaults
    inputs = [cuts.get(x, x) for x in inputs]
    used = (
        read
        if set(read).issuperset(inputs)
        else [cuts.get(x, x) for x in toposort(read, _inputs_and_cost)]
    )
    _check_inputs(inputs, read, set(used), on_unused_input)
    return (
        inputs,
        roots[: len(outputs)],
        {x: in_place_of(x, new, "update") for x, new in zip(new_values, roots[len(outputs) :])},
    )


def _explicit_updates(updates: Any) -> dict[SharedVariable, Variable]:
    new_values = {}
    for target, value in pairs(updates, "updates"):
        if not isinstance(target, SharedVariable):
            raise TypeError(
                f"only a shared variable can be updated, and {target} is not one ({target.origin})"
            )
        if target in new_values:
            raise ValueError(f"{target} has two updates ({target.origin})")
        new_values[target] = in_place_of(target, value, "update")
    return new_values


def _inputs_and_cost(node: Variable) -> Sequence[Variable]:
    """A gradient counts as using whatever its cost used, even where it is constant: grad(2 * x, x)."""
    return (
        (*node.inputs, node.origin.source)
        if node.origin.rule == "gradient" and node.origin.source
        else node.inputs
    )


def _check_inputs(
    inputs: Sequence[Variable], read: Sequence[Variable], used: set, on_unused_input: str
) -> None:
    if on_unused_input not in ("raise", "warn", "ignore"):
        raise ValueError(f"on_unused_input must be raise, warn or ignore, not {on_unused_input!r}")
    supplied = set()
    for position, x in enumerate(inputs):
        if isinstance(x, Constant | SharedVariable):
            raise TypeError(
                f"{x} has a value of its own, so it cannot be an input; to replace it use givens"
            )
        if x in supplied:
            raise UnusedInputError(f"{x} is listed twice among the inputs")
        supplied.add(x)
        if x not in used and on_unused_input != "ignore":
            message = (
                f"input {position}, {x}, is not used; pass on_unused_input='ignore' to allow that"
            )
            if on_unused_input == "raise":
                raise UnusedInputError(message)
            warnings.warn(message, stacklevel=4)
    for x in read:
        if x not in supplied and not isinstance(x, Constant | SharedVariable):
            raise MissingInputError(
                f"{x} is needed but is neither an input nor a given ({x.origin})"
            )
