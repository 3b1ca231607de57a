"""`T.nlinalg`: the linear algebra of `numpy.linalg`, which computes it on the host.

In a gradient rule, `g` lists the gradients of the results, and `y` the results.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import TensorType, upcast
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.namespaces import moved_names
from tinygraph.ops.elemwise import floating
from tinygraph.ops.external import host_call
from tinygraph.ops.scalar import eq, neq, switch
from tinygraph.tensor.cofactors import cofactors
from tinygraph.tensor.products import dot
from tinygraph.tensor.selections import diag, diagonal, identity_like, tril, triu

__all__ = [
    "AllocDiag", "Det", "Eig", "Eigh", "ExtractDiag", "MatrixInverse", "MatrixPinv",
    "QRFull", "QRIncomplete", "SVD", "TensorInv", "TensorSolve",
    "alloc_diag", "det", "diag", "eig", "eigh", "extract_diag", "lstsq", "matrix_dot",
    "matrix_inverse", "matrix_power", "norm", "pinv", "qr", "svd", "tensorinv", "tensorsolve", "trace",
]  # fmt: skip

alloc_diag = diag
extract_diag = diagonal


@composed(1)
def det(x: TensorLike) -> Variable:
    """The determinant: (n, n) -> a scalar."""
    x = _matrix(x)
    return host_call("det", np.linalg.det, [x], _types(x.dtype, 0), _det_gradient)[0]


def _det_gradient(g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
    return [g[0] * cofactors(x)]


@composed(1)
def matrix_inverse(x: TensorLike) -> Variable:
    """The inverse: (n, n) -> (n, n)."""
    x = _matrix(x)
    return host_call("matrix_inverse", np.linalg.inv, [x], [x.type], _inverse_gradient)[0]


def _inverse_gradient(g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
    return [-matrix_dot(y[0].T, g[0], y[0].T)]


def pinv(x: TensorLike) -> Variable:
    """The pseudo-inverse: (n, m) -> (m, n). Its gradient takes the rank to stay the same."""
    x = _matrix(x)
    return host_call("pinv", np.linalg.pinv, [x], [x.T.type], _pinv_gradient)[0]


def _pinv_gradient(g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
    z, slope = y[0], g[0]
    outside_columns = identity_like(x.dot(z)) - x.dot(z)
    outside_rows = identity_like(z.dot(x)) - z.dot(x)
    as_for_an_inverse = -matrix_dot(z.T, slope, z.T)
    return [
        as_for_an_inverse
        + matrix_dot(outside_columns, slope.T, z, z.T)
        + matrix_dot(z.T, z, slope.T, outside_rows)
    ]


def eig(x: TensorLike) -> list[Variable]:
    """The eigenvalues (n,), and the eigenvectors as columns (n, n). They must be real."""
    x = _matrix(x)
    return host_call("eig", _real_eig, [x], _types(x.dtype, 1, 2))


def _real_eig(x: np.ndarray) -> Sequence[np.ndarray]:
    values, vectors = np.linalg.eig(x)
    if values.imag.any():
        raise ValueError("the matrix has complex eigenvalues, which a tensor cannot hold")
    return values.real, vectors.real


def eigh(a: TensorLike, UPLO: str = "L") -> list[Variable]:
    """As `eig`, in rising order, for a symmetric matrix of which only one triangle is read."""
    if UPLO not in ("L", "U"):
        raise ValueError(f"UPLO must be L or U, not {UPLO!r}")
    a = _matrix(a)
    compute, gradient = partial(np.linalg.eigh, UPLO=UPLO), partial(_eigh_gradient, UPLO == "L")
    return host_call("eigh", compute, [a], _types(a.dtype, 1, 2), gradient)


def _eigh_gradient(lower: bool, g: list[Variable], y: list[Variable], a: Variable) -> list:
    values, vectors = y
    # Each vector turns towards each other one, and the faster the closer their eigenvalues are.
    turns = switch(identity_like(vectors), 0, vectors.T.dot(g[1]))
    gaps = values - values.dimshuffle(0, "x")
    gaps = switch(eq(gaps, 0) & eq(turns, 0), 1, gaps)
    return [_folded(matrix_dot(vectors, diag(g[0]) + turns / gaps, vectors.T), lower)]


def _folded(gradient: Variable, lower: bool) -> Variable:
    """The gradient for the one triangle from which a symmetric matrix was read."""
    if lower:
        return tril(gradient) + triu(gradient, 1).T
    return triu(gradient) + tril(gradient, -1).T


def qr(a: TensorLike, mode: str = "reduced") -> Any:
    """[q, r] with a = q r, or only r for the mode "r". The modes are NumPy's."""
    ranks = {"reduced": (2, 2), "complete": (2, 2), "r": (2,), "raw": (2, 1)}
    if mode not in ranks:
        raise ValueError(f"mode must be one of {', '.join(ranks)}, not {mode!r}")
    a = _matrix(a)
    results = host_call("qr", partial(np.linalg.qr, mode=mode), [a], _types(a.dtype, *ranks[mode]))
    return results[0] if mode == "r" else results


def svd(a: TensorLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """[u, s, vt] with a = u diag(s) vt, or only the singular values s."""
    a = _matrix(a)
    compute = partial(np.linalg.svd, full_matrices=bool(full_matrices), compute_uv=bool(compute_uv))
    if compute_uv:
        return host_call("svd", compute, [a], _types(a.dtype, 2, 1, 2))
    return host_call("svd", compute, [a], _types(a.dtype, 1), _singular_values_gradient)[0]


def _singular_values_gradient(g: list[Variable], y: list[Variable], a: Variable) -> list[Variable]:
    u, _, vt = svd(a, full_matrices=False)
    return [(u * g[0]).dot(vt)]


def lstsq() -> Any:
    """`lstsq()(a, b, rcond)` is NumPy's [solution, residuals, rank, singular values]."""
    return _least_squares


def _least_squares(a: TensorLike, b: TensorLike, rcond: TensorLike) -> list[Variable]:
    b = as_variable(b)
    types = [*_types(config.floatX, b.ndim), *_types("float64", 1), *_types("int64", 0)]
    return host_call("lstsq", np.linalg.lstsq, [a, b, rcond], [*types, *_types("float64", 1)])


def tensorinv(a: TensorLike, ind: int = 2) -> Variable:
    """The inverse for `tensordot(inverse, a, ind)`. It has the first `ind` axes of a last."""
    a = as_variable(a)
    square = a.reshape((a.shape[:ind].prod(), -1))
    sizes = list(a.shape)
    return matrix_inverse(square).reshape(sizes[ind:] + sizes[:ind])


def tensorsolve(a: TensorLike, b: TensorLike, axes: Sequence[int] | None = None) -> Variable:
    """The x for which `tensordot(a, x, x.ndim)` is b. First `axes` of a are moved to the end."""
    a, b = as_variable(a), as_variable(b)
    _, dtype = floating(upcast(a.dtype, b.dtype))
    compute = partial(np.linalg.tensorsolve, axes=axes)
    return host_call("tensorsolve", compute, [a, b], _types(dtype, a.ndim - b.ndim))[0]


@composed(1)
def trace(x: TensorLike) -> Variable:
    """The sum of the diagonal."""
    return as_variable(x).trace()


def matrix_dot(*args: TensorLike) -> Variable:
    """The product of several matrices, from the left."""
    return reduce(dot, map(as_variable, args))


def matrix_power(M: TensorLike, n: int) -> Variable:
    """The product of n copies of a square matrix, or for n < 0 of its inverse."""
    M = as_variable(M)
    if n == 0:
        return identity_like(M)
    return matrix_dot(*[M if n > 0 else matrix_inverse(M)] * abs(n))


def norm(x: TensorLike, ord: float | str | None = None) -> Variable:
    """NumPy's norm of a vector or a matrix. Infinity may be written "inf"."""
    x = as_variable(x)
    if x.ndim > 2:
        raise NotImplementedError(f"norm takes a vector or a matrix, but {x} is {x.type}")
    if x.ndim == 0 or x.ndim == 1 and ord == "fro":
        raise ValueError(f"{x} is {x.type}, which has no norm of order {ord}")
    if ord is None or ord == "fro":
        return (x**2).sum() ** 0.5
    order = float(ord)
    if x.ndim == 1 and np.isfinite(order):
        return neq(x, 0).sum() if order == 0 else x.norm(order)
    if x.ndim == 2 and abs(order) not in (1, np.inf):
        raise ValueError(f"a matrix has the norms fro, 1, -1, inf and -inf, not {ord}")
    sizes = abs(x) if x.ndim == 1 else abs(x).sum(axis=0 if abs(order) == 1 else 1)
    return sizes.max() if order > 0 else sizes.min()


# Theano's op classes. An instance of one is the function that does its work.


def Det() -> Callable[..., Any]:
    """`Det()(x)` is `det(x)`."""
    return det


def Eig() -> Callable[..., Any]:
    """`Eig()(x)` is `eig(x)`."""
    return eig


def Eigh(UPLO: str = "L") -> Callable[..., Any]:
    """`Eigh(UPLO)(x)` is `eigh(x, UPLO)`."""
    return partial(eigh, UPLO=UPLO)


def MatrixInverse() -> Callable[..., Any]:
    """`MatrixInverse()(x)` is `matrix_inverse(x)`."""
    return matrix_inverse


def MatrixPinv() -> Callable[..., Any]:
    """`MatrixPinv()(x)` is `pinv(x)`."""
    return pinv


def SVD(full_matrices: bool = True, compute_uv: bool = True) -> Callable[..., Any]:
    """`SVD()(x)` is `svd(x)`."""
    return lambda a: svd(a, full_matrices, compute_uv)


def QRFull(mode: str) -> Callable[..., Any]:
    """`QRFull(mode)(x)` is `qr(x, mode)`."""
    return partial(qr, mode=mode)


QRIncomplete = QRFull


def TensorInv(ind: int = 2) -> Callable[..., Any]:
    """`TensorInv(ind)(x)` is `tensorinv(x, ind)`."""
    return partial(tensorinv, ind=ind)


def TensorSolve(axes: Any = None) -> Callable[..., Any]:
    """`TensorSolve(axes)(a, b)` is `tensorsolve(a, b, axes)`."""
    return partial(tensorsolve, axes=axes)


def AllocDiag() -> Callable[..., Any]:
    """`AllocDiag()(x)` is `alloc_diag(x)`."""
    return alloc_diag


def ExtractDiag(
    offset: int = 0, axis1: int = 0, axis2: int = 1, view: bool = False
) -> Callable[..., Any]:
    """`ExtractDiag(offset)(x)` is `T.diagonal(x, offset)`."""
    return lambda a: diagonal(a, offset, axis1, axis2)


def _matrix(x: TensorLike) -> Variable:
    x = as_variable(x)
    if x.ndim != 2:
        raise TypeError(f"expected a matrix, but {x} is {x.type}")
    return x.astype(floating(x.dtype)[1])


def _types(dtype: str, *ranks: int) -> list[TensorType]:
    return [TensorType(dtype, [False] * rank) for rank in ranks]


__getattr__ = moved_names(__name__)
