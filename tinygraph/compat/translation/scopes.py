"""Which variable each name in a file stands for, and whether it is imported or built in."""

import ast
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from tinygraph.compat.translation.edits import Text, imported

COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
Place = tuple[ast.AST, str]  # a variable: its scope, and its name


class Scopes:
    """`bound_before` are the names that a notebook's earlier cells bound, with "*" for `import *`."""

    def __init__(self, text: Text, bound_before: Collection[str] = ()) -> None:
        self.text, self.bound_before = text, bound_before
        self.parents = {part: node for node in text.nodes for part in ast.iter_child_nodes(node)}
        self.scopes: dict[ast.AST, ast.AST] = {text.tree: text.tree}  # where each node is evaluated
        self.binders: dict[Place, list[ast.AST]] = defaultdict(list)
        self.declared: dict[Place, ast.AST] = {}  # by `global` or `nonlocal`
        self.stars: set[str] = set()  # the modules of `import *`
        for node in text.nodes[1:]:
            self.scopes[node] = scope = self._scope_of(node)
            if isinstance(node, ast.Global | ast.Nonlocal):
                self.declared |= {(scope, name): node for name in node.names}
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                self.stars.add(node.module or ".")
        for node in text.nodes:
            if name := _name_bound_by(node):
                self.binders[self._place_bound(node, name)].append(node)

    def _scope_of(self, node: ast.AST) -> ast.AST:
        parent = self.parents[node]
        if isinstance(parent, ast.Lambda):
            return parent if node is parent.body else self.scopes[parent]
        if isinstance(parent, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return parent if isinstance(node, ast.stmt) else self.scopes[parent]
        if isinstance(parent, ast.arguments) and isinstance(node, ast.arg):
            return self.parents[parent]
        if isinstance(parent, ast.comprehension):
            whole = self.parents[parent]
            if node is vars(whole)["generators"][0].iter:
                return self.scopes[whole]
        return parent if isinstance(parent, COMPREHENSIONS) else self.scopes[parent]

    def _place_bound(self, node: ast.AST, name: str) -> Place:
        scope = self.scopes[node]
        if getattr(self.parents[node], "target", None) is node:
            while isinstance(self.parents[node], ast.NamedExpr) and isinstance(
                scope, COMPREHENSIONS
            ):
                scope = self.scopes[scope]
        if isinstance(self.declared.get((scope, name)), ast.Global):
            return self.text.tree, name
        return scope, name

    def place(self, name: ast.Name) -> Place:
        """The variable that `name` reads or writes."""
        scope, is_innermost = self.scopes[name], True
        while scope is not self.text.tree:
            if isinstance(self.declared.get((scope, name.id)), ast.Global):
                break
            is_visible = is_innermost or not isinstance(scope, ast.ClassDef)
            is_own = (scope, name.id) in self.binders and (scope, name.id) not in self.declared
            if is_visible and is_own:
                return scope, name.id
            scope, is_innermost = self.scopes[scope], False
        return self.text.tree, name.id

    def may_be_built_in(self, name: ast.Name) -> bool:
        """Whether it can be read before the program has given it a meaning of its own."""
        scope, _ = place = self.place(name)
        if isinstance(scope, FUNCTIONS + COMPREHENSIONS) or name.id in self.bound_before:
            return False
        is_first = scope is self.scopes[name]  # it may run before a `def` further down
        return not any(
            self.parents[binder] is scope and (not is_first or vars(binder)["lineno"] < name.lineno)
            for binder in self.binders.get(place, ())
            if isinstance(binder, ast.FunctionDef | ast.ClassDef)
        )

    def built_in(self, node: ast.AST) -> str:
        """The name, if `node` is one that nothing but an `import *` could have bound."""
        if not isinstance(node, ast.Name) or self.place(node) in self.binders:
            return ""
        return "" if node.id in self.bound_before or self.dotted(node) else node.id

    def is_free(self, name: str) -> bool:
        """Whether nothing binds `name` anywhere in the file."""
        return name not in self.bound_before and all(name != own for _, own in self.binders)

    @property
    def has_stars(self) -> bool:
        """Whether an `import *` may have bound any name."""
        return bool(self.stars) or "*" in self.bound_before

    def dotted(self, node: ast.AST) -> str:
        """`np.linalg` as "numpy.linalg". Empty if it does not begin with an imported name."""
        if isinstance(node, ast.Attribute):
            owner = self.dotted(node.value)
            return f"{owner}.{node.attr}" if owner else ""
        if not isinstance(node, ast.Name):
            return ""
        binders = self.binders.get(self.place(node), [])
        for binder in binders:
            if not isinstance(binder, ast.alias):
                return ""
            path = imported(self.parents[binder]).get(binder, "")
            is_top = isinstance(self.parents[binder], ast.Import) and not binder.asname
            if binder is binders[-1]:
                return node.id if is_top else path
        is_numpys = node.id in np.__all__ and node.id not in (
            "abs",
            "bool",
            "max",
            "min",
            "pow",
            "round",
        )
        if is_numpys and self.stars & {"numpy", "pylab", "scipy"}:
            return f"numpy.{node.id}"
        return self.text.imports.get(node.id, "") if node.id in self.bound_before else ""

    def global_names(self) -> set[str]:
        """What the file leaves bound, for a notebook's next cell."""
        names = {name for scope, name in self.binders if scope is self.text.tree}
        return names | ({"*"} if self.stars else set())


def _name_bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name):
            return name
        case ast.alias(path, other_name):
            return other_name or path.split(".")[0]
        case ast.MatchMapping(rest=rest):
            return rest
    own_name = getattr(node, "name", None)  # of a function, a class, a handler or a pattern
    return own_name if isinstance(own_name, str) else None
