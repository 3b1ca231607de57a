"""Graphs as modules that need only NumPy, to read and to step through in a debugger."""

import keyword
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinygraph.autodiff import backward as sweep
from tinygraph.compile.assemble import assemble
from tinygraph.explain.spelling import HELPERS, array, in_numpy
from tinygraph.explain.values import as_run
from tinygraph.explain.working import Working
from tinygraph.gradient import _listed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.printing.drawing import backward_nodes
from tinygraph.printing.formulas import Names, is_given, is_random, symbol, write
from tinygraph.rewrite.engine import rewrite
from tinygraph.rewrite.simplify import RULES

Line = tuple[str, Any]  # the text, and the forward node or the number of the step that it computes


def _names(nodes: Iterable[Variable]) -> Names:
    def identifier(name: Any) -> str:
        name = re.sub("[^A-Za-z0-9_]+", "_", str(name))[:40]
        return name if name[0].isalpha() else f"v{name}"

    return Names(nodes, identifier, [*keyword.kwlist, *HELPERS, "np", "compute", "int", "bytes"])


def _stored(x: Any) -> str:
    value = x.data if isinstance(x, Constant) else x.get_value()
    if isinstance(value, np.random.RandomState):
        kind, words, *rest = value.get_state()
        return f"generator({kind!r}, {array(np.asarray(words))}, *{rest})"
    return array(value)


def _module(inputs: Sequence[Variable], names: Names, body: list[Line]) -> list[Line]:
    stored = [
        f"{name} = {_stored(x)}" for x, name in names.items() if x.op is None and x not in inputs
    ]
    used = set(
        re.findall(
            r"(\w+)\(", "\n".join([*(line for line, _ in body), *(line[:60] for line in stored)])
        )
    )
    head = ['"""Written by tinygraph.explain."""', "", "import numpy as np", "", ""]
    for name, (parameters, *statements) in HELPERS.items():
        if name in used:
            head += [f"def {name}({parameters}):", *(f"    {line}" for line in statements), "", ""]
    head.append(f"def compute({', '.join(names[x] for x in inputs)}):")
    head += [
        f'    {names[x]} = np.asarray({names[x]}, "{x.dtype}")'
        for x in inputs
        if hasattr(x.type, "dtype")
    ]
    foot = ["", "", "# What the graph held when this was written", *stored] if stored else []
    return [
        *((line, None) for line in head),
        *((f"    {line}".rstrip(), what) for line, what in body),
        *((line, None) for line in foot),
    ]


def to_numpy(inputs: Sequence[Variable], outputs: Any) -> str:
    """The source of a module whose `compute(*inputs)` returns `outputs`: one variable, or a list of them.

    A shared variable may be one of the inputs. If it is not, its present value is written at the module's end.
    """
    listed = [as_variable(x) for x in (outputs if isinstance(outputs, list | tuple) else [outputs])]
    fresh: dict[Variable, Variable] = {
        x: Variable(x.type, name=x.name) for x in _listed(inputs) if isinstance(x, SharedVariable)
    }
    inputs, roots, _ = assemble(
        [fresh.get(x, x) for x in _listed(inputs)], listed, None, fresh, True, "ignore"
    )
    roots = rewrite(as_run(roots), RULES)
    nodes = toposort([*inputs, *roots])
    names, backward = _names(nodes), backward_nodes(nodes)
    for root, written in zip(roots, listed):
        if root.op is not None and root not in names:
            names[root] = names.fresh(written.name) if written.name else names.numbered("output")
    known = {x: symbol(name) for x, name in names.items() if x.op is None}
    results, parts = write(
        roots,
        known,
        lambda x: symbol(names.get(x) or names.numbered("g" if x in backward else "v")),
        in_numpy,
        shared=0,
        longest=32,
        forced=lambda x: x in names or is_random(x),
    )
    backward = backward_nodes(
        toposort([part.node for part in parts])
    )  # with the casts that the spelling added
    body: list[str] = []
    for title, is_backward in ("Forward", False), ("Backward", True):
        if lines := [str(part) for part in parts if (part.node in backward) == is_backward]:
            body += ["", f"# {title}", *lines]
    returned = ", ".join(result.text.string for result in results)
    body.append(
        f"return [{returned}]" if isinstance(outputs, list | tuple) else f"return {returned}"
    )
    return (
        "\n".join(line for line, _ in _module(inputs, names, [(line, None) for line in body]))
        + "\n"
    )


def worked_module(
    cost: Variable, wrt: Sequence[Variable], turns: Sequence[sweep.Step]
) -> list[Line]:
    """A statement for each line of a derivation, in which nothing is simplified."""
    nodes = toposort([cost, *wrt])
    working = Working(cost, turns, _names(nodes), in_numpy)
    body: list[Line] = [
        ("", None),
        ("# Forward", None),
        *((str(part), part.node) for part in working.forward),
        ("", None),
        ("# Backward", None),
    ]
    for number, step in enumerate(working.steps):
        body += [(str(line), number) for line in [*step._parts, step]]
    reached = {turn.node for turn in turns if turn.gradient is not None}
    results = [
        f"{working.gradients[x].text}" if x in reached else f"np.zeros_like({working.names[x]})"
        for x in wrt
    ]
    body.append((f"return [{', '.join([working.names[cost], *results])}]", None))
    inputs = [x for x in nodes if is_given(x) and not isinstance(x, Constant | SharedVariable)]
    return _module(inputs, working.names, body)
