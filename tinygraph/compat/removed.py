"""Put back the names that NumPy and Python have removed since. This serves installed libraries too."""

import collections.abc
import importlib.metadata
import importlib.util
import inspect
import os
import string
import sys
import time
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tinygraph import compat
from tinygraph.configuration import CHOICES, Config, config

__all__ = ["restore", "start_theano"]

_ArgSpec = collections.namedtuple("_ArgSpec", "args varargs keywords defaults")
_NUMPY_NAMES = dict(
    float_="float64",
    complex_="complex128",
    string_="bytes_",
    unicode_="str_",
    bool8="bool_",
    NaN="nan",
    NAN="nan",
    Inf="inf",
    Infinity="inf",
    infty="inf",
    PINF="inf",
    product="prod",
    cumproduct="cumprod",
    alltrue="all",
    sometrue="any",
    round_="round",
    rank="ndim",
    mat="asmatrix",
    row_stack="vstack",
    trapz="trapezoid",
)
_BY_MODULE: dict[str, dict[str, Any]] = {
    "numpy": {
        **{name: getattr(np, new) for name, new in _NUMPY_NAMES.items()},
        "float": float,
        "int": int,
        "complex": complex,
        "object": object,
        "str": str,
        "unicode": str,
        "NINF": -np.inf,
        "asscalar": lambda array: array.item(),
        "asfarray": lambda array, dtype=float: np.asarray(array, dtype),
        "in1d": lambda array, *others, **options: np.isin(np.ravel(array), *others, **options),
        "cast": type(
            "Casts", (), {"__getitem__": lambda _, dtype: lambda x: np.asarray(x).astype(dtype)}
        )(),
    },
    "time": {"clock": time.process_time},
    "collections": {
        name: getattr(collections.abc, name)
        for name in "Callable Hashable Iterable Iterator Mapping MutableMapping MutableSequence MutableSet Sequence "
        "Set Sized".split()
    },
    "inspect": {"getargspec": lambda function: _ArgSpec(*inspect.getfullargspec(function)[:4])},
    "string": {
        name: getattr(string, f"ascii_{name}") for name in ("letters", "lowercase", "uppercase")
    },
    "sys": {
        "setdefaultencoding": lambda name: None
    },  # scripts asked for UTF-8, which is now the default
}
REMOVED = {f"{module}.{name}" for module, names in _BY_MODULE.items() for name in names}


def restore() -> None:
    for module, names in _BY_MODULE.items():
        for name, value in names.items():
            vars(sys.modules[module]).setdefault(name, value)
    np.set_printoptions(legacy="1.25")  # [0.5], and not [np.float64(0.5)]
    if "pkg_resources" not in sys.modules and not importlib.util.find_spec("pkg_resources"):
        sys.modules["pkg_resources"] = stand_in = ModuleType(
            "pkg_resources"
        )  # Lasagne asks it for its own version
        vars(stand_in).update(
            DistributionNotFound=importlib.metadata.PackageNotFoundError,
            get_distribution=lambda name: SimpleNamespace(version=importlib.metadata.version(name)),
        )


class _Started(Config):
    """Scripts try `config.device = 'gpu'`, and go on without a card because Theano refused the change."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "device" and value != self.device:
            raise ValueError(
                "a Theano script cannot change its device: set it with --device or THEANO_FLAGS"
            )
        super().__setattr__(name, value)


def start_theano() -> None:
    """What the first `import theano` did. Scripts set THEANO_FLAGS just before it, when tinygraph is long imported."""
    restore()
    if "theano" not in sys.modules:
        for name in CHOICES:
            if name in os.environ.get("THEANO_FLAGS", ""):
                setattr(config, name, getattr(Config(os.environ), name))
        compat.install()
        object.__setattr__(config, "__class__", _Started)
