"""Old source as source that means the same today.

`run` executes the result, and `port` writes it. For Python 2, fissix first brings the syntax up to
date. Then each expression whose meaning may have changed is put into a call of a *shim*, which has
the old one: `a / b` becomes `classic_divide(a, b)`.
"""

import ast
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tinygraph.compat import numpy1, python2
from tinygraph.compat.translation.comprehensions import keep_variables
from tinygraph.compat.translation.editor import Editor
from tinygraph.compat.translation.edits import Text
from tinygraph.compat.translation.modules import restore_imports
from tinygraph.compat.translation.numpy_rules import restore_numpy
from tinygraph.compat.translation.python2_rules import restore_python2
from tinygraph.compat.translation.statements import restore_statements
from tinygraph.compat.translation.syntax import modern_syntax

_WRITTEN_AS_STATEMENTS = ("ClassicClass", "OldStyleClass", "classic_generator")  # by statements.py


@dataclass
class Surroundings:
    """How to translate, and what one file or cell has to know of the others."""

    is_python2: bool
    # Whether to shim an expression even if nothing in the file shows that it needs it
    is_thorough: bool = True
    in_package: bool = False
    is_star_imported: bool = False  # whether another file is known to `import *` from this one
    # As imported from __future__ so far; and "softspace" if a `print x,` may have come before
    futures: set[str] = field(default_factory=set)
    imports: dict[str, str] = field(default_factory=dict)  # as `Text.imports`
    bound_before: set[str] | None = None  # by earlier cells. None for a whole file
    read_later: Collection[str] = ()
    later_code: str = ""


class Translation(NamedTuple):
    """Source for today's Python and NumPy."""

    source: str
    lines: list[int]  # for each of its lines, the one that it came from
    shims: dict[str, int]  # for each, a line of the original that needs it


def untranslated(source: str) -> Translation:
    """The source as it is."""
    return Translation(source, list(range(1, source.count("\n") + 2)), {})


def translate(
    source: str, path: Path, around: Surroundings, imports_shims: bool = True
) -> Translation:
    """The translation. A SyntaxError names the line of the original."""
    if around.is_python2:
        text, lines = _with_modern_statements(source, path, around)
    else:
        text, lines = Text(source, str(path)), untranslated(source).lines
    text.imports = around.imports = around.imports | text.imports
    rounds_down = around.is_python2 and "division" not in around.futures
    editor = Editor(text, around.is_thorough, around.bound_before, rounds_down)
    uses_numba = any(name.startswith("numba") for name in text.imports.values())
    for node in editor.nodes():
        if around.is_python2:
            restore_python2(node, editor, around.futures)
            if isinstance(node, ast.Name) and node.id in _WRITTEN_AS_STATEMENTS:
                editor.need(node.id, node)
        if not uses_numba:  # which compiles functions, and could not compile a shim
            restore_numpy(node, editor)
    if around.is_python2:
        is_relative = around.in_package and "absolute_import" not in around.futures
        restore_imports(editor, path.parent if is_relative else None, around.later_code)
    if around.bound_before is not None:
        around.bound_before |= editor.scopes.global_names()

    if imports_shims:
        is_a_module = around.bound_before is None
        _import_shims(editor, is_a_module and (around.is_thorough or around.is_star_imported))
    shims = {name: lines[line - 1] for name, line in editor.shims.items()}
    return Translation(text.edited(), text.carried(lines), shims)


def _import_shims(editor: Editor, may_be_star_imported: bool) -> None:
    """An `import *` from this file must not put a shim in the place of the importer's own `map`."""
    built_ins = editor.shims.keys() & python2.BUILT_INS if may_be_star_imported else set()
    hidden = sorted(built_ins - editor.text.imports.keys())
    if hidden:
        editor.shims["hiding_shims"] = min(editor.shims[name] for name in hidden)
    for module in numpy1, python2:
        names = sorted(name for name in editor.shims if home_of(name) is module)
        statement = f"from {module.__name__} import {', '.join(names)}"
        if hidden and module is python2:
            statement += f'\n__getattr__ = hiding_shims(globals(), "{" ".join(hidden)}")'
        if names:
            editor.text.add_first(statement)


def home_of(shim: str) -> object:
    """The module from which a shim is imported, or None for a module's stand-in."""
    return next((module for module in (numpy1, python2) if shim in module.__all__), None)


def _with_modern_statements(
    source: str, path: Path, around: Surroundings
) -> tuple[Text, list[int]]:
    futures = sorted(around.futures - {"softspace"})
    borrowed = f"from __future__ import {', '.join(futures)}\n" if futures else ""
    text, lines = modern_syntax(borrowed + source, path)
    for name in text.imports.values():
        if name.startswith("__future__."):
            around.futures.add(name.removeprefix("__future__."))
    if b"softspace=True" in text.data:
        around.futures.add("softspace")
    if borrowed:
        text = Text(text.edited().removeprefix(borrowed), str(path))
        lines = [line - 1 for line in lines[1:]]
    keep_variables(text, around.read_later)
    if text.edits:
        text = Text(text.edited(), str(path))
    restore_statements(text, around.is_thorough)
    return (Text(text.edited(), str(path)), text.carried(lines)) if text.edits else (text, lines)
