"""Stability rules for powers that undo a kink: that of a root, or of abs, at 0."""

import math

from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.scalar import cast, fixed_number, number
from tinygraph.rewrite.patterns import are_alike, beneath_views, factors, product, viewed


def _root(x: Variable) -> tuple[Variable, float] | None:
    """(a, p), if x is a ** p for a fixed p between 0 and 1, or a view of that."""
    x, views = beneath_views(x)
    exponent = 0.5 if x.op is scalar.sqrt else None
    if x.op is scalar.power and x.inputs[0].broadcastable == x.broadcastable:
        exponent = fixed_number(x.inputs[1])
    if exponent is None or not 0 < exponent < 1:
        return None
    return viewed(cast(x.inputs[0], x.dtype), views), exponent


def _raised(root: tuple[Variable, float], times: float) -> Variable | None:
    """A root to the power of `times`, if its slope at 0 is finite."""
    base, exponent = root[0], root[1] * times
    if math.isclose(exponent, 1, rel_tol=1e-6):  # a third is not exact
        return base
    return base ** number(exponent, base) if exponent > 1 else None


def _of_full_width(above: list[Variable], node: Variable) -> list[Variable]:
    """Narrower factors meet in a product of their own, which keeps their gradient narrow."""
    return [x for x in above if x.dtype == node.dtype]


def power_of_root(node: Variable) -> Variable | None:
    """sqrt(a) ** 2 = a, whose slope is finite at 0, where that of the root is not."""
    if node.op in (scalar.sqr, scalar.power):
        root = _root(node.inputs[0])
        times = root and (2 if node.op is scalar.sqr else fixed_number(node.inputs[1]))
        return _raised(root, times) if root and times else None
    if node.op is scalar.mul:
        above, below = factors(node)
        for x in _of_full_width(above, node):
            root = _root(x)
            others = [other for other in above if not are_alike(other, x)] if root else above
            power = root and _raised(root, len(above) - len(others))
            if power is not None:
                return product([power, *others], below, node.dtype)
    return None


def _signed(x: Variable) -> Variable | None:
    """a, if x is abs(a), or a view of that."""
    x, views = beneath_views(x)
    return viewed(x.inputs[0], views) if x.op is scalar.absolute and is_float(x.dtype) else None


def even_power_of_abs(node: Variable) -> Variable | None:
    """abs(a) ** 2 = a ** 2, which curves at 0, where the slope of abs is taken to be 0."""
    if node.op in (scalar.sqr, scalar.power):
        a = _signed(node.inputs[0])
        if a is None:
            return None
        times = 2 if node.op is scalar.sqr else fixed_number(node.inputs[1])
        return node.op(a, *node.inputs[1:]) if times and times % 2 == 0 else None
    if node.op is scalar.mul:
        above, below = factors(node)
        for x in _of_full_width(above, node):
            a = _signed(x)
            if a is None:
                continue
            others = [other for other in above if not are_alike(other, x)]
            times = len(above) - len(others)
            if times % 2 == 0:
                return product([a] * times + others, below, node.dtype)
    return None
