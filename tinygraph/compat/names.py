"""The alias: after `install`, `import theano.x.y` gives the module `tinygraph.x.y`."""

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from tinygraph.compat import pickles
from tinygraph.namespaces import missing, on_first_use

__all__ = ["THEANO_VERSION", "home", "install", "missing"]

THEANO_VERSION = "1.0.5"


def home(name: str) -> str | None:
    """The tinygraph name of a dotted Theano name, or None if there is none."""
    path = name.split(".")[1:]
    try:
        functools.reduce(getattr, path, sys.modules["tinygraph"])
    except AttributeError:
        return None
    return ".".join(["tinygraph", *path])


def install() -> None:
    """Make `import theano`, and the import of its modules, give tinygraph's.

    A pickle names Theano's modules too, so `pickle.load` now reads what Theano saved.
    """
    pickles.use_everywhere()
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())
    if not isinstance(sys.modules.get("theano"), _Theano):
        for name in [name for name in sys.modules if name.startswith("theano.")]:
            del sys.modules[name]
        sys.modules["theano"] = _Theano()
        # T.var, T.sort and compile.function are functions, so an import must not put a module in their place.
        for name in ("theano.tensor.var", "theano.tensor.sort"):
            sys.modules[name] = sys.modules["tinygraph.tensor"]
        sys.modules["theano.compile.function"] = sys.modules["tinygraph.compile.function"]


class _Theano(ModuleType):
    """`tinygraph` in all but its version, which libraries compare with the ones they support."""

    def __init__(self) -> None:
        super().__init__("theano", sys.modules["tinygraph"].__doc__)
        vars(self).update(
            __version__=THEANO_VERSION,
            __path__=[],
            __spec__=ModuleSpec("theano", None, is_package=True),
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.modules["tinygraph"], name)

    def __dir__(self) -> list[str]:
        return dir(sys.modules["tinygraph"])


class _Alias:
    """For `sys.meta_path`: finds `theano.x`, or says why it cannot be found."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top, dot, rest = name.partition(".")
        if top not in ("theano", "tinygraph") or not dot:
            return None
        if top == "theano":
            importlib.import_module(f"tinygraph.{rest}")
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        # `from theano.x import y` looks for a module tinygraph.x.y, if x has no such attribute.
        others = [finder for finder in sys.meta_path if finder is not self]
        if not any(finder.find_spec(name, path) for finder in others):
            raise ModuleNotFoundError(missing(f"theano.{rest}"))
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        module = sys.modules["tinygraph" + placeholder.__name__.removeprefix("theano")]
        # Only a package's missing names reach a finder, and so get our message.
        vars(module).setdefault("__path__", [])
        if "__getattr__" not in vars(module):
            vars(module)["__getattr__"] = on_first_use(module.__name__)
        sys.modules[placeholder.__name__] = module
