"""Running a function's graph against the shared state: node by node, or through a step planned for the shapes."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.backends import configured
from tinygraph.backends.cpu import cpu
from tinygraph.compile.cuda import CudaEmitter
from tinygraph.compile.emit import Emitter
from tinygraph.compile.native import step_for
from tinygraph.compile.plan import make_plan
from tinygraph.compile.prelude import find_arguments, write_prelude
from tinygraph.compile.schedule import Plan
from tinygraph.graph.interpret import Watcher, interpret
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import SharedVariable, Variable

MOST_PLANS = 16  # that a function keeps


def copied(value: Any) -> Any:
    """Of an array on either device, or of a generator."""
    return value.copy("C") if hasattr(value, "shape") else copy.deepcopy(value)


class Interpreted:
    """`roots` are the outputs and then a new value for each of `targets`. `written` are the same before rewriting.

    With a back end `xp`, results are its arrays. Without, it runs on the configured device and gives NumPy arrays.
    """

    watch: Watcher | None = None

    def __init__(
        self,
        inputs: Sequence[Variable],
        roots: Sequence[Variable],
        targets: Sequence[SharedVariable],
        written: Sequence[Variable],
        xp: Any = None,
    ) -> None:
        self.inputs, self.roots, self.targets, self.written = inputs, roots, targets, written
        self.xp, self.for_user = xp or configured(), xp is None

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """The outputs, as new arrays. `arguments` are C-ordered arrays of the inputs' types."""
        return self.interpret(dict(zip(self.inputs, arguments)))

    def interpret(self, given: Mapping[Variable, Any]) -> list[Any]:
        xp, count = self.xp, len(self.roots) - len(self.targets)
        if xp is not cpu:
            xp.use()
        values = interpret(self.roots, given, xp, self.watch)
        values = [copied(value) for value in values]
        results = (
            values[:count]
            if xp is cpu
            else (xp.download if self.for_user else xp.upload)(*values[:count])
        )
        xp.store(self.targets, values[count:])
        return results


class Program(Interpreted):
    def __init__(
        self,
        inputs: Sequence[Variable],
        roots: Sequence[Variable],
        targets: Sequence[SharedVariable],
        written: Sequence[Variable],
        xp: Any = None,
    ) -> None:
        super().__init__(inputs, roots, targets, written, xp)
        self.host_targets = [
            x for x in targets if self.xp is cpu or not isinstance(x.type, TensorType)
        ]
        self.arguments = find_arguments(roots, targets)
        self.prelude = write_prelude(inputs, self.arguments, targets, self.xp)
        self.steps: dict[tuple, Callable[..., Any]] = {}
        self.calls = self.plans_made = 0

    @np.errstate(all="ignore")
    def run(self, arguments: Sequence[Any]) -> list[Any]:
        self.calls += 1
        for target in self.host_targets:
            target._storage.on_host_to_update()
        try:
            shapes, values = self.prelude(*arguments)
            step = self.steps.get(shapes) or self.new_step(shapes, values)
            return step(*values)
        except (ValueError, IndexError, TypeError) as error:
            failure = error
        # Nothing has changed, so the interpreter can fail in the same way, and in terms of what the user wrote.
        for roots in (self.written, self.roots):
            interpret(roots, dict(zip(self.inputs, arguments)), self.xp)
        raise failure

    def new_step(self, shapes: tuple, values: Sequence[Any]) -> Callable[..., Any]:
        if (
            self.plans_made > MOST_PLANS + self.calls // 100
        ):  # the shapes keep changing, so planning does not pay
            return lambda *values: self.interpret(dict(zip(self.arguments, values)))
        step = step_for(self.plan(values)) if self.xp is cpu else self.emitted(values)
        if len(self.steps) == MOST_PLANS:
            del self.steps[next(iter(self.steps))]
        self.steps[shapes] = step
        self.plans_made += 1
        return step

    def plan(self, values: Sequence[Any]) -> Plan:
        return make_plan(self.roots, self.targets, dict(zip(self.arguments, values)))

    def emitted(self, values: Sequence[Any]) -> Any:
        plan = self.plan(values)
        if self.xp is not cpu:
            return CudaEmitter(plan, self.xp, values, self.for_user).emit()
        return Emitter(plan).emit()

    def sources(self) -> list[str]:
        """The text of the prelude, and of the step for each set of shapes so far."""
        return [function.source for function in [self.prelude, *self.steps.values()]]  # type: ignore[attr-defined]

    @np.errstate(all="ignore")
    def source_for(self, arguments: Sequence[Any]) -> str:
        """The text of what these arguments would run."""
        return "\n".join([self.sources()[0], self.emitted(self.prelude(*arguments)[1]).source])
