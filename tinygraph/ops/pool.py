"""The largest element or the sum of each window, with one array operation for each element of the window."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.op import Shape, ShapedOp
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.ops.windows import Slide, contacts


@dataclass(frozen=True)
class _Pooling(ShapedOp):
    sizes: tuple[int, ...]  # for every axis; 1 where nothing is pooled
    slides: tuple[Slide, ...]

    fresh = True

    def infer_type(self, *inputs: Any, **unused: Any) -> TensorType:
        x = inputs[0]
        return TensorType(
            x.dtype, [single and size == 1 for single, size in zip(x.broadcastable, self.sizes)]
        )

    def infer_shape(self, *values: Any, **unused: Any) -> Shape:
        return self.pooled(values[0].shape)

    def pooled(self, shape: Shape) -> Shape:
        return tuple(map(Slide.stops, self.slides, shape, self.sizes))

    def contacts(self, shape: Shape) -> list[Any]:
        return contacts(self.slides, shape, self.sizes)

    def __str__(self) -> str:
        return f"{type(self).__name__}{{{'x'.join(str(size) for size in self.sizes if size > 1) or 1}}}"


class MaxPool(_Pooling):
    def perform(self, xp: Any, x: Any) -> Any:
        lowest = (
            -np.inf if x.dtype.kind == "f" else 0 if x.dtype.kind == "b" else np.iinfo(x.dtype).min
        )
        x, result = xp.ascontiguousarray(x), xp.full(self.pooled(x.shape), lowest, x.dtype)
        for _, stops, pixels in self.contacts(x.shape):
            xp.maximum(result[stops], x[pixels], out=result[stops])
        return result

    def grad(self, g: Variable, y: Variable, x: Variable) -> list[Variable]:
        return [Unpool(self.sizes, self.slides)(g, x, y)]


class SumPool(_Pooling):
    """SumPool(...)(values) adds up each window. SumPool(...)(values, x, maxima) adds only where x has its maximum."""

    def perform(self, xp: Any, values: Any, x: Any = None, maxima: Any = None) -> Any:
        result = xp.zeros(self.pooled(values.shape), values.dtype)
        for _, stops, pixels in self.contacts(values.shape):
            result[stops] += (
                values[pixels] if maxima is None else values[pixels] * (x[pixels] == maxima[stops])
            )
        return result

    def grad(self, g: Variable, y: Variable, values: Variable, *choice: Variable) -> list[Any]:
        return [Unpool(self.sizes, self.slides)(g, *(choice or [values])), *[None] * len(choice)]


class Unpool(_Pooling):
    """Unpool(...)(g, x) gives each element of g to its whole window in x; with `maxima`, to each largest element."""

    def infer_type(self, g: Variable, x: Variable, *maxima: Variable) -> TensorType:
        return TensorType(g.dtype, x.broadcastable)

    def perform(self, xp: Any, g: Any, x: Any, maxima: Any = None) -> Any:
        result = xp.zeros(self.infer_shape(g, x), g.dtype)
        g, x = xp.ascontiguousarray(g), xp.ascontiguousarray(x)
        overlapping = any(slide.stride < size for slide, size in zip(self.slides, self.sizes))
        for _, stops, pixels in self.contacts(x.shape):
            chosen = True if maxima is None else x[pixels] == maxima[stops]
            if overlapping:
                result[pixels] += g[stops] * chosen
            else:
                xp.multiply(g[stops], chosen, out=result[pixels])
        return result

    def grad(
        self, g: Variable, y: Variable, values: Variable, x: Variable, *maxima: Variable
    ) -> list[Any]:
        choice = (x, *maxima) if maxima else ()
        return [SumPool(self.sizes, self.slides)(g, *choice), None, *[None] * len(maxima)]

    def infer_shape(self, g: Any, x: Any, *maxima: Any) -> Shape:
        if g.shape != self.pooled(x.shape):
            raise ValueError(
                f"pooling a shape of {x.shape} gives {self.pooled(x.shape)}, not {g.shape}"
            )
        return x.shape
