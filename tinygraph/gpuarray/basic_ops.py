"""Theano's ops that moved or laid out a value on a GPU. Here the back end does that unasked."""

from collections.abc import Callable
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.tensor.shapes import zeros

__all__ = [
    "HostFromGpu", "as_cuda_ndarray_variable", "gpu_alloc_empty", "gpu_contiguous", "gpu_from_host", "host_from_gpu",
]  # fmt: skip

as_cuda_ndarray_variable = gpu_contiguous = gpu_from_host = host_from_gpu = as_variable


def HostFromGpu() -> Callable[..., Any]:
    """`HostFromGpu()(x)` is `x`, since values move between devices by themselves."""
    return host_from_gpu


def gpu_alloc_empty(*shape: TensorLike) -> Variable:
    """A float32 tensor whose elements are yet to be set. Here they are 0."""
    return zeros(list(shape), "float32")
