"""Load a script and the modules beside it, translating them. Nothing is written to disk."""

import ast
import contextlib
import functools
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

from tinygraph.compat.translation.dialect import imports_tinygraph, only_python3, read_source
from tinygraph.compat.translation.edits import parse
from tinygraph.compat.translation.notebook import Cell, Notebook
from tinygraph.compat.translation.translate import (
    Surroundings,
    Translation,
    home_of,
    translate,
    untranslated,
)


def translated_file(source: str, path: Path, around: Surroundings) -> Translation:
    """Python 3 gets only NumPy's old rules, and a file that imports tinygraph gets none."""
    if imports_tinygraph(source):
        return untranslated(source)
    around.is_python2 = around.is_python2 and not only_python3(source)
    return translate(source, path, around)


def compile_file(path: Path, python2: bool, in_package: bool = False) -> CodeType:
    """Code whose line numbers are those of the file as it stands."""
    source = read_source(path)
    return _compiled(
        source, translated_file(source, path, Surroundings(python2, True, in_package)), path
    )


@functools.lru_cache(256)
def compile_text(source: str, path: Path, mode: str, has_division: bool) -> tuple[CodeType, dict]:
    """For Python 2's `exec` and `eval`: the code, and the shims that it reads."""
    if mode == "eval":
        source = source.strip()
        with contextlib.suppress(SyntaxError, ValueError):
            ast.literal_eval(source)  # mere data, which can be long
            return compile(source, str(path), mode), {}
    around = Surroundings(not only_python3(source), futures={"division"} if has_division else set())
    around.bound_before = set()
    result = translate(source, path, around, imports_shims=False)
    shims = {name: getattr(home_of(name), name) for name in result.shims if home_of(name)}
    return _compiled(source, result, path, mode), shims


def translated_cells(
    notebook: Notebook, path: Path, python2: bool, is_thorough: bool = True
) -> Iterator[tuple[Cell, Translation | SyntaxError]]:
    """Each cell with its translation, or with the reason why it has none."""
    around = Surroundings(python2, is_thorough, bound_before=set())
    is_ported = any(imports_tinygraph(cell.python) for cell in notebook.cells)
    for position, cell in enumerate(notebook.cells):
        # As in IPython, a cell may be indented as a whole.
        source = (
            textwrap.dedent(cell.python) if cell.python.lstrip("\n")[:1].isspace() else cell.python
        )
        around.later_code = later = "\n".join(x.python for x in notebook.cells[position + 1 :])
        # A name that a later loop or comprehension binds is its own there.
        rebound = re.findall(r"\w+", " ".join(re.findall(r"\bfor\b(.*?)\bin\b", later)))
        around.read_later = set(re.findall(r"\w+", later)) - set(rebound)
        if "pylab" in source and around.bound_before is not None:
            around.bound_before.add("*")
        result: Translation | SyntaxError = untranslated(source)
        try:
            if source.strip() and (python2 or not is_ported):
                result = translate(source, name_of(cell, path), around)
        except SyntaxError as error:
            result = error
        yield cell, result


def name_of(cell: Cell, path: Path) -> Path:
    """What tracebacks and reports call a cell."""
    return Path(f"{path}[{cell.number}]")


def compile_cell(cell: Cell, result: Translation | SyntaxError, path: Path) -> CodeType:
    """The code of one cell, whose lines a traceback can then quote."""
    name = str(name_of(cell, path))
    linecache.cache[name] = (0, None, cell.source.splitlines(keepends=True), name)
    if isinstance(result, SyntaxError):
        raise result
    return _compiled(cell.source, result, name_of(cell, path))


def _compiled(original: str, result: Translation, path: Path, mode: str = "exec") -> CodeType:
    tree: Any = parse(result.source, str(path))
    before, after = original.split("\n"), result.source.split("\n")
    for node in ast.walk(tree):
        if hasattr(node, "end_col_offset"):
            place = vars(node)
            line = result.lines[place["lineno"] - 1]
            is_as_written = before[line - 1 : line] == [after[place["lineno"] - 1]]
            if not is_as_written or place["lineno"] != place["end_lineno"]:
                place.update(col_offset=-1, end_col_offset=-1)  # so tracebacks underline nothing
            place.update(lineno=line, end_lineno=line)
    if mode == "eval":
        if len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
            raise SyntaxError(f"eval takes one expression, not {original!r:.60}")
        tree = ast.Expression(tree.body[0].value)
    with warnings.catch_warnings(action="ignore"):  # such as `x is 1`
        return compile(tree, str(path), mode, dont_inherit=True)


class _Translating(SourceFileLoader):
    def __init__(self, name: str, path: str, python2: bool) -> None:
        super().__init__(name, path)
        self.python2 = python2

    def get_code(self, fullname: str) -> CodeType:
        # No .pyc is kept, since plain Python would take it for the file's own.
        in_package = "." in fullname or self.is_package(fullname)
        return compile_file(Path(self.path), self.python2, in_package)


class Finder:
    """For `sys.meta_path`. The script's folder, PYTHONPATH and what it adds to the path are old code."""

    def __init__(self, python2: bool) -> None:
        self.python2 = python2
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
        spec.loader = _Translating(name, spec.loader.path, self.python2)
        return spec
