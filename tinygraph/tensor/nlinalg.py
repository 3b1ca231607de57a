"""`T.nlinalg`: functions of a square matrix. NumPy computes them, on the host."""

from typing import Any

import numpy as np

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.op import unpack
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.ops.elemwise import floating
from tinygraph.ops.external import External
from tinygraph.tensor.selections import diag

__all__ = ["det", "diag", "matrix_inverse", "trace"]


@composed(1)
def det(x: Any) -> Variable:
    x = _matrix(x)
    return unpack(External("det", (TensorType(x.dtype, ()),), _det, _det_gradient)(x))[0]


@composed(1)
def matrix_inverse(x: Any) -> Variable:
    x = _matrix(x)
    return unpack(External("matrix_inverse", (x.type,), _inverse, _inverse_gradient)(x))[0]


@composed(1)
def trace(x: Any) -> Variable:
    return as_variable(x).trace()


def _matrix(x: Any) -> Variable:
    if (x := as_variable(x)).ndim != 2:
        raise TypeError(f"expected a matrix, but {x} is {x.type}")
    return x.astype(floating(x.dtype)[1])


def _det(x: np.ndarray) -> list[Any]:
    return [np.linalg.det(x)]


def _det_gradient(g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
    return [g[0] * y[0] * matrix_inverse(x).T]


def _inverse(x: np.ndarray) -> list[Any]:
    return [np.linalg.inv(x)]


def _inverse_gradient(g: list[Variable], y: list[Variable], x: Variable) -> list[Variable]:
    return [-y[0].T.dot(g[0]).dot(y[0].T)]
