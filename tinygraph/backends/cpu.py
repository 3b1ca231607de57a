"""The CPU back end: NumPy, with every product of floats sent to SciPy's BLAS.

NumPy and SciPy each bring their own BLAS, and their waiting threads fight when both are used. Only SciPy's can add
to a matrix in place, so it gets all the work.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tinygraph.graph.interpret import Host
from tinygraph.graph.storage import commit

BLAS_DTYPES = ("float32", "float64")


@cache
def blas(name: str, dtype: Any) -> Any:
    from scipy.linalg.blas import get_blas_funcs  # slow to import

    return get_blas_funcs(name, dtype=dtype)


def _column_major(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """`matrix` transposed, in the form that BLAS reads without a copy: an array, and whether to transpose it."""
    return (
        (matrix, True)
        if matrix.flags.f_contiguous and not matrix.flags.c_contiguous
        else (matrix.T, False)
    )


class Cpu(Host):
    def settle(self, array: Any) -> Any:
        """The array as a step reads it best."""
        return np.asarray(array, order="C")

    def store(self, targets: Sequence[Any], values: Sequence[Any]) -> None:
        commit(*[target._storage.replacement(value) for target, value in zip(targets, values)])

    def dot(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The product of vectors or matrices."""
        dtype = np.result_type(a.dtype, b.dtype)
        if dtype.char not in "fd" or not (a.size and b.size):
            return np.dot(a, b)
        left, right = a.reshape(-1, len(b)), b.reshape(len(b), -1)
        # BLAS is column-major, so it forms the transposed product.
        (first, flip_first), (second, flip_second) = _column_major(right), _column_major(left)
        if len(left) == 1:
            product = blas("gemv", dtype)(1, first, left[0], trans=flip_first)
        else:
            product = blas("gemm", dtype)(
                1, first, second, trans_a=flip_first, trans_b=flip_second
            ).T
        return product.reshape(a.shape[:-1] + b.shape[1:])

    def matmul(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The products of two stacks of matrices."""
        if not len(a) or a[0].size * b.shape[2] < 100_000:  # too small to wake NumPy's threads
            return np.matmul(a, b)
        return np.stack([self.dot(left, right) for left, right in zip(a, b)])


cpu = Cpu()
