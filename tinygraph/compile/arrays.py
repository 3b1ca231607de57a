"""A step once its shapes are known: arrays, each filled by one instruction, which reads others through views.

Transposing, slicing, reshaping and broadcasting only change a view, so they cost nothing and need no instruction.
An instruction is a row of the scalar table, or one of the classes below.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinygraph.graph.op import Shape
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.ops.random import Draw

FEW_ROWS = 32  # up to here a product is bound by reading its matrix; MOST_VECTORS in backends/native/common.h


@dataclass(eq=False, repr=False)
class Array:
    """Its elements lie in C order. A generator or a tuple is an array of shape () and dtype "object"."""

    op: Any
    operands: tuple[View, ...]
    shape: Shape
    dtype: str
    name: str | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def view(self) -> View:
        return View(self, self.shape, c_strides(self.shape))

    @property
    def inputs(self) -> list[Array]:
        return [view.base for view in self.operands]


def c_strides(shape: Shape) -> Shape:
    return tuple(
        math.prod(shape[axis + 1 :]) if length > 1 else 0 for axis, length in enumerate(shape)
    )


class View(NamedTuple):
    """Strides and offset count elements. An axis of length 1 has stride 0, so equal views compare equal."""

    base: Array
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def dtype(self) -> str:
        return self.base.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self.strides == c_strides(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether it has all the elements of its base, in their order."""
        return self.is_contiguous and self.size == self.base.size

    @property
    def is_known(self) -> bool:
        return isinstance(self.base.op, Known)

    @property
    def T(self) -> View:
        return self.shuffled(range(len(self.shape))[::-1])

    def shuffled(self, order: Iterable[Any]) -> View:
        axes = [(1, 0) if axis == "x" else (self.shape[axis], self.strides[axis]) for axis in order]
        return View(
            self.base,
            tuple(length for length, _ in axes),
            tuple(step for _, step in axes),
            self.offset,
        )

    def squeezed(self) -> View:
        return self.shuffled(axis for axis, length in enumerate(self.shape) if length != 1)

    def broadcast(self, shape: Shape) -> View:
        return View(
            self.base, shape, (0,) * (len(shape) - len(self.shape)) + self.strides, self.offset
        )

    def reshaped(self, shape: Shape) -> View:
        """Only for a contiguous view."""
        return View(self.base, shape, c_strides(shape), self.offset)

    def first(self) -> View:
        return View(self.base, (), (), self.offset)

    def selected(self, key: Sequence[Any]) -> View:
        """self[key], for a key of integers, slices and None."""
        axes, offset = [], self.offset
        remaining = iter(zip(self.shape, self.strides))
        for entry in key:
            length, stride = (1, 0) if entry is None else next(remaining)
            picked = range(1) if entry is None else range(length)[entry]
            if isinstance(picked, range):
                axes.append((len(picked), picked.step * stride * (len(picked) > 1)))
            offset += stride * (picked.start if isinstance(picked, range) else picked)
        axes += remaining
        return View(
            self.base, tuple(length for length, _ in axes), tuple(step for _, step in axes), offset
        )


def strided(array: np.ndarray, shape: Shape, strides: Shape, offset: int) -> np.ndarray:
    """What a view of these fields sees of `array`."""
    return np.ndarray(
        shape,
        array.dtype,
        array,
        offset * array.itemsize,
        [step * array.itemsize for step in strides],
    )


def value_of(view: View) -> np.ndarray:
    """Only for a view of a known array."""
    return strided(view.base.op.data, *view[1:])


def ordered(roots: Iterable[Array]) -> list[Array]:
    return toposort(roots)  # type: ignore[arg-type, return-value]


def count_reads(roots: Sequence[View]) -> Counter[Array]:
    bases = [view.base for view in roots]
    return Counter([*bases, *(x for array in ordered(bases) for x in array.inputs)])


@dataclass(frozen=True)
class Argument:
    """Arrives with each call."""

    variable: Variable


@dataclass(frozen=True, eq=False)
class Known:
    """Follows from constants and shapes alone."""

    data: Any


@dataclass(frozen=True)
class Call:
    """Any other op, through its own `perform`."""

    node: Variable
    fresh: bool  # whether the result shares memory with nothing


@dataclass(frozen=True)
class Advance:
    """(generator, size, *parameters): a sample, drawn from the shared generator itself."""

    draw: Draw


@dataclass(frozen=True)
class Fold:
    """(x,): the sum, prod, max or min over `axes`, formed in the array's dtype."""

    kind: str
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Product:
    """(a, b): of float matrices that are not empty, each contiguous or the transpose of a contiguous one."""


@dataclass(frozen=True)
class Positions:
    """(*indices): the vector of places, in C order, that they pick along axes of `sizes`. Checks their bounds."""

    kinds: tuple[str, ...]
    sizes: Shape


@dataclass(frozen=True)
class Take:
    """(matrix, positions): those rows of a contiguous matrix."""


class InPlace:
    """An instruction that changes its first operand. The schedule gives it one that nothing else reads."""


@dataclass(frozen=True)
class AddProduct(InPlace):
    """(matrix, alpha, a, b): matrix += alpha * a @ b, with a and b as for Product."""


@dataclass(frozen=True)
class Put(InPlace):
    """(x, positions, rows): with x cut into rows that long, those at `positions` are set or increased in turn."""

    mode: str


@dataclass(frozen=True)
class Assign(InPlace):
    """(x, y): the part of x that a view of these fields sees is set to y, or increased by it."""

    mode: str
    region: tuple[Shape, Shape, int]
