"""Pooling: the largest element, or the sum, of each window.

Each op loops over the elements of the window, and handles all stops at once (see windows.py).
`SumPool` and `Unpool` are each other's gradients, so pooling has derivatives of any order.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.op import Shape, ShapedOp
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.ops.windows import Slide, contacts, count_stops


@dataclass(frozen=True)
class _Pooling(ShapedOp):
    sizes: tuple[int, ...]  # the window's, for every axis; 1 where nothing is pooled
    slides: tuple[Slide, ...]

    fresh = True

    def infer_type(self, *inputs: Any, **unused: Any) -> TensorType:
        x = inputs[0]
        pattern = [is_single and size == 1 for is_single, size in zip(x.broadcastable, self.sizes)]
        return TensorType(x.dtype, pattern)

    def infer_shape(self, *values: Any, **unused: Any) -> Shape:
        return self.pooled(values[0].shape)

    def pooled(self, shape: Shape) -> Shape:
        """What pooling makes of this shape."""
        return count_stops(self.slides, shape, self.sizes)

    def contacts(self, shape: Shape) -> list[Any]:
        """For each element of the window: its position, its stops and its pixels."""
        return contacts(self.slides, shape, self.sizes)

    def __str__(self) -> str:
        window = "x".join(str(size) for size in self.sizes if size > 1) or "1"
        return type(self).__name__ + "{" + window + "}"


class MaxPool(_Pooling):
    """MaxPool(sizes, slides)(x) is the largest element of each window."""

    def perform(self, xp: Any, x: Any) -> Any:
        x = xp.ascontiguousarray(x)
        result = xp.full(self.pooled(x.shape), _lowest(x.dtype), x.dtype)
        for _, stops, pixels in self.contacts(x.shape):
            xp.maximum(result[stops], x[pixels], out=result[stops])
        return result

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        return [Unpool(self.sizes, self.slides)(g, x, y)]


def _lowest(dtype: np.dtype) -> Any:
    if dtype.kind == "f":
        return -np.inf
    return False if dtype.kind == "b" else np.iinfo(dtype).min


class SumPool(_Pooling):
    """SumPool(sizes, slides)(values) is the sum of each window.

    Given (values, x, maxima), it adds only the values at which x has the window's maximum.
    """

    def perform(self, xp: Any, values: Any, x: Any = None, maxima: Any = None) -> Any:
        result = xp.zeros(self.pooled(values.shape), values.dtype)
        for _, stops, pixels in self.contacts(values.shape):
            terms = values[pixels]
            if maxima is not None:
                terms = terms * (x[pixels] == maxima[stops])
            result[stops] += terms
        return result

    def grad(
        self, g: Variable, y: Variable, values: Variable, *x_and_maxima: Variable
    ) -> list[Any]:
        unpool = Unpool(self.sizes, self.slides)
        if x_and_maxima:
            return [unpool(g, *x_and_maxima), None, None]
        return [unpool(g, values)]


class Unpool(_Pooling):
    """Unpool(sizes, slides)(g, x) gives each element of g to every pixel of its window in x.

    Given (g, x, maxima), it gives it only to the pixels at which x has the window's maximum.
    """

    def infer_type(self, g: Variable, x: Variable, *maxima: Variable) -> TensorType:
        return TensorType(g.dtype, x.broadcastable)

    def perform(self, xp: Any, g: Any, x: Any, maxima: Any = None) -> Any:
        result = xp.zeros(self.infer_shape(g, x), g.dtype)
        g, x = xp.ascontiguousarray(g), xp.ascontiguousarray(x)
        windows_overlap = any(slide.stride < size for slide, size in zip(self.slides, self.sizes))
        for _, stops, pixels in self.contacts(x.shape):
            is_chosen = True if maxima is None else x[pixels] == maxima[stops]
            if windows_overlap:
                result[pixels] += g[stops] * is_chosen
            else:  # each pixel is written once, so there is nothing to add to
                xp.multiply(g[stops], is_chosen, out=result[pixels])
        return result

    def grad(
        self, g: Variable, y: Variable, values: Variable, x: Variable, *maxima: Variable
    ) -> list[Any]:
        sum_pool = SumPool(self.sizes, self.slides)
        if maxima:
            return [sum_pool(g, x, *maxima), None, None]
        return [sum_pool(g), None]

    def infer_shape(self, g: Any, x: Any, *maxima: Any) -> Shape:
        if g.shape != self.pooled(x.shape):
            needed, found = next(
                pair for pair in zip(self.pooled(x.shape), g.shape) if pair[0] != pair[1]
            )
            raise ValueError(
                "the gradient must have the shape of the pooled result, but has an axis of length "
                f"{found} in place of {needed}"
            )
        return x.shape
