"""Where each array of a plan lies. Most lie in one block of scratch, and take turns in it.

The others are the arguments, the results that a call hands out, and the rows that a loop's body
sees of its sequences and stacks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tinygraph.plan.arrays import OBJECT, Array, View
from tinygraph.plan.fuse import Group, Task
from tinygraph.plan.instructions import Control, Plan, Repeat, changed_operands, results_of

ALIGNMENT = 64  # bytes: a cache line


class Row(NamedTuple):
    """In iteration t of `loop`, row `(first + t * direction) % len(stack)` of `stack`."""

    stack: View
    loop: Array
    first: int
    direction: int

    @property
    def wraps(self) -> bool:
        return self.stack.shape[0] < self.loop.op_as(Repeat).count


@dataclass
class Layout:
    """`tasks` are the plan's instructions in the order, and the groups, in which they will run.

    `arrange` gives the same for an inner plan. Arrays for which `is_elsewhere` holds get no scratch.
    """

    plan: Plan
    tasks: Sequence[Task]
    arrange: Callable[[Plan], Sequence[Task]]
    is_elsewhere: Callable[[Array], bool] = lambda array: False

    def __post_init__(self) -> None:
        self.size = 0  # of the scratch, in bytes
        self.offsets: dict[Array, int] = {}
        self.rows: dict[Array, Row] = {}
        self.inner_tasks: dict[Array, list[Sequence[Task]]] = {}  # for each loop or branch
        self._owners: dict[Array, Array] = {}
        self._free: list[tuple[int, int]] = []  # the gaps in the scratch, in order
        returned = [*self.plan.outputs, *self.plan.replacements.values()]
        self.fresh = [view.base for view in returned if view.dtype != OBJECT]  # made at each call
        self._placed = {*self.plan.arguments, *self.fresh}
        self._lay_out(self.plan, self.tasks)

    def owner(self, array: Array) -> Array:
        """The one array that stands for all that lie in the same memory as this one."""
        while array in self._owners:
            array = self._owners[array]
        return array

    def rows_of(self, loop: Array) -> list[Array]:
        """The arrays that move on with each iteration."""
        return [array for array, row in self.rows.items() if row.loop is loop]

    def reserve(self, size: int) -> int:
        """The offset of further room, which no array uses."""
        offset = self.size
        self.size += _aligned(size)
        return offset

    def _lay_out(self, plan: Plan, tasks: Sequence[Task]) -> None:
        self._find_owners(plan)
        last_use = {owner: task for task in tasks for owner in self._owners_touched(task)}
        allocated = set()
        for task in tasks:
            for owner in map(self.owner, _filled_by(task)):
                if self._needs_scratch(owner):
                    self._placed.add(owner)
                    self.offsets[owner] = self._allocate(owner.nbytes)
                    allocated.add(owner)
            if isinstance(task, Array) and isinstance(task.op, Control):
                self._lay_out_inner_plans(task)
            for owner in self._owners_touched(task):
                if last_use[owner] is task and owner in allocated:
                    allocated.remove(owner)
                    self._release(self.offsets[owner], owner.nbytes)

    def _needs_scratch(self, owner: Array) -> bool:
        return owner not in self._placed and owner.dtype != OBJECT and not self.is_elsewhere(owner)

    def _owners_touched(self, task: Task) -> Iterator[Array]:
        return map(self.owner, [*(view.base for view in task.operands), *_filled_by(task)])

    def _find_owners(self, plan: Plan) -> None:
        for array in reversed(plan.instructions):
            if array in plan.writes:
                self._owners[array] = plan.writes[array]
                continue
            for position, result in zip(changed_operands(array), results_of(array)):
                self._owners[array.inputs[position]] = self.owner(result)

    def _lay_out_inner_plans(self, array: Array) -> None:
        op = array.op_as(Control)
        self.inner_tasks[array] = []
        for plan in op.plans:
            outputs = [view.base for view in plan.outputs]
            if isinstance(op, Repeat):
                count = op.sequence_count
                stacks = [*array.operands[:count], *(x.view for x in op.results[op.state_count :])]
                for row, stack in zip([*plan.arguments[:count], *outputs], stacks):
                    self._place_row(row, stack, array)
                self._owners.update(zip(plan.arguments[count:], array.inputs[count:]))
            else:
                self._owners.update(zip(plan.arguments, array.inputs))
                self._owners.update(zip(outputs, op.results))
            self.inner_tasks[array].append(self.arrange(plan))
            self._lay_out(plan, self.inner_tasks[array][-1])

    def _place_row(self, row: Array, stack: View, loop: Array) -> None:
        op = loop.op_as(Repeat)
        # The stack may hold the row's elements under another shape.
        shape, strides = (stack.shape[0], *row.shape), (stack.strides[0], *row.view.strides)
        stack = stack._replace(shape=shape, strides=strides)
        # A short stack is filled round and round, starting so that the last row comes last.
        if op.backwards:
            first, direction = op.count - 1, -1
        else:
            first, direction = -op.count % stack.shape[0], 1
        self.rows[row] = Row(stack, loop, first, direction)
        self._placed.add(row)

    def _allocate(self, size: int) -> int:
        """The offset of the first gap that is large enough, or that can grow at the end."""
        size = _aligned(size)
        for place, (start, stop) in enumerate(self._free):
            if stop - start >= size or stop == self.size:
                del self._free[place]
                if start + size < stop:
                    self._free.insert(place, (start + size, stop))
                self.size = max(self.size, start + size)
                return start
        return self.reserve(size)

    def _release(self, start: int, size: int) -> None:
        """Make a gap, which joins those on either side of it."""
        stop, apart = start + _aligned(size), []
        for gap in self._free:
            if gap[1] == start or gap[0] == stop:
                start, stop = min(start, gap[0]), max(stop, gap[1])
            else:
                apart.append(gap)
        self._free = sorted([*apart, (start, stop)])


def _filled_by(task: Task) -> list[Array]:
    return task.results if isinstance(task, Group) else results_of(task)


def _aligned(size: int) -> int:
    return max(1, -(-size // ALIGNMENT)) * ALIGNMENT
