"""Parts of a package that are imported when first used, and what to say of a name that is missing.

Few programs need `tinygraph.explain` or `T.slinalg`, and the others should not wait for them. So a
package lists such parts twice, once for type checkers and once for Python:

    if TYPE_CHECKING:
        from tinygraph import explain
    else:
        __getattr__ = on_first_use(__name__, ["explain"])
"""

import difflib
import functools
import importlib
import sys
from collections.abc import Callable, Collection, Mapping
from types import ModuleType
from typing import Any

# What each package offers without having imported it yet.
_WAITING: dict[str, list[str]] = {}

# Where a name is looked for when it is not in the module that was asked.
_NEIGHBOURS = (
    "tinygraph",
    "tinygraph.tensor",
    "tinygraph.tensor.nnet",
    "tinygraph.tensor.extra_ops",
    "tinygraph.gradient",
    "tinygraph.printing",
    "tinygraph.compile",
)

_FOR_PICKLES = "tinygraph.compat.pickles.load, if this is for a pickle that Theano wrote"

# Theano's names whose work is done by something that is spelt differently. A key stands for every
# name that starts with it.
_INSTEAD = {
    ".sandbox.cuda": "tinygraph.config.device = 'cuda', under which the ordinary ops run on a GPU",
    ".gpuarray": "tinygraph.config.device = 'cuda', under which the ordinary ops run on a GPU",
    ".function_dump": "pickle.dump, which takes a tinygraph.function",
    ".gof.OpWiseCLinker": "tinygraph.Mode, which needs no linker",
    ".gof.WrapLinker": "tinygraph.compile.MonitorMode",
    ".gof.link": _FOR_PICKLES,
    ".gof.utils": _FOR_PICKLES,
    ".misc.pycuda": "tinygraph.as_op",
    ".ProfileMode": "tinygraph.function with profile=True",
    ".tests.breakpoint": "tinygraph.printing.Print, whose global_fn can stop in a debugger",
    ".typed_list": "tinygraph.tensor.stack",
}

_NEAR = 0.75  # the share of their letters that two names must have in common


def on_first_use(
    package: str, submodules: Collection[str] = (), names: Mapping[str, str] | None = None
) -> Callable[[str], Any]:
    """A `__getattr__` for `package` that imports `submodules` and further names when asked.

    `names` gives, for a module below the package, its names with spaces between.
    """
    homes = {name: module for module, words in (names or {}).items() for name in words.split()}
    _WAITING[package] = [*submodules, *homes]

    def load(name: str) -> Any:
        if name in submodules:
            return importlib.import_module(f"{package}.{name}")
        if name in homes:
            return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
        if name.startswith("_"):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        # Given a `name` of its own, Python adds no second guess to the message.
        raise AttributeError(missing(f"{package}.{name}"), name="")

    return load


def missing(name: str) -> str:
    """What to say of a dotted name that tinygraph lacks, with the nearest one if any is near."""
    path = name.removeprefix(name.split(".")[0])
    nearest = _nearest(path)
    hint = f"; the nearest is {nearest}" if nearest else ""
    return f"{name} does not exist in tinygraph{hint}"


@functools.lru_cache(256)
def _nearest(path: str) -> str | None:
    keys = [key for key in _INSTEAD if path.startswith(key)]
    if keys:
        return _INSTEAD[max(keys, key=len)]
    parent, _, word = ("tinygraph" + path).rpartition(".")
    homes: dict[str, str] = {}
    for module in (parent, *_NEIGHBOURS):  # of equal names, the first counts
        for name in _offered(module):
            homes.setdefault(name, f"{module}.{name}")
    matches = difflib.get_close_matches(word, homes, n=1, cutoff=_NEAR)
    return homes[matches[0]] if matches else None


def _offered(module: str) -> list[str]:
    """The public names of a module, without those that it imports from other libraries."""
    contents = vars(sys.modules[module]) if module in sys.modules else {}
    names = [*contents.get("__all__", ()), *_WAITING.get(module, ())]
    for name, value in contents.items():
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        if not name.startswith("_") and str(home).startswith("tinygraph"):
            names.append(name)
    return names
