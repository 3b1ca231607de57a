"""Run epochs here, in local processes or on a Dask cluster.

A task takes a checkpoint and returns the next. So a worker needs no disk, and a lost one costs one
epoch.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import tinygraph
from tinygraph.models.datasets import Dataset
from tinygraph.scripts.trainer.checkpoint import Checkpoint
from tinygraph.scripts.trainer.epochs import Diverged, Epochs
from tinygraph.scripts.trainer.loading import FLOAT_X
from tinygraph.scripts.trainer.session import training_of

_MOST_JOBS_ON_WINDOWS = 61  # it can wait for no more processes at once


@dataclass(frozen=True)
class Supplies:
    """All that a worker holds for one experiment. It is sent once, and dropped as a whole."""

    data: Dataset
    device: str
    native: str
    # By thread, the model that it trained last, so that its next epoch need not build it again.
    latest: dict[int, Epochs] = field(default_factory=dict)


_supplies: dict[str, Supplies] = {}  # by the experiment's token


class Workers(NamedTuple):
    """Somewhere to run epochs."""

    submit: Callable[[Checkpoint], Future]  # of the next checkpoint, or of a Diverged
    capacity: Callable[[], int]


def advance(token: str, checkpoint: Checkpoint) -> Checkpoint | Diverged:
    """The task: one epoch."""
    try:
        return _run_epoch(_supplies[token], checkpoint)
    finally:
        if token not in _supplies:  # the experiment ended meanwhile, while this still held its data
            gc.collect()


def _run_epoch(supplies: Supplies, checkpoint: Checkpoint) -> Checkpoint | Diverged:
    thread = threading.get_ident()
    configure(supplies, checkpoint)
    training = supplies.latest.pop(thread, None)
    place = (checkpoint.settings, checkpoint.records)
    if training is None or (training.settings, training.checkpoint.records) != place:
        del training  # before the next one takes as much memory
        training = training_of(checkpoint, supplies.data, bars=False)
    try:
        after = training.run_epoch()
    except Diverged as error:
        return error.with_traceback(None)  # which would keep the data alive
    if not after.finished:
        supplies.latest[thread] = training
    return after


def configure(supplies: Supplies, checkpoint: Checkpoint) -> None:
    """As the command's flags ask. Whether there is a compiler, each worker finds out itself."""
    config = tinygraph.config
    config.floatX, config.device = FLOAT_X, supplies.device
    config.native = checkpoint.settings.native(supplies.native)


def hire(data: Dataset, jobs: int, scheduler: str | None) -> AbstractContextManager[Workers]:
    """The workers that --jobs or --scheduler ask for."""
    token = uuid.uuid4().hex
    supplies = Supplies(data, tinygraph.config.device, tinygraph.config.native)
    if scheduler is not None:
        return cluster(token, supplies, scheduler)
    return processes(token, supplies, jobs) if jobs > 1 else this_process(token, supplies)


@contextmanager
def this_process(token: str, supplies: Supplies) -> Iterator[Workers]:
    """Runs each epoch as it is submitted."""

    def submit(checkpoint: Checkpoint) -> Future:
        future: Future = Future()
        future.set_result(advance(token, checkpoint))
        return future

    _supplies[token] = supplies
    try:
        yield Workers(submit, lambda: 1)
    finally:
        del _supplies[token]


def devices_for(device: str, jobs: int) -> list[str]:
    """One for each process. Plain "cuda" deals out all the GPUs, and "cuda1" means that one."""
    if device != "cuda":
        return [device] * jobs
    tinygraph.function([], tinygraph.shared(1.0) * 2)()  # says what is wrong if there is no GPU
    import cupy

    count = cupy.cuda.runtime.getDeviceCount()
    return [f"cuda{job % count}" for job in range(jobs)]


def start_worker(token: str, supplies: Supplies, devices: list[str], started: Any) -> None:
    """What a local process does first. `started` counts the processes."""

    def leave_with_the_parent() -> None:  # or kill -9 would leave us waiting for ever
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer
    threading.Thread(target=leave_with_the_parent, daemon=True).start()
    with started.get_lock():
        _supplies[token] = replace(supplies, device=devices[started.value])
        started.value += 1


@contextmanager
def processes(token: str, supplies: Supplies, jobs: int) -> Iterator[Workers]:
    """Local processes, which share out the cores and the GPUs."""
    if sys.platform == "win32":
        jobs = min(jobs, _MOST_JOBS_ON_WINDOWS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # BLAS reads these when it is loaded, so the processes must be spawned, not forked.
    for name in ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]:
        os.environ[name] = str(max(1, (cores or 1) // jobs))
    context, others = multiprocessing.get_context("spawn"), set(multiprocessing.active_children())
    arguments = (token, supplies, devices_for(supplies.device, jobs), context.Value("i", 0))
    with ProcessPoolExecutor(jobs, context, start_worker, arguments) as pool:
        try:
            yield Workers(lambda checkpoint: pool.submit(advance, token, checkpoint), lambda: jobs)
        except BaseException:
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()  # or the pool would wait for their epochs
            raise


@contextmanager
def cluster(token: str, supplies: Supplies, address: str) -> Iterator[Workers]:
    """The workers of a Dask scheduler."""
    try:
        import dask
        import distributed
    except ImportError as error:
        raise RuntimeError("--scheduler needs Dask: pip install 'tinygraph[dask]'") from error

    # These classes travel by value, with copies of the globals that they name.
    class Supply(distributed.WorkerPlugin):
        """Unlike scattered data, a plugin outlives any worker, and reaches those that join."""

        def __init__(self, supplies: Supplies) -> None:
            self.supplies = supplies

        def setup(self, worker: Any) -> None:
            from tinygraph.scripts.comparison import workers

            workers._supplies[token] = self.supplies
            del self.supplies

        def teardown(self, worker: Any) -> None:
            from tinygraph.scripts.comparison import workers

            workers._supplies.pop(token, None)
            gc.collect()

    class CleanUp(distributed.SchedulerPlugin):
        """It would also outlive a command that is killed. The scheduler sees that one go."""

        def __init__(self, owner: str) -> None:
            self.owner = owner

        def remove_client(self, scheduler: Any, client: str) -> None:
            import asyncio

            if client == self.owner:
                scheduler.remove_plugin(token)
                if token in scheduler.worker_plugins:
                    removal = scheduler.unregister_worker_plugin(None, token)
                    self.task = asyncio.ensure_future(removal)

    # A task holds the weights, so it is large by design.
    quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "100GB"})
    with quiet, distributed.Client(address, set_as_default=False) as client:
        client.register_plugin(CleanUp(client.id), name=token)
        client.register_plugin(Supply(supplies), name=token)
        if not client.nthreads():
            print(f"waiting for a worker to join {address}", flush=True)
        pool = client.get_executor(pure=False)
        try:
            yield Workers(
                lambda checkpoint: pool.submit(advance, token, checkpoint),
                lambda: max(1, sum(client.nthreads().values())),
            )
        except distributed.KilledWorker as error:
            raise RuntimeError(
                "one epoch has ended several workers in a row; they may lack memory"
            ) from error
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(token)
