"""The functions that a derivation prints, beyond those of `tinygraph.tensor`.

Each is real, so a printed result can be typed back in and evaluated.
"""

from typing import Any

from tinygraph.gradient import Lop, Rop
from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.scalar import cast, eq, sgn, sqrt
from tinygraph.ops.shape import lengths
from tinygraph.tensor.cofactors import cofactors
from tinygraph.tensor.nnet import abstract_conv
from tinygraph.tensor.nnet.activations import logsoftmax, softmax
from tinygraph.tensor.nnet.losses import categorical_crossentropy
from tinygraph.tensor.selections import eye
from tinygraph.tensor.shapes import arange
from tinygraph.tensor.signal.pool import pool_2d, pool_3d

__all__ = [
    "at_maxima",
    "cofactors",
    "conv_transpose",
    "correlate",
    "flip",
    "identity_like",
    "normalise",
    "onehot",
    "reshape_like",
    "softmax_crossentropy",
    "step",
    "unpool",
]


@composed(1)
def step(x: TensorLike) -> Variable:
    """The slope of relu: 1 above 0, 0 below, and 1/2 at 0."""
    return 0.5 * (1 + sgn(x))


@composed(1)
def onehot(y: TensorLike, like: Variable | None = None) -> Variable:
    """A matrix with a 1 in column y[i] of each row i. It is as wide as `like`, or as y needs."""
    y = as_variable(y)
    classes = y.max() + 1 if like is None else like.shape[1]
    hot = eq((y % classes)[:, None], arange(classes))
    return cast(hot, "floatX" if like is None else like.dtype)


@composed(1)
def identity_like(x: TensorLike) -> Variable:
    """The identity matrix with the shape of x."""
    x = as_variable(x)
    return eye(x.shape[0], x.shape[1], dtype=x.dtype)


@composed(1, shown="softmax")
def softmax_of_vector(x: Variable) -> Variable:
    """A vector, where `T.nnet.softmax` gives a matrix of one row. It is printed as softmax(x)."""
    return softmax(x)[0]


@composed(1, shown="logsoftmax")
def logsoftmax_of_vector(x: Variable) -> Variable:
    """The same for `T.nnet.logsoftmax`."""
    return logsoftmax(x)[0]


@composed(1)
def normalise(x: Variable, epsilon: TensorLike = 0, axis: Any = None) -> Variable:
    """x with a mean of 0 and a variance of about 1 along `axis`, as in layer normalisation."""
    centred = x - x.mean(axis, keepdims=True)
    return centred / sqrt(x.var(axis, keepdims=True) + epsilon)


@composed(2)
def softmax_crossentropy(logits: TensorLike, truth: TensorLike) -> Variable:
    """The cross-entropy of softmax(logits): one value a row."""
    return categorical_crossentropy(softmax(logits), truth)


@composed(2)
def reshape_like(x: TensorLike, like: TensorLike) -> Variable:
    """x with the shape of `like`. It is printed as reshape(x, like.shape)."""
    return as_variable(x).reshape(lengths(as_variable(like)))


@composed(1)
def flip(filters: TensorLike) -> Variable:
    """Each filter turned by half a circle. That turns a correlation into a convolution."""
    filters = as_variable(filters)
    return filters[(slice(None),) * 2 + (slice(None, None, -1),) * (filters.ndim - 2)]


@composed(2)
def correlate(
    images: TensorLike,
    g: TensorLike,
    like: Variable | None = None,
    border_mode: Any = "valid",
    subsample: Any = 1,
    filter_dilation: Any = 1,
) -> Variable:
    """Slide g over the images, and add up over the batch.

    result[f, c, i, j] is the sum over b, r, s of images[b, c, r + i, s + j] * g[b, f, r, s].
    With padding, strides or dilation, the result's size must be given: it is that of `like`.
    """
    images, g = as_variable(images), as_variable(g)
    if like is None:
        shape = [whole - part + 1 for whole, part in zip(lengths(images), lengths(g))]
    else:
        shape = lengths(like)
    return abstract_conv.conv2d_grad_wrt_weights(
        images, g, shape, None, border_mode, subsample, False, filter_dilation
    )


@composed(2)
def conv_transpose(
    g: TensorLike,
    filters: TensorLike,
    like: Variable | None = None,
    border_mode: Any = "valid",
    subsample: Any = 1,
    filter_flip: bool = True,
    filter_dilation: Any = 1,
) -> Variable:
    """Each element of g goes back, through its filter, to the pixels that it was computed from.

    With padding, strides or dilation, the result's size must be given: it is that of `like`.
    """
    g, filters = as_variable(g), as_variable(filters)
    if like is None:
        shape = [size + window - 1 for size, window in zip(lengths(g), lengths(filters))]
    else:
        shape = lengths(like)
    return abstract_conv.conv2d_grad_wrt_inputs(
        g, filters, shape, None, border_mode, subsample, filter_flip, filter_dilation
    )


def _pooled(x: Variable, ws: Any, settings: dict[str, Any]) -> Variable:
    return (pool_3d if len(constant(ws, ndim=1).data) == 3 else pool_2d)(x, ws, **settings)


@composed(2)
def unpool(g: TensorLike, x: TensorLike, ws: Any, **settings: Any) -> Variable:
    """Each element of g goes back to its window of x. The settings are those of `pool_2d`.

    In max pooling it goes to the window's largest element, or to each of them if they are tied.
    """
    x = as_variable(x)
    return Lop(_pooled(x, ws, settings), x, g)


@composed(2)
def at_maxima(values: TensorLike, x: TensorLike, ws: Any, **settings: Any) -> Variable:
    """For each window, the element of `values` at which x is largest (their sum, if tied)."""
    x = as_variable(x)
    return Rop(_pooled(x, ws, settings), x, values)
