"""CuPy on one GPU, and moving arrays there and back.

A value is a NumPy array on the host or a CuPy array on the GPU. placement.py says which.
"""

import itertools
import signal
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from tinygraph.backends.base import Device
from tinygraph.backends.cuda.batches import Batch, open_batch, starts_of
from tinygraph.backends.cuda.hardware import advice, installed_gpus
from tinygraph.backends.cuda.placement import is_bookkeeping, perform_with_gpu
from tinygraph.graph.storage import Invocation, Storage
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import SharedVariable, Variable

OLDEST_CUPY = (14, 1)  # before it, a strided view of over 2 GiB is read out of bounds
LARGEST_PACKED = 2**20  # bytes, of arrays that are copied into one block to be moved
LARGEST_WATCHED = 2**16  # bytes, of a borrowed array that each call compares with the GPU's copy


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


class Gpu(Device):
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
        if tuple(map(int, cupy.__version__.split(".")[:2])) < OLDEST_CUPY:
            raise RuntimeError(
                f"device=cuda needs CuPy 14.1 or later, since {cupy.__version__} reads large arrays "
                f"wrongly: upgrade it; {advice(installed_gpus())}"
            )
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
        self._kernels: dict[str, Any] = {}
        self._uploaded: weakref.WeakKeyDictionary[Storage, bytes] = weakref.WeakKeyDictionary()

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = getattr(self.cupy, name)
        return vars(self)[name]

    def as_current(self, function: Callable, *arguments: Any) -> Any:
        """Each thread has its own current GPU and stream, which the user's program may rely on."""
        if self.cuda.runtime.getDevice() != self.number:
            with self.cuda.Device(self.number):
                return self.as_current(function, *arguments)
        if not self.cuda.get_current_stream().ptr:
            return function(*arguments)
        # All our work is in order on the default stream. The user's own need not wait for that one.
        with self.cuda.Stream.null as default:
            try:
                return function(*arguments)
            finally:
                default.synchronize()

    def holds(self, value: Any) -> bool:
        return isinstance(value, self.ndarray)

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

    def as_argument(self, array: Any) -> Any:
        stays = isinstance(array, np.ndarray) and is_bookkeeping(array.ndim, array.dtype.name)
        if stays:
            return np.asarray(array, order="C")
        return self.asarray(*self.upload(array), order="C")

    # Kernels and graphs

    def kernel(self, text: str) -> Any:
        """Compiled now, so that it cannot fail between two updates."""
        if text not in self._kernels:
            # Without fused multiply-adds, a map rounds as NumPy does.
            kernel = self.RawKernel(text, "stages", ("--fmad=false",))
            kernel.compile()
            self._kernels[text] = kernel
        return self._kernels[text]

    def start_cublas(self) -> None:
        """Its first use allocates, which must not happen between two updates either."""
        self.cuda.Device().cublas_handle  # noqa: B018

    def record(self, launch: Callable[[], None]) -> Any:
        """A graph of what `launch` asks of the GPU, which does none of it now."""
        # Since this stream is non-blocking, other threads may go on using the GPU.
        with self.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                launch()
            finally:
                graph = stream.end_capture()
        return graph

    # Transfers

    def pinned(self, size: int) -> np.ndarray:
        """Bytes on the host that a graph can copy from and to."""
        return np.frombuffer(self.cuda.alloc_pinned_memory(size), "uint8", size)

    def copy_bytes(self, target: int, source: int, size: int) -> None:
        """Between two addresses on either side. It is the only copy that CuPy lets a graph record."""
        runtime, stream = self.cuda.runtime, self.cuda.get_current_stream()
        runtime.memcpyAsync(target, source, size, runtime.memcpyDefault, stream.ptr)

    def send(self, array: np.ndarray, target: Any) -> None:
        """Fill `target` without waiting. CUDA reads `array` at once, since that is not pinned."""
        if array.size:
            self.copy_bytes(target.data.ptr, array.ctypes.data, array.nbytes)

    def copied_up(self, array: np.ndarray, what: str) -> Any:
        """CuPy's `asarray` would pin as much of the host's memory, and lose the sign of a -0.0."""
        copied = self.buffer(array.shape, array.dtype.name, what)
        if array.size:
            copied.set(np.asarray(array, copied.dtype, order="C"))
        return copied

    # A transfer costs some microseconds however small it is, so arrays travel in one block.

    def upload(self, *values: Any) -> list[Any]:
        """The values, with those that are on the host copied to the GPU."""
        arrays = [value for value in values if isinstance(value, np.ndarray)]
        what = "the arguments and random samples"
        *starts, size = starts_of(arrays)
        if len(arrays) < 2 or size > LARGEST_PACKED:
            moved = [self.copied_up(array, what) for array in arrays]
        else:
            block = np.empty(size, "uint8")
            for array, start in zip(arrays, starts):
                np.ndarray(array.shape, array.dtype, block, start)[...] = array
            memory = self.copied_up(block, what).data
            moved = [self.ndarray(x.shape, x.dtype, memory + at) for x, at in zip(arrays, starts)]
        remaining = iter(moved)
        return [next(remaining) if isinstance(value, np.ndarray) else value for value in values]

    def download(self, *values: Any) -> list[Any]:
        """The values, with those that are on the GPU copied to the host. It waits for the GPU."""
        self.catch_up()
        arrays = [value for value in values if isinstance(value, self.ndarray)]
        *starts, size = starts_of(arrays)
        if len(arrays) < 2 or size > LARGEST_PACKED:
            moved = [array.get() for array in arrays]
        else:
            packed = self.buffer((size,), "uint8", "the results")
            for array, start in zip(arrays, starts):
                self.ndarray(array.shape, array.dtype, packed.data + start)[...] = array
            block = packed.get()
            moved = [
                np.ndarray(x.shape, x.dtype, block, at).copy() for x, at in zip(arrays, starts)
            ]
        remaining = iter(moved)
        return [next(remaining) if isinstance(value, self.ndarray) else value for value in values]

    def as_results(self, values: list[Any]) -> list[Any]:
        """On the host, and each in memory of its own."""
        if any(map(self.holds, values)):
            values = self.download(*values)
        return [x.copy() if isinstance(x, np.ndarray) and x.base is not None else x for x in values]

    # Many calls

    def catch_up(self) -> None:
        if batch := open_batch.get():
            batch.catch_up()

    def run_many(
        self, run: Callable, calls: Sequence[Any], targets: Sequence[SharedVariable]
    ) -> list[list[Any]]:
        return self.as_current(self._run_many, run, calls, targets)

    def _run_many(
        self, run: Callable, calls: Sequence[Any], targets: Sequence[SharedVariable]
    ) -> list[list[Any]]:
        """Launch every call, trusting that none fails. If one did, go back and wait for each."""
        before = [self.duplicate(self.load(target)) for target in targets]
        batch = Batch(self)
        token = open_batch.set(batch)
        try:
            launched = [run(values) for values in calls]
            arrived = iter(batch.finish(list(itertools.chain(*launched))))
            return [[next(arrived) for _ in each] for each in launched]
        except BaseException as error:
            self.store(targets, before)
            if not isinstance(error, Exception):  # Ctrl-C. Any other error is met again below
                raise
        finally:
            open_batch.reset(token)
        return [run(values) for values in calls]

    # A shared value goes to the GPU when it is first read there, and stays.

    def load(self, shared: SharedVariable, to_update: bool = False) -> Any:
        storage = shared._storage
        if not isinstance(shared.type, TensorType):  # a generator
            return storage.on_host_to_update() if to_update else storage.on_host()

        def upload(value: np.ndarray) -> Any:
            return self.copied_up(value, f"the shared variable {shared}")

        if storage.is_lent:
            self._notice_changes(storage)
        return storage.on_gpu(self.number, upload, to_update)

    def _notice_changes(self, storage: Storage) -> None:
        """The user may have changed a borrowed array. A large one would take too long to compare."""
        value = storage.on_host()
        if value.nbytes <= LARGEST_WATCHED and self._uploaded.get(storage) != value.tobytes():
            self._uploaded[storage] = value.tobytes()
            storage.set(value)

    def store(self, targets: Sequence[SharedVariable], values: Sequence[Any]) -> None:
        commit(*[x._storage.replacement(value) for x, value in zip(targets, self.upload(*values))])


gpu = cache(Gpu)
