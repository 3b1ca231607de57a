"""`T.slinalg`: the linear algebra of `scipy.linalg`, which computes it on the host.

In a gradient rule, `g` lists the gradients of the results, and `y` the results.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import TensorType, upcast
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.elemwise import floating
from tinygraph.ops.external import host_call
from tinygraph.ops.scalar import isnan, switch
from tinygraph.ops.shape import concatenate, lengths, shape_padleft
from tinygraph.pickles import Picklable
from tinygraph.tensor.nlinalg import _folded, _matrix, _types
from tinygraph.tensor.products import outer
from tinygraph.tensor.selections import identity_like, tril, triu

__all__ = [
    "Cholesky", "Eigvalsh", "Expm", "Solve", "cholesky", "eigvalsh", "expm", "kron", "solve",
    "solve_lower_triangular", "solve_symmetric", "solve_upper_triangular",
]  # fmt: skip

_STRUCTURES = (
    "general", "symmetric", "lower_triangular", "upper_triangular", "hermitian", "banded",
    "diagonal", "toeplitz",
)  # fmt: skip


@dataclass(frozen=True)
class Solve(Picklable):
    """`Solve()(A, b)` is the x with A x = b, for a vector or a matrix b.

    A triangular `A_structure` reads only that triangle. The other options tuned Theano.
    """

    A_structure: str = "general"
    lower: bool = False
    overwrite_A: bool = False
    overwrite_b: bool = False

    def __post_init__(self) -> None:
        if self.A_structure not in _STRUCTURES:
            raise ValueError(f"A_structure must be one of {', '.join(_STRUCTURES)}")

    def __call__(self, A: TensorLike, b: TensorLike) -> Variable:
        A, b = _matrix(A), as_variable(b)
        if b.ndim not in (1, 2):
            raise TypeError(f"solve takes a vector or a matrix, but {b} is {b.type}")
        kind = TensorType(floating(upcast(A.dtype, b.dtype))[1], b.broadcastable)
        return host_call("solve", self._compute, [A, b], [kind], self._gradient)[0]

    def _compute(self, A: np.ndarray, b: np.ndarray) -> np.ndarray:
        if not self.A_structure.endswith("triangular"):
            return np.linalg.solve(A, b)
        is_lower = self.A_structure == "lower_triangular"
        return scipy.linalg.solve_triangular(A, b, lower=is_lower, check_finite=False)

    def _gradient(self, g: list[Variable], y: list[Variable], A: Variable, b: Variable) -> list:
        transposed, part_read = {
            "lower_triangular": (solve_upper_triangular, tril),
            "upper_triangular": (solve_lower_triangular, triu),
        }.get(self.A_structure, (solve, as_variable))
        for_b = transposed(A.T, g[0])
        for_A = -outer(for_b, y[0]) if b.ndim == 1 else -for_b.dot(y[0].T)
        return [part_read(for_A), for_b]


solve = Solve()
solve_symmetric = Solve("symmetric")
solve_lower_triangular = Solve("lower_triangular", lower=True)
solve_upper_triangular = Solve("upper_triangular")


@dataclass(frozen=True)
class Cholesky(Picklable):
    """`Cholesky()(x)` is the lower triangular L with L L' = x, or without `lower` its transpose.

    If x is not positive definite, `on_error` is "raise" or "nan".
    """

    lower: bool = True
    on_error: str = "raise"

    def __post_init__(self) -> None:
        if self.on_error not in ("raise", "nan"):
            raise ValueError(f"on_error must be raise or nan, not {self.on_error!r}")

    def __call__(self, x: TensorLike) -> Variable:
        x = _matrix(x)
        return host_call("cholesky", self._compute, [x], [x.type], self._gradient)[0]

    def _compute(self, x: np.ndarray) -> np.ndarray:
        try:
            return scipy.linalg.cholesky(x, lower=self.lower)
        except np.linalg.LinAlgError:
            if self.on_error == "raise":
                raise
            return np.full_like(x, np.nan)

    def _gradient(self, g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
        # inverse(L') P inverse(L), where P is the lower half of L' g with its diagonal halved.
        L, slope = (y[0], g[0]) if self.lower else (y[0].T, g[0].T)
        inner = L.T.dot(slope)
        half = tril(inner) - inner * identity_like(inner) / 2
        whole = solve_upper_triangular(L.T, solve_upper_triangular(L.T, half.T).T)
        return [switch(isnan(y[0]), y[0], _folded(whole, self.lower))]


cholesky = Cholesky()


def eigvalsh(a: TensorLike, b: TensorLike | None = None, lower: bool = True) -> Variable:
    """The w with a v = w b v in rising order, for a symmetric a and a positive definite b."""
    a = _matrix(a)
    b = identity_like(a) if b is None else _matrix(b)
    compute, gradient = partial(scipy.linalg.eigvalsh, lower=lower), partial(_for_pencil, lower)
    return host_call("eigvalsh", compute, [a, b], _types(upcast(a.dtype, b.dtype), 1), gradient)[0]


def _for_pencil(
    lower: bool, g: list[Variable], y: list[Variable], a: Variable, b: Variable
) -> list:
    compute = partial(scipy.linalg.eigh, lower=lower)
    _, vectors = host_call("eigh", compute, [a, b], _types(y[0].dtype, 1, 2))
    return [_folded((vectors * weights).dot(vectors.T), lower) for weights in (g[0], -g[0] * y[0])]


def expm(A: TensorLike) -> Variable:
    """The exponential of a square matrix."""
    A = _matrix(A)
    return host_call("expm", scipy.linalg.expm, [A], [A.type], _expm_gradient)[0]


def _expm_gradient(g: list[Variable], y: list[Variable], A: Variable) -> list[Variable]:
    # The slope of expm at X along E is the top right block of expm([[X, E], [0, X]]).
    top, bottom = concatenate([A.T, g[0]], 1), concatenate([A.zeros_like(), A.T], 1)
    return [expm(concatenate([top, bottom]))[: A.shape[0], A.shape[0] :]]


def kron(a: TensorLike, b: TensorLike) -> Variable:
    """The Kronecker product: (n, m) and (p, q) -> (n * p, m * q)."""
    a, b = as_variable(a), as_variable(b)
    rank = max(a.ndim, b.ndim)
    a, b = shape_padleft(a, rank - a.ndim), shape_padleft(b, rank - b.ndim)
    coarse = a.dimshuffle([entry for axis in range(rank) for entry in (axis, "x")])
    fine = b.dimshuffle([entry for axis in range(rank) for entry in ("x", axis)])
    return (coarse * fine).reshape([n * p for n, p in zip(lengths(a), lengths(b))])


# Theano's op classes. An instance of one is the function that does its work.


def Eigvalsh(lower: bool = True) -> Callable[..., Any]:
    """`Eigvalsh(lower)(a, b)` is `eigvalsh(a, b, lower)`."""
    return partial(eigvalsh, lower=lower)


def Expm() -> Callable[..., Any]:
    """`Expm()(x)` is `expm(x)`."""
    return expm
