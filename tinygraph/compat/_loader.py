"""Load a script and the modules beside it, translating Python 2. Nothing is written to disk."""

import ast
import linecache
import os
import re
import sys
import textwrap
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from tinygraph.compat._dialect import only_python3, read_source
from tinygraph.compat._edits import parse
from tinygraph.compat._notebook import Cell, Notebook
from tinygraph.compat._translate import Surroundings, translate


def compile_file(path: Path, python2: bool, in_package: bool = False) -> CodeType:
    """Code whose line numbers are those of the file as it stands."""
    source = read_source(path)
    if not python2 or only_python3(source):
        return compile(source, str(path), "exec", dont_inherit=True)
    return _compiled(*translate(source, path, in_package), path)


def translated_cells(
    notebook: Notebook, path: Path, python2: bool
) -> Iterator[tuple[Cell, str, list[int]]]:
    """Each cell with its Python 3, and for each line of that the one that it came from."""
    around = Surroundings()
    for position, cell in enumerate(notebook.cells):
        # As in IPython, a cell may be indented as a whole.
        source = (
            textwrap.dedent(cell.python) if cell.python.lstrip("\n")[:1].isspace() else cell.python
        )
        if not python2 or not source.strip():
            yield cell, source, list(range(1, source.count("\n") + 2))
            continue
        later = "\n".join(other.python for other in notebook.cells[position + 1 :])
        # A name that a later loop or comprehension binds is its own there.
        rebound = re.findall(r"\w+", " ".join(re.findall(r"\bfor\b(.*?)\bin\b", later)))
        around.read_later = set(re.findall(r"\w+", later)) - set(rebound)
        yield cell, *translate(source, name_of(cell, path), False, around)


def name_of(cell: Cell, path: Path) -> Path:
    """What tracebacks and reports call a cell."""
    return Path(f"{path}[{cell.number}]")


def compile_cells(notebook: Notebook, path: Path, python2: bool) -> Iterator[CodeType]:
    """The code of each cell in turn, so that those before a broken one can run."""
    for cell in notebook.cells:
        name = str(name_of(cell, path))
        linecache.cache[name] = (0, None, cell.source.splitlines(keepends=True), name)
    for cell, source, lines in translated_cells(notebook, path, python2):
        yield _compiled(source, lines, name_of(cell, path))


def _compiled(translated: str, lines: list[int], path: Path) -> CodeType:
    tree: Any = parse(translated, str(path))
    for node in ast.walk(tree):
        if hasattr(node, "end_col_offset"):  # columns have moved, so tracebacks underline nothing
            line = lines[vars(node)["lineno"] - 1]
            vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    with warnings.catch_warnings(action="ignore"):  # such as `x is 1`
        return compile(tree, str(path), "exec", dont_inherit=True)


class _Translating(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # No .pyc is kept, since plain Python would take it for the file's own.
        in_package = "." in fullname or self.is_package(fullname)
        return compile_file(Path(self.path), True, in_package)


class Finder:
    """For `sys.meta_path`. The script's folder, PYTHONPATH and what it adds to the path are Python 2."""

    def __init__(self) -> None:
        own = [sys.path[0], *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        self.installed = set(map(os.path.abspath, sys.path)) - set(map(os.path.abspath, own))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """The module with a loader that translates it, if it is one of the script's own."""
        spec = PathFinder.find_spec(name, path) if name.split(".")[0] != "tinygraph" else None
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        depth = name.count(".") + spec.loader.is_package(name)
        root = Path(os.path.abspath(spec.loader.path)).parents[depth]
        own = set(map(os.path.abspath, sys.path)) - self.installed
        if str(root) not in own or any(root.glob("*.dist-info")):
            return None
        spec.loader = _Translating(name, spec.loader.path)
        return spec
