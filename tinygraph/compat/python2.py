"""Python 2's built-ins and operators, for translated code. A translated file imports those that it uses."""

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

from tinygraph.compat.removed import restore
from tinygraph.graph.variable import Variable

__all__ = [
    "basestring",
    "classic_bytes",
    "classic_divide",
    "classic_multiply",
    "classic_true_divide",
    "execfile",
    "file",
    "long",
    "open",
    "print",
    "raw_input",
    "reduce",
    "reload",
    "round",
    "xrange",
]

restore()
basestring, long, xrange, raw_input, reduce = str, int, range, input, functools.reduce


def _by_value(a: Any, b: Any) -> list:
    """Before NumPy 2, a float64 scalar left a float32 array float32."""
    has_array = any(isinstance(x, np.ndarray) and x.ndim and x.dtype.kind == "f" for x in (a, b))
    return [x.item() if has_array and isinstance(x, np.generic) else x for x in (a, b)]


def classic_multiply(a: Any, b: Any) -> Any:
    return operator.mul(*_by_value(a, b))


def classic_true_divide(a: Any, b: Any) -> Any:
    return operator.truediv(*_by_value(a, b))


def _is_integer(x: Any) -> bool:
    x = np.asarray(x) if isinstance(x, list | tuple) else x
    return (
        np.dtype(x.dtype).kind in "biu"
        if isinstance(x, np.ndarray | np.generic | Variable)
        else isinstance(x, int)
    )


def classic_divide(a: Any, b: Any, in_place: bool = False) -> Any:
    """`/`, which rounds down when both sides are integers: numbers, arrays or tensors."""
    if _is_integer(a) and _is_integer(b):
        return operator.ifloordiv(a, b) if in_place else a // b
    if hasattr(type(a), "__div__"):
        return a.__div__(b)
    return operator.itruediv(a, b) if in_place else classic_true_divide(a, b)


def classic_bytes(x: Any) -> Any:
    """The bytes that a Python 2 string would have held."""
    return x.encode("utf-8", "surrogateescape") if isinstance(x, str) else x


def _text(x: Any) -> Any:
    return x.decode("utf-8", "surrogateescape") if isinstance(x, bytes) else x


class _Whole(float):
    """What rounding gave: a float, which NumPy took as an index or a size."""

    __index__ = float.__int__


def round(number: Any, ndigits: int = 0) -> float:
    """Halves go away from zero."""
    if not math.isfinite(number):
        return float(number)
    rounded = Decimal(float(number)).quantize(
        Decimal(1).scaleb(-ndigits), ROUND_HALF_UP, Context(prec=1000)
    )
    return float(rounded) if ndigits > 0 else _Whole(rounded)


def execfile(filename: str, *namespaces: dict) -> None:
    from tinygraph.compat._loader import compile_file

    caller = sys._getframe(1)
    exec(compile_file(Path(filename), True), *(namespaces or (caller.f_globals, caller.f_locals)))


def print(*values: Any, **options: Any) -> None:
    """A float shows 12 digits."""
    builtins.print(*[format(x, ".12") if type(x) is float else _text(x) for x in values], **options)


class file:
    """Python 2 had one kind of string, so this file writes both. Its lines are text, and `read` goes by the mode."""

    def __init__(self, name: Any, mode: str = "r", buffering: int = -1) -> None:
        kind = ("".join(letter for letter in mode if letter in "rwa+") or "r") + "b"
        size = 0 if buffering in (0, 1) else -1
        self.buffer: Any = name if isinstance(name, io.IOBase) else builtins.open(name, kind, size)
        self.mode = mode

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "buffer"), name)

    def _decoded(self, data: bytes) -> str:
        return _text(data.replace(b"\r\n", b"\n") if "U" in self.mode else data)

    def read(self, size: int = -1) -> Any:
        return self.buffer.read(size) if "b" in self.mode else self._decoded(self.buffer.read(size))

    def readline(self, size: int = -1) -> str:
        return self._decoded(self.buffer.readline(size))

    def readlines(self) -> list[str]:
        return list(self)

    def write(self, data: Any) -> int:
        return self.buffer.write(classic_bytes(data))

    def writelines(self, lines: Any) -> None:
        self.buffer.writelines(map(classic_bytes, lines))

    def __next__(self) -> str:
        return self._decoded(next(self.buffer))

    def __iter__(self) -> "file":
        return self

    __enter__ = __iter__

    def __exit__(self, *error: Any) -> None:
        self.buffer.close()


open = file
