"""The CUDA back end: a plan as kernels and cuBLAS calls, which are recorded once and replayed.

expanding.py   spells convolutions, long reductions and the like in simpler instructions
stages.py      what a kernel can do: a *stage* is one parallel pass over some elements
elements.py    the commonest stage: products, reductions and gathers, and the maps on them
sums.py        how several threads share the terms of a product or a reduction
scheduling.py  which stages share a kernel, and which loops are a single kernel
kernels.py     a kernel's text and its parameters
memory.py      where each array lies, so that a recording holds for every call
actions.py     what the host asks of the GPU, and recording that as CUDA graphs
replay.py      one call of a step
batches.py     many calls with one upload and one wait
device.py      CuPy on one GPU; placement.py, a single op on it; hardware.py, which GPUs exist
"""

from tinygraph.backends.base import Request, Step
from tinygraph.backends.cuda.device import gpu
from tinygraph.backends.cuda.replay import Preparation


class CudaBackend:
    """For the GPU of this number."""

    def __init__(self, number: int) -> None:
        self.xp = gpu(number)

    def prepare(self, request: Request) -> Step:
        return Preparation(request, self.xp).step()
