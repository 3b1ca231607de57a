"""CuPy on one GPU, and moving arrays there and back.

A value is a NumPy array on the host or a CuPy array on the GPU. placement.py says which.
"""

import itertools
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from tinygraph.backends.cuda.hardware import advice, installed_gpus
from tinygraph.backends.cuda.placement import is_bookkeeping, perform_with_gpu
from tinygraph.graph.interpret import Host
from tinygraph.graph.storage import Invocation
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import SharedVariable, Variable

_ALIGNMENT = 16  # bytes, of each array in a block that is moved

# While `run_many` launches calls, this holds their flags for bad indices.
_unread_flags: ContextVar[list[Any] | None] = ContextVar("unread flags", default=None)


@contextmanager
def _not_waiting() -> Iterator[list[Any]]:
    flags: list[Any] = []
    token = _unread_flags.set(flags)
    try:
        yield flags
    finally:
        _unread_flags.reset(token)


def commit(*invocations: Invocation) -> None:
    """Make the calls. CuPy's return to Python on the way, so Ctrl-C is held back until the last."""
    held: list[tuple] = []
    handler: Any = signal.getsignal(signal.SIGINT)
    can_hold = callable(handler) and threading.current_thread() is threading.main_thread()
    if can_hold:
        signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        for function, *arguments in invocations:
            function(*arguments)
    finally:
        if can_hold:
            signal.signal(signal.SIGINT, handler)
    if held:
        handler(*held[0])


@contextmanager
def allocating(what: Any, shape: Any = None, dtype: Any = None) -> Iterator[None]:
    """Name what was being made, should the GPU run out of memory."""
    try:
        yield
    except MemoryError as error:
        size = "" if shape is None else f", of shape {shape} and dtype {dtype}"
        raise MemoryError(f"no room on the GPU for {what}{size}: {error}") from None


class Gpu(Host):
    """The `xp` of the CUDA back end: CuPy's functions, and the methods of `base.Device`."""

    is_remote = True

    def __init__(self, number: int) -> None:
        try:
            import cupy
            import cupy.cublas
        except ImportError as error:
            raise RuntimeError(
                "device=cuda needs CuPy and CUDA's libraries: install tinygraph[cuda12] or "
                f"tinygraph[cuda13]; {advice(installed_gpus())} ({' '.join(str(error).split())})"
            ) from None
        try:
            count = cupy.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise RuntimeError(
                "device=cuda needs an NVIDIA GPU and its driver: install one that is as new as "
                f"CuPy's CUDA version, and check it with nvidia-smi ({error})"
            ) from None
        if number >= count:
            raise RuntimeError(
                f"there is no device cuda{number}: the GPUs are numbered from 0, "
                f"and CUDA sees {count}"
            )
        self.cupy, self.number = cupy, number
        # Each thread has its own current GPU, so every call starts with this.
        self.use = cupy.cuda.Device(number).use
        # Without fused multiply-adds, a kernel rounds as NumPy does.
        self.kernel = cache(lambda text: cupy.RawKernel(text, "loop", ("--fmad=false",)))

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = getattr(self.cupy, name)
        return vars(self)[name]

    def perform(self, node: Variable, *values: Any) -> Any:
        return perform_with_gpu(node, self, *values)

    def broadcast_to(self, array: Any, shape: Sequence[int]) -> Any:
        if min(shape, default=0) < 0:  # CuPy would make such an array
            raise ValueError("all elements of broadcast shape must be non-negative")
        return self.cupy.broadcast_to(array, shape)

    def buffer(self, shape: tuple, dtype: str, what: str) -> Any:
        with allocating(what, shape, dtype):
            return self.empty(shape, dtype)

    def scratch(self, size: int, what: str) -> Any:
        with allocating(what):
            return self.empty((max(size, 1),), "uint8")

    def strided(self, array: Any, shape: tuple, strides: tuple, offset: int) -> Any:
        """What a view with these fields, which count elements, sees of an array on either side."""
        size, steps = array.itemsize, tuple(step * array.itemsize for step in strides)
        if isinstance(array, np.ndarray):
            return np.ndarray(shape, array.dtype, array, offset * size, steps)
        return self.ndarray(shape, array.dtype, array.data + offset * size, steps)

    def as_argument(self, array: Any) -> Any:
        stays = isinstance(array, np.ndarray) and is_bookkeeping(array.ndim, array.dtype.name)
        return (np if stays else self).asarray(array, order="C")

    # A transfer costs some microseconds however small it is, so arrays travel in one block.

    def upload(self, *values: Any) -> list[Any]:
        """The values, with those that are on the host copied to the GPU."""
        arrays = [value for value in values if isinstance(value, np.ndarray)]
        shapes, dtypes = [x.shape for x in arrays], [x.dtype for x in arrays]
        with allocating("the arguments and random samples", shapes, dtypes):
            if len(arrays) < 2:
                moved = [self.asarray(array, order="C") for array in arrays]
            else:
                *starts, size = _starts(arrays)
                block = np.empty(size, "uint8")
                for array, start in zip(arrays, starts):
                    np.ndarray(array.shape, array.dtype, block, start)[...] = array
                memory = self.asarray(block).data
                moved = [
                    self.ndarray(x.shape, x.dtype, memory + at) for x, at in zip(arrays, starts)
                ]
        remaining = iter(moved)
        return [next(remaining) if isinstance(value, np.ndarray) else value for value in values]

    def download(self, *values: Any) -> list[Any]:
        """The values, with those that are on the GPU copied to the host. It waits for the GPU."""
        arrays = [value for value in values if isinstance(value, self.ndarray)]
        if len(arrays) < 2:
            moved = [array.get() for array in arrays]
        else:
            *starts, size = _starts(arrays)
            packed = self.buffer((size,), "uint8", "the results")
            for array, start in zip(arrays, starts):
                self.ndarray(array.shape, array.dtype, packed.data + start)[...] = array
            block = packed.get()
            moved = [
                np.ndarray(x.shape, x.dtype, block, at).copy() for x, at in zip(arrays, starts)
            ]
        remaining = iter(moved)
        return [next(remaining) if isinstance(value, self.ndarray) else value for value in values]

    def hand_over(self, results: list[Any], flag: Any) -> list[Any]:
        """A step's results for the user. Raises if the step has set its flag for a bad index."""
        unread_flags = _unread_flags.get()
        if unread_flags is not None:
            if flag is not None:
                unread_flags.append(flag.copy())
            return results
        *results, is_wrong = self.download(*results, flag)
        if is_wrong:
            raise IndexError("an index is out of bounds")
        return results

    def run_many(
        self, run: Callable, calls: Sequence[Any], targets: Sequence[SharedVariable]
    ) -> list[list[Any]]:
        """Launch every call, trusting that none fails. If one did, go back and wait for each."""
        self.use()
        before = [self.duplicate(self.load(target)) for target in targets]
        with suppress(Exception), _not_waiting() as flags:  # an error is met again below
            launched = [run(values) for values in calls]
            arrived = iter(self.download(*itertools.chain(*launched), *flags))
            results = [[next(arrived) for _ in each] for each in launched]
            if not any(arrived):  # only the flags are left
                return results
        self.store(targets, before)
        return [run(values) for values in calls]

    # A shared value goes to the GPU when it is first read there, and stays.

    def load(self, shared: SharedVariable, to_update: bool = False) -> Any:
        storage = shared._storage
        if not isinstance(shared.type, TensorType):  # a generator
            return storage.on_host_to_update() if to_update else storage.on_host()

        def upload(value: np.ndarray) -> Any:
            with allocating(f"the shared variable {shared}", value.shape, value.dtype):
                return self.array(value, order="C")

        return storage.on_gpu(self.number, upload, to_update)

    def store(self, targets: Sequence[SharedVariable], values: Sequence[Any]) -> None:
        commit(*[x._storage.replacement(value) for x, value in zip(targets, self.upload(*values))])


def _starts(arrays: Sequence[Any]) -> list[int]:
    """Where each array lies in a block, and then the block's size."""
    sizes = (-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays)
    return [0, *itertools.accumulate(sizes)]


gpu = cache(Gpu)
