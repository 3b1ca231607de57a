"""Keeping BLAS to one thread during a step whose products are short.

BLAS's threads wait for each other within every product. If another process has one's core, each
product then takes a whole slice of the system's time, which is some milliseconds. The choice goes
by the plan and not by how busy the machine is, since the threads change how a product is rounded.
"""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from tinygraph.backends.base import Run, Step
from tinygraph.backends.host import blas
from tinygraph.backends.threads import limits_asked_for, usable_cores
from tinygraph.plan.arrays import Array
from tinygraph.plan.instructions import (
    AddProduct,
    AddTwoProducts,
    Call,
    Compute,
    Plan,
    Product,
    work_of,
)

# In multiplications: BLAS itself keeps a shorter product on one core, and a longer one outlasts
# a slice of time.
SHORTEST_SHARED, LONG = 2**18, 2**28


def with_few_threads(step: Step, plan: Plan) -> Step:
    """The same step. If the user has set a number of threads, BLAS keeps to that instead."""
    shared = [(_multiplications(x), times) for x, times in plan.walk()]
    shared = [(work, times) for work, times in shared if work >= SHORTEST_SHARED]
    if shared and not limits_asked_for():
        mean = sum(work * times for work, times in shared) / sum(times for _, times in shared)
        step.on_scratch = partial(_limited, step.on_scratch, usable_cores() if mean >= LONG else 1)
    return step


def _multiplications(array: Array) -> float:
    """In each call of BLAS that the instruction makes."""
    if isinstance(array.op, Product | AddProduct | AddTwoProducts):
        return work_of(array)
    if isinstance(array.op, Compute):  # one for each row of an image, or each matrix of a stack
        return work_of(array) / array.operands[0].shape[0]
    if isinstance(array.op, Call):  # at most, if it factors a matrix
        return max((view.size**1.5 for view in array.operands if view.ndim == 2), default=0)
    return 0


def _limited(on_scratch: Callable[[Any], Run], threads: int, scratch: Any) -> Run:
    return partial(_limit().run, threads, on_scratch(scratch))


class _Limit:
    """BLAS has one setting for the whole process. It is put back when the last step ends."""

    def __init__(self) -> None:
        from threadpoolctl import ThreadpoolController

        blas("gemm", "float64")  # so that SciPy's is loaded
        self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self.lock = threading.Lock()
        self.steps: set[object] = set()  # that are running
        self.changed: list[tuple[Any, int]] = []  # a library, and the threads that it had

    def run(self, threads: int, run: Run, *values: Any) -> list[Any]:
        step = object()
        try:
            with self.lock:
                self.steps.add(step)
                for library in self.libraries:
                    if (before := library.get_num_threads() or 1) > threads:
                        self.changed.append((library, before))
                        library.set_num_threads(threads)
            return run(*values)
        finally:
            with self.lock:
                self.steps.discard(step)
                while self.changed and not self.steps:
                    library, before = self.changed[-1]
                    library.set_num_threads(before)
                    self.changed.pop()


_limit = cache(_Limit)
