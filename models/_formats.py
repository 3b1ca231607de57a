"""Read the (images, labels) arrays out of MNIST's three forms: a pickle, an npz archive, a folder of IDX files."""

import gzip
import math
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Pair = tuple[np.ndarray, np.ndarray]
Contents = TypeVar("Contents")


def read_pairs(path: Path) -> list[Pair]:
    """(training, test) or (training, validation, test), as they are stored."""
    if path.is_dir():
        return [(_idx(path, part, "images", 3), _idx(path, part, "labels", 1)) for part in ("train", "t10k")]
    return _read(path, _npz_or_pickle)


def _read(path: Path, parse: Callable[[Any], Contents]) -> Contents:
    with path.open("rb") as file:
        try:
            # Going by content, because browsers unpack a download and leave ".gz" in its name.
            return parse(gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file)
        except (EOFError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}") from error
        except Exception as error:  # damaged bytes make zlib, zipfile and pickle raise a dozen kinds
            raise ValueError(f"cannot read {path}: {str(error) or type(error).__name__}") from error


def _idx(folder: Path, part: str, kind: str, axes: int) -> np.ndarray:
    names = [f"{part}-{kind}{joint}idx{axes}-ubyte{ending}" for joint in "-." for ending in (".gz", "")]
    for name in names:
        if (folder / name).is_file():
            return _read(folder / name, lambda file: _parse_idx(file.read(), axes))
    raise ValueError(f"{folder} is not a folder of IDX files: it has no {names[0]} or {names[1]}")


def _parse_idx(content: bytes, axes: int) -> np.ndarray:
    """0, 0, 8 (for unsigned bytes), the number of axes, a big-endian length for each, and then the values."""
    if content[:4] != bytes([0, 0, 8, axes]):
        raise ValueError(f"it is not an IDX file of bytes with {axes} axes")
    if len(content) < 4 + 4 * axes:
        raise EOFError("it ends within its header")
    shape = np.frombuffer(content, ">u4", count=axes, offset=4).tolist()
    values = np.frombuffer(content, np.uint8, offset=4 + 4 * axes)
    if values.size != math.prod(shape):
        raise EOFError(f"it has {values.size} values for the shape {shape}")
    return values.reshape(shape)


def _npz_or_pickle(file: Any) -> list[Pair]:
    start = file.peek(2)[:2]
    if start == b"PK":
        with np.load(file, allow_pickle=False) as archive:
            if not {"x_train", "y_train", "x_test", "y_test"} <= set(archive.files):
                raise ValueError(f"it needs the arrays x_train, y_train, x_test and y_test, but has {archive.files}")
            return [(archive[f"x_{part}"], archive[f"y_{part}"]) for part in ("train", "test")]
    if start[:1] not in (pickle.PROTO, pickle.MARK):
        raise ValueError("it is not a pickle like mnist.pkl.gz, an archive like mnist.npz or a folder of IDX files")
    contents = _ArrayUnpickler(file, encoding="bytes").load()
    file.read()  # gzip checks its checksum only at the very end
    match contents:
        case [[_, _], [_, _], [_, _]]:
            return [(_array(x), _array(y)) for x, y in contents]
    raise ValueError("its pickle is not three (images, labels) pairs for training, validation and test")


class _Call:
    """A call to NumPy that a pickle asked for. It is only noted, so the file can run nothing."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("ndarray", "dtype", "_reconstruct", "_frombuffer"):
            return _Call
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2 to read
            return lambda text, encoding: text.encode("latin1")
        raise ValueError(f"its pickle asks for {module}.{name}, and only arrays are allowed")


def _array(pickled: Any) -> np.ndarray:
    if not isinstance(pickled, _Call):
        return np.asarray(pickled)
    if pickled.state is None:  # pickle protocol 5
        content, dtype, shape, order = pickled.arguments
    else:
        _, shape, dtype, fortran, content = pickled.state
        order = "F" if fortran else "C"
    if not isinstance(content, bytes | bytearray):
        raise ValueError("its pickle holds arrays of objects, and only numbers are allowed")
    code, byte_order = dtype.arguments[0], dtype.state[1]
    return np.frombuffer(content, np.dtype(code).newbyteorder(byte_order)).reshape(shape, order=order)
