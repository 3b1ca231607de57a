"""From the arguments of `function` to one graph whose leaves all have values.

That takes three things: putting the givens in place, gathering the updates, and checking that the
inputs are just the leaves that are left.
"""

import warnings
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import leaves, substitute, toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.markers import Bypass
from tinygraph.rewrite.replacing import MissingInputError, in_place_of, pairs

# Nodes with what takes their place. That may also be a number or an array.
Pairs = Mapping[Any, Any] | Iterable[Sequence[Any]]


class UnusedInputError(Exception):
    """An input has no effect."""


def assemble(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    updates: Pairs | None,
    givens: Pairs | None,
    no_default_updates: bool | Iterable[SharedVariable],
    on_unused_input: str,
    strict: bool = True,
) -> tuple[list[Variable], list[Variable], dict[SharedVariable, Variable]]:
    """The inputs as leaves, the outputs, and every update, with the givens in place.

    Without `strict`, a given may have another type than the node that it replaces.
    """
    # An input may be a computed node. The graph is cut there, by putting a new leaf in its place.
    cuts = {x: Variable(x.type, name=x.name, origin=x.origin) for x in inputs if x.op is not None}
    inputs = [cuts.get(x, x) for x in inputs]
    replacements = cuts | _given_values(givens, cuts, strict)
    replace = replaced if strict else retyped

    new_values = _explicit_updates(updates)
    left_alone = set(no_default_updates) if isinstance(no_default_updates, Iterable) else set()
    while True:  # a default update may read another variable that has one
        roots = replace([*outputs, *new_values.values()], replacements)
        read = leaves(roots)
        defaults = _default_updates(read, except_for=left_alone.union(new_values))
        if no_default_updates is True or not defaults:
            break
        new_values |= defaults

    used = set(read)
    if not used.issuperset(inputs):
        used = _counted_as_used(roots, replacements)
    _check_inputs(inputs, read, used, on_unused_input)

    outputs, values = roots[: len(outputs)], roots[len(outputs) :]
    updates = {x: in_place_of(x, value, "update") for x, value in zip(new_values, values)}
    return inputs, outputs, updates


def replaced(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[Variable]:
    """`outputs` with the replacements made. Each has the type of the node that it replaces."""
    if not replacements:
        return list(outputs)
    _check_none_was_bypassed(outputs, replacements)
    return substitute(outputs, replacements)


def retyped(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[Variable]:
    """As `replaced`, for replacements of any type: each op works out its result's type anew."""
    _check_none_was_bypassed(outputs, replacements)
    new = dict(replacements)
    for node in toposort(outputs, stop=replacements):
        if node not in new:
            inputs = tuple(new[x] for x in node.inputs)
            new[node] = node if inputs == node.inputs else node.op(*inputs)
    return [new[output] for output in outputs]


def _check_none_was_bypassed(outputs: Sequence[Variable], old: Container[Variable]) -> None:
    """The gradient of log(sigmoid(a)) is taken from -softplus(-a), so it holds no sigmoid(a).

    Replacing that node would change the cost, and silently leave its gradient as it was.
    """
    for node in toposort(outputs, stop=old):
        if not isinstance(node.op, Bypass) or node in old:
            continue
        for skipped in node.inputs[1:]:
            if skipped in old:
                raise ValueError(
                    f"cannot replace {skipped} ({skipped.origin}): to stay finite, a gradient was "
                    "taken straight past it. Replace it first, with clone, and then take the "
                    "gradient"
                )


def _given_values(
    givens: Pairs | None, cuts: Mapping[Variable, Variable], strict: bool
) -> dict[Variable, Variable]:
    given = {}
    for old, new in pairs(givens, "givens"):
        given[old] = in_place_of(old, new, "given value") if strict else as_variable(new)
    values = replaced(list(given.values()), cuts)  # a given value may itself read an input
    return dict(zip(given, values))


def _explicit_updates(updates: Pairs | None) -> dict[SharedVariable, Variable]:
    new_values = {}
    for target, value in pairs(updates, "updates"):
        if not isinstance(target, SharedVariable):
            raise TypeError(
                f"only a shared variable can be updated, and {target} is not one ({target.origin})"
            )
        if target in new_values:
            raise ValueError(f"{target} has two updates ({target.origin})")
        new_values[target] = in_place_of(target, value, "update")
        if isinstance(value, Variable) and value.type != target.type:
            _check_keeps_its_axes(target, value)
    return new_values


def _check_keeps_its_axes(target: SharedVariable, value: Variable) -> None:
    """An update is not broadcast, so a row would take the place of a whole matrix."""
    for axis, length in enumerate(target.get_value(borrow=True).shape):
        if value.broadcastable[axis] and length != 1:
            raise TypeError(
                f"the update for {target} would shrink axis {axis} from {length} to 1, since it is "
                f"{value.type} ({value.origin}); if that is meant, pass it through T.unbroadcast"
            )


def _default_updates(
    read: Sequence[Variable], except_for: Container[Variable]
) -> dict[SharedVariable, Variable]:
    """A shared variable such as a random generator brings its own update to whatever reads it."""
    defaults = {}
    for x in read:
        if isinstance(x, SharedVariable) and hasattr(x, "default_update") and x not in except_for:
            defaults[x] = in_place_of(x, x.default_update, "default update")
    return defaults


def _counted_as_used(
    roots: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> set[Variable]:
    """Theano's graphs kept some inputs that ours do not need, and its users list them.

    A derivative uses whatever its function used, even where it is constant: grad(2 * x, x). One
    result of an `ifelse` over lists uses the branches of all.
    """
    used, waiting = set(), list(roots)
    while waiting:
        node = waiting.pop()
        if node in used:
            continue
        used.add(node)
        origin = node.origin
        waiting += [*node.inputs, *origin.companions]
        if origin.rule in ("gradient", "tangent") and origin.source is not None:
            waiting.append(origin.source)
        if node in replacements:  # what an origin remembers is from before the givens
            waiting.append(replacements[node])
    return used


def _check_inputs(
    inputs: Sequence[Variable], read: Sequence[Variable], used: set[Variable], on_unused_input: str
) -> None:
    """Refuse inputs that cannot be supplied, are listed twice, are unused or are missing."""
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
