"""Convolutions of images (batch, channel, row, column) with filters (filter, channel, row, column).

`input_shape` and `filter_shape` only helped Theano to pick its code, except where they say how
large a result is.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.sites import opaque
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.checks import require
from tinygraph.ops.conv import Correlate, FilterGradient, ImageGradient
from tinygraph.ops.scalar import eq
from tinygraph.ops.shape import concatenate, lengths, patternbroadcast, require_shape
from tinygraph.ops.windows import Slide, batch_first, batch_last
from tinygraph.tensor.nnet.conv_shapes import *  # noqa: F403
from tinygraph.tensor.nnet.upsampling import *  # noqa: F403
from tinygraph.tensor.selections import eye
from tinygraph.tensor.shapes import sizes_of


@composed(2)
@opaque()
def conv2d(
    input: TensorLike,
    filters: TensorLike,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Sequence[int] = (1, 1),
    filter_flip: bool = True,
    image_shape: Any = None,
    filter_dilation: Sequence[int] = (1, 1),
    num_groups: int = 1,
    unshared: bool = False,
) -> Variable:
    """(batch, channel, row, column) -> (batch, filter, row, column).

    `border_mode` is "valid", "full", "half", or the padding: a number, or for each axis a number or
    a pair. `unshared` filters differ from place to place, and are (filter, result's row, result's
    column, channel, row, column).
    """
    moves = slides(2, border_mode, subsample, filter_dilation)
    return (_convolve_unshared if unshared else _convolve)(
        input, filters, moves, filter_flip, num_groups
    )


@composed(2)
@opaque()
def conv3d(
    input: TensorLike,
    filters: TensorLike,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Sequence[int] = (1, 1, 1),
    filter_flip: bool = True,
    filter_dilation: Sequence[int] = (1, 1, 1),
    num_groups: int = 1,
) -> Variable:
    """As `conv2d`, for volumes: (batch, channel, depth, row, column)."""
    return _convolve(
        input, filters, slides(3, border_mode, subsample, filter_dilation), filter_flip, num_groups
    )


@opaque()
def conv2d_grad_wrt_inputs(
    output_grad: TensorLike,
    filters: TensorLike,
    input_shape: Any,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = 1,
    filter_flip: bool = True,
    filter_dilation: Any = 1,
    num_groups: int = 1,
) -> Variable:
    """The transposed convolution. Of `input_shape`, only the lengths after the channels are read."""
    size = sizes_of(input_shape[2:], as_variable(filters).ndim - 2)
    moves = slides(len(size), border_mode, subsample, filter_dilation)
    g, filters = _tensors(moves, output_grad, filters)
    if num_groups != 1:
        settings = input_shape, None, border_mode, subsample, filter_flip, filter_dilation
        pairs = zip(_groups(g, 1, num_groups), _groups(filters, 0, num_groups))
        return concatenate([conv2d_grad_wrt_inputs(*pair, *settings) for pair in pairs], axis=1)
    shape = [lengths(g)[0], lengths(filters)[1], *size]
    images = ImageGradient(moves)(
        g.dimshuffle(batch_last(g.ndim)),
        _laid_out(filters, filter_flip),
        *[shape[axis] for axis in batch_last(g.ndim)],
    )
    return _restored(images, g.broadcastable[0], filters.broadcastable[1])


@opaque()
def conv2d_grad_wrt_weights(
    input: TensorLike,
    output_grad: TensorLike,
    filter_shape: Any,
    input_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = 1,
    filter_flip: bool = True,
    filter_dilation: Any = 1,
    num_groups: int = 1,
) -> Variable:
    """The filters' gradient. Of `filter_shape`, only the lengths after the channels are read."""
    size = sizes_of(filter_shape[2:], as_variable(input).ndim - 2)
    moves = slides(len(size), border_mode, subsample, filter_dilation)
    x, g = _tensors(moves, input, output_grad)
    if num_groups != 1:
        settings = filter_shape, None, border_mode, subsample, filter_flip, filter_dilation
        pairs = zip(_groups(x, 1, num_groups), _groups(g, 1, num_groups))
        return concatenate([conv2d_grad_wrt_weights(*pair, *settings) for pair in pairs])
    filters = FilterGradient(moves)(
        x.dimshuffle(batch_last(x.ndim)),
        g.dimshuffle(batch_last(x.ndim)),
        lengths(g)[1],
        size[0],
        lengths(x)[1],
        *size[1:],
    )
    return _flipped(filters.swapaxes(1, 2), filter_flip)


conv3d_grad_wrt_inputs, conv3d_grad_wrt_weights = conv2d_grad_wrt_inputs, conv2d_grad_wrt_weights


@opaque()
def conv2d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    input_dilation: Sequence[int] = (1, 1),
    filter_flip: bool = True,
    filter_dilation: Sequence[int] = (1, 1),
    num_groups: int = 1,
) -> Variable:
    """From the result of a convolution back to the shape of its images, `output_shape`."""
    settings = border_mode, input_dilation, filter_flip, filter_dilation, num_groups
    return conv2d_grad_wrt_inputs(input, filters, output_shape, filter_shape, *settings)


@opaque()
def separable_conv2d(
    input: TensorLike,
    depthwise_filters: TensorLike,
    pointwise_filters: TensorLike,
    num_channels: int,
    input_shape: Any = None,
    depthwise_filter_shape: Any = None,
    pointwise_filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = 1,
    filter_flip: bool = True,
    filter_dilation: Any = 1,
) -> Variable:
    """Each channel by filters of its own, and then all together by filters of one pixel."""
    rank = as_variable(input).ndim - 2
    moves = slides(rank, border_mode, subsample, filter_dilation)
    depthwise = _convolve(input, depthwise_filters, moves, filter_flip, num_channels)
    return _convolve(depthwise, pointwise_filters, slides(rank, "valid", 1, 1), filter_flip, 1)


separable_conv3d = separable_conv2d


@opaque()
def causal_conv1d(
    input: TensorLike,
    filters: TensorLike,
    filter_shape: Sequence[int],
    input_shape: Any = None,
    subsample: int = 1,
    filter_flip: bool = True,
    filter_dilation: int = 1,
    num_groups: int = 1,
) -> Variable:
    """(batch, channel, time) -> (batch, filter, time), where no result reads a later time."""
    signals, kernels = as_variable(input), as_variable(filters)
    if signals.ndim != 3 or kernels.ndim != 3:
        raise ValueError(f"causal_conv1d takes 3 dimensions, not {signals.ndim} and {kernels.ndim}")
    padding = (filter_dilation * (filter_shape[2] - 1), 0), 0
    moves = slides(2, padding, (subsample, 1), (filter_dilation, 1))
    return _convolve(signals[..., None], kernels[..., None], moves, filter_flip, num_groups)[..., 0]


def whole_numbers(name: str, values: Any, count: int, least: int) -> list[int]:
    """A setting for each of `count` axes. A single number serves them all."""
    if isinstance(values, list | tuple):
        values = [getattr(value, "value", value) for value in values]
    numbers = np.asarray(getattr(values, "value", values))
    if (
        numbers.dtype.kind not in "iu"
        or numbers.shape not in ((), (count,))
        or numbers.min() < least
    ):
        raise ValueError(
            f"{name} must be {count} fixed whole numbers of at least {least}, not {values!r:.60}"
        )
    return np.broadcast_to(numbers, count).tolist()


def slides(count: int, border_mode: Any, subsample: Any, dilation: Any) -> tuple[Slide, ...]:
    """How a filter moves along each of `count` axes."""
    borders = border_mode if isinstance(border_mode, list | tuple) else [border_mode] * count
    names = [border for border in borders if isinstance(border, str)]
    if len(borders) != count or not {"valid", "full", "half"}.issuperset(names):
        raise ValueError(
            f"border_mode must be valid, full, half, or the padding of {count} axes, "
            f"not {border_mode!r}"
        )
    strides = whole_numbers("subsample", subsample, count, 1)
    dilations = whole_numbers("filter_dilation", dilation, count, 1)
    return tuple(map(Slide, strides, map(_padding, borders), dilations))


def border_mode_to_pad(mode: Any, convdim: int, kshp: Sequence[int]) -> tuple[tuple[int, int], ...]:
    """The padding before and after each axis, for filters of the lengths `kshp`."""
    return tuple(map(Slide.padding, slides(convdim, mode, 1, 1), kshp))


def _padding(border: Any) -> Any:
    if isinstance(border, str):
        return (0, 0) if border == "valid" else border
    return tuple(whole_numbers("border_mode", border, 2, 0))


def _groups(x: Variable, axis: int, count: int) -> list[Variable]:
    """x in `count` equal parts along `axis`."""
    sizes = lengths(x)
    message = f"the channels and the filters must each divide into {count} equal groups"
    each = require(sizes[axis] // count, eq(sizes[axis] % count, 0), message)
    parted = x.reshape([*sizes[:axis], count, each, *sizes[axis + 1 :]])
    return [parted[(slice(None),) * axis + (group,)] for group in range(count)]


def _convolve_unshared(
    images: Any, filters: Any, moves: tuple[Slide, ...], flip: bool, groups: int
) -> Variable:
    images, filters = as_variable(images), as_variable(filters)
    if filters.ndim != 6:
        raise TypeError(f"unshared filters have 6 dimensions, but {filters} has {filters.ndim}")
    # A filter with a single 1 picks one pixel of each patch.
    weights = filters.flatten(4).dimshuffle(0, 3, 1, 2)  # (filter, pixel, row, column)
    pickers = eye(weights.shape[1], dtype=filters.dtype).reshape([-1, *lengths(filters)[3:]])
    results = []
    for x, w in zip(_groups(images, 1, groups), _groups(weights, 0, groups)):
        patches = _convolve(x, pickers, moves, flip, 1)  # (batch, pixel, row, column)
        fits = eq(patches.shape[2], w.shape[2]) & eq(patches.shape[3], w.shape[3])
        patches = require_shape(
            patches, fits, "unshared filters need the result's rows and columns"
        )
        results.append((patches.dimshuffle(0, "x", 1, 2, 3) * w).sum(axis=2))
    return concatenate(results, axis=1)


def _convolve(
    images: Any, filters: TensorLike, moves: tuple[Slide, ...], flip: bool, groups: int
) -> Variable:
    images, filters = _tensors(moves, images, filters)
    if whole_numbers("num_groups", groups, 1, 1) != [1]:
        # Each group of filters sees one group of channels.
        fits = eq(lengths(images)[1], groups * lengths(filters)[1])
        message = f"in {groups} groups, the images need {groups} times the channels of a filter"
        images = require_shape(images, fits, message)
        pairs = zip(_groups(images, 1, groups), _groups(filters, 0, groups))
        return concatenate([_convolve(x, w, moves, flip, 1) for x, w in pairs], axis=1)
    result = Correlate(moves)(images.dimshuffle(batch_last(images.ndim)), _laid_out(filters, flip))
    return _restored(result, images.broadcastable[0], filters.broadcastable[0])


def _tensors(moves: Sequence[Slide], *operands: Any) -> list[Variable]:
    variables = [as_variable(operand) for operand in operands]
    for x in variables:
        if x.ndim != len(moves) + 2:
            raise TypeError(
                f"a {len(moves)}-d convolution takes {len(moves) + 2} dimensions, but {x} has {x.ndim}"
            )
    return variables


def _flipped(filters: Variable, flip: bool) -> Variable:
    backwards = (slice(None),) * 2 + (slice(None, None, -1),) * (filters.ndim - 2)
    return filters[backwards] if flip else filters


def _laid_out(filters: Variable, flip: bool) -> Variable:
    return _flipped(filters, flip).swapaxes(1, 2)


def _restored(images: Variable, one_image: bool, one_channel: bool) -> Variable:
    pattern = [one_image, one_channel] + [False] * (images.ndim - 2)
    return patternbroadcast(images.dimshuffle(batch_first(images.ndim)), pattern)


def AbstractConv2d(
    imshp: Any = None,
    kshp: Any = None,
    border_mode: Any = "valid",
    subsample: Any = 1,
    filter_flip: bool = True,
    filter_dilation: Any = 1,
    num_groups: int = 1,
) -> Callable[..., Variable]:
    """Theano's op for a convolution, which is called with the images and the filters."""

    @opaque("AbstractConv")
    def convolve(img: TensorLike, kern: TensorLike) -> Variable:
        moves = slides(as_variable(img).ndim - 2, border_mode, subsample, filter_dilation)
        return _convolve(img, kern, moves, filter_flip, num_groups)

    return convolve


def AbstractConv2d_gradInputs(
    imshp: Any = None, kshp: Any = None, *settings: Any, **options: Any
) -> Callable[..., Variable]:
    """Theano's op for `conv2d_grad_wrt_inputs`. Its `shape` is that of one channel."""
    return lambda kern, topgrad, shape: conv2d_grad_wrt_inputs(
        topgrad, kern, [None, None, *sizes_of(shape, kern.ndim - 2)], None, *settings, **options
    )


def AbstractConv2d_gradWeights(
    imshp: Any = None, kshp: Any = None, *settings: Any, **options: Any
) -> Callable[..., Variable]:
    """Theano's op for `conv2d_grad_wrt_weights`. Its `shape` is that of one channel."""
    return lambda img, topgrad, shape: conv2d_grad_wrt_weights(
        img, topgrad, [None, None, *sizes_of(shape, img.ndim - 2)], None, *settings, **options
    )


AbstractConv3d = AbstractConv2d
AbstractConv3d_gradInputs = AbstractConv2d_gradInputs
AbstractConv3d_gradWeights = AbstractConv2d_gradWeights
