"""One call of a step.

1. The host does its part: scalars, indices and `RandomStreams` draws. It fills the block.
2. One graph uploads the block, computes the results and whatever may fail, and downloads them.
3. A second graph does the rest, which is mostly the gradients and the updates. The call returns
   without waiting for it, so the host prepares the next call while the GPU is at work.

Where nothing can fail, the second graph is launched before the host waits for the first.
"""

import copy
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tinygraph.backends.base import Request, Step
from tinygraph.backends.cuda import actions
from tinygraph.backends.cuda.actions import Action, recorded, run_all
from tinygraph.backends.cuda.batches import Batch, check_flag, open_batch
from tinygraph.backends.cuda.device import Gpu, commit
from tinygraph.backends.cuda.expanding import expand
from tinygraph.backends.cuda.memory import Frame, Memory
from tinygraph.backends.cuda.placement import on_host
from tinygraph.backends.cuda.scheduling import Bodies, is_smooth, schedule, sets_the_flag
from tinygraph.plan.arrays import OBJECT, View
from tinygraph.plan.instructions import Part
from tinygraph.plan.scratch import Layout


class Preparation:
    """All that can be settled without a scratch. It compiles the kernels."""

    def __init__(self, request: Request, xp: Gpu) -> None:
        self.plan = plan = request.plan
        self.for_user, self.storages, self.xp = request.for_user, request.storages, xp
        given = {x for x, value in zip(plan.arguments, request.values) if not xp.holds(value)}
        expand(plan, on_host(plan, given))
        host = on_host(plan, given)
        hosts = [x for x in plan.instructions if x in host and not isinstance(x.op, Part)]
        self.on_host = [actions.host_action(array) for array in hosts]
        on_gpu = [array for array in plan.instructions if array not in host]

        handed_out = {view.base for view in [*plan.outputs, *plan.replacements.values()]}
        sooner, later = plan.split(
            lambda x: x not in plan.writes and (x in handed_out or not is_smooth(x))
        )
        early, late = (schedule([x for x in xs if x not in host], plan) for xs in (sooner, later))
        layout = Layout(plan, early + late, Bodies(plan).arrange, host.__contains__)
        results = [view.base for view in plan.outputs if self.for_user and view.dtype != OBJECT]
        self.memory = memory = Memory(layout, host, results, xp)
        self.early, self.late = (actions.actions_for(tasks, memory) for tasks in (early, late))

        self.has_flag = any(sets_the_flag(x) and x not in host for x, _ in plan.walk())
        self.has_download = self.has_flag or bool(memory.returned)
        self.may_fail = not all(map(is_smooth, on_gpu))
        # Whether the results must have arrived before the updates are launched.
        self.must_wait = self.has_flag or any(x in memory.fresh for x in results)
        # Whether `call_many` may do the host's part of the next call before it launches this one.
        self.can_be_put_off = (
            request.stands_alone
            and not (plan.replacements or memory.sent_alone or memory.fresh)
            and all(action.only_launches for action in self.early + self.late)
            and all(view.dtype != OBJECT for view in plan.outputs)
        )

    def step(self) -> Step:
        lines = [
            *actions.described(self.on_host),
            "upload the block",
            *actions.described(self.early),
            *["download the block"] * self.has_download,
            *actions.described(self.late),
        ]
        source = "".join(f"# {line}\n" for line in lines)
        return Step(partial(Replay, self), self.memory.layout.size, source, self.may_fail)


class Replay:
    """The step on one block of scratch, where all its addresses are fixed."""

    def __init__(self, step: Preparation, scratch: Any) -> None:
        self.step, self.scratch, self.xp = step, scratch, step.xp
        self.memory = memory = step.memory
        self.fixed: dict[View, Any] = {}
        self.address = scratch.data.ptr + memory.block

        # The host's copy of the block, and views of its parts.
        self.block = block = self.xp.pinned(memory.size)
        self.addresses = np.ndarray(len(memory.moving), "uint64", block)
        self.sent = {
            x: np.ndarray(x.shape, x.dtype, block, memory.in_block[x]) for x in memory.sent
        }
        self.returned = block[memory.flag :]
        self.flag = self.returned[:4].view("int32")

        # The host must leave its block alone, and keep it, until the GPU is past this event.
        self.transferred = self.xp.cuda.Event(disable_timing=True)
        weakref.finalize(self, _wait_for, self.transferred, block).atexit = False

        downloads = [Action(self._download, nodes=1)] if step.has_download else []
        early = [Action(self._upload, nodes=1), *step.early, *downloads]
        self.early = recorded(early, self._frame())
        self.late = recorded(step.late, self._frame())
        self.early_in_a_batch: list[Action] | None = None

    def _frame(self) -> Frame:
        return Frame(self.memory, self.scratch, self.fixed)

    def _upload(self, frame: Frame) -> None:
        self._copy_in(self.block.ctypes.data)

    def _download(self, frame: Frame) -> None:
        self._copy_out(self.returned.ctypes.data)

    def _copy_in(self, source: int) -> None:
        self.xp.copy_bytes(self.address, source, self.memory.upload_size)

    def _copy_out(self, target: int) -> None:
        self.xp.copy_bytes(target, self.address + self.memory.flag, len(self.returned))

    def __call__(self, *values: Any) -> list[Any]:
        step, frame = self.step, self._after_the_hosts_part(values)
        self.transferred.synchronize()
        self.addresses[:] = [frame.moving[x].data.ptr for x in self.memory.moving]
        for array, place in self.sent.items():
            place[...] = frame.held[array]
        self.flag[0] = 0
        if step.for_user and (batch := open_batch.get()):
            return self._join(batch, frame)

        try:
            run_all(self.early, frame)
        finally:
            self.transferred.record()
        if step.must_wait:
            results = self._collect(frame)
            self._commit(frame)
            return results
        self._commit(frame)
        return self._collect(frame)

    def _after_the_hosts_part(self, values: Sequence[Any]) -> Frame:
        """Memory is allocated before the draws, so that a lack of it leaves the generators alone."""
        memory, frame = self.memory, self._frame()
        frame.held = dict(zip(self.step.plan.arguments, values))
        frame.moving = frame.held.copy()  # the host's arguments among them are never looked up
        for x in memory.fresh:
            frame.moving[x] = self.xp.buffer(x.shape, x.dtype, x.name or "a result")
        for x in memory.sent_alone:
            frame.moving[x] = self.xp.buffer(x.shape, x.dtype, "the arguments and random samples")
        run_all(self.step.on_host, frame)
        for x in memory.sent_alone:
            frame.moving[x].set(frame.held[x])
        return frame

    def _collect(self, frame: Frame) -> list[Any]:
        """Wait for the results. Raises if a kernel has set the flag."""
        if self.step.has_download:
            self.transferred.synchronize()
            check_flag(self.returned)
        results = self._results(frame, self.returned)
        return self.xp.as_results(results) if self.step.for_user else results

    def _results(self, frame: Frame, returned: np.ndarray) -> list[Any]:
        """Those in the block are views of `returned`."""
        results = []
        for view in self.step.plan.outputs:
            if view.base in self.memory.returned:
                start = self.memory.in_block[view.base] - self.memory.flag
                results.append(np.ndarray(view.shape, view.dtype, returned, start))
            else:
                results.append(self._handed_out(frame, view))
        return results

    def _handed_out(self, frame: Frame, view: View) -> Any:
        if view.dtype == OBJECT:
            return copy.deepcopy(frame.value(view))
        whole = frame.held[view.base] if view.base in self.memory.host else frame.moving[view.base]
        return whole if whole.shape == view.shape else whole.reshape(view.shape)

    def _commit(self, frame: Frame) -> None:
        calls = [(action.run, frame) for action in self.late]
        for target, view in self.step.plan.replacements.items():
            calls.append(self.step.storages[target].replacement(self._handed_out(frame, view)))
        if len(calls) == 1 and self.late and self.late[0].nodes:  # one launch cannot be cut in two
            run_all(self.late, frame)
        elif calls:
            commit(*calls)

    # Within `call_many`, the batch moves the blocks of all the calls together.

    def _join(self, batch: Batch, frame: Frame) -> list[Any]:
        # A call that is put off keeps alive what the prelude has computed for it.
        computed = [frame.moving[x] for x in self.memory.moving if x not in self.step.storages]
        kept = sum(array.nbytes for array in computed if array.base is None)
        if self.early_in_a_batch is None:
            self.early_in_a_batch = recorded(self.step.early, self._frame())
            kept += self.scratch.nbytes  # a very large one is made for each call
        returned = np.zeros_like(self.returned)  # the batch fills this in the end
        launch = partial(self._launch, self.early_in_a_batch, frame)
        batch.add(self.block[: self.memory.upload_size].copy(), returned, launch, kept)
        if not self.step.can_be_put_off:
            batch.catch_up()
        return self._results(frame, returned)

    def _launch(self, early: list[Action], frame: Frame, uploaded: int, to_download: int) -> None:
        self._copy_in(uploaded)
        run_all(early, frame)
        self._copy_out(to_download)
        self._commit(frame)


def _wait_for(event: Any, kept_meanwhile: Any) -> None:
    event.synchronize()
