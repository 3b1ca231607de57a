"""Which instructions share a kernel.

A launch costs a microsecond or two however little it does, so a kernel takes on all that it can:

    wide stages    large ones that do not depend on each other. Every block has a share in each
    a chain        small ones, which one more block runs in order, with a barrier after each

A loop is one kernel if its body is a chain in which the rows of the batch never meet. Each block
then takes its own rows through all the iterations.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from tinygraph.backends.cuda.elements import Elements, is_map, is_source, may_follow, shape_key
from tinygraph.backends.cuda.expanding import LONGEST_FOLD, Trial
from tinygraph.backends.cuda.kernels import MOST_THREADS, Text
from tinygraph.backends.cuda.memory import Memory
from tinygraph.backends.cuda.stages import THREADS_OF_A_GPU, Stage, Team, kind_of_stage
from tinygraph.backends.cuda.sums import sums_of
from tinygraph.plan.arrays import Array
from tinygraph.plan.fuse import Group, Task, gather
from tinygraph.plan.instructions import (
    AddProduct,
    Blank,
    Compute,
    Control,
    Fold,
    Part,
    Plan,
    Positions,
    Product,
    Repeat,
    results_of,
)

FEW_VECTORS = 32
SMALL_PRODUCT, LARGEST_OWN_PRODUCT = 2**21, 2**25  # multiplications
# For one stage: about what one block does in the time of a launch.
MOST_ELEMENTS_IN_A_CHAIN, MOST_WORK_IN_A_CHAIN = 2**12, 2**14
MOST_WORK_IN_A_ROW = 2**17  # for an iteration of one block's loop
MOST_ARRAYS = 140  # that a kernel names. Each may take 28 of the 4096 bytes of its parameters
LARGEST_HURRIED = 2**24  # bytes. A larger result is not computed before its turn, to save memory
USUAL_THREADS, MOST_BLOCKS = 256, 2**13


def is_for_cublas(array: Array) -> bool:
    """A product with a few vectors is bound by launches or by memory, and is ours. Others are not."""
    if not isinstance(array.op, Product | AddProduct):
        return False
    terms = array.operands[-1].shape[0]
    if terms > LONGEST_FOLD:
        return True
    thinnest = min(*array.shape, terms)
    if thinnest <= 2:  # it is one pass over a matrix
        return False
    return array.size * terms > (LARGEST_OWN_PRODUCT if thinnest <= FEW_VECTORS else SMALL_PRODUCT)


def can_be_a_stage(array: Array) -> bool:
    """Whether there is a kernel for it. Outside a loop that is one kernel, cuBLAS may do better."""
    if is_idle(array):
        return False
    match array.op:
        case Compute() if sums := sums_of(array):  # large batched products are for cuBLAS, too
            return array.size * sums[0].terms <= SMALL_PRODUCT
        case Fold("argmax") if array.size < FEW_VECTORS:  # CuPy spreads a long one over the GPU
            return is_source(array) and array.operands[0].size <= MOST_WORK_IN_A_ROW * array.size
    return is_map(array) or is_source(array) or kind_of_stage(array) is not None


def is_a_stage(array: Array) -> bool:
    return can_be_a_stage(array) and not is_for_cublas(array)


def is_idle(task: Task) -> bool:
    """Whether there is nothing to do for it."""
    if isinstance(task, Group):
        return False
    return isinstance(task.op, Part | Blank) or (not task.size and is_map(task))


def sets_the_flag(array: Array) -> bool:
    return isinstance(array.op, Positions | Trial)


def is_smooth(array: Array) -> bool:
    """Whether the host only has to launch it: it needs no wait and no memory, and cannot fail."""
    if isinstance(array.op, Repeat) and not array.op.until:
        return all(map(is_smooth, array.op.plans[0].instructions))
    return is_idle(array) or (can_be_a_stage(array) and not sets_the_flag(array))


@dataclass(eq=False)
class Kernel(Group):
    """To the layout it is one task, so no two of its arrays take turns in the same memory."""

    chain: list[Stage]
    wide: list[Stage]
    rows: int = 0  # in the body of a loop that is one kernel: how many never meet

    @classmethod
    def of(cls, chain: list[Stage], wide: list[Stage], rows: int = 0) -> "Kernel":
        tasks = [stage.task for stage in chain + wide]
        arrays = [array for task in tasks for array in _arrays(task)]
        operands = [view for task in tasks for view in task.operands]
        results = [array for task in tasks for array in _results(task)]
        return cls(arrays, operands, results, chain, wide, rows)

    def write(self, memory: Memory, loop: Array | None = None) -> tuple[Text, int, int]:
        """Its text, and how many blocks of how many threads run it. `loop` is for a loop's body."""
        views = [*self.operands, *(array.view for array in self.arrays)]
        longest = max(max(view.size, memory.place(view).root.size) for view in views)
        text = Text(memory, max(longest, loop.op_as(Repeat).count if loop else 0), loop)
        if any(map(sums_of, self.arrays)):
            text.add(f"__shared__ long long totals[{MOST_THREADS}];")
        if loop:
            return text, *self._write_loop(text, loop.op_as(Repeat).count)

        threads = _threads_for(max((stage.work for stage in self.chain), default=1))
        threads = max(threads, USUAL_THREADS) if self.wide else threads
        if self.chain:
            with text.block("if (blockIdx.x == 0)"):
                self._write_chain(text, Team("0", "1", threads, threads))
                text.add("return;")
        others = "(blockIdx.x - 1)", "(gridDim.x - 1)"
        block, blocks = others if self.chain else ("blockIdx.x", "gridDim.x")
        team = Team(block, blocks, threads, THREADS_OF_A_GPU)
        for stage in self.wide:
            with text.stage():
                stage.write(text, team)
        busy = max((stage.threads(team) for stage in self.wide), default=0)
        return text, min(math.ceil(busy / threads), MOST_BLOCKS) + bool(self.chain), threads

    def _write_chain(self, text: Text, team: Team) -> None:
        for stage in self.chain:
            with text.stage():
                stage.write(text, team)
            text.add("__syncthreads();")

    def _write_loop(self, text: Text, count: int) -> tuple[int, int]:
        work_in_a_row = max(1, max(stage.work for stage in self.chain) // self.rows)
        own_rows = min(math.ceil(USUAL_THREADS / work_in_a_row), self.rows)
        threads = _threads_for(work_in_a_row * own_rows)
        own, rows = text.number(own_rows), text.number(self.rows)
        text.add(f"const Index top = (Index)blockIdx.x * {own}, bottom = min(top + {own}, {rows});")
        with text.block(f"for (Index t = 0; t < {text.number(count)}; t++)"):
            self._write_chain(text, Team("0", "1", threads, threads, self.rows, own_rows))
        return math.ceil(self.rows / own_rows), threads


def _threads_for(work: int) -> int:
    """The size of a block: the smallest in which a thread has at most two numbers to read."""
    return next((count for count in (32, USUAL_THREADS) if work <= 2 * count), MOST_THREADS)


def _arrays(task: Task) -> list[Array]:
    return task.arrays if isinstance(task, Group) else [task]


def _results(task: Task) -> list[Array]:
    return task.results if isinstance(task, Group) else results_of(task)


def _arrays_named(task: Task) -> int:
    return len(task.operands) + len(_results(task))


def _key(is_ours: Callable[[Array], bool], array: Array) -> Hashable:
    return shape_key(array) if is_ours(array) and not kind_of_stage(array) else None


def _as_stages(
    arrays: Sequence[Array], plan: Plan, is_ours: Callable[[Array], bool]
) -> dict[Task, Stage | None]:
    """The tasks in an order that works, each with its stage if it is one."""
    stages: dict[Task, Stage | None] = {}
    for task in gather(arrays, plan, partial(_key, is_ours), may_follow):
        if isinstance(task, Group):
            stages[task] = Elements(task)
        else:
            kind = kind_of_stage(task)
            stages[task] = kind(task) if kind else None
    return stages


def schedule(arrays: Sequence[Array], plan: Plan) -> list[Task]:
    """Kernels, and the instructions that are in none. Kernels go first, so few graphs hold them."""
    stages = _as_stages(arrays, plan, is_a_stage)
    task_of = {array: task for task in stages for array in _arrays(task)}
    needs = {}
    for task in stages:
        earlier = [view.base for view in task.operands]
        earlier += [x for array in _arrays(task) for x in plan.after.get(array, [])]
        needs[task] = {task_of[x] for x in earlier if x in task_of} - {task}

    scheduled: list[Task] = []
    while stages:
        ready = [task for task in _in_sight(stages) if not any(x in stages for x in needs[task])]
        if tasks := list(filter(is_idle, ready)):
            scheduled += tasks
        elif kernel := _next_kernel(stages, needs):
            scheduled.append(kernel)
            tasks = [stage.task for stage in kernel.chain + kernel.wide]
        else:
            tasks = ready
            scheduled += tasks
        for task in tasks:
            del stages[task]
    return scheduled


def _in_sight(stages: dict[Task, Stage | None]) -> list[Task]:
    """The task whose turn it is, and those of the next ones that may be run early."""
    first, *following = (task for task, _ in zip(stages, range(MOST_ARRAYS)))
    return [first, *(x for x in following if sum(y.nbytes for y in _results(x)) <= LARGEST_HURRIED)]


def _next_kernel(stages: dict[Task, Stage | None], needs: dict[Task, set[Task]]) -> Kernel | None:
    chain: list[Stage] = []
    wide: list[Stage] = []
    chained: set[Task] = set()
    named = 0
    for task in _in_sight(stages):
        stage, awaited = stages[task], {x for x in needs[task] if x in stages}
        if stage is None or (named and named + _arrays_named(task) > MOST_ARRAYS):
            continue
        is_small = stage.count <= MOST_ELEMENTS_IN_A_CHAIN and stage.work <= MOST_WORK_IN_A_CHAIN
        if is_small and awaited <= chained:
            chain.append(stage)
            chained.add(task)
        elif not awaited:
            wide.append(stage)
        else:
            continue
        named += _arrays_named(task)
    return Kernel.of(chain, wide) if chain or wide else None


class Bodies:
    """`arrange` gives the tasks of any plan within this one."""

    def __init__(self, plan: Plan) -> None:
        controls = [array.op for array, _ in plan.walk() if isinstance(array.op, Control)]
        self.of_plain_loops = {
            id(op.plans[0]) for op in controls if isinstance(op, Repeat) and not op.until
        }

    def arrange(self, plan: Plan) -> list[Task]:
        idle = [array for array in plan.instructions if is_idle(array)]
        if id(plan) in self.of_plain_loops and (kernel := _as_one_kernel(plan)):
            return [*idle, kernel]
        return schedule(plan.instructions, plan)


def _as_one_kernel(body: Plan) -> Kernel | None:
    """With as many rows as never meet. None if one block would take too long over its row."""
    if not all(can_be_a_stage(array) or is_idle(array) for array in body.instructions):
        return None
    chain = list(filter(None, _as_stages(body.instructions, body, can_be_a_stage).values()))
    work = sum(stage.work for stage in chain)
    if not chain or sum(_arrays_named(stage.task) for stage in chain) > MOST_ARRAYS:
        return None
    if work > LARGEST_OWN_PRODUCT and any(map(is_for_cublas, body.instructions)):
        return None
    changing = {*body.instructions, *body.writes.values()}
    lengths = {stage.shape[0] for stage in chain if isinstance(stage, Elements) and stage.shape}
    for rows in sorted(lengths | {1}, reverse=True):
        are_apart = all(stage.keeps_to_its_rows(rows, changing) for stage in chain)
        if are_apart and work // rows <= MOST_WORK_IN_A_ROW:
            return Kernel.of(chain, [], rows)
    return None
