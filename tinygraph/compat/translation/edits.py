"""Edit Python source where its syntax tree says, and keep its comments, layout and line numbers."""

import ast
import re
import warnings
from collections.abc import Callable
from itertools import accumulate, groupby
from typing import Any

_OPERATOR = re.compile(
    rb"(?:#.*\n|[\s)\\])*?( ?(?:(?:\*\*|//|<<|>>|[-+*/%<>=!&|^])=?|is(?: +not)?))"
)


def parse(source: str, filename: str = "<source>") -> ast.Module:
    """The syntax tree of Python 3 source."""
    with warnings.catch_warnings(action="ignore"):  # such as "\d", which was no fault then
        return ast.parse(source, filename)


def imported(node: ast.AST) -> dict[ast.alias, str]:
    """Each name of an absolute import statement, with its full dotted path."""
    if isinstance(node, ast.ImportFrom) and not node.level:
        return {alias: f"{node.module}.{alias.name}" for alias in node.names}
    return {alias: alias.name for alias in node.names} if isinstance(node, ast.Import) else {}


class Text:
    """Source, and the edits to make to it. Positions count bytes of UTF-8, as the tree does."""

    def __init__(self, source: str, filename: str = "<source>") -> None:
        self.tree, self.data = parse(source, filename), source.encode()
        # Parents come before their parts. An operator or a context has no place of its own.
        self.nodes = [x for x in ast.walk(self.tree) if x._fields or isinstance(x, ast.stmt)]
        self.line_starts = [0, *accumulate(len(line) + 1 for line in self.data.split(b"\n"))]
        # Each edit is its start, its end, its rank among those at one place, and the new text.
        self.edits: list[tuple[int, int, float, str]] = []
        self.imports: dict[str, str] = {}  # for each name that an import binds, its dotted path
        for node in self.nodes:
            for alias, path in imported(node).items():
                bound = alias.asname or alias.name.split(".")[0]
                binds_the_top = isinstance(node, ast.Import) and not alias.asname
                self.imports[bound] = bound if binds_the_top else path

    def span(self, node: Any) -> tuple[int, int]:
        """Where `node` starts and ends."""
        return (
            self.line_starts[node.lineno - 1] + node.col_offset,
            self.line_starts[node.end_lineno - 1] + node.end_col_offset,
        )

    def dotted(self, node: ast.AST) -> str:
        """`T.nnet` as "theano.tensor.nnet". Empty if it does not begin with an imported name."""
        if isinstance(node, ast.Attribute) and (owner := self.dotted(node.value)):
            return f"{owner}.{node.attr}"
        return self.imports.get(node.id, "") if isinstance(node, ast.Name) else ""

    def replace(self, node: ast.AST, new: str) -> None:
        """Put `new` in the place of `node`."""
        self.edits.append((*self.span(node), 0, new))

    def replace_operator(self, left: ast.AST, new: str) -> None:
        """Only spaces, comments and brackets can lie between an operand and its operator."""
        found: Any = _OPERATOR.match(self.data, self.span(left)[1])
        is_joined = new[-1].isalpha() and not self.data[found.end() : found.end() + 1].isspace()
        self.edits.append((found.start(1), found.end(1), 0, new + " " * is_joined))

    def replace_attribute(self, node: ast.Attribute, new: str) -> None:
        """Replace the dot and the name in `owner.name`."""
        end = self.span(node)[1]
        self.edits.append((self.data.rindex(b".", 0, end), end, 0, new))

    def wrap(self, node: ast.AST, before: str, after: str = ")") -> None:
        """Put text around `node`, and around any that was put there earlier."""
        start, end = self.span(node)
        if after and isinstance(node, ast.Yield | ast.GeneratorExp):
            # A generator may share its brackets with a call, and a `yield` needs its own.
            before, after = f"({before}" + "(" * isinstance(node, ast.Yield), after + ")"
            after += ")" * isinstance(node, ast.Yield)
        space = " " * self.data[start - 1 : start].isalnum()  # as in `return(a)/b`
        lateness = 1 - 1 / (len(self.edits) + 1)
        self.edits.append((start, start, start - end - lateness, space + before))
        self.edits.append((end, end, lateness - start - 1, after))

    def add_before(self, statement: ast.stmt, new: str) -> None:
        """Put a statement or a decorator before `statement`, on a line of its own if it has one."""
        decorators = [] if new.startswith("@") else getattr(statement, "decorator_list", [])
        line_start = self.line_starts[min(x.lineno for x in [statement, *decorators]) - 1]
        start = line_start + statement.col_offset
        indent = self.data[line_start:start].decode()
        self.edits.append(
            (start, start, -len(self.data), new + ("; " if indent.strip() else f"\n{indent}"))
        )

    def add_base(self, node: ast.ClassDef, name: str) -> None:
        """Give a class one more base, after its others or in the place of `object`."""
        if node.bases:
            start, end = self.span(node.bases[-1])
            is_object = getattr(node.bases[-1], "id", "") == "object"
            self.edits.append((start, end, 0, name) if is_object else (end, end, 1, f", {name}"))
            return
        head: Any = re.compile(rb"class\s+\w+( *\()?").search(self.data, self.span(node)[0])
        new = f"({name})" if not head[1] else f"{name}, " if node.keywords else name
        self.edits.append((head.end(), head.end(), 0, new))

    def add_first(self, statement: str) -> None:
        """Add a line after the docstring and the `__future__` imports."""
        body = self.tree.body[ast.get_docstring(self.tree) is not None :]
        first = next(node for node in body if getattr(node, "module", "") != "__future__")
        line = min(node.lineno for node in [first, *getattr(first, "decorator_list", [])])
        position = self.line_starts[line - 1] + first.col_offset
        self.edits.append((position, position, -len(self.data) - 1, statement + "\n"))

    def rename_imports(self, rename: Callable[[str], str]) -> None:
        """Import `rename(dotted path)` instead, under the name that the code already uses."""
        for node in self.nodes:
            if all(rename(name) == name for name in imported(node).values()):
                continue
            parts = []
            for alias, name in imported(node).items():
                parts += _import(alias, name, rename, isinstance(node, ast.ImportFrom))
            statements = [
                f"{head} {', '.join(tail for _, tail in group)}"
                for head, group in groupby(parts, key=lambda part: part[0])
            ]
            start, end = self.span(node)
            same_lines = "\n" * self.data.count(b"\n", start, end)
            self.edits.append((start, end, 0, "; ".join(statements) + same_lines))

    def edited(self, node: ast.AST | None = None) -> str:
        """The source with all edits made, or only that of `node`."""
        position, last = self.span(node) if node else (0, len(self.data))
        pieces = []
        for start, end, _, new in sorted(x for x in self.edits if position <= x[0] <= x[1] <= last):
            pieces += [self.data[position:start].decode(), new]
            position = end
        return "".join(pieces) + self.data[position:last].decode()

    def carried(self, lines: list[int]) -> list[int]:
        """Given a number for each line of the source, one for each line of the edited source."""
        result, position, line = [lines[0]], 0, 0
        for start, end, _, new in sorted(self.edits):
            kept = self.data.count(b"\n", position, start)
            result += lines[line + 1 : line + kept + 1]
            result += result[-1:] * new.count("\n")
            line += kept + self.data.count(b"\n", start, end)
            position = end
        return result + lines[line + 1 :]


def _import(
    alias: ast.alias, name: str, rename: Callable[[str], str], is_from: bool
) -> list[tuple[str, str]]:
    """The head and the tail of each statement that stands for one imported name."""
    new, bound, top = rename(name), alias.asname or alias.name, name.split(".")[0]
    if "." in bound and new != name:  # `import a.b` loads b and binds a
        load = [("import", new)]
        if new[0] == ".":
            load = _import(ast.alias(name, "_module"), name, rename, False)
        return load + _import(ast.alias(top), top, rename, False)
    module, dot, last = new.rpartition(".")
    head, tail = "import", new
    if dot and (is_from or new[0] == "."):
        head, tail = f"from {module or '.'} import", last
    return [(head, tail if tail == bound else f"{tail} as {bound}")]
