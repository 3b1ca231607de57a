"""The one owner of a shared variable's value, on the host and on a GPU.

    storage = Storage(numpy.zeros(3))
    storage.on_host_to_update()[0] = 1     # within `in_turn`, which keeps other threads away

Nothing else changes the fields of a `Storage`.
"""

import copy
import operator
from collections.abc import Callable
from itertools import starmap
from typing import Any

import numpy as np

from tinygraph.graph.turns import in_turn

Invocation = tuple[Any, ...]  # a function, and then its arguments


class Storage:
    """A value that may lie on the host, on a GPU, or on both. Where both hold it, they agree."""

    def __init__(self, value: Any, is_lent: bool = True) -> None:
        self._host = value  # None while only a GPU has the newest value
        self._gpu: Any = None
        self.is_lent = is_lent  # whether the user holds the host's array too, and may change it
        self.version = 0  # rises with every other change, so that a back end can tell
        self._is_writable = False  # whether the host's array is a copy that was made for updates

    def get(self, borrow: bool = False) -> Any:
        """A copy of the value, or with `borrow` the value itself, which updates will leave alone."""
        return in_turn({self}, self._get, borrow)

    def set(self, value: Any, is_lent: bool = True) -> None:
        """Hold `value` itself from now on, without ever writing to it."""
        in_turn({self}, self._set, value, is_lent)

    def _get(self, borrow: bool) -> Any:
        if not borrow:
            return copy.deepcopy(self.on_host())
        self._set(self.on_host(), is_lent=True)  # a GPU reads it anew, since the user may change it
        return self._host

    def _set(self, value: Any, is_lent: bool) -> None:
        self._change(_host=value, _gpu=None, is_lent=is_lent, _is_writable=False)

    def _change(self, **fields: Any) -> None:
        """All at once, so that not even Ctrl-C comes between two."""
        vars(self).update(fields, version=self.version + 1)

    # The methods below are for a running function, whose turn it is.

    def on_host(self) -> Any:
        """The value, to be read only."""
        if self._host is None:
            from cupy.cuda import Stream

            self._host = self._gpu.get(Stream.null)  # in line behind the updates that still run
        return self._host

    def on_host_to_update(self) -> Any:
        """The value, to be changed in place."""
        if not self._is_writable:
            own = _aligned_copy(self.on_host())
            self._change(_host=own, _gpu=None, is_lent=False, _is_writable=True)
        self.version += 1
        return self._host

    def on_gpu(self, number: int, upload: Callable[[Any], Any], to_update: bool = False) -> Any:
        """The value on the GPU of this number. `upload` copies an array there."""
        if self._gpu is None or self._gpu.device.id != number:
            self._change(_gpu=upload(self.on_host()), _is_writable=False)
        if to_update and self._host is not None:
            self._change(_host=None, is_lent=False)
        return self._gpu

    def replacement(self, value: Any) -> Invocation:
        """The call, for `commit`, that makes `value` the new value. Nobody else may hold it."""
        is_on_gpu = hasattr(value, "get") and not isinstance(value, np.ndarray)
        fields = {
            "_host": None if is_on_gpu else value,
            "_gpu": value if is_on_gpu else None,
            "is_lent": False,
            "version": self.version + 1,
            "_is_writable": not is_on_gpu,
        }
        # A method of ours would be Python code, which Ctrl-C can interrupt. dict.update is not.
        return dict.update, vars(self), fields


def commit(*invocations: Invocation) -> None:
    """Make the calls without returning to Python, so that not even Ctrl-C comes between two."""
    calls = starmap(operator.call, invocations)
    list(calls)  # a loop in C, where `for` would be one in Python


def _aligned_copy(value: Any) -> Any:
    """A pass over weights gains up to a third if they start on a cache line, or on a huge page."""
    if not isinstance(value, np.ndarray) or value.nbytes < 2**14:
        return copy.deepcopy(value)
    boundary = 2**21 if value.nbytes >= 2**20 else 64
    room = np.empty(value.nbytes + 2 * boundary, "uint8")  # NumPy asks for huge pages from 4 MB on
    aligned = np.ndarray(value.shape, value.dtype, room, -room.ctypes.data % boundary)
    aligned[...] = value
    return aligned
