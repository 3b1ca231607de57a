"""What the host asks of the GPU, as a list of actions, and recording those as CUDA graphs.

Kernels and copies can be recorded, and a loop of them is written out. CuPy lets neither cuBLAS nor
its own functions be, and a condition needs the host. So each of those stands between two graphs.
"""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tinygraph.backends.cuda.device import Gpu, allocating
from tinygraph.backends.cuda.memory import Frame, Memory
from tinygraph.backends.cuda.placement import HOST_OPS, elemwise, put
from tinygraph.backends.cuda.scheduling import Kernel, is_for_cublas, is_idle
from tinygraph.backends.host import cpu
from tinygraph.graph.interpret import perform
from tinygraph.ops.elemwise import Elemwise
from tinygraph.plan.arrays import Array
from tinygraph.plan.fuse import Task
from tinygraph.plan.instructions import (
    AddProduct,
    Advance,
    Assign,
    Call,
    Compute,
    Duplicate,
    Fold,
    If,
    InPlace,
    Put,
    Repeat,
    run,
)

LONGEST_RECORDED_LOOP = 4096  # launches


@dataclass(eq=False)
class Action:
    """Something to do in each call."""

    run: Callable[[Frame], Any]
    lines: Sequence[str] = ()  # that describe it
    nodes: int | None = None  # how many it adds to a graph; None if it cannot be recorded
    only_launches: bool = False  # whether it neither waits for the GPU nor handles an object


def run_all(actions: Sequence[Action], frame: Frame) -> None:
    for action in actions:
        action.run(frame)


def recorded(actions: Sequence[Action], frame: Frame) -> list[Action]:
    """The same, with one graph for each run of actions that can be recorded. Nothing is run."""
    result: list[Action] = []
    for can_be, some in itertools.groupby(actions, lambda action: action.nodes is not None):
        if can_be:
            graph = frame.memory.xp.record(partial(run_all, list(some), frame))
            result.append(Action(partial(_replay, graph), nodes=1))
        else:
            result += some
    return result


def _replay(graph: Any, frame: Frame) -> None:
    graph.launch()


def actions_for(tasks: Sequence[Task], memory: Memory) -> list[Action]:
    return [_action(task, memory) for task in tasks if not is_idle(task)]


def _action(task: Any, memory: Memory) -> Action:
    if isinstance(task, Kernel):
        return _launch(task, memory)
    if isinstance(task.op, Repeat):
        return _loop(task, memory)
    if isinstance(task.op, If):
        return _branch(task, memory)
    if is_for_cublas(task):
        return _product(task, memory)
    return Action(partial(_without_kernel, task), [f"{task} without a kernel of ours"])


def _launch(kernel: Kernel, memory: Memory, loop: Array | None = None) -> Action:
    text, blocks, threads = kernel.write(memory, loop)
    compiled, suppliers = memory.xp.kernel(str(text)), text.suppliers

    def launch(frame: Frame) -> None:
        compiled((blocks,), (threads,), tuple(supply(frame) for supply in suppliers))

    lines = [f"{blocks} blocks of {threads} threads run:", *_indented(str(text).splitlines())]
    return Action(launch, lines, nodes=1, only_launches=True)


def _product(array: Array, memory: Memory) -> Action:
    xp, (a, b) = memory.xp, array.operands[-2:]
    xp.start_cublas()
    for view in a, b:
        if view.is_known:
            memory.constant(view.base)
    factor = array.operands[1] if isinstance(array.op, AddProduct) else None
    one = xp.copied_up(np.ones((), array.dtype), "a constant") if factor else None

    def multiply(frame: Frame) -> None:
        alpha: Any = 1
        beta: Any = 0
        if factor:
            alpha = frame.value(factor)
            beta = 1 if isinstance(alpha, np.ndarray) else one  # cuBLAS wants both on one side
        out = frame.on_gpu(array.view)
        xp.cublas.gemm("N", "N", frame.on_gpu(a), frame.on_gpu(b), out, alpha, beta)

    return Action(multiply, [f"{array} by cuBLAS"], only_launches=True)


def _loop(loop: Array, memory: Memory) -> Action:
    op, (tasks,) = loop.op_as(Repeat), memory.layout.inner_tasks[loop]
    if tasks and isinstance(tasks[-1], Kernel) and tasks[-1].rows:
        return _launch(tasks[-1], memory, loop)
    body = actions_for(tasks, memory)

    def repeat(frame: Frame) -> None:
        for frame.iterations[loop] in range(op.count):
            run_all(body, frame)
            if any(frame.value(state.view) for state in op.until):
                break

    nodes = [action.nodes for action in body]
    launches = op.count * sum(filter(None, nodes))
    can_be_recorded = not op.until and None not in nodes and launches <= LONGEST_RECORDED_LOOP
    only_launches = not op.until and all(action.only_launches for action in body)
    lines = [f"{op.count} times:", *_indented(described(body))]
    return Action(repeat, lines, launches if can_be_recorded else None, only_launches)


def _branch(branch: Array, memory: Memory) -> Action:
    first, second = (actions_for(tasks, memory) for tasks in memory.layout.inner_tasks[branch])

    def choose(frame: Frame) -> None:
        run_all(first if frame.value(branch.operands[-1]) else second, frame)

    return Action(
        choose, ["if:", *_indented(described(first)), "else:", *_indented(described(second))]
    )


def described(actions: Sequence[Action]) -> list[str]:
    return [line for action in actions for line in action.lines]


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def host_action(array: Array) -> Action:
    """For an instruction whose operands and results are all the host's."""
    known = {view: view.value for view in array.operands if view.is_known}

    def compute(frame: Frame) -> None:
        operands = [known[x] if x in known else frame.value(x) for x in array.operands]
        if isinstance(array.op, Advance):
            frame.held[array] = np.asarray(array.op.draw.advance(*operands), order="C")
        else:
            frame.held[array] = np.empty(array.shape, array.dtype)
            run(array, cpu, frame.held[array], *operands)

    function = partial(_call, array) if isinstance(array.op, Call) else compute
    return Action(function, [f"{array} on the host"])


def _call(array: Array, frame: Frame) -> None:
    op = array.op_as(Call)
    assert op.node.op is not None
    count = 0 if isinstance(op.node.op, HOST_OPS) else op.node.op.data_inputs
    results = perform(op.node, frame.memory.xp, *_operands(array, frame, count))
    for result, value in zip(op.results, results if len(op.results) > 1 else [results]):
        frame.keep(result, value)


def _operands(array: Array, frame: Frame, data_count: int | None) -> list[Any]:
    """The first ones are data, for the GPU. The others are sizes and indices."""
    data = [frame.on_gpu(view) for view in array.operands[:data_count]]
    return data + [frame.value(view) for view in array.operands[len(data) :]]


def _without_kernel(array: Array, frame: Frame) -> None:
    xp: Gpu = frame.memory.xp
    match array.op:
        case Call():
            _call(array, frame)
        case Duplicate():
            frame.keep(array, copy.deepcopy(frame.value(array.operands[0])))
        case Advance() as op:  # within a loop, or with parameters that the GPU has computed
            frame.keep(array, op.draw.advance(*xp.download(*_operands(array, frame, 0))))
        case _:
            with allocating(array.name or f"a result of {array.op}", array.shape, array.dtype):
                _by_cupy(array, frame, xp)


def _by_cupy(array: Array, frame: Frame, xp: Gpu) -> None:
    """No reduction is given an `out`, with which CuPy's min raises and its sum may be scrambled."""
    match array.op:
        case Elemwise() as op:
            frame.keep(array, elemwise(op, xp, *_operands(array, frame, None)))
        case Compute(op):
            frame.keep(array, op.perform(xp, *_operands(array, frame, op.data_inputs)))
        case Fold("argmax", (axis,)):
            frame.keep(array, frame.on_gpu(array.operands[0]).argmax(axis).reshape(array.shape))
        case Put(mode) as op:
            put(mode, xp, *map(frame.on_gpu, [op.part(array), *array.operands[1:]]))
        case Assign() as op:
            op.run(xp, frame.on_gpu(array.view), *_operands(array, frame, None))
        case _:  # an instruction says what it means in NumPy, which CuPy need not follow
            operands = xp.download(*_operands(array, frame, 0))
            out = np.empty(array.shape, array.dtype)
            if isinstance(array.op, InPlace):
                out[...] = operands[0].reshape(array.shape)
            run(array, cpu, out, *operands)
            frame.keep(array, out)
