"""Python 2 source as Python 3. `run` executes the result and `port` writes it, so the two give the same numbers."""

import ast
import functools
import re
from pathlib import Path
from typing import Any

from tinygraph.compat import old, python2
from tinygraph.compat._edits import Text, imported

_FIXERS = (
    "apply dict except exec filter funcattrs has_key itertools itertools_imports map metaclass methodattrs ne "
    "next nonzero numliterals paren print raise renames repr standarderror tuple_params types unicode urllib "
    "xrange zip"
).split()


@functools.cache
def _fissix() -> Any:
    from fissix.refactor import RefactoringTool

    return RefactoringTool([f"fissix.fixes.fix_{name}" for name in _FIXERS])


def modern_syntax(source: str, path: Path) -> tuple[Text, list[int]]:
    """What fissix makes of the source, and for each of its lines the number of the line that it came from."""
    from fissix.pgen2 import parse, token, tokenize

    try:
        tree = _fissix().refactor_string(source.removesuffix("\n") + "\n", str(path))
    except (parse.ParseError, tokenize.TokenError, IndentationError) as error:
        line = (
            error.context[1][0]
            if hasattr(error, "context")
            else getattr(error, "lineno", source.count("\n"))
        )
        raise SyntaxError("invalid Python 2", (str(path), line, None, None)) from None
    mixed = re.search(r"(?m)^ *\t", source) and re.search(r"(?m)^\t* +[^\s#]", source)
    lines = [1]
    for leaf in tree.leaves():
        if mixed:  # a tab then stood for the next multiple of 8 columns
            leaf.prefix = leaf.prefix.expandtabs()
            leaf.value = leaf.value.expandtabs() if leaf.type == token.INDENT else leaf.value
        lines += lines[-1:] * leaf.prefix.count("\n")
        if leaf.value.strip():
            lines[-1] = leaf.lineno or lines[-1]  # a leaf that a fixer made has no line
        lines += lines[-1:] * leaf.value.count("\n")
    try:
        return Text(str(tree)), lines
    except SyntaxError as error:
        raise SyntaxError(
            error.msg, (str(path), lines[(error.lineno or 1) - 1], None, None)
        ) from None


def translate(source: str, path: Path, in_package: bool) -> tuple[str, list[int]]:
    """The same, with the old meaning restored: `a / b` becomes `classic_divide(a, b)`."""
    text, lines = modern_syntax(source, path)
    names = {name for node in text.tree.body for name in imported(node).values()}
    for node in text.nodes:
        match node:
            case ast.BinOp(left, ast.Div(), right) | ast.AugAssign(left, ast.Div(), right) if (
                "__future__.division" not in names and not _is_float(left) and not _is_float(right)
            ):
                if isinstance(node, ast.BinOp):
                    text.wrap(node, "classic_divide(")
                    text.replace_operator(left, ",")
                else:
                    text.wrap(node, "", ", in_place=True)")
                    text.replace_operator(left, f" = classic_divide({ast.unparse(left)},")
            case ast.BinOp(left, ast.Mult() | ast.Div(), right) if any(
                isinstance(side, ast.Call) and text.dotted(side.func) == "numpy.sqrt"
                for side in (left, right)
            ):
                if not _is_float(left) and not _is_float(right):  # how float32 weights were scaled
                    text.wrap(
                        node,
                        "classic_multiply("
                        if isinstance(node.op, ast.Mult)
                        else "classic_true_divide(",
                    )
                    text.replace_operator(left, ",")
            case ast.Call(ast.Attribute(owner, "decode"), [] | [ast.Constant(str()), *_]) if (
                not text.dotted(owner)
            ):
                text.wrap(owner, "classic_bytes(")
            case ast.Call(
                ast.Attribute(_, "next") as method, []
            ):  # fissix misses `lines.next().split()`
                text.edits.append(
                    (text.span(method)[1] - len("next"), text.span(method)[1], 0, "__next__")
                )
    relative = in_package and "__future__.absolute_import" not in names
    text.rename_imports(lambda name: _new_name(name, path.parent if relative else None))

    text = Text(text.edited(), str(path))
    used = {
        node.id
        for node in text.nodes
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    if helpers := sorted(used & set(python2.__all__)):
        line = text.add_first(f"from {python2.__name__} import {', '.join(helpers)}")
        lines.insert(line - 1, lines[line - 1])
    return text.edited(), lines


def _is_float(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, float)


def _new_name(name: str, package: Path | None) -> str:
    from fissix.fixes.fix_imports import MAPPING

    top, dot, rest = re.sub(r"^six\.moves\.(?=cPickle)", "", name).partition(".")
    if package and ((package / f"{top}.py").is_file() or (package / top / "__init__.py").is_file()):
        return f".{name}"
    top = MAPPING.get(top, top)
    is_changed = top in old.MODULES and rest in ("", "*", *old.MODULES[top])
    return f"{old.__name__}." * is_changed + top + dot + rest
