"""Points at which to compare two formulas, for one point may be lucky: 3*x is 3*x**2 at 0 and at 1.

They are random, and the same in every run.
"""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import count, pairwise

import numpy as np

from tinygraph.explain.composed.folding import Folding
from tinygraph.explain.notation.sizes import Size, Sizes
from tinygraph.explain.values import Given
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index
from tinygraph.ops.linalg import Dot
from tinygraph.ops.reduce import Reduce
from tinygraph.ops.scalar import eq, is_cast, neq
from tinygraph.ops.shape import ShapeOf

Range = tuple[float, float]

_ORDINARY: list[Range] = [(0.1, 0.9), (-2, 2), (1, 4), (-6, 6), (-4, 0)]
_ROUNDS = 4  # through the ordinary ranges
_SCALES = [10.0**power for power in (0, -1, 1, -2, 2, -3, 3, -5, 5, -8)]
_MOST_NUMBERS = 12  # of a formula, around which there are points
_MIXED = 32  # points at which each variable has a range of its own
_LARGEST_INTEGER = 9  # a power of a larger one would soon wrap round
_LONGEST_AXIS = 1000  # that is made up
MOST_SHOWN = 36  # elements of an array that are printed in full


def is_real(x: Variable, ndim: int | None = None) -> bool:
    """Whether it is a tensor of floats, and has `ndim` axes if that is given."""
    return isinstance(x.type, TensorType) and is_float(x.dtype) and ndim in (None, x.ndim)


class Points:
    """Values for the leaves of `roots`. Those that are not `given` get shapes that fit.

    The lengths and single whole numbers that are made up grow by `larger`, and skip the `avoided`.
    """

    def __init__(
        self, roots: Sequence[Variable], given: Given, larger: int = 0, avoided: Container[int] = ()
    ) -> None:
        nodes = toposort(roots, stop=given)
        leaves = [x for x in nodes if x.op is None and isinstance(x.type, TensorType)]
        self.generator = np.random.RandomState(0)
        self.start: Given = {x: given.get(x) for x in leaves if not isinstance(x, Constant)}
        for x, value in self.start.items():
            if value is None and isinstance(x, SharedVariable):
                self.start[x] = x.get_value()
        self.is_complete = all(value is not None for value in self.start.values())
        if not self.is_complete:
            sizes = Sizes(map(Folding().fold, roots), given)
            self._make_up_the_rest(sizes, nodes, larger, avoided)

        labels = _labels(nodes)
        self.moving = [x for x in self.start if is_real(x) and x not in labels]
        self.integers = [x for x in self.start if "int" in x.dtype and x not in labels]
        dtypes = ["float64", *(x.dtype for x in self.moving)]
        self.precision = max(float(np.finfo(dtype).eps) for dtype in dtypes)

    def _make_up_the_rest(
        self, sizes: Sizes, nodes: Sequence[Variable], larger: int, avoided: Container[int]
    ) -> None:
        """Lengths differ wherever they may, so that a missing transpose does not fit."""
        keys = [key for x in nodes if isinstance(x.op, Index) for key in x.inputs[1:]]
        places = [abs(key.data).max(initial=0) for key in keys if isinstance(key, Constant)]
        shortest = min(max([3, *(int(place) + 1 for place in places)]), _LONGEST_AXIS)
        lengths = (length for length in count(shortest + larger) if length not in avoided)
        single = next(number for number in count(1 + larger) if number not in avoided)
        length_of: dict[Size, int] = {}
        for x, value in self.start.items():
            if value is None:
                for size in sizes.of(x):
                    if size not in length_of:
                        length_of[size] = next(lengths) if size.number is None else size.number
                shape = [length_of[size] for size in sizes.of(x)]
                numbers = self.generator.randint(2, size=shape) if shape else single
                self.start[x] = np.asarray(numbers).astype(x.dtype)

    def whole_numbers(self) -> set[int]:
        """The lengths and the single integers of the first point."""
        numbers = set()
        for x, value in self.start.items():
            numbers.update(value.shape)
            if "int" in x.dtype and not x.ndim:
                numbers.add(int(value))
        return numbers

    def _drawn(self, draw: Callable[[np.ndarray], np.ndarray]) -> Given:
        return self.start | {x: np.asarray(draw(self.start[x]), x.dtype) for x in self.moving}

    def nearby(self) -> Given:
        """A point near the given one, where the formula is likely to be defined too."""

        def moved(value: np.ndarray) -> np.ndarray:
            change = self.generator.uniform(-0.3, 0.3, value.shape)
            return np.where(value == 0, change, value * (1 + change.round(2)))

        return self._drawn(moved)

    def _within(self, ranges: Sequence[Range]) -> Given:
        """A point at which each variable lies within one of the ranges."""
        point = dict(self.start)
        for x in self.moving + self.integers:
            low, high = ranges[self.generator.randint(len(ranges))]
            numbers = np.asarray(self.generator.uniform(low, high, point[x].shape))
            if x in self.integers:
                lowest = max(np.iinfo(x.dtype).min, -_LARGEST_INTEGER)
                numbers = np.clip(numbers.round(), lowest, _LARGEST_INTEGER)
            elif numbers.size <= MOST_SHOWN:
                # A few digits are easy to read, but among many such numbers one would lie on a kink.
                numbers = numbers.round(2 - math.floor(math.log10(high - low)))
            point[x] = np.asarray(numbers, x.dtype)
        return point

    def ordinary(self) -> Iterator[Given]:
        """The given point, and then others with small numbers of both signs."""
        if self.is_complete:
            yield self.start
        for _ in range(_ROUNDS):
            for one in _ORDINARY:
                yield self._within([one])
            if self.is_complete:
                yield self.nearby()

    def everywhere(self, formulas: Sequence[Variable]) -> Iterator[Given]:
        """The ordinary points, then tiny and huge ones, and those around the formulas' numbers."""
        yield from self.ordinary()
        positive = [(scale, 10 * scale) for scale in _SCALES] + _around(_numbers_in(formulas))
        negative = [(-high, -low) for low, high in positive]
        of_both_signs = [(-10 * scale, 10 * scale) for scale in _SCALES]
        ranges = positive + negative + of_both_signs
        for one in ranges:
            yield self._within([one])
        if len(self.moving + self.integers) > 1:
            for _ in range(_MIXED):
                yield self._within(_ORDINARY)
                yield self._within(ranges)


def _labels(nodes: Sequence[Variable]) -> set[Variable]:
    """What stands for a class, a position or a length, and so must stay within its range."""
    labels = []
    for node in nodes:
        is_arithmetic = isinstance(node.op, Elemwise | DimShuffle | Fill | Reduce | Dot | ShapeOf)
        if node.op in (eq, neq) or not is_arithmetic:
            operands = node.inputs[1:] if isinstance(node.op, Index) else node.inputs
            labels += [x for x in operands if not is_real(x)]

    def sources(node: Variable) -> Sequence[Variable]:
        return [] if isinstance(node.op, ShapeOf) else [x for x in node.inputs if not is_real(x)]

    floats = [x.inputs[0] for x in nodes if is_cast(x.op) and x.dtype.startswith("int")]
    return {*toposort(labels, sources), *filter(is_real, floats)}


def _numbers_in(formulas: Sequence[Variable]) -> list[float]:
    """The sizes of the numbers that are written in them, from the smallest up."""
    constants = [x for x in toposort(formulas) if isinstance(x, Constant)]
    sizes = [abs(float(x.data)) for x in constants if isinstance(x.type, TensorType) and not x.ndim]
    usable = dict.fromkeys(size for size in sizes if 1e-30 < size < 1e30)  # in float32 too
    return sorted(list(usable)[:_MOST_NUMBERS])


def _around(numbers: Sequence[float]) -> list[Range]:
    """The ranges in which a formula with these numbers may do something new."""
    ranges = list(pairwise(numbers))  # clip(x, 5, 5.1) has a slope only between the two
    for number in numbers:
        ranges.append((number / 2, number))
        ranges.append((number, 2 * number))  # max(x, 100) changes its slope at 100
        ranges.append((0.1 / number, 2 / number))  # tanh(100*x) is flat except near 0
        if 1 < number < 1e15:
            ranges.append((number - 1, number + 1))  # exp(-(x - 100)**2) is flat except near 100
    return list(dict.fromkeys(ranges))
