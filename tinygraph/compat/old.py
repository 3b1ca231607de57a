"""Modules as Python 2 code knew them: `import tinygraph.compat.old.pickle as cPickle`.

Each stand-in has a few names of its own, and takes the rest from the real module, which is untouched.
"""

import bz2 as _bz2
import functools as _functools
import gzip as _gzip
import importlib
import itertools as _itertools
import math as _math
import random as _random
import re as _re
import struct as _struct
import subprocess as _subprocess
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from tinygraph.compat import _patterns, pickles, python2
from tinygraph.compat._attributes import classic
from tinygraph.compat._files import Popen, file
from tinygraph.compat._printing import Whole
from tinygraph.compat._strings import classic_bytes, classic_string, classic_text
from tinygraph.compat.numpy1 import by_value, classic_number, classic_rows, classic_size

__all__: list[str] = []
__path__: list[str] = []  # with this, the stand-ins can be imported as submodules


class _Random(_random.Random):
    """Python 2 drew an integer by scaling one float. So the same seed shuffles and samples as it did."""

    def _randbelow(self, n: int) -> int:
        return int(self.random() * n)

    def seed(self, a: Any = None, version: int = 2) -> None:
        super().seed(_seed(a))

    def randrange(self, *ends: Any, **named: Any) -> int:  # type: ignore[override]
        return super().randrange(*classic_size(ends), **named)

    def sample(self, population: Any, k: int) -> list[Any]:  # type: ignore[override]
        return super().sample(
            population if isinstance(population, Sequence) else list(population), k
        )

    def gammavariate(self, alpha: float, beta: float) -> float:
        if alpha != 1:
            return super().gammavariate(alpha, beta)
        while (chance := self.random()) <= 1e-7:  # today it is 1 - chance, and never drawn again
            pass
        return -_math.log(chance) * beta

    def shuffle(self, x: Any, random: Any = None) -> None:
        for i in reversed(range(1, len(x))):
            j = int((random or self.random)() * (i + 1))
            x[i], x[j] = x[j], x[i]


def _seed(a: Any) -> int | None:
    """Anything but one of Python's integers seeded by its hash."""
    return a if a is None or isinstance(a, int) else python2.hash(a) % 2**64


_shared = _Random()
_shared.random = _random.random  # type: ignore[method-assign]  # one stream, which random.seed starts


def _binary(stream: Any) -> Any:
    return getattr(stream, "buffer", stream)


def _ragged(make: Any) -> Any:
    @_functools.wraps(make)
    def array(*arguments: Any, **options: Any) -> Any:
        is_plain = len(arguments) == 1 and options.get("dtype") is None
        return make(*(map(classic_rows, arguments) if is_plain else arguments), **options)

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


@_functools.lru_cache(512)
def _compile(pattern: Any, flags: int = 0) -> Any:
    if isinstance(pattern, _patterns.Pattern):
        return pattern
    compiled = _re.compile(pattern if type(pattern) is bytes else classic_text(pattern), flags)
    is_changed = _patterns.can_match_nothing(compiled.pattern, compiled.flags)
    return _patterns.Pattern(compiled) if is_changed else compiled


def _searching(name: str, most: int) -> Any:
    """A function of `re`, which has `most` arguments between its pattern and its flags."""

    def call(pattern: Any, *arguments: Any, flags: int = 0, **options: Any) -> Any:
        compiled = _compile(pattern, *arguments[most:] or [flags])
        if type(compiled.pattern) is not bytes:  # then a byte string is read as text
            arguments = tuple(map(classic_text, arguments))
        return getattr(compiled, name)(*arguments[:most], **options)

    return call


def _divide(a: Any, b: Any, *more: Any, **options: Any) -> Any:
    """`numpy.divide` rounded the quotient of two integers down, as `/` did."""
    divide = np.floor_divide if python2.is_integer(a) and python2.is_integer(b) else np.divide
    return divide(*by_value(a, b), *more, **options)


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


def _method(name: str) -> Any:
    """The function of `string` that calls this method."""
    return lambda text, *arguments: getattr(text, name)(*arguments)


_SEARCHES = {"findall": 1, "finditer": 1, "match": 1, "search": 1, "split": 2, "sub": 3, "subn": 3}
_OF_TEXT = """
    capitalize center count expandtabs find index ljust lower lstrip replace rfind rindex rjust
    rsplit rstrip split strip swapcase upper zfill
"""
_OF_NUMBERS = """
    acos asin atan atan2 cos cosh exp fabs isinf isnan log log10 log1p pow sin sinh sqrt tan tanh
"""
_LATIN1: Any = {"encoding": "latin1"}  # passes the bytes of a pickled array through unchanged
MODULES: dict[str, dict[str, Any]] = {
    "base64": _converting("base64", "b64decode b64encode", classic_bytes, classic_string),
    "bz2": {"BZ2File": _compressed(_bz2.BZ2File)},
    "gzip": {"open": _compressed(_gzip.GzipFile)},
    "hashlib": _converting("hashlib", "md5 sha1 sha256", classic_bytes),
    "itertools": {
        "ifilter": filter,
        "ifilterfalse": _itertools.filterfalse,
        "imap": lambda function, *rows: map(function, *rows) if function else zip(*rows),
        "izip": zip,
        "izip_longest": _itertools.zip_longest,
    },
    "math": {
        **_converting("math", _OF_NUMBERS, classic_number),
        **_converting("math", "ceil floor", classic_number, Whole),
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
    "operator": {
        "div": python2.classic_divide,
        "idiv": _functools.partial(python2.classic_divide, in_place=True),
    },
    "pickle": {
        "load": lambda stream, **options: pickles.load(_binary(stream), **_LATIN1 | options),
        "loads": lambda data, **options: pickles.loads(classic_bytes(data), **_LATIN1 | options),
        "Unpickler": _Unpickler,
    },
    "random": {
        "Random": _Random,
        "seed": lambda a=None: _random.seed(_seed(a)),
        **{
            name: getattr(_shared, name)
            for name in "betavariate choice gammavariate randint randrange sample shuffle".split()
        },
    },
    "re": {"compile": _compile, **{name: _searching(name, n) for name, n in _SEARCHES.items()}},
    "string": {
        **{name: _method(name) for name in _OF_TEXT.split()},
        "atof": float,
        "atoi": int,
        "join": lambda words, sep=" ": sep.join(words),
        "maketrans": lambda *both: classic_string(bytes.maketrans(*map(classic_bytes, both))),
        "translate": lambda text, *tables: classic(text).translate(*tables),
    },
    "struct": {"unpack": _unpack, **_converting("struct", "pack", classic_bytes, classic_string)},
    "subprocess": {
        "Popen": Popen,
        "check_output": lambda *arguments, **options: classic_string(
            _subprocess.check_output(*arguments, **options)
        ),
    },
    "zlib": _converting("zlib", "compress decompress", classic_bytes, classic_string),
}


def is_changed_pattern(pattern: str) -> bool:
    """Whether a regular expression finds other matches than it did."""
    try:
        return isinstance(_compile(pattern), _patterns.Pattern)
    except _re.error:
        return False


def _stand_in(name: str) -> ModuleType:
    real, module = importlib.import_module(name), ModuleType(f"{__name__}.{name}")
    public = set(getattr(real, "__all__", [each for each in dir(real) if each[0] != "_"]))
    if name == "numpy":  # `from numpy import *` did not hide these built-ins
        public -= {"abs", "bool", "max", "min", "pow", "round"}
    public |= set(MODULES[name])
    vars(module).update(MODULES[name], __all__=sorted(public), __getattr__=real.__getattribute__)
    return module


for _name in MODULES:
    sys.modules[f"{__name__}.{_name}"] = globals()[_name] = _stand_in(_name)
