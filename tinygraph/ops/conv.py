"""Correlating images with filters, in any number of dimensions, as one matrix product for each row of the result.

The result is linear in the images and in the filters, so three ops are each other's gradients. Their layouts are

    images, results:  (row, channel, column, ..., batch)
    filters:          (filter, row, channel, column, ...)
"""

import math
from dataclasses import dataclass
from typing import Any

from tinygraph.graph.op import Shape, ShapedOp
from tinygraph.graph.types import TensorType, upcast
from tinygraph.graph.variable import Variable
from tinygraph.ops.shape import lengths
from tinygraph.ops.windows import Slide, contacts

_ALL = slice(None)


@dataclass(frozen=True)
class _Sliding(ShapedOp):
    slides: tuple[Slide, ...]  # one for the rows, one for the columns, ...

    data_inputs = 2
    fresh = True

    def infer_type(self, a: Variable, b: Variable, *sizes: Variable) -> TensorType:
        return TensorType(upcast(a.dtype, b.dtype), [False] * a.ndim)

    def result_shape(self, images: Shape, filters: Shape, expected: Shape | None = None) -> Shape:
        if images[1] != filters[2]:
            raise ValueError(
                f"the images have {images[1]} channels, but the filters are for {filters[2]}"
            )
        image, window = (images[0], *images[2:-1]), (filters[1], *filters[3:])
        stops = tuple(map(Slide.stops, self.slides, image, window))
        if min(stops + window) < 1:
            raise ValueError(
                f"a filter of size {window} does not fit into an image of size {image}"
            )
        shape = (stops[0], filters[0], *stops[1:], images[-1])
        if expected not in (None, shape):
            raise ValueError(
                f"images of size {image} and filters of size {window} give a result of shape {shape}, "
                f"not {expected}, as (row, channel, column, ..., batch)"
            )
        return shape

    def strips(
        self, xp: Any, dtype: Any, images: Shape, filters: Shape
    ) -> tuple[list[Any], list[Any]]:
        """Views of zeros that can hold the images, unfolded as (padded row, channel, *window, *stops, batch).

        For each row of the result: the block that the filters cover. For each element of the window along the other
        axes: its part, and the pixels that belong there.
        """
        result, down = self.result_shape(images, filters), self.slides[0]
        above, below = down.padding(filters[1])
        room = xp.zeros((above + images[0] + below, *filters[2:], *result[2:]), dtype)
        covered = [
            room[row * down.stride : row * down.stride + down.span(filters[1]) : down.dilation]
            for row in range(result[0])
        ]
        unpadded = room[above : above + images[0]]
        parts = [
            (unpadded[(_ALL, _ALL, *element, *stops)], (_ALL, _ALL, *pixels))
            for element, stops, pixels in contacts(self.slides[1:], images[2:-1], filters[3:])
        ]
        return covered, parts

    def unfolded(self, xp: Any, images: Any, filters: Shape) -> Any:
        """For each row of the result, a matrix with a column for each place of the window."""
        images = xp.ascontiguousarray(images)
        covered, parts = self.strips(xp, images.dtype, images.shape, filters)
        for part, pixels in parts:
            part[...] = images[pixels]
        return (_matrix(block, len(filters) - 1) for block in covered)

    def multiplications(self, result: Shape, a: Shape, b: Shape, *sizes: Shape) -> int:
        """How many it takes, from the shapes of the result and of the inputs."""
        outputs, filters = (result, b) if isinstance(self, Correlate) else (a, b)
        if isinstance(self, FilterGradient):
            outputs, filters = b, result
        return math.prod(outputs) * math.prod(filters[1:])

    def __str__(self) -> str:
        return type(self).__name__


def _dtype(a: Any, b: Any) -> str:
    return upcast(a.dtype.name, b.dtype.name)


def _matrix(array: Any, row_axes: int = 1) -> Any:
    return array.reshape(math.prod(array.shape[:row_axes]), math.prod(array.shape[row_axes:]))


class Correlate(_Sliding):
    """Correlate(slides)(images, filters)"""

    def perform(self, xp: Any, images: Any, filters: Any) -> Any:
        result = xp.empty(self.infer_shape(images, filters), _dtype(images, filters))
        weights = _matrix(xp.ascontiguousarray(filters))
        for row, windows in enumerate(self.unfolded(xp, images, filters.shape)):
            result[row] = xp.dot(weights, windows).reshape(result.shape[1:])
        return result

    def grad(self, g: Variable, y: Variable, images: Variable, filters: Variable) -> list[Variable]:
        return [
            ImageGradient(self.slides)(g, filters, *lengths(images)),
            FilterGradient(self.slides)(images, g, *lengths(filters)),
        ]

    def infer_shape(self, images: Any, filters: Any) -> Shape:
        return self.result_shape(images.shape, filters.shape)


class ImageGradient(_Sliding):
    """ImageGradient(slides)(g, filters, *the images' shape), which is also the transposed convolution."""

    def perform(self, xp: Any, g: Any, filters: Any, *sizes: Any) -> Any:
        images = xp.zeros(self.infer_shape(g, filters, *sizes), _dtype(g, filters))
        g, weights = xp.ascontiguousarray(g), _matrix(xp.ascontiguousarray(filters))
        covered, parts = self.strips(xp, images.dtype, images.shape, filters.shape)
        for row, block in enumerate(covered):
            block += xp.dot(weights.T, _matrix(g[row])).reshape(block.shape)
        for part, pixels in parts:
            images[pixels] += part
        return images

    def grad(
        self, g: Variable, y: Variable, result: Variable, filters: Variable, *sizes: Variable
    ) -> list[Variable]:
        return [
            Correlate(self.slides)(g, filters),
            FilterGradient(self.slides)(g, result, *lengths(filters)),
        ]

    def infer_shape(self, g: Any, filters: Any, *sizes: Any) -> Shape:
        self.result_shape(shape := tuple(map(int, sizes)), filters.shape, g.shape)
        return shape


class FilterGradient(_Sliding):
    """FilterGradient(slides)(images, g, *the filters' shape)"""

    def perform(self, xp: Any, images: Any, g: Any, *sizes: Any) -> Any:
        filters = xp.zeros(self.infer_shape(images, g, *sizes), _dtype(images, g))
        g = xp.ascontiguousarray(g)
        for row, windows in enumerate(self.unfolded(xp, images, filters.shape)):
            filters += xp.dot(_matrix(g[row]), windows.T).reshape(filters.shape)
        return filters

    def grad(
        self, g: Variable, y: Variable, images: Variable, result: Variable, *sizes: Variable
    ) -> list[Variable]:
        return [
            ImageGradient(self.slides)(result, g, *lengths(images)),
            Correlate(self.slides)(images, g),
        ]

    def infer_shape(self, images: Any, g: Any, *sizes: Any) -> Shape:
        self.result_shape(images.shape, shape := tuple(map(int, sizes)), g.shape)
        return shape
