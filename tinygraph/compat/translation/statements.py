"""The rules for Python 2's statements and scopes. They come before those for expressions."""

import ast
from collections.abc import Iterator

from tinygraph.compat.translation.edits import Text
from tinygraph.compat.translation.python2_rules import is_a_call_of_next
from tinygraph.compat.translation.scopes import Scopes

_OLD_METHODS = set(
    """
    next __cmp__ __delslice__ __div__ __getslice__ __idiv__ __long__ __nonzero__ __rdiv__ __setslice__
    """.split()
)


def restore_statements(text: Text, is_thorough: bool) -> None:
    """Add the edits to `text`."""
    scopes = Scopes(text)
    for node in text.nodes:
        match node:
            case ast.ClassDef():
                _restore_class(node, scopes)
            case ast.FunctionDef():
                _restore_generator(node, scopes, is_thorough)
            case ast.ExceptHandler(name=str()):
                _keep_the_error(node, scopes)
            case ast.ListComp() if isinstance(scopes.scopes[node], ast.ClassDef):
                _pass_class_variables(node, scopes)
            case ast.AugAssign(target, ast.Div()):
                # `a /= b` will become `a = classic_divide(a, b)`, which evaluates a twice.
                for number, part in enumerate(_parts_with_calls(target)):
                    text.add_before(node, f"part{number}_ = {text.edited(part)}")
                    text.replace(part, f"part{number}_")


def _restore_class(node: ast.ClassDef, scopes: Scopes) -> None:
    own = {name for scope, name in scopes.binders if scope is node}
    then = _old_ancestors(node, scopes) or []
    has_a_property = any(scopes.built_in(part) == "property" for part in ast.walk(node))
    is_a_sequence = {"list", "tuple"} & set(map(scopes.built_in, node.bases))
    if then and scopes.is_free("__metaclass__") and (has_a_property or "__getattr__" in own):
        scopes.text.add_base(node, "OldStyleClass")
    elif (
        own & _OLD_METHODS
        or ("__eq__" in own and not {"__ne__", "__hash__"} <= own)
        or ("__getitem__" in own and is_a_sequence)
    ):
        scopes.text.add_base(node, "ClassicClass")
    # Classes that did not derive from `object` were searched depth first. Now a base that two of
    # them share comes after both.
    now = list(dict.fromkeys(reversed(then)))[::-1]
    for name in sorted({name for scope, name in scopes.binders if scope in then}):
        old, new = ([x for x in order if (x, name) in scopes.binders][0] for order in (then, now))
        if old is not new:
            scopes.text.add_before(node.body[-1], f"{name} = vars({old.name})[{name!r}]")


def _old_ancestors(node: ast.ClassDef, scopes: Scopes) -> list[ast.ClassDef] | None:
    """The class and its bases, depth first. None unless all are old classes of this file."""
    if node.keywords:  # a metaclass made it a new one
        return None
    found = [node]
    for base in node.bases:
        binders = scopes.binders.get(scopes.place(base), []) if isinstance(base, ast.Name) else []
        if (
            len(binders) != 1
            or not isinstance(binders[0], ast.ClassDef)
            or binders[0].lineno >= node.lineno
        ):
            return None
        ancestors = _old_ancestors(binders[0], scopes)
        if ancestors is None:
            return None
        found += ancestors
    return found


def _restore_generator(function: ast.FunctionDef, scopes: Scopes, is_thorough: bool) -> None:
    """A StopIteration inside a generator ended it. Now it is an error."""
    own = [node for node in ast.walk(function) if scopes.scopes.get(node) is function]
    if not any(isinstance(node, ast.Yield) for node in own):
        return
    raises = [x for x in own if isinstance(x, ast.Raise) and "StopIteration" in ast.unparse(x)]
    calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
    has_a_try = any(isinstance(node, ast.Try) for node in own)
    is_raised_elsewhere = scopes.text.data.count(b"raise StopIteration") > len(raises)
    if (
        ((is_thorough or is_raised_elsewhere) and calls)
        or any(map(is_a_call_of_next, calls))
        or (raises and has_a_try)
    ):
        scopes.text.add_before(function, "@classic_generator")
    else:
        for statement in raises:
            scopes.text.replace(statement, "return")


def _keep_the_error(handler: ast.ExceptHandler, scopes: Scopes) -> None:
    """The name in `except E as name` lived on after the handler. Now it is deleted there."""
    text, name = scopes.text, str(handler.name)
    for node in ast.walk(scopes.scopes[handler]):
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
            above: ast.AST | None = node
            while above and not (isinstance(above, ast.ExceptHandler) and above.name == name):
                above = scopes.parents.get(above)
            if above is None:
                end = text.data.index(b":", text.span(handler.type)[1])
                start = text.data.rindex(name.encode(), 0, end)
                text.edits.append((start, end, 0, f"{name}_"))
                first = handler.body[0]
                return text.add_before(first, f"{name} = {name}_")


def _pass_class_variables(comprehension: ast.ListComp, scopes: Scopes) -> None:
    """In a class's body, a list comprehension saw the class's variables. Now it sees globals."""
    owner, names = scopes.scopes[comprehension], set()
    for node in ast.walk(comprehension):
        if isinstance(node, ast.Name) and scopes.place(node)[0] not in (owner, comprehension):
            binders = scopes.binders.get((owner, node.id), [])
            if any(vars(binder)["lineno"] < comprehension.lineno for binder in binders):
                names.add(node.id)
    if names:
        first = comprehension.generators[0].iter
        names |= {
            x.id for x in ast.walk(first) if isinstance(x, ast.Name) and scopes.place(x)[0] is owner
        }
        listed = ", ".join(sorted(names))
        scopes.text.wrap(comprehension, f"(lambda {listed}: ", f")({listed})")


def _parts_with_calls(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.Subscript | ast.Attribute | ast.Slice | ast.Tuple):
        for part in ast.iter_child_nodes(node):
            yield from _parts_with_calls(part)
    elif any(isinstance(part, ast.Call) for part in ast.walk(node)):
        yield node
