"""What the rules of the translation share: the text, what is known of it, and the shims in use.

A *shim* is a name of compat/ that gives an expression its old meaning.
"""

import ast
from collections.abc import Collection, Iterator
from functools import cached_property

from tinygraph.compat.translation.edits import Text
from tinygraph.compat.translation.kinds import Inference
from tinygraph.compat.translation.scopes import Scopes

SYMBOLS = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==",
    ast.NotEq: "!=", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|",
    ast.BitXor: "^",
}  # fmt: skip


def _viewed(node: ast.AST) -> ast.AST | None:
    """The variable whose memory this expression may share."""
    match node:
        case ast.Subscript(owner) | ast.Attribute(owner, "T" | "flat"):
            return _viewed(owner)
        case ast.Call(ast.Attribute(owner, "ravel" | "reshape" | "squeeze" | "transpose" | "view")):
            return _viewed(owner)
    return node if isinstance(node, ast.Name | ast.Attribute) else None


class Editor:
    """With `is_thorough`, a value that the file tells nothing of is suspected of being anything."""

    def __init__(
        self,
        text: Text,
        is_thorough: bool,
        bound_before: Collection[str] | None,
        rounds_down: bool = False,
    ) -> None:
        self.text, self.is_thorough = text, is_thorough
        self.scopes = Scopes(text, bound_before or ())
        self.inference = Inference(self.scopes, bound_before is None, rounds_down)
        self.kinds, self.dotted = self.inference.of, self.scopes.dotted
        self.shims: dict[str, int] = {}  # for each, the first line that needs it
        self.rewritten: set[ast.AST] = set()  # the operators that have become calls

    @cached_property
    def aliases(self) -> list[set[str]]:
        """For each assignment that need not copy, its two sides."""
        pairs = []
        for node in self.text.nodes:
            if isinstance(node, ast.Assign) and (source := _viewed(node.value)):
                names = [x for x in node.targets if isinstance(x, ast.Name | ast.Attribute)]
                pairs += [{ast.unparse(name), ast.unparse(source)} for name in names]
        return pairs

    def nodes(self) -> Iterator[ast.AST]:
        """Those that may be edited, each after its parts."""
        fixed: set[ast.AST] = set()
        for node in self.text.nodes:
            parent = self.scopes.parents.get(node)
            is_a_type = node in (getattr(parent, "annotation", 0), getattr(parent, "returns", 0))
            if parent in fixed or is_a_type or isinstance(node, ast.JoinedStr | ast.pattern):
                fixed.add(node)
        return (node for node in reversed(self.text.nodes) if node not in fixed)

    def shows(self, node: ast.AST, *kinds: str) -> bool:
        """Whether the file shows that it can be of one of these kinds. "list" is any list."""
        return any(f"{own}:".startswith(f"{kind}:") for own in self.kinds(node) for kind in kinds)

    def could_be(self, node: ast.AST, *kinds: str) -> bool:
        """Whether the file does not rule that out."""
        return self.shows(node, "unknown", *kinds)

    def seems(self, node: ast.AST, *kinds: str) -> bool:
        """`could_be` for a thorough translation, and otherwise `shows`."""
        return self.could_be(node, *kinds) if self.is_thorough else self.shows(node, *kinds)

    def is_surely(self, node: ast.AST, *kinds: str) -> bool:
        """Whether it can be of no other kind."""
        return {own.split(":")[0] for own in self.kinds(node)} <= {*kinds, "vector", "result"}

    def need(self, shim: str, node: ast.AST) -> str:
        """Note that `node` needs the shim, and give its name."""
        line = vars(node)["lineno"]
        self.shims[shim] = min(line, self.shims.get(shim, line))
        return shim

    def wrap(self, node: ast.AST, shim: str) -> None:
        """Make `shim(node)` of it."""
        if not isinstance(node, ast.Starred):
            self.text.wrap(node, f"{self.need(shim, node)}(")

    def rename(self, name: ast.AST, shim: str) -> None:
        """Put the shim in its place."""
        self.text.replace(name, self.need(shim, name))

    def call_instead(self, node: ast.AST, shim: str, between: str = ",", last: str = "") -> None:
        """Make `shim(a, b)` of `a / b`, and `a = shim(a, b)` of `a /= b`."""
        self.rewritten.add(node)
        self.need(shim, node)
        if isinstance(node, ast.AugAssign):
            first = self.text.edited(node.target)
            self.text.replace_operator(node.target, f" = {shim}({first}{between}")
            self.text.wrap(node, "", f"{last})")
        else:
            self.text.replace_operator(vars(node)["left"], between)
            self.text.wrap(node, f"{shim}(")
