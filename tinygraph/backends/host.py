"""Arrays on the host: NumPy, with every product of floats sent to SciPy's BLAS.

NumPy and SciPy each bring their own BLAS, and their waiting threads fight when both are used. Only
SciPy's can add to a matrix in place, so it gets all the work.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tinygraph.backends.base import Device
from tinygraph.graph.storage import commit
from tinygraph.graph.variable import SharedVariable


@cache
def blas(name: str, dtype: Any) -> Any:
    """SciPy's routine of this name, such as "gemm", for this dtype."""
    from scipy.linalg.blas import get_blas_funcs  # slow to import

    return get_blas_funcs(name, dtype=dtype)


def _column_major(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """`matrix` transposed, in the form that BLAS reads without a copy: an array, and whether to transpose it."""
    return (
        (matrix, True)
        if matrix.flags.f_contiguous and not matrix.flags.c_contiguous
        else (matrix.T, False)
    )


class Cpu(Device):
    """The `xp` of the back ends that compute on the host."""

    is_remote = False

    def load(self, shared: SharedVariable, to_update: bool = False) -> Any:
        return shared._storage.on_host_to_update() if to_update else shared._storage.on_host()

    def store(self, targets: Sequence[SharedVariable], values: Sequence[Any]) -> None:
        commit(*[target._storage.replacement(value) for target, value in zip(targets, values)])

    def as_argument(self, array: Any) -> Any:
        return np.asarray(array, order="C")

    def scratch(self, size: int, what: str) -> np.ndarray:
        room = np.empty(size + 64, "uint8")
        return room[-room.ctypes.data % 64 :]  # on a cache line

    def run_many(
        self, run: Callable, calls: Sequence[Any], targets: Sequence[SharedVariable]
    ) -> list[Any]:
        return [run(values) for values in calls]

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
