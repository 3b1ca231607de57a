"""Read the tutorial's mnist.pkl.gz without running anything that the pickle names."""

import io
import math
import pickle
from typing import Any

import numpy as np

from tinygraph.data.files import MOST_VALUES, check_size

STARTS = (pickle.PROTO, pickle.MARK)  # the first byte of a pickled tuple or list
_ARRAY_MAKERS = ("ndarray", "dtype", "_reconstruct", "_frombuffer")


def parse_pairs(content: bytes) -> list[tuple[np.ndarray, np.ndarray]]:
    """The (images, labels) for training, validation and test."""
    match _ArrayUnpickler(io.BytesIO(content), encoding="bytes").load():
        case [[_, _], [_, _], [_, _]] as pairs:
            return [(_array(x), _array(y)) for x, y in pairs]
    raise ValueError(
        "its pickle is not three (images, labels) pairs for training, validation and test"
    )


class _Call:
    """A call to NumPy that a pickle asked for. It is only noted, so the file can run nothing."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArrayUnpickler(pickle._Unpickler):
    """The unpickler written in Python, because the one in C allocates whatever a file claims."""

    def load_bytes(self: Any) -> None:
        self.append(self.read(int.from_bytes(self.read(8), "little")))

    # For a bytearray, the one in Python would do the same.
    dispatch = pickle._Unpickler.dispatch | {pickle.BYTEARRAY8[0]: load_bytes}

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in _ARRAY_MAKERS:
            return _Call
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, encoding: text.encode("latin1")
        raise ValueError(f"its pickle asks for {module}.{name}, and only arrays are allowed")


def _array(pickled: Any) -> np.ndarray:
    if not isinstance(pickled, _Call):
        # A few bytes can repeat a list within lists without end.
        size, first = 1, pickled
        while isinstance(first, list | tuple) and first:
            size, first = size * max(2, len(first)), first[0]
            check_size(size, MOST_VALUES, "values")
        return np.asarray(pickled)
    if pickled.state is None:  # pickle protocol 5
        content, dtype, shape, order = pickled.arguments
    else:
        _, shape, dtype, fortran, content = pickled.state
        order = "F" if fortran else "C"
    if not isinstance(content, bytes):
        raise ValueError("its pickle holds arrays of objects, and only numbers are allowed")
    check_size(math.prod(shape), MOST_VALUES, "values")
    code, byte_order = dtype.arguments[0], dtype.state[1]
    values = np.frombuffer(content, np.dtype(code).newbyteorder(byte_order))
    return values.reshape(shape, order=order)
