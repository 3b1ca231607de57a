"""Special functions of each element. SciPy computes them, on the host.

>>> T.gamma([1.0, 4.0]).eval()
array([1., 6.])
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.elemwise import floating
from tinygraph.ops.external import NoGradient, elementwise_host_call
from tinygraph.ops.scalar import cast, exp, number, sqr

__all__ = [
    "chi2sf", "erfcinv", "erfcx", "erfinv", "gamma", "gammainc", "gammaincc", "gammal", "gammaln",
    "gammau", "i0", "i1", "iv", "j0", "j1", "jv", "psi", "tri_gamma",
]  # fmt: skip

_HALF_ROOT_PI = math.sqrt(math.pi) / 2

# For each function of scipy.special, the slope for its last operand x. The result is y.
_SLOPES: dict[str, Callable[..., Variable]] = {
    "gamma": lambda y, x: y * psi(x),
    "gammaln": lambda y, x: psi(x),
    "psi": lambda y, x: tri_gamma(x),
    "polygamma": lambda y, n, x: _special("polygamma", n + 1, x),
    "erfinv": lambda y, x: number(_HALF_ROOT_PI, y) * exp(sqr(y)),
    "erfcinv": lambda y, x: -number(_HALF_ROOT_PI, y) * exp(sqr(y)),
    "erfcx": lambda y, x: 2 * x * y - number(1 / _HALF_ROOT_PI, y),
    "gammainc": lambda y, k, x: _gamma_density(k, x),
    "gammaincc": lambda y, k, x: -_gamma_density(k, x),
    "j0": lambda y, x: -j1(x),
    "j1": lambda y, x: (j0(x) - jv(2, x)) / 2,
    "jv": lambda y, v, x: (jv(v - 1, x) - jv(v + 1, x)) / 2,
    "i0": lambda y, x: i1(x),
    "i1": lambda y, x: (i0(x) + iv(2, x)) / 2,
    "iv": lambda y, v, x: (iv(v - 1, x) + iv(v + 1, x)) / 2,
}


def _special(name: str, *operands: TensorLike) -> Variable:
    variables = [as_variable(x) for x in operands]
    _, dtype = floating(*[x.dtype for x in variables])
    variables = [cast(x, dtype) for x in variables]
    compute, gradient = partial(_compute, name), partial(_gradient, name)
    return elementwise_host_call(name, compute, variables, [dtype], gradient)[0]


def _compute(name: str, *values: np.ndarray) -> np.ndarray:
    import scipy.special  # which is slow to import

    return getattr(scipy.special, name)(*[value.astype("float64") for value in values])


def _gradient(name: str, g: list[Variable], y: list[Variable], *operands: Variable) -> list[Any]:
    for_order = [NoGradient(f"{name} has a gradient only for its last operand")]
    return for_order * (len(operands) - 1) + [g[0] * _SLOPES[name](y[0], *operands)]


def _gamma_density(k: Variable, x: Variable) -> Variable:
    return x ** (k - 1) * exp(-x - gammaln(k))


def gamma(a: TensorLike) -> Variable:
    """The gamma function, which is (a - 1)! for a whole number."""
    return _special("gamma", a)


def gammaln(a: TensorLike) -> Variable:
    """log |gamma(a)|, which stays finite where gamma overflows."""
    return _special("gammaln", a)


def psi(a: TensorLike) -> Variable:
    """The digamma function: the slope of `gammaln`."""
    return _special("psi", a)


def tri_gamma(a: TensorLike) -> Variable:
    """The slope of `psi`."""
    return _special("polygamma", 1, a)


def erfinv(a: TensorLike) -> Variable:
    """The inverse of `erf`."""
    return _special("erfinv", a)


def erfcinv(a: TensorLike) -> Variable:
    """The inverse of `erfc`."""
    return _special("erfcinv", a)


def erfcx(a: TensorLike) -> Variable:
    """exp(a ** 2) * erfc(a), without overflow."""
    return _special("erfcx", a)


def gammainc(k: TensorLike, x: TensorLike) -> Variable:
    """The lower incomplete gamma function, divided by gamma(k)."""
    return _special("gammainc", k, x)


def gammaincc(k: TensorLike, x: TensorLike) -> Variable:
    """The upper incomplete gamma function, divided by gamma(k)."""
    return _special("gammaincc", k, x)


def gammal(k: TensorLike, x: TensorLike) -> Variable:
    """The lower incomplete gamma function."""
    fraction = gammainc(k, x)
    return fraction * gamma(cast(k, fraction.dtype))


def gammau(k: TensorLike, x: TensorLike) -> Variable:
    """The upper incomplete gamma function."""
    fraction = gammaincc(k, x)
    return fraction * gamma(cast(k, fraction.dtype))


def chi2sf(x: TensorLike, k: TensorLike) -> Variable:
    """The chance that a chi-squared variable with k degrees of freedom exceeds x, in float64."""
    return gammaincc(cast(k, "float64") / 2, cast(x, "float64").clip(0, math.inf) / 2)


def j0(x: TensorLike) -> Variable:
    """The Bessel function of the first kind and of order 0."""
    return _special("j0", x)


def j1(x: TensorLike) -> Variable:
    """The Bessel function of the first kind and of order 1."""
    return _special("j1", x)


def jv(v: TensorLike, x: TensorLike) -> Variable:
    """The Bessel function of the first kind and of order v."""
    return _special("jv", v, x)


def i0(x: TensorLike) -> Variable:
    """The modified Bessel function of the first kind and of order 0."""
    return _special("i0", x)


def i1(x: TensorLike) -> Variable:
    """The modified Bessel function of the first kind and of order 1."""
    return _special("i1", x)


def iv(v: TensorLike, x: TensorLike) -> Variable:
    """The modified Bessel function of the first kind and of order v."""
    return _special("iv", v, x)
