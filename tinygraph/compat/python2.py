"""Python 2's built-ins and operators. A translated file imports those that it uses."""

import builtins
import functools
import io
import math
import operator
import sys
from decimal import ROUND_HALF_UP, Context, Decimal
from importlib import reload
from pathlib import Path
from typing import Any

import numpy as np

from tinygraph.compat._strings import (
    ByteString,
    classic_bytes,
    classic_join,
    classic_string,
    classic_text,
)
from tinygraph.compat.removed import restore
from tinygraph.graph.variable import Variable

__all__ = [
    "ComparedByCmp", "basestring", "classic_bytes", "classic_divide", "classic_joining", "classic_multiply",
    "classic_number", "classic_numbers", "classic_sort", "classic_sorted", "classic_string", "classic_text",
    "classic_true_divide", "cmp", "execfile", "file", "long", "open", "print", "raw_input", "reduce", "reload",
    "round", "xrange",
]  # fmt: skip

restore()
basestring = str | ByteString
long = int
raw_input = input
reduce = functools.reduce
xrange = range


def _by_value(a: Any, b: Any) -> list:
    """Before NumPy 2, a float64 scalar left a float32 array float32."""
    has_array = any(isinstance(x, np.ndarray) and x.ndim and x.dtype.kind == "f" for x in (a, b))
    return [x.item() if has_array and isinstance(x, np.generic) else x for x in (a, b)]


def classic_multiply(a: Any, b: Any) -> Any:
    """`*`, where a NumPy scalar does not widen an array of float32."""
    return operator.mul(*_by_value(a, b))


def classic_true_divide(a: Any, b: Any) -> Any:
    """`/` of floats, where a NumPy scalar does not widen an array of float32."""
    return operator.truediv(*_by_value(a, b))


def _is_integer(x: Any) -> bool:
    x = np.asarray(x) if isinstance(x, list | tuple) else x
    if isinstance(x, np.ndarray | np.generic | Variable):
        return np.dtype(x.dtype).kind in "biu"
    return isinstance(x, int)


def classic_divide(a: Any, b: Any, in_place: bool = False) -> Any:
    """`/`, which rounds down when both sides are integers: numbers, arrays or tensors."""
    if _is_integer(a) and _is_integer(b):
        return operator.ifloordiv(a, b) if in_place else a // b
    if hasattr(type(a), "__div__"):
        return a.__div__(b)
    return operator.itruediv(a, b) if in_place else classic_true_divide(a, b)


def classic_joining(separator: Any) -> Any:
    """`separator.join`, for parts that may be text or bytes."""
    return functools.partial(classic_join, separator)


def classic_number(x: Any) -> Any:
    """An array of one element as that number, which NumPy 1 took it for."""
    return x.reshape(())[()] if isinstance(x, np.ndarray) and x.size == 1 else x


class _OneElement:
    """For `%`: a number where a number is asked for, and otherwise the array that it is."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __float__(self) -> float:
        return float(self.array.item())

    def __int__(self) -> int:
        return int(self.array.item())

    def __str__(self) -> str:
        return str(self.array)

    def __repr__(self) -> str:
        return repr(self.array)


def classic_numbers(values: Any) -> Any:
    """The right side of `"%f" % values`, where an array of one element passes for a number."""
    if isinstance(values, tuple):
        return tuple(_OneElement(x) if _has_one_element(x) else x for x in values)
    if type(values) is dict:
        return {key: _OneElement(x) if _has_one_element(x) else x for key, x in values.items()}
    return _OneElement(values) if _has_one_element(values) else values


def _has_one_element(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.size == 1 and x.ndim > 0


def cmp(a: Any, b: Any) -> int:
    """-1, 0 or 1, as a is below, equal to or above b. None is below everything."""
    if a is None or b is None:
        return (b is None) - (a is None)
    return 0 if a == b else -1 if a < b else 1


def classic_sorted(items: Any, cmp: Any = None, key: Any = None, reverse: bool = False) -> list:
    """`sorted`, by a function that compares two items or their keys."""
    if cmp is None:
        return sorted(items, key=key, reverse=reverse)
    ordered = functools.cmp_to_key(cmp)
    return sorted(items, key=lambda x: ordered(key(x) if key else x), reverse=bool(reverse))


def classic_sort(items: Any) -> Any:
    """`items.sort`, which for a list takes the arguments of `classic_sorted`."""

    def sort(*arguments: Any, **named: Any) -> None:
        items[:] = classic_sorted(items, *arguments, **named)

    return sort if isinstance(items, list) else items.sort


def _by_cmp(compare: Any) -> Any:
    def method(self: Any, other: Any) -> Any:
        sign = self.__cmp__(other)
        return sign if sign is NotImplemented else compare(sign, 0)

    return method


class ComparedByCmp:
    """A base for a class whose `__cmp__` answers every comparison."""

    __slots__ = ()
    __eq__, __ne__ = map(_by_cmp, [operator.eq, operator.ne])
    __lt__, __le__ = map(_by_cmp, [operator.lt, operator.le])
    __gt__, __ge__ = map(_by_cmp, [operator.gt, operator.ge])
    __hash__ = object.__hash__


class _Whole(float):
    """What rounding gave: a float, which NumPy took as an index or a size."""

    __index__ = float.__int__


def round(number: Any, ndigits: int = 0) -> float:
    """Halves go away from zero."""
    number = classic_number(number)
    if not math.isfinite(number):
        return float(number)
    rounded = Decimal(float(number)).quantize(
        Decimal(1).scaleb(-ndigits), ROUND_HALF_UP, Context(prec=1000)
    )
    return float(rounded) if ndigits > 0 else _Whole(rounded)


def execfile(filename: str, *namespaces: dict) -> None:
    """Run a file of Python 2 in the caller's namespace, or in those given."""
    from tinygraph.compat._loader import compile_file

    caller = sys._getframe(1)
    exec(compile_file(Path(filename), True), *(namespaces or (caller.f_globals, caller.f_locals)))


def print(*values: Any, **options: Any) -> None:
    """A float shows 12 digits."""
    builtins.print(
        *[format(x, ".12") if type(x) is float else classic_text(x) for x in values], **options
    )


class file:
    """Python 2 had one kind of string, so this file writes both text and bytes.

    Its lines are text. `read` goes by the mode, because libraries call it too.
    """

    def __init__(self, name: Any, mode: str = "r", buffering: int = -1) -> None:
        kind = ("".join(letter for letter in mode if letter in "rwa+") or "r") + "b"
        size = 0 if buffering in (0, 1) else -1
        self.buffer: Any = name if isinstance(name, io.IOBase) else builtins.open(name, kind, size)
        self.mode = mode

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "buffer"), name)

    def _decoded(self, data: bytes) -> str:
        return classic_text(data.replace(b"\r\n", b"\n") if "U" in self.mode else data)

    def read(self, size: int = -1) -> Any:
        """Up to `size` bytes: as they are in a binary mode, and otherwise as text."""
        return self.buffer.read(size) if "b" in self.mode else self._decoded(self.buffer.read(size))

    def readline(self, size: int = -1) -> str:
        """The next line, as text."""
        return self._decoded(self.buffer.readline(size))

    def readlines(self) -> list[str]:
        """The remaining lines, as text."""
        return list(self)

    def write(self, data: Any) -> int:
        """Write text or bytes."""
        return self.buffer.write(classic_bytes(data))

    def writelines(self, lines: Any) -> None:
        """Write each of `lines`, adding nothing between them."""
        self.buffer.writelines(map(classic_bytes, lines))

    def __next__(self) -> str:
        return self._decoded(next(self.buffer))

    def __iter__(self) -> "file":
        return self

    __enter__ = __iter__

    def __exit__(self, *error: Any) -> None:
        self.buffer.close()


open = file
