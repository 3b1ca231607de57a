"""Pooling over the last axes of a tensor."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops.pool import MaxPool, SumPool
from tinygraph.ops.scalar import cast, number
from tinygraph.ops.shape import lengths
from tinygraph.ops.windows import Slide, batch_first, batch_last
from tinygraph.tensor.nnet.abstract_conv import whole_numbers
from tinygraph.tensor.shapes import ones

_MODES = ("max", "sum", "average_inc_pad", "average_exc_pad")


@composed(1)
def pool_2d(
    input: Any,
    ws: Any = None,
    ignore_border: bool | None = None,
    stride: Any = None,
    pad: Any = 0,
    mode: str = "max",
    ds: Any = None,
    st: Any = None,
    padding: Any = None,
) -> Variable:
    """Windows of size `ws`, side by side unless `stride` is given. `ignore_border` drops those that stick out.

    `ds`, `st` and `padding` are the older names of `ws`, `stride` and `pad`.
    """
    return _pool(
        2, input, _either(ds, ws), ignore_border, _either(st, stride), _either(padding, pad), mode
    )


@composed(1)
def pool_3d(
    input: Any,
    ws: Any = None,
    ignore_border: bool | None = None,
    stride: Any = None,
    pad: Any = 0,
    mode: str = "max",
    ds: Any = None,
    st: Any = None,
    padding: Any = None,
) -> Variable:
    return _pool(
        3, input, _either(ds, ws), ignore_border, _either(st, stride), _either(padding, pad), mode
    )


def _either(value: Any, otherwise: Any) -> Any:
    return otherwise if value is None else value


def _pool(
    count: int, x: Any, window: Any, ignore_border: bool | None, stride: Any, pad: Any, mode: str
) -> Variable:
    x, sizes, pads = (
        as_variable(x),
        whole_numbers("ws", window, count, 1),
        whole_numbers("pad", pad, count, 0),
    )
    strides = whole_numbers("stride", _either(stride, sizes), count, 1)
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


def Pool(
    ds: Any, ignore_border: bool = False, st: Any = None, padding: Any = 0, mode: str = "max"
) -> Callable[..., Variable]:
    return partial(pool_2d, ws=ds, ignore_border=ignore_border, stride=st, pad=padding, mode=mode)


max_pool_2d = pool_2d
DownsampleFactorMax = Pool
