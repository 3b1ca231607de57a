"""Making sparse matrices and taking them apart. The rest of the package is composed from these.

In a gradient rule, `g` lists the gradients of the results, and `y` the results. A rule is called
structured if it gives a gradient only to the elements that are stored.

SciPy lets a matrix store several entries for one place, and the element there is their sum. Only
`CSR`, `CSC` and `csm_properties` deal in entries. Every other function sees the sums, and a
gradient holds the slope of each place once.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import Pick
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.external import host_call, with_own_class
from tinygraph.ops.markers import DisconnectedGrad
from tinygraph.ops.scalar import gt, switch
from tinygraph.sparse.type import SparseSharedVariable, SparseType, format_of

__all__ = [
    "CSC", "CSM", "CSR", "DenseFromSparse", "SparseFromDense", "as_sparse", "as_sparse_or_tensor_variable",
    "as_sparse_variable", "bsr_matrix", "constant", "csc_dmatrix", "csc_fmatrix", "csc_from_dense", "csc_matrix",
    "csm_data", "csm_indices", "csm_indptr", "csm_properties", "csm_shape", "csr_dmatrix", "csr_fmatrix",
    "csr_from_dense", "csr_matrix", "dense_from_sparse", "get_item_2lists", "matrix", "shared",
]  # fmt: skip

Rule = Callable[..., Sequence[Any]]
_INDICES = TensorType("int32", [False])

csc_dmatrix = SparseType("csc", "float64")
csc_fmatrix = SparseType("csc", "float32")
csr_dmatrix = SparseType("csr", "float64")
csr_fmatrix = SparseType("csr", "float32")


def matrix(format: str, name: str | None = None, dtype: Any = None) -> Variable:
    """A symbolic sparse matrix of this format: csr, csc or bsr."""
    return SparseType(format, dtype or config.floatX)(name)


bsr_matrix = partial(matrix, "bsr")
csc_matrix = partial(matrix, "csc")
csr_matrix = partial(matrix, "csr")


def shared(
    value: Any,
    name: str | None = None,
    strict: bool = False,
    allow_downcast: bool | None = None,
    borrow: bool = False,
    format: str | None = None,
) -> SparseSharedVariable:
    """A variable that holds a SciPy matrix between calls. `tinygraph.shared` does the same."""
    kind = SparseType(format or value.format, value.dtype)
    return SparseSharedVariable(kind, value, name, strict, allow_downcast, borrow)


def constant(x: Any, name: str | None = None) -> Variable:
    """A fixed SciPy matrix."""
    if not scipy.sparse.issparse(x):
        raise TypeError(f"expected a sparse matrix, not {x!r:.60}")
    fixed = call("constant", x.copy().copy, [], SparseType(x.format, x.dtype))
    fixed.name = name
    return fixed


def is_sparse(x: Any) -> bool:
    """Whether x is a sparse variable or a SciPy matrix."""
    return isinstance(getattr(x, "type", None), SparseType) or scipy.sparse.issparse(x)


def as_sparse_variable(x: Any, name: str | None = None) -> Any:
    """x itself if it is a sparse variable, and otherwise a constant."""
    if not isinstance(x, Variable):
        return constant(x, name)
    if not is_sparse(x):
        raise TypeError(f"expected a sparse matrix, but {x} is {x.type}")
    return x if hasattr(x, "format") or x.op is None else with_own_class(x)


as_sparse = as_sparse_variable


def as_sparse_or_tensor_variable(x: Any, name: str | None = None) -> Variable:
    """x as a variable, sparse or dense as it comes."""
    return as_sparse_variable(x, name) if is_sparse(x) else as_variable(x)


def call(
    name: str, compute: Any, inputs: Sequence[Any], kind: Any, rule: Rule | None = None
) -> Any:
    """`host_call` for one result. `compute` meets no matrix with two entries for one place."""
    return host_call(name, partial(_on_sums, compute), inputs, [kind], rule)[0]


def _on_sums(compute: Any, *values: Any) -> Any:
    return compute(*[_summed(x) if scipy.sparse.issparse(x) else x for x in values])


def _summed(x: Any) -> Any:
    if x.has_canonical_format:
        return x
    sums = x.copy()
    sums.sum_duplicates()
    return sums if sums.nnz < x.nnz else x  # which keeps its order, if nothing repeats


def summed(x: Any) -> Variable:
    """The same matrix, with one entry for each place."""
    x = as_sparse_variable(x)
    return call("summed", _summed, [x], x.type, passed_on)


def passed_on(g: list[Variable], y: list[Variable], *inputs: Variable) -> list[Variable]:
    """The rule of a sum, and of whatever changes only how a matrix is stored."""
    return g * len(inputs)


# Dense and sparse


def dense_from_sparse(x: Any, structured: bool = True) -> Variable:
    """The same matrix, dense."""
    x = as_sparse_variable(x)
    kind = TensorType(x.dtype, [False, False])
    return call("toarray", _dense, [x], kind, partial(_dense_gradient, structured))


def _dense(x: Any) -> np.ndarray:
    return x.toarray()


def _dense_gradient(structured: bool, g: list[Variable], y: list[Variable], x: Variable) -> list:
    if structured:
        places = summed(x)
        return [with_data(places, g[0][coordinates(places)])]
    return [from_dense(format_of(x), g[0])]


def from_dense(format: str, x: TensorLike) -> Variable:
    """A dense matrix as a sparse one, which stores the elements that are not 0."""
    x = as_variable(x)
    if x.ndim > 2:
        raise TypeError(f"a sparse matrix has two axes, but {x} is {x.type}")
    x = x.dimshuffle(*"x" * (2 - x.ndim), *range(x.ndim))
    return call(format, np.asarray, [x], SparseType(format, x.dtype), _from_dense_gradient)


def _from_dense_gradient(g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
    return [dense_from_sparse(g[0], structured=False)]


csc_from_dense = partial(from_dense, "csc")
csr_from_dense = partial(from_dense, "csr")


# The arrays in which SciPy keeps a matrix


def csm_properties(x: Any) -> list[Variable]:
    """SciPy's [data, indices, indptr, shape] of a csr or csc matrix. The gradient is structured."""
    x = as_sparse_variable(x)
    types = [TensorType(x.dtype, [False]), _INDICES, _INDICES, _INDICES]
    data, *structure = host_call("csm_properties", _properties, [x], types, _properties_gradient)
    maker = x.inputs[0] if isinstance(x.op, Pick) else x
    if getattr(maker.op, "gradient", None) is _assembled_gradient:
        data = host_call("csm_data", _data, [x, maker.inputs[0]], types[:1], _entries_gradient)[0]
    return [data, *structure]


def _data(x: Any, source: np.ndarray) -> np.ndarray:
    return x.data


def _entries_gradient(g: list[Variable], y: list[Variable], x: Variable, source: Variable) -> list:
    """x was put together from the data `source`.

    Entries in one place may differ in slope, which no matrix can say. So theirs go past x.
    """
    counts = get_item_2lists(with_data(x, y[0].ones_like()), *coordinates(x))
    shares_its_place = gt(counts, 1)
    return [with_data(x, switch(shares_its_place, 0, g[0])), switch(shares_its_place, g[0], 0)]


def _properties(x: Any) -> tuple[Any, ...]:
    return x.data.ravel(), x.indices, x.indptr, np.array(x.shape)


def _properties_gradient(g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
    return [with_data(x, g[0])]


def csm_data(x: Any) -> Variable:
    """The elements that are stored, as a vector."""
    return csm_properties(x)[0]


def csm_indices(x: Any) -> Variable:
    """For each stored element, its column in a csr matrix or its row in a csc matrix."""
    return csm_properties(x)[1]


def csm_indptr(x: Any) -> Variable:
    """Where each row of a csr matrix, or each column of a csc matrix, begins in the data."""
    return csm_properties(x)[2]


def csm_shape(x: Any) -> Variable:
    """The numbers of rows and columns. Reading them sends no gradient to x."""
    return call("shape", _shape, [DisconnectedGrad()(as_sparse_variable(x))], _INDICES)


def _shape(x: Any) -> np.ndarray:
    return np.array(x.shape)


def from_properties(
    format: str, data: TensorLike, indices: TensorLike, indptr: TensorLike, shape: TensorLike
) -> Variable:
    """The inverse of `csm_properties`."""
    if format not in ("csr", "csc"):
        raise ValueError(f"only csr and csc matrices are put together from arrays, not {format}")
    kind = SparseType(format, as_variable(data).dtype)
    compute = partial(_assembled, format)
    return call(format, compute, [data, indices, indptr, shape], kind, _assembled_gradient)


def _assembled(format: str, data: Any, indices: Any, indptr: Any, shape: Any) -> Any:
    made = getattr(scipy.sparse, f"{format}_matrix")((data, indices, indptr), tuple(shape))
    made.check_format()  # SciPy's loops trust the indices
    return made


def _assembled_gradient(g: list[Variable], y: list[Variable], *inputs: Variable) -> list[Any]:
    return [get_item_2lists(g[0], *coordinates(y[0])), None, None, None]


def with_data(x: Any, data: TensorLike) -> Variable:
    """A matrix that stores `data` in the places where x stores its own."""
    _, *structure = csm_properties(x)
    return from_properties(format_of(x), data, *structure)


CSC = partial(from_properties, "csc")
CSR = partial(from_properties, "csr")


# Elements by row and column


def coordinates(x: Any) -> tuple[Variable, ...]:
    """The row and the column of each stored element, in the order of `csm_data`."""
    return tuple(host_call("coordinates", _coordinates, [x], [_INDICES, _INDICES]))


def _coordinates(x: Any) -> tuple[np.ndarray, np.ndarray]:
    listed = x.tocoo()
    return listed.row, listed.col


def get_item_2lists(x: Any, rows: TensorLike, columns: TensorLike) -> Variable:
    """The dense vector of the elements `x[rows[i], columns[i]]`."""
    x = as_sparse_variable(x)
    return call("elements", _elements, [x, rows, columns], TensorType(x.dtype, [False]), _put_back)


def _elements(x: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.asarray(x.tocsr()[rows, columns]).ravel() if len(rows) else np.empty(0)


def _put_back(g: list[Variable], y: list[Variable], x: Variable, *key: Variable) -> list[Any]:
    height, width = shape = x.shape
    placed = from_elements(format_of(x), g[0], key[0] % height, key[1] % width, shape)
    return [placed, None, None]


def from_elements(
    format: str, data: Variable, rows: TensorLike, columns: TensorLike, shape: TensorLike
) -> Variable:
    """A matrix with `data[i]` at `(rows[i], columns[i])`. Elements in one place add up."""
    kind = SparseType(format, data.dtype)
    return call("from_elements", _placed, [data, rows, columns, shape], kind, _taken_back)


def _placed(data: Any, rows: Any, columns: Any, shape: Any) -> Any:
    return scipy.sparse.coo_matrix((data, (rows, columns)), tuple(shape))


def _taken_back(g: list[Variable], y: list[Variable], data: Variable, *rest: Variable) -> list[Any]:
    return [get_item_2lists(g[0], rest[0], rest[1]), None, None, None]


# Theano's op classes. An instance of one is the function that does its work.


def CSM(format: str) -> Callable[..., Any]:
    """`CSM(format)(data, indices, indptr, shape)` is the sparse matrix of these parts."""
    return partial(from_properties, format)


def DenseFromSparse(structured: bool = True) -> Callable[..., Any]:
    """`DenseFromSparse()(x)` is `dense_from_sparse(x)`."""
    return partial(dense_from_sparse, structured=structured)


def SparseFromDense(format: str) -> Callable[..., Any]:
    """`SparseFromDense(format)(x)` is `x` as a "csr" or "csc" matrix."""
    return partial(from_dense, format)
