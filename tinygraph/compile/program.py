"""Running a graph against the shared values: node by node, or by a step planned for the shapes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygraph.backends.base import Request, Step
from tinygraph.compile import stages
from tinygraph.compile.engine import Engine
from tinygraph.compile.prelude import write_prelude
from tinygraph.graph.interpret import interpret
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import SharedVariable, Variable
from tinygraph.loops.branch import choose, enclose_branches
from tinygraph.loops.loop import Loop
from tinygraph.plan.instructions import Advance, Plan, can_fail
from tinygraph.plan.lower import make_plan
from tinygraph.plan.scopes import UnknownShape

MOST_STEPS = 256  # that a program keeps, each for one set of shapes
FREE_PLANS = 64  # after these, a graph without loops gets one more plan for every ten calls


class Interpreted:
    """`roots` are the outputs, and then a new value for each of `targets`."""

    def __init__(
        self,
        inputs: Sequence[Variable],
        roots: list[Variable],
        targets: Sequence[SharedVariable],
        xp: Any,
        observer: Any = None,
        for_user: bool = True,
    ) -> None:
        self.inputs, self.roots, self.targets = inputs, enclose_branches(roots), targets
        self.xp, self.observer, self.for_user = xp, observer, for_user

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """The outputs, as new arrays. `arguments` are C-ordered arrays of the inputs' types."""
        xp, count = self.xp, len(self.roots) - len(self.targets)
        if xp.is_remote:
            xp.use()
        watch = self.observer and self.observer.watcher()
        values = interpret(self.roots, dict(zip(self.inputs, arguments)), xp, watch)
        values = [xp.duplicate(value) for value in values]
        results = xp.download(*values[:count]) if self.for_user else values[:count]
        xp.store(self.targets, values[count:])
        return results


class Program:
    """The same through a prelude, which finds the shapes, and then a step for those shapes."""

    def __init__(
        self,
        inputs: Sequence[Variable],
        roots: list[Variable],
        targets: Sequence[SharedVariable],
        engine: Engine,
        for_user: bool = False,
    ) -> None:
        self.inputs, self.targets, self.for_user = inputs, targets, for_user
        self.engine, self.xp = engine, engine.xp
        self.steps: dict[tuple, tuple[Step, str]] = {}  # by the shapes, with the largest array
        self.bound: dict[tuple, Callable[..., list[Any]]] = {}
        engine.step_caches.append(self.steps)
        engine.bound_caches.append(self.bound)
        self.calls = 0
        self.shapes_seen: set[tuple] = set()
        self._divide(roots)

    def _inner_program(
        self, inputs: Sequence[Variable], roots: list[Variable], targets: Sequence[SharedVariable]
    ) -> "Program":
        return Program(inputs, roots, targets, self.engine)

    def _divide(self, roots: list[Variable]) -> None:
        """Decide what the prelude computes, and what is left to plan."""
        self.roots = stages.staged(roots, self._inner_program)
        self.arguments = stages.arguments_of_step(self.roots, self.targets)
        self.prelude_definition = write_prelude(self.inputs, self.arguments, self.targets, self.xp)
        self.prelude = self.prelude_definition.function()
        self.steps.clear()
        self.bound.clear()
        planned = toposort(self.roots, stop=set(self.arguments))
        self.has_control = any(isinstance(x.op, Loop) or x.op == choose for x in planned)

    @np.errstate(all="ignore")  # an infinity or a NaN is a value like any other
    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """Run the prelude, and then the step for its shapes, which may first have to be made."""
        self.calls += 1
        shapes, values = self.prelude(*arguments)
        if shapes in self.bound:
            return self.bound[shapes](*values)
        if shapes not in self.steps:
            if self._planning_does_not_pay(shapes):
                rest = self.arguments, self.roots, self.targets
                return Interpreted(*rest, self.xp, for_user=self.for_user).run(values)
            shapes, values, plan = self._plan(arguments, shapes, values)
            if len(self.steps) == MOST_STEPS:
                oldest = next(iter(self.steps))
                self.bound.pop(oldest, None)
                del self.steps[oldest]
            self.steps[shapes] = self._prepare(plan, values), _largest_array(plan)
        step = self.engine.bind(*self.steps[shapes])
        self.bound[shapes] = step
        return step(*values)

    def _planning_does_not_pay(self, shapes: tuple) -> bool:
        """Where the shapes keep changing, as behind a mask, the interpreter is quicker."""
        if self.has_control or shapes in self.shapes_seen:
            return False
        if len(self.shapes_seen) >= min(FREE_PLANS + self.calls // 10, MOST_STEPS):
            return True
        self.shapes_seen.add(shapes)
        return False

    def _plan(
        self, arguments: Sequence[Any], shapes: tuple, values: Sequence[Any]
    ) -> tuple[tuple, Sequence[Any], Plan]:
        """Also gives the shapes and the values, which change if the prelude has to take on more."""
        while True:
            try:
                plan = make_plan(self.roots, self.targets, dict(zip(self.arguments, values)))
                return shapes, values, plan
            except UnknownShape as unknown:
                computed = dict(zip(self.arguments, values))
                self._divide(stages.run_early(self.roots, unknown.node, self._inner_program))
                shapes, values = self._prelude_again(arguments, computed)

    def _prelude_again(self, arguments: Sequence[Any], computed: dict[Variable, Any]) -> tuple:
        """As the new prelude, but what has been computed, and perhaps printed, is not run twice."""
        given = computed | dict(zip(self.inputs, arguments))
        given = {x: value for x, value in given.items() if not isinstance(x, SharedVariable)}
        prelude = write_prelude(list(given), self.arguments, self.targets, self.xp)
        return prelude.function()(*given.values())

    def _prepare(self, plan: Plan, values: Sequence[Any]) -> Step:
        storages = {
            array: x._storage
            for x, array in zip(self.arguments, plan.arguments)
            if isinstance(x, SharedVariable) and array in plan.replacements
        }
        step = self.engine.prepare(Request(plan, values, storages, self.for_user))
        draws = [array for array in plan.instructions if isinstance(array.op, Advance)]
        if draws and (step.fails_late or _may_fail_after_a_draw(plan)):
            generators = [plan.arguments.index(array.inputs[0]) for array in draws]
            return step._replace(bind=lambda scratch: _undoing(step.bind(scratch), generators))
        return step

    def sources(self) -> list[str]:
        """The text of the prelude, and of the step for each set of shapes so far."""
        return [self.prelude_definition.text, *(step.source for step, _ in self.steps.values())]

    @np.errstate(all="ignore")
    def source_for(self, arguments: Sequence[Any]) -> str:
        """The text of what these arguments would run."""
        _, values, plan = self._plan(arguments, *self.prelude(*arguments))
        return "\n".join([self.prelude_definition.text, self._prepare(plan, values).source])


def _largest_array(plan: Plan) -> str:
    arrays = [array for array, _ in plan.walk()]
    if not arrays:
        return "the scratch"
    array = max(arrays, key=lambda array: array.nbytes)
    what = array.name or f"a result of {getattr(array.op, 'name', type(array.op).__name__)}"
    return f"{what}, of shape {array.shape} and dtype {array.dtype}"


def _may_fail_after_a_draw(plan: Plan) -> bool:
    """The schedule puts every other check before the draws."""
    draws = [array for array in plan.instructions if isinstance(array.op, Advance)]
    checks = set(plan.after[draws[0]])
    others = [array for array in plan.instructions if can_fail(array) and array not in checks]
    fails_row_by_row = any(array.op.draw.distribution == "multinomial" for array in draws)
    if len(draws) == 1:  # a draw checks its own parameters before it moves the generator
        others = [array for array in others if array is not draws[0]]
    return fails_row_by_row or bool(others)


def _undoing(step: Callable[..., list[Any]], positions: list[int]) -> Callable[..., list[Any]]:
    """The step, which puts the generators at these positions back if it fails."""

    def run(*values: Any) -> list[Any]:
        states = [values[position].get_state() for position in positions]
        try:
            return step(*values)
        except Exception:
            for position, state in zip(positions, states):
                values[position].set_state(state)
            raise

    return run
