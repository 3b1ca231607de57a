"""Run a graph one node at a time.

    interpret([x * 2], {x: numpy.arange(3.0)})    # [array([0., 2., 4.])]

This is the debug mode, and the oracle against which every faster path is tested.
"""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable

# A watcher is told each node, the values of its inputs, and its own value.
Watcher = Callable[[Variable, list[Any], Any], None]


class Host:
    """The `xp` that an op computes with: NumPy's functions, and a few methods of our own.

    A GPU offers the same, so one `perform` of an op serves both.
    """

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def load(self, shared: SharedVariable) -> Any:
        """The current value of a shared variable, which must not be changed."""
        return shared._storage.on_host()

    def perform(self, node: Variable, *values: Any) -> Any:
        return node.op.perform(self, *values)

    def download(self, *values: Any) -> list[Any]:
        """The values as NumPy arrays, which they already are."""
        return list(values)

    upload = download

    def duplicate(self, value: Any) -> Any:
        """A copy of an array or of a random generator."""
        return value.copy("C") if hasattr(value, "shape") else copy.deepcopy(value)


host = Host()


def interpret(
    outputs: Sequence[Variable],
    given: Mapping[Variable, Any],
    xp: Any = host,
    watch: Watcher | None = None,
) -> list[Any]:
    """The values of `outputs`, which may share memory with each other and with what was given."""
    values = dict(given)
    nodes = [node for node in toposort(outputs, stop=given) if node not in given]
    uses_left = Counter(outputs)
    for node in nodes:
        uses_left.update(node.inputs)

    with np.errstate(all="ignore"):  # an infinity or a NaN is a value like any other
        for node in nodes:
            if isinstance(node, Constant):
                values[node] = node.data
            elif isinstance(node, SharedVariable):
                values[node] = xp.load(node)
            else:
                arguments = [values[x] for x in node.inputs]
                try:
                    values[node] = perform(node, xp, *arguments)
                except ValueError as error:
                    # Within a call such as conv2d, or a loop around one, show what was passed.
                    if site := node.origin.site or getattr(error.__context__, "site", None):
                        operands = site.operands(node, nodes)
                        passed = interpret(list(operands.values()), {**given, **values}, xp)
                        site.show_values(error, dict(zip(operands, passed)))
                    raise
                if watch:
                    *seen, result = xp.download(*arguments, values[node])
                    watch(node, seen, result)
            for x in node.inputs:
                uses_left[x] -= 1
                if uses_left[x] == 0:
                    del values[x]  # so that a long graph needs little memory
    return [values[output] for output in outputs]


def perform(node: Variable, xp: Any, *arguments: Any) -> Any:
    """The value of one node. An error says which of the user's expressions failed, and on what."""
    try:
        shapes = [getattr(argument, "shape", None) for argument in arguments]
        node.op.check(node, *shapes)
        result = xp.perform(node, *arguments)
    except Exception as error:
        if type(error) in (ValueError, IndexError, TypeError):
            raise type(error)(f"{error}\n{circumstances(node, arguments)}") from None
        error.add_note(circumstances(node, arguments))
        raise
    return np.asarray(result) if isinstance(result, np.generic) else result


def circumstances(node: Variable, arguments: Sequence[Any]) -> str:
    """For an error message: the node's formula, what arrived, and the user's line."""
    made_by = "the gradient of" if node.origin.rule == "gradient" else "written at"
    if node.origin.site:
        return f"  in {node.origin.site}\n  {made_by} {node.origin}"
    label = f"{node.name} = " if node.name else ""
    lines = [f"  in {label}{node._formula()}"]
    for x, value in zip(node.inputs, arguments):
        is_written_number = isinstance(x, Constant) and np.ndim(x.data) == 0
        if hasattr(value, "shape") and not is_written_number:
            arrived = f"has shape {value.shape}" if value.ndim else f"is {value}"
            lines.append(f"  where {x.name or x._formula()} {arrived} ({value.dtype})")
    lines.append(f"  {made_by} {node.origin}")
    return "\n".join(lines)
