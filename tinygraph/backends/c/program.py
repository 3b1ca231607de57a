"""Writing a plan as the list of numbers that machine.c walks.

The machine has a *frame*, whose cells hold addresses and loop counters. An operand is a cell and an
offset from the address in it. For an instruction with no C form the machine returns to Python,
which makes a *host call* and lets it resume.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygraph.backends.c.calls import KernelCall, LoopCounter, Prebuilt, Room
from tinygraph.backends.c.choosing import Choices
from tinygraph.backends.host import cpu
from tinygraph.plan.arrays import OBJECT, Array, View
from tinygraph.plan.fuse import Group, Task
from tinygraph.plan.instructions import Call, Duplicate, If, Plan, Repeat, results_of, run
from tinygraph.plan.scratch import Layout

# As in machine.c
STOP, CALL, HOST, POINT, RESET, NEXT, JUMP, JUMP_IF = range(8)
BAD_INDEX, PAUSED = -1, -2
FIRST_ARRAY = 3  # the cell for the first of a call's arrays, which is the frame itself
SCRATCH = FIRST_ARRAY + 1

# From a call's arrays and its generators, to what a view sees.
Reader = Callable[[tuple, dict[Array, Any]], Any]


class Place(NamedTuple):
    """An address: the one in a cell of the frame, plus an offset."""

    cell: int
    offset: int  # in bytes
    root: int  # the cell of the array in whose memory it lies


class MachineProgram:
    """The code for one plan, with the host calls and the constants that it needs."""

    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan, self.choices = plan, Choices(plan, threads)
        early, late = self.choices.stages()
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
        self._write_tasks(early)
        if plan.replacements:  # then the writes are a part of a commit in Python
            self.code.append(STOP)
        self._write_tasks(late)
        self.code.append(STOP)
        rooms = {name: self.layout.reserve(size) for name, size in self.room_sizes.items()}
        self.code = [rooms[x.name] if isinstance(x, Room) else x for x in self.code]

    @property
    def kernels(self) -> list[str | Prebuilt]:
        return list(dict.fromkeys(x for x in self.code if isinstance(x, str | Prebuilt)))

    def frame(self, addresses: Mapping[Any, int]) -> np.ndarray:
        """The cells and then the code, given the address of each kernel."""
        cells = [0] * self.cell_count
        cells[1:3] = self.cell_count, 2 + len(self.arrays)
        code = [addresses[x] if isinstance(x, str | Prebuilt) else x for x in self.code]
        return np.array(cells + code, "int64")

    def _new_cell(self) -> int:
        self.cell_count += 1
        return self.cell_count - 1

    def _place(self, view: View) -> Place:
        offset = view.offset * np.dtype(view.dtype).itemsize
        if view.is_known:
            self.constants.append(view.base.op.data)
            return Place(self.zero, view.base.op.data.ctypes.data + offset, self.zero)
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
            elif isinstance(task, Array) and task in self.choices.on_host:
                self.host_calls.append(self._host_call(task))
                self.code += [HOST, len(self.host_calls)]
                self._note(f"in Python: {_described(task)}")
            elif calls := self.choices.calls(task):
                for call in calls:
                    self._write_call(call)
                threads = f", on {calls[0].parts} threads" if calls[0].parts > 1 else ""
                self._note(_described(task) + threads)

    def _write_call(self, call: KernelCall) -> None:
        self.code += [CALL, call.kernel, call.parts, call.extent]
        self.code += [len(call.pointers), len(call.numbers)]
        for pointer in call.pointers:
            if isinstance(pointer, LoopCounter):
                self.code += [FIRST_ARRAY, 8 * self.counters[-1]]
            elif isinstance(pointer, Room) and pointer.lasts:
                self.code += [SCRATCH, self.layout.reserve(pointer.size)]
            elif isinstance(pointer, Room):
                name = pointer.name
                self.room_sizes[name] = max(self.room_sizes.get(name, 0), pointer.size)
                self.code += [SCRATCH, pointer]
            else:
                self.code += self._place(pointer)[:2]
        self.code += call.numbers

    def _write_loop(self, loop: Array) -> None:
        self._note(f"repeat {loop.op.count} times:")
        counter = self._new_cell()
        self.counters.append(counter)
        self.code += [RESET, counter]
        top = len(self.code)
        for array in self.layout.rows_of(loop):
            row, cell = self.layout.rows[array], self._new_cell()
            stack, stride = self._place(row.stack), row.stack.strides[0]
            self.places[array] = Place(cell, 0, stack.root)
            self.code += [POINT, cell, stack.cell, stack.offset, counter, row.first, row.step]
            self.code += [row.stack.shape[0], stride * np.dtype(array.dtype).itemsize]
        self._write_tasks(*self.layout.inner_tasks[loop])
        exits = [self._jump_if(state.view, True) for state in loop.op.until]
        self.code += [NEXT, counter, loop.op.count, top]
        self.counters.pop()
        for target in exits:
            self.code[target] = len(self.code)

    def _write_branch(self, branch: Array) -> None:
        first, second = self.layout.inner_tasks[branch]
        self._note("if:")
        to_second = self._jump_if(branch.operands[-1], False)
        self._write_tasks(first)
        self.code += [JUMP, None]
        self.code[to_second], to_end = len(self.code), len(self.code) - 1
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
        return array.op.data if array.view.is_known else None

    def _host_call(self, array: Array) -> Callable[[tuple, dict], None]:
        op, readers = array.op, [self._reader(view) for view in array.operands]
        results = [(self.layout.owner(x), self._reader(x.view)) for x in results_of(array)]

        def call(arrays: tuple, objects: dict) -> None:
            operands = [read(arrays, objects) for read in readers]
            if isinstance(op, Duplicate):
                objects[results[0][0]] = copy.deepcopy(*operands)
            elif isinstance(op, Call):
                values = op.node.op.perform(cpu, *operands)
                for (owner, read), value in zip(results, values if len(results) > 1 else [values]):
                    if owner.dtype == OBJECT:
                        objects[owner] = value
                    else:
                        read(arrays, objects)[...] = value
            else:
                run(array, cpu, results[0][1](arrays, objects), *operands)

        return call


def continuing(
    resume: Callable[[tuple], int], host_calls: Sequence[Callable[[tuple, dict], None]]
) -> Callable[[int, tuple, dict], None]:
    """A function that sees a call to its end, after the machine has returned with a status."""

    def go_on(status: int, arrays: tuple, objects: dict) -> None:
        while status:
            if status == BAD_INDEX:
                raise IndexError("an index is out of bounds")
            if status != PAUSED:
                host_calls[status - 1](arrays, objects)
            status = resume(arrays)

    return go_on


def _described(task: Task) -> str:
    arrays = task.arrays if isinstance(task, Group) else [task]
    ops = [getattr(getattr(x.op, "node", x.op), "op", x.op) for x in arrays]
    names = " ".join(getattr(op, "name", type(op).__name__) for op in ops)
    return f"{names} -> {arrays[-1].dtype}{list(arrays[-1].shape)}"
