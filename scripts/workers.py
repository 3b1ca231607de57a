"""Run epochs here, in local processes or on a Dask cluster.

A task takes a checkpoint and returns the next. So a worker needs no disk, and a lost one costs one epoch.
"""

import multiprocessing
import os
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import tinygraph
from tinygraph.models import Dataset
from tinygraph.scripts.checkpoint import Checkpoint
from tinygraph.scripts.training import Diverged, Training, configure

_supplies: dict[
    str, tuple[Dataset, str, str]
] = {}  # the data, device and native setting, sent once to each worker
_warm = (
    threading.local()
)  # the model that this thread trained last, so that its next epoch need not build it again


class Workers(NamedTuple):
    submit: Callable[[Checkpoint], Future]  # of the next checkpoint, or of a Diverged
    capacity: Callable[[], int]


def advance(token: str, checkpoint: Checkpoint) -> Checkpoint | Diverged:
    data, device, native = _supplies[token]
    configure(device, native)
    place, training = vars(_warm).pop("last", (None, None))
    if place != (token, checkpoint.settings, checkpoint.records):
        del training  # before the next one takes as much memory
        training = Training(checkpoint, data, bars=False)
    try:
        after = training.run_epoch()
    except Diverged as error:
        return error
    if not after.finished:
        _warm.last = (token, after.settings, after.records), training
    return after


def hire(data: Dataset, jobs: int, scheduler: str | None) -> AbstractContextManager[Workers]:
    token, supplies = uuid.uuid4().hex, (data, tinygraph.config.device, tinygraph.config.native)
    if scheduler is not None:
        return cluster(token, supplies, scheduler)
    return processes(token, supplies, jobs) if jobs > 1 else this_process(token, supplies)


@contextmanager
def this_process(token: str, supplies: Any) -> Iterator[Workers]:
    def submit(checkpoint: Checkpoint) -> Future:
        future: Future = Future()
        future.set_result(advance(token, checkpoint))
        return future

    _supplies[token] = supplies
    try:
        yield Workers(submit, lambda: 1)
    finally:
        del _supplies[token]


def start_worker(token: str, supplies: Any) -> None:
    def leave_with_the_parent() -> None:  # or kill -9 would leave us waiting for ever
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    _supplies[token] = supplies
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer
    threading.Thread(target=leave_with_the_parent, daemon=True).start()


@contextmanager
def processes(token: str, supplies: Any, jobs: int) -> Iterator[Workers]:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    # BLAS reads these when it is loaded, so the processes must be spawned, not forked.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(max(1, cores // jobs))
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(
        jobs, multiprocessing.get_context("spawn"), start_worker, (token, supplies)
    ) as pool:
        try:
            yield Workers(lambda checkpoint: pool.submit(advance, token, checkpoint), lambda: jobs)
        except BaseException:
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()  # or the pool would wait for their epochs
            raise


@contextmanager
def cluster(token: str, supplies: Any, address: str) -> Iterator[Workers]:
    try:
        import dask
        import distributed
    except ImportError as error:
        raise RuntimeError("--scheduler needs Dask: pip install 'tinygraph[dask]'") from error

    class Supply(distributed.WorkerPlugin):
        """Unlike scattered data, a plugin outlives any worker, and reaches those that join later."""

        def setup(self, worker: Any) -> None:
            from tinygraph.scripts import (
                workers,  # this class travels by value, with copies of the globals it names
            )

            workers._supplies[token] = supplies

        def teardown(self, worker: Any) -> None:
            from tinygraph.scripts import workers

            workers._supplies.pop(token, None)

    quiet = dask.config.set(
        {"distributed.admin.large-graph-warning-threshold": "100GB"}
    )  # a task holds the weights
    with quiet, distributed.Client(address, set_as_default=False) as client:
        client.register_plugin(Supply(), name=token)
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
