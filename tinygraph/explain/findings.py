"""An answer to a question about a graph, and the words for a node in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinygraph.explain.values import Given
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, Variable
from tinygraph.pickles import Picklable
from tinygraph.printing.drawing import summary
from tinygraph.printing.formulas import brief
from tinygraph.printing.notation import printable


@dataclass(frozen=True, repr=False)
class Finding(Picklable):
    """An answer in words, and the `nodes` that it blames."""

    text: str
    nodes: Sequence[Variable] = ()

    def __repr__(self) -> str:
        return self.text


def spelled(node: Variable) -> str:
    """The top of its formula."""
    return printable(f"{node.name} = {brief(node)}" if node.name and node.op else brief(node))


def called(node: Variable) -> str:
    """A node's name or short formula, for a message."""
    return printable(node.name or brief(node))


def located(node: Variable) -> str:
    """The line of a message that says where the user wrote this node."""
    return f"\n  written at {node.origin}"


def operands_of(node: Variable, known: Given, place: tuple[int, ...] | None = None) -> str:
    """A clause with the operands' values, or only their elements at one `place` of the result."""
    operands = {}
    for x in node.inputs:
        if isinstance(x.type, TensorType) and not isinstance(x, Constant):
            value = known[x]
            if place is not None:
                value = np.broadcast_to(value, known[node].shape)
                value = np.asarray(value[place])
            operands[called(x)] = value
    clauses = [f"{name} is {summary(value)}" for name, value in operands.items()]
    return f", where {' and '.join(clauses)}" if clauses else ""
