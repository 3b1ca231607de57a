"""The ways to run a function: through a planned step, or node by node while something watches.

function([x], y, mode=NanGuardMode())       function([x], y, profile=True)

The watching itself is in watching.py.
"""

import atexit
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TextIO

from tinygraph.configuration import check_choice, config
from tinygraph.graph.interpret import Watcher
from tinygraph.pickles import Picklable


class Mode(Picklable):
    """How a function runs. No optimizer, or "fast_compile", means the interpreter.

    `native` says whether its steps are compiled to C: "on", "off" or "auto". By default that is
    what `config.native` says when the function is compiled. The linker only tuned Theano.
    """

    native: str | None = None  # older pickles have none

    def __init__(
        self, linker: object = None, optimizer: object = "default", *, native: str | None = None
    ) -> None:
        if native is not None:
            check_choice("native", native)
        self.native = native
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
        optimizer: object = "default",
        linker: object = None,
    ) -> None:
        super().__init__(linker, optimizer)
        self.pre_func, self.post_func = pre_func, post_func

    def watcher(self) -> Watcher:
        from tinygraph.compile.watching import Monitor

        return Monitor(self.pre_func, self.post_func)


@dataclass(repr=False)
class NanGuardMode(Mode):
    """Raises AssertionError at the first node that reads or makes a NaN, an infinity or a number beyond 1e10."""

    nan_is_error: bool = True
    inf_is_error: bool = True
    big_is_error: bool = True
    optimizer: object = "default"
    linker: object = None

    def __post_init__(self) -> None:
        super().__init__(self.linker, self.optimizer)

    def watcher(self) -> Watcher:
        from tinygraph.compile.watching import Guard

        return Guard(self.nan_is_error, self.inf_is_error, self.big_is_error)


class DebugMode(Mode):
    """The interpreter, which raises InvalidValueError at the first NaN or infinity.

    Theano's other options chose how it checked its own compiler.
    """

    def __init__(self, *tuning: object, check_isfinite: bool | None = None, **more: object) -> None:
        super().__init__(optimizer=None)
        self.check_isfinite = check_isfinite is None or check_isfinite

    def watcher(self) -> Watcher | None:
        from tinygraph.compile.watching import Guard, InvalidValueError

        return Guard(True, True, False, InvalidValueError) if self.check_isfinite else None


def get_mode(mode: Mode | str | None = None) -> Mode:
    """The `Mode` for a name such as "FAST_RUN". None stands for `config.mode`."""
    mode = mode or config.mode
    if isinstance(mode, Mode):
        return mode
    check_choice("mode", mode)
    if mode == "NanGuardMode":
        return NanGuardMode()
    if mode in ("DebugMode", "DEBUG_MODE"):
        return DebugMode()
    return Mode(optimizer=None) if mode == "FAST_COMPILE" else Mode()


class ProfileStats(Picklable):
    """Where the interpreter's time goes, by op and by the line that made it. The tuned step has no nodes to time."""

    def __init__(self, atexit_print: bool = True, message: str | None = None) -> None:
        self.message, self.fct_callcount = message, 0
        self.seconds: dict[tuple[str, str], float] = defaultdict(float)
        if atexit_print:
            atexit.register(self.summary)

    def watcher(self) -> Watcher:
        """For one call: it charges each node the time since the node before."""
        from tinygraph.compile.watching import Stopwatch

        self.fct_callcount += 1
        return Stopwatch(self.seconds)

    def summary(
        self, file: TextIO | None = None, n_ops_to_print: int = 20, n_apply_to_print: int = 20
    ) -> None:
        """Print the `n_apply_to_print` slowest pairs of op and line, by default to stderr."""
        from tinygraph.compile.watching import profile_table

        title = self.message or "a function"
        table = profile_table(title, self.fct_callcount, self.seconds, n_apply_to_print)
        print(table, file=file or sys.stderr)

    print_summary = summary
