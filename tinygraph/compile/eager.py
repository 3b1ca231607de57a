"""Test values: under `config.compute_test_value`, each new node is computed at once, so a mistake stops at its line.

    x.tag.test_value = numpy.zeros((5, 3))
    T.dot(x, W).tag.test_value.shape
"""

import sys
import traceback
import warnings
from typing import Any

from tinygraph.compile.interpret import interpret
from tinygraph.configuration import config
from tinygraph.graph.op import Op
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Constant, SharedVariable, Variable

_build = Op.__call__


def get_test_value(x: Any) -> Any:
    """AttributeError if there is none."""
    if isinstance(x, SharedVariable):
        return x.get_value()
    return x.data if isinstance(x, Constant) else x.tag.test_value if isinstance(x, Variable) else x


def _build_and_compute(op: Op, *arguments: Any) -> Variable:
    node = _build(op, *arguments)
    if config.compute_test_value != "off" and node.origin.rule in (None, "gradient"):
        callers = [frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_stack(sys._getframe(1))]
        if not any(name.startswith("tinygraph.compile") for name in callers):
            # A loop's step is built on placeholders of our own, and gets its values once the loop is whole.
            _compute(node, quiet=any(name.startswith(("tinygraph.loops", "tinygraph.gradient")) for name in callers))
    return node


def _compute(node: Variable, quiet: bool) -> None:
    def is_known(x: Variable) -> bool:
        return isinstance(x, Constant | SharedVariable) or hasattr(x.tag, "test_value")

    given = {}
    for x in toposort([node], lambda x: () if is_known(x) else x.inputs):
        if is_known(x):
            try:
                given[x] = x.type.filter(get_test_value(x)) if x.op is None else x.tag.test_value
            except TypeError as error:
                raise TypeError(f"bad test value for {x}: {error}") from None
        elif x.op is None:
            message = f"{x} has no tag.test_value ({x.origin}), so {node.op} cannot be given one"
            if config.compute_test_value == "raise" and not quiet:
                raise ValueError(message)
            if config.compute_test_value == "warn" and not quiet:
                warnings.warn_explicit(message, UserWarning, node.origin.file, node.origin.line)
            return
    node.tag.test_value = interpret([node], given)[0]


Op.__call__ = _build_and_compute  # type: ignore[method-assign, assignment]
