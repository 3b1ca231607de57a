"""Theano's two GPU back ends. Here the ordinary ops run on either device, and values move unasked."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tinygraph.configuration import Config, config
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.tensor.nnet.abstract_conv import conv2d
from tinygraph.tensor.shapes import zeros

# Code that finds none of these goes on to the ordinary ops.
pygpu = None
cuda_available = False
cuda_enabled = False

pygpu_activated: bool  # whether the device is a GPU; Lasagne's cuDNN layers load only if so


def __getattr__(name: str) -> bool:
    if name == "pygpu_activated":
        return config.device != "cpu"
    raise AttributeError(name)


def use(device: str, *tuning: object, **more_tuning: object) -> None:
    """Choose the device. It is the one way in which a running Theano script can do so."""
    Config.__setattr__(config, "device", device)


as_cuda_ndarray_variable = gpu_contiguous = gpu_from_host = host_from_gpu = as_variable


def HostFromGpu() -> Callable[..., Variable]:
    """`HostFromGpu()(x)` is `x`, since values move between devices by themselves."""
    return host_from_gpu


def gpu_alloc_empty(*shape: TensorLike) -> Variable:
    """A float32 tensor whose elements are yet to be set. Here they are 0."""
    return zeros(list(shape), "float32")


def GpuCorrMM(
    border_mode: Any = "valid", subsample: Any = 1, filter_dilation: Any = 1, num_groups: int = 1
) -> Callable[..., Variable]:
    """`GpuCorrMM()(images, filters)` is `conv2d` without flipping the filters."""
    return partial(
        conv2d,
        border_mode=border_mode,
        subsample=subsample,
        filter_flip=False,
        filter_dilation=filter_dilation,
        num_groups=num_groups,
    )
