"""In Python 2, the variable of a list comprehension lived on after it. Where code reads it, it does here.

[2 * n for n in sizes]    becomes    [2 * n for n_ in sizes if [n := n_]]
"""

import ast
import re
from collections.abc import Collection, Iterator
from typing import Any

from tinygraph.compat.translation.edits import Text

_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)


def keep_variables(text: Text, read_elsewhere: Collection[str] = ()) -> None:
    """Add the edits to `text`. `read_elsewhere` are the names that a notebook's later cells use."""
    taken = {node.id for node in text.nodes if isinstance(node, ast.Name)}
    for scope in text.nodes:
        if isinstance(scope, ast.Module | ast.FunctionDef):
            comprehensions = list(_own_comprehensions(scope))
            kept = set(read_elsewhere) if scope is text.tree else set()
            for comprehension in comprehensions:
                for name in _variables(comprehension) - kept:
                    if _is_read_afterwards(name, comprehension, scope, text):
                        kept.add(name)
            for comprehension in comprehensions:
                for clause in comprehension.generators:
                    _assign_outside(clause, kept, taken, text)


def _own_comprehensions(scope: ast.AST) -> Iterator[ast.ListComp]:
    """Those whose variables belonged to `scope`, and in which Python 3 allows `:=`."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.ListComp):
            yield node
            waiting += [node.elt, *[test for clause in node.generators for test in clause.ifs]]
        elif not isinstance(node, (*_COMPREHENSIONS, *_FUNCTIONS, ast.ClassDef)):
            waiting += ast.iter_child_nodes(node)


def _stored(target: ast.AST) -> list[ast.Name]:
    names = [node for node in ast.walk(target) if isinstance(node, ast.Name)]
    return [name for name in names if isinstance(name.ctx, ast.Store)]


def _variables(comprehension: Any) -> set[str]:
    return {name.id for clause in comprehension.generators for name in _stored(clause.target)}


def _is_read_afterwards(name: str, comprehension: ast.ListComp, scope: ast.AST, text: Text) -> bool:
    """Whether code that may run after `comprehension` reads `name` without binding it anew."""
    start, end = text.span(comprehension)
    waiting = [(child, False) for child in ast.iter_child_nodes(scope)]
    while waiting:
        node, may_run_later = waiting.pop()
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Name) and node.id == name and not isinstance(node.ctx, ast.Store):
            if may_run_later or text.span(node)[0] >= end:
                return True
        elif _reads_all_variables(node) and (may_run_later or text.span(node)[0] >= end):
            return True
        elif isinstance(node, ast.AugAssign) and getattr(node.target, "id", "") == name:
            children.append(ast.copy_location(ast.Name(name, ast.Load()), node))
        elif isinstance(node, _COMPREHENSIONS) and name in _variables(node):
            children = [node.generators[0].iter]
        elif isinstance(node, _FUNCTIONS):
            own = {getattr(x, "arg", None) for x in ast.walk(node.args)} | {
                x.id for x in _stored(node)
            }
            children, may_run_later = [] if name in own else children, True
        elif isinstance(node, ast.For | ast.While):
            holds_it = text.span(node)[0] <= start < text.span(node)[1]
            binds_it = isinstance(node, ast.For) and name in {x.id for x in _stored(node.target)}
            if binds_it and not holds_it and isinstance(node, ast.For):
                children = [node.iter]
            may_run_later = may_run_later or holds_it and not binds_it
        waiting += [(child, may_run_later) for child in children]
    return False


def _reads_all_variables(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("locals" | "vars" | "globals"), []):
            return True
    return False


def _assign_outside(clause: ast.comprehension, kept: set[str], taken: set[str], text: Text) -> None:
    assignments = []
    for name in _stored(clause.target):
        if name.id in kept:
            inner = name.id + "_"
            while inner in taken:
                inner += "_"
            text.replace(name, inner)
            assignments.append(f"{name.id} := {inner}")
    if assignments:
        # The condition goes after any brackets that enclose what is iterated over.
        start, end = text.span(clause.iter)
        opened = text.data[text.span(clause.target)[1] : start].count(b"(")
        closed: Any = re.compile(rb"(?:(?:\s|#.*\n)*\)){%d}" % opened).match(text.data, end)
        text.edits.append((closed.end(), closed.end(), 1, f" if [{', '.join(assignments)}]"))
