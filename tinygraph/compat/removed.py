"""Give old code the world that it expects: names that have been removed since, and `import theano`.

Unlike the translation, this serves installed libraries too.
"""

import collections.abc
import importlib.metadata
import inspect
import math
import os
import string
import sys
import time
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tinygraph import compat
from tinygraph.compat import pickles
from tinygraph.compat._overflow import stop_at_wrapped_sums
from tinygraph.compat._scipy import MOVED, restore_scipy
from tinygraph.configuration import CHOICES, Config, config

__all__ = ["await_theano", "load_ipython_extension", "restore", "start_theano"]


class _Casts:
    """`numpy.cast["float32"](x)`"""

    def __getitem__(self, dtype: Any) -> Any:
        return lambda x: np.asarray(x).astype(dtype)


_COLLECTIONS = """
    Callable Hashable Iterable Iterator Mapping MutableMapping MutableSequence MutableSet Sequence
    Set Sized
""".split()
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
        "cast": _Casts(),
        "alen": len,
        "math": math,
        "msort": lambda array: np.sort(array, axis=0),
        "VisibleDeprecationWarning": np.exceptions.VisibleDeprecationWarning,
    },
    "fractions": {"gcd": math.gcd},
    "os": {"getcwdu": os.getcwd},
    "time": {"clock": time.process_time},
    "collections": {name: getattr(collections.abc, name) for name in _COLLECTIONS},
    "inspect": {"getargspec": lambda function: _ArgSpec(*inspect.getfullargspec(function)[:4])},
    "string": {
        name: getattr(string, f"ascii_{name}") for name in ("letters", "lowercase", "uppercase")
    },
    "sys": {"setdefaultencoding": lambda name: None},  # scripts asked for UTF-8, now the default
}


def is_put_back(name: str) -> bool:
    """Whether a dotted name is one that `restore` brings back."""
    module, _, last = name.rpartition(".")
    return name == "scipy.misc" or last in _BY_MODULE.get(module, MOVED.get(module, ()))


def restore() -> None:
    """Put back the names that NumPy, SciPy and Python have removed, for the whole process."""
    for module, names in _BY_MODULE.items():
        for name, value in names.items():
            vars(importlib.import_module(module)).setdefault(name, value)
    np.set_printoptions(legacy="1.25")  # [0.5], and not [np.float64(0.5)]
    restore_scipy()
    stop_at_wrapped_sums()
    if not any(isinstance(finder, _PkgResources) for finder in sys.meta_path):
        sys.meta_path.append(_PkgResources())


class _PkgResources:
    """For the end of `sys.meta_path`: a little of `pkg_resources`, where the real one is missing.

    Lasagne asks it for its own version, and Keras 1 compares versions.
    """

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "pkg_resources" else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from packaging.version import parse

        vars(module).update(
            DistributionNotFound=importlib.metadata.PackageNotFoundError,
            get_distribution=lambda name: SimpleNamespace(version=importlib.metadata.version(name)),
            parse_version=parse,
        )


class _Started(Config):
    """Scripts try `config.device = 'gpu'`, and go on without a GPU because Theano refused."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "device" and value != self.device:
            raise ValueError(
                "a Theano script cannot change its device: set it with --device or THEANO_FLAGS"
            )
        super().__setattr__(name, value)


def start_theano() -> None:
    """What the first `import theano` did.

    Scripts set THEANO_FLAGS just before it, when tinygraph is long imported.
    """
    restore()
    if "theano" not in sys.modules:
        for name in CHOICES:
            if name in os.environ.get("THEANO_FLAGS", ""):
                setattr(config, name, getattr(Config(os.environ), name))
        compat.install()
        object.__setattr__(config, "__class__", _Started)


class _AwaitingTheano:
    """For `sys.meta_path`: calls `start_theano` when a program first imports it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "theano" else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        del sys.modules["theano"]
        start_theano()


def await_theano() -> None:
    """Prepare the process for a program that will import Theano, or load one of its pickles."""
    restore()
    pickles.use_everywhere()
    if not any(isinstance(finder, _AwaitingTheano) for finder in sys.meta_path):
        sys.meta_path.insert(0, _AwaitingTheano())


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext tinygraph` makes `import theano` work in a live notebook."""
    await_theano()
