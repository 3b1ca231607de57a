"""Where a NaN or an infinity came from."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.autodiff.chain_rule import data_inputs
from tinygraph.explain.findings import Finding, located, operands_of, spelled
from tinygraph.explain.values import Given, Values, arrays_in, as_run, bound, evaluate
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.loops.branch import choose
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.scalar import switch
from tinygraph.printing.drawing import differentiated, outputs_of

Test = Callable[[np.ndarray], np.ndarray]  # such as np.isnan


def why_nan(outputs: Any, values: Values | None = None) -> Finding:
    """The node at which a NaN or an infinity in `outputs` began. `outputs` are variables, or a compiled function."""
    several = outputs if isinstance(outputs, list | tuple) else [outputs]
    wrong = [thing for thing in several if not isinstance(thing, Variable)]
    if wrong and not hasattr(outputs, "maker"):
        raise TypeError(
            "why_nan takes a variable, a list of variables or a compiled function, such as a "
            f"model's cost or a step's .function, but got an object of type {type(wrong[0]).__name__}"
        )
    if values is not None and not isinstance(values, Mapping):
        raise TypeError(
            "why_nan takes the inputs' values as a dict, by variable or by name, "
            f"but got an object of type {type(values).__name__}"
        )
    roots = outputs_of(outputs)
    defaults = {}
    if hasattr(outputs, "maker"):
        for x, value in zip(outputs._definition[1], outputs._signature.defaults):
            if value is not None:
                defaults[x] = value
    return first_fault(as_run(roots), defaults | bound(roots, values))


def first_fault(roots: Sequence[Variable], given: Mapping[Variable, Any]) -> Finding:
    """Run the graph, and describe the first place where it goes wrong."""
    nodes = toposort(roots)
    known = dict(zip(nodes, evaluate(nodes, given)))

    lines = []
    blamed: list[Variable] = []
    for word, test in (("NaN", np.isnan), ("infinity", np.isinf)):
        # inf - inf and 0 * inf begin with an infinity.
        node = _source(data_inputs(blamed[0]) if blamed else roots, test, known)
        if node is not None:
            which = "That" if blamed else "The first"
            lines.append(f"{which} {word} {_described(node, test, known)}")
            blamed.append(node)
    return Finding("\n".join(lines) or "Every value is finite.", blamed)


def _source(candidates: Sequence[Variable], test: Test, known: Given) -> Variable | None:
    """Follow such values back, so that one that does no harm is not blamed."""
    found = None
    while True:
        bad = [x for x in candidates if any(test(array).any() for array in arrays_in(known[x]))]
        if not bad:
            return found
        found = bad[0]
        candidates = data_inputs(found)
        if found.op in (switch, choose):  # only the branch that was taken counts
            condition = np.broadcast_to(known[found.inputs[0]], known[found].shape)
            taken = condition[test(known[found])]
            candidates = [found.inputs[1 if taken[0] else 2]]


def _described(node: Variable, test: Test, known: Given) -> str:
    place: tuple[int, ...] = ()
    if isinstance(node.type, TensorType):
        place = tuple(np.argwhere(test(known[node]))[0].tolist())
    text = f"arises in {spelled(node)}" if node.op else f"is given in {spelled(node)}"
    if place:
        text += f" at {list(place)}"
    text += operands_of(node, known, place if isinstance(node.op, Elemwise) else None)
    if rule := differentiated(node):
        text += f"\n  in the gradient of {spelled(rule)}"
    return text + located(node)
