"""Where each array of a step lies.

A CUDA graph freezes the arguments of its kernels. So whatever changes between calls is read from
one *block* in the scratch, which is uploaded first and downloaded last:

    | addresses | the host's arrays | flag | results |
    |<--------------- uploaded ----------->|
                                    |<- downloaded ->|

The addresses are those of the shared values, of the batch, and of any array too large for the block.
A recording therefore outlasts a new batch, a new rate and `set_value`. A kernel sets the flag when
it meets a bad index.
"""

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from tinygraph.backends.cuda.batches import aligned
from tinygraph.backends.cuda.device import Gpu
from tinygraph.graph.op import Shape
from tinygraph.plan.arrays import OBJECT, Array, View, strided
from tinygraph.plan.scratch import Layout, Row

LARGEST_PART = 2**20  # bytes, of the host's arrays and of the results: the host pins as many
ADDRESS_SIZE = 8


class Place(NamedTuple):
    """A view starts at element `offset` of `root`, and further on by a row for each of `rows`."""

    root: Array
    offset: int
    rows: tuple[Row, ...]


class Memory:
    """`host` has the arrays that the host computes, and `results` those that it wants."""

    def __init__(self, layout: Layout, host: Set[Array], results: Sequence[Array], xp: Gpu) -> None:
        self.layout, self.host, self.xp = layout, host, xp
        plan = layout.plan
        read = [x for array in plan.instructions if array not in host for x in array.inputs]
        sent = [x for x in dict.fromkeys(read) if x in host and x.dtype != OBJECT]
        self.sent, self.returned = _fitting(sent), _fitting([x for x in results if x not in host])
        self.sent_alone = [x for x in sent if x not in self.sent]
        self.fresh = [x for x in layout.fresh if x not in host and x not in self.returned]
        self.moving = [x for x in plan.arguments if x not in host] + self.sent_alone + self.fresh

        # These count bytes from the start of the block.
        self.slots = {x: ADDRESS_SIZE * number for number, x in enumerate(self.moving)}
        self.size = aligned(ADDRESS_SIZE * len(self.moving))
        self.in_block = {x: self._room(x.nbytes) for x in self.sent}
        self.flag = self._room(4)
        self.upload_size = self.size
        self.in_block |= {x: self._room(x.nbytes) for x in self.returned}

        # And these from the start of the scratch.
        self.block = layout.reserve(self.size)
        self.offsets = layout.offsets | {x: self.block + at for x, at in self.in_block.items()}
        self._constants: dict[Array, Any] = {}

    def _room(self, size: int) -> int:
        start = self.size
        self.size += aligned(size)
        return start

    def place(self, view: View) -> Place:
        root, offset, rows = self.layout.owner(view.base), view.offset, []
        while row := self.layout.rows.get(root):
            rows.append(row)
            root, offset = self.layout.owner(row.stack.base), offset + row.stack.offset
        return Place(root, offset, tuple(rows))

    def constant(self, array: Array) -> Any:
        """The GPU's copy of a known array."""
        if array not in self._constants:
            self._constants[array] = self.xp.copied_up(array.data, array.name or "a constant")
        return self._constants[array]


def _fitting(arrays: Sequence[Array]) -> list[Array]:
    """As many as fit into one part of the block, the smallest first."""
    chosen, room = [], LARGEST_PART
    for array in sorted(dict.fromkeys(arrays), key=lambda array: array.nbytes):
        room -= array.nbytes
        if room >= 0:
            chosen.append(array)
    return chosen


class Frame:
    """The arrays of one call. `fixed` keeps the views that are the same in every call."""

    def __init__(self, memory: Memory, scratch: Any, fixed: dict[View, Any]) -> None:
        self.memory, self.scratch, self.fixed = memory, scratch, fixed
        self.held: dict[Array, Any] = {}  # the arguments, the host's arrays, and all objects
        self.moving: dict[Array, Any] = {}  # the GPU's arrays whose addresses are in the block
        self.iterations: dict[Array, int] = {}  # of the loops that the host is in

    def offset(self, place: Place) -> int:
        """In elements of the root, for the iterations at hand."""
        offset = place.offset
        for stack, loop, first, direction in place.rows:
            row = (first + self.iterations[loop] * direction) % stack.shape[0]
            offset += row * stack.strides[0]
        return offset

    def pointer(self, root: Array) -> Any:
        """CuPy's pointer to the first element of an array."""
        if root in self.memory.offsets:
            return self.scratch.data + self.memory.offsets[root]
        if root.view.is_known:
            return self.memory.constant(root).data
        return self.moving[root].data

    def value(self, view: View) -> Any:
        """What the view sees: on the host if it is there, and else on the GPU."""
        if view.is_known:
            return view.value
        if view.base in self.memory.host and view == view.base.view:  # the usual case, quickly
            return self.held[view.base]
        place = self.memory.place(view)
        if view.dtype == OBJECT:
            return self.held[place.root]
        if place.root.view.is_known:
            return strided(place.root.data, view.shape, view.strides, self.offset(place))
        if place.root in self.memory.host:
            return strided(self.held[place.root], view.shape, view.strides, self.offset(place))
        return self.on_gpu(view)

    def on_gpu(self, view: View) -> Any:
        """What the view sees on the GPU, which has a copy of each host's array that it reads."""
        if (array := self.fixed.get(view)) is not None:
            return array
        if view.dtype == OBJECT:
            return self.value(view)
        if view.base in self.memory.slots and view == view.base.view:  # such as a weight matrix
            return self.moving[view.base]
        place, size = self.memory.place(view), np.dtype(view.dtype).itemsize
        pointer = self.pointer(place.root) + self.offset(place) * size
        array = self.memory.xp.ndarray(view.shape, view.dtype, pointer, _in_bytes(view, size))
        if not place.rows and place.root not in self.memory.slots:
            self.fixed[view] = array
        return array

    def keep(self, array: Array, value: Any) -> None:
        """Make `value`, which may lie on either side, the contents of `array`."""
        if array.dtype == OBJECT:
            self.held[self.memory.layout.owner(array)] = value
        elif array in self.memory.host:
            self.held[array] = np.array(value, array.dtype, order="C").reshape(array.shape)
        elif isinstance(value, np.ndarray):
            self.memory.xp.send(np.array(value, array.dtype, order="C"), self.on_gpu(array.view))
        else:
            self.on_gpu(array.view)[...] = value


def _in_bytes(view: View, size: int) -> Shape | None:
    """Its strides as CuPy takes them."""
    if view.is_contiguous or not view.size:
        return None
    return tuple(stride * size for stride in view.strides)
