"""The NumPy back end: a plan as a Python function of ufuncs and BLAS calls that fill scratch."""

from tinygraph.backends.base import Request, Step
from tinygraph.backends.host import cpu
from tinygraph.backends.numpy.blas_threads import with_few_threads
from tinygraph.backends.numpy.writing import NumPyScript


class NumPyBackend:
    """Needs no compiler, so every function on the CPU can start with it."""

    xp = cpu

    def prepare(self, request: Request) -> Step:
        return with_few_threads(NumPyScript(request, cpu).write(), request.plan)
