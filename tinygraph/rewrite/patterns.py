"""Questions that several rules ask of a node."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.index import Index
from tinygraph.ops.shape import Rebroadcast, Reshape

VIEWS = (DimShuffle, Index, Rebroadcast, Reshape)  # they only pick and rearrange elements
_MOST_FACTORS = 12  # so that looking at each node of a long product takes linear time
_DEEPEST_COMPARISON = 4


@dataclass(frozen=True)
class Complement(Fill):
    """Complement()(value, p) is `value`, which is 1 - p found without subtracting.

    It computes nothing, and lets later rules still see that the number is 1 - p.
    """


def beneath_views(x: Variable) -> tuple[Variable, list[Variable]]:
    """The node of which x is a view, and the views that lead from there to x."""
    views = []
    while isinstance(x.op, VIEWS):
        views.append(x)
        x = x.inputs[0]
    return x, views[::-1]


def viewed(x: Variable, views: Sequence[Variable]) -> Variable:
    """The same views, of x."""
    for view in views:
        x = view.op(x, *view.inputs[1:])
    return x


def is_number(x: Variable, number: float) -> bool:
    """Whether x is this one number, so that leaving it out of an elementwise op changes no shape."""
    fits_every_dtype = number in (0, 1)
    while isinstance(x.op, DimShuffle) or scalar.is_cast(x.op) and fits_every_dtype:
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
    if isinstance(x.op, Complement) or x.op is scalar.sub and is_one_beside(*x.inputs):
        return x.inputs[1]
    added = added_to_one(x)
    return None if added is None else negated(added)


def exponent_of(x: Variable | None) -> Variable | None:
    """a, if x is exp(a)."""
    return scalar.cast(x.inputs[0], x.dtype) if x is not None and x.op is scalar.exp else None


def are_alike(a: Variable, b: Variable, depth: int = _DEEPEST_COMPARISON) -> bool:
    """Whether a and b are one node, or the same short formula written twice."""
    if a is b:
        return True
    if isinstance(a, Constant) and isinstance(b, Constant):
        return a.type == b.type and a.data.size == 1 and bool((a.data == b.data).all())
    if not depth or a.op is None or a.op != b.op or len(a.inputs) != len(b.inputs):
        return False
    return all(are_alike(x, y, depth - 1) for x, y in zip(a.inputs, b.inputs))


def are_opposite(a: Variable, b: Variable, depth: int = _DEEPEST_COMPARISON) -> bool:
    """Whether a is -b, as far as the top of their formulas shows."""
    for one, other in [(a, b), (b, a)]:
        positive = negated(one)
        if positive is not None and are_alike(positive, other):
            return True
    if isinstance(a, Constant) and isinstance(b, Constant):
        return a.ndim == b.ndim == 0 and a.data.item() == -b.data.item()
    if not depth or a.op is not b.op or not is_float(a.dtype):
        return False
    if a.op is scalar.neg:
        return are_opposite(a.inputs[0], b.inputs[0], depth - 1)
    if a.op is scalar.sub:
        return are_alike(a.inputs[0], b.inputs[1]) and are_alike(a.inputs[1], b.inputs[0])
    if a.op in (scalar.mul, scalar.div):
        return any(
            are_alike(a.inputs[same], b.inputs[same])
            and are_opposite(a.inputs[1 - same], b.inputs[1 - same], depth - 1)
            for same in (0, 1)
        )
    return False


def factors(node: Variable) -> tuple[list[Variable], list[Variable]]:
    """What a product or a quotient of floats multiplies by, and what it divides by."""
    above: list[Variable] = []
    below: list[Variable] = []
    waiting = [node]
    while waiting:
        x = waiting.pop()
        has_room = len(above) + len(below) + len(waiting) < _MOST_FACTORS
        if has_room and x.op is scalar.mul and is_float(x.dtype):
            waiting += reversed(x.inputs)
        elif has_room and x.op is scalar.div:
            waiting.append(x.inputs[0])
            below.append(x.inputs[1])
        else:
            above.append(x)
    return above, below


def product(above: Sequence[Variable], below: Sequence[Variable], dtype: str) -> Variable:
    """The inverse of `factors`."""
    result = scalar.cast(above[0], dtype)
    for factor in above[1:]:
        result = result * factor
    for divisor in below:
        result = result / divisor
    return result
