"""Bring rows into [0, 1] and back, in the same way for training and for using a model.

A scaling is an array (2, width) of each column's lowest and highest value, or None for MNIST's
pixels.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_BLOCK = 1000  # rows at a time, so that no float64 copy of them all is made


def as_rows(values: Any, where: str) -> np.ndarray:
    """A matrix of finite numbers, in which each image has become a row."""
    x = np.asarray(values.astype(float).filled(np.nan) if np.ma.is_masked(values) else values)
    if x.dtype.kind not in "buif" or x.ndim < 2 or 0 in x.shape[1:]:
        raise ValueError(
            f"{where} must be numbers of shape (rows, columns), but is {x.dtype} of shape {x.shape}"
        )
    x = x.reshape(len(x), np.prod(x.shape[1:]))
    if not np.isfinite(x).all():
        row, column = divmod(int(np.isfinite(x).argmin()), x.shape[1])
        raise ValueError(
            f"{where} has {x[row, column]} in row {row}, column {column} (counting from 0)"
        )
    return x


def measure(x: np.ndarray, images: bool, where: str) -> np.ndarray:
    """An image's pixels share one range, so that it still looks like itself."""
    scaling = np.empty((2, x.shape[1]))
    axis = None if images else 0
    scaling[0] = x.min(axis=axis)
    scaling[1] = x.max(axis=axis)
    if abs(scaling).max() > 1e300:  # the width of a range would overflow
        raise ValueError(
            f"{where} has a value of size {abs(scaling).max():g}, and the limit is 1e300"
        )
    return scaling


def place_in_range(x: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """0 at `low` and 1 at `high`.

    Beyond them it goes on ever more slowly, as asinh does. So rows out there stay apart, and yet
    one wild cell does not drive every sigmoid to its limit.
    """
    size = np.where(low == 0, 1, np.abs(low))  # stands in for the span of a constant column
    span = np.where(high > low, high - low, size)
    within = x.clip(low, high)
    with np.errstate(over="ignore"):
        beyond = ((x - within) / span).clip(-1e300, 1e300)
    return (within - low) / span + np.arcsinh(beyond)


def scaled(x: np.ndarray, scaling: np.ndarray | None, dtype: DTypeLike, where: str) -> np.ndarray:
    """Within 0 to 1, but for values outside their column's range."""
    if scaling is None and x.dtype != np.uint8 and not np.all((x >= 0) & (x <= 1)):  # or a NaN
        raise ValueError(
            f"{where} has pixels from {x.min():g} to {x.max():g}; "
            "they must be within 0 to 1, or uint8"
        )
    if scaling is None:
        pixels = x.astype(dtype, order="C")
        if x.dtype == np.uint8:
            pixels /= 256  # not 255: this gives the very values of the tutorial's file
        return pixels
    low, high = scaling
    result = np.empty(x.shape, dtype)
    for start in range(0, len(x), _BLOCK):
        block = slice(start, start + _BLOCK)
        result[block] = place_in_range(x[block], low, high)
    return result


def unscaled(rows: np.ndarray, scaling: np.ndarray | None, original: np.dtype) -> np.ndarray:
    """Back in the units of the rows that were given, whose dtype was `original`."""
    if scaling is None:
        return 256 * rows if original == np.uint8 else rows
    low, high = scaling
    return low + rows * (high - low)
