"""Theano's ways to call cuDNN, as the ordinary convolution and pooling, on either device.

Further options only chose cuDNN's algorithm and its working memory, and change nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.sites import opaque
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.tensor.nnet import abstract_conv, bn
from tinygraph.tensor.signal.pool import pool_2d, pool_3d

__all__ = [
    "GpuDnnConv", "GpuDnnConvDesc", "GpuDnnConvGradI", "GpuDnnConvGradW", "dnn_available",
    "dnn_batch_normalization_test", "dnn_batch_normalization_train", "dnn_conv", "dnn_conv3d",
    "dnn_gradinput", "dnn_gradweight", "dnn_pool", "dnn_present",
]  # fmt: skip


def dnn_batch_normalization_train(
    inputs: Any, gamma: Any, beta: Any, mode: str = "per-activation", *more: Any, **named: Any
) -> Any:
    """`T.nnet.bn.batch_normalization_train`, whose `axes` are here called `mode`."""
    return bn.batch_normalization_train(inputs, gamma, beta, mode, *more, **named)


def dnn_batch_normalization_test(
    inputs: Any,
    gamma: Any,
    beta: Any,
    mean: Any,
    var: Any,
    mode: str = "per-activation",
    epsilon: float = 1e-4,
) -> Variable:
    """`T.nnet.bn.batch_normalization_test`, whose `axes` are here called `mode`."""
    return bn.batch_normalization_test(inputs, gamma, beta, mean, var, mode, epsilon)


def dnn_available(context_name: Any = None) -> bool:
    """True: the functions of this module work everywhere."""
    return True


dnn_present = dnn_available


def _flips(conv_mode: str) -> bool:
    if conv_mode not in ("conv", "cross"):
        raise ValueError(f"conv_mode must be conv or cross, not {conv_mode!r}")
    return conv_mode == "conv"


@opaque()
def dnn_conv(
    img: TensorLike,
    kerns: TensorLike,
    border_mode: Any = "valid",
    subsample: Any = 1,
    dilation: Any = 1,
    conv_mode: str = "conv",
    *tuning: Any,
    num_groups: int = 1,
    **more_tuning: Any,
) -> Variable:
    """`conv2d`, or `conv3d` for five dimensions. The `conv_mode` "cross" flips no filter."""
    if isinstance(dilation, str):  # before Theano 0.9, conv_mode came in its place
        dilation, conv_mode = 1, dilation
    convolve = abstract_conv.conv3d if as_variable(img).ndim == 5 else abstract_conv.conv2d
    return convolve(
        img,
        kerns,
        border_mode=border_mode,
        subsample=subsample,
        filter_flip=_flips(conv_mode),
        filter_dilation=dilation,
        num_groups=num_groups,
    )


dnn_conv3d = dnn_conv


@opaque()
def dnn_pool(
    img: TensorLike, ws: Sequence[int], stride: Any = 1, mode: str = "max", pad: Any = 0
) -> Variable:
    """Pooling that ignores the border. Unlike in `pool_2d`, the stride is 1 unless it is given."""
    mode = {"average": "average_inc_pad", "max_deterministic": "max"}.get(mode, mode)
    pool = pool_3d if len(ws) == 3 else pool_2d
    return pool(img, ws, True, 1 if stride is None else stride, 0 if pad is None else pad, mode)


def GpuDnnConvDesc(
    border_mode: Any, subsample: Any = 1, dilation: Any = 1, conv_mode: str = "conv", **tuning: Any
) -> Callable[..., dict[str, Any]]:
    """`GpuDnnConvDesc(...)(*shapes)` holds a convolution's settings, for the three ops below."""
    if isinstance(dilation, str):
        dilation, conv_mode = 1, dilation
    settings = {
        "border_mode": border_mode,
        "subsample": subsample,
        "filter_dilation": dilation,
        "filter_flip": _flips(conv_mode),
    }
    return lambda *shapes: settings


def GpuDnnConv(**tuning: Any) -> Callable[..., Variable]:
    """`GpuDnnConv()(images, filters, out, settings)` is the convolution."""
    return lambda img, kern, out, desc: abstract_conv.conv2d(img, kern, **desc)


def GpuDnnConvGradI(**tuning: Any) -> Callable[..., Variable]:
    """`GpuDnnConvGradI()(filters, top, out, settings)` is the transposed one, shaped like `out`."""
    return lambda kern, top, out, desc: abstract_conv.conv2d_grad_wrt_inputs(
        top, kern, out.shape, **desc
    )


def GpuDnnConvGradW(**tuning: Any) -> Callable[..., Variable]:
    """`GpuDnnConvGradW()(images, top, out, settings)` is the filters' gradient, shaped like `out`."""
    return lambda img, top, out, desc: abstract_conv.conv2d_grad_wrt_weights(
        img, top, out.shape, **desc
    )


@opaque()
def dnn_gradinput(
    kerns: TensorLike,
    topgrad: TensorLike,
    img_shp: Any,
    border_mode: Any = "valid",
    *more: Any,
    **named: Any,
) -> Variable:
    """The transposed convolution, to images of the shape `img_shp`."""
    settings = GpuDnnConvDesc(border_mode, *more, **named)()
    return abstract_conv.conv2d_grad_wrt_inputs(topgrad, kerns, img_shp, **settings)


@opaque()
def dnn_gradweight(
    img: TensorLike,
    topgrad: TensorLike,
    kerns_shp: Any,
    border_mode: Any = "valid",
    *more: Any,
    **named: Any,
) -> Variable:
    """The gradient for filters of the shape `kerns_shp`."""
    settings = GpuDnnConvDesc(border_mode, *more, **named)()
    return abstract_conv.conv2d_grad_wrt_weights(img, topgrad, kerns_shp, **settings)
