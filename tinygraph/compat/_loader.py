"""Load a script and the modules beside it, translating those that are Python 2. Nothing is written to disk."""

import ast
import os
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from tinygraph.compat._dialect import only_python3, read_source
from tinygraph.compat._edits import parse
from tinygraph.compat._translate import translate
from tinygraph.compat.removed import start_theano


def compile_file(path: Path, python2: bool, in_package: bool = False) -> CodeType:
    """Code whose line numbers are those of the file as it stands."""
    source = read_source(path)
    if not python2 or only_python3(source):
        return compile(source, str(path), "exec", dont_inherit=True)
    translated, lines = translate(source, path, in_package)
    tree: Any = parse(translated, str(path))
    for node in ast.walk(tree):
        if hasattr(node, "end_col_offset"):  # columns have moved, so tracebacks underline nothing
            line = lines[vars(node)["lineno"] - 1]
            vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    with warnings.catch_warnings(action="ignore"):  # such as `x is 1`
        return compile(tree, str(path), "exec", dont_inherit=True)


class _Translating(SourceFileLoader):
    def get_code(
        self, fullname: str
    ) -> CodeType:  # no .pyc: plain Python would take it for the file's own
        return compile_file(
            Path(self.path), True, in_package="." in fullname or self.is_package(fullname)
        )


class Finder:
    """For `sys.meta_path`. The script's folder, PYTHONPATH and what it adds to `sys.path` share its dialect."""

    def __init__(self, python2: bool) -> None:
        own = [sys.path[0], *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        self.installed = set(map(os.path.abspath, sys.path)) - set(map(os.path.abspath, own))
        self.python2 = python2

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "theano":
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        spec = (
            PathFinder.find_spec(name, path)
            if self.python2 and name.split(".")[0] != "tinygraph"
            else None
        )
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        root = Path(os.path.abspath(spec.loader.path)).parents[
            name.count(".") + spec.loader.is_package(name)
        ]
        if str(root) not in set(map(os.path.abspath, sys.path)) - self.installed or any(
            root.glob("*.dist-info")
        ):
            return None
        spec.loader = _Translating(name, spec.loader.path)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        """The alias takes this module's place when the script first asks for it, for the sake of THEANO_FLAGS."""
        del sys.modules["theano"]
        start_theano()
