"""`native=auto`: a back end that starts on a plain one, and moves to one that has to build its code.

It moves once the function has done enough work to repay the build. The work is counted from the
plans and never timed, so the move comes at the same call in every run.
"""

import dataclasses
import os
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any
from weakref import WeakSet

from tinygraph.backends.base import Backend, BuildError, BuildingBackend, Request, Run, Step
from tinygraph.plan.instructions import AddProduct, AddTwoProducts, Compute, Plan, Product, work_of

WORK_BEFORE_BUILDING = 0.05  # seconds, as `_estimated_seconds` counts them

# So that a process tries each compiler once, and warns once.
_broken_compilers: set[tuple[str | None, str | None]] = set()


class AutoBackend:
    """For one function. `make_fast` is called only if that runs for long enough."""

    def __init__(self, plain: Backend, make_fast: Callable[[], BuildingBackend]) -> None:
        self.xp = plain.xp
        self._plain, self._make_fast = plain, make_fast
        self._plain_steps: WeakSet[Step] = WeakSet()
        self._seconds = 0.0  # of work on the plain back end so far
        self._move_at: float | None = None

    @cached_property
    def _fast(self) -> BuildingBackend:
        return self._make_fast()

    def prepare(self, request: Request) -> Step:
        if compiler_is_broken():
            return self._plain.prepare(request)
        if self._move_at is None or self._seconds < self._move_at:
            return self._counted_step(request)
        try:
            return self._fast.prepare(request)
        except BuildError as error:
            give_up_on_compiler(error)
            return self._plain.prepare(request)

    def _counted_step(self, request: Request) -> Step:
        """The plain back end's step, which also adds up its work."""
        plain = self._plain.prepare(request)
        request = request._replace(values=())  # so that we keep no caller's array alive
        counting = partial(self._counting, plain, request, _estimated_seconds(request.plan))
        step = dataclasses.replace(plain, on_scratch=counting)
        self._plain_steps.add(step)
        return step

    def _counting(self, plain: Step, request: Request, seconds: float, scratch: Any) -> Run:
        return partial(self._count_and_run, plain.on_scratch(scratch), request, seconds)

    def _count_and_run(self, run: Run, request: Request, seconds: float, *values: Any) -> list[Any]:
        """Start the compiler after enough work, and later retire the plain steps."""
        is_first_call = self._seconds == 0
        self._seconds += seconds
        if self._move_at is None:
            if self._seconds >= WORK_BEFORE_BUILDING and not is_first_call:
                self._move_at = self._seconds + self._start_building(request)
        elif self._seconds >= self._move_at:
            for step in self._plain_steps:
                step.is_retired = True
        return run(*values)

    def _start_building(self, request: Request) -> float:
        """For about how many seconds the compiler will work beside us, so that no call waits long."""
        if compiler_is_broken():
            return 0
        try:
            return self._fast.build_ahead(request)
        except BuildError as error:
            give_up_on_compiler(error)
            return 0


def compiler_is_broken() -> bool:
    return _compiler() in _broken_compilers


def give_up_on_compiler(error: BuildError) -> None:
    """Say that NumPy takes over, and remember not to try again."""
    _broken_compilers.add(_compiler())
    message = (
        f"tinygraph runs on NumPy, which is slower than its native path: {error}. "
        "TINYGRAPH_FLAGS=native=off chooses that without this message."
    )
    warnings.warn(message, stacklevel=1)


def _compiler() -> tuple[str | None, str | None]:
    return os.environ.get("CC"), os.environ.get("CFLAGS")


def _estimated_seconds(plan: Plan) -> float:
    """On NumPy: a microsecond for each call, and then what the arithmetic or the memory allow."""
    microseconds = 10.0
    for array, times in plan.walk():
        if isinstance(array.op, Product | AddProduct | AddTwoProducts | Compute):
            elements = sum(view.size for view in array.operands)
            busy = work_of(array) / 40_000 + elements / 8000
        else:
            busy = work_of(array) / 2000
        microseconds += times * (1 + busy)
    return microseconds / 1e6
