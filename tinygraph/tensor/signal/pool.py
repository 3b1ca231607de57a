"""Pooling over the last axes of a tensor."""

import math
from functools import partial
from typing import Any

import numpy as np

from tinygraph.gradient import Lop
from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.sites import opaque
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.pool import MaxPool, SumPool
from tinygraph.ops.scalar import cast, number
from tinygraph.ops.shape import lengths
from tinygraph.ops.windows import Slide, batch_first, batch_last
from tinygraph.tensor.nnet.abstract_conv import whole_numbers
from tinygraph.tensor.shapes import ones
from tinygraph.tensor.signal._symbolic_windows import is_symbolic, pool_when_called

__all__ = [
    "AveragePoolGrad", "DownsampleFactorMax", "MaxPoolGrad", "Pool", "max_pool_2d",
    "max_pool_2d_same_size", "pool_2d", "pool_3d",
]  # fmt: skip

_MODES = ("max", "sum", "average_inc_pad", "average_exc_pad")


@composed(1)
@opaque()
def pool_2d(
    input: TensorLike,
    ws: Any = None,
    ignore_border: bool | None = None,
    stride: Any = None,
    pad: Any = 0,
    mode: str = "max",
    ds: Any = None,
    st: Any = None,
    padding: Any = None,
) -> Variable:
    """The maximum, sum or mean of each window over the last two axes: (..., 4, 6) -> (..., 2, 3).

    Windows have the size `ws`, and lie side by side unless `stride` is given. `ignore_border` drops
    those that stick out. `ds`, `st` and `padding` are the older names of `ws`, `stride` and `pad`.
    """
    return _pool(
        2, input, _either(ds, ws), ignore_border, _either(st, stride), _either(padding, pad), mode
    )


@composed(1)
@opaque()
def pool_3d(
    input: TensorLike,
    ws: Any = None,
    ignore_border: bool | None = None,
    stride: Any = None,
    pad: Any = 0,
    mode: str = "max",
    ds: Any = None,
    st: Any = None,
    padding: Any = None,
) -> Variable:
    """As `pool_2d`, over the last three axes."""
    return _pool(
        3, input, _either(ds, ws), ignore_border, _either(st, stride), _either(padding, pad), mode
    )


def _either(value: Any, otherwise: Any) -> Any:
    return otherwise if value is None else value


def _pool(
    count: int, x: Any, window: Any, ignore_border: bool | None, stride: Any, pad: Any, mode: str
) -> Variable:
    settings = window, _either(stride, window), _either(pad, 0)
    pooling = partial(_pool_by_numbers, count, ignore_border, mode)
    if is_symbolic(settings):
        return pool_when_called(pooling, as_variable(x), settings)
    return pooling(as_variable(x), *settings)


def _pool_by_numbers(
    count: int,
    ignore_border: bool | None,
    mode: str,
    x: Variable,
    window: Any,
    stride: Any,
    pad: Any,
) -> Variable:
    sizes = whole_numbers("ws", window, count, 1)
    pads = whole_numbers("pad", pad, count, 0)
    strides = whole_numbers("stride", stride, count, 1)
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if x.ndim < count:
        raise TypeError(f"cannot pool over {count} axes of {x}, which has {x.ndim}")
    if any(pads) and not ignore_border or any(pad >= size for pad, size in zip(pads, sizes)):
        raise ValueError("padding needs ignore_border=True, and must be smaller than the window")
    slides = [
        Slide(stride, (pad, pad) if ignore_border else "cover")
        for stride, pad in zip(strides, pads)
    ]
    if mode.startswith("average") and not is_float(x.dtype):
        x = cast(x, "floatX")
    # In the layout of the convolutions, so that nothing is moved between the two.
    there, back = (
        (batch_last(x.ndim), batch_first(x.ndim))
        if x.ndim == count + 2
        else (tuple(range(x.ndim)),) * 2
    )
    all_sizes, all_slides = [1] * (x.ndim - count) + sizes, [Slide()] * (x.ndim - count) + slides
    kind = MaxPool if mode == "max" else SumPool
    op = kind(tuple(all_sizes[axis] for axis in there), tuple(all_slides[axis] for axis in there))
    pooled = op(x.dimshuffle(there)).dimshuffle(back)
    if not mode.startswith("average"):
        return pooled
    if ignore_border and (mode == "average_inc_pad" or not any(pads)):
        return pooled / number(math.prod(sizes), x)
    return pooled / SumPool(tuple(sizes), tuple(slides))(ones(lengths(x)[-count:], x.dtype))


@opaque()
def max_pool_2d_same_size(input: TensorLike, patch_size: Any) -> Variable:
    """The images with 0 in place of every pixel that is not the largest of its patch."""
    x = as_variable(input)
    largest = pool_2d(x, patch_size, ignore_border=True)
    return MaxPoolGrad(ignore_border=True)(x, largest, largest, patch_size)


class Pool:
    """Theano's op for pooling.

    Until 0.8 it was `Pool(ds, ignore_border, st, padding, mode)(x)`, and from then on
    `Pool(ignore_border, mode, ndim)(x, ws, stride, pad)`.
    """

    def __init__(self, *settings: Any, **named: Any) -> None:
        is_old = "ds" in named or bool(settings) and np.ndim(settings[0]) == 1
        names = "ds ignore_border st padding mode" if is_old else "ignore_border mode ndim openmp"
        self.settings = dict(zip(names.split(), settings)) | named
        self.settings.pop("openmp", None)
        self.rank = self.settings.pop("ndim", 2)

    def __call__(self, x: TensorLike, ws: Any = None, stride: Any = None, pad: Any = 0) -> Variable:
        pool = {2: pool_2d, 3: pool_3d}[self.rank]
        return pool(x, ws, stride=stride, pad=pad, **self.settings)

    @staticmethod
    def out_shape(
        imgshape: Any,
        ws: Any = None,
        ignore_border: bool = False,
        stride: Any = None,
        pad: Any = None,
        ndim: int = 2,
        ds: Any = None,
        st: Any = None,
        padding: Any = None,
    ) -> list[Any]:
        """The result's shape. The lengths may be numbers or variables."""
        sizes = _either(ds, ws)
        strides, pads = (
            _either(st, _either(stride, sizes)),
            _either(padding, _either(pad, [0] * ndim)),
        )
        shape = list(imgshape)
        for axis, size, step, extra in zip(range(-ndim, 0), sizes, strides, pads):
            length = shape[axis] + 2 * extra
            if ignore_border:
                count = (length - size) // step + 1
                shape[axis] = count * (count > 0)
            else:
                beyond_the_first = (length - 1 + step - max(size, step)) // step
                shape[axis] = beyond_the_first * (beyond_the_first > 0) + 1
        return shape


class AveragePoolGrad(Pool):
    """`AveragePoolGrad(...)(x, g, ...)` spreads g, a gradient of the pooled x, back over x."""

    def __init__(self, *settings: Any, **named: Any) -> None:
        super().__init__(*settings, **named)
        self.settings.setdefault("mode", "average_inc_pad")

    @opaque("AveragePoolGrad")
    def __call__(self, x: TensorLike, gz: TensorLike, *window: Any, **named: Any) -> Variable:  # type: ignore[override]
        x = as_variable(x).copy()
        return Lop(super().__call__(x, *window, **named), x, gz)


class MaxPoolGrad(AveragePoolGrad):
    """`MaxPoolGrad(...)(x, pooled, g, ...)` puts g where x has the maximum of each window."""

    def __init__(self, *settings: Any, **named: Any) -> None:
        super().__init__(*settings, **named | {"mode": "max"})

    @opaque("MaxPoolGrad")
    def __call__(  # type: ignore[override]
        self, x: TensorLike, maxout: TensorLike, gz: TensorLike, *window: Any, **named: Any
    ) -> Variable:
        return super().__call__(x, gz, *window, **named)


max_pool_2d = pool_2d
DownsampleFactorMax = Pool
