"""The scalar functions that NumPy lacks, called as its ufuncs are.

Each writes its result to `out`, if that is given. `out` may be one of the operands.
"""

from collections.abc import Callable
from typing import Any

import numpy as np


def _stored(result: Any, out: Any) -> Any:
    if out is None:
        return result
    out[...] = result
    return out


def copy(x: Any, out: Any = None) -> Any:
    """x itself, in other memory."""
    return x.copy() if out is None else _stored(x, out)


def sigmoid(x: Any, out: Any = None) -> Any:
    """1 / (1 + exp(-x)). Where exp overflows the result is 0, as it should be."""
    power = np.exp(np.negative(x, out), out)
    return np.reciprocal(np.add(power, 1, out), out)


def softplus(x: Any, out: Any = None) -> Any:
    """log(1 + exp(x)) = max(x, 0) + log(1 + exp(-|x|)), in which exp cannot overflow."""
    return np.add(np.maximum(x, 0), np.log1p(np.exp(-np.absolute(x))), out)


def maximum(a: Any, b: Any, out: Any = None) -> Any:
    """The larger of each pair."""
    return np.maximum(a, b, out=out)  # NumPy takes `out` only by name here


def minimum(a: Any, b: Any, out: Any = None) -> Any:
    """The smaller of each pair."""
    return np.minimum(a, b, out=out)


def switch(condition: Any, a: Any, b: Any, out: Any = None) -> Any:
    """a where the condition holds, and b elsewhere."""
    return _stored(np.where(condition, a, b), out)


def round_away(x: Any, out: Any = None) -> Any:
    """The nearest whole number, with halves away from zero."""
    whole = np.trunc(x)
    return np.add(whole, np.sign(x) * (np.absolute(x - whole) >= 0.5), out)


def special(name: str) -> Callable[..., Any]:
    """A function of scipy.special, which is slow to import, and so is imported when first called."""

    def call(x: Any, out: Any = None) -> Any:
        import scipy.special

        return _stored(getattr(scipy.special, name)(x).astype(x.dtype, copy=False), out)

    return call
