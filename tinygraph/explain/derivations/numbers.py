"""Giving the lines of a derivation their shapes and their numbers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tinygraph.autodiff.grad import filled
from tinygraph.explain.notation.lines import Step
from tinygraph.explain.steps.record import Worked
from tinygraph.explain.values import Values, bound, values_of, without_test_values
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.printing.drawing import summary


def add_shapes(worked: Worked) -> None:
    """Each line gets the shape of its node, in letters where the numbers are not known."""
    for line in worked.lines:
        if line.about is not None:
            line.shape = worked.sizes.text(line.about)


def add_numbers(worked: Worked) -> None:
    """Each line gets its value, and that value's shape."""
    of_lines = [line.value for line in worked.lines if line.value is not None]
    nodes = [*worked.symbols, *of_lines]
    worked.values = dict(zip(nodes, evaluated(worked, nodes)))
    for line in worked.lines:
        if line.value is not None:
            line.numbers = summary(worked.values[line.value])
        if line.about in worked.values and isinstance(line.about.type, TensorType):
            line.shape = str(worked.values[line.about].shape)


def publish_steps(worked: Worked) -> None:
    """Steps are public, so they name the user's own nodes, and ordinary graphs."""
    unfold = worked.folding.unfold
    for line in worked.lines:
        if step := line.step:
            step.node, step.target = unfold(step.node), unfold(step.target)
            step.incoming = [unfold(g) for g in step.incoming]
            step.result = step.result and unfold(step.result)
            step.shape = line.shape
            step.evaluator = partial(_value_of_step, worked)


def evaluated(worked: Worked, nodes: Sequence[Variable], values: Values | None = None) -> list[Any]:
    """The values of folded nodes. `values` go before those that the derivation was given."""
    given = worked.given | bound(worked.roots, values)
    with without_test_values():
        for x, direction in zip(worked.wrt, worked.directions):
            if x.ndim and direction not in given:
                x = worked.folding.unfold(x)
                given[direction] = np.ones_like(values_of([x], given)[x], direction.dtype)
        graphs = [worked.folding.unfold(node) for node in nodes]
        found = values_of(graphs, given, worked.stable)
    return [found[graph] for graph in graphs]


def _value_of_step(worked: Worked, step: Step, values: Values | None) -> Any:
    return evaluated(worked, [step.result or filled(0, step.target)], values)[0]
