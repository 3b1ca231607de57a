"""Elementwise functions that are composed from the scalar table."""

from functools import reduce
from typing import Any

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import upcast
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.scalar import cast, switch


def add(*terms: Any) -> Variable:
    return reduce(scalar.add, map(as_variable, terms))


def mul(*factors: Any) -> Variable:
    return reduce(scalar.mul, map(as_variable, factors))


def largest(*values: Any) -> Variable:
    return reduce(scalar.maximum, map(as_variable, values))


def smallest(*values: Any) -> Variable:
    return reduce(scalar.minimum, map(as_variable, values))


@composed(3)
def clip(x: Any, min: Any, max: Any) -> Variable:
    """On a bound itself the gradient goes to x."""
    x, low, high = map(as_variable, (x, min, max))
    return cast(
        switch(x < low, low, switch(x > high, high, x)), upcast(x.dtype, low.dtype, high.dtype)
    )


def round(a: Any, mode: str | None = None) -> Variable:
    modes = {
        "half_to_even": scalar.round_half_to_even,
        "half_away_from_zero": scalar.round_half_away_from_zero,
    }
    if mode is not None and mode not in modes:
        raise ValueError(f"mode must be {' or '.join(modes)}, not {mode!r}")
    return modes[mode or "half_to_even"](a)


def iround(a: Any, mode: str | None = None) -> Variable:
    return cast(round(a, mode), "int64")


def isclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Variable:
    a, b = as_variable(a), as_variable(b)
    close = (abs(a - b) <= atol + rtol * abs(b)) & ~scalar.isinf(b) | scalar.eq(a, b)
    return close | scalar.isnan(a) & scalar.isnan(b) if equal_nan else close


def allclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Variable:
    return isclose(a, b, rtol, atol, equal_nan).all()
