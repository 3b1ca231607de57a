"""Running a function's graph against the shared state: node by node, or through a step planned for the shapes."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.backends.cpu import cpu
from tinygraph.compile.emit import Emitter, commit
from tinygraph.compile.interpret import Watcher, interpret
from tinygraph.compile.native import step_for
from tinygraph.compile.plan import make_plan
from tinygraph.compile.prelude import find_arguments, write_prelude
from tinygraph.compile.schedule import Plan
from tinygraph.graph.variable import SharedVariable, Variable

MOST_PLANS = 16  # that a function keeps


class Interpreted:
    """`roots` are the outputs and then a new value for each of `targets`. `written` are the same before rewriting."""

    watch: Watcher | None = None

    def __init__(self, inputs: Sequence[Variable], roots: Sequence[Variable], targets: Sequence[SharedVariable],
                 written: Sequence[Variable]) -> None:
        self.inputs, self.roots, self.targets, self.written = inputs, roots, targets, written

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """The outputs, as new arrays. `arguments` are C-ordered arrays of the inputs' types."""
        return self.interpret(dict(zip(self.inputs, arguments)))

    def interpret(self, given: Mapping[Variable, Any]) -> list[Any]:
        values = interpret(self.roots, given, watch=self.watch)
        values = [np.array(value, order="C") if hasattr(value, "shape") else copy.deepcopy(value) for value in values]
        count = len(values) - len(self.targets)
        commit(*[(vars(target).update, {"_storage": value, "_owned": True})
                 for target, value in zip(self.targets, values[count:])])
        return values[:count]


class Program(Interpreted):
    def __init__(self, inputs: Sequence[Variable], roots: Sequence[Variable], targets: Sequence[SharedVariable],
                 written: Sequence[Variable]) -> None:
        super().__init__(inputs, roots, targets, written)
        self.arguments = find_arguments(roots, targets)
        self.prelude = write_prelude(inputs, self.arguments, targets, cpu)
        self.steps: dict[tuple, Callable[..., Any]] = {}
        self.calls = self.plans_made = 0

    @np.errstate(all="ignore")
    def run(self, arguments: Sequence[Any]) -> list[Any]:
        self.calls += 1
        for target in self.targets:
            if not target._owned:
                target._take_ownership()
        try:
            shapes, values = self.prelude(*arguments)
            return (self.steps.get(shapes) or self.new_step(shapes, values))(*values)
        except (ValueError, IndexError, TypeError) as error:
            failure = error
        # Nothing has changed, so the interpreter can fail in the same way, and in terms of what the user wrote.
        for roots in (self.written, self.roots):
            interpret(roots, dict(zip(self.inputs, arguments)))
        raise failure

    def new_step(self, shapes: tuple, values: Sequence[Any]) -> Callable[..., Any]:
        if self.plans_made > MOST_PLANS + self.calls // 100:  # the shapes keep changing, so planning does not pay
            return lambda *values: self.interpret(dict(zip(self.arguments, values)))
        step = step_for(self.plan(values))
        if len(self.steps) == MOST_PLANS:
            del self.steps[next(iter(self.steps))]
        self.steps[shapes] = step
        self.plans_made += 1
        return step

    def plan(self, values: Sequence[Any]) -> Plan:
        return make_plan(self.roots, self.targets, dict(zip(self.arguments, values)))

    def sources(self) -> list[str]:
        """The text of the prelude, and of the step for each set of shapes so far."""
        return [function.source for function in [self.prelude, *self.steps.values()]]  # type: ignore[attr-defined]

    @np.errstate(all="ignore")
    def source_for(self, arguments: Sequence[Any]) -> str:
        """The text of what these arguments would run."""
        step: Any = Emitter(self.plan(self.prelude(*arguments)[1])).emit()
        return "\n".join([self.sources()[0], step.source])
