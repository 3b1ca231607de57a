"""`clone`: a copy of a graph, with some of its nodes replaced.

With `share_inputs=False` the leaves are copied too. The copy of a shared variable is a second node
for the same value. Lasagne's batch normalisation relies on that: it gives the copy a default
update, which then runs only in the functions that use the copy.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from tinygraph.compile.assemble import replaced, retyped
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import leaves, substitute
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.rewrite.replacing import in_place_of, pairs


def _of_the_original(name: str) -> Any:
    """An attribute that is read from the original, and written to it."""
    return property(
        lambda self: getattr(self.original, name),
        lambda self, value: setattr(self.original, name, value),
    )


class SharedClone(SharedVariable):
    """A second node for the value that `original` holds."""

    _storage = _of_the_original("_storage")
    _conversion = _of_the_original("_conversion")

    def __init__(self, shared: SharedVariable) -> None:
        Variable.__init__(self, shared.type, name=shared.name)
        self.original = _original(shared)


def _original(shared: SharedVariable) -> SharedVariable:
    return shared.original if isinstance(shared, SharedClone) else shared


def leaf_like(x: Variable) -> Variable:
    """For `x.clone()`: a new leaf, which has the value of x if that is a constant or shared."""
    made: Variable
    if isinstance(x, SharedVariable):
        made = SharedClone(x)
    elif isinstance(x, Constant):
        made = Constant(x.type, x.data, x.name)
    else:
        made = x.type(x.name)
    vars(made.tag).update(vars(x.tag))
    return made


def clone(
    output: Any,
    replace: Any = None,
    strict: bool = True,
    share_inputs: bool = True,
    copy_inputs: bool | None = None,
) -> Any:
    """`output`, a variable or a list of them, with the nodes in `replace` replaced.

    With `strict`, each replacement must have the type of what it replaces. `copy_inputs` is an
    older name for `share_inputs`.

    >>> x, y = T.dscalar("x"), T.dscalar("y")
    >>> tinygraph.clone(T.exp(x) + x, {x: y})
    exp(y) + y
    """
    is_list = isinstance(output, list | tuple)
    outputs = [as_variable(x) for x in (output if is_list else [output])]
    replacements = {}
    for old, new in pairs(replace, "replace"):
        replacements[old] = in_place_of(old, new, "replacement") if strict else as_variable(new)

    if copy_inputs is not None:
        share_inputs = copy_inputs
    if not share_inputs:
        for leaf in leaves(outputs):
            if isinstance(leaf, SharedVariable):
                replacements.setdefault(leaf, SharedClone(leaf))
            elif not isinstance(leaf, Constant):
                replacements.setdefault(leaf, Variable(leaf.type, name=leaf.name))

    results = replaced(outputs, replacements) if strict else retyped(outputs, replacements)
    return results if is_list else results[0]


def in_terms_of_originals(
    outputs: Sequence[Variable], updates: Mapping[SharedVariable, Variable]
) -> tuple[list[Variable], dict[SharedVariable, Variable]]:
    """The outputs and updates, with its original in place of each `SharedClone`.

    If one value then has several updates, the last counts, as in Theano.
    """
    roots = [*outputs, *updates.values()]
    clones = [x for x in leaves(roots) if isinstance(x, SharedClone)]
    roots = substitute(roots, {x: x.original for x in clones})
    targets = [_original(target) for target in updates]
    return roots[: len(outputs)], dict(zip(targets, roots[len(outputs) :]))


def swapped(
    outputs: Sequence[Variable],
    updates: Mapping[SharedVariable, Variable],
    swap: Mapping[SharedVariable, SharedVariable],
) -> tuple[list[Variable], dict[SharedVariable, Variable]]:
    """The outputs and updates, on other shared variables."""
    roots = [*outputs, *updates.values()]
    used = {*leaves(roots), *updates}
    for old, new in swap.items():
        if not isinstance(new, SharedVariable) or old not in used:
            raise ValueError(
                f"cannot swap {old} for {new}: both must be shared, and the function must use {old}"
            )
    roots = substitute(roots, {old: in_place_of(old, new, "swap") for old, new in swap.items()})
    targets = [swap.get(target, target) for target in updates]
    return roots[: len(outputs)], dict(zip(targets, roots[len(outputs) :]))
