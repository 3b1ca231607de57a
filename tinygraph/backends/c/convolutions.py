"""Convolutions and their gradients as contractions, which read an image's windows in place.

Three views take part: filters[filter, *window], outputs[filter, *place] and
patches[*window, *place]. A window is (channel, row, column, ...), and a place is
(row, column, ..., image). The layouts are those of ops/conv.py, and there is no padding.
"""

import math
from dataclasses import dataclass, replace

from tinygraph.backends.c.contraction import DOTS, SKIPPING, Contraction, has_few_nonzeros, one
from tinygraph.backends.c.kernel_call import Action, Either, KernelCall, room
from tinygraph.backends.c.kernels import copy, fill_with_zeros
from tinygraph.ops.conv import Correlate, FilterGradient, ImageGradient
from tinygraph.ops.windows import Slide
from tinygraph.plan.arrays import Array, View
from tinygraph.plan.instructions import Compute
from tinygraph.plan.windows import windows_of

_SHORT_RUN = 8  # of adjacent numbers; vectors along it would have to be gathered
_LARGE_WINDOW = 256  # numbers
# What the copies for skipping cost, in multiplications: for each number of an image, and of a patch.
_COST_OF_TURNING, _COST_OF_PACKING = 60, 8
_MOST_IMAGES = 64  # that are worked on side by side, so that their gradient stays in the cache


def convolution(array: Array, threads: int) -> list[Action]:
    """For `Correlate` and its two gradients."""
    op, (first, second, *_) = array.op_as(Compute).op, array.operands
    assert isinstance(op, Correlate | ImageGradient | FilterGradient)
    if isinstance(op, Correlate):
        return [*_Layer(op.slides, first, second, array.view, threads).correlate()]
    if isinstance(op, FilterGradient):
        return _Layer(op.slides, first, array.view, second, threads).filter_gradient()
    return _Layer(op.slides, array.view, second, first, threads).image_gradient()


@dataclass(frozen=True)
class _Layer:
    """Three arrays with the axes of ops/conv.py, of which any one follows from the other two."""

    slides: tuple[Slide, ...]
    images: View
    weights: View
    results: View
    threads: int
    has_channels_last: bool = False  # if so, a window is (row, column, ..., channel)

    @property
    def rank(self) -> int:
        """How many axes a window has, and also a place."""
        return self.images.ndim - 1

    @property
    def filters(self) -> View:
        columns = range(3, self.weights.ndim)
        return self.weights.shuffled([0, *self._window(2, [1, *columns])])

    @property
    def outputs(self) -> View:
        return self.results.shuffled([1, 0, *range(2, self.results.ndim)])

    @property
    def patches(self) -> View:
        (down, *across), sizes, stops = self.slides, self.weights.shape, self.results.shape
        windows = windows_of(
            self.images,
            [down, Slide(), *across, Slide()],
            [sizes[1], 1, *sizes[3:], 1],
            (stops[0], self.images.shape[1], *stops[2:]),
        )
        columns = range(4, 2 * self.rank, 2)
        window = self._window(2, [1, *(axis + 1 for axis in columns)])
        return windows.shuffled([*window, 0, *columns, 2 * self.rank])

    def _window(self, channel: int, others: list[int]) -> list[int]:
        return [*others, channel] if self.has_channels_last else [channel, *others]

    def correlate(self) -> list[KernelCall]:
        """The vectors run along the places, or along the filters if a stride parts the places."""
        filters, patches, outputs, rank = self.filters, self.patches, self.outputs, self.rank
        product = Contraction(filters, patches, outputs)
        if product.run_along(1) < _SHORT_RUN <= filters.shape[0]:
            a, b, c = _rotated(patches, rank), _rotated(filters, 1), _rotated(outputs, 1)
            product = Contraction(a, b, c, rank)
        return product.calls(self.threads)

    def filter_gradient(self) -> list[Action]:
        threads, rank = self.threads, self.rank
        b, c = _rotated(self.outputs, 1), _rotated(self.filters, 1)
        dense = Contraction(self.patches, b, c, rank)
        # Tiles pay for turning the outputs only if many rows use them, and the filters fill them.
        window, filters, _ = dense.lengths
        suits_tiles = window >= _LARGE_WINDOW and filters % (2 * dense.lanes) == 0
        if dense.run_along(2) >= dense.lanes and not suits_tiles:
            dense = replace(dense, way=DOTS)

        turned = self._with_channels_last()
        outputs, patches = self._by_places(self.outputs), self._by_places(turned.patches)
        skipping = Contraction(_rotated(outputs, rank + 1), patches, turned.filters, way=SKIPPING)
        calls = [copy(self.images, turned.images, threads), *skipping.calls(threads)]
        calls.append(copy(turned.weights, self.weights, threads))
        return self._either(skipping, calls, dense.calls(threads))

    def image_gradient(self) -> list[Action]:
        """Each patch's gradient is added into the image."""
        threads, rank, alpha = self.threads, self.rank, one(self.images.dtype)
        turned = self._with_channels_last()
        # Patches of different channels never overlap, nor do those of different images.
        one_channel = math.prod(self.filters.shape[2:])
        filters = _rotated(self.filters, 1)
        dense = Contraction(filters, self.outputs, self.patches, rank, alpha, overlap=one_channel)
        dense_calls = [fill_with_zeros(self.images, threads), *dense.calls(threads)]

        a, c = self._by_places(self.outputs), self._by_places(turned.patches)
        one_group = math.prod(a.shape[1:-1])
        skipping = Contraction(a, turned.filters, c, rank + 1, alpha, SKIPPING, overlap=one_group)
        calls = [
            copy(self.weights, turned.weights, threads),
            fill_with_zeros(turned.images, threads),
            *skipping.calls(threads),
            copy(turned.images, self.images, threads),
        ]
        return self._either(skipping, calls, dense_calls)

    def _by_places(self, view: View) -> View:
        """With the places first, as (group, row, column, ..., image): the images come in groups."""
        batch, stride = view.shape[-1], view.strides[-1]
        most = max(1, min(_MOST_IMAGES, batch // self.threads))
        size = max(size for size in range(1, most + 1) if batch % size == 0)
        grouped = view._replace(
            shape=(*view.shape[:-1], size, batch // size), strides=(*view.strides, size * stride)
        )
        others = view.ndim - self.rank
        return grouped.shuffled([view.ndim, *range(others, view.ndim), *range(others)])

    def _with_channels_last(self) -> "_Layer":
        """With room for images and filters in which a row of a window lies in one piece."""
        columns = range(2, self.rank)
        images = _room_in_order("images", self.images, [0, self.rank, *columns, 1])
        columns = range(3, self.weights.ndim)
        weights = _room_in_order("filters", self.weights, [0, 1, *columns, 2])
        return replace(self, images=images, weights=weights, has_channels_last=True)

    def _either(
        self, skipping: Contraction, calls: list[KernelCall], dense_calls: list[KernelCall]
    ) -> list[Action]:
        """`calls`, if the gradient of the results has so many zeros that skipping them pays."""
        share = skipping.share_worth_skipping(self.threads)
        products = self.weights.shape[0] * self.patches.size
        copies = _COST_OF_TURNING * self.images.size + _COST_OF_PACKING * self.patches.size
        share *= products / (products + copies)
        if share < 0.1:
            return [*dense_calls]
        return [Either(has_few_nonzeros(self.results, share), calls, dense_calls)]


def _rotated(view: View, count: int) -> View:
    """With its first `count` axes last."""
    return view.shuffled([*range(count, view.ndim), *range(count)])


def _room_in_order(name: str, like: View, order: list[int]) -> View:
    """Room of the shape of `like`, whose axes lie in memory in this order."""
    memory = room(name, like.shuffled(order).shape, like.dtype)
    return memory.shuffled(map(order.index, range(like.ndim)))
