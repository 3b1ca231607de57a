"""Which back end runs a function's plans, and the one block of scratch that they all share.

Under `native=auto` a function starts on NumPy, and moves to C once it has done enough work to
repay the build. The work is counted from the plans and never timed, so the move comes at the same
call in every run.
"""

import os
import warnings
from collections.abc import Callable
from typing import Any

from tinygraph.backends.base import Backend, Request, Step
from tinygraph.backends.numpy import NumPyBackend
from tinygraph.configuration import config
from tinygraph.plan.instructions import AddProduct, Compute, Plan, Product, work_of

LARGEST_KEPT_SCRATCH = 2**28  # bytes; more is given back after each call
WORK_BEFORE_BUILDING = 0.05  # seconds, as `_estimated_seconds` counts them

_native_at_once = False
_broken_compilers: set[tuple[str | None, ...]] = set()


def native_from_first_call(enabled: bool = True) -> None:
    """Make `auto` use C at once, so that no result depends on how many calls came before it."""
    global _native_at_once
    _native_at_once = enabled


class Engine:
    """Serves one function, and the programs that its loops and stages run."""

    def __init__(self) -> None:
        self.backend: Backend = NumPyBackend() if config.device == "cpu" else _cuda_backend()
        self.xp = self.backend.xp
        # The engine empties these when they hold steps of another back end or of an old scratch.
        self.step_caches: list[dict] = []
        self.bound_caches: list[dict] = []
        self._scratch: Any = None
        self._scratch_size = -1
        self._native: Any = None
        self._seconds = 0.0  # on NumPy so far
        self._switch_at: float | None = None

    def prepare(self, request: Request) -> Step:
        """The plan as a step of whichever back end is due."""
        if self.xp.is_remote or config.native == "off":
            return self.backend.prepare(request)
        if config.native == "on":
            return self._c_backend().prepare(request)
        if _compiler() in _broken_compilers:
            return self.backend.prepare(request)
        if _native_at_once or (self._switch_at is not None and self._seconds >= self._switch_at):
            return self._or_else(lambda c: c.prepare(request)) or self.backend.prepare(request)
        return self._counting(self.backend.prepare(request), request)

    def bind(self, step: Step, what: str) -> Callable[..., list[Any]]:
        """The step as a function. `what` names its largest array, should there be no room."""
        size = step.scratch_size
        if size > LARGEST_KEPT_SCRATCH:
            return lambda *values: step.bind(self.xp.scratch(size, what))(*values)
        if size > self._scratch_size:
            _empty(self.bound_caches)
            self._scratch, self._scratch_size = None, -1  # so that we never hold two blocks
            size += size // 8  # the next shape may well be a little larger
            self._scratch, self._scratch_size = self.xp.scratch(size, what), size
        return step.bind(self._scratch)

    def _c_backend(self) -> Any:
        if self._native is None:
            from tinygraph.backends.c import CBackend  # which most short scripts never need

            self._native = CBackend()
        return self._native

    def _or_else(self, attempt: Callable[[Any], Any]) -> Any:
        """What `attempt` gives with the C back end. If there is no compiler, say so and give None."""
        from tinygraph.backends.c.toolchain import BuildError

        try:
            return attempt(self._c_backend())
        except BuildError as error:
            _broken_compilers.add(_compiler())
            message = (
                f"tinygraph runs on NumPy, which is slower than its native path: {error}. "
                "TINYGRAPH_FLAGS=native=off chooses that without this message."
            )
            warnings.warn(message, stacklevel=1)
            return None

    def _counting(self, step: Step, request: Request) -> Step:
        """The same step, which also adds up its work."""
        seconds, request = _estimated_seconds(request.plan), request._replace(values=())

        def bind(scratch: Any) -> Callable[..., list[Any]]:
            run = step.bind(scratch)

            def counted(*values: Any) -> list[Any]:
                self._count(seconds, request)
                return run(*values)

            return counted

        return step._replace(bind=bind)

    def _count(self, seconds: float, request: Request) -> None:
        """Add a call's work. Start the compiler after enough of it, and later drop NumPy's steps."""
        is_first_call = self._seconds == 0
        self._seconds += seconds
        if self._switch_at is None:
            if self._seconds >= WORK_BEFORE_BUILDING and not is_first_call:
                # The compiler works beside us for about this long, so that no call waits long.
                wait = None
                if _compiler() not in _broken_compilers:
                    wait = self._or_else(lambda c: c.build_ahead(request))
                self._switch_at = self._seconds + (wait or 0)
        elif self._seconds >= self._switch_at:
            _empty([*self.step_caches, *self.bound_caches])


def _empty(caches: list[dict]) -> None:
    for cache in caches:
        cache.clear()


def _compiler() -> tuple[str | None, ...]:
    return os.environ.get("CC"), os.environ.get("CFLAGS")


def _cuda_backend() -> Backend:
    from tinygraph.backends.cuda import CudaBackend

    return CudaBackend(int(config.device.removeprefix("cuda") or 0))


def _estimated_seconds(plan: Plan) -> float:
    """On NumPy: a microsecond for each call, and then what the arithmetic or the memory allow."""
    microseconds = 10.0
    for array, times in plan.walk():
        if isinstance(array.op, Product | AddProduct | Compute):
            elements = sum(view.size for view in array.operands)
            busy = work_of(array) / 40_000 + elements / 8000
        else:
            busy = work_of(array) / 2000
        microseconds += times * (1 + busy)
    return microseconds / 1e6
