"""Writing a plan as the list of numbers that machine.c walks.

The machine has a *frame*, whose cells hold addresses and loop counters. An operand is a cell and an
offset from the address in it. For an instruction with no C form the machine returns to Python,
which makes a *host call* and lets it resume.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygraph.backends.base import quietly
from tinygraph.backends.c.choosing import Choices
from tinygraph.backends.c.finite import FiniteRows
from tinygraph.backends.c.generators import Link
from tinygraph.backends.c.kernel_call import (
    LOOP_COUNTER,
    Action,
    Either,
    FiniteFlags,
    InPython,
    KernelCall,
    Prebuilt,
    Room,
    Spare,
)
from tinygraph.graph.storage import Storage
from tinygraph.plan.arrays import OBJECT, Array, View
from tinygraph.plan.fuse import Group, Task
from tinygraph.plan.instructions import If, Plan, Repeat
from tinygraph.plan.scratch import Layout

# As in machine.c
STOP, CALL, HOST, POINT, RESET, NEXT, JUMP, JUMP_IF, ASK = range(9)
BAD_INDEX, PAUSED = -1, -2
FIRST_ARRAY = 3  # the cell for the first of a call's arrays, which is the frame itself
SCRATCH = FIRST_ARRAY + 1

SMALL_MATRIX = 4096  # elements; with fewer, skipping rows gains nothing

# From a call's arrays and its generators, to what a view sees.
Reader = Callable[[tuple, dict[Array, Any]], Any]


class Place(NamedTuple):
    """An address: the one in a cell of the frame, plus an offset."""

    cell: int
    offset: int  # in bytes
    root: int  # the cell of the array in whose memory it lies


class MachineProgram:
    """The code for one plan, with the host calls and the constants that it needs."""

    def __init__(self, plan: Plan, storages: Mapping[Array, Storage], threads: int) -> None:
        self.plan, self.storages, self.choices = plan, storages, Choices(plan, threads)
        early, late = self.choices.computing_and_committing()
        self.layout = Layout(plan, [*early, *late], self.choices.arrange)

        # A call hands over the frame, the scratch, and then these.
        self.arrays = [x for x in [*plan.arguments, *self.layout.fresh] if x.dtype != OBJECT]
        self.places = {x: Place(cell, 0, cell) for cell, x in enumerate(self.arrays, SCRATCH + 1)}
        for array, offset in self.layout.offsets.items():
            self.places[array] = Place(SCRATCH, offset, SCRATCH)
        self.cell_count = SCRATCH + 1 + len(self.arrays)
        self.zero = self._new_cell()  # a constant's offset from it is its address
        self.counters = [self.zero]  # of the loops that are being written

        self.code: list[Any] = []  # numbers, but for kernels and rooms, which come last
        self.listing: list[str] = []
        self.constants: list[np.ndarray] = []  # must live as long as the code
        self.host_calls: list[Callable[[tuple, dict], None]] = []
        self.room_sizes: dict[str, int] = {}
        self.writes_to: dict[Array, list[Array]] = defaultdict(list)
        for write, target in plan.writes.items():
            self.writes_to[target].append(write)
        self.finite_rows: dict[Array, FiniteRows] = {}  # must be refreshed before each run
        self.links: dict[Array, Link] = {}  # for the generators from which C draws
        self._write_tasks(early)
        if plan.replacements:  # then the writes are a part of a commit in Python
            self.code.append(STOP)
        self._write_tasks(late)
        self.code.append(STOP)
        rooms = {name: self.layout.reserve(size) for name, size in self.room_sizes.items()}
        for position, x in enumerate(self.code):
            if isinstance(x, View):
                self.code[position] = rooms[x.base.op_as(Room).name] + _offset_in_bytes(x)

    @property
    def kernels(self) -> list[str | Prebuilt]:
        return list(dict.fromkeys(x for x in self.code if isinstance(x, str | Prebuilt)))

    def frame(self, addresses: Mapping[str | Prebuilt, int]) -> np.ndarray:
        """The cells and then the code, given the address of each kernel."""
        cells = [0] * self.cell_count
        cells[1:3] = self.cell_count, 2 + len(self.arrays)
        code = [addresses[x] if isinstance(x, str | Prebuilt) else x for x in self.code]
        return np.array(cells + code, "int64")

    def _new_cell(self) -> int:
        self.cell_count += 1
        return self.cell_count - 1

    def _place(self, view: View) -> Place:
        offset = _offset_in_bytes(view)
        if view.is_known:
            self.constants.append(view.base.data)
            return Place(self.zero, view.base.data.ctypes.data + offset, self.zero)
        cell, start, root = self.places[self.layout.owner(view.base)]
        return Place(cell, start + offset, root)

    def _note(self, text: str) -> None:
        self.listing.append("    " * (len(self.counters) - 1) + text)

    def _write_tasks(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            if isinstance(task, Array) and isinstance(task.op, Repeat):
                self._write_loop(task)
            elif isinstance(task, Array) and isinstance(task.op, If):
                self._write_branch(task)
            elif actions := self.choices.actions(task):
                self._write_actions(actions)
                self._note(_described(task, actions))

    def _write_actions(self, actions: Sequence[Action]) -> None:
        for action in actions:
            if isinstance(action, Either):
                self._write_either(action)
            elif isinstance(action, InPython):
                self.host_calls.append(self._host_call(action))
                self.code += [HOST, len(self.host_calls)]
            else:
                self._write_call(action)

    def _write_either(self, either: Either) -> None:
        self._write_call(either.question, ASK)
        self.code.append(None)
        to_second = len(self.code) - 1
        self._write_actions(either.if_yes)
        to_end = self._end_first_side(to_second)
        self._write_actions(either.if_no)
        self.code[to_end] = len(self.code)

    def _end_first_side(self, to_second: int) -> int:
        """Jump over the second side. Returns where that target is yet to be filled in."""
        self.code += [JUMP, None]
        self.code[to_second] = len(self.code)
        return len(self.code) - 1

    def _write_call(self, call: KernelCall, operation: int = CALL) -> None:
        self.code += [operation, call.kernel, call.parts, call.extent]
        self.code += [len(call.pointers), len(call.numbers)]
        for pointer in call.pointers:
            self.code += self._cell_and_offset(pointer)
        self.code += call.numbers

    def _cell_and_offset(self, pointer: View | FiniteFlags | Spare) -> Sequence[Any]:
        if isinstance(pointer, FiniteFlags):
            return self.zero, self._address_of_flags(pointer.matrix)
        if isinstance(pointer, Spare):
            link = self._link(pointer.generator)
            if link.spare is None:
                link.spare = np.zeros(2)
            return self.zero, link.spare.ctypes.data
        if pointer == LOOP_COUNTER:
            return FIRST_ARRAY, 8 * self.counters[-1]
        if pointer.dtype == OBJECT:
            return self._link(pointer).cell, 0
        array = pointer.base
        if isinstance(array.op, Room) and not array.op.lasts:
            name = array.op.name
            self.room_sizes[name] = max(self.room_sizes.get(name, 0), array.nbytes)
            return SCRATCH, pointer
        if isinstance(array.op, Room) and array not in self.places:
            self.places[array] = Place(SCRATCH, self.layout.reserve(array.nbytes), SCRATCH)
        return self._place(pointer)[:2]

    def _link(self, generator: View) -> Link:
        owner = self.layout.owner(generator.base)
        if owner not in self.links:
            self.links[owner] = Link(self._new_cell())
        return self.links[owner]

    def _address_of_flags(self, matrix: View) -> int:
        """0 unless it is a shared value, and all that changes it keeps the flags true."""
        owner = self.layout.owner(matrix.base)
        is_stored = owner in self.storages and matrix.is_whole and matrix.shape == owner.shape
        if not is_stored or matrix.size < SMALL_MATRIX:
            return 0
        writes = self.writes_to[owner]
        if not all(map(self.choices.keeps_flags_true, writes)):
            return 0
        if owner not in self.finite_rows:
            self.finite_rows[owner] = FiniteRows(
                self.storages[owner], matrix.shape[0], bool(writes)
            )
        return self.finite_rows[owner].flags.ctypes.data

    def _write_loop(self, loop: Array) -> None:
        op = loop.op_as(Repeat)
        self._note(f"repeat {op.count} times:")
        counter = self._new_cell()
        self.counters.append(counter)
        self.code += [RESET, counter]
        top = len(self.code)
        for array in self.layout.rows_of(loop):
            row, cell = self.layout.rows[array], self._new_cell()
            stack, stride = self._place(row.stack), row.stack.strides[0]
            self.places[array] = Place(cell, 0, stack.root)
            self.code += [POINT, cell, stack.cell, stack.offset, counter, row.first, row.direction]
            self.code += [row.stack.shape[0], stride * np.dtype(array.dtype).itemsize]
        self._write_tasks(*self.layout.inner_tasks[loop])
        exits = [self._jump_if(state.view, True) for state in op.until]
        self.code += [NEXT, counter, op.count, top]
        self.counters.pop()
        for target in exits:
            self.code[target] = len(self.code)

    def _write_branch(self, branch: Array) -> None:
        first, second = self.layout.inner_tasks[branch]
        self._note("if:")
        to_second = self._jump_if(branch.operands[-1], False)
        self._write_tasks(first)
        to_end = self._end_first_side(to_second)
        self._note("else:")
        self._write_tasks(second)
        self.code[to_end] = len(self.code)
        self._note("end if")

    def _jump_if(self, condition: View, truth: bool) -> int:
        """Returns where in the code the target is yet to be filled in."""
        self.code += [JUMP_IF, *self._place(condition)[:2], truth, None]
        return len(self.code) - 1

    # Host calls

    def _reader(self, view: View) -> Reader:
        if view.is_known:
            value = view.value
            return lambda arrays, objects: value
        if view.dtype == OBJECT:
            owner = self.layout.owner(view.base)
            return lambda arrays, objects: objects[owner]
        (cell, offset, root), dtype = self._place(view), np.dtype(view.dtype)
        shape, strides = view.shape, [stride * dtype.itemsize for stride in view.strides]
        known = self._known_sequence(view)

        def read(arrays: tuple, objects: dict) -> np.ndarray:
            frame = arrays[0]
            if known is not None:
                memory, start = known, frame[cell] - known.ctypes.data
            else:
                memory = arrays[root - FIRST_ARRAY]
                start = 0 if cell == root else frame[cell] - frame[root]
            return np.ndarray(shape, dtype, memory, start + offset, strides)

        return read

    def _known_sequence(self, view: View) -> np.ndarray | None:
        """The constant, if `view` sees a row of one."""
        array = self.layout.owner(view.base)
        while array in self.layout.rows:
            array = self.layout.owner(self.layout.rows[array].stack.base)
        return array.data if array.view.is_known else None

    def _host_call(self, action: InPython) -> Callable[[tuple, dict], None]:
        readers = [self._reader(view) for view in action.operands]
        results = [(self.layout.owner(x), self._reader(x.view)) for x in action.results]
        given = [self.layout.owner(x.base) for x in action.operands if x.dtype == OBJECT]
        made = [owner for owner, _ in results if owner.dtype == OBJECT]
        links = self.links  # which later calls may yet add to

        def call(arrays: tuple, objects: dict) -> None:
            for owner in links.keys() & given:
                links[owner].close(objects[owner])
            values = action.function(*[read(arrays, objects) for read in readers])
            for (owner, read), value in zip(results, values):
                if owner.dtype == OBJECT:
                    objects[owner] = value
                else:
                    read(arrays, objects)[...] = value
            for owner in links.keys() & [*given, *made]:
                links[owner].open(arrays[0], objects[owner])

        return call


def continuing(
    resume: Callable[[tuple], int], host_calls: Sequence[Callable[[tuple, dict], None]]
) -> Callable[[int, tuple, dict], None]:
    """A function that sees a call to its end, after the machine has returned with a status."""

    @quietly
    def go_on(status: int, arrays: tuple, objects: dict) -> None:
        while status:
            if status == BAD_INDEX:
                raise IndexError("an index is out of bounds")
            if status != PAUSED:
                host_calls[status - 1](arrays, objects)
            status = resume(arrays)

    return go_on


def _offset_in_bytes(view: View) -> int:
    return view.offset * np.dtype(view.dtype).itemsize


def _described(task: Task, actions: Sequence[Action]) -> str:
    arrays = task.arrays if isinstance(task, Group) else [task]
    ops = [getattr(getattr(x.op, "node", x.op), "op", x.op) for x in arrays]
    names = " ".join(getattr(op, "name", type(op).__name__) for op in ops)
    text = f"{names} -> {arrays[-1].dtype}{list(arrays[-1].shape)}"
    match actions:
        case [InPython()]:
            return f"in Python: {text}"
        case [Either(_, _, [KernelCall(), *_] as usual_way)]:
            text, actions = f"{text}, skipping zeros if they are many", usual_way
    parts = max((x.parts for x in actions if isinstance(x, KernelCall)), default=1)
    return f"{text}, on {parts} threads" if parts > 1 else text
