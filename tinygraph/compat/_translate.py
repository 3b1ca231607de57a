"""Python 2 source as Python 3.

`run` executes the result and `port` writes it, so the two give the same numbers. fissix brings the
syntax up to date. Then each expression whose meaning has changed is put into a call of
compat/python2.py, which has the old one.
"""

import ast
import functools
import re
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tinygraph.compat import old, python2
from tinygraph.compat._comprehensions import keep_variables
from tinygraph.compat._edits import Text

_FIXERS = """
    apply dict except exec filter funcattrs has_key itertools itertools_imports map metaclass
    methodattrs ne next nonzero numliterals paren print raise renames repr standarderror
    tuple_params types unicode urllib xrange zip
""".split()
# A run of bytes beyond ASCII, or an escaped backslash, which must not be taken to begin one.
_ESCAPES = re.compile(r"((?:\\x[89a-fA-F][0-9a-fA-F])+)|\\\\")
_ASKS_FOR_A_NUMBER = re.compile(r"%(\(\w+\))?[-+ #0-9.*]*[diefgEFG]")


@dataclass
class Surroundings:
    """What a notebook's cell has to know of the other cells."""

    futures: set[str] = field(default_factory=set)  # as imported from __future__ so far
    imports: dict[str, str] = field(default_factory=dict)  # as `Text.imports`
    read_later: Collection[str] = ()


@functools.cache
def _fissix() -> Any:
    import fissix

    try:
        import fissix.pygram  # which writes its grammars into the user's cache folder
    except OSError:
        with tempfile.TemporaryDirectory() as folder:
            fissix.CACHE_DIR = Path(folder)
            import fissix.pygram
    from fissix.refactor import RefactoringTool

    return RefactoringTool([f"fissix.fixes.fix_{name}" for name in _FIXERS])


def modern_syntax(source: str, path: Path) -> tuple[Text, list[int]]:
    """What fissix makes of the source, and for each of its lines the one that it came from."""
    from fissix.pgen2 import parse, token, tokenize

    try:
        tree = _fissix().refactor_string(source.removesuffix("\n") + "\n", str(path))
    except (parse.ParseError, tokenize.TokenError, IndentationError) as error:
        line = getattr(error, "lineno", source.count("\n"))
        line = error.context[1][0] if hasattr(error, "context") else line
        raise SyntaxError("invalid Python 2", (str(path), line, None, None)) from None
    mixed = re.search(r"(?m)^ *\t", source) and re.search(r"(?m)^\t* +[^\s#]", source)
    lines, written = [1], source.split("\n")
    for leaf in tree.leaves():
        if leaf.type == token.STRING and leaf.lineno and "unicode_literals" not in source:
            # fissix has dropped the u of u"...", so only the source tells which had none.
            if written[leaf.lineno - 1][leaf.column :].startswith(("'", '"')):
                leaf.value = _ESCAPES.sub(_as_read_from_a_file, leaf.value)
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


def _as_read_from_a_file(escapes: re.Match[str]) -> str:
    """In a Python 2 string, `\\xc3\\xa9` was two bytes. It has to equal the é of a UTF-8 file."""
    if escapes[1] is None:
        return escapes[0]
    text = python2.classic_text(bytes.fromhex(escapes[1].replace("\\x", "")))
    return text.encode("unicode_escape").decode()


def translate(
    source: str, path: Path, in_package: bool, around: Surroundings | None = None
) -> tuple[str, list[int]]:
    """The same, with the old meaning restored: `a / b` becomes `classic_divide(a, b)`."""
    around = around or Surroundings()
    borrowed = (
        f"from __future__ import {', '.join(sorted(around.futures))}\n" if around.futures else ""
    )
    text, lines = modern_syntax(borrowed + source, path)
    text.imports = around.imports = around.imports | text.imports
    for name in text.imports.values():
        if name.startswith("__future__."):
            around.futures.add(name.removeprefix("__future__."))

    for node in text.nodes:
        _restore_arithmetic(node, text, "division" in around.futures)
        _restore_strings(node, text)
        _restore_comparisons(node, text)
    is_relative = in_package and "absolute_import" not in around.futures
    text.rename_imports(lambda name: _new_name(name, path.parent if is_relative else None))

    text = Text(text.edited(), str(path))
    keep_variables(text, around.read_later)
    read = [node for node in text.nodes if isinstance(getattr(node, "ctx", None), ast.Load)]
    helpers = sorted({getattr(node, "id", "") for node in read} & set(python2.__all__))
    if helpers:
        line = text.add_first(f"from {python2.__name__} import {', '.join(helpers)}")
        lines.insert(line - 1, lines[line - 1])
    if borrowed:
        return text.edited().removeprefix(borrowed), [line - 1 for line in lines[1:]]
    return text.edited(), lines


def _restore_arithmetic(node: ast.AST, text: Text, has_true_division: bool) -> None:
    match node:
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right) if _is_float(
            left
        ) or _is_float(right):
            pass
        case ast.BinOp(left, ast.Div(), right) if not has_true_division:
            text.wrap(node, "classic_divide(")
            text.replace_operator(left, ",")
        case ast.AugAssign(left, ast.Div(), right) if not has_true_division:
            text.wrap(node, "", ", in_place=True)")
            text.replace_operator(left, f" = classic_divide({ast.unparse(left)},")
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            calls = [text.dotted(side.func) for side in (left, right) if isinstance(side, ast.Call)]
            if "numpy.sqrt" in calls:  # how float32 weights were scaled
                is_product = isinstance(operator, ast.Mult)
                text.wrap(node, "classic_multiply(" if is_product else "classic_true_divide(")
                text.replace_operator(left, ",")
        case ast.BinOp(left, ast.Mod(), right) if any(
            map(_ASKS_FOR_A_NUMBER.search, _literals(left))
        ):
            text.wrap(right, "classic_numbers(", outermost=True)
        case ast.Call(ast.Name("float" | "int" | "long"), [argument]) if _may_be_an_array(argument):
            text.wrap(argument, "classic_number(", outermost=True)


def _restore_strings(node: ast.AST, text: Text) -> None:
    """Wrap the places where Python 2 took bytes and text for the same thing."""
    match node:
        case ast.Call(ast.Attribute(owner)) if text.dotted(owner):
            pass  # a module's function, such as os.path.join
        case ast.Call(ast.Attribute(owner, "decode"), [] | [ast.Constant(str()), *_]):
            text.wrap(owner, "classic_bytes(", outermost=True)
        case ast.Call(ast.Attribute(_, "encode"), arguments) if _names_a_codec(arguments):
            text.wrap(node, "classic_string(")
        case ast.Call(ast.Attribute(_, "read" | "readline" | "readlines")):
            text.wrap(node, "classic_string(")
        case ast.Call(ast.Attribute(ast.Constant(str()) | ast.Name(), "join") as method, [parts]):
            if not _holds_only_text(parts):
                text.wrap(method, "classic_joining(", "")
                text.replace_attribute(method, ")")
        case ast.Call(ast.Attribute(_, "findall" | "finditer"), [subject]) | ast.Call(
            ast.Attribute(_, "sub"), [_, subject]
        ):
            if _may_be_an_array(subject):  # probably a method of a compiled pattern
                text.wrap(subject, "classic_text(", outermost=True)
        case ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
            if _literals(right) or text.dotted(right).startswith("string."):
                text.wrap(left, "classic_text(", outermost=True)
        case ast.Call(ast.Name("isinstance"), [_, kinds]):
            for kind in getattr(kinds, "elts", [kinds]):
                if isinstance(kind, ast.Name) and kind.id == "str":
                    text.edits.append((*text.span(kind), 0, "basestring"))
        case ast.Call(ast.Attribute(_, "next") as method, []):  # fissix misses `f.next().split()`
            end = text.span(method)[1]
            text.edits.append((end - len("next"), end, 0, "__next__"))


def _restore_comparisons(node: ast.AST, text: Text) -> None:
    match node:
        case ast.Call(ast.Name("sorted") as name, arguments, keywords):
            if len(arguments) > 1 or "cmp" in [keyword.arg for keyword in keywords]:
                text.edits.append((*text.span(name), 0, "classic_sorted"))
        case ast.Call(ast.Attribute(owner, "sort") as method, arguments, keywords) if (
            not text.dotted(owner)
        ):
            has_function = bool(arguments) and not isinstance(arguments[0], ast.Constant)
            if has_function or "cmp" in [keyword.arg for keyword in keywords]:
                text.wrap(method, "classic_sort(", "")
                text.replace_attribute(method, ")")
        case ast.ClassDef(body=body) if "__cmp__" in [getattr(part, "name", "") for part in body]:
            text.add_base(node, "ComparedByCmp")


def _literals(node: ast.AST) -> list[str]:
    """The pieces of text, if `node` is a string or a sum with some."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _literals(node.left) + _literals(node.right)
    return [node.value] if isinstance(node, ast.Constant) and isinstance(node.value, str) else []


def _may_be_an_array(node: ast.AST) -> bool:
    is_a_length = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "len"
    return not is_a_length and not isinstance(node, ast.Constant | ast.Starred | ast.GeneratorExp)


def _names_a_codec(arguments: list[ast.expr]) -> bool:
    """Whether these are the arguments of a string's `encode`, and not of a model's."""
    return (
        not arguments
        or bool(_literals(arguments[0]))
        or "encod" in ast.unparse(arguments[0]).lower()
    )


def _holds_only_text(parts: ast.AST) -> bool:
    """Whether each part is made by `str` or by formatting."""
    match getattr(parts, "elt", None):
        case ast.Call(ast.Name("str" | "repr")) | ast.BinOp(ast.Constant(str()), ast.Mod()):
            return True
    return False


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
