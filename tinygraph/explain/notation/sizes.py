"""Which lengths in a graph must be equal, so that a derivation can give them one name.

dot(X, W) runs only if X has as many columns as W has rows. So if X is (n, m), then W is (m, k) and
the product is (n, k). Each op says what it demands and what it gives, and equal sizes are merged.
"""

import itertools
import math
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.explain.composed.folding import Called, record_of
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Constant, SharedVariable, Variable
from tinygraph.loops.branch import IfElse
from tinygraph.loops.loop import Loop
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.conv import Correlate, FilterGradient, ImageGradient
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter, Slice, entries
from tinygraph.ops.linalg import BatchedDot, Dot
from tinygraph.ops.markers import Marker
from tinygraph.ops.nnet import RowWise
from tinygraph.ops.pool import MaxPool, SumPool, Unpool
from tinygraph.ops.random import Draw
from tinygraph.ops.reduce import Cumulative, Reduce
from tinygraph.ops.shape import Alloc, Join, Rebroadcast, Reshape, ShapeOf
from tinygraph.ops.windows import Slide
from tinygraph.printing.idioms import axis_read_by, counts_up, labels_in, stacked


class Size:
    """One length. Merged sizes form a tree, whose root speaks for them all."""

    def __init__(self, number: int | None = None, source: tuple[Variable, int] | None = None):
        self.parent = self
        self.number = number
        self.source = source  # an input and an axis that have this length
        self.name: str | None = None

    @property
    def root(self) -> "Size":
        while self.parent.parent is not self.parent:
            self.parent = self.parent.parent
        return self.parent


def _merge(*sizes: Size) -> Size:
    """Make the sizes one, unless their numbers are known to differ."""
    first = sizes[0].root
    for other in (size.root for size in sizes[1:]):
        if other is first or len({first.number, other.number} - {None}) > 1:
            continue
        other.parent = first
        first.number = other.number if first.number is None else first.number
        first.name = first.name or other.name
        # len(w) reads better than X.shape[1], and len(X) better than len(y).
        sources = [source for source in (first.source, other.source) if source]
        first.source = min(sources, key=lambda source: (source[1], -source[0].ndim), default=None)
    return first


class Sizes:
    """The shapes of the nodes of a graph. `given` has the values of some of its inputs."""

    def __init__(self, roots: Iterable[Variable], given: Mapping[Variable, Any]) -> None:
        self.given, self.roots = given, list(roots)
        self.shapes: dict[Variable, Any] = {}  # a list of sizes; for a loop, one for each result
        self.counts: dict[Variable, Size] = {}  # the integer scalars that are used as lengths
        self.formulas: list[tuple[Hashable, Callable[..., int] | None, list[Size], Size]] = []
        self.letters: Iterator[str] = _letters(())
        for root in self.roots:
            self._visit(root)
        self._work_out_formulas()

    def avoid(self, taken: Container[str]) -> None:
        """Give no size one of these names."""
        self.letters = _letters(taken)

    def of(self, x: Variable) -> tuple[Size, ...]:
        """The size of each axis."""
        self._visit(x)
        return tuple(size.root for size in self.shapes[x])

    def copy_shape(self, new: Variable, model: Variable) -> None:
        """Give a new leaf the shape of `model`."""
        self.shapes[new] = list(self.of(model))

    def name(self, size: Size) -> str:
        """Its number, if that is known, and else its letter."""
        size = size.root
        if size.number is not None:
            return str(size.number)
        size.name = size.name or next(self.letters)
        return size.name

    def text(self, x: Variable) -> str:
        """The shape, such as (n, 4). It is empty for what is not a tensor."""
        if not isinstance(x.type, TensorType):
            return ""
        names = [self.name(size) for size in self.of(x)]
        return f"({names[0]},)" if len(names) == 1 else f"({', '.join(names)})"

    def count(self, x: Variable) -> Size:
        """The size that an integer scalar stands for."""
        self._visit(x)
        return self.counts.setdefault(x, Size()).root

    def _visit(self, root: Variable) -> None:
        for node in toposort([root], stop=self.shapes):
            if node in self.shapes:
                continue
            found = self._shape(node) if node.op else self._shape_of_leaf(node)
            if isinstance(node.type, TensorType):
                found = found or [Size() for _ in node.broadcastable]
                found = [Size(1) if one else size for size, one in zip(found, node.broadcastable)]
            self.shapes[node] = found
            if getattr(node.type, "dtype", "").startswith("int") and not node.ndim:
                self.counts[node] = self._count(node)

    def _shape_of_leaf(self, x: Variable) -> list[Size] | None:
        if not isinstance(x.type, TensorType):
            return None
        value = self.given.get(x)
        if value is None and isinstance(x, SharedVariable):
            value = x.get_value(borrow=True)
        elif isinstance(x, Constant):
            value = x.data
        numbers = [None] * x.ndim if value is None else np.shape(value)
        return [Size(number, (x, axis)) for axis, number in enumerate(numbers)]

    def _count(self, node: Variable) -> Size:
        if isinstance(node, Constant):
            return Size(int(node.data) if node.data >= 0 else None)
        if found := axis_read_by(node):
            return self.shapes[found[0]][found[1]]
        parts = [self.counts.get(x) for x in node.inputs]
        if isinstance(node.op, Elemwise) and all(parts):
            if node.op is scalar.mul:
                return self._product([self.count(x) for x in node.inputs])
            compute = node.op.numpy
            return self._formula(node.op, lambda *numbers: int(compute(*numbers)), parts)
        return Size()

    def _product(self, factors: list[Size]) -> Size:
        factors = [size for size in factors if size.root.number != 1 or size.root.source]
        if len(factors) == 1:
            return factors[0]
        return self._formula("product", lambda *numbers: math.prod(numbers), factors)

    def _formula(
        self, key: Hashable, function: Callable[..., int] | None, arguments: list[Any]
    ) -> Size:
        """A size that follows from others. The same `key` and arguments give the same size."""
        result = Size()
        self.formulas.append((key, function, arguments, result))
        return result

    def _work_out_formulas(self) -> None:
        """Once every op has made its demands, the arguments are as well known as they will be."""
        results: dict[Hashable, Size] = {}
        for key, function, arguments, result in self.formulas:
            roots = [size.root for size in arguments]
            numbers = [size.number for size in roots]
            if function is not None and None not in numbers:
                with np.errstate(all="ignore"):
                    _merge(result, Size(function(*numbers)))
            known = tuple(size if size.number is None else size.number for size in roots)
            _merge(results.setdefault((key, known), result), result)

    def _shape(self, node: Variable) -> Any:
        """Merge what the op demands, and give its result's sizes, or None if they are unknown."""
        op, inputs = node.op, node.inputs
        shapes = [self.shapes[x] for x in inputs]
        first = shapes[0] if shapes else None
        match op:
            case Called():
                return self._shape_of_call(node)
            case Elemwise() | Fill():
                return self._broadcast(inputs, node.ndim)
            case Marker() | RowWise() | Rebroadcast() | Cumulative():
                return first
            case Scatter(form):
                self._indexed(inputs[0], form, inputs[2:])
                return first
            case Index(form):
                return self._indexed(inputs[0], form, inputs[1:])
            case IfElse() if isinstance(node.type, TensorType):
                return [a if a.root is b.root else Size() for a, b in zip(*shapes[1:])]
            case DimShuffle(order):
                return [Size(1) if axis == "x" else shapes[0][axis] for axis in order]
            case Reduce(_, axes):
                return [size for axis, size in enumerate(shapes[0]) if axis not in axes]
            case Dot():
                _merge(shapes[0][-1], shapes[1][0])
                return shapes[0][:-1] + shapes[1][1:]
            case BatchedDot():
                _merge(shapes[0][2], shapes[1][1])
                return [_merge(shapes[0][0], shapes[1][0]), shapes[0][1], shapes[1][2]]
            case Join(axis):
                columns = [list(column) for column in zip(*shapes)]
                total = self._formula("sum", lambda *numbers: sum(numbers), columns[axis])
                return [total if at == axis else _merge(*sizes) for at, sizes in enumerate(columns)]
            case Reshape() | Alloc():
                return [self.count(size) for size in inputs[1:]]
            case ImageGradient() | FilterGradient():
                return [self.count(size) for size in inputs[2:]]
            case Correlate():
                (rows, channels, *columns, batch), (count, height, depth, *widths) = shapes
                _merge(channels, depth)
                stops = list(map(self._stops, op.slides, [rows, *columns], [height, *widths]))
                return [stops[0], count, *stops[1:], batch]
            case Unpool():
                return shapes[1]
            case MaxPool() | SumPool():
                return list(map(self._stops, op.slides, shapes[0], map(Size, op.sizes)))
            case Draw():
                asked = [self.count(size) for size in stacked(inputs[1])]
                whole = inputs[1].inputs[0] if isinstance(inputs[1].op, ShapeOf) else None
                sample = self.shapes[whole] if whole is not None else asked
                return [None, sample if len(sample) == op.sample_type.ndim else None]
            case Loop():
                return self._shapes_of_loop(node)
            case Pick(position):
                return first and first[position]
        return [self.count(inputs[1])] if counts_up(node) else None

    def _broadcast(self, inputs: Iterable[Variable], ndim: int) -> list[Size]:
        sizes = []
        for axis in range(-ndim, 0):
            full = [x for x in inputs if x.ndim >= -axis and not x.broadcastable[axis]]
            sizes.append(_merge(*[self.shapes[x][axis] for x in full]) if full else Size(1))
        return sizes

    def _stops(self, slide: Slide, length: Size, window: Size) -> Size:
        if window.number == 1 and slide == Slide():
            return length
        return self._formula(slide, slide.stops, [length, window])

    def _shape_of_call(self, node: Variable) -> list[Size]:
        first = self.shapes[node.inputs[0]] if node.inputs else []
        if record_of(node).of_square_matrix and len(first) == 2:
            _merge(*first)  # a trace, too, is taken to be of a square matrix unless it is not
            return first if node.ndim else []
        assert isinstance(node.op, Called)
        expanded = node.op.expanded(*node.inputs)
        self._visit(expanded)
        return self.shapes[expanded]

    def _indexed(self, x: Variable, form: tuple, indices: Sequence[Variable]) -> list[Size] | None:
        shape = self.shapes[x]
        labels = labels_in(form, indices)
        if labels is not None and x.ndim == 2:  # a label for each row, unless they are fewer
            rows = _merge(self.shapes[labels][0], self.shapes[indices[0]][0])
            _merge(shape[0], rows)
            return [rows]
        if form == ("array",):
            return self.shapes[indices[0]] + shape[1:]
        if not Index(form).is_basic:
            return None
        sizes, following = [], 0
        for kind, entry, axis in entries(form, indices):
            following = axis if kind is None else axis + 1
            if kind is None:
                sizes.append(Size(1))
            elif isinstance(kind, Slice):
                sizes.append(self._sliced(shape[axis], entry))
        return sizes + shape[following:]

    def _sliced(self, length: Size, entry: slice) -> Size:
        parts = entry.start, entry.stop, entry.step
        if not all(part is None or isinstance(part, Constant) for part in parts):
            return self._formula(parts, None, [length])
        start, stop, step = (None if part is None else int(part.data) for part in parts)
        if (start, stop) == (None, None) and step in (None, 1, -1):
            return length
        # x[1:] and x[:-1] are equally long, so the key is the lengths that a slice gives.
        part = slice(start, stop, step or None)
        key = tuple(len(range(number)[part]) for number in (*range(8), 10**9, 10**9 + 1))
        return self._formula(key, lambda number: len(range(number)[part]), [length])

    def _shapes_of_loop(self, node: Variable) -> list[Any]:
        assert isinstance(node.op, Loop)
        body, (steps, *inputs) = node.op.body, node.inputs
        for inner, outer in zip(body.leaves, inputs):
            shape = self.shapes[outer]
            self.shapes[inner] = shape[1:] if inner in body.rows else shape
            if outer in self.counts and inner in body.fixed:
                self.counts[inner] = self.counts[outer]
        for root in [*body.following, *node.op.recorded]:
            self._visit(root)
        for state, after in zip(body.states, body.following):
            for before, later in zip(self.shapes[state] or (), self.shapes[after] or ()):
                _merge(before, later)
        # Several sequences are cut to the shortest. They are taken to be equally long.
        shortest = toposort([steps], lambda x: x.inputs if x.op is scalar.minimum else ())
        lengths = [self.count(x) for x in shortest if x.op is not scalar.minimum]
        if all(axis_read_by(x) or x.op is scalar.minimum for x in shortest):
            known = {size.number for size in lengths} - {None}
            if len(known) <= 1:
                _merge(*lengths, self.count(steps))
        taken = Size() if body.stop else self.count(steps)
        self.counts[node] = taken
        stacks = [[taken, *(self.shapes[x] or ())] for x in node.op.recorded]
        return [[], *[self.shapes[x] for x in body.states], *stacks]


def _letters(taken: Container[str]) -> Iterator[str]:
    for name in itertools.chain("nmkpqrsuwzd", (f"n{number}" for number in itertools.count(1))):
        if name not in taken:
            yield name
