"""Turning a planned step into C, and choosing when to."""

from collections.abc import Callable
from typing import Any

from tinygraph.compile.emit import Emitter
from tinygraph.compile.schedule import Plan


def step_for(plan: Plan) -> Callable[..., Any]:
    return Emitter(plan).emit()
