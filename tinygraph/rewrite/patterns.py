"""Questions that several rules ask of a node."""

from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.shape import DimShuffle, Fill


def is_number(x: Variable, number: float) -> bool:
    """Whether x is this one number, so that leaving it out of an elementwise op changes no shape."""
    while (
        isinstance(x.op, DimShuffle) or scalar.is_cast(x.op) and number in (0, 1)
    ):  # every dtype holds these two
        x = x.inputs[0]
    return isinstance(x, Constant) and all(x.broadcastable) and x.data.item() == number


def is_one_beside(x: Variable, other: Variable) -> bool:
    """Whether x is 1, or ones_like(other)."""
    return is_number(x, 1) or (
        isinstance(x.op, Fill) and is_number(x.inputs[0], 1) and x.inputs[1] is other
    )


def negated(x: Variable) -> Variable | None:
    """a, if x is -a. Integers are left alone, since their negation may wrap."""
    return x.inputs[0] if x.op is scalar.neg and is_float(x.dtype) else None


def added_to_one(x: Variable) -> Variable | None:
    """a, if x is 1 + a or a + 1."""
    if x.op is scalar.add:
        for one, a in (x.inputs, x.inputs[::-1]):
            if is_one_beside(one, a):
                return a
    return None


def taken_from_one(x: Variable) -> Variable | None:
    """a, if x is 1 - a or -a + 1."""
    if x.op is scalar.sub and is_one_beside(*x.inputs):
        return x.inputs[1]
    return negated(a) if (a := added_to_one(x)) is not None else None
