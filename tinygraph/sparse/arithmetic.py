"""Sums, products and functions of sparse matrices. An operand may be dense unless it says not."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

import tinygraph.tensor as T
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import TensorType, upcast
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.sparse.arranging import converted, ensure_sorted_indices, sp_ones_like
from tinygraph.sparse.storage import (
    as_sparse_or_tensor_variable,
    as_sparse_variable,
    call,
    coordinates,
    csm_data,
    dense_from_sparse,
    from_dense,
    is_sparse,
    summed,
    with_data,
)
from tinygraph.sparse.type import SparseType, format_of

__all__ = [
    "add", "add_s_d", "add_s_s", "add_s_s_data", "arcsin", "arcsinh", "arctan", "arctanh", "ceil", "col_scale", "conj",
    "deg2rad", "dot", "eq", "expm1", "floor", "ge", "gt", "le", "log1p", "lt", "mul", "mul_s_d", "mul_s_s", "mul_s_v",
    "neg", "neq", "rad2deg", "rint", "row_scale", "sampling_dot", "sgn", "sin", "sinh", "sp_sum", "sqr", "sqrt",
    "structured_add", "structured_add_s_v", "structured_dot", "structured_exp", "structured_log",
    "structured_maximum", "structured_minimum", "structured_pow", "structured_sigmoid", "sub", "tan", "tanh",
    "true_dot", "trunc", "usmm",
]  # fmt: skip


def _on_stored(function: Any) -> Callable[..., Variable]:
    def apply(x: Any, *operands: TensorLike) -> Variable:
        """The function of this name in `T`, applied only to the elements that are stored."""
        x = summed(x)
        return with_data(x, function(csm_data(x), *operands))

    return apply


# These keep 0 at 0, so they are right for the whole matrix.
arcsin, arcsinh, arctan, arctanh = map(_on_stored, [T.arcsin, T.arcsinh, T.arctan, T.arctanh])
sin, sinh, tan, tanh = map(_on_stored, [T.sin, T.sinh, T.tan, T.tanh])
ceil, floor, rint, trunc = map(_on_stored, [T.ceil, T.floor, T.round_half_to_even, T.trunc])
expm1, log1p, sqr, sqrt = map(_on_stored, [T.expm1, T.log1p, T.sqr, T.sqrt])
conj, deg2rad, rad2deg, sgn = map(_on_stored, [T.conj, T.deg2rad, T.rad2deg, T.sgn])
# These do not, and yet leave the zeros alone.
structured_add = _on_stored(T.add)
structured_exp = _on_stored(T.exp)
structured_log = _on_stored(T.log)
structured_maximum = _on_stored(T.maximum)
structured_minimum = _on_stored(T.minimum)
structured_pow = _on_stored(T.pow)
structured_sigmoid = _on_stored(T.nnet.sigmoid)


def _sparse_first(x: Any, y: Any) -> tuple[Any, Any]:
    x, y = (x, y) if is_sparse(x) else (y, x)
    return as_sparse_variable(x), as_sparse_or_tensor_variable(y)


def _like(x: Variable, gradient: Variable) -> Variable:
    """A gradient that is sparse or dense as x is."""
    if is_sparse(x):
        sparse = gradient if is_sparse(gradient) else from_dense(format_of(x), gradient)
        return converted(sparse, format_of(x), sparse.dtype)
    return dense_from_sparse(gradient, structured=False) if is_sparse(gradient) else gradient


def _keeping_zeros(combine: Callable[[Any, Any], Any], x: Any, y: Any) -> Any:
    """SciPy drops a result that happens to be 0, which would then get no structured gradient."""
    result = combine(x, y)
    places = scipy.sparse.coo_matrix(combine(_stored(x), _stored(y)))
    if is_sparse(result) and result.nnz == places.nnz:
        return result
    listed = scipy.sparse.coo_matrix(result)
    data = np.concatenate([listed.data, np.zeros(places.nnz, listed.dtype)])
    rows = np.concatenate([listed.row, places.row])
    columns = np.concatenate([listed.col, places.col])
    return scipy.sparse.coo_matrix((data, (rows, columns)), result.shape)


def _stored(x: Any) -> Any:
    """True where a sparse x stores an element, and where a dense one is not 0."""
    if not is_sparse(x):
        return x != 0
    return type(x)((np.ones(x.data.shape, bool), x.indices, x.indptr), x.shape)


def neg(x: Any) -> Variable:
    """-x"""
    x = as_sparse_variable(x)
    return call("neg", operator.neg, [x], x.type, _neg_gradient)


def _neg_gradient(g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
    return [-g[0]]


def add(x: Any, y: Any) -> Variable:
    """x + y, which is dense if one of them is."""
    x, y = _sparse_first(x, y)
    if not is_sparse(y):
        return dense_from_sparse(x) + y
    kind = SparseType(format_of(x), upcast(x.dtype, y.dtype))
    return call("add", partial(_keeping_zeros, operator.add), [x, y], kind, _add_gradient)


def _add_gradient(g: list[Variable], y: list[Variable], *terms: Variable) -> list[Variable]:
    return [_like(term, g[0]) for term in terms]


def sub(x: Any, y: Any) -> Variable:
    """x - y"""
    return add(x, -as_sparse_or_tensor_variable(y))


def mul(x: Any, y: Any) -> Variable:
    """x * y element by element, which is sparse. A dense operand may be a scalar or a matrix."""
    x, y = _sparse_first(x, y)
    if y.ndim not in (0, 2):
        raise TypeError(f"mul takes a scalar or a matrix, but {y} is {y.type}; try col_scale")
    kind = SparseType(format_of(x), upcast(x.dtype, y.dtype))
    return call("mul", _product, [x, y], kind, _mul_gradient)


def _product(x: Any, y: Any) -> Any:
    if y.shape not in ((), x.shape):
        raise ValueError(f"dimension mismatch: shapes {x.shape} and {y.shape}")
    return _keeping_zeros(type(x).multiply, x, y) if is_sparse(y) else _times_dense(x, y)


def _times_dense(x: Any, y: np.ndarray) -> Any:
    return x.multiply(y) if y.shape else x * y[()]


def _mul_gradient(g: list[Variable], results: list[Variable], x: Variable, y: Variable) -> list:
    for_y = mul(x, g[0])
    return [mul(g[0], y), _like(y, for_y) if y.ndim else sp_sum(for_y)]


add_s_s = add_s_d = add
mul_s_s = mul_s_d = mul


def add_s_s_data(x: Any, y: Any) -> Variable:
    """x + y for two sparse matrices that store their elements in the same places."""
    x, y = ensure_sorted_indices(x), ensure_sorted_indices(y)
    return with_data(x, csm_data(x) + csm_data(y))


def row_scale(x: Any, s: TensorLike) -> Variable:
    """Each row of x times its entry of the dense vector s."""
    return col_scale(as_sparse_variable(x).T, s).T


def col_scale(x: Any, s: TensorLike) -> Variable:
    """Each column of x times its entry of the dense vector s."""
    x, s = as_sparse_variable(x), as_variable(s)
    kind = SparseType(format_of(x), upcast(x.dtype, s.dtype))
    return call("col_scale", _scaled, [x, s], kind, _scale_gradient)


def _scaled(x: Any, s: np.ndarray) -> Any:
    if s.shape != x.shape[1:]:
        raise ValueError(
            f"a vector of the shape {s.shape} cannot scale {x.shape[1]} rows or columns"
        )
    return x.multiply(s)


def _scale_gradient(g: list[Variable], y: list[Variable], x: Variable, s: Variable) -> list:
    return [col_scale(g[0], s), sp_sum(mul(x, g[0]), axis=0)]


mul_s_v = col_scale


def structured_add_s_v(x: Any, y: TensorLike) -> Variable:
    """Each stored element of x plus its column's entry of the dense vector y."""
    return add(x, col_scale(sp_ones_like(x), y))


def sp_sum(x: Any, axis: int | None = None, sparse_grad: bool = False) -> Variable:
    """The dense sum along `axis`, or of everything. With `sparse_grad` the gradient is structured."""
    if axis not in (None, 0, 1):
        raise ValueError(f"axis must be None, 0 or 1, not {axis}")
    x = as_sparse_variable(x)
    kind = TensorType(x.dtype, [] if axis is None else [False])
    return call("sum", partial(_sum, axis), [x], kind, partial(_sum_gradient, axis, sparse_grad))


def _sum(axis: int | None, x: Any) -> Any:
    return x.sum() if axis is None else np.asarray(x.sum(axis)).ravel()


def _sum_gradient(axis: int | None, structured: bool, g: list, y: list, x: Variable) -> list:
    if not structured:
        return [_like(x, T.alloc(g[0].dimshuffle(0, "x") if axis == 1 else g[0], *x.shape))]
    scale = mul if axis is None else row_scale if axis else col_scale
    return [scale(sp_ones_like(x), g[0])]


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Variable]:
    def apply(x: Any, y: Any) -> Variable:
        """A comparison of each element, in uint8. It is sparse if both operands are."""
        x, y = as_sparse_or_tensor_variable(x), as_sparse_or_tensor_variable(y)
        result = compare(*[z.toarray() if is_sparse(z) else z for z in (x, y)]).astype("uint8")  # type: ignore[attr-defined]
        return from_dense(format_of(x), result) if is_sparse(x) and is_sparse(y) else result

    return apply


eq, neq, lt, le, gt, ge = map(_comparison, [T.eq, T.neq, T.lt, T.le, T.gt, T.ge])


# Products


def dot(x: Any, y: Any) -> Variable:
    """The dense matrix product. A dense operand may be a vector. Every element gets a gradient."""
    x, y = as_sparse_or_tensor_variable(x), as_sparse_or_tensor_variable(y)
    if not (is_sparse(x) or is_sparse(y)):
        raise TypeError("sparse.dot takes at least one sparse matrix; for two dense ones use T.dot")
    return _dense_product(x, y, structured=False)


def structured_dot(x: Any, y: Any) -> Variable:
    """The matrix product, which is sparse if both are. The gradient is structured."""
    x, y = as_sparse_or_tensor_variable(x), as_sparse_or_tensor_variable(y)
    if is_sparse(x) and is_sparse(y):
        x = summed(x)
        return true_dot(with_data(x, csm_data(x)), y)
    if not (is_sparse(x) or is_sparse(y)):
        raise TypeError("structured_dot takes at least one sparse matrix")
    return _dense_product(x, y, structured=True)


def _dense_product(x: Variable, y: Variable, structured: bool) -> Variable:
    if x.ndim == 1:
        return _dense_product(x.dimshuffle("x", 0), y, structured)[0]
    if y.ndim == 1:
        return _dense_product(x, y.dimshuffle(0, "x"), structured)[:, 0]
    if x.ndim != 2 or y.ndim != 2:
        raise TypeError(f"a sparse product takes matrices or vectors, not {x.type} and {y.type}")
    kind = TensorType(upcast(x.dtype, y.dtype), [False, False])
    return call("dot", _as_array, [x, y], kind, partial(_dot_gradient, structured))


def _as_array(x: Any, y: Any) -> np.ndarray:
    product = x @ y
    return product.toarray() if is_sparse(product) else np.asarray(product)


def _dot_gradient(structured: bool, g: list, results: list, x: Variable, y: Variable) -> list:
    gradients = []
    for operand, left, right in [(x, g[0], y.T), (y, x.T, g[0])]:
        if structured and is_sparse(operand):
            gradients.append(sampling_dot(left, right.T, sp_ones_like(operand)))
        else:
            product = dot(left, right) if is_sparse(left) or is_sparse(right) else left.dot(right)
            gradients.append(_like(operand, product))
    return gradients


def true_dot(x: Any, y: Any, grad_preserves_dense: bool = True) -> Variable:
    """The sparse matrix product. A dense operand always gets a dense gradient."""
    x, y = as_sparse_or_tensor_variable(x), as_sparse_or_tensor_variable(y)
    kind = SparseType(_sparse_first(x, y)[0].type.format, upcast(x.dtype, y.dtype))
    compute = partial(_keeping_zeros, operator.matmul)
    return call("true_dot", compute, [x, y], kind, _true_dot_gradient)


def _true_dot_gradient(
    g: list[Variable], results: list[Variable], x: Variable, y: Variable
) -> list:
    return [_like(x, true_dot(g[0], y.T)), _like(y, true_dot(x.T, g[0]))]


def sampling_dot(x: TensorLike, y: TensorLike, p: Any) -> Variable:
    """p * dot(x, y.T) for dense x and y, computed only where the sparse p stores an element."""
    p = summed(p)
    rows, columns = coordinates(p)
    return with_data(p, csm_data(p) * (as_variable(x)[rows] * as_variable(y)[columns]).sum(axis=1))


def usmm(alpha: TensorLike, x: Any, y: Any, z: TensorLike) -> Variable:
    """alpha * dot(x, y) + z"""
    return dot(x, y) * alpha + z
