"""Theano's convolution by matrix products on a GPU, as the ordinary one."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tinygraph.graph.variable import Variable
from tinygraph.tensor.nnet.abstract_conv import conv2d

__all__ = ["GpuCorrMM"]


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
