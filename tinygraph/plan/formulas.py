"""The C expression of a map on one element. Code for the CPU and for a GPU both use it."""

import numpy as np

from tinygraph.graph.types import is_float
from tinygraph.ops import scalar
from tinygraph.ops.elemwise import Elemwise
from tinygraph.plan.arrays import Array

C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}

# Rows whose spelling in the scalar table is for floats alone, by NumPy's kind of integer. C rounds
# a quotient towards 0 and traps on a division by 0 or of the lowest number by -1. NumPy does not.
_IS_SHORT = "({0} % {1} != 0 && ({0} < 0) != ({1} < 0))"
_FOR_INTEGERS = {
    (scalar.absolute, "i"): "{0} < 0 ? -{0} : {0}",
    (scalar.absolute, "u"): "{0}",
    (scalar.absolute, "b"): "{0}",
    (scalar.invert, "i"): "~{0}",
    (scalar.invert, "u"): "~{0}",
    (scalar.invert, "b"): "!{0}",
    (scalar.floor_div, "i"): "{1} == 0 ? 0 : {1} == -1 ? -{0} : {0} / {1} - " + _IS_SHORT,
    (scalar.floor_div, "u"): "{1} == 0 ? 0 : {0} / {1}",
    (scalar.mod, "i"): "{1} == 0 || {1} == -1 ? 0 : {0} % {1} + {1} * " + _IS_SHORT,
    (scalar.mod, "u"): "{1} == 0 ? 0 : {0} % {1}",
}

# C leaves it undefined what a NaN, or a float beyond an integer's range, is converted to.
_TO_INT32 = "{0} > -2147483649.0 && {0} < 2147483648.0 ? (int){0} : -2147483647 - 1"
_TO_INT64 = "{0} >= -0x1p63 && {0} < 0x1p63 ? (long long){0} : -9223372036854775807LL - 1"
_TO_UINT64 = "{0} >= 0x1p63 && {0} < 0x1p64 ? (unsigned long long){0} : (" + _TO_INT64 + ")"
_FROM_FLOAT = {"uint32": _TO_INT64, "int64": _TO_INT64, "uint64": _TO_UINT64}


def formula_of(array: Array) -> str | None:
    """With {0}, {1}, ... for the operands. None unless it is a map that C can spell."""
    op, dtypes = array.op, [view.dtype for view in array.operands]
    if not isinstance(op, Elemwise) or not C_TYPES.keys() >= {array.dtype, *dtypes}:
        return None
    if scalar.is_cast(op) and is_float(dtypes[0]) and "int" in array.dtype:
        return _FROM_FLOAT.get(array.dtype, _TO_INT32)
    if op.integers_in_c or all(map(is_float, dtypes)):
        return op.c
    return _FOR_INTEGERS.get((op, np.dtype(dtypes[0]).kind))


def is_copy(array: Array) -> bool:
    """Whether it is a cast that keeps the dtype."""
    return scalar.is_cast(array.op) and array.operands[0].dtype == array.dtype


# One draw from an MRG stream whose state is in the unsigned a0, a1, a2 and b0, b1, b2, the newest
# first. Modulo 2**31 - 1 a product with a power of 2 is a rotation, and modulo the other prime the
# bits that pass 2**31 count 21069 each. So everything fits in 32 bits. It leaves `a`, `b`, `drawn`.
MRG_LAGS = ["a0", "a1", "a2", "b0", "b1", "b2"]
MRG_STEP = """\
#define REDUCED(x, prime) ((x) >= prime ? (x) - prime : (x))
const unsigned first = 2147483647u, second = 2147462579u;
unsigned a = ((a1 & 511) << 22) + (a1 >> 9) + ((a2 & 0xffffff) << 7) + (a2 >> 24);
a = REDUCED(a, first) + a2;
a = REDUCED(a, first);
const unsigned newest = ((b0 & 0xffff) << 15) + 21069 * (b0 >> 16);
const unsigned oldest = ((b2 & 0xffff) << 15) + 21069 * (b2 >> 16);
unsigned b = REDUCED(newest, second) + REDUCED(oldest, second);
b = REDUCED(b, second) + b2;
b = REDUCED(b, second);
const int drawn = a > b ? a - b : a - b + first;""".splitlines()
