"""x log y, taken as 0 where x is 0."""

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.scalar import eq, log, switch

__all__ = ["xlogx", "xlogy0"]


def xlogy0(x: TensorLike, y: TensorLike) -> Variable:
    """x log(y), or 0 where x is 0."""
    return switch(eq(x, 0), 0, as_variable(x) * log(y))


def xlogx(x: TensorLike) -> Variable:
    """x log(x), or 0 where x is 0."""
    return xlogy0(x, x)
