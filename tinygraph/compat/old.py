"""Modules as Python 2 code knew them: `import tinygraph.compat.old.pickle as cPickle`.

Each stand-in has a few names of its own, and takes the rest from the real module, which is untouched.
"""

import bz2 as _bz2
import gzip as _gzip
import importlib
import random as _random
import re as _re
import struct as _struct
import sys
from types import ModuleType
from typing import Any

import numpy as np

from tinygraph.compat import pickles
from tinygraph.compat._strings import classic_bytes, classic_string, classic_text
from tinygraph.compat.python2 import _is_integer, _Whole, classic_number, file

__all__: list[str] = []
__path__: list[str] = []  # with this, the stand-ins can be imported as submodules


class _Random(_random.Random):
    """Python 2 drew an integer by scaling one float. So the same seed shuffles and samples as it did."""

    def _randbelow(self, n: int) -> int:
        return int(self.random() * n)


_shared = _Random()
_shared.random = _random.random  # type: ignore[method-assign]  # one stream, which random.seed starts


def _binary(stream: Any) -> Any:
    return getattr(stream, "buffer", stream)


def _ragged(make: Any) -> Any:
    def array(*arguments: Any, **options: Any) -> Any:
        try:
            return make(*arguments, **options)
        except ValueError as error:  # rows of unequal lengths gave an array of objects
            is_plain = len(arguments) == 1 and options.get("dtype") is None
            if "inhomogeneous" not in str(error) or not is_plain:
                raise
            return np.fromiter(arguments[0], object)

    return array


def _converting(
    module: str, names: str, convert: Any, convert_result: Any = None
) -> dict[str, Any]:
    """These functions of a module, with `convert` applied to each positional argument."""

    def wrapped(function: Any) -> Any:
        def call(*arguments: Any, **options: Any) -> Any:
            result = function(*map(convert, arguments), **options)
            return convert_result(result) if convert_result else result

        return call

    real = importlib.import_module(module)
    return {name: wrapped(getattr(real, name)) for name in names.split()}


def _searching(name: str) -> Any:
    """A function of `re`. Unless its pattern is bytes, it reads a byte string as text."""

    def call(pattern: Any, *arguments: Any, **options: Any) -> Any:
        if type(getattr(pattern, "pattern", pattern)) is not bytes:
            pattern, *arguments = map(classic_text, [pattern, *arguments])  # type: ignore[assignment]
        return getattr(_re, name)(pattern, *arguments, **options)

    return call


def _divide(a: Any, b: Any, *more: Any, **options: Any) -> Any:
    """`numpy.divide` rounded the quotient of two integers down, as `/` did."""
    divide = np.floor_divide if _is_integer(a) and _is_integer(b) else np.divide
    return divide(a, b, *more, **options)


def _from_string(data: Any, dtype: Any = float, count: int = -1, sep: str = "") -> np.ndarray:
    if sep:
        return np.fromstring(data, dtype, count, sep=sep)
    return np.frombuffer(classic_bytes(data), dtype, count).copy()


def _compressed(kind: Any) -> Any:
    def opened(filename: Any = None, mode: str = "rb", *others: Any, **options: Any) -> file:
        return file(kind(filename, mode.replace("t", ""), *others, **options), mode)

    return opened


class _Unpickler(pickles.Unpickler):
    def __init__(self, stream: Any, **options: Any) -> None:
        super().__init__(_binary(stream), **_LATIN1 | options)


def _unpack(layout: Any, data: Any) -> tuple[Any, ...]:
    return tuple(map(classic_string, _struct.unpack(layout, classic_bytes(data))))


_SEARCHES = "findall finditer match search split sub subn".split()
_OF_NUMBERS = """
    acos asin atan atan2 cos cosh exp fabs isinf isnan log log10 log1p pow sin sinh sqrt tan tanh
"""
_LATIN1: Any = {"encoding": "latin1"}  # passes the bytes of a pickled array through unchanged
MODULES: dict[str, dict[str, Any]] = {
    "bz2": {"BZ2File": _compressed(_bz2.BZ2File)},
    "gzip": {"open": _compressed(_gzip.GzipFile)},
    "hashlib": _converting("hashlib", "md5 sha1 sha256", classic_bytes),
    "math": {
        **_converting("math", _OF_NUMBERS, classic_number),
        **_converting("math", "ceil floor", classic_number, _Whole),
    },
    "numpy": {
        "array": _ragged(np.array),
        "asarray": _ragged(np.asarray),
        "divide": _divide,
        "frombuffer": lambda data, *others, **options: np.frombuffer(
            classic_bytes(data), *others, **options
        ),
        "fromstring": _from_string,
        "load": lambda stream, *others, **options: np.load(
            _binary(stream), *others, **_LATIN1 | {"allow_pickle": True} | options
        ),
    },
    "pickle": {
        "load": lambda stream, **options: pickles.load(_binary(stream), **_LATIN1 | options),
        "loads": lambda data, **options: pickles.loads(classic_bytes(data), **_LATIN1 | options),
        "Unpickler": _Unpickler,
    },
    "random": {
        "Random": _Random,
        **{
            name: getattr(_shared, name)
            for name in "choice randint randrange sample shuffle".split()
        },
    },
    "re": {name: _searching(name) for name in _SEARCHES},
    "struct": {"unpack": _unpack, **_converting("struct", "pack", classic_bytes, classic_string)},
}


def _stand_in(name: str) -> ModuleType:
    real, module = importlib.import_module(name), ModuleType(f"{__name__}.{name}")
    public = set(getattr(real, "__all__", [each for each in dir(real) if each[0] != "_"]))
    public -= {"abs", "bool", "max", "min", "round"}  # `from numpy import *` did not hide these
    vars(module).update(MODULES[name], __all__=sorted(public), __getattr__=real.__getattribute__)
    return module


for _name in MODULES:
    sys.modules[f"{__name__}.{_name}"] = globals()[_name] = _stand_in(_name)
