"""The one owner of a shared variable's value, on the host and on a GPU.

    storage = Storage(numpy.zeros(3))
    with Hold([storage]):                  # no other thread reads it meanwhile
        storage.on_host_to_update()[0] = 1

Nothing else touches the fields of a `Storage`.
"""

import copy
import operator
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any

import numpy as np

Invocation = tuple[Any, ...]  # a function, and then its arguments


class Storage:
    """A value that may lie on the host, on a GPU, or on both. Where both hold it, they agree."""

    def __init__(self, value: Any) -> None:
        self._lock = threading.RLock()
        self._host = value  # None while only a GPU has the newest value
        self._gpu: Any = None
        # The user may still hold the host's array. Until it is ours alone, we must not write to it.
        self._is_ours = False

    def get(self, borrow: bool = False) -> Any:
        """A copy of the value, or with `borrow` the value itself, which updates will leave alone."""
        with Hold([self]):
            if not borrow:
                return copy.deepcopy(self.on_host())
            self._is_ours = False
            return self.on_host()

    def set(self, value: Any) -> None:
        """Hold `value` itself from now on, without ever writing to it."""
        with Hold([self]):
            vars(self).update(_host=value, _gpu=None, _is_ours=False)

    # The methods below are for a running function, which has a `Hold` on this storage.

    def on_host(self) -> Any:
        """The value, to be read only."""
        if self._host is None:
            self._host = self._gpu.get()
        return self._host

    def on_host_to_update(self) -> Any:
        """The value, to be changed in place."""
        if not self._is_ours:
            vars(self).update(_host=_aligned_copy(self.on_host()), _gpu=None, _is_ours=True)
        return self._host

    def on_gpu(self, number: int, upload: Callable[[Any], Any], to_update: bool = False) -> Any:
        """The value on the GPU of this number. `upload` copies an array there."""
        if self._gpu is None or self._gpu.device.id != number:
            vars(self).update(_gpu=upload(self.on_host()), _is_ours=False)
        if to_update:
            self._host = None
        return self._gpu

    def replacement(self, value: Any) -> Invocation:
        """The call, for `commit`, that makes `value` the new value. Nobody else may hold it."""
        if hasattr(value, "get") and not isinstance(value, np.ndarray):  # an array of CuPy
            return vars(self).update, {"_host": None, "_gpu": value, "_is_ours": False}
        return vars(self).update, {"_host": value, "_gpu": None, "_is_ours": True}


def commit(*invocations: Invocation) -> None:
    """Make the calls without returning to Python, so that not even Ctrl-C comes between two."""
    deque(starmap(operator.call, invocations), maxlen=0)


class Hold:
    """`with Hold(storages):` keeps other threads away from them, so that they see whole steps."""

    _waiting: set[int] = set()  # the threads that are waiting for some storage

    def __init__(self, storages: Iterable[Storage]) -> None:
        # If all threads take their locks in one order, no two can wait for each other.
        self._locks = sorted({storage._lock for storage in storages}, key=id)

    def __enter__(self) -> None:
        if self._waiting:
            # A thread that trains in a loop would win its locks back at once, and starve a reader.
            time.sleep(0.0001)
        for lock in self._locks:
            if not lock.acquire(False):
                self._wait_for(lock)

    def __exit__(self, *error: object) -> None:
        for lock in self._locks:
            lock.release()

    def _wait_for(self, lock: Any) -> None:
        self._waiting.add(threading.get_ident())
        try:
            lock.acquire()
        except BaseException:  # Ctrl-C
            for earlier in self._locks[: self._locks.index(lock)]:
                earlier.release()
            raise
        finally:
            self._waiting.discard(threading.get_ident())


def _aligned_copy(value: Any) -> Any:
    """A pass over weights gains up to a third if they start on a cache line, or on a huge page."""
    if not isinstance(value, np.ndarray) or value.nbytes < 2**14:
        return copy.deepcopy(value)
    boundary = 2**21 if value.nbytes >= 2**20 else 64
    room = np.empty(value.nbytes + 2 * boundary, "uint8")  # NumPy asks for huge pages from 4 MB on
    aligned = np.ndarray(value.shape, value.dtype, room, -room.ctypes.data % boundary)
    aligned[...] = value
    return aligned
