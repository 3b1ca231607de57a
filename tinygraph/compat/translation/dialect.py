"""Whether code is Python 2. `1 / 2` is valid in both, so one file often cannot tell."""

import ast
import contextlib
import re
import tokenize
from pathlib import Path

from tinygraph.compat.translation.edits import imported, parse
from tinygraph.compat.translation.notebook import Notebook
from tinygraph.compat.translation.syntax import modern_syntax

_OLD_NAMES = {"xrange", "raw_input", "execfile", "basestring", "unicode", "unichr"}
_OLD_MODULES = {
    "cPickle",
    "cStringIO",
    "StringIO",
    "urllib2",
    "ConfigParser",
    "Queue",
    "copy_reg",
    "__builtin__",
}


def read_source(path: Path) -> str:
    """The text of a script, in the encoding that it declares."""
    with tokenize.open(path) as file:
        return file.read()


def imports_tinygraph(source: str) -> bool:
    """Whether the source was written for tinygraph, or has been ported."""
    if "tinygraph" in source:
        with contextlib.suppress(SyntaxError):
            names = [name for node in ast.walk(parse(source)) for name in imported(node).values()]
            return any(name.split(".")[0] == "tinygraph" for name in names)
    return False


def only_python3(source: str) -> bool:
    """Whether the source holds something that Python 2 could not have run."""
    with contextlib.suppress(SyntaxError):
        for node in ast.walk(parse(source)):
            match node:
                case (
                    ast.JoinedStr()
                    | ast.AnnAssign()
                    | ast.NamedExpr()
                    | ast.Nonlocal()
                    | ast.YieldFrom()
                    | ast.Match()
                    | ast.MatMult()
                    | ast.AsyncFunctionDef()
                    | ast.arg(annotation=ast.expr())
                    | ast.FunctionDef(returns=ast.expr())
                    | ast.arguments(kwonlyargs=[_, *_])
                    | ast.Raise(cause=ast.expr())
                    | ast.Starred(ctx=ast.Store())
                    | ast.Call(ast.Name("super"), [])
                ):
                    return True
                case ast.Call(ast.Name("print"), keywords=[_, *_]) | ast.Call(
                    ast.Name("print"), [ast.Starred(), *_]
                ) if "print_function" not in source:
                    return True
    return imports_tinygraph(source)


def _sign_of_python2(source: str, path: Path) -> str | None:
    """Why this file must be Python 2, in words for the user. None if nothing says so."""
    try:
        pending: list[ast.AST] = [tree := parse(source)]
    except SyntaxError as error:
        if "Missing parentheses" not in error.msg:
            modern_syntax(source, path)  # a file that is simply broken raises here, and is no sign
        return f"line {error.lineno} has its syntax"
    if only_python3(source):
        return None
    if re.match("#!.*python2", source):
        return "line 1 asks for it"
    for node in ast.walk(tree):
        if isinstance(node, ast.ExceptHandler) and _has_a_bare_comma(node):
            return f"line {node.lineno} has its syntax"
    defined = {
        getattr(node, field, None)
        for node in ast.walk(tree)
        for field in ("id", "arg", "name", "asname")
        if not isinstance(getattr(node, "ctx", None), ast.Load)
    }
    while pending:
        match node := pending.pop():
            case ast.Try() | ast.If() if re.search(
                "(?i)version|py2|py3|except:|(Import|Name|NotFound|Attribute)Error",
                ast.unparse(getattr(node, "test", node)),
            ):
                continue  # code for both versions tries one spelling and then the other
            case ast.Name(name) if name in _OLD_NAMES - defined:
                return f"line {node.lineno} uses {name}"
            case ast.Call(ast.Attribute(_, "iteritems" | "iterkeys" | "itervalues" as name), []):
                return f"line {node.lineno} uses {name}"
            case ast.alias(name) | ast.ImportFrom(str(name), level=0) if name in _OLD_MODULES:
                return f"line {node.lineno} imports {name}"
            case (
                ast.Expr(ast.Name("print"))
                | ast.BinOp(ast.Name("print") | ast.Call(ast.Name("print")))
                | ast.Attribute(ast.Call(ast.Name("print")))
            ):
                # Such as `print (a + b).eval()`.
                return f"line {node.lineno} has its syntax"
            case ast.ImportFrom():
                continue  # as in `from io import StringIO`
        pending.extend(ast.iter_child_nodes(node))
    return None


def _has_a_bare_comma(handler: ast.ExceptHandler) -> bool:
    """Whether it is `except E, e:`, which Python 3.14 accepts again, as two classes."""
    match handler.type:
        case ast.Tuple([_, last]) as pair:
            return (pair.end_lineno, pair.end_col_offset) == (last.end_lineno, last.end_col_offset)
    return False


def why_python2(folder: Path, script: Path | None = None) -> str | None:
    """The first sign of Python 2 in the script, its folder or the folder's packages."""
    packaged = [
        path for marker in folder.glob("*/__init__.py") for path in marker.parent.rglob("*.py")
    ]
    for path in [*filter(None, [script]), *sorted(folder.glob("*.py")), *sorted(packaged)]:
        # A broken neighbour matters only once it is imported.
        with contextlib.suppress(SyntaxError, ValueError, OSError):
            sign = _sign_of_python2(read_source(path), path)
            if sign:
                return f"{path.relative_to(folder)} {sign}"
    return None


def why_notebook_is_python2(notebook: Notebook, path: Path) -> str | None:
    """The first sign of Python 2 in a notebook's kernel or cells; or if it names none, its folder."""
    if any(imports_tinygraph(cell.python) for cell in notebook.cells):
        return None  # it has been ported
    if notebook.python == 2:
        return f"{path.name} was saved with it"
    for cell in notebook.cells:
        with contextlib.suppress(SyntaxError, ValueError):
            sign = _sign_of_python2(cell.python, path)
            # Under Python 3, another cell may have defined a name such as xrange.
            if sign and (notebook.python is None or "syntax" in sign):
                return f"{path.name} cell {cell.number} {sign}"
    return None if notebook.python else why_python2(path.parent)
