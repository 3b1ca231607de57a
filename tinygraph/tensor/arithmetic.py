"""Elementwise functions that are composed from the ops of the scalar table.

The operands broadcast against each other, and the result has their common shape.
"""

from functools import reduce

from tinygraph.configuration import config
from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import upcast
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.namespaces import moved_names
from tinygraph.ops import scalar
from tinygraph.ops.scalar import cast, gt, lt, switch
from tinygraph.tensor._like_ops import like


@like(scalar.add)
def add(*terms: TensorLike) -> Variable:
    """The elementwise sum of any number of terms."""
    return reduce(scalar.add, map(as_variable, terms))


@like(scalar.mul)
def mul(*factors: TensorLike) -> Variable:
    """The elementwise product of any number of factors."""
    return reduce(scalar.mul, map(as_variable, factors))


@like(scalar.div)
def true_div(a: TensorLike, b: TensorLike) -> Variable:
    """a / b. The quotient of two integers is floatX."""
    return scalar.true_div(a, b)


def largest(*values: TensorLike) -> Variable:
    """The elementwise maximum of any number of tensors."""
    return reduce(scalar.maximum, map(as_variable, values))


def smallest(*values: TensorLike) -> Variable:
    """The elementwise minimum of any number of tensors."""
    return reduce(scalar.minimum, map(as_variable, values))


@composed(3)
def clip(x: TensorLike, min: TensorLike, max: TensorLike) -> Variable:
    """Each element, moved into the range from `min` to `max`.

    Where x equals a bound, the gradient goes to x.

    >>> T.clip([-2, 3, 9], 0, 5).eval()
    array([0, 3, 5])
    """
    x, low, high = as_variable(x), as_variable(min), as_variable(max)
    clipped = switch(lt(x, low), low, switch(gt(x, high), high, x))
    return cast(clipped, upcast(x.dtype, low.dtype, high.dtype))


def round(a: TensorLike, mode: str | None = None) -> Variable:
    """The nearest whole number, as a float. `mode` is "half_to_even" or "half_away_from_zero".

    >>> T.round([0.5, 1.5]).eval(), T.round([0.5, 1.5], "half_away_from_zero").eval()
    (array([0., 2.]), array([1., 2.]))
    """
    modes = {
        "half_to_even": scalar.round_half_to_even,
        "half_away_from_zero": scalar.round_half_away_from_zero,
    }
    if mode is not None and mode not in modes:
        raise ValueError(f"mode must be {' or '.join(modes)}, not {mode!r}")
    default = "half_away_from_zero" if config.semantics == "0.8" else "half_to_even"
    return modes[mode or default](a)


def iround(a: TensorLike, mode: str | None = None) -> Variable:
    """As `round`, but the result is int64."""
    return cast(round(a, mode), "int64")


__getattr__ = moved_names(__name__)
