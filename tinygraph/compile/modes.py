"""The ways to run a function: through the tuned step, or node by node while something watches.

function([x], y, mode=NanGuardMode())       function([x], y, profile=True)
"""

import atexit
import itertools
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from tinygraph.configuration import check_choice, config
from tinygraph.graph.interpret import Watcher, circumstances
from tinygraph.graph.variable import Variable


class Mode:
    """No optimizer, or "fast_compile", means the interpreter. The linker and the choice of rewrites tuned Theano."""

    def __init__(self, linker: Any = None, optimizer: Any = "default") -> None:
        self.name = "FAST_COMPILE" if optimizer in (None, "None", "fast_compile") else "FAST_RUN"

    def watcher(self) -> Watcher | None:
        """For one call."""
        return None

    def including(self, *rewrites: str) -> Self:
        """This same mode. Theano's choice of rewrites has no counterpart here."""
        return self

    excluding = requiring = including

    def __repr__(self) -> str:
        return self.name


class MonitorMode(Mode):
    """Each node is reported as f(i, node, fn), with its values in `fn.inputs` and `fn.outputs`, once it has run."""

    def __init__(
        self,
        pre_func: Callable[..., None] | None = None,
        post_func: Callable[..., None] | None = None,
        optimizer: Any = "default",
        linker: Any = None,
    ) -> None:
        super().__init__(linker, optimizer)
        self.pre_func, self.post_func = pre_func, post_func

    def watcher(self) -> Watcher:
        positions = itertools.count()

        def report(node: Variable, arguments: list[Any], result: Any) -> None:
            position, inputs = next(positions), [[value] for value in arguments]
            for listener, shown in [(self.pre_func, None), (self.post_func, result)]:
                if listener:
                    listener(
                        position, node.owner, SimpleNamespace(inputs=inputs, outputs=[[shown]])
                    )

        return report


@dataclass(repr=False)
class NanGuardMode(Mode):
    """Raises AssertionError at the first node that reads or makes a NaN, an infinity or a number beyond 1e10."""

    nan_is_error: bool = True
    inf_is_error: bool = True
    big_is_error: bool = True
    optimizer: Any = "default"
    linker: Any = None

    def __post_init__(self) -> None:
        super().__init__(self.linker, self.optimizer)

    def watcher(self) -> Watcher:
        return self._guard

    def _guard(self, node: Variable, arguments: list[Any], result: Any) -> None:
        faults: list[Any] = [
            (self.nan_is_error, "NaN", np.isnan),
            (self.inf_is_error, "Inf", np.isinf),
            (self.big_is_error, "Big value", lambda x: abs(x) > 1e10),
        ]
        for place, value in [*(("an input", value) for value in arguments), ("the result", result)]:
            for is_error, fault, find in faults:
                if is_error and isinstance(value, np.ndarray) and find(value).any():
                    raise AssertionError(
                        f"{fault} detected in {place}\n{circumstances(node, arguments)}"
                    )


def DebugMode(*tuning: Any, **more_tuning: Any) -> Mode:
    """The interpreter. Theano's options chose how it checked its own compiler."""
    return Mode(optimizer=None)


def get_mode(mode: Any = None) -> Mode:
    """The `Mode` for a name such as "FAST_RUN". None stands for `config.mode`."""
    mode = mode or config.mode
    if isinstance(mode, Mode):
        return mode
    check_choice("mode", mode)
    if mode == "NanGuardMode":
        return NanGuardMode()
    return Mode() if mode in ("FAST_RUN", "Mode") else DebugMode()


class ProfileStats:
    """Where the interpreter's time goes, by op and by the line that made it. The tuned step has no nodes to time."""

    def __init__(self, atexit_print: bool = True, message: str | None = None) -> None:
        self.message, self.fct_callcount = message, 0
        self.seconds: dict[tuple[str, str], float] = defaultdict(float)
        if atexit_print:
            atexit.register(self.summary)

    def watcher(self) -> Watcher:
        """For one call: charges each node the time since the node before it."""
        self.fct_callcount += 1
        last = time.perf_counter()

        def charge(node: Variable, arguments: list[Any], result: Any) -> None:
            nonlocal last
            spent = time.perf_counter() - last  # the bookkeeping is not charged
            self.seconds[str(node.op), str(node.origin)] += spent
            last = time.perf_counter()

        return charge

    def summary(
        self, file: Any = None, n_ops_to_print: int = 20, n_apply_to_print: int = 20
    ) -> None:
        """Print the `n_apply_to_print` slowest pairs of op and line, by default to stderr."""
        total, slowest = (
            sum(self.seconds.values()),
            sorted(self.seconds.items(), key=lambda item: -item[1]),
        )
        lines = [
            f"Profile of {self.message or 'a function'}: {self.fct_callcount} calls, node by node, {total:.3g} s"
        ]
        lines += [
            f"{seconds / (total or 1):7.1%} {seconds:10.6f} s  {op}  {origin}"
            for (op, origin), seconds in slowest[:n_apply_to_print]
        ]
        print(*lines, sep="\n", file=file or sys.stderr)

    print_summary = summary
