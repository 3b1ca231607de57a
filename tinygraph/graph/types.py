"""What is known of a value before it exists, and which values are acceptable for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.variable import Variable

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


@cache
def upcast(*dtypes: str) -> str:
    """The narrowest dtype that holds all of `dtypes`. Ranks and values play no part."""
    return np.result_type(*dtypes).name


def is_float(dtype: str) -> bool:
    return dtype.startswith("float")


@dataclass(frozen=True, init=False)
class TensorType:
    """A dtype, and for each axis whether it is sure to have length 1. Only such an axis broadcasts."""

    dtype: str
    broadcastable: tuple[bool, ...]

    def __init__(self, dtype: Any, broadcastable: Iterable[Any]) -> None:
        if not (isinstance(dtype, str) and dtype in DTYPES):
            dtype = config.floatX if dtype == "floatX" else np.dtype(dtype).name
            if dtype not in DTYPES:
                raise TypeError(f"a tensor cannot hold {dtype}; the dtypes are {', '.join(DTYPES)}")
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "broadcastable", tuple(map(bool, broadcastable)))

    @property
    def ndim(self) -> int:
        return len(self.broadcastable)

    def __call__(self, name: str | None = None) -> Variable:
        return Variable(self, name=name)

    def __repr__(self) -> str:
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
        if not (type(value) is np.ndarray and value.dtype == self.dtype):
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
        if type(value) is float and allow_downcast is None and self.dtype == config.floatX:
            return np.array(value, self.dtype)
        given = np.asarray(value)
        if given.dtype == self.dtype:
            return given
        if given.dtype.kind not in "biuf":
            arrived = (
                "a symbolic variable (try givens)"
                if isinstance(value, Variable)
                else f"{value!r:.60}"
            )
            raise TypeError(f"expected numbers, got {arrived}")
        with np.errstate(all="ignore"):
            converted = given.astype(self.dtype)
        # An array is judged by its dtype, and anything else by its values.
        if isinstance(value, np.ndarray):
            exact = np.can_cast(given.dtype, self.dtype)
        else:
            exact = ((given == converted) | (converted != converted)).all()
        if not (exact or allow_downcast):
            raise TypeError(
                f"expected {self.dtype}, got {given.dtype} with shape {given.shape}, which may lose "
                f"precision; convert it to {self.dtype} or pass allow_input_downcast=True"
            )
        return converted


@dataclass(frozen=True)
class RandomStateType:
    """The type of a `numpy.random.RandomState`."""

    def filter(self, value: Any, strict: bool = False, allow_downcast: bool | None = None) -> Any:
        if not isinstance(value, np.random.RandomState):
            raise TypeError(f"expected a numpy.random.RandomState, got {type(value).__name__}")
        return value


@dataclass(frozen=True)
class TupleType:
    """The type of an op with several results. `Pick` takes one of them."""

    items: tuple[Any, ...]
