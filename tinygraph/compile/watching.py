"""What the debug modes and the profile do once the interpreter has run a node."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinygraph.graph.interpret import circumstances
from tinygraph.graph.variable import Variable

Place = tuple[str, str]  # an op, and the line that made it


@dataclass
class Monitor:
    """Tells Theano's two listeners of each node. Only the second is shown the result."""

    before: Callable[..., None] | None
    after: Callable[..., None] | None
    position: int = 0

    def __call__(self, node: Variable, arguments: list[Any], result: Any) -> None:
        inputs = [[value] for value in arguments]
        if self.before:
            self.before(self.position, node.owner, SimpleNamespace(inputs=inputs, outputs=[[None]]))
        if self.after:
            shown = SimpleNamespace(inputs=inputs, outputs=[[result]])
            self.after(self.position, node.owner, shown)
        self.position += 1


class InvalidValueError(Exception):
    """`DebugMode` has met a NaN or an infinity."""


@dataclass
class Guard:
    """Raises at a node that reads or makes a bad number."""

    nan_is_error: bool
    inf_is_error: bool
    big_is_error: bool
    error: type[Exception] = AssertionError

    def __call__(self, node: Variable, arguments: list[Any], result: Any) -> None:
        places = [("an input", value) for value in arguments] + [("the result", result)]
        for place, value in places:
            fault = self._fault_in(value)
            if fault:
                raise self.error(f"{fault} detected in {place}\n{circumstances(node, arguments)}")

    def _fault_in(self, value: object) -> str | None:
        if not isinstance(value, np.ndarray | np.generic):
            return None
        if self.nan_is_error and np.isnan(value).any():
            return "NaN"
        if self.inf_is_error and np.isinf(value).any():
            return "Inf"
        if self.big_is_error and (np.abs(value) > 1e10).any():
            return "Big value"
        return None


@dataclass
class Stopwatch:
    """Charges each node the time since the node before it."""

    seconds: dict[Place, float]
    last: float = field(default_factory=time.perf_counter)

    def __call__(self, node: Variable, arguments: list[Any], result: Any) -> None:
        spent = time.perf_counter() - self.last
        self.seconds[str(node.op), str(node.origin)] += spent
        self.last = time.perf_counter()  # so that the bookkeeping is not charged


def profile_table(title: str, calls: int, seconds: Mapping[Place, float], rows: int) -> str:
    """A heading, and the slowest places."""
    total = sum(seconds.values())
    lines = [f"Profile of {title}: {calls} calls, node by node, {total:.3g} s"]
    slowest = sorted(seconds, key=lambda place: -seconds[place])
    for op, origin in slowest[:rows]:
        spent = seconds[op, origin]
        lines.append(f"{spent / (total or 1):7.1%} {spent:10.6f} s  {op}  {origin}")
    return "\n".join(lines)
