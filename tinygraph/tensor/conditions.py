"""The conditions that users write: `x < y`, `T.eq`, `T.any` and their kin.

They are bool. Theano 0.8 had no bool, so under `config.semantics = "0.8"` they are int8. The
library's own conditions are bool under any setting, so it calls the rows of ops/scalar.py instead.
"""

import warnings

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import Axes, TensorLike, Variable
from tinygraph.ops import scalar
from tinygraph.tensor._like_ops import like
from tinygraph.tensor.reductions import sum


def _for_users(condition: Variable) -> Variable:
    return scalar.cast(condition, "int8") if config.semantics == "0.8" else condition


@like(scalar.lt)
def lt(a: TensorLike, b: TensorLike) -> Variable:
    """For each element, whether `a < b`."""
    return _for_users(scalar.lt(a, b))


@like(scalar.le)
def le(a: TensorLike, b: TensorLike) -> Variable:
    """For each element, whether `a <= b`."""
    return _for_users(scalar.le(a, b))


@like(scalar.gt)
def gt(a: TensorLike, b: TensorLike) -> Variable:
    """For each element, whether `a > b`."""
    return _for_users(scalar.gt(a, b))


@like(scalar.ge)
def ge(a: TensorLike, b: TensorLike) -> Variable:
    """For each element, whether `a >= b`."""
    return _for_users(scalar.ge(a, b))


@like(scalar.eq)
def eq(a: TensorLike, b: TensorLike) -> Variable:
    """For each element, whether a equals b. Python's `a == b` asks whether they are one node."""
    return _for_users(scalar.eq(a, b))


@like(scalar.neq)
def neq(a: TensorLike, b: TensorLike) -> Variable:
    """For each element, whether a differs from b."""
    return _for_users(scalar.neq(a, b))


@like(scalar.isnan)
def isnan(a: TensorLike) -> Variable:
    """For each element, whether it is NaN."""
    return _for_users(scalar.isnan(a))


@like(scalar.isinf)
def isinf(a: TensorLike) -> Variable:
    """For each element, whether it is infinite."""
    return _for_users(scalar.isinf(a))


def any(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Variable:
    """Whether any element along `axis` is not zero."""
    nonzeros = sum(scalar.neq(x, 0), axis, keepdims=keepdims)
    return gt(nonzeros, 0)


def all(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Variable:
    """Whether no element along `axis` is zero."""
    zeros = sum(scalar.eq(x, 0), axis, keepdims=keepdims)
    return eq(zeros, 0)


def isclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Variable:
    """For each element, whether `abs(a - b) <= atol + rtol * abs(b)`, as in NumPy."""
    a, b = as_variable(a), as_variable(b)
    within_tolerance = scalar.le(abs(a - b), atol + rtol * abs(b))
    # An infinite b makes the tolerance infinite, yet only the same infinity is close to it.
    close = (within_tolerance & ~scalar.isinf(b)) | scalar.eq(a, b)
    if equal_nan:
        close = close | (scalar.isnan(a) & scalar.isnan(b))
    return _for_users(close)


def allclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Variable:
    """A scalar that says whether `isclose` holds for every element."""
    return isclose(a, b, rtol, atol, equal_nan).all()


def warn_if_meant_as_mask(index: Variable) -> None:
    """In Theano 0.8, `x[x > 0]` ran without complaint, and seldom did what was meant."""
    if index.ndim and index.op is scalar.CASTS["int8"] and index.inputs[0].dtype == "bool":
        message = (
            "as in Theano 0.8, a comparison is int8, so as an index it picks rows 0 and 1; "
            "to use it as a mask, call its nonzero() or run with --theano 1.0"
        )
        warnings.warn_explicit(message, UserWarning, index.origin.file, index.origin.line)
