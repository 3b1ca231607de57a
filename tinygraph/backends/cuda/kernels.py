"""The text of one kernel, and what is passed to it.

Addresses, offsets and the length of each first axis are parameters. So other batch sizes and other
lengths of a sequence mostly give the same text, which is compiled once.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinygraph.backends.cuda.memory import Frame, Memory, Place
from tinygraph.plan.arrays import Array, View, with_merged_axes
from tinygraph.plan.fuse import stored_type

MOST_THREADS = 1024  # in a block
MOST_IN_32_BITS = 2**30  # a GPU counts faster in those. The rest is room for a step past the end

Supplier = Callable[[Frame], Any]  # gives the argument for a parameter


class Text:
    """`longest` is the most that an index has to count. `loop` is a loop within the kernel."""

    def __init__(self, memory: Memory, longest: int, loop: Array | None = None) -> None:
        self.memory, self.loop = memory, loop
        self.index_dtype = "int32" if longest < MOST_IN_32_BITS else "int64"
        self.lines: list[str] = []
        self.parameters: list[str] = []
        self.suppliers: list[Supplier] = []
        self._names: dict[Hashable, str] = {}
        self._pointers: dict[Place, str] = {}
        self._definitions: list[str] = []

    def __str__(self) -> str:
        return "\n".join(
            [
                f"typedef {stored_type(self.index_dtype)} Index;",
                f'extern "C" __global__ void __launch_bounds__({MOST_THREADS})',
                f"stages({', '.join(self.parameters)}) {{",
                *(f"    {line}" for line in self.lines),
                "}",
            ]
        )

    def add(self, *lines: str) -> None:
        self.lines += lines

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        """The lines that are added meanwhile stand in braces."""
        self.add(f"{head} {{".lstrip())
        start = len(self.lines)
        yield
        self.lines[start:] = [f"    {line}" for line in self.lines[start:]]
        self.add("}")

    @contextmanager
    def stage(self) -> Iterator[None]:
        """A block that starts by finding its own pointers, so that few are alive at a time."""
        self._pointers, self._definitions = {}, []
        with self.block(""):
            start = len(self.lines)
            yield
            self.lines[start:start] = self._definitions

    # Parameters

    def _parameter(self, c_type: str, supplier: Supplier, key: Hashable = None) -> str:
        if key in self._names:
            return self._names[key]
        name = f"arg{len(self.parameters)}"
        self.parameters.append(f"{c_type} {name}")
        self.suppliers.append(supplier)
        if key is not None:
            self._names[key] = name
        return name

    def number(self, value: int) -> str:
        dtype = self.index_dtype if abs(value) < MOST_IN_32_BITS else "int64"
        argument = np.dtype(dtype).type(value)
        return self._parameter(stored_type(dtype), lambda frame: argument)

    def _in_block(self, c_type: str, start: int) -> str:
        offset = self.memory.block + start
        return self._parameter(f"{c_type}*", lambda frame: frame.scratch.data.ptr + offset, start)

    def flag(self) -> str:
        return "*" + self._in_block("int", self.memory.flag)

    def _address(self, place: Place) -> str:
        """Of a place that does not move while the kernel runs."""
        root, c_type = place.root, stored_type(place.root.dtype)
        if root in self.memory.slots:
            address = "*" + self._in_block(f"{c_type}*", self.memory.slots[root])
            if not place.offset and not place.rows:
                return address
            offset = self._parameter("long long", lambda frame: frame.offset(place), place)
            return f"{address} + {offset}"

        if root.view.is_known:
            self.memory.constant(root)  # so that it is not uploaded while a graph is recorded
        size = np.dtype(root.dtype).itemsize

        def supply(frame: Frame) -> int:
            return frame.pointer(root).ptr + frame.offset(place) * size

        return self._parameter(f"{c_type}*", supply, place)

    def pointer(self, view: View) -> str:
        """To its first element."""
        place = self.memory.place(view)
        if place not in self._pointers:
            outer = tuple(row for row in place.rows if row.loop is not self.loop)
            address = self._address(place._replace(rows=outer))
            for row in (row for row in place.rows if row.loop is self.loop):
                number = f"({self.number(row.first)} {'+' if row.direction > 0 else '-'} t)"
                if row.wraps:
                    number += f" % {self.number(row.stack.shape[0])}"
                address += f" + {number} * {self.number(row.stack.strides[0])}"
            self._pointers[place] = name = f"p{len(self._pointers)}"
            self._definitions.append(f"{stored_type(view.dtype)}* const {name} = {address};")
        return self._pointers[place]

    def at(self, view: View, *offsets: str) -> str:
        """The element that lies so far behind the first one of `view`."""
        if view.is_known and view.base.size == 1:  # a number is passed as it is
            value = view.base.data.reshape(())[()]
            return self._parameter(stored_type(view.dtype), lambda frame: value, view.base)
        return f"{self.pointer(view)}[{' + '.join(filter(None, offsets)) or 0}]"

    def element(self, view: View, index: str = "i") -> str:
        return self.at(view, offset_of(view, index))


def offset_of(view: View, index: str) -> str:
    """How far the element of this number lies behind the first one. Empty if that is always 0."""
    (view,) = with_merged_axes([view])
    terms = []
    for axis, stride in enumerate(view.strides):
        if stride:
            along = coordinate(index, view.shape, axis)
            terms.append(along if stride == 1 else f"{along} * {stride}")
    return " + ".join(terms)


def coordinate(index: str, shape: tuple[int, ...], axis: int) -> str:
    """Where the element of this number lies along one axis."""
    after = math.prod(shape[axis + 1 :])
    along = f"{index} / {after}" if after > 1 else index
    return f"{along} % {shape[axis]}" if axis > 0 else along
