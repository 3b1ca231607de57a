"""The shapes that go with a convolution. A length may be a number, a variable, or None if unknown."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

__all__ = [
    "check_conv_gradinputs_shape",
    "get_conv_gradinputs_shape", "get_conv_gradinputs_shape_1axis", "get_conv_gradweights_shape",
    "get_conv_gradweights_shape_1axis", "get_conv_output_shape", "get_conv_shape_1axis",
]  # fmt: skip


def _padding(border_mode: Any, extent: Any) -> Any:
    """The padding of both ends together, for a filter that reaches over `extent` pixels."""
    if isinstance(border_mode, str):
        return {"valid": 0, "half": extent // 2 * 2, "full": 2 * (extent - 1)}[border_mode]
    ends = border_mode if isinstance(border_mode, tuple) else (border_mode, border_mode)
    if min(ends) < 0:
        raise ValueError(f"the padding cannot be negative, but it is {border_mode}")
    return sum(ends)


def _is_unknown(*settings: Any) -> bool:
    return any(setting is None for setting in settings)


def get_conv_shape_1axis(
    image_shape: Any, kernel_shape: Any, border_mode: Any, subsample: Any, dilation: Any = 1
) -> Any:
    """The result's length along one axis."""
    if _is_unknown(image_shape, kernel_shape, border_mode, subsample, dilation):
        return None
    extent = (kernel_shape - 1) * dilation + 1
    return (image_shape + _padding(border_mode, extent) - extent) // subsample + 1


def get_conv_gradinputs_shape_1axis(
    kernel_shape: Any, top_shape: Any, border_mode: Any, subsample: Any, dilation: Any
) -> Any:
    """The image's length along one axis. With a stride, several lengths would fit."""
    if _is_unknown(kernel_shape, top_shape, border_mode, dilation) or subsample != 1:
        return None
    extent = (kernel_shape - 1) * dilation + 1
    return top_shape - 1 + extent - _padding(border_mode, extent)


def get_conv_gradweights_shape_1axis(
    image_shape: Any, top_shape: Any, border_mode: Any, subsample: Any, dilation: Any
) -> Any:
    """The filter's length along one axis. With a stride or "half", several lengths would fit."""
    if _is_unknown(image_shape, top_shape, border_mode, dilation):
        return None
    if subsample != 1 or border_mode == "half":
        return None
    if border_mode == "full":
        return (top_shape - image_shape) // dilation + 1
    return (image_shape + _padding(border_mode, 1) - top_shape) // dilation + 1


def _each_axis(
    rule: Any,
    first: Sequence,
    second: Sequence,
    border_mode: Any,
    subsample: Sequence,
    dilation: Any,
) -> tuple:
    count = len(subsample)
    borders = border_mode if isinstance(border_mode, tuple) else [border_mode] * count
    dilations = [1] * count if dilation is None else dilation
    return tuple(map(rule, first[-count:], second[-count:], borders, subsample, dilations))


def get_conv_output_shape(
    image_shape: Sequence,
    kernel_shape: Sequence,
    border_mode: Any,
    subsample: Sequence,
    filter_dilation: Any = None,
) -> tuple:
    """The result's shape: (batch, filter, row, column)."""
    settings = border_mode, subsample, filter_dilation
    size = _each_axis(get_conv_shape_1axis, image_shape, kernel_shape, *settings)
    return image_shape[0], kernel_shape[0], *size


def get_conv_gradinputs_shape(
    kernel_shape: Sequence,
    top_shape: Sequence,
    border_mode: Any,
    subsample: Sequence,
    filter_dilation: Any = None,
    num_groups: int = 1,
) -> tuple:
    """The images' shape, from those of the filters and the result."""
    settings = border_mode, subsample, filter_dilation
    size = _each_axis(get_conv_gradinputs_shape_1axis, kernel_shape, top_shape, *settings)
    return top_shape[0], None if kernel_shape[1] is None else kernel_shape[1] * num_groups, *size


def get_conv_gradweights_shape(
    image_shape: Sequence,
    top_shape: Sequence,
    border_mode: Any,
    subsample: Sequence,
    filter_dilation: Any = None,
    num_groups: int = 1,
) -> tuple:
    """The filters' shape, from those of the images and the result."""
    settings = border_mode, subsample, filter_dilation
    size = _each_axis(get_conv_gradweights_shape_1axis, image_shape, top_shape, *settings)
    return top_shape[1], None if image_shape[1] is None else image_shape[1] // num_groups, *size


def check_conv_gradinputs_shape(
    image_shape: Sequence,
    kernel_shape: Sequence,
    output_shape: Sequence,
    border_mode: Any,
    subsample: Sequence,
    filter_dilation: Any = None,
) -> bool:
    """Whether such images could give such a result. Only lengths that are numbers are compared."""
    images, filters, given = (
        [length if isinstance(length, Integral) else None for length in shape]
        for shape in (image_shape, kernel_shape, output_shape)
    )
    if not len(images) == len(filters) == len(given) == len(subsample) + 2:
        return False
    expected = get_conv_output_shape(images, filters, border_mode, subsample, filter_dilation)
    return all(_is_unknown(a, b) or a == b for a, b in zip(given, expected))
