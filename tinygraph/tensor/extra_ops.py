"""`T.extra_ops`"""

from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import Variable
from tinygraph.ops.checks import require
from tinygraph.ops.index import inc_subtensor, set_subtensor
from tinygraph.ops.scalar import maximum
from tinygraph.ops.shape import concatenate, normal_axis
from tinygraph.tensor.reductions import cumprod, cumsum
from tinygraph.tensor.selections import repeat
from tinygraph.tensor.shapes import arange, squeeze, zeros

__all__ = ["bincount", "cumprod", "cumsum", "diff", "repeat", "squeeze", "to_one_hot"]


def to_one_hot(y: Any, nb_class: Any, dtype: Any = None) -> Variable:
    y = as_variable(y)
    return set_subtensor(zeros((y.shape[0], nb_class), dtype)[arange(y.shape[0]), y], 1)


def bincount(
    x: Any, weights: Any = None, minlength: Any = None, assert_nonneg: bool = False
) -> Variable:
    x = as_variable(x)
    error = AssertionError if assert_nonneg else ValueError
    x = require(x, x >= 0, "bincount cannot count negative numbers", error)
    weights = x.ones_like() if weights is None else as_variable(weights)
    length = maximum(concatenate([x.astype("int64") + 1, [0]]).max(), minlength or 0)
    return inc_subtensor(zeros([length], weights.dtype)[x], weights)


def diff(x: Any, n: int = 1, axis: int = -1) -> Variable:
    x = as_variable(x)
    before = (slice(None),) * normal_axis(axis, x.ndim)
    for _ in range(n):
        x = x[(*before, slice(1, None))] - x[(*before, slice(-1))]
    return x
