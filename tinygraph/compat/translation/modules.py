"""Which module a Python 2 import meant, and whether the file needs its stand-in of compat/old.py."""

import ast
import re
from pathlib import Path

from tinygraph.compat import old
from tinygraph.compat.translation.editor import Editor
from tinygraph.compat.translation.edits import imported
from tinygraph.compat.translation.kinds import ARRAYS, called


def restore_imports(editor: Editor, package: Path | None, later_code: str = "") -> None:
    """`package` is where implicit relative imports look. `later_code` is a notebook's other cells."""
    needed = _first_needs(editor)
    for node in editor.text.nodes:
        for alias, path in imported(node).items():
            module, _, name = _renamed(path).partition(".")
            changed = set(old.MODULES.get(module, ())) - {"array", "asarray"}
            is_used_later = any(re.search(rf"\.{each}\b", later_code) for each in changed)
            if name == "*" or name in changed or is_used_later:
                needed.setdefault(module, alias)

    def new_name(path: str) -> str:
        top = path.partition(".")[0]
        if package and (
            (package / f"{top}.py").is_file() or (package / top / "__init__.py").is_file()
        ):
            return f".{path}"
        module, _, name = _renamed(path).partition(".")
        if module in old.MODULES and module in needed and name in ("", "*", *old.MODULES[module]):
            return editor.need(f"{old.__name__}.{module}", needed[module]) + f".{name}" * bool(name)
        return _renamed(path)

    editor.text.rename_imports(new_name)


def _renamed(path: str) -> str:
    from fissix.fixes.fix_imports import MAPPING

    top, dot, rest = re.sub(r"^six\.moves\.(?=cPickle)", "", path).partition(".")
    return MAPPING.get(top, top) + dot + rest


def _first_needs(editor: Editor) -> dict[str, ast.AST]:
    """For each module, the first use that the real one would not serve as it did."""
    needs: dict[str, ast.AST] = {}
    attributes = [node for node in editor.text.nodes if isinstance(node, ast.Attribute)]
    for node in sorted(attributes, key=editor.text.span):
        module, _, name = _renamed(editor.text.dotted(node)).partition(".")
        if name in old.MODULES.get(module, ()) and _differs(module, name, node, editor):
            needs.setdefault(module, node)
    return needs


def _differs(module: str, name: str, node: ast.AST, editor: Editor) -> bool:
    call = editor.scopes.parents[node]
    if not isinstance(call, ast.Call) or call.func is not node or not call.args:
        return True
    if module == "numpy":
        return name not in ("array", "asarray")  # `classic_function` sees to these
    if module == "math":
        parent = editor.scopes.parents[call]
        is_cut = isinstance(parent, ast.Call) and called(parent) == "int"
        gives_a_float = name in ("ceil", "floor") and not is_cut
        return gives_a_float or any(editor.seems(x, *ARRAYS) for x in call.args)
    if module == "re":
        pattern = getattr(call.args[0], "value", None)
        if (
            not isinstance(pattern, str)
            or editor.is_thorough
            or any(editor.shows(x, "bytes") for x in call.args)
        ):
            return True
        return name not in ("match", "search") and old.is_changed_pattern(pattern)
    return (module, name) != ("random", "seed") or not editor.is_surely(call.args[0], "int")
