"""Read what a data file holds: MNIST's three forms (a pickle, an npz, IDX files), or a user's arrays or table."""

import io
import math
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tinygraph.data._files import MOST_VALUES, check_size, parse_npy, parse_npz, reading, unpacked
from tinygraph.data._tables import MOST_TABLE_BYTES, Rows, parse_table

Pair = tuple[np.ndarray, np.ndarray]


def read_file(
    path: Path, label_column: str | None = None, columns: Sequence[str] = ()
) -> list[Pair] | Rows:
    """MNIST's forms give (training, test) or (training, validation, test) as stored, and other files their Rows.

    `columns` picks those of a table that a model was trained on.
    """
    if path.is_dir():
        return [
            (_idx(path, part, "images", 3), _idx(path, part, "labels", 1))
            for part in ("train", "t10k")
        ]
    with reading(path):
        if path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".tab", ".txt")):
            return parse_table(unpacked(path, MOST_TABLE_BYTES), label_column, columns)
        content = unpacked(path, check_start=_check_kind)
        if content.startswith(b"PK"):
            return _from_arrays(parse_npz(io.BytesIO(content)), label_column)
        if content.startswith(np.lib.format.MAGIC_PREFIX):
            return _from_arrays({"x": parse_npy(io.BytesIO(content), len(content))}, label_column)
        match _ArrayUnpickler(io.BytesIO(content), encoding="bytes").load():
            case [[_, _], [_, _], [_, _]] as pairs:
                return [(_array(x), _array(y)) for x, y in pairs]
        raise ValueError(
            "its pickle is not three (images, labels) pairs for training, validation and test"
        )


def _check_kind(start: bytes) -> None:
    if not start.startswith((b"PK", np.lib.format.MAGIC_PREFIX, pickle.PROTO, pickle.MARK)):
        raise ValueError(
            "it is not a pickle like mnist.pkl.gz, an .npz, an .npy, or a table named .csv or .tsv"
        )


def _from_arrays(arrays: dict[str, np.ndarray], label: str | None) -> list[Pair] | Rows:
    if {"x_train", "y_train", "x_test", "y_test"} <= set(arrays):
        return [(arrays[f"x_{part}"], arrays[f"y_{part}"]) for part in ("train", "test")]
    shapes = {name: array.shape for name, array in arrays.items()}
    label = label or next(
        (name for name in arrays if name.lower() in ("y", "labels", "target", "arr_1")), None
    )
    if label is not None and label not in arrays:
        raise ValueError(
            f"it has no array {label!r} of labels, only {shapes}; save both with numpy.savez"
        )
    matrices = [array for name, array in arrays.items() if name != label and array.ndim >= 2]
    if len(matrices) != 1:
        raise ValueError(
            f"it needs one array x of shape (rows, columns) and perhaps labels y, but has {shapes}"
        )
    if label is None and (len(matrices[0]),) in shapes.values():
        raise ValueError(f"it has {shapes}; name the array of labels with --label-column")
    return Rows(matrices[0], None if label is None else arrays[label], ())


def _idx(folder: Path, part: str, kind: str, axes: int) -> np.ndarray:
    names = [
        f"{part}-{kind}{joint}idx{axes}-ubyte{ending}" for joint in "-." for ending in (".gz", "")
    ]
    for name in names:
        if (folder / name).is_file():
            with reading(folder / name):
                return _parse_idx(
                    unpacked(folder / name, check_start=lambda start: _idx_shape(start, axes)), axes
                )
    raise ValueError(f"{folder} is not a folder of IDX files: it has no {names[0]} or {names[1]}")


def _idx_shape(content: bytes, axes: int) -> list[int]:
    """0, 0, 8 (for unsigned bytes), the number of axes, a big-endian length for each, and then the values."""
    if content[:4] != bytes([0, 0, 8, axes]):
        raise ValueError(f"it is not an IDX file of bytes with {axes} axes")
    if len(content) < 4 + 4 * axes:
        raise EOFError("it ends within its header")
    shape = np.frombuffer(content, ">u4", count=axes, offset=4).tolist()
    check_size(math.prod(shape), MOST_VALUES, "values")
    return shape


def _parse_idx(content: bytes, axes: int) -> np.ndarray:
    shape = _idx_shape(content, axes)
    values = np.frombuffer(content, np.uint8, offset=4 + 4 * axes)
    if values.size != math.prod(shape):
        raise EOFError(f"it has {values.size} values for the shape {shape}")
    return values.reshape(shape)


class _Call:
    """A call to NumPy that a pickle asked for. It is only noted, so the file can run nothing."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArrayUnpickler(pickle._Unpickler):
    """The unpickler written in Python, because the one in C allocates whatever size a file claims."""

    def load_bytes(self: Any) -> None:
        self.append(self.read(int.from_bytes(self.read(8), "little")))

    dispatch = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: load_bytes
    }  # so does this one, for a bytearray

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in (
            "ndarray",
            "dtype",
            "_reconstruct",
            "_frombuffer",
        ):
            return _Call
        if (module, name) == (
            "_codecs",
            "encode",
        ):  # how Python 3 writes bytes for Python 2 to read
            return lambda text, encoding: text.encode("latin1")
        raise ValueError(f"its pickle asks for {module}.{name}, and only arrays are allowed")


def _array(pickled: Any) -> np.ndarray:
    if not isinstance(pickled, _Call):
        size, first = 1, pickled
        while (
            isinstance(first, list | tuple) and first
        ):  # a few bytes can repeat a list within lists without end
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
    return np.frombuffer(content, np.dtype(code).newbyteorder(byte_order)).reshape(
        shape, order=order
    )
