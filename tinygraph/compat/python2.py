"""Python 2's built-ins and operators. A translated file imports those that it uses.

A program's own `map` or `filter` then hides the one here, just as it hid the built-in.
"""

import __future__

import builtins
import dis
import functools
import io
import itertools
import math
import sys
from collections.abc import Callable, Iterable
from decimal import ROUND_HALF_UP, Context, Decimal
from importlib import reload
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np

from tinygraph.compat._attributes import REMOVED, classic
from tinygraph.compat._classes import (
    ClassicClass,
    OldStyleClass,
    classic_generator,
    classic_iterator,
)
from tinygraph.compat._files import file
from tinygraph.compat._printing import (
    Whole,
    classic_print,
    classic_str,
    classic_values,
    print,
    shown,
)
from tinygraph.compat._strings import (
    ByteString,
    character,
    classic_bytes,
    classic_join,
    classic_string,
    classic_text,
)
from tinygraph.compat.numpy1 import classic_number, classic_numbers, classic_operation
from tinygraph.compat.removed import restore
from tinygraph.graph.variable import Variable

BUILT_INS = """
    apply basestring chr cmp eval exec execfile file filter format hash input intern long map oct open
    print range raw_input reduce reload round unichr unicode xrange zip
""".split()
ASKED_FOR = {*REMOVED, "__iter__", "decode"}  # for these, `hasattr` would answer otherwise today
__all__ = [
    "ClassicClass", "ComparedByCmp", "OldStyleClass", "classic", "classic_bytes", "classic_compare",
    "classic_divide", "classic_error", "classic_file", "classic_generator", "classic_int",
    "classic_iterator", "classic_joining", "classic_modulo", "classic_multiply", "classic_number",
    "classic_numbers", "classic_print", "classic_sort", "classic_sorted", "classic_str",
    "classic_string", "classic_text", "classic_true_divide", "classic_type", "classic_unicode",
    "classic_values", "hiding_shims", "print", "reload",
]  # fmt: skip
__all__ += BUILT_INS

restore()
basestring = str | ByteString
chr = character
classic_file = file | io.IOBase  # for isinstance
classic_int = int | np.int64  # likewise: NumPy's derived from Python's
intern = sys.intern
long = int
open = file
raw_input = builtins.input
reduce = functools.reduce
unichr = builtins.chr
unicode = str
xrange = builtins.range


def hiding_shims(namespace: dict[str, Any], shims: str) -> Callable[[str], list[str]]:
    """A module's `__getattr__`, by which `import *` passes over these built-ins, as it did.

    Python asks it for the `__all__` that the module lacks, and so it sees the names of that moment.
    """

    def attribute(name: str) -> list[str]:
        if name != "__all__":
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        hidden = [shim for shim in shims.split() if namespace.get(shim) is globals()[shim]]
        return [own for own in namespace if not own.startswith("_") and own not in hidden]

    return attribute


# Operators


def is_integer(x: Any) -> bool:
    """Whether x is an integer, or an array or a tensor of them."""
    x = np.asarray(x) if isinstance(x, list | tuple) else x
    if isinstance(x, np.ndarray | np.generic | Variable):
        return np.dtype(x.dtype).kind in "biu"
    return isinstance(x, int)


def classic_divide(a: Any, b: Any, in_place: bool = False) -> Any:
    """`/`, which rounds down when both sides are integers: numbers, arrays or tensors."""
    if type(a) in (int, float) and type(b) in (int, float):
        return a // b if type(a) is type(b) is int else a / b
    if is_integer(a) and is_integer(b):
        return classic_operation(a, "//=" if in_place else "//", b)
    methods = [(a, "__idiv__", b)] * in_place + [(a, "__div__", b), (b, "__rdiv__", a)]
    for owner, name, other in methods:
        if hasattr(type(owner), name):
            result = getattr(owner, name)(other)
            if result is not NotImplemented:
                return result
    return classic_operation(a, "/=" if in_place else "/", b)


def classic_modulo(a: Any, b: Any) -> Any:
    """`%`, where `a` may be a format or a number."""
    return a % classic_values(b) if isinstance(a, str | bytes) else classic_operation(a, "%", b)


def classic_compare(a: Any, symbol: str, b: Any) -> Any:
    """`==` or `!=`. Bytes equalled text, and until NumPy 1.13 an array met None as a whole."""
    if isinstance(a, np.ndarray) and b is None or isinstance(b, np.ndarray) and a is None:
        return symbol == "!="
    if _holds_bytes(a) or _holds_bytes(b):
        a, b = classic_bytes(a), classic_bytes(b)
    for array, other in (a, b), (b, a):
        has_numbers = isinstance(array, np.ndarray) and array.dtype.kind in "biuf"
        if has_numbers and isinstance(other, str | bytes):  # as in `if weights == "random"`
            return symbol == "!="
    return classic_operation(a, symbol, b)


def _holds_bytes(x: Any) -> bool:
    return isinstance(x, bytes) or (isinstance(x, np.ndarray) and x.dtype.kind == "S")


def classic_error(x: Any) -> Any:
    """For `error[0]` and `code, text = error`: an exception was a sequence of its arguments."""
    is_a_sequence = hasattr(type(x), "__getitem__") or hasattr(type(x), "__iter__")
    return x.args if isinstance(x, BaseException) and not is_a_sequence else x


# What earlier releases of `port` wrote, and such files still import


def classic_multiply(a: Any, b: Any) -> Any:
    """`*`, where a NumPy scalar does not widen an array of float32."""
    return classic_operation(a, "*", b)


def classic_true_divide(a: Any, b: Any) -> Any:
    """`/` of floats, where a NumPy scalar does not widen an array of float32."""
    return classic_operation(a, "/", b)


ComparedByCmp = ClassicClass
_Whole = Whole

# Strings


def classic_joining(separator: Any) -> Any:
    """`separator.join`, for parts that may be text or bytes."""
    return functools.partial(classic_join, separator)


def classic_type(x: Any) -> type:
    """`type`, for which what was read from a file is a `str`."""
    return str if type(x) is ByteString else type(x)


def classic_unicode(x: Any = "", encoding: str | None = None, errors: str = "strict") -> str:
    """A call of `unicode`."""
    if encoding or errors != "strict":
        return bytes(classic_bytes(x)).decode(encoding or "ascii", errors)
    return x.__unicode__() if hasattr(type(x), "__unicode__") else classic_str(x)


def format(x: Any, specification: str = "") -> str:
    """A float shows 12 digits, unless a precision is given."""
    return builtins.format(shown(x), specification)


def oct(x: int) -> str:
    """As in 010."""
    return builtins.oct(x).replace("0o", "0") if x else "0"


def hash(x: Any) -> int:
    """A string had the same hash in every process, and programs made features of it."""
    if isinstance(x, float) and math.isfinite(x) and not x.is_integer():
        mantissa, exponent = math.frexp(x)
        low, high = math.modf(mantissa * 2**31)
        return int(high) + int(low * 2**31) + (exponent << 15)
    if isinstance(x, tuple) and type(x).__hash__ is tuple.__hash__:
        return _hash_of_items(x)
    if not isinstance(x, str | bytes):
        return builtins.hash(x)
    data = bytes(classic_bytes(x))
    value = data[0] << 7 if data else 0
    for byte in data:
        value = ((1000003 * value) ^ byte) % 2**64
    value ^= len(data)
    return value - 2**64 * (value >= 2**63)


def _hash_of_items(items: tuple) -> int:
    value, factor = 0x345678, 1000003
    for place, item in enumerate(items, 1):
        value = (value ^ hash(item)) * factor
        factor += 82520 + 2 * (len(items) - place)
    value = (value + 97531) % 2**64
    return value - 2**64 * (value >= 2**63)


# Lists


def range(*arguments: Any) -> list[int]:
    """A list."""
    return list(builtins.range(*builtins.map(classic_number, arguments)))


def zip(*sequences: Iterable[Any]) -> list[tuple]:
    """A list."""
    return list(builtins.zip(*sequences))


def map(function: Callable[..., Any] | None, *sequences: Iterable[Any]) -> list[Any]:
    """A list as long as the longest sequence. None fills the others up."""
    rows = itertools.zip_longest(*sequences)
    if function is None:
        return list(rows if len(sequences) > 1 else sequences[0])
    return [function(*row) for row in rows]


def filter(function: Callable[[Any], Any] | None, items: Iterable[Any]) -> Any:
    """Text of text, a tuple of a tuple, and otherwise a list."""
    kept = list(builtins.filter(function, items))
    if isinstance(items, str | bytes):
        return classic_join("", kept)
    return tuple(kept) if isinstance(items, tuple) else kept


def apply(function: Callable[..., Any], arguments: Iterable[Any] = (), named: Any = None) -> Any:
    """`function(*arguments, **named)`"""
    return function(*arguments, **(named or {}))


# Order and rounding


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


def round(number: Any, ndigits: int = 0) -> float:
    """Halves go away from zero."""
    number = classic_number(number)
    if not math.isfinite(number):
        return float(number)
    rounded = Decimal(float(number)).quantize(
        Decimal(1).scaleb(-ndigits), ROUND_HALF_UP, Context(prec=1000)
    )
    return float(rounded) if ndigits > 0 else Whole(rounded)


# Code in strings and files


def execfile(filename: str, *namespaces: dict) -> None:
    """Run a file of Python 2 in the caller's namespace, or in those given."""
    from tinygraph.compat.translation.loader import read_source

    path = Path(filename)
    _run(read_source(path), path, "exec", sys._getframe(1), *namespaces)


def eval(source: Any, *namespaces: Any) -> Any:
    """The value of an expression of Python 2."""
    return _run(source, Path("<string>"), "eval", sys._getframe(1), *namespaces)


def input(prompt: Any = "") -> Any:
    """The value of the expression that is typed."""
    return _run(raw_input(prompt), Path("<string>"), "eval", sys._getframe(1))


def exec(source: Any, *namespaces: Any) -> None:
    """Run statements of Python 2. They can no longer assign a function's variables, so that raises."""
    caller = sys._getframe(1)
    source = source.read() if hasattr(source, "read") else source
    if namespaces or caller.f_locals is caller.f_globals or "__qualname__" in caller.f_locals:
        return _run(source, Path("<string>"), "exec", caller, *namespaces)
    variables = caller.f_locals
    before = dict(variables)
    _run(source, Path("<string>"), "exec", caller, caller.f_globals, after := dict(before))
    assigned = {name for name in after if name not in before or after[name] is not before[name]}
    for name in assigned & _names_read(caller.f_code):
        raise RuntimeError(
            f"exec assigns {name}, but since Python 3 it cannot change a function's variables; "
            "assign it directly, or give exec a dict and take it from there"
        )
    variables.update(after)  # for a later exec or eval


def _names_read(code: CodeType) -> set[str]:
    loads = [step for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return {*code.co_varnames, *code.co_cellvars, *[step.argval for step in loads]}


def _run(
    source: Any, path: Path, mode: str, caller: FrameType, outer: Any = None, inner: Any = None
) -> Any:
    from tinygraph.compat.translation.loader import compile_text

    if outer is None:
        outer, inner = caller.f_globals, caller.f_locals if inner is None else inner
        while caller.f_code.co_name == "<listcomp>" and caller.f_back:  # it had no scope of its own
            caller = caller.f_back
            inner = {**caller.f_locals, **inner}
    if isinstance(source, str | bytes):
        has_division = caller.f_globals.get("division") is __future__.division
        source, shims = compile_text(classic_text(source), path, mode, has_division)
        if shims:  # as built-ins, they hide none of the program's names
            usual = outer.get("__builtins__", builtins)
            outer["__builtins__"] = getattr(usual, "__dict__", usual) | shims
    return builtins.eval(source, outer, inner)
