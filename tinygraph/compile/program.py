"""Running a function's graph against the shared state."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygraph.compile.interpret import Watcher, interpret
from tinygraph.graph.variable import SharedVariable, Variable


class Interpreted:
    """`roots` are the outputs and then a new value for each of `targets`. `written` are the same before rewriting."""

    watch: Watcher | None = None

    def __init__(self, inputs: Sequence[Variable], roots: Sequence[Variable], targets: Sequence[SharedVariable],
                 written: Sequence[Variable]) -> None:
        self.inputs, self.roots, self.targets = inputs, roots, targets

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        values = interpret(self.roots, dict(zip(self.inputs, arguments)), watch=self.watch)
        values = [np.array(v, order="C") if hasattr(v, "shape") else copy.deepcopy(v) for v in values]
        count = len(values) - len(self.targets)
        for target, value in zip(self.targets, values[count:]):
            target._storage, target._owned = value, True
        return values[:count]


Program = Interpreted
