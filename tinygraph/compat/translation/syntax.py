"""Python 2's syntax as Python 3's, by fissix. What a name or an operator means is left for later.

fissix would also rewrite each call of a `map` or an `items`, even if it is the program's own.
"""

import functools
import re
import tempfile
from pathlib import Path
from typing import Any

from tinygraph.compat.python2 import classic_text
from tinygraph.compat.translation.edits import Text

_FIXERS = """
    except exec funcattrs metaclass methodattrs ne numliterals paren print raise renames repr
    standarderror sys_exc tuple_params types urllib
""".split()
# A run of bytes beyond ASCII; what only a unicode string took for an escape; or an escaped
# backslash, which must not be taken to begin either.
_ESCAPES = re.compile(r"((?:\\x[89a-fA-F][0-9a-fA-F])+)|(\\[uUN])|\\\\")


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
    lines = [1]
    for leaf in tree.leaves():
        if leaf.type == token.STRING:
            leaf.value = _modern_string(leaf.value, "unicode_literals" in source)
        if leaf.type == token.NAME and leaf.value == "end" and not leaf.lineno:
            leaf.value = "softspace"  # the fixer has made `end=' '` of the comma in `print x,`
            leaf.next_sibling.next_sibling.value = "True"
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


def _modern_string(literal: str, is_unicode: bool) -> str:
    if literal[0] in "uU":
        if literal[1] in "rR":  # there, only \u was an escape
            return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), literal[1:])
        return literal[1:]
    return (
        _ESCAPES.sub(_as_read_from_a_file, literal)
        if literal[0] in "'\"" and not is_unicode
        else literal
    )


def _as_read_from_a_file(escapes: re.Match[str]) -> str:
    """In a Python 2 string, `\\xc3\\xa9` was two bytes. It has to equal the é of a UTF-8 file."""
    if escapes[1] is None:
        return "\\" + escapes[2] if escapes[2] else escapes[0]
    text = classic_text(bytes.fromhex(escapes[1].replace("\\x", "")))
    return text.encode("unicode_escape").decode()
