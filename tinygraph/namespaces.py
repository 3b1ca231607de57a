"""Names that are imported when first used, modules that are rows of a table, and missing names.

Few programs need `tinygraph.explain` or `T.erfinv`, and the others should not wait for them. So a
package writes such imports for editors and type checkers, and Python carries each out when its name
is first used:

    if TYPE_CHECKING:
        from tinygraph.tensor.special import erfinv
    else:
        __getattr__, __dir__ = imports_on_first_use(__name__)

Its own modules are then imported when first used too, and need no line.
"""

import ast
import difflib
import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

# For each module below tinygraph, the names that are taken from it, as in compat/paths.py.
Sources = Mapping[str, str]
Homes = dict[str, tuple[str, str]]  # for each name, its module and its name there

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
    ".tests.breakpoint": "tinygraph.printing.Print, whose global_fn can stop in a debugger",
    ".typed_list": "tinygraph.tensor.stack",
}

_NEAR = 0.75  # the share of their letters that two names must have in common


def imports_on_first_use(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A `__getattr__` and a `__dir__` that serve what `package` imports under `if TYPE_CHECKING`."""
    module = sys.modules[package]
    homes: Homes = {}
    for line in _imports_for_type_checking(module):
        if line.module != package:
            source = str(line.module).removeprefix("tinygraph.")
            homes |= {alias.asname or alias.name: (source, alias.name) for alias in line.names}
    load = _loader(package, homes, [])

    def load_and_keep(name: str) -> Any:
        value = vars(module)[name] = load(name)
        return value

    def names() -> list[str]:
        return sorted({*vars(module), *_public_names(module), *_WAITING[package]})

    return load_and_keep, names


def _imports_for_type_checking(module: ModuleType) -> list[ast.ImportFrom]:
    for block in ast.parse(inspect.getsource(module)).body:
        if isinstance(block, ast.If) and ast.unparse(block.test) == "TYPE_CHECKING":
            return [line for line in block.body if isinstance(line, ast.ImportFrom)]
    return []


def on_first_use(package: str, sources: Sources | None = None) -> Callable[[str], Any]:
    """A `__getattr__` for `package` that imports its modules and the names of `sources` when asked."""
    homes: Homes = {}
    whole_modules = []
    for source, words in (sources or {}).items():
        for word in words.split():
            name, _, real_name = word.partition("=")
            if name == "*":
                whole_modules.append(source)
            else:
                homes[name] = source, real_name or name
    return _loader(package, homes, whole_modules)


def _loader(package: str, homes: Homes, whole_modules: Sequence[str]) -> Callable[[str], Any]:
    _WAITING[package] = list(homes)

    def load(name: str) -> Any:
        if name in homes:
            source, real_name = homes[name]
            return getattr(_imported(source), real_name)
        if not name.startswith("_") and _is_module(package, name):
            return importlib.import_module(f"{package}.{name}")
        if not name.startswith("__"):
            for module in map(_imported, whole_modules):
                if hasattr(module, name):
                    return getattr(module, name)
        if name.startswith("_"):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        # Given a `name` of its own, Python adds no second guess to the message.
        raise AttributeError(missing(f"{package}.{name}"), name="")

    return load


def _imported(source: str) -> ModuleType:
    return importlib.import_module(f"tinygraph.{source}".rstrip("."))


def _is_module(package: str, name: str) -> bool:
    if not name.isidentifier() or "__path__" not in vars(sys.modules[package]):
        return False
    try:
        spec = importlib.util.find_spec(f"{package}.{name}")
    except ModuleNotFoundError:  # the alias `theano` raises this, to word the message itself
        return False
    return spec is not None and spec.origin is not None  # a mere folder has no origin


@functools.cache
def _rows() -> dict[str, Sources]:
    """They are read only once a module turns out to be no file."""
    rows = _imported("compat.paths").PATHS | _imported("migrations").MOVED
    return {f"tinygraph.{path}": sources for path, sources in rows.items()}


def moved_names(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module that is still a file, and has a row in migrations.py."""

    def load(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return on_first_use(module, _rows()[module])(name)

    return load


class TableFinder:
    """For `sys.meta_path`: makes a module of a row of compat/paths.py or of migrations.py."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("tinygraph."):
            return None
        real = PathFinder.find_spec(name, path)
        if real is not None and real.origin is not None:
            return None
        # A folder of stubs, or one that only holds an old __pycache__, must not hide its row.
        if name not in _rows():
            return None
        return ModuleSpec(name, self, origin="a table", is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sources = _rows()[module.__name__]
        load = on_first_use(module.__name__, sources)
        public = [*_WAITING[module.__name__], *_modules_in_rows(module.__name__)]
        for source, words in sources.items():
            if "*" in words.split():
                public += _public_names(_imported(source))
        public = sorted({name for name in public if not name.startswith("_")})
        vars(module).update(__getattr__=load, __all__=public, __dir__=public.copy)


def _modules_in_rows(package: str) -> list[str]:
    parts = [path.rpartition(".") for path in _imported("compat.paths").PATHS]
    return [name for parent, _, name in parts if f"tinygraph.{parent}".rstrip(".") == package]


def _public_names(module: ModuleType) -> list[str]:
    return list(vars(module).get("__all__", vars(module)))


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
    for module in _NEIGHBOURS:
        importlib.import_module(module)
    homes: dict[str, str] = {}
    for module in (parent, *_NEIGHBOURS):  # of equal names, the first counts
        for name in _offered(module):
            homes.setdefault(name, f"{module}.{name}")
    matches = difflib.get_close_matches(word, homes, n=1, cutoff=_NEAR)
    return homes[matches[0]] if matches else None


def _offered(module: str) -> list[str]:
    """The public names of a module, without those that it imports from other libraries."""
    contents = vars(sys.modules[module]) if module in sys.modules else {}
    names = [*contents.get("__all__", ()), *_WAITING.get(module, ()), *_modules_in_rows(module)]
    for name, value in contents.items():
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        if not name.startswith("_") and str(home).startswith("tinygraph"):
            names.append(name)
    return names
