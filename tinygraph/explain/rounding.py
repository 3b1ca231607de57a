"""How far rounding may have moved a formula's value. To find out, compute it again, more roughly.

At x = 20, 1 - tanh(x)**2 comes out as 0. With other last digits in tanh(x) it comes out as 1e-12,
so that 0 may stand for any number as small. But 1e-20*x stays near its value, which can be trusted.
"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from tinygraph.explain.values import Given
from tinygraph.graph.interpret import Host, interpret
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.elemwise import Elemwise, floating
from tinygraph.ops.linalg import Dot
from tinygraph.ops.nnet import RowWise

_PAIRS = 4  # of rough runs
_KEPT = 0.75  # the share of its digits that a number keeps
_LARGEST_WHOLE = 1e6  # a far larger float is whole only for want of digits
_SUMS = (scalar.add, scalar.sub)
_PRODUCTS = (scalar.mul, scalar.div, scalar.power, scalar.sqr, scalar.inv)


def rough_values(
    root: Variable, point: Given, moving: Collection[Variable]
) -> Iterator[np.ndarray]:
    """Values that `root` might as well have had. The `moving` inputs get other last digits too.

    They come in pairs with opposite changes, so that a kink is seen from both sides.
    """
    for seed in range(_PAIRS):
        for sign in 1, -1:
            host = _RoughHost(seed, sign)
            nudged = {x: host.nudged(point[x]) for x in moving}
            try:
                yield interpret([root], point | nudged, host)[0]
            except (ValueError, IndexError):  # such as a matrix that has lost its inverse
                yield np.array(np.nan)


class _RoughHost(Host):
    """Computes as NumPy does, and then changes the last digits of each result that was rounded."""

    def __init__(self, seed: int, sign: int) -> None:
        self.generator, self.sign = np.random.default_rng(seed), sign

    def _errors(self, value: np.ndarray) -> np.ndarray:
        largest = float(np.finfo(value.dtype).eps) ** _KEPT
        return self.sign * self.generator.uniform(-largest, largest, value.shape)

    def nudged(self, value: np.ndarray) -> np.ndarray:
        """An input with other last digits. A 0 moves too."""
        size = np.where(value == 0, 1, value)
        return np.asarray(value + size * self._errors(value), value.dtype)

    def perform(self, node: Variable, *operands: Any) -> Any:
        result = node.op.perform(self, *operands)
        if not _rounds(node):
            return result
        errors = self._errors(result)
        if all(map(_is_whole, [result, *operands])):  # 2 - 1 is exact
            return result
        return np.asarray(_in_range(node, result, operands) * (1 + errors), result.dtype)


def _rounds(node: Variable) -> bool:
    """An op that only picks or moves numbers, such as `abs` or `max`, is exact."""
    if not getattr(node.type, "dtype", "").startswith("float"):
        return False
    if scalar.is_cast(node.op):
        return not np.can_cast(node.inputs[0].dtype, node.dtype)
    if isinstance(node.op, Elemwise):
        return node.op.signature is floating or node.op in _SUMS or node.op in _PRODUCTS
    return isinstance(node.op, Dot | RowWise)


def _is_whole(value: np.ndarray) -> bool:
    return bool(np.all((value % 1 == 0) & (abs(value) < _LARGEST_WHOLE)))


def _in_range(node: Variable, result: np.ndarray, operands: tuple[Any, ...]) -> np.ndarray:
    """exp(1000) becomes a huge number and exp(-1000) a tiny one. But 1/0 and 0*x stay as they are."""
    limits = np.finfo(result.dtype)
    may_cancel = node.op in _SUMS or isinstance(node.op, Dot)
    size = np.clip(abs(result), 0 if may_cancel else limits.tiny, limits.max / 2)
    is_exact = np.zeros(result.shape, bool)
    for operand in operands:
        if isinstance(node.op, Elemwise):
            is_exact |= (operand == 0) | np.isinf(operand)
        else:
            is_exact |= np.isinf(operand).any()
    return np.where(is_exact, result, np.copysign(size, result))
