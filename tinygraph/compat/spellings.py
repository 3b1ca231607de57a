"""Theano's functions and op classes whose arguments differ from those of the functions that do their work."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import Variable
from tinygraph.ops.shape import shape_padleft
from tinygraph.tensor.nnet import abstract_conv
from tinygraph.tensor.shapes import sizes_of
from tinygraph.tensor.signal.pool import pool_2d

_TUNING = {"unroll_batch", "unroll_kern", "unroll_patch", "version", "direction_hint", "verbose", "openmp"}


def conv2d(input: Any, filters: Any, image_shape: Any = None, filter_shape: Any = None, border_mode: str = "valid",
           subsample: Any = (1, 1), **options: Any) -> Variable:
    """The first convolution. Its further options chose among Theano's loops."""
    if unknown := set(options) - _TUNING:
        raise TypeError(f"conv2d does not take {', '.join(sorted(unknown))}")
    return abstract_conv.conv2d(input, filters, image_shape, filter_shape, border_mode, subsample)


def signal_conv2d(input: Any, filters: Any, *settings: Any, **options: Any) -> Variable:
    """Each image with each filter. Either may be one matrix, or a stack of them."""
    images, filters = as_variable(input), as_variable(filters)
    if not {images.ndim, filters.ndim} <= {2, 3}:
        raise TypeError(f"signal.conv.conv2d takes 2 or 3 dimensions, not {images.ndim} and {filters.ndim}")
    result = conv2d(*[shape_padleft(x, 3 - x.ndim)[:, None] for x in (images, filters)], *settings, **options)
    if images.ndim == filters.ndim:
        return result[0, 0] if images.ndim == 2 else result
    return result.dimshuffle(0, 1, 2, 3).flatten().reshape([-1, result.shape[2], result.shape[3]])


def GradInputs(imshp: Any = None, kshp: Any = None, *settings: Any, **options: Any) -> Callable[..., Variable]:
    return lambda kern, topgrad, shape: abstract_conv.conv2d_grad_wrt_inputs(
        topgrad, kern, [None, None, *sizes_of(shape, kern.ndim - 2)], None, *settings, **options)


def GradWeights(imshp: Any = None, kshp: Any = None, *settings: Any, **options: Any) -> Callable[..., Variable]:
    return lambda img, topgrad, shape: abstract_conv.conv2d_grad_wrt_weights(
        img, topgrad, [None, None, *sizes_of(shape, img.ndim - 2)], None, *settings, **options)


def Pool(ds: Any, ignore_border: bool = False, st: Any = None, padding: Any = 0,
         mode: str = "max") -> Callable[..., Variable]:
    return partial(pool_2d, ws=ds, ignore_border=ignore_border, stride=st, pad=padding, mode=mode)


def use(device: str, *tuning: Any, **more_tuning: Any) -> None:
    config.device = device
