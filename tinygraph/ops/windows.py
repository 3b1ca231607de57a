"""The geometry of a window that slides over an image, for convolution and pooling.

A window of size 3 and stride 2, on 5 pixels with one pixel of padding (.) at each end:

    pixels   . 0 1 2 3 4 .
    stop 0   a b c
    stop 1       a b c
    stop 2           a b c

A *stop* is a place at which the window rests, and gives one element of the result. a, b and c are
the window's *elements*. Element a touches the image at stops 1 and 2, on pixels 1 and 3. Both are
slices, so one array operation does the work of an element at all of its stops.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

Slices = tuple[slice, ...]


class Slide(NamedTuple):
    """How a window moves along one axis. Its methods take the window's `size` along that axis.

    At stop i, element k lies at `i * stride + k * dilation`, counted from the start of the padding.
    """

    stride: int = 1
    # The padding before and after. Or "full", "half" or "cover", which depend on the window.
    border: Any = (0, 0)
    dilation: int = 1

    def span(self, size: int) -> int:
        """How many pixels the window reaches over, with the gaps that dilation leaves."""
        return (size - 1) * self.dilation + 1

    def padding(self, size: int) -> tuple[int, int]:
        """The padding before the image, and after it."""
        span = self.span(size)
        if self.border == "full":  # every overlap with the image counts
            return span - 1, span - 1
        if self.border == "half":  # the window's middle stays on the image
            return span // 2, span // 2
        if self.border == "cover":  # the last window may stick out, if it brings a new pixel
            return 0, min(size, self.stride) - 1
        return self.border

    def stops(self, length: int, size: int) -> int:
        """How many stops there are along an image of this length."""
        before, after = self.padding(size)
        room_to_move = before + length + after - self.span(size)
        fewest = 1 if self.border == "cover" and length > 0 else 0
        return max(fewest, room_to_move // self.stride + 1)

    def contact(self, length: int, size: int, element: int) -> tuple[slice, slice]:
        """The stops at which this element of the window is on the image, and its pixels there."""
        before, _ = self.padding(size)
        shift = element * self.dilation - before  # at stop i, it is on pixel i * stride + shift
        first_stop = max(0, -(shift // self.stride))  # the first whose pixel is not negative
        last_stop = min(self.stops(length, size) - 1, (length - 1 - shift) // self.stride)
        count = max(0, last_stop - first_stop + 1)
        first_pixel = first_stop * self.stride + shift
        stops = slice(first_stop, first_stop + count)
        pixels = slice(first_pixel, first_pixel + count * self.stride, self.stride)
        return stops, pixels


def count_stops(
    slides: Sequence[Slide], lengths: Sequence[int], sizes: Sequence[int]
) -> tuple[int, ...]:
    """The number of stops along each axis."""
    return tuple(slide.stops(length, size) for slide, length, size in zip(slides, lengths, sizes))


@lru_cache(256)
def contacts(
    slides: Sequence[Slide], lengths: Sequence[int], sizes: Sequence[int]
) -> list[tuple[tuple[int, ...], Slices, Slices]]:
    """For each element of a window with several axes: its position, its stops and its pixels."""
    found = []
    for element in product(*[range(size) for size in sizes]):
        stops, pixels = [], []
        for slide, length, size, position in zip(slides, lengths, sizes, element):
            axis_stops, axis_pixels = slide.contact(length, size, position)
            stops.append(axis_stops)
            pixels.append(axis_pixels)
        found.append((element, tuple(stops), tuple(pixels)))
    return found


def batch_last(ndim: int) -> tuple[int, ...]:
    """The order from (batch, channel, row, column, ...) to (row, channel, column, ..., batch).

    In that layout a window's element picks long unbroken runs of memory, and the rows under a
    window are one block.
    """
    return (2, 1, *range(3, ndim), 0)


def batch_first(ndim: int) -> tuple[int, ...]:
    """The order that undoes `batch_last`."""
    return (ndim - 1, 1, 0, *range(2, ndim - 1))
