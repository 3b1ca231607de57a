"""`clone`. With `share_inputs=False`, a shared variable's clone is a second node for the same value.

Lasagne's batch normalisation gives such a twin a default update, which then runs only where the twin is used.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from tinygraph.compile.assemble import in_place_of, pairs, replaced, retyped
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import leaves, substitute
from tinygraph.graph.variable import Constant, SharedVariable, Variable


def _forwarded(name: str) -> Any:
    return property(
        lambda twin: getattr(twin.original, name),
        lambda twin, value: setattr(twin.original, name, value),
    )


class Twin(SharedVariable):
    _storage, _conversion = map(_forwarded, ["_storage", "_conversion"])

    def __init__(self, shared: SharedVariable) -> None:
        Variable.__init__(self, shared.type, name=shared.name)
        self.original = _original(shared)


def _original(shared: SharedVariable) -> SharedVariable:
    return shared.original if isinstance(shared, Twin) else shared


def clone(
    output: Any,
    replace: Any = None,
    strict: bool = True,
    share_inputs: bool = True,
    copy_inputs: bool | None = None,
) -> Any:
    """`output`, a variable or several, with the replacements made. `copy_inputs` once meant `share_inputs`."""
    outputs = [as_variable(x) for x in (output if isinstance(output, list | tuple) else [output])]
    replacements = {
        old: in_place_of(old, new, "replacement") if strict else as_variable(new)
        for old, new in pairs(replace, "replace")
    }
    if not (share_inputs if copy_inputs is None else copy_inputs):
        for x in leaves(outputs):
            if not isinstance(x, Constant):
                replacements.setdefault(
                    x, Twin(x) if isinstance(x, SharedVariable) else Variable(x.type, name=x.name)
                )
    results = (replaced if strict else retyped)(outputs, replacements)
    return results if isinstance(output, list | tuple) else results[0]


def without_twins(
    outputs: Sequence[Variable],
    updates: Mapping[SharedVariable, Variable],
) -> tuple[list[Variable], dict[SharedVariable, Variable]]:
    """The same in terms of the originals. Of several updates to one value the last counts, as in Theano."""
    roots = [*outputs, *updates.values()]
    roots = substitute(roots, {x: x.original for x in leaves(roots) if isinstance(x, Twin)})
    return roots[: len(outputs)], dict(zip(map(_original, updates), roots[len(outputs) :]))
