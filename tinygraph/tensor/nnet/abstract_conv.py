"""Convolutions. Images are (batch, channel, row, column) and filters (filter, channel, row, column).

`input_shape` and `filter_shape` only helped Theano to pick its code, except where they say how large a result is.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import Variable
from tinygraph.ops.conv import Correlate, FilterGradient, ImageGradient
from tinygraph.ops.shape import concatenate, lengths, patternbroadcast
from tinygraph.ops.windows import Slide, batch_first, batch_last
from tinygraph.tensor.shapes import sizes_of


@composed(2)
def conv2d(
    input: Any,
    filters: Any,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Sequence[int] = (1, 1),
    filter_flip: bool = True,
    image_shape: Any = None,
    filter_dilation: Sequence[int] = (1, 1),
    num_groups: int = 1,
) -> Variable:
    """`border_mode` is "valid", "full", "half", or the padding: a number, or for each axis a number or a pair."""
    return _convolve(
        input, filters, slides(2, border_mode, subsample, filter_dilation), filter_flip, num_groups
    )


@composed(2)
def conv3d(
    input: Any,
    filters: Any,
    input_shape: Any = None,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Sequence[int] = (1, 1, 1),
    filter_flip: bool = True,
    filter_dilation: Sequence[int] = (1, 1, 1),
    num_groups: int = 1,
) -> Variable:
    return _convolve(
        input, filters, slides(3, border_mode, subsample, filter_dilation), filter_flip, num_groups
    )


def conv2d_grad_wrt_inputs(
    output_grad: Any,
    filters: Any,
    input_shape: Any,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = 1,
    filter_flip: bool = True,
    filter_dilation: Any = 1,
) -> Variable:
    """The transposed convolution. Of `input_shape`, only the lengths after the channels are read."""
    moves = slides(len(size := _image_size(input_shape)), border_mode, subsample, filter_dilation)
    g, filters = _tensors(moves, output_grad, filters)
    shape = [lengths(g)[0], lengths(filters)[1], *size]
    images = ImageGradient(moves)(
        g.dimshuffle(batch_last(g.ndim)),
        _laid_out(filters, filter_flip),
        *[shape[axis] for axis in batch_last(g.ndim)],
    )
    return _restored(images, g.broadcastable[0], filters.broadcastable[1])


def conv2d_grad_wrt_weights(
    input: Any,
    output_grad: Any,
    filter_shape: Any,
    input_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Any = 1,
    filter_flip: bool = True,
    filter_dilation: Any = 1,
) -> Variable:
    moves = slides(len(size := _image_size(filter_shape)), border_mode, subsample, filter_dilation)
    x, g = _tensors(moves, input, output_grad)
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


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    filter_shape: Any = None,
    border_mode: Any = "valid",
    input_dilation: Sequence[int] = (1, 1),
    filter_flip: bool = True,
    filter_dilation: Sequence[int] = (1, 1),
) -> Variable:
    return conv2d_grad_wrt_inputs(
        input,
        filters,
        output_shape,
        filter_shape,
        border_mode,
        input_dilation,
        filter_flip,
        filter_dilation,
    )


def separable_conv2d(
    input: Any,
    depthwise_filters: Any,
    pointwise_filters: Any,
    num_channels: int,
    input_shape: Any = None,
    depthwise_filter_shape: Any = None,
    pointwise_filter_shape: Any = None,
    border_mode: Any = "valid",
    subsample: Sequence[int] = (1, 1),
    filter_flip: bool = True,
    filter_dilation: Sequence[int] = (1, 1),
) -> Variable:
    return conv2d(
        conv2d(
            input,
            depthwise_filters,
            None,
            None,
            border_mode,
            subsample,
            filter_flip,
            None,
            filter_dilation,
            num_channels,
        ),
        pointwise_filters,
    )


def whole_numbers(name: str, values: Any, count: int, least: int) -> list[int]:
    """A setting for each of `count` axes. A single number serves them all."""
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
    borders = border_mode if isinstance(border_mode, list | tuple) else [border_mode] * count
    if (
        len(borders) != count
        or isinstance(border_mode, str)
        and border_mode not in ("valid", "full", "half")
    ):
        raise ValueError(
            f"border_mode must be valid, full, half, or the padding of {count} axes, not {border_mode!r}"
        )
    paddings = [
        border
        if border in ("full", "half")
        else (0, 0)
        if border == "valid"
        else tuple(whole_numbers("border_mode", border, 2, 0))
        for border in borders
    ]
    return tuple(
        map(
            Slide,
            whole_numbers("subsample", subsample, count, 1),
            paddings,
            whole_numbers("filter_dilation", dilation, count, 1),
        )
    )


def _convolve(
    images: Any, filters: Any, moves: tuple[Slide, ...], flip: bool, groups: int
) -> Variable:
    images, filters = _tensors(moves, images, filters)
    if whole_numbers("num_groups", groups, 1, 1) != [1]:
        # Each group of filters sees one group of channels.
        x = images.reshape(
            [lengths(images)[0], groups, lengths(images)[1] // groups, *lengths(images)[2:]]
        )
        w = filters.reshape([groups, lengths(filters)[0] // groups, *lengths(filters)[1:]])
        return concatenate(
            [_convolve(x[:, group], w[group], moves, flip, 1) for group in range(groups)], axis=1
        )
    result = Correlate(moves)(images.dimshuffle(batch_last(images.ndim)), _laid_out(filters, flip))
    return _restored(result, images.broadcastable[0], filters.broadcastable[0])


def _tensors(moves: Sequence[Slide], *operands: Any) -> list[Variable]:
    for x in (variables := [as_variable(operand) for operand in operands]):
        if x.ndim != len(moves) + 2:
            raise TypeError(
                f"a {len(moves)}-d convolution takes {len(moves) + 2} dimensions, but {x} has {x.ndim}"
            )
    return variables


def _image_size(shape: Any) -> list[Variable]:
    return sizes_of(shape[2:])


def _flipped(filters: Variable, flip: bool) -> Variable:
    return (
        filters[(slice(None),) * 2 + (slice(None, None, -1),) * (filters.ndim - 2)]
        if flip
        else filters
    )


def _laid_out(filters: Variable, flip: bool) -> Variable:
    return _flipped(filters, flip).swapaxes(1, 2)


def _restored(images: Variable, one_image: bool, one_channel: bool) -> Variable:
    pattern = [one_image, one_channel] + [False] * (images.ndim - 2)
    return patternbroadcast(images.dimshuffle(batch_first(images.ndim)), pattern)


def AbstractConv2d_gradInputs(
    imshp: Any = None, kshp: Any = None, *settings: Any, **options: Any
) -> Callable[..., Variable]:
    return lambda kern, topgrad, shape: conv2d_grad_wrt_inputs(
        topgrad, kern, [None, None, *sizes_of(shape, kern.ndim - 2)], None, *settings, **options
    )


def AbstractConv2d_gradWeights(
    imshp: Any = None, kshp: Any = None, *settings: Any, **options: Any
) -> Callable[..., Variable]:
    return lambda img, topgrad, shape: conv2d_grad_wrt_weights(
        img, topgrad, [None, None, *sizes_of(shape, img.ndim - 2)], None, *settings, **options
    )


AbstractConv3d_gradInputs = AbstractConv2d_gradInputs
AbstractConv3d_gradWeights = AbstractConv2d_gradWeights
