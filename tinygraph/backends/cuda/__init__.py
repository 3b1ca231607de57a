"""The CUDA back end: a plan as a Python function that launches kernels and cuBLAS through CuPy."""

from tinygraph.backends.base import Request, Step
from tinygraph.backends.cuda.calls import CudaScript
from tinygraph.backends.cuda.device import gpu


class CudaBackend:
    """For the GPU of this number."""

    def __init__(self, number: int) -> None:
        self.xp = gpu(number)

    def prepare(self, request: Request) -> Step:
        return CudaScript(request, self.xp).write()
