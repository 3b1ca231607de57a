"""The geometry of a window that slides over an image, for convolution and pooling."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

Slices = tuple[slice, ...]


class Slide(NamedTuple):
    """A window's way along an axis. At stop i, its element k lies at i * stride + k * dilation, padding included."""

    stride: int = 1
    border: Any = (
        0,
        0,
    )  # the padding before and after; or "full", "half" or "cover", which depend on the window
    dilation: int = 1

    def span(self, size: int) -> int:
        return (size - 1) * self.dilation + 1

    def padding(self, size: int) -> tuple[int, int]:
        if (
            self.border == "cover"
        ):  # the last window may stick out, as long as it brings a new pixel
            return 0, min(size, self.stride) - 1
        span = self.span(size)
        return {"full": (span - 1, span - 1), "half": (span // 2, span // 2)}.get(
            self.border, self.border
        )

    def stops(self, length: int, size: int) -> int:
        """How many windows fit."""
        least = min(length, 1) if self.border == "cover" else 0
        return max(least, (length + sum(self.padding(size)) - self.span(size)) // self.stride + 1)

    def contact(self, length: int, size: int, element: int) -> tuple[slice, slice]:
        """The stops at which this element of the window is not on padding, and the pixels on which it lies then."""
        shift = element * self.dilation - self.padding(size)[0]
        first = max(0, -(shift // self.stride))
        count = max(
            0, min(self.stops(length, size), (length - 1 - shift) // self.stride + 1) - first
        )
        start = first * self.stride + shift
        return slice(first, first + count), slice(start, start + count * self.stride, self.stride)


@lru_cache(256)
def contacts(
    slides: Sequence[Slide],
    lengths: Sequence[int],
    sizes: Sequence[int],
) -> list[tuple[tuple[int, ...], Slices, Slices]]:
    """For each element of a window with several axes: its position, its stops and its pixels."""
    found = []
    for element in product(*map(range, sizes)):
        pairs = list(map(Slide.contact, slides, lengths, sizes, element))
        found.append((element, tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)))
    return found


def batch_last(ndim: int) -> tuple[int, ...]:
    """From (batch, channel, row, column, ...) to (row, channel, column, ..., batch).

    A window's element then picks long unbroken runs of memory, and the rows under a window are one block.
    """
    return (2, 1, *range(3, ndim), 0)


def batch_first(ndim: int) -> tuple[int, ...]:
    return (ndim - 1, 1, 0, *range(2, ndim - 1))
