"""Correlating images with filters, in any number of dimensions.

A filter's response at one stop (see windows.py) is a dot product with the pixels under it. So the
images are *unfolded*: the pixels under each stop are copied into a column of a matrix. One matrix
product then gives a whole row of the result, for all filters and all images.

The result is linear in the images and in the filters, so the three ops here are each other's
gradients. Their axes are in the order that makes unfolding cheap:

    images, results:  (row, channel, column, ..., batch)
    filters:          (filter, row, channel, column, ...)
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tinygraph.graph.op import ArrayLibrary, Shape, ShapedOp, Value
from tinygraph.graph.types import TensorType, upcast
from tinygraph.graph.variable import Variable
from tinygraph.ops import tangents
from tinygraph.ops.linalg import multiplied
from tinygraph.ops.shape import lengths
from tinygraph.ops.windows import Slide, batch_first, contacts, count_stops

_EVERY_ROW_AND_CHANNEL = (slice(None), slice(None))


@dataclass(frozen=True)
class _Sliding(ShapedOp):
    """What the three ops share."""

    slides: tuple[Slide, ...]  # one for the rows, one for the columns, ...

    data_inputs = 2
    fresh = True

    def infer_type(self, a: Variable, b: Variable, *sizes: Variable) -> TensorType:
        return TensorType(upcast(a.dtype, b.dtype), [False] * a.ndim)

    def result_shape(self, images: Shape, filters: Shape, expected: Shape | None = None) -> Shape:
        """The shape of the correlation. Raises if the shapes do not suit each other."""
        rows, channels, *columns, batch = images
        filter_count, filter_rows, filter_channels, *filter_columns = filters
        if channels != filter_channels:
            raise ValueError(
                f"the images have {channels} channels, but the filters are for {filter_channels}"
            )
        image, window = (rows, *columns), (filter_rows, *filter_columns)
        stops = count_stops(self.slides, image, window)
        if min(stops) < 1 or min(window) < 1:
            raise ValueError(
                f"a filter of size {window} does not fit into an image of size {image}"
            )
        shape = (stops[0], filter_count, *stops[1:], batch)
        if expected is not None and expected != shape:
            raise ValueError(
                f"images of size {image} and filters of size {window} give a result of shape "
                f"{_as_written(shape)}, not {_as_written(expected)}"
            )
        return shape

    def room_to_unfold(
        self, xp: Any, dtype: Any, images: Shape, filters: Shape
    ) -> tuple[list[Any], list[Any]]:
        """Zeros that can hold the unfolded images, as two lists of views of the same memory.

        The *blocks* are the rows that the filters cover, for each row of the result. Neighbouring
        blocks overlap, so only the other axes need copies. The *parts* pair a view for each element
        of the window along those axes with the index of the pixels that belong in it.
        """
        result = self.result_shape(images, filters)
        rows, filter_rows = images[0], filters[1]
        down, across = self.slides[0], self.slides[1:]
        above, below = down.padding(filter_rows)
        # (padded row, channel, *the window's other axes, *the stops along those axes, batch)
        room = xp.zeros((above + rows + below, *filters[2:], *result[2:]), dtype)

        blocks = []
        for row in range(result[0]):
            top = row * down.stride
            blocks.append(room[top : top + down.span(filter_rows) : down.dilation])

        unpadded = room[above : above + rows]
        parts = []
        for element, stops, pixels in contacts(across, images[2:-1], filters[3:]):
            part = unpadded[_EVERY_ROW_AND_CHANNEL + element + stops]
            parts.append((part, _EVERY_ROW_AND_CHANNEL + pixels))
        return blocks, parts

    def unfolded(self, xp: Any, images: Any, filters: Shape) -> Iterator[Any]:
        """For each row of the result, a matrix with a column for each stop in each image."""
        images = xp.ascontiguousarray(images)
        blocks, parts = self.room_to_unfold(xp, images.dtype, images.shape, filters)
        for part, pixels in parts:
            part[...] = images[pixels]
        for block in blocks:
            yield _as_matrix(block, row_axes=len(filters) - 1)

    def __str__(self) -> str:
        return type(self).__name__


def _as_written(shape: Shape) -> Shape:
    """In the user's order: (batch, channel, row, column, ...)."""
    return tuple(shape[axis] for axis in batch_first(len(shape)))


def _common_dtype(a: Any, b: Any) -> str:
    return upcast(a.dtype.name, b.dtype.name)


def _as_matrix(array: Any, row_axes: int = 1) -> Any:
    """The first axes merged into rows, and the others into columns."""
    rows = math.prod(array.shape[:row_axes])
    columns = math.prod(array.shape[row_axes:])
    return array.reshape(rows, columns)


def _multiplications(result: Shape, filters: Shape) -> int:
    """Each element of the correlation takes one for each weight of its filter."""
    return math.prod(result) * math.prod(filters[1:])


class Correlate(_Sliding):
    """Correlate(slides)(images, filters) is the response of each filter at each stop."""

    def perform(self, xp: ArrayLibrary, images: Value, filters: Value) -> Value:
        shape = self.infer_shape(images, filters)
        result = xp.empty(shape, _common_dtype(images, filters))
        weights = _as_matrix(xp.ascontiguousarray(filters))
        for row, windows in enumerate(self.unfolded(xp, images, filters.shape)):
            result[row] = multiplied(xp, weights, windows).reshape(shape[1:])
        return result

    def grad(self, g: Variable, y: Variable, images: Variable, filters: Variable) -> list[Variable]:
        for_images = ImageGradient(self.slides)(g, filters, *lengths(images))
        for_filters = FilterGradient(self.slides)(images, g, *lengths(filters))
        return [for_images, for_filters]

    tangent = tangents.product

    def infer_shape(self, images: Value, filters: Value) -> Shape:
        return self.result_shape(images.shape, filters.shape)

    def multiplications(self, result: Shape, images: Shape, filters: Shape) -> int:
        """How many it takes, from the shapes of the result and of the inputs."""
        return _multiplications(result, filters)


class ImageGradient(_Sliding):
    """ImageGradient(slides)(g, filters, *the images' shape), also called a transposed convolution.

    It runs `Correlate` backwards: from the products to the unfolded images, which it then folds.
    """

    def perform(self, xp: ArrayLibrary, g: Value, filters: Value, *sizes: Value) -> Value:
        shape = self.infer_shape(g, filters, *sizes)
        images = xp.zeros(shape, _common_dtype(g, filters))
        g = xp.ascontiguousarray(g)
        weights = _as_matrix(xp.ascontiguousarray(filters))
        blocks, parts = self.room_to_unfold(xp, images.dtype, shape, filters.shape)
        for row, block in enumerate(blocks):
            block += multiplied(xp, weights.T, _as_matrix(g[row])).reshape(block.shape)
        for part, pixels in parts:  # a pixel gets the sum of all its copies
            images[pixels] += part
        return images

    def grad(
        self, g: Variable, y: Variable, result: Variable, filters: Variable, *sizes: Variable
    ) -> list[Variable]:
        for_result = Correlate(self.slides)(g, filters)
        for_filters = FilterGradient(self.slides)(g, result, *lengths(filters))
        return [for_result, for_filters]

    tangent = tangents.product

    def infer_shape(self, g: Value, filters: Value, *sizes: Value) -> Shape:
        images = tuple(int(size) for size in sizes)
        self.result_shape(images, filters.shape, expected=g.shape)
        return images

    def multiplications(self, images: Shape, g: Shape, filters: Shape, *sizes: Shape) -> int:
        """How many it takes, from the shapes of the result and of the inputs."""
        return _multiplications(g, filters)


class FilterGradient(_Sliding):
    """FilterGradient(slides)(images, g, *the filters' shape) sums the windows, weighted by g."""

    def perform(self, xp: ArrayLibrary, images: Value, g: Value, *sizes: Value) -> Value:
        shape = self.infer_shape(images, g, *sizes)
        filters = xp.zeros(shape, _common_dtype(images, g))
        g = xp.ascontiguousarray(g)
        for row, windows in enumerate(self.unfolded(xp, images, shape)):
            filters += multiplied(xp, _as_matrix(g[row]), windows.T).reshape(shape)
        return filters

    def grad(
        self, g: Variable, y: Variable, images: Variable, result: Variable, *sizes: Variable
    ) -> list[Variable]:
        for_images = ImageGradient(self.slides)(result, g, *lengths(images))
        for_result = Correlate(self.slides)(images, g)
        return [for_images, for_result]

    tangent = tangents.product

    def infer_shape(self, images: Value, g: Value, *sizes: Value) -> Shape:
        filters = tuple(int(size) for size in sizes)
        self.result_shape(images.shape, filters, expected=g.shape)
        return filters

    def multiplications(self, filters: Shape, images: Shape, g: Shape, *sizes: Shape) -> int:
        """How many it takes, from the shapes of the result and of the inputs."""
        return _multiplications(g, filters)
