"""Modules as Python 2 code knew them: `import tinygraph.compat.old.pickle as cPickle`. The real ones are untouched."""

import gzip as _gzip
import importlib
import math as _math
import random as _random
import sys
from types import ModuleType
from typing import Any

import numpy as np

from tinygraph.compat import pickles
from tinygraph.compat.python2 import _Whole, classic_bytes, file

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
            if (
                "inhomogeneous" not in str(error)
                or len(arguments) != 1
                or options.get("dtype") is not None
            ):
                raise
            return np.fromiter(arguments[0], object)

    return array


_LATIN1: Any = {"encoding": "latin1"}  # passes the bytes of a pickled array through unchanged
MODULES: dict[str, dict[str, Any]] = {
    "pickle": {
        "load": lambda stream, **options: pickles.load(_binary(stream), **_LATIN1 | options),
        "loads": lambda data, **options: pickles.loads(classic_bytes(data), **_LATIN1 | options),
    },
    "random": {
        "Random": _Random,
        **{
            name: getattr(_shared, name)
            for name in ("choice", "randint", "randrange", "sample", "shuffle")
        },
    },
    "math": {"floor": lambda x: _Whole(_math.floor(x)), "ceil": lambda x: _Whole(_math.ceil(x))},
    "gzip": {
        "open": lambda name, mode="rb", *others, **options: file(
            _gzip.GzipFile(name, mode.replace("t", ""), *others, **options), mode
        )
    },
    "numpy": {
        "array": _ragged(np.array),
        "asarray": _ragged(np.asarray),
        "fromstring": lambda data, dtype=float, count=-1, sep="": (
            np.fromstring(data, dtype, count, sep=sep)
            if sep
            else np.frombuffer(classic_bytes(data), dtype, count).copy()
        ),
        "load": lambda stream, *others, **options: np.load(
            _binary(stream), *others, **_LATIN1 | {"allow_pickle": True} | options
        ),
    },
}

for _name, _changed in MODULES.items():
    _real, _module = importlib.import_module(_name), ModuleType(f"{__name__}.{_name}")
    _public = set(getattr(_real, "__all__", [name for name in dir(_real) if name[0] != "_"]))
    _public -= {"abs", "bool", "max", "min", "round"}  # `from numpy import *` did not hide these
    vars(_module).update(_changed, __all__=sorted(_public), __getattr__=_real.__getattribute__)
    sys.modules[_module.__name__] = globals()[_name] = _module
