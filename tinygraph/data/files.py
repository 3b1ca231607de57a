"""Read files of bounded size, believing no header, and write files that appear only whole."""

import gzip
import io
import math
import os
import pickle
import shutil
import struct
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np

MOST_BYTES = 2**30
MOST_VALUES = 250_000_000  # 1 GB in float32, however few bytes each takes in the file


def check_size(size: int, limit: int, unit: str = "bytes") -> None:
    """Refuse what is past a limit."""
    if size > limit:
        raise ValueError(
            f"it has, or claims to have, {size:,} {unit} or more, and the limit is {limit:,}"
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong with the contents becomes a ValueError that names the file."""
    try:
        yield
    except (EOFError, struct.error, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise ValueError(
            f"{path} is truncated or damaged: {str(error) or 'it ends too soon'}"
        ) from error
    except Exception as error:  # damaged bytes make zlib, zipfile and pickle raise a dozen kinds
        if isinstance(error, OSError) and error.filename:  # it could not be opened
            raise
        raise ValueError(f"cannot read {path}: {str(error) or type(error).__name__}") from error


def unpacked(
    path: Path, limit: int = MOST_BYTES, check_start: Callable[[bytes], object] = len
) -> bytes:
    """Gzip is told by content, because browsers unpack a download and leave ".gz" in its name."""
    check_size(path.stat().st_size, limit)
    with path.open("rb") as file, io.BytesIO() as content:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        piece = stream.read(2**22)
        check_start(piece)  # a wrong file is refused before the rest is unpacked
        while piece:
            content.write(piece)
            check_size(content.tell(), limit)
            piece = stream.read(2**22)
        return content.getvalue()


def parse_npy(file: IO[bytes], size: int) -> np.ndarray:
    """NumPy allocates what a header claims, so that is first compared with the file's `size`."""
    npy = np.lib.format
    read_header = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError(
            "Object arrays need pickle, which is not run; save with .astype(float) or .astype(str)"
        )
    check_size(math.prod(shape), MOST_VALUES, "values")
    if math.prod(shape) * dtype.itemsize > size - file.tell():
        raise EOFError(
            f"an array claims the shape {shape}, but has only {size - file.tell()} bytes"
        )
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def parse_npz(file: IO[bytes], limit: int = MOST_BYTES) -> dict[str, np.ndarray]:
    """The arrays by name, if they unpack to `limit` bytes at most."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), limit)
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                raise ValueError(
                    f"it is not a NumPy archive, for it holds {member.filename!r}; "
                    "a table must be named .csv or .xlsx"
                )
            with archive.open(member) as stream:
                arrays[member.filename.removesuffix(".npy")] = parse_npy(stream, member.file_size)
    return arrays


def read_archive(path: Path, limit: int = MOST_BYTES) -> dict[str, np.ndarray]:
    """`parse_npz` of a file."""
    with path.open("rb") as file, reading(path):
        check_size(path.stat().st_size, limit)
        return parse_npz(file, limit)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` in one move, once it is whole and on disk.

    It keeps the old file's permissions. A symbolic link stays, and what it points to is replaced.
    """
    target = Path(os.path.realpath(path))
    if target.is_char_device() or target.is_fifo():  # such as /dev/null, which must stay what it is
        with target.open("wb") as file:
            yield file
        return
    partial = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.partial")
    # Whoever could open the new file before it has its permissions could go on reading it.
    mode = 0o600 if target.exists() else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            _copy_permissions(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    """As far as the user's rights and the file system allow."""
    if not old.exists():
        return
    facts = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, facts.st_gid)
            os.chown(new, facts.st_uid, -1)
    with suppress(OSError):
        shutil.copymode(old, new)
