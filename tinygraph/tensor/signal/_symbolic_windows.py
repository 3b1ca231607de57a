"""Pooling whose window shows only in a call, as in a spatial pyramid. It runs on the host.

Each call builds the ordinary graph for the window that it is given, and interprets that.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinygraph.gradient import Lop
from tinygraph.graph.interpret import interpret
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops.external import host_call
from tinygraph.ops.shape import stack

# From a tensor, and its window, stride and padding as numbers, to the pooled tensor.
Pooling = Callable[..., Variable]


def is_symbolic(setting: Any) -> bool:
    """Whether a window, a stride or a padding is not known until a call."""
    if isinstance(setting, list | tuple):
        return any(map(is_symbolic, setting))
    return isinstance(setting, Variable) and not isinstance(setting, Constant)


def pool_when_called(pooling: Pooling, x: Variable, settings: Sequence[Any]) -> Variable:
    """`pooling(x, *settings)`, for settings that are variables."""
    variables = [
        stack(list(map(as_variable, each))) if isinstance(each, list | tuple) else as_variable(each)
        for each in settings
    ]
    result_type = pooling(x, 2, 1, 0).type  # any window larger than a pixel gives the same
    compute, gradient = partial(_pooled, pooling), partial(_gradient, pooling)
    return host_call("pool", compute, [x, *variables], [result_type], gradient)[0]


def _constant(value: np.ndarray) -> Variable:
    return Constant(TensorType(value.dtype.name, [False] * value.ndim), value)


def _pooled(pooling: Pooling, x: np.ndarray, *settings: np.ndarray) -> np.ndarray:
    return interpret([pooling(_constant(x), *settings)], {})[0]


def _gradient(
    pooling: Pooling, gradients: list[Variable], results: Any, x: Variable, *settings: Variable
) -> list[Any]:
    [g] = gradients
    kind = TensorType(g.dtype, x.broadcastable)
    [spread] = host_call("unpool", partial(_spread, pooling), [g, x, *settings], [kind])
    return [spread, None, None, None]


def _spread(pooling: Pooling, g: np.ndarray, x: np.ndarray, *settings: np.ndarray) -> np.ndarray:
    images = _constant(x).type()
    pooled = pooling(images, *settings)
    shape = tuple(interpret([pooled.shape], {images: x})[0].tolist())
    if g.shape != shape:
        raise ValueError(f"the gradient has shape {g.shape}, but the pooled result has {shape}")
    return interpret([Lop(pooled, images, _constant(g))], {images: x})[0]
