"""Writing a plan as a Python function that launches work on a GPU.

The host goes first, with its scalars, indices and `RandomStreams` draws. What the GPU needs of them
goes up in one block. The results come down in another, with a flag for indices out of range. Only
then are the updates launched, and the call returns without waiting for them.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinygraph.backends.base import Request, Step
from tinygraph.backends.cuda.device import Gpu, allocating, commit
from tinygraph.backends.cuda.kernels import Kernel
from tinygraph.backends.cuda.placement import HOST_OPS, elemwise, is_bookkeeping, put
from tinygraph.backends.host import cpu
from tinygraph.backends.script import Invocation, Script
from tinygraph.backends.source import Definition
from tinygraph.graph.interpret import perform
from tinygraph.ops.elemwise import Elemwise
from tinygraph.plan.arrays import OBJECT, Array, View
from tinygraph.plan.build import Builder
from tinygraph.plan.fuse import FusedMap, Group, Task, gather, map_key
from tinygraph.plan.instructions import (
    AddProduct,
    Advance,
    Assign,
    Call,
    Compute,
    MrgDraw,
    Part,
    Plan,
    Positions,
    Product,
    Put,
    Take,
    changed_operands,
    run,
)

THREADS_IN_A_BLOCK = 256
_UPLOAD = Group([], [], [])  # marks the place of the upload, whose contents are known last


class CudaScript(Script):
    """A step's source, in which each array lies either on the host or on the GPU."""

    def __init__(self, request: Request, xp: Gpu) -> None:
        super().__init__(request, xp)
        self.namespace.update(cpu=cpu, strided=xp.strided, commit=commit, perform=perform)
        self.host = _on_host(self.plan, [not isinstance(x, xp.ndarray) for x in request.values])
        self.sent: dict[Array, str] = {}  # the names of the GPU's copies of the host's arrays
        self.kernels: list[Any] = []
        self.has_flag = any(
            isinstance(array.op, Positions) and array not in self.host
            for array, _ in self.plan.walk()
        )

    def write(self) -> Step:
        if self.has_flag:
            self.setup.append("flag = xp.buffer((), 'int32', 'a flag')")
            self.body.append("flag.fill(0)")
        return super().write()._replace(fails_late=True)

    def finish(self, name: str, parameters: Sequence[str]) -> Definition:
        sent = {copy: self.name_of(x) for x, copy in self.sent.items() if not x.view.is_known}
        upload = f"[{', '.join(sent)}] = xp.upload({', '.join(sent.values())})"
        place = self.body.index("<upload>")
        self.body[place : place + 1] = [upload] if sent else []
        for kernel in self.kernels:
            kernel.compile()  # now, so that it cannot fail between two updates
        return super().finish(name, parameters)

    # Order

    def stages(self) -> tuple[Sequence[Task], Sequence[Task]]:
        plan = self.plan
        returned = {view.base for view in [*plan.outputs, *plan.replacements.values()]}
        needed_early = returned | self.host

        def can_wait(array: Array) -> bool:
            """Maps that only feed the updates join the kernels of those."""
            is_map = isinstance(array.op, Elemwise) and map_key(array) is not None
            return array in plan.writes or (is_map and array not in needed_early)

        early, late = plan.split(lambda array: not can_wait(array))
        first = [array for array in early if array in self.host]
        others = [array for array in early if array not in self.host]
        return [*first, _UPLOAD, *gather(others, plan)], gather(late, plan)

    def arrange(self, plan: Plan) -> Sequence[Task]:
        return gather(plan.instructions, plan)

    # Places

    def is_outside_scratch(self, array: Array) -> bool:
        return array in self.host

    def in_scratch(self, array: Array, offset: int) -> str:
        return f"xp.ndarray({array.shape}, '{array.dtype}', scratch.data + {offset})"

    def new_array(self, array: Array) -> str:
        if array in self.host:
            return super().new_array(array)
        what = self.bind(array.name or "a result", "label")
        return f"xp.buffer({array.shape}, '{array.dtype}', {what})"

    def is_on_host(self, view: View) -> bool:
        return view.is_known or self.layout.owner(view.base) in self.host

    def on_gpu(self, view: View) -> str:
        """As `ref`, but of the GPU's copy if the array is on the host."""
        if not self.is_on_host(view) or view.dtype == OBJECT:
            return self.ref(view)
        owner = self.layout.owner(view.base)
        if owner not in self.sent:
            self.sent[owner] = name = self.name(owner.name or "sent")
            if view.is_known:
                with allocating(owner.name or "a constant", owner.shape, owner.dtype):
                    self.namespace[name] = self.xp.asarray(owner.op.data, order="C")
                self.lasting.add(name)
        return self.seen(view, self.sent[owner], owner.shape)

    stack = on_gpu

    def new_value(self, view: View) -> str:
        return self.handed_out(view) if view.dtype == OBJECT else self.on_gpu(view)

    def write_results(self) -> None:
        super().write_results()
        if self.request.for_user:
            flag = "flag" if self.has_flag else None
            self.body.append(f"results = xp.hand_over(results, {flag})")
        elif self.has_flag:
            with self.block("if flag:"):
                self.body.append("raise IndexError('an index is out of bounds')")

    # Instructions

    def write_task(self, task: Any) -> None:
        if task is _UPLOAD:
            self.body.append("<upload>")
            return
        if task in self.host and not isinstance(task.op, Part):
            for array in task.op.results if isinstance(task.op, Call) else [task]:
                if array.dtype != OBJECT and array not in self.layout.fresh:
                    self.body.append(f"{self.name_of(array)} = {self.new_array(array)}")
        super().write_task(task)

    def write_call(self, array: Array) -> None:
        node = array.op.node
        data = 0 if isinstance(node.op, HOST_OPS) else node.op.data_inputs
        operands = [*map(self.on_gpu, array.operands[:data])]
        operands += map(self.ref, array.operands[len(operands) :])
        call = f"perform({self.bind(node, type(node.op).__name__)}, xp, {', '.join(operands)})"
        if array not in self.host:
            call = f"xp.upload(*{call})" if len(array.op.results) > 1 else f"xp.upload({call})[0]"
        self.keep_results(array, call)

    def invocations(self, task: Any) -> list[Invocation]:
        if task in self.host:
            function = self.bind(partial(run, task), getattr(task.op, "name", "on_host"))
            return [[function, "cpu", *map(self.ref, [task.view, *task.operands])]]
        if isinstance(task, Group):
            kernel = self.new_kernel()
            return [self.launch(kernel, kernel.fused_map(task), FusedMap(task).stores[0].size)]
        if not task.size:
            return []
        kind = Elemwise if isinstance(task.op, Elemwise) else type(task.op)
        return [_CALLS.get(kind, _plainly)(self, task)]

    def new_kernel(self) -> Kernel:
        return Kernel(self.is_on_host, self.ref, self.on_gpu)

    def launch(self, kernel: Kernel, text: str, threads: int) -> Invocation:
        compiled = self.xp.kernel(text)
        name = self.bind(compiled, "kernel")
        if compiled not in self.kernels:
            self.kernels.append(compiled)
            self.setup += [f"# {line}" for line in [f"{name} is:", *text.splitlines()]]
        blocks = -(-threads // THREADS_IN_A_BLOCK)
        return [
            name,
            (blocks,),
            (THREADS_IN_A_BLOCK,),
            f"({threads}, {', '.join(kernel.arguments)})",
        ]


def _on_host(plan: Plan, arguments_on_host: Sequence[bool]) -> set[Array]:
    """The arrays that the host has or computes: draws, and bookkeeping that needs nothing else."""
    host = {x for x, is_on_host in zip(plan.arguments, arguments_on_host) if is_on_host}
    changed = {array.inputs[i] for array in plan.instructions for i in changed_operands(array)}
    changed.update(plan.writes)
    for array in plan.instructions:
        if isinstance(array.op, Call):
            suits = isinstance(array.op.node.op, HOST_OPS) and changed.isdisjoint(array.op.results)
        elif isinstance(array.op, Elemwise | Positions):
            views = [array.view, *array.operands]
            suits = all(is_bookkeeping(view.squeezed().ndim, view.dtype) for view in views)
        else:
            suits = isinstance(array.op, Advance | Part)
        if (
            suits
            and array not in changed
            and all(x.is_known or x.base in host for x in array.operands)
        ):
            host.add(array)
            host.update(array.op.results if isinstance(array.op, Call) else ())
    return host


def _plainly(script: CudaScript, array: Array) -> Invocation:
    count = array.op.op.data_inputs if isinstance(array.op, Compute) else None  # the rest are sizes
    operands = [*map(script.on_gpu, array.operands[:count])]
    operands += map(script.ref, array.operands[len(operands) :])
    function = script.bind(array.op, type(array.op).__name__) + ".run"
    return [function, "xp", script.ref(array.view), *operands]


def _fill(op: Elemwise, xp: Gpu, out: Any, *operands: Any) -> None:
    with allocating(f"a result of {op}", out.shape, out.dtype):
        out[...] = elemwise(op, xp, *operands)


def _map_without_kernel(script: CudaScript, array: Array) -> Invocation:
    function = script.bind(partial(_fill, array.op), array.op.name)
    return [function, "xp", *map(script.on_gpu, [array.view, *array.operands])]


def _assign_without_kernel(script: CudaScript, array: Array) -> Invocation:
    part, y = script.ref(array.op.part(array)), script.on_gpu(array.operands[1])
    if array.op.mode == "inc":
        return ["xp.add", part, y, part]
    return [script.bind(operator.setitem, "put"), part, "...", y]


def _product(script: CudaScript, array: Array) -> Invocation:
    alpha: Any = 1
    beta: Any = 0
    if isinstance(array.op, AddProduct):
        alpha, beta = script.ref(array.operands[1]), 1
        if not script.is_on_host(array.operands[1]):  # CuPy would upload a Python beta each time
            beta = script.on_gpu(Builder().known(np.ones((), array.dtype)))
    matrices = map(script.on_gpu, [*array.operands[-2:], array.view])
    return [script.bind(script.xp.cublas.gemm, "gemm"), "'N'", "'N'", *matrices, alpha, beta]


def _positions(script: CudaScript, array: Array) -> Invocation:
    kernel = script.new_kernel()
    return script.launch(kernel, kernel.positions(array, "flag"), array.size)


def _take(script: CudaScript, array: Array) -> Invocation:
    x, positions, *more = array.operands
    if more or not x.is_contiguous:
        return _plainly(script, array)
    return [f"{script.on_gpu(x)}.take", script.on_gpu(positions), 0, script.ref(array.view)]


def _put(script: CudaScript, array: Array) -> Invocation:
    operands = map(script.on_gpu, [array.op.part(array), *array.operands[1:]])
    return [script.bind(put, "put"), repr(array.op.mode), "xp", *operands]


def _mrg_draw(script: CudaScript, array: Array) -> Invocation:
    kernel = script.new_kernel()
    return script.launch(kernel, kernel.mrg_draw(array), array.operands[0].shape[1])


def _draw_and_upload(op: Advance, xp: Gpu, out: Any, *operands: Any) -> None:
    out[...] = xp.asarray(op.draw.advance(*xp.download(*operands)))


def _advance(script: CudaScript, array: Array) -> Invocation:
    """For a draw within a loop, or one whose parameters the GPU has computed."""
    function = script.bind(partial(_draw_and_upload, array.op), array.op.draw)
    return [function, "xp", *map(script.ref, [array.view, *array.operands])]


_CALLS: dict[type, Callable[[CudaScript, Array], Invocation]] = {
    Elemwise: _map_without_kernel,
    Assign: _assign_without_kernel,
    Product: _product,
    AddProduct: _product,
    Positions: _positions,
    Take: _take,
    Put: _put,
    MrgDraw: _mrg_draw,
    Advance: _advance,
}
