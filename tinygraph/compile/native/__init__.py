"""Turning a planned step into C, and choosing when to."""

import warnings
from collections.abc import Callable
from typing import Any

from tinygraph.backends import native
from tinygraph.backends.native import toolchain
from tinygraph.compile.emit import Emitter
from tinygraph.compile.native.code import work_of
from tinygraph.compile.native.emit import NativeEmitter
from tinygraph.compile.schedule import Plan
from tinygraph.configuration import config

MOST_STEPS = 2000  # a longer plan would keep the compiler busy for minutes, and stays on NumPy

Step = Callable[..., Any]
_broken: set[tuple[str, ...]] = set()  # the compiler commands that have failed


def step_for(plan: Plan) -> Step:
    if config.native == "off" or len(plan.steps) > MOST_STEPS:
        return Emitter(plan).emit()
    if config.native == "on":
        return NativeEmitter(plan).emit()
    return _native_if_possible(plan) or Emitter(plan).emit() if native._eager else _Warming(plan)


def _native_if_possible(plan: Plan) -> Step | None:
    if (command := toolchain.compiler()) not in _broken:
        try:
            return NativeEmitter(plan).emit()
        except toolchain.BuildError as error:
            _broken.add(command)
            warnings.warn(
                f"tinygraph runs on NumPy, which is slower than its native path: {error}. "
                "TINYGRAPH_FLAGS=native=off chooses that without this message.",
                stacklevel=1,
            )
    return None


class _Warming:
    """Runs on NumPy until it has done about a tenth of a second's work, as told by counting and not by the clock."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.step = plan, Emitter(plan).emit()
        microseconds = 10 + len(plan.steps) + sum(map(work_of, plan.steps)) / 20_000
        self.calls_left = max(100, round(100_000 / microseconds))

    @property
    def source(self) -> str:
        return self.step.source  # type: ignore[attr-defined]

    def __call__(self, *values: Any) -> Any:
        self.calls_left -= 1
        if self.calls_left == -1:
            self.step = _native_if_possible(self.plan) or Emitter(self.plan).emit()
        return self.step(*values)
