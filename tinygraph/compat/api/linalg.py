"""The two functions that only `theano.sandbox.linalg` had."""

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.scalar import exp, log

__all__ = ["psd", "spectral_radius_bound"]


def psd(v: TensorLike) -> Variable:
    """`v` itself. It told Theano's optimiser that the matrix is positive semi-definite."""
    return as_variable(v)


def spectral_radius_bound(X: TensorLike, log2_exponent: int) -> Variable:
    """An upper bound on the largest eigenvalue of a symmetric matrix, from the trace of a power."""
    if log2_exponent < 1:
        raise ValueError(f"log2_exponent must be at least 1, not {log2_exponent}")
    power = as_variable(X)
    for _ in range(log2_exponent):
        power = power.dot(power)
    return exp(log(power.trace()) / 2**log2_exponent)
