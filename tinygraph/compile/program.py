"""Running a graph by a step that was planned for the shapes at hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tinygraph.backends.base import Backend, Device, Request, Run, Step, quietly
from tinygraph.compile.dynamic_shapes.prelude import write_prelude
from tinygraph.compile.dynamic_shapes.staging import Staging
from tinygraph.compile.dynamic_shapes.survey import arguments_of_step
from tinygraph.compile.engine import Scratch
from tinygraph.compile.interpreted import Interpreted, Values
from tinygraph.graph.interpret import interpret
from tinygraph.graph.traverse import substitute, toposort
from tinygraph.graph.variable import SharedVariable, Variable
from tinygraph.loops.body import stand_in
from tinygraph.loops.branch import choose
from tinygraph.loops.idle import lazily
from tinygraph.loops.loop import Loop
from tinygraph.plan.instructions import Advance, Plan, can_fail
from tinygraph.plan.lower import make_plan
from tinygraph.plan.scopes import FailsIfItRuns, UnknownShape

MOST_STEPS = 256  # that a program keeps, each for one set of shapes
FREE_PLANS = 64  # after these, a graph without loops gets one more plan for every ten calls

Shapes = tuple[object, ...]  # what the prelude says of a call's arrays


class InterpretedOnDevice(Interpreted):
    """The interpreter, on the arrays of a back end."""

    xp: Device

    def run(self, arguments: Sequence[Any]) -> Values:
        return self.xp.as_current(super().run, arguments)

    def run_many(self, calls: Sequence[Values]) -> list[Values]:
        return self.xp.run_many(self.run, calls, self.targets)


class Program:
    """A prelude, which finds the shapes, and then a step for those shapes.

    `roots` are the outputs, and then a new value for each of `targets`.
    """

    for_user = False  # whether the outputs must be NumPy arrays

    def __init__(
        self,
        backend: Backend,
        scratch: Scratch,
        inputs: Sequence[Variable],
        roots: list[Variable],
        targets: Sequence[SharedVariable],
    ) -> None:
        self.backend, self.xp, self.scratch = backend, backend.xp, scratch
        self.inputs, self.targets = inputs, targets
        self.staging = Staging(partial(Program, backend, scratch))
        self.steps: dict[Shapes, Step] = {}
        self.calls = 0
        self.shapes_seen: set[Shapes] = set()
        self._divide(roots)

    def _divide(self, roots: list[Variable]) -> None:
        """Decide what the prelude computes, and what is left to plan."""
        self.roots = self.staging.staged(roots)
        self.arguments = arguments_of_step(self.roots, self.targets)
        self.prelude_definition = write_prelude(self.inputs, self.arguments, self.targets, self.xp)
        self.prelude = self.prelude_definition.function()
        self.interpreted: Interpreted | None = None
        self._forget(list(self.steps))
        planned = toposort(self.roots, stop=set(self.arguments))
        self.has_control = any(isinstance(x.op, Loop) or x.op == choose for x in planned)

    def run(self, arguments: Sequence[Any]) -> Values:
        """Run the prelude, and then the step for its shapes, which may first have to be made.

        `quietly` takes a tenth of a small call, so only the parts that compute with NumPy use it.
        """
        self.calls += 1
        shapes, values = self.prelude(*arguments)
        step = self.steps.get(shapes)
        if step is not None and not step.is_retired:
            run = self.scratch.runs.get(step) or self.scratch.admit(step)
            return run(*values)
        return self._run_without_a_step(arguments, shapes, values)

    @quietly
    def _run_without_a_step(
        self, arguments: Sequence[Any], shapes: Shapes, values: Sequence[Any]
    ) -> Values:
        self.xp.catch_up()
        if shapes in self.steps:  # but that step is retired
            self._forget([key for key, old in self.steps.items() if old.is_retired])
        if self._planning_does_not_pay(shapes):
            return self._interpret(values)
        shapes, values, plan = self._plan(arguments, shapes, values)
        if plan is None:
            return self._interpret(values)
        if len(self.steps) == MOST_STEPS:
            oldest = next(iter(self.steps))
            self._forget([oldest])
        self.steps[shapes] = self._prepare(plan, values)
        return self.scratch.admit(self.steps[shapes])(*values)

    def _forget(self, unwanted: list[Shapes]) -> None:
        for shapes in unwanted:
            self.scratch.forget(self.steps.pop(shapes))

    def _interpret(self, values: Sequence[Any]) -> Values:
        """What the prelude leaves, node by node."""
        if self.interpreted is None:
            places = {x: stand_in(x) for x in self.arguments if x.op is not None}
            inputs = [places.get(x, x) for x in self.arguments]
            roots = lazily(substitute(self.roots, places))
            self.interpreted = InterpretedOnDevice(
                inputs, roots, self.targets, xp=self.xp, for_user=self.for_user
            )
        return self.interpreted.run(values)

    def _planning_does_not_pay(self, shapes: Shapes) -> bool:
        """Where the shapes keep changing, as behind a mask, the interpreter is quicker."""
        if self.has_control or shapes in self.shapes_seen:
            return False
        if len(self.shapes_seen) >= min(FREE_PLANS + self.calls // 10, MOST_STEPS):
            return True
        self.shapes_seen.add(shapes)
        return False

    def _plan(
        self, arguments: Sequence[Any], shapes: Shapes, values: Sequence[Any]
    ) -> tuple[Shapes, Sequence[Any], Plan | None]:
        """Also gives the shapes and the values, which change if the prelude has to take on more.

        There is no plan if the call is right only as long as some loop does not run.
        """
        while True:
            try:
                plan = make_plan(self.roots, self.targets, dict(zip(self.arguments, values)))
                return shapes, values, plan
            except FailsIfItRuns:
                return shapes, values, None
            except UnknownShape as unknown:
                computed = dict(zip(self.arguments, values))
                self._divide(self.staging.run_early(self.roots, unknown.node))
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
            if isinstance(x, SharedVariable)
        }
        computed = toposort([x for x in self.arguments if x.op is not None])
        stands_alone = set(self.targets).isdisjoint(computed)
        step = self.backend.prepare(Request(plan, values, storages, self.for_user, stands_alone))
        step.largest_array = _largest_array(plan)
        draws = [array for array in plan.instructions if isinstance(array.op, Advance)]
        if draws and (step.fails_late or _may_fail_after_a_draw(plan)):
            generators = [plan.arguments.index(array.inputs[0]) for array in draws]
            step.on_scratch = _Undoing(step.on_scratch, generators).on_scratch
        return step

    def sources(self) -> list[str]:
        """The text of the prelude, and of the step for each set of shapes so far."""
        return [self.prelude_definition.text, *(step.source for step in self.steps.values())]

    @quietly
    def source_for(self, arguments: Sequence[Any]) -> str:
        """The text of what these arguments would run."""
        return self.xp.as_current(self._source_for, arguments)

    def _source_for(self, arguments: Sequence[Any]) -> str:
        _, values, plan = self._plan(arguments, *self.prelude(*arguments))
        rest = self._prepare(plan, values).source if plan else "# The rest runs node by node.\n"
        return "\n".join([self.prelude_definition.text, rest])


class MainProgram(Program):
    """The one that a function calls. Its loops and stages may run further programs."""

    for_user = True

    def __init__(
        self,
        backend: Backend,
        inputs: Sequence[Variable],
        roots: list[Variable],
        targets: Sequence[SharedVariable],
        written: list[Variable],
    ) -> None:
        """`written` is `roots` before the rewrites."""
        super().__init__(backend, Scratch(backend.xp), inputs, roots, targets)
        self.graphs = written, roots

    def run(self, arguments: Sequence[Any]) -> Values:
        try:
            if self.xp.is_remote:
                return self.xp.as_current(Program.run, self, arguments)
            return Program.run(self, arguments)
        except (ValueError, IndexError, TypeError) as error:
            raise self.xp.as_current(self._in_the_users_terms, error, arguments) from None

    def run_many(self, calls: Sequence[Values]) -> list[Values]:
        return self.xp.run_many(self.run, calls, self.targets)

    def _in_the_users_terms(self, error: Exception, arguments: Sequence[Any]) -> Exception:
        """A failed call has changed nothing, so the interpreter can meet the same fault again.

        Its error names the expression that the user wrote.
        """
        try:
            for roots in self.graphs:
                interpret(lazily(roots), dict(zip(self.inputs, arguments)), self.xp)
        except (ValueError, IndexError, TypeError) as clearer:
            return clearer
        return error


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
    fails_row_by_row = any(
        array.op_as(Advance).draw.distribution == "multinomial" for array in draws
    )
    if len(draws) == 1:  # a draw checks its own parameters before it moves the generator
        others = [array for array in others if array is not draws[0]]
    return fails_row_by_row or bool(others)


@dataclass
class _Undoing:
    """Wraps a step, so that the generators at these positions are put back if it fails."""

    wrapped: Callable[[Any], Run]
    positions: list[int]

    def on_scratch(self, scratch: Any) -> Run:
        return partial(self._run, self.wrapped(scratch))

    def _run(self, run: Run, *values: Any) -> Values:
        states = [values[position].get_state() for position in self.positions]
        try:
            return run(*values)
        except Exception:
            for position, state in zip(self.positions, states):
                values[position].set_state(state)
            raise
