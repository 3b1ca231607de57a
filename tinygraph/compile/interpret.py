"""Run a graph one node at a time. This is the debug mode, and the oracle against which faster paths are tested."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.backends.cpu import cpu
from tinygraph.backends.cuda.placement import perform_with_card
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.printing.formulas import brief

Watcher = Callable[[Variable, list[Any], Any], None]  # is told each node, its inputs' values and its own


def interpret(outputs: Sequence[Variable], given: Mapping[Variable, Any], xp: Any = cpu,
              watch: Watcher | None = None) -> list[Any]:
    """The values of `outputs`, which may share memory with each other and with what was given."""
    values = dict(given)
    nodes = [node for node in toposort(outputs, stop=given) if node not in given]
    uses_left = Counter([*outputs, *(x for node in nodes for x in node.inputs)])
    with np.errstate(all="ignore"):  # an infinity or a NaN is a value like any other
        for node in nodes:
            if isinstance(node, Constant | SharedVariable):
                values[node] = node.data if isinstance(node, Constant) else xp.load(node)
                continue
            arguments = [values[x] for x in node.inputs]
            values[node] = perform(node, xp, *arguments)
            if watch:
                *seen, result = [*arguments, values[node]] if xp is cpu else xp.download(*arguments, values[node])
                watch(node, seen, result)
            for x in node.inputs:
                uses_left[x] -= 1
                if not uses_left[x]:
                    del values[x]
    return [values[output] for output in outputs]


def perform(node: Variable, xp: Any, *arguments: Any) -> Any:
    """The value of one node. An error says which of the user's expressions failed, and on what."""
    try:
        node.op.check(node, *[getattr(argument, "shape", None) for argument in arguments])
        result = node.op.perform(xp, *arguments) if xp is cpu else perform_with_card(node, xp, *arguments)
    except Exception as error:
        if type(error) not in (ValueError, IndexError, TypeError):
            error.add_note(_circumstances(node, arguments))
            raise
        raise type(error)(f"{error}\n{_circumstances(node, arguments)}") from None
    return np.asarray(result) if isinstance(result, np.generic) else result


def _circumstances(node: Variable, arguments: Sequence[Any]) -> str:
    lines = [f"  in {node.name + ' = ' if node.name else ''}{brief(node)}"]
    for x, value in zip(node.inputs, arguments):
        if hasattr(value, "shape") and (value.ndim or not isinstance(x, Constant)):
            arrived = f"has shape {value.shape}" if value.ndim else f"is {value}"
            lines.append(f"  where {x.name or brief(x)} {arrived} ({value.dtype})")
    made_by = "the gradient of" if node.origin.rule == "gradient" else "written at"
    return "\n".join([*lines, f"  {made_by} {node.origin}"])
