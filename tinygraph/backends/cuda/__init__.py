"""The CUDA back end: CuPy on one card, and moving arrays there and back.

A value is a NumPy array on the host or a CuPy array on the card. placement.py says which, and performs the ops.
"""

import itertools
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import SharedVariable


def is_bookkeeping(ndim: int, dtype: str) -> bool:
    """Scalars and integer vectors are rates, sizes and indices. Those from the host are worked on there."""
    return ndim == 0 or (ndim == 1 and not is_float(dtype))


def commit(*invocations: tuple) -> None:
    """Make the calls. CuPy's return to Python on the way, so Ctrl-C is held back until the last is launched."""
    held: list[tuple] = []
    handler: Any = signal.getsignal(signal.SIGINT)
    if guarded := callable(handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        for function, *arguments in invocations:
            function(*arguments)
    finally:
        if guarded:
            signal.signal(signal.SIGINT, handler)
    if held:
        handler(*held[0])


@contextmanager
def allocating(what: Any, shape: Any, dtype: Any) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise MemoryError(
            f"no room on the GPU for {what}, of shape {shape} and dtype {dtype}: {error}"
        ) from None


class Cuda:
    def __init__(self, number: int) -> None:
        try:
            import cupy
            import cupy.cublas
        except ImportError as error:
            raise RuntimeError(
                "device=cuda needs CuPy and CUDA's libraries: install tinygraph[cuda12] or "
                "tinygraph[cuda13], for the CUDA version that nvidia-smi shows "
                f"({' '.join(str(error).split())})"
            ) from None
        try:
            count = cupy.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise RuntimeError(
                "device=cuda needs an NVIDIA GPU and its driver: install one that is as new as CuPy's "
                f"CUDA version, and check it with nvidia-smi ({error})"
            ) from None
        if number >= count:
            raise RuntimeError(
                f"there is no device cuda{number}: the cards are numbered from 0, and CUDA sees {count}"
            )
        self.cupy, self.number = cupy, number
        self.use = cupy.cuda.Device(
            number
        ).use  # each thread has its own current card, so every call starts with this
        self.kernel = cache(
            lambda text: cupy.RawKernel(text, "loop", ("--fmad=false",))
        )  # rounding as NumPy does

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = getattr(self.cupy, name)
        return vars(self)[name]

    def perform(self, node: Any, *values: Any) -> Any:
        from tinygraph.backends.cuda.placement import perform_with_card

        return perform_with_card(node, self, *values)

    def broadcast_to(self, array: Any, shape: Sequence[int]) -> Any:
        if min(shape, default=0) < 0:  # CuPy would make such an array
            raise ValueError("all elements of broadcast shape must be non-negative")
        return self.cupy.broadcast_to(array, shape)

    def buffer(self, shape: tuple, dtype: str, what: str) -> Any:
        with allocating(what, shape, dtype):
            return self.empty(shape, dtype)

    def strided(self, array: Any, shape: tuple, strides: tuple, offset: int) -> Any:
        """What a view of these fields, which count elements, sees of `array`, wherever it is."""
        size, steps = array.itemsize, tuple(step * array.itemsize for step in strides)
        if isinstance(array, np.ndarray):
            return np.ndarray(shape, array.dtype, array, offset * size, steps)
        return self.ndarray(shape, array.dtype, array.data + offset * size, steps)

    def settle(self, array: Any) -> Any:
        """The array as a step reads it best: C-ordered, and on the card unless it is the host's bookkeeping."""
        stays = isinstance(array, np.ndarray) and is_bookkeeping(array.ndim, array.dtype.name)
        return (np if stays else self).asarray(array, order="C")

    # A transfer costs some microseconds however small it is, so arrays travel together, in one block of bytes.

    def upload(self, *values: Any) -> list[Any]:
        """The values, with those that are on the host copied to the card."""
        arrays = [value for value in values if isinstance(value, np.ndarray)]
        with allocating(
            "the arguments and random samples", [x.shape for x in arrays], [x.dtype for x in arrays]
        ):
            if len(arrays) < 2:
                moved = (self.asarray(array, order="C") for array in arrays)
            else:
                *starts, size = _starts(arrays)
                block = np.empty(size, "uint8")
                for array, start in zip(arrays, starts):
                    np.ndarray(array.shape, array.dtype, block, start)[...] = array
                memory = self.asarray(block).data
                moved = (
                    self.ndarray(array.shape, array.dtype, memory + start)
                    for array, start in zip(arrays, starts)
                )
            return [next(moved) if isinstance(value, np.ndarray) else value for value in values]

    def download(self, *values: Any) -> list[Any]:
        """The values, with those that are on the card copied to the host. It waits for the card."""
        arrays = [value for value in values if isinstance(value, self.ndarray)]
        if len(arrays) < 2:
            moved = (array.get() for array in arrays)
        else:
            *starts, size = _starts(arrays)
            packed = self.buffer((size,), "uint8", "the results")
            for array, start in zip(arrays, starts):
                self.ndarray(array.shape, array.dtype, packed.data + start)[...] = array
            block = packed.get()
            moved = (
                np.ndarray(array.shape, array.dtype, block, start).copy()
                for array, start in zip(arrays, starts)
            )
        return [next(moved) if isinstance(value, self.ndarray) else value for value in values]

    # Shared values. One goes to the card when first read there, and the host keeps its copy until the card's changes.

    def load(self, shared: SharedVariable, writing: bool = False) -> Any:
        if not isinstance(shared.type, TensorType):
            return shared._storage.on_host()

        def upload(value: Any) -> Any:
            with allocating(f"the shared variable {shared}", value.shape, value.dtype):
                return self.array(value, order="C")

        return shared._storage.on_gpu(self.number, upload, writing)

    def store(self, targets: Sequence[SharedVariable], values: Sequence[Any]) -> None:
        """Give all the targets new values, which nobody else holds."""
        commit(
            *[
                target._storage.replacement(value)
                for target, value in zip(targets, self.upload(*values))
            ]
        )


def _starts(arrays: Sequence[Any]) -> list[int]:
    """Where each array lies in a block, at a multiple of 16 bytes, and then the block's size."""
    return [0, *itertools.accumulate(-(-array.nbytes // 16) * 16 for array in arrays)]


card = cache(Cuda)
