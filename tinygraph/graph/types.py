"""What is known of a value before it exists, and which values are acceptable for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from sys import float_info
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.origin import current_origin
from tinygraph.graph.variable import Variable
from tinygraph.pickles import Picklable

DTYPES = (
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
)
_IN_NUMPY = {name: np.dtype(name) for name in DTYPES}  # comparing with a name is far slower


@cache
def upcast(*dtypes: str) -> str:
    """The narrowest dtype that holds all of `dtypes`. Ranks and values play no part."""
    return np.result_type(*dtypes).name


def is_float(dtype: str) -> bool:
    """Whether `dtype` is float16, float32 or float64."""
    return dtype.startswith("float")


def numbers_of(value: Any, dtype: Any = None) -> np.ndarray:
    """`numpy.asarray`, with an error that says so when an integer is too large for any tensor."""
    try:
        array = np.asarray(value, dtype)
    except OverflowError as error:
        raise IntegerOverflowError(f"{error}\n  written at {current_origin()}") from None
    if not array.dtype.hasobject:
        return array
    huge = [x for x in array.flat if type(x) is int and not -(2**63) <= x < 2**64]
    if huge:
        shown = huge[0] if huge[0].bit_length() < 200 else f"of {huge[0].bit_length()} bits"
        raise IntegerOverflowError(
            f"the integer {shown} is too large for a tensor, whose integers have at most 64 bits; "
            f"write it as a float\n  written at {current_origin()}"
        )
    return array


class IntegerOverflowError(TypeError, OverflowError):
    """An integer does not fit a dtype."""


class ValueType(Picklable):
    """What is known of a variable's value. Nearly every variable has a `TensorType`."""


@dataclass(frozen=True, init=False)
class TensorType(ValueType):
    """A dtype, and for each axis whether it is sure to have length 1.

    Only such an axis broadcasts. Calling a type makes a variable of it:

        images = TensorType("float32", (False, True, False, False))("images")
    """

    dtype: str
    broadcastable: tuple[bool, ...]
    name: str | None = field(default=None, compare=False)

    def __init__(
        self,
        dtype: Any,
        broadcastable: Iterable[Any],
        name: str | None = None,
        sparse_grad: bool = False,
    ) -> None:
        if not (type(dtype) is str and dtype in DTYPES):
            dtype = config.floatX if dtype == "floatX" else np.dtype(dtype).name
            if dtype not in DTYPES:
                raise TypeError(f"a tensor cannot hold {dtype}; the dtypes are {', '.join(DTYPES)}")
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "broadcastable", tuple(map(bool, broadcastable)))
        if name is not None:
            object.__setattr__(self, "name", name)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.broadcastable)

    def __call__(self, name: str | None = None) -> Variable:
        return Variable(self, name=name)

    make_variable = __call__

    def clone(self, dtype: Any = None, broadcastable: Iterable[Any] | None = None) -> "TensorType":
        """This type with another dtype or pattern."""
        pattern = self.broadcastable if broadcastable is None else broadcastable
        return TensorType(dtype or self.dtype, pattern, self.name)

    def __repr__(self) -> str:
        if self.name:
            return self.name
        names = {
            (): "scalar",
            (False,): "vector",
            (False, False): "matrix",
            (True, False): "row",
            (False, True): "col",
        }
        otherwise = self.broadcastable if any(self.broadcastable) else f"{self.ndim}D"
        return f"TensorType({self.dtype}, {names.get(self.broadcastable, otherwise)})"

    def filter(
        self, value: Any, strict: bool = False, allow_downcast: bool | None = None
    ) -> np.ndarray:
        """`value` as a C-ordered array of this type, or a TypeError that says why it is not one."""
        if not (type(value) is np.ndarray and value.dtype == _IN_NUMPY[self.dtype]):
            if strict:
                arrived = getattr(value, "dtype", type(value).__name__)
                raise TypeError(f"strict=True takes only an array of {self.dtype}, not {arrived}")
            value = self._convert(value, allow_downcast)
        if value.ndim != len(self.broadcastable):
            raise TypeError(
                f"expected {self.ndim} dimensions, got {value.ndim} with shape {value.shape}"
            )
        if True in self.broadcastable:
            for axis, length in enumerate(value.shape):
                if self.broadcastable[axis] and length != 1:
                    raise TypeError(
                        f"axis {axis} is broadcastable and must have length 1, got shape {value.shape}"
                    )
        return np.asarray(value, order="C")

    def _convert(self, value: Any, allow_downcast: bool | None) -> np.ndarray:
        """`value` as an array of this dtype. Precision is lost only where that is allowed."""
        if type(value) is float and allow_downcast is None and self.dtype == config.floatX:
            return np.array(value, self.dtype)
        if type(value) is int and is_float(self.dtype) and 2**64 <= abs(value) <= float_info.max:
            value = float(value)  # too large for any of NumPy's integers
        given = numbers_of(value)
        if given.dtype == _IN_NUMPY[self.dtype]:
            return given
        if isinstance(value, Variable):
            raise TypeError("expected numbers, got a symbolic variable (try givens)")
        if given.dtype.kind not in "biuf":
            raise TypeError(f"expected numbers, got {value!r:.60}")
        with np.errstate(all="ignore"):
            converted = given.astype(self.dtype)
        # An array is judged by its dtype, and anything else by its values.
        if isinstance(value, np.ndarray):
            exact = np.can_cast(given.dtype, self.dtype)
        else:
            exact = ((given == converted) | np.isnan(converted)).all()
        if not (exact or allow_downcast):
            if "int" in self.dtype and "int" in given.dtype.name and (given != converted).any():
                raise IntegerOverflowError(
                    f"expected {self.dtype}, got {given.dtype}: the integer "
                    f"{given[given != converted].flat[0]} is too large for {self.dtype}, which runs "
                    f"from {np.iinfo(self.dtype).min} to {np.iinfo(self.dtype).max}"
                )
            raise TypeError(
                f"expected {self.dtype}, got {given.dtype} with shape {given.shape}, which may lose "
                f"precision; convert it to {self.dtype} or pass allow_input_downcast=True"
            )
        return converted


@dataclass(frozen=True)
class RandomStateType(ValueType):
    """The type of a `numpy.random.RandomState`."""

    def __call__(self, name: str | None = None) -> Variable:
        return Variable(self, name=name)

    def filter(self, value: Any, strict: bool = False, allow_downcast: bool | None = None) -> Any:
        """`value` itself, if it is a generator."""
        if not isinstance(value, np.random.RandomState):
            raise TypeError(f"expected a numpy.random.RandomState, got {type(value).__name__}")
        return value


@dataclass(frozen=True)
class TupleType(ValueType):
    """The type of an op with several results. `Pick` takes one of them."""

    items: tuple[Any, ...]
