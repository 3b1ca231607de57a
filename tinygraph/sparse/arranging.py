"""Picking from sparse matrices, joining them, and changing how they are stored."""

from collections.abc import Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import scipy.sparse

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import upcast
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.checks import require
from tinygraph.ops.scalar import eq
from tinygraph.sparse.storage import (
    as_sparse_variable,
    call,
    csm_data,
    from_elements,
    get_item_2lists,
    passed_on,
    summed,
    with_data,
)
from tinygraph.sparse.type import SparseType, format_of
from tinygraph.tensor.shapes import arange, zeros

__all__ = [
    "cast", "clean", "construct_sparse_from_list", "diag", "ensure_sorted_indices", "get_item", "get_item_2d",
    "get_item_list", "get_item_scalar", "hstack", "remove0", "sp_ones_like", "sp_zeros_like", "square_diagonal",
    "transpose", "vstack",
]  # fmt: skip


def converted(x: Any, format: str, dtype: Any) -> Variable:
    """x in this format and dtype."""
    x, kind = as_sparse_variable(x), SparseType(format, dtype)
    return (
        x if x.type == kind else call("convert", methodcaller("copy"), [x], kind, _converted_back)
    )


def _converted_back(g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
    return [converted(g[0], format_of(x), x.dtype if "float" in x.dtype else g[0].dtype)]


def cast(variable: Any, dtype: Any) -> Variable:
    """The matrix in another dtype."""
    return converted(variable, variable.format, dtype)


def transpose(x: Any) -> Variable:
    """The transpose. That of a csr matrix is csc, and the other way round."""
    x = as_sparse_variable(x)
    kind = SparseType({"csr": "csc", "csc": "csr", "bsr": "bsr"}[format_of(x)], x.dtype)
    return call("transpose", methodcaller("transpose"), [x], kind, _transposed_back)


def _transposed_back(g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
    return [transpose(g[0])]


def sp_ones_like(x: Any) -> Variable:
    """A matrix with 1 wherever x stores an element."""
    x = summed(x)
    return with_data(x, csm_data(x).ones_like())


def sp_zeros_like(x: Any) -> Variable:
    """A matrix of the same shape that stores nothing."""
    x, nowhere = as_sparse_variable(x), zeros([0], "int32")
    return from_elements(format_of(x), zeros([0], x.dtype), nowhere, nowhere, x.shape)


def remove0(x: Any) -> Variable:
    """The same matrix, without stored zeros."""
    x = as_sparse_variable(x)
    return call("remove0", _without_zeros, [x], x.type, passed_on)


def _without_zeros(x: Any) -> Any:
    x.eliminate_zeros()
    return x


def ensure_sorted_indices(x: Any) -> Variable:
    """The same matrix, with each row's or column's elements stored in order."""
    x = as_sparse_variable(x)
    return call("sorted_indices", methodcaller("sorted_indices"), [x], x.type, passed_on)


def clean(x: Any) -> Variable:
    """`remove0` and `ensure_sorted_indices`."""
    return ensure_sorted_indices(remove0(x))


def diag(x: Any) -> Variable:
    """The diagonal of a square matrix, as a dense vector."""
    x = as_sparse_variable(x)
    height, width = x.shape
    steps = arange(require(height, eq(height, width), "diag takes a square matrix"))
    return get_item_2lists(x, steps, steps)


def square_diagonal(diag: TensorLike) -> Variable:
    """The csc matrix with this dense vector as its diagonal."""
    diag = as_variable(diag)
    steps = arange(diag.shape[0])
    return from_elements("csc", diag, steps, steps, [diag.shape[0], diag.shape[0]])


def construct_sparse_from_list(x: TensorLike, values: TensorLike, ilist: TensorLike) -> Variable:
    """A csc matrix shaped like the dense x, with the rows `values` added at the rows `ilist`."""
    values, rows = as_variable(values), as_variable(ilist)
    count, width = values.shape[0], values.shape[1]
    columns = arange(count * width) % width
    return from_elements("csc", values.flatten(), rows.repeat(width), columns, as_variable(x).shape)


def get_item(x: Any, key: Any) -> Variable:
    """`x[key]`: two integers give a scalar, two lists a dense vector, and the rest a matrix."""
    rows, columns = (*key, slice(None))[:2] if isinstance(key, tuple) else (key, slice(None))
    if isinstance(rows, slice) or isinstance(columns, slice):
        return get_item_2d(x, (rows, columns))
    if as_variable(rows).ndim == as_variable(columns).ndim == 0:
        return get_item_scalar(x, (rows, columns))
    return get_item_2lists(x, rows, columns)


def get_item_scalar(x: Any, index: Sequence[TensorLike]) -> Variable:
    """The element at (row, column)."""
    return get_item_2lists(x, [index[0]], [index[1]])[0]


def get_item_list(x: Any, index: TensorLike) -> Variable:
    """The matrix of these rows."""
    return get_item_2d(x, (index, slice(None)))


def get_item_2d(x: Any, index: Sequence[Any]) -> Variable:
    """The matrix of some rows and columns. Each of the two is a slice or a vector of positions."""
    x = as_sparse_variable(x)
    positions = [arange(length)[part] for length, part in zip(x.shape, (*index, slice(None)))]
    if any(part.ndim != 1 for part in positions):
        raise ValueError("a sparse matrix keeps both its axes: write x[i : i + 1] for a row")
    return call("part", _part, [x, *positions], x.type, _part_put_back)


def _part(x: Any, rows: np.ndarray, columns: np.ndarray) -> Any:
    return x[rows][:, columns]


def _part_put_back(g: list[Variable], y: list[Variable], x: Variable, *key: Variable) -> list[Any]:
    kind = SparseType(format_of(x), g[0].dtype)
    return [call("put_back", _in_whole, [g[0], *key, x.shape], kind, _part_again), None, None]


def _in_whole(part: Any, rows: np.ndarray, columns: np.ndarray, shape: np.ndarray) -> Any:
    listed = part.tocoo()
    places = rows[listed.row], columns[listed.col]
    return scipy.sparse.coo_matrix((listed.data, places), tuple(shape))


def _part_again(g: list[Variable], y: list[Variable], part: Variable, *key: Variable) -> list[Any]:
    return [get_item_2d(g[0], key[:2]), None, None, None]


def hstack(blocks: Sequence[Any], format: str | None = None, dtype: Any = None) -> Variable:
    """The matrices side by side."""
    return _stacked(1, blocks, format, dtype)


def vstack(blocks: Sequence[Any], format: str | None = None, dtype: Any = None) -> Variable:
    """The matrices one above the other."""
    return _stacked(0, blocks, format, dtype)


def _stacked(axis: int, blocks: Sequence[Any], format: str | None, dtype: Any) -> Variable:
    parts = [as_sparse_variable(block) for block in blocks]
    if not parts:
        raise ValueError("cannot join an empty list of matrices")
    kind = SparseType(format or "csc", dtype or upcast(*[part.dtype for part in parts]))
    return call("stack", partial(_joined, axis), parts, kind, partial(_parted, axis))


def _joined(axis: int, *blocks: Any) -> Any:
    return (scipy.sparse.hstack if axis else scipy.sparse.vstack)(blocks)


def _parted(axis: int, g: list[Variable], y: list[Variable], *blocks: Variable) -> list[Variable]:
    gradients = []
    start: Any = 0
    for block in blocks:
        stop = start + block.shape[axis]
        part = get_item_2d(g[0], (slice(None),) * axis + (slice(start, stop),))
        gradients.append(converted(part, format_of(block), part.dtype))
        start = stop
    return gradients
