"""Points at which to compare two formulas, for one point may be lucky: 3*x is 3*x**2 at 0 and at 1.

They are random, and the same in every run.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from tinygraph.explain.composed.folding import Folding
from tinygraph.explain.notation.sizes import Size, Sizes
from tinygraph.explain.values import Given
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.ops.index import Index
from tinygraph.ops.scalar import is_cast

_ROUNDS = 40
_MOST_BOUNDS = 6
_LONGEST_AXIS = 1000  # that is made up
MOST_SHOWN = 36  # elements of an array that are printed in full


def is_real(x: Variable, ndim: int | None = None) -> bool:
    """Whether it is a tensor of floats, and has `ndim` axes if that is given."""
    return isinstance(x.type, TensorType) and is_float(x.dtype) and ndim in (None, x.ndim)


class Points:
    """Values for the leaves of `roots`. Those that are not `given` get shapes that fit.

    The lengths and the single whole numbers that are made up grow by `larger`.
    """

    def __init__(self, roots: Sequence[Variable], given: Given, larger: int = 0) -> None:
        nodes = toposort(roots, stop=given)
        leaves = [x for x in nodes if x.op is None and isinstance(x.type, TensorType)]
        self.generator = np.random.RandomState(0)
        self.start = {x: given.get(x) for x in leaves if not isinstance(x, Constant)}
        for x, value in self.start.items():
            if value is None and isinstance(x, SharedVariable):
                self.start[x] = x.get_value()
        self.is_complete = all(value is not None for value in self.start.values())
        if not self.is_complete:
            self._make_up_the_rest(Sizes(map(Folding().fold, roots), given), nodes, larger)

        # Floats that are cast to integers are labels, which must stay within their range.
        labels = {x.inputs[0] for x in nodes if is_cast(x.op) and x.dtype.startswith("int")}
        self.moving = [x for x in self.start if is_real(x) and x not in labels]
        dtypes = ["float64", *(x.dtype for x in self.moving)]
        self.precision = max(float(np.finfo(dtype).eps) for dtype in dtypes)
        numbers = [x.data.item() for x in leaves if isinstance(x, Constant) and not x.ndim]
        self.bounds = sorted({abs(x) for x in numbers if 1 < abs(x) < 1e6})[-_MOST_BOUNDS:]

    def _make_up_the_rest(self, sizes: Sizes, nodes: Sequence[Variable], larger: int) -> None:
        """Lengths differ wherever they may, so that a missing transpose does not fit."""
        keys = [key for x in nodes if isinstance(x.op, Index) for key in x.inputs[1:]]
        places = [abs(key.data).max(initial=0) for key in keys if isinstance(key, Constant)]
        shortest = min(max([3, *(int(place) + 1 for place in places)]), _LONGEST_AXIS)
        lengths = count(shortest + larger)
        length_of: dict[Size, int] = {}
        for x, value in self.start.items():
            if value is None:
                for size in sizes.of(x):
                    if size not in length_of:
                        length_of[size] = next(lengths) if size.number is None else size.number
                shape = [length_of[size] for size in sizes.of(x)]
                numbers = self.generator.randint(2, size=shape) if shape else 1 + larger
                self.start[x] = np.asarray(numbers).astype(x.dtype)

    def _drawn(self, draw: Callable[[np.ndarray], np.ndarray], start: Given | None = None) -> Given:
        start = start or self.start
        return start | {x: np.asarray(draw(start[x]), x.dtype) for x in self.moving}

    def nearby(self) -> Given:
        """A point near the given one, where the formula is likely to be defined too."""

        def moved(value: np.ndarray) -> np.ndarray:
            change = self.generator.uniform(-0.3, 0.3, value.shape)
            return np.where(value == 0, change, value * (1 + change.round(2)))

        return self._drawn(moved)

    def _within(self, low: float, high: float) -> Given:
        def uniform(value: np.ndarray) -> np.ndarray:
            numbers = self.generator.uniform(low, high, value.shape)
            # Two digits are easy to read, but among many such numbers one would lie on a kink.
            return numbers.round(2) if value.size <= MOST_SHOWN else numbers

        return self._drawn(uniform)

    def everywhere(self) -> Iterator[Given]:
        """The given point, and then others: small, of both signs, and around the formula's numbers."""
        if self.is_complete:
            yield self.start
        for number in range(_ROUNDS):
            yield self._within(0.1, 0.9)
            yield self._within(-2, 2)
            yield self._within(1, 4)
            if number % 8 == 0:
                for bound in self.bounds:  # max(x, 100) changes its slope at 100
                    yield self._within(bound, 2 * bound)
                    yield self._within(-2 * bound, -bound)
            if number % 8 == 1:
                for bound in self.bounds:  # exp(-(x - 100)**2) is flat except near 100
                    yield self._within(bound - 1, bound + 1)
                    yield self._within(-bound - 1, -bound + 1)
            yield self._within(-6, 6)
            yield self._within(-4, 0)
            if self.is_complete:
                yield self.nearby()

    def nudged(self, point: Given) -> Given:
        """The point with other last digits. What that changes is rounding, or a kink."""

        def moved(value: np.ndarray) -> np.ndarray:
            change = self.generator.uniform(-8, 8, value.shape) * self.precision
            return value + change * np.where(value == 0, 1, value)

        return self._drawn(moved, point)

    def opposite(self, nudged: Given, point: Given) -> Given:
        """As far from the point, on its other side. At 0, max(x, 0) has the slope of one side."""
        return point | {x: np.asarray(point[x] - (nudged[x] - point[x])) for x in self.moving}
