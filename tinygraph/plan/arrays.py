"""What a plan is made of: arrays, each filled by one instruction that reads others through views.

Transposing, slicing, reshaping and broadcasting only change a view, so they need no instruction:

    W = Array(Argument(), (), (3, 4), "float32")
    W.view.T                  # View(W, shape=(4, 3), strides=(1, 4))
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tinygraph.graph.interpret import Host
from tinygraph.graph.op import Shape
from tinygraph.graph.traverse import toposort
from tinygraph.ops.elemwise import Elemwise

OBJECT = "object"  # the dtype of what is no tensor, such as a random generator

next_serial = itertools.count().__next__


class Instruction:
    """What fills an array. instructions.py has the kinds."""

    def run(self, xp: Host, out: Any, *operands: Any, **unused: Any) -> None:
        """Fill `out` in the plainest way. Each back end has its own code for a kind without this."""
        raise NotImplementedError


# A row of the scalar table is an instruction too.
Operation = Instruction | Elemwise
Kind = TypeVar("Kind", bound=Operation)


@dataclass(frozen=True)
class Argument(Instruction):
    """Fills no array: the array arrives from outside the plan."""


@dataclass(frozen=True, eq=False)
class Known(Instruction):
    """Fills no array: the value follows from constants and shapes, and was computed in planning."""

    data: Any


@dataclass(eq=False, repr=False)
class Array:
    """The result of the instruction `op` on `operands`. Its elements lie in C order."""

    op: Operation
    operands: tuple[View, ...]
    shape: Shape
    dtype: str
    name: str | None = None
    serial: int = field(default_factory=next_serial)  # tells which arrays are older than a loop

    def __post_init__(self) -> None:
        self.size = math.prod(self.shape)
        self.view = View(self, self.shape, c_strides(self.shape))

    def op_as(self, kind: type[Kind]) -> Kind:
        """`op`, for code that is only ever given arrays of this kind."""
        assert isinstance(self.op, kind), f"{self} is not filled by a {kind.__name__}"
        return self.op

    @property
    def data(self) -> Any:
        """The value of a known array."""
        return self.op_as(Known).data

    @property
    def inputs(self) -> list[Array]:
        return [view.base for view in self.operands]

    @property
    def is_given(self) -> bool:
        return isinstance(self.op, Argument | Known)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    def __repr__(self) -> str:
        return f"<{self.name or type(self.op).__name__} {self.dtype}{list(self.shape)}>"


def c_strides(shape: Shape) -> Shape:
    """The strides of an array whose last axis runs fastest."""
    strides, stride = [], 1
    for length in reversed(shape):
        strides.append(stride if length > 1 else 0)
        stride *= length
    return tuple(reversed(strides))


class View(NamedTuple):
    """Element (i, j, ...) is element `offset + i * strides[0] + j * strides[1] + ...` of `base`.

    An axis of length 1 has stride 0, so views of the same elements compare equal.
    """

    base: Array
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def dtype(self) -> str:
        return self.base.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self.strides == c_strides(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether it has all the elements of its base, in their order."""
        return self.size == self.base.size and self.is_contiguous

    @property
    def is_known(self) -> bool:
        return isinstance(self.base.op, Known)

    @property
    def is_uniform(self) -> bool:
        """Whether it only repeats one element."""
        return not any(self.strides)

    @property
    def value(self) -> Any:
        """What a view of a known array sees."""
        data = self.base.data
        return data if self.dtype == OBJECT else strided(data, *self[1:])

    @property
    def T(self) -> View:
        return View(self.base, self.shape[::-1], self.strides[::-1], self.offset)

    def is_number(self, number: float) -> bool:
        return self.is_known and self.is_uniform and self.size > 0 and self.first().value == number

    def shuffled(self, order: Iterable[int | str]) -> View:
        """The axes in this order, where "x" adds one of length 1."""
        order = list(order)
        shape = tuple(1 if isinstance(axis, str) else self.shape[axis] for axis in order)
        strides = tuple(0 if isinstance(axis, str) else self.strides[axis] for axis in order)
        return View(self.base, shape, strides, self.offset)

    def squeezed(self) -> View:
        return self.shuffled(axis for axis, length in enumerate(self.shape) if length != 1)

    def broadcast(self, shape: Shape) -> View:
        new_axes = (0,) * (len(shape) - self.ndim)
        return View(self.base, shape, new_axes + self.strides, self.offset)

    def reshaped(self, shape: Shape) -> View:
        """Only for a contiguous view."""
        return View(self.base, shape, c_strides(shape), self.offset)

    def first(self) -> View:
        return View(self.base, (), (), self.offset)

    def on(self, other: View) -> View:
        """The same elements of `other`, a contiguous view that takes the place of the base."""
        return View(other.base, self.shape, self.strides, self.offset + other.offset)

    def selected(self, key: Sequence[Any]) -> View:
        """self[key], for a key of integers, slices and None."""
        shape, strides, offset, axis = [], [], self.offset, 0
        for entry in key:
            if entry is None:
                shape.append(1)
                strides.append(0)
                continue
            picked, stride = range(self.shape[axis])[entry], self.strides[axis]
            axis += 1
            if isinstance(picked, range):
                shape.append(len(picked))
                strides.append(picked.step * stride if len(picked) > 1 else 0)
                picked = picked.start
            offset += picked * stride
        return View(
            self.base, (*shape, *self.shape[axis:]), (*strides, *self.strides[axis:]), offset
        )


def strided(array: np.ndarray, shape: Shape, strides: Shape, offset: int) -> np.ndarray:
    """What a view with these fields sees of `array`."""
    size = array.itemsize
    return np.ndarray(shape, array.dtype, array, offset * size, [size * each for each in strides])


def with_merged_axes(views: Sequence[View]) -> list[View]:
    """Views of one shape, with as few axes as can still visit their elements in the same order."""
    shape: list[int] = []
    strides: list[list[int]] = []  # for each axis, the stride of each view
    for axis, length in enumerate(views[0].shape):
        if length == 1:
            continue
        inner = [view.strides[axis] for view in views]
        if shape and strides[-1] == [stride * length for stride in inner]:
            shape[-1] *= length
            strides[-1] = inner
        else:
            shape.append(length)
            strides.append(inner)
    return [
        View(view.base, tuple(shape), tuple(axis[number] for axis in strides), view.offset)
        for number, view in enumerate(views)
    ]


def ordered(
    roots: Iterable[Array], is_inside: Callable[[Array], bool] | None = None
) -> list[Array]:
    """`roots` and all that they read, each after its inputs; or only those that are inside."""
    arrays: Any = roots
    if is_inside is None:
        return toposort(arrays)  # type: ignore[return-value]

    def inputs_of(array: Any) -> Any:
        return [x for x in array.inputs if is_inside(x)]

    arrays = [array for array in arrays if is_inside(array)]
    return toposort(arrays, inputs_of)  # type: ignore[return-value]


def count_reads(roots: Sequence[View], arrays: Iterable[Array]) -> Counter[Array]:
    """How often each array is a root, or an operand of one of `arrays`."""
    reads = Counter(view.base for view in roots)
    reads.update(view.base for array in arrays for view in array.operands)
    return reads
