"""Symbolic inputs: `matrix("x")`, `ivector()`, `dscalars("a", "b")` and their kin.

The word gives the axes, and a letter before it gives the dtype: `b` int8, `w` int16, `i` int32,
`l` int64, `f` float32 or `d` float64. Without a letter the dtype is `config.floatX`. A name with a
letter is a `TensorType`, and calling a type makes a variable of it. A plural makes several.

>>> T.lmatrix("words").type
TensorType(int64, matrix)
>>> T.dscalars("a", "b")
[a, b]
"""

from collections.abc import Callable, Sequence
from typing import Any, overload

from numpy.typing import DTypeLike

from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable

__all__ = [
    "tensor",
    "scalar", "bscalar", "wscalar", "iscalar", "lscalar", "fscalar", "dscalar",
    "scalars", "bscalars", "wscalars", "iscalars", "lscalars", "fscalars", "dscalars",
    "vector", "bvector", "wvector", "ivector", "lvector", "fvector", "dvector",
    "vectors", "bvectors", "wvectors", "ivectors", "lvectors", "fvectors", "dvectors",
    "matrix", "bmatrix", "wmatrix", "imatrix", "lmatrix", "fmatrix", "dmatrix",
    "matrices", "bmatrices", "wmatrices", "imatrices", "lmatrices", "fmatrices", "dmatrices",
    "row", "brow", "wrow", "irow", "lrow", "frow", "drow",
    "rows", "brows", "wrows", "irows", "lrows", "frows", "drows",
    "col", "bcol", "wcol", "icol", "lcol", "fcol", "dcol",
    "cols", "bcols", "wcols", "icols", "lcols", "fcols", "dcols",
    "tensor3", "btensor3", "wtensor3", "itensor3", "ltensor3", "ftensor3", "dtensor3",
    "tensor3s", "btensor3s", "wtensor3s", "itensor3s", "ltensor3s", "ftensor3s", "dtensor3s",
    "tensor4", "btensor4", "wtensor4", "itensor4", "ltensor4", "ftensor4", "dtensor4",
    "tensor4s", "btensor4s", "wtensor4s", "itensor4s", "ltensor4s", "ftensor4s", "dtensor4s",
    "tensor5", "btensor5", "wtensor5", "itensor5", "ltensor5", "ftensor5", "dtensor5",
    "tensor5s", "btensor5s", "wtensor5s", "itensor5s", "ltensor5s", "ftensor5s", "dtensor5s",
    "tensor6", "btensor6", "wtensor6", "itensor6", "ltensor6", "ftensor6", "dtensor6",
    "tensor6s", "btensor6s", "wtensor6s", "itensor6s", "ltensor6s", "ftensor6s", "dtensor6s",
    "tensor7", "btensor7", "wtensor7", "itensor7", "ltensor7", "ftensor7", "dtensor7",
    "tensor7s", "btensor7s", "wtensor7s", "itensor7s", "ltensor7s", "ftensor7s", "dtensor7s",
]  # fmt: skip

# For each axis, whether it is sure to have length 1.
_SCALAR = ()
_VECTOR = (False,)
_MATRIX = (False, False)
_ROW = (True, False)
_COL = (False, True)
_TENSOR3 = (False,) * 3
_TENSOR4 = (False,) * 4
_TENSOR5 = (False,) * 5
_TENSOR6 = (False,) * 6
_TENSOR7 = (False,) * 7


def tensor(dtype: DTypeLike, broadcastable: Sequence[bool], name: str | None = None) -> Variable:
    """An input with one axis for each entry of `broadcastable`. True promises a length of 1."""
    return TensorType(dtype, broadcastable)(name)


def scalar(name: str | None = None, dtype: DTypeLike | None = None) -> Variable:
    """A single number: shape ()."""
    return tensor(dtype or "floatX", _SCALAR, name)


def vector(name: str | None = None, dtype: DTypeLike | None = None) -> Variable:
    """One axis: shape (n,)."""
    return tensor(dtype or "floatX", _VECTOR, name)


def matrix(name: str | None = None, dtype: DTypeLike | None = None) -> Variable:
    """Two axes: shape (rows, columns)."""
    return tensor(dtype or "floatX", _MATRIX, name)


def row(name: str | None = None, dtype: DTypeLike | None = None) -> Variable:
    """A matrix of shape (1, columns), which broadcasts over the rows of another."""
    return tensor(dtype or "floatX", _ROW, name)


def col(name: str | None = None, dtype: DTypeLike | None = None) -> Variable:
    """A matrix of shape (rows, 1), which broadcasts over the columns of another."""
    return tensor(dtype or "floatX", _COL, name)


def tensor3(name: str | None = None, dtype: DTypeLike | None = None) -> Variable:
    """Three axes, such as (time, batch, feature)."""
    return tensor(dtype or "floatX", _TENSOR3, name)


def tensor4(name: str | None = None, dtype: DTypeLike | None = None) -> Variable:
    """Four axes, such as (batch, channel, row, column)."""
    return tensor(dtype or "floatX", _TENSOR4, name)


def tensor5(name: str | None = None, dtype: DTypeLike | None = None) -> Variable:
    """Five axes."""
    return tensor(dtype or "floatX", _TENSOR5, name)


def tensor6(name: str | None = None, dtype: DTypeLike | None = None) -> Variable:
    """Six axes."""
    return tensor(dtype or "floatX", _TENSOR6, name)


def tensor7(name: str | None = None, dtype: DTypeLike | None = None) -> Variable:
    """Seven axes."""
    return tensor(dtype or "floatX", _TENSOR7, name)


class _Plural:
    """Makes a list of inputs: from their names, from a count, or from one letter for each name.

    >>> T.matrices("x", "y"), T.matrices("xy"), len(T.matrices(3))
    ([x, y], [x, y], 3)
    """

    def __init__(self, singular: Callable[[str | None], Variable]) -> None:
        self.singular = singular

    @overload
    def __call__(self, count: int, /) -> list[Variable]: ...
    @overload
    def __call__(self, first: str, second: str, /, *more: str) -> list[Variable]: ...
    @overload
    def __call__(self, names: Sequence[str], /) -> Any: ...

    def __call__(self, *arguments: Any) -> Any:
        names = arguments[0] if len(arguments) == 1 else arguments
        if isinstance(names, int):
            return [self.singular(None) for _ in range(names)]
        variables = [self.singular(name) for name in names]
        return variables[0] if len(variables) == 1 else variables  # as in Theano


bscalar = TensorType("int8", _SCALAR)
wscalar = TensorType("int16", _SCALAR)
iscalar = TensorType("int32", _SCALAR)
lscalar = TensorType("int64", _SCALAR)
fscalar = TensorType("float32", _SCALAR)
dscalar = TensorType("float64", _SCALAR)
scalars = _Plural(scalar)
bscalars = _Plural(bscalar)
wscalars = _Plural(wscalar)
iscalars = _Plural(iscalar)
lscalars = _Plural(lscalar)
fscalars = _Plural(fscalar)
dscalars = _Plural(dscalar)

bvector = TensorType("int8", _VECTOR)
wvector = TensorType("int16", _VECTOR)
ivector = TensorType("int32", _VECTOR)
lvector = TensorType("int64", _VECTOR)
fvector = TensorType("float32", _VECTOR)
dvector = TensorType("float64", _VECTOR)
vectors = _Plural(vector)
bvectors = _Plural(bvector)
wvectors = _Plural(wvector)
ivectors = _Plural(ivector)
lvectors = _Plural(lvector)
fvectors = _Plural(fvector)
dvectors = _Plural(dvector)

bmatrix = TensorType("int8", _MATRIX)
wmatrix = TensorType("int16", _MATRIX)
imatrix = TensorType("int32", _MATRIX)
lmatrix = TensorType("int64", _MATRIX)
fmatrix = TensorType("float32", _MATRIX)
dmatrix = TensorType("float64", _MATRIX)
matrices = _Plural(matrix)
bmatrices = _Plural(bmatrix)
wmatrices = _Plural(wmatrix)
imatrices = _Plural(imatrix)
lmatrices = _Plural(lmatrix)
fmatrices = _Plural(fmatrix)
dmatrices = _Plural(dmatrix)

brow = TensorType("int8", _ROW)
wrow = TensorType("int16", _ROW)
irow = TensorType("int32", _ROW)
lrow = TensorType("int64", _ROW)
frow = TensorType("float32", _ROW)
drow = TensorType("float64", _ROW)
rows = _Plural(row)
brows = _Plural(brow)
wrows = _Plural(wrow)
irows = _Plural(irow)
lrows = _Plural(lrow)
frows = _Plural(frow)
drows = _Plural(drow)

bcol = TensorType("int8", _COL)
wcol = TensorType("int16", _COL)
icol = TensorType("int32", _COL)
lcol = TensorType("int64", _COL)
fcol = TensorType("float32", _COL)
dcol = TensorType("float64", _COL)
cols = _Plural(col)
bcols = _Plural(bcol)
wcols = _Plural(wcol)
icols = _Plural(icol)
lcols = _Plural(lcol)
fcols = _Plural(fcol)
dcols = _Plural(dcol)

btensor3 = TensorType("int8", _TENSOR3)
wtensor3 = TensorType("int16", _TENSOR3)
itensor3 = TensorType("int32", _TENSOR3)
ltensor3 = TensorType("int64", _TENSOR3)
ftensor3 = TensorType("float32", _TENSOR3)
dtensor3 = TensorType("float64", _TENSOR3)
tensor3s = _Plural(tensor3)
btensor3s = _Plural(btensor3)
wtensor3s = _Plural(wtensor3)
itensor3s = _Plural(itensor3)
ltensor3s = _Plural(ltensor3)
ftensor3s = _Plural(ftensor3)
dtensor3s = _Plural(dtensor3)

btensor4 = TensorType("int8", _TENSOR4)
wtensor4 = TensorType("int16", _TENSOR4)
itensor4 = TensorType("int32", _TENSOR4)
ltensor4 = TensorType("int64", _TENSOR4)
ftensor4 = TensorType("float32", _TENSOR4)
dtensor4 = TensorType("float64", _TENSOR4)
tensor4s = _Plural(tensor4)
btensor4s = _Plural(btensor4)
wtensor4s = _Plural(wtensor4)
itensor4s = _Plural(itensor4)
ltensor4s = _Plural(ltensor4)
ftensor4s = _Plural(ftensor4)
dtensor4s = _Plural(dtensor4)

btensor5 = TensorType("int8", _TENSOR5)
wtensor5 = TensorType("int16", _TENSOR5)
itensor5 = TensorType("int32", _TENSOR5)
ltensor5 = TensorType("int64", _TENSOR5)
ftensor5 = TensorType("float32", _TENSOR5)
dtensor5 = TensorType("float64", _TENSOR5)
tensor5s = _Plural(tensor5)
btensor5s = _Plural(btensor5)
wtensor5s = _Plural(wtensor5)
itensor5s = _Plural(itensor5)
ltensor5s = _Plural(ltensor5)
ftensor5s = _Plural(ftensor5)
dtensor5s = _Plural(dtensor5)

btensor6 = TensorType("int8", _TENSOR6)
wtensor6 = TensorType("int16", _TENSOR6)
itensor6 = TensorType("int32", _TENSOR6)
ltensor6 = TensorType("int64", _TENSOR6)
ftensor6 = TensorType("float32", _TENSOR6)
dtensor6 = TensorType("float64", _TENSOR6)
tensor6s = _Plural(tensor6)
btensor6s = _Plural(btensor6)
wtensor6s = _Plural(wtensor6)
itensor6s = _Plural(itensor6)
ltensor6s = _Plural(ltensor6)
ftensor6s = _Plural(ftensor6)
dtensor6s = _Plural(dtensor6)

btensor7 = TensorType("int8", _TENSOR7)
wtensor7 = TensorType("int16", _TENSOR7)
itensor7 = TensorType("int32", _TENSOR7)
ltensor7 = TensorType("int64", _TENSOR7)
ftensor7 = TensorType("float32", _TENSOR7)
dtensor7 = TensorType("float64", _TENSOR7)
tensor7s = _Plural(tensor7)
btensor7s = _Plural(btensor7)
wtensor7s = _Plural(wtensor7)
itensor7s = _Plural(itensor7)
ltensor7s = _Plural(ltensor7)
ftensor7s = _Plural(ftensor7)
dtensor7s = _Plural(dtensor7)
