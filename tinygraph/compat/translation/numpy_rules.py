"""The rules that keep NumPy 1's meaning, in Python 2 or 3. Their shims are in compat/numpy1.py."""

import ast
import re

from tinygraph.compat import numpy1
from tinygraph.compat.translation.editor import SYMBOLS, Editor
from tinygraph.compat.translation.kinds import ARRAYS, NUMPYS, called, items_of

ASKS_FOR_A_NUMBER = re.compile(r"%(\(\w+\))?[-+ #0-9.*]*[diefgEFG]")
_LONGEST_CHAIN = 50  # of operators that become calls, since Python limits the depth of brackets
_FLOATS = ("float", "float64")
_DRAWS = "binomial choice normal rand randint randn standard_normal uniform".split()


def restore_numpy(node: ast.AST, editor: Editor) -> None:
    """Add the edits that `node` needs."""
    match node:
        case ast.BinOp(left, ast.Mod(), right) if editor.is_surely(left, "text"):
            is_left = node not in editor.rewritten and asks_for_a_number(left)
            if is_left and editor.seems(right, *ARRAYS, "tuple:array", "tuple:wide array", "dict"):
                editor.wrap(right, "classic_numbers")
        case (
            ast.BinOp(left, operator, right)
            | ast.AugAssign(left, operator, right)
            | ast.Compare(left, [operator], [right])
        ):
            _restore_operator(node, left, operator, right, editor)
        case ast.Subscript(owner, _, ast.Load() | ast.Store()):
            if editor.could_be(owner, *ARRAYS) and _has_an_old_index(node, editor):
                editor.wrap(owner, "classic_array")
        case ast.Call():
            _restore_call(node, editor)


def asks_for_a_number(template: ast.AST) -> bool:
    """Whether a format has a `%d` or a `%f`, or cannot be read."""
    return not isinstance(template, ast.Constant) or bool(
        ASKS_FOR_A_NUMBER.search(str(template.value))
    )


def _restore_operator(
    node: ast.AST, left: ast.AST, operator: ast.AST, right: ast.AST, editor: Editor
) -> None:
    if isinstance(operator, ast.Is | ast.IsNot):
        names = [getattr(x, "id", None) or getattr(x, "attr", "") for x in (left, right)]
        if {"TensorVariable", "TensorSharedVariable"} & set(names):
            # These classes equal a variable's type, and are not the same object.
            editor.text.replace_operator(left, " ==" if isinstance(operator, ast.Is) else " !=")
    elif type(operator) in SYMBOLS and node not in editor.rewritten and can_become_a_call(node):
        is_exact = not any(isinstance(getattr(x, "value", None), float) for x in (left, right))
        if isinstance(node, ast.Compare) and is_exact and not editor.is_thorough:
            return  # only a tie, as with a written 0.1, comes out otherwise
        if _has_another_dtype(left, right, editor):
            symbol = SYMBOLS[type(operator)] + "=" * isinstance(node, ast.AugAssign)
            editor.call_instead(node, "classic_operation", f', "{symbol}",')


def can_become_a_call(node: ast.AST) -> bool:
    """The target of `+=` is then evaluated twice, so it must call nothing."""
    if isinstance(node, ast.AugAssign):
        has_a_call = any(isinstance(part, ast.Call) for part in ast.walk(node.target))
        return not has_a_call and not isinstance(node.value, ast.Tuple | ast.Yield)
    for _ in range(_LONGEST_CHAIN):
        node = getattr(node, "left", node)
    return not isinstance(node, ast.BinOp)


def _has_another_dtype(a: ast.AST, b: ast.AST, editor: Editor) -> bool:
    """Whether NumPy 1 may have computed with these two in another dtype than NumPy 2 does."""
    if editor.shows(a, "text") or editor.shows(b, "text"):
        return False
    pairs = (a, b), (b, a)
    if editor.is_thorough:
        return any(
            editor.could_be(one, "array", "scalar")
            and editor.could_be(other, "int", "float", *NUMPYS)
            for one, other in pairs
        )
    if editor.shows(a, "symbolic") or editor.shows(b, "symbolic"):
        return False
    for one, other in pairs:
        if editor.shows(one, "scalar") and editor.shows(other, "int", "float"):
            return True
        is_suspect = editor.inference.names_narrow_dtypes and editor.shows(one, "unknown")
        if editor.shows(one, "array") or (is_suspect and editor.shows(other, "float64")):
            if editor.shows(other, "float64", "wide scalar") or _is_a_large_integer(other):
                return True
    return False


def _is_a_large_integer(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int and node.value > 255


def _has_an_old_index(node: ast.Subscript, editor: Editor) -> bool:
    if editor.dotted(node.value) or (
        not editor.is_thorough and editor.shows(node.value, "symbolic")
    ):
        return False
    key = node.slice
    parts = list(key.elts) if isinstance(key, ast.Tuple) else [key]
    ends = [
        end for part in parts if isinstance(part, ast.Slice) for end in ast.iter_child_nodes(part)
    ]
    if any(editor.seems(part, *_FLOATS) for part in parts + ends):
        return True
    nested = [f"list:{kind}" for kind in ("list", "tuple", "lazy", "slice", "none", *ARRAYS)]
    if editor.seems(key, *nested) or editor.shows(key, "list:unknown"):
        return True
    if editor.is_thorough and editor.shows(key, "list"):
        return True
    assignment = editor.scopes.parents[node]
    if isinstance(node.ctx, ast.Load) or any(isinstance(part, ast.Slice) for part in parts):
        return False
    if not isinstance(assignment, ast.Assign | ast.AugAssign):
        return editor.is_thorough
    is_one_place = editor.is_thorough or len(parts) > 1 or isinstance(node.value, ast.Subscript)
    is_one_place = is_one_place or editor.shows(node.value, "vector")
    is_an_array = is_one_place and editor.seems(assignment.value, *ARRAYS)
    return is_an_array or editor.shows(assignment.value, "result")


def _restore_call(call: ast.Call, editor: Editor) -> None:
    name, dotted = called(call), editor.dotted(call.func)
    if dotted.startswith("numpy.") or dotted == "scipy.stats.mode":
        name = dotted.rpartition(".")[2]
        if _has_old_arguments(call, name, editor) or _has_changed(call, name, editor):
            editor.wrap(call.func, "classic_function")
    elif isinstance(call.func, ast.Attribute) and not dotted:
        if _is_a_changed_method(call, call.func.value, editor):
            editor.wrap(call.func, "classic_function")
    elif len(call.args) == 1 and editor.scopes.built_in(call.func) in ("float", "int", "long"):
        if editor.seems(call.args[0], *ARRAYS):
            editor.wrap(call.args[0], "classic_number")
    elif len(call.args) == 2 and editor.scopes.built_in(call.func) == "map":
        convert, rows = call.args
        holding_arrays = [f"{holder}:{kind}" for holder in ("list", "tuple") for kind in ARRAYS]
        is_a_conversion = editor.scopes.built_in(convert) in ("float", "int", "long")
        if is_a_conversion and editor.seems(rows, *ARRAYS, *holding_arrays):
            editor.wrap(convert, "classic_conversion")
    elif call.args and editor.scopes.built_in(call.func) == "sum" and not editor.scopes.has_stars:
        items = items_of(editor.kinds(call.args[0]))
        if "scalar" in items or (editor.is_thorough and "unknown" in items):
            editor.rename(call.func, "classic_sum")


def _is_a_changed_method(call: ast.Call, owner: ast.AST, editor: Editor) -> bool:
    """Whether it can be an array's or a generator's, with arguments that meant something else."""
    name, arguments = called(call), [*call.args, *[x.value for x in call.keywords]]
    if name in _DRAWS or editor.shows(owner, "generator"):
        return _has_old_arguments(call, name, editor)
    if not editor.is_thorough and editor.shows(owner, "symbolic"):
        return False
    if name in ("reshape", "repeat") and editor.could_be(owner, *ARRAYS):
        return any(_may_hold_floats(x, editor) for x in call.args)
    return name == "clip" and any(_has_another_dtype(owner, x, editor) for x in arguments)


def _has_old_arguments(call: ast.Call, name: str, editor: Editor) -> bool:
    """Whether a size may be a float, or an array be made of unequal rows."""
    named = {x.arg: x.value for x in call.keywords if x.arg}
    sizes = call.args[numpy1.SIZES.get(name, slice(0))]
    sizes += [named[key] for key in numpy1.SIZE_KEYWORDS if key in named and name in numpy1.SIZES]
    if any(_may_hold_floats(size, editor) for size in sizes):
        return True
    if not numpy1.takes_any_rows(name, call.args, named):
        return False
    rows = call.args[numpy1.ROWS[name]] + (list(named.values()) if "savez" in name else [])
    return any(_may_be_ragged(each, editor) for each in rows)


def _may_hold_floats(size: ast.AST, editor: Editor) -> bool:
    holding_floats = [f"{holder}:{kind}" for holder in ("tuple", "list") for kind in _FLOATS]
    is_unseen = editor.is_thorough and editor.shows(size, "tuple:unknown", "list:unknown")
    return is_unseen or editor.seems(size, *_FLOATS, *holding_floats)


def _may_be_ragged(rows: ast.AST, editor: Editor) -> bool:
    match rows:
        case ast.List(parts) if parts and all(isinstance(x, ast.List | ast.Tuple) for x in parts):
            if len({len(vars(part)["elts"]) for part in parts}) > 1:
                return True
            return any(_may_be_ragged(part, editor) for part in parts)
        case ast.ListComp(ast.Call() as item) if editor.shows(item, *ARRAYS):
            arguments = [*item.args, *[keyword.value for keyword in item.keywords]]
            if arguments and not any(_may_vary(x, rows, editor) for x in arguments):
                return False  # as in [rng.rand(3) for ...]
    rows_are = [
        f"{holder}:{kind}" for holder in ("list", "tuple") for kind in ("list", "tuple", *ARRAYS)
    ]
    is_unseen = editor.is_thorough and editor.shows(rows, "list:unknown", "tuple:unknown")
    return is_unseen or editor.seems(rows, *rows_are)


def _may_vary(node: ast.AST, comprehension: ast.AST, editor: Editor) -> bool:
    """Whether it can have another value for each item."""
    for part in ast.walk(node):
        is_looping = isinstance(part, ast.Name) and editor.scopes.place(part)[0] is comprehension
        if is_looping or isinstance(part, ast.Call):
            return True
    return False


def _has_changed(call: ast.Call, name: str, editor: Editor) -> bool:
    """Whether this call of one of NumPy's functions may give something else today."""
    if not call.args or any(isinstance(x, ast.Starred) for x in call.args):
        return False
    first, others = call.args[0], call.args[1:]
    keywords = [x.arg for x in call.keywords]
    parent = editor.scopes.parents[call]
    if name == "clip":
        others += [x.value for x in call.keywords]
    if name in numpy1.BINARY_FUNCTIONS or name == "clip":
        return any(_has_another_dtype(first, other, editor) for other in others)
    if name == "where":
        return len(others) == 2 and _has_another_dtype(others[0], others[1], editor)
    if name in ("ceil", "floor", "trunc"):
        is_cut = isinstance(parent, ast.Call) and called(parent) == "int"
        return not is_cut and editor.could_be(first, "int", *NUMPYS - {"float64"})
    if name in numpy1.LISTING_FUNCTIONS:
        return not (isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple))
    if name in numpy1.STACKING_FUNCTIONS or name == "sum":
        return (
            editor.seems(first, "lazy")
            or isinstance(first, ast.Call)
            and called(first) in ("map", "values")
        )
    if name in numpy1.FOURIER_TRANSFORMS:
        return editor.could_be(first, "array")
    if name in ("linspace", "logspace"):
        return any(editor.seems(end, "scalar") for end in call.args[:2])
    if name == "percentile":
        return editor.seems(first, "array")
    if name in ("unique", "solve"):
        return editor.is_thorough or "return_inverse" in keywords
    return (
        name in ("lstsq", "mode")
        or {"array": "copy", "histogram": "normed"}.get(name, "") in keywords
    )
