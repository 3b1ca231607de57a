"""Read what a data file holds: MNIST in one of its forms, or a user's arrays, table or pictures."""

import io
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinygraph.data import pickles
from tinygraph.data.delimited import parse_csv
from tinygraph.data.files import MOST_VALUES, check_size, parse_npy, parse_npz, reading, unpacked
from tinygraph.data.headers import Wanted
from tinygraph.data.pictures import Pictures, picture_files, read_pictures
from tinygraph.data.table import Table
from tinygraph.data.workbooks import parse_parquet, parse_xlsx

MOST_TABLE_BYTES = 2**28
_TABLE_FORMS = dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "csv")
_TABLE_FORMS |= {".xlsx": "xlsx", ".xlsm": "xlsx", ".parquet": "parquet", ".pq": "parquet"}

Pair = tuple[np.ndarray, np.ndarray]


class Rows(NamedTuple):
    """Numbers without gaps, and perhaps their labels."""

    x: np.ndarray
    labels: np.ndarray | None
    columns: tuple[str, ...]


Contents = list[Pair] | Rows | Table | Pictures  # of a file. The first is one of MNIST's forms.


def table_form(path: Path) -> str | None:
    """By the file's name: "csv", "xlsx", "parquet", or None for what is no table."""
    return _TABLE_FORMS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def holds_pictures(path: Path) -> bool:
    """Whether it is a picture, or a folder of them and not one of IDX files."""
    return not any(path.glob("train-images*")) and bool(picture_files(path))


def read_table(path: Path, wanted: Wanted) -> Table:
    """A file that has a `table_form`."""
    with reading(path):
        content = unpacked(path, MOST_TABLE_BYTES)
        if table_form(path) == "xlsx":
            return parse_xlsx(content, wanted)
        if table_form(path) == "parquet":
            return parse_parquet(content, wanted)
        return parse_csv(content, wanted)


def read_file(
    path: Path,
    label_column: str | None = None,
    wanted: Wanted | None = None,
    picture: tuple[int, ...] | None = None,
) -> Contents:
    """MNIST's forms give (training, test) or (training, validation, test), as they are stored.

    `picture` is the shape to bring pictures into, if a model has decided it.
    """
    if table_form(path) and not path.is_dir():
        return read_table(path, wanted or Wanted())
    if holds_pictures(path):
        if label_column:
            raise ValueError(
                f"{path} has pictures, whose subfolders are their classes, not a column"
            )
        return read_pictures(path, picture)
    if path.is_dir():
        parts = ("train", "t10k")
        return [(_idx(path, part, "images", 3), _idx(path, part, "labels", 1)) for part in parts]
    with reading(path):
        content = unpacked(path, check_start=_check_kind)
        if content.startswith(b"PK"):
            return _from_arrays(parse_npz(io.BytesIO(content)), label_column)
        if content.startswith(np.lib.format.MAGIC_PREFIX):
            return _from_arrays({"x": parse_npy(io.BytesIO(content), len(content))}, label_column)
        return pickles.parse_pairs(content)


def _check_kind(start: bytes) -> None:
    if not start.startswith((b"PK", np.lib.format.MAGIC_PREFIX, *pickles.STARTS)):
        raise ValueError(
            "it is not a pickle like mnist.pkl.gz, an .npz, an .npy, "
            "or a table named .csv, .tsv, .xlsx or .parquet"
        )


def _from_arrays(arrays: dict[str, np.ndarray], label: str | None) -> list[Pair] | Rows:
    if {"x_train", "y_train", "x_test", "y_test"} <= set(arrays):
        return [(arrays[f"x_{part}"], arrays[f"y_{part}"]) for part in ("train", "test")]
    shapes = {name: array.shape for name, array in arrays.items()}
    usual = [name for name in arrays if name.lower() in ("y", "labels", "target", "arr_1")]
    label = label or (usual[0] if usual else None)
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
                content = unpacked(folder / name, check_start=lambda start: _idx_shape(start, axes))
                return _parse_idx(content, axes)
    raise ValueError(
        f"{folder} is not a folder of IDX files or of pictures: it has no {names[0]} or {names[1]}"
    )


def _idx_shape(content: bytes, axes: int) -> list[int]:
    """The header is 0, 0, 8 (for bytes), the number of axes, and a big-endian length for each."""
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
