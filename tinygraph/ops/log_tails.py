"""Three more rows of the scalar table: logarithms that rewrite/tails.py puts in place of written ones."""

import math
from typing import Any

import numpy as np

from tinygraph.graph.variable import Variable
from tinygraph.ops import kernels
from tinygraph.ops.scalar import (
    cast,
    erfc,
    exp,
    expm1,
    lt,
    maximum,
    minimum,
    number,
    real_function,
    sqr,
    switch,
)

# Far out, erfc(x) = exp(-x^2) / (sqrt(pi) f), with f = x + (1/2) / (x + (2/2) / (x + (3/2) / ...)).
_NUMERATORS = [k / 2 for k in range(12, 0, -1)]  # of that continued fraction, from its far end


def _log1mexp(x: Any, out: Any = None) -> Any:
    """log(1 - exp(x)). Each formula keeps its digits on its own side of exp(x) = 1/2."""
    return kernels.switch(x > -math.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)), out)


def _log_half_erfc(x: Any, out: Any = None) -> Any:
    """log(erfc(x) / 2), the log of the chance that a standard normal number exceeds x sqrt(2)."""
    wide = x.astype("float64")
    below = np.log1p(-kernels.special("erfc")(-wide) / 2)
    above = kernels.special("log_ndtr")(-math.sqrt(2) * wide)
    return kernels.switch(x < 0, below.astype(x.dtype), above.astype(x.dtype), out)


def _log_erfc(x: Any, out: Any = None) -> Any:
    """log(erfc(x)), which is near 0 for a small x, and finite where erfc rounds to 0."""
    near = np.log1p(-kernels.special("erf")(x))
    return kernels.switch(x < 0.5, near, _log_half_erfc(x) + math.log(2), out)


def _slope_of_log_erfc(g: Variable, y: Variable, x: Variable) -> Variable:
    """-2 f. Its own slope would cancel far out, if f were a quotient of exp and erfc there."""
    x = cast(x, y.dtype)
    border = number(7 if y.dtype == "float64" else 2.5, y)  # beyond it the fraction has all digits
    near = minimum(maximum(x, number(-30, y)), border)  # below -30 the slope has rounded to 0
    quotient = exp(-sqr(near)) / (number(math.sqrt(math.pi), y) * erfc(near))
    far = fraction = maximum(x, border)
    for numerator in _NUMERATORS:
        fraction = far + number(numerator, y) / fraction
    return -2 * g * switch(lt(x, border), quotient, fraction)


def _log_erfc_in_c() -> str:
    """log(erfc(x)) for a positive x."""
    fraction = "{0}"
    for numerator in _NUMERATORS:
        fraction = f"{{0}} + {numerator} / ({fraction})"
    far = f"-{{0}} * {{0}} - log({math.sqrt(math.pi)} * ({fraction}))"
    return f"({{0}} < 7 ? log(erfc({{0}})) : {far})"


log1mexp = real_function(
    "log1mexp",
    _log1mexp,
    lambda g, y, x: -g * exp(x) / (0 - expm1(x)),  # 0 - 0 is +0, unlike -0
    c="{0} > -0.693 ? log(-expm1({0})) : log1p(-exp({0}))",
)
log_erfc = real_function(
    "log_erfc",
    _log_erfc,
    _slope_of_log_erfc,
    c="{0} < 0.5 ? log1p(-erf({0})) : " + _log_erfc_in_c(),
)
log_half_erfc = real_function(
    "log_half_erfc",
    _log_half_erfc,
    _slope_of_log_erfc,
    c=f"{{0}} < 0 ? log1p(-erfc(-{{0}}) / 2) : {_log_erfc_in_c()} - {math.log(2)}",
)
