"""Test values: computing each new node at once, so that a mistake stops at its own line.

config.compute_test_value = "raise"
x.tag.test_value = numpy.zeros((5, 3))
T.dot(x, W).tag.test_value.shape
"""

import traceback
import warnings
from typing import Any

from tinygraph.configuration import config
from tinygraph.graph.interpret import interpret
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable


def get_test_value(x: Any) -> Any:
    """The value that `x` has while a graph is built. Raises AttributeError if it has none."""
    if isinstance(x, SharedVariable):
        return x.get_value()
    if isinstance(x, Constant):
        return x.data
    return x.tag.test_value if isinstance(x, Variable) else x


def attach_test_value(node: Variable) -> None:
    """Give a new node its `tag.test_value`, if all that it depends on has one."""
    if node.origin.rule not in (None, "gradient") or _is_called_from("tinygraph.compile"):
        return  # the nodes that compiling makes are not the user's
    given = {}
    for x in toposort([node], lambda x: () if _has_value(x) else x.inputs):
        if _has_value(x):
            given[x] = _checked_value(x)
        elif x.op is None:
            _report_missing(x, node)
            return
    node.tag.test_value = interpret([node], given)[0]


def _has_value(x: Variable) -> bool:
    return isinstance(x, Constant | SharedVariable) or hasattr(x.tag, "test_value")


def _checked_value(x: Variable) -> Any:
    if x.op is not None:
        return x.tag.test_value
    try:
        return x.type.filter(get_test_value(x))
    except TypeError as error:
        raise TypeError(f"bad test value for {x}: {error}") from None


def _report_missing(leaf: Variable, node: Variable) -> None:
    if _is_called_from("tinygraph.loops", "tinygraph.gradient", "tinygraph.autodiff.grad"):
        return  # a loop's body is built on placeholders, and gets its values once the loop is whole
    message = f"{leaf} has no tag.test_value ({leaf.origin}), so {node.op} cannot be given one"
    if config.compute_test_value == "raise":
        raise ValueError(message)
    if config.compute_test_value == "warn":
        warnings.warn_explicit(message, UserWarning, node.origin.file, node.origin.line)


def _is_called_from(*packages: str) -> bool:
    modules = (frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_stack(None))
    return any(module.startswith(packages) for module in modules)
