"""The type of a SciPy sparse matrix, and the variables of that type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

import tinygraph.sparse as sparse  # for the operators, which are looked up when they are used
from tinygraph.graph.types import TensorType, ValueType
from tinygraph.graph.variable import SharedVariable, Variable
from tinygraph.ops.shape import stack

_CLASSES = {
    "csr": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_matrix,
    "bsr": scipy.sparse.bsr_matrix,
}


@dataclass(frozen=True)
class SparseType(ValueType):
    """A format (csr, csc or bsr) and a dtype. Calling a type makes a variable of it."""

    format: str
    dtype: str

    ndim = 2

    def __post_init__(self) -> None:
        if self.format not in _CLASSES:
            raise NotImplementedError(f"the formats are {', '.join(_CLASSES)}, not {self.format!r}")
        object.__setattr__(self, "dtype", TensorType(self.dtype, ()).dtype)

    def __call__(self, name: str | None = None) -> SparseVariable:
        return SparseVariable(self, name=name)

    def adopt(self, node: Variable) -> SparseVariable:
        """The node that an op made, with the operators of a sparse matrix."""
        return SparseVariable(self, node.op, node.inputs, node.name, node.origin)

    def filter(self, value: Any, strict: bool = False, allow_downcast: bool | None = None) -> Any:
        """`value` as a matrix of this type, or a TypeError that says why it is not one."""
        if type(value) is _CLASSES[self.format] and value.dtype == self.dtype:
            return value
        if strict or isinstance(value, Variable):
            raise TypeError(f"expected a {self.format} matrix of {self.dtype}, not {value!r:.60}")
        matrix = _CLASSES[self.format](value)
        if not (allow_downcast or np.can_cast(matrix.dtype, self.dtype)):
            raise TypeError(f"expected {self.dtype}, got {matrix.dtype}, which may lose precision")
        return matrix.astype(self.dtype, copy=False)

    def __repr__(self) -> str:
        return f"Sparse[{self.dtype}, {self.format}]"


class SparseVariable(Variable):
    """A symbolic sparse matrix. `*` multiplies element by element."""

    type: SparseType

    @property
    def format(self) -> str:
        """How it is stored: csr by rows, csc by columns, or bsr by blocks."""
        return self.type.format

    @property
    def ndim(self) -> int:
        """Always 2."""
        return 2

    @property
    def broadcastable(self) -> NoReturn:
        """The functions of `T` ask for this, and take only dense tensors."""
        raise TypeError(f"{self} is sparse: use tinygraph.sparse, or make it dense with toarray()")

    @property
    def shape(self) -> Variable:
        """The numbers of rows and columns."""
        lengths = sparse.csm_shape(self).astype("int64")
        return stack([lengths[0], lengths[1]])

    @property
    def size(self) -> Variable:
        """The number of elements that are stored."""
        return sparse.csm_data(self).size

    @property
    def T(self) -> Variable:
        """The transpose."""
        return sparse.transpose(self)

    def with_inputs(self, inputs: Sequence[Variable]) -> Variable:
        node = super().with_inputs(inputs)
        return self if node is self else self.type.adopt(node)

    def toarray(self) -> Variable:
        """The same matrix, dense."""
        return sparse.dense_from_sparse(self)

    def astype(self, dtype: Any) -> Variable:
        return sparse.cast(self, dtype)

    def zeros_like(self, dtype: Any = None, opt: bool = False) -> Variable:
        return sparse.sp_zeros_like(self).astype(dtype or self.dtype)

    def sum(self, axis: Any = None, *unused: Any, **more: Any) -> Variable:
        return sparse.sp_sum(self, axis)

    def dot(self, other: Any) -> Variable:
        return sparse.dot(self, other)

    def __neg__(self) -> Variable:
        return sparse.neg(self)

    def __add__(self, other: Any) -> Variable:
        return sparse.add(self, other)

    def __sub__(self, other: Any) -> Variable:
        return sparse.sub(self, other)

    def __rsub__(self, other: Any) -> Variable:
        return sparse.sub(other, self)

    def __mul__(self, other: Any) -> Variable:
        return sparse.mul(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __lt__(self, other: Any) -> Variable:
        return sparse.lt(self, other)

    def __le__(self, other: Any) -> Variable:
        return sparse.le(self, other)

    def __gt__(self, other: Any) -> Variable:
        return sparse.gt(self, other)

    def __ge__(self, other: Any) -> Variable:
        return sparse.ge(self, other)

    def __getitem__(self, key: Any) -> Variable:
        return sparse.get_item(self, key)


class SparseSharedVariable(SparseVariable, SharedVariable):
    """A sparse matrix that is kept between calls."""


def format_of(x: Variable) -> str:
    """How the sparse matrix x is stored."""
    assert isinstance(x.type, SparseType)
    return x.type.format
