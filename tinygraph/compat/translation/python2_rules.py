"""The rules that keep Python 2's meaning of an expression. Their shims are in compat/python2.py."""

import ast
import re

from tinygraph.compat import python2
from tinygraph.compat.translation.editor import SYMBOLS, Editor
from tinygraph.compat.translation.kinds import ARRAYS, NUMPYS, called, is_a_total
from tinygraph.compat.translation.numpy_rules import asks_for_a_number, can_become_a_call

# What takes all of an iterator at once, and so cannot tell it from a list
_TAKING_ALL = "all any dict frozenset list max min set sorted sum tuple".split()
_READING = [*_TAKING_ALL, "enumerate", "len", "print", "str", "zip"]  # these change no argument
_REMOVED_METHODS = """
    has_key iteritems iterkeys itervalues next viewitems viewkeys viewvalues xreadlines
    newbyteorder ptp tostring
""".split()
_ASKS_FOR_TEXT = re.compile(r"%(\(\w+\))?[-0-9.*]*s")
_FIELD_WITHOUT_PRECISION = re.compile(r"\{[^{}:]*(:[^{}.]*(?<![defgsx%]))?\}")
_FIELD_OF_A_PART = re.compile(r"\{\w*[.\[]")  # as in {0[1]} and {0.real}
_SHOWN_OTHERWISE = ("float", "rounded", "bytes")


def restore_python2(node: ast.AST, editor: Editor, futures: set[str]) -> None:
    """Add the edits that `node` needs."""
    match node:
        case ast.BinOp(left, ast.Div(), right) | ast.AugAssign(left, ast.Div(), right):
            if "division" not in futures:
                _restore_division(node, left, right, editor)
        case ast.BinOp(left, ast.Mod(), right):
            _restore_format(node, left, right, editor)
        case ast.Compare(left, [operator], [right]):
            _restore_comparison(node, left, operator, right, editor)
        case ast.Constant(bytes()):
            editor.wrap(node, "classic_string")
        case ast.Name(_, ast.Load()) if _is_an_error_taken_apart(node, editor):
            editor.wrap(node, "classic_error")
        case ast.Name(_, ast.Load()) if editor.scopes.may_be_built_in(node):
            _restore_built_in(node, editor, futures)
        case ast.Attribute(owner, _, ast.Load()) if not editor.dotted(owner):
            _restore_attribute(node, editor)
        case ast.Call(ast.Attribute(owner) as method) if not editor.dotted(owner):
            _restore_method_call(node, method, editor)
        case ast.GeneratorExp(item) if any(map(is_a_call_of_next, ast.walk(item))):
            editor.wrap(node, "classic_iterator")


def is_a_call_of_next(node: ast.AST) -> bool:
    """Whether it raises StopIteration at the end of an iterator."""
    return isinstance(node, ast.Call) and called(node) == "next" and len(node.args) < 2


def _is_an_error_taken_apart(name: ast.Name, editor: Editor) -> bool:
    """Whether it is indexed or unpacked, and an `except` binds it."""
    match editor.scopes.parents[name]:
        case ast.Subscript(whole, _, ast.Load()) | ast.Assign(
            [ast.Tuple() | ast.List()], whole
        ) if whole is name:
            scope, _ = editor.scopes.place(name)
            # A name that lives on after its handler has become `name_` there.
            binders = [editor.scopes.binders.get((scope, name.id + end), []) for end in ("", "_")]
            return any(isinstance(binder, ast.ExceptHandler) for binder in binders[0] + binders[1])
    return False


# Operators


def _restore_division(node: ast.AST, left: ast.AST, right: ast.AST, editor: Editor) -> None:
    are_integers = editor.is_surely(left, "int") and editor.is_surely(right, "int")
    if are_integers and not editor.is_thorough:  # another file can assign a module's variables
        editor.rewritten.add(node)
        editor.text.replace_operator(left, " //=" if isinstance(node, ast.AugAssign) else " //")
    elif not any(editor.is_surely(side, "float", "float64") for side in (left, right)):
        if isinstance(node, ast.BinOp) or can_become_a_call(node):
            editor.call_instead(node, "classic_divide", last=", in_place=True")


def _restore_format(node: ast.BinOp, left: ast.AST, right: ast.AST, editor: Editor) -> None:
    if not editor.is_surely(left, "text"):
        if editor.seems(left, "text") and not editor.is_surely(right, "int"):
            editor.call_instead(node, "classic_modulo")
        return
    editor.rewritten.add(node)
    values = right.elts if isinstance(right, ast.Tuple) else [right]
    asks_for_text = not isinstance(left, ast.Constant) or _ASKS_FOR_TEXT.search(str(left.value))
    if asks_for_text and any(
        editor.could_be(x, *_SHOWN_OTHERWISE, "tuple", "dict") for x in values
    ):
        editor.wrap(right, "classic_values")
    elif asks_for_a_number(left) and any(
        editor.could_be(x, *ARRAYS, "tuple", "dict") and not is_a_total(x) for x in values
    ):
        editor.wrap(right, "classic_numbers")


def _restore_comparison(
    node: ast.AST, left: ast.AST, operator: ast.AST, right: ast.AST, editor: Editor
) -> None:
    if isinstance(operator, ast.In | ast.NotIn):
        is_text = editor.is_surely(right, "text") or editor.dotted(right).startswith("string.")
        if is_text and _may_be_bytes(left, editor):
            editor.wrap(left, "classic_text")
    for one, other in (left, right), (right, left):
        if isinstance(one, ast.Call) and editor.scopes.built_in(one.func) == "type":
            names_str = "str" in map(editor.scopes.built_in, getattr(other, "elts", [other]))
            if names_str and len(one.args) == 1 and editor.could_be(one.args[0], "bytes", "text"):
                editor.rename(one.func, "classic_type")
        if isinstance(operator, ast.Eq | ast.NotEq) and node not in editor.rewritten:
            _restore_equality(node, one, other, editor)


def _restore_equality(node: ast.AST, one: ast.AST, other: ast.AST, editor: Editor) -> None:
    assert isinstance(node, ast.Compare)
    symbol = SYMBOLS[type(node.ops[0])]
    is_none = editor.is_surely(other, "none") and editor.could_be(one, *ARRAYS)
    if is_none and not editor.is_thorough and "__eq__" not in editor.inference.functions:
        editor.rewritten.add(node)
        editor.text.replace_operator(node.left, " is" if symbol == "==" else " is not")
        return
    may_meet_bytes = editor.is_thorough or editor.inference.names_byte_dtypes
    is_text = editor.is_surely(other, "text") and editor.could_be(one, *NUMPYS) and may_meet_bytes
    if is_none or is_text:
        editor.call_instead(node, "classic_compare", f', "{symbol}",')


def _may_be_bytes(node: ast.AST, editor: Editor) -> bool:
    """Text that is added to what was read from a file becomes bytes too."""
    return not isinstance(node, ast.Constant) if editor.is_thorough else editor.shows(node, "bytes")


# Built-ins


def _restore_built_in(node: ast.Name, editor: Editor, futures: set[str]) -> None:
    name, parent = node.id, editor.scopes.parents[node]
    call = parent if isinstance(parent, ast.Call) and parent.func is node else None
    is_sure = bool(editor.scopes.built_in(node))
    is_plain_call = call is not None and is_sure and not editor.scopes.has_stars
    if name in ("str", "bytes", "unicode") and is_sure:
        _restore_string_class(node, call, editor)
    elif call and is_sure and name in ("float", "int", "long") and len(call.args) == 1:
        if editor.could_be(call.args[0], *ARRAYS) and not editor.seems(call.args[0], *ARRAYS):
            editor.wrap(call.args[0], "classic_number")
        if name == "long":
            editor.need(name, node)
    elif call and is_sure and name in ("hasattr", "getattr") and len(call.args) > 1:
        if getattr(call.args[1], "value", None) in python2.ASKED_FOR:
            editor.wrap(call.args[0], "classic")
    elif name in ("int", "long", "file") and is_sure and _is_tested_for(node, editor):
        editor.rename(node, "classic_file" if name == "file" else "classic_int")
    elif call and is_sure and name == "sorted":
        if len(call.args) > 1 or "cmp" in [keyword.arg for keyword in call.keywords]:
            editor.rename(node, "classic_sorted")
    elif call and is_plain_call and name == "xrange" and editor.scopes.is_free("range"):
        editor.text.replace(node, "range")
    elif call and is_plain_call and (name in ("range", "zip") or _is_a_simple_map(call)):
        if name == "map" or not is_used_up(call, editor):
            make_a_list(call, editor)
    elif call and name == "print":
        is_modern = not any(editor.could_be(x, *_SHOWN_OTHERWISE) for x in call.args)
        has_breaks = any(
            re.search(r"[\t\n\r]$", str(getattr(x, "value", ""))) for x in call.args[:-1]
        )
        if "print_function" in futures:
            if not is_modern:
                editor.rename(node, "classic_print")
        elif editor.is_thorough or not is_modern or has_breaks or "softspace" in futures:
            editor.need(name, node)
    elif name in python2.BUILT_INS:
        editor.need(name, node)


def _is_a_simple_map(call: ast.Call) -> bool:
    has_two = len(call.args) == 2 and not isinstance(call.args[1], ast.Starred)
    return called(call) == "map" and has_two and not isinstance(call.args[0], ast.Constant)


def _is_tested_for(node: ast.AST, editor: Editor) -> bool:
    """Whether it is one of the classes in a call of `isinstance`."""
    parent = editor.scopes.parents[node]
    call = editor.scopes.parents[parent] if isinstance(parent, ast.Tuple) else parent
    return isinstance(call, ast.Call) and called(call) == "isinstance"


def _restore_string_class(node: ast.Name, call: ast.Call | None, editor: Editor) -> None:
    parent = editor.scopes.parents[node]
    is_mapped = isinstance(parent, ast.Call) and called(parent) in ("map", "imap")
    if node.id == "unicode":
        editor.rename(node, "classic_unicode" if call or is_mapped else "unicode")
    elif _is_tested_for(node, editor):
        editor.rename(node, "basestring")
    elif call and len(call.args) == 1:
        if node.id == "bytes" or editor.could_be(call.args[0], *_SHOWN_OTHERWISE):
            editor.rename(node, "classic_str")
    elif is_mapped:
        editor.rename(node, "classic_str")


def make_a_list(call: ast.Call, editor: Editor) -> None:
    """Also in a file that has a variable named `list`."""
    editor.text.wrap(call, *(("list(", ")") if editor.scopes.is_free("list") else ("[*", "]")))


def is_used_up(call: ast.Call, editor: Editor) -> bool:
    """Whether an iterator does as well here as the list that the call gave."""
    is_a_range = called(call) == "range"
    match editor.scopes.parents[call]:
        case ast.Call(function, [first, *_]) as outer if first is call:
            if editor.scopes.built_in(function) == "enumerate":
                return is_a_range or _is_used_up_by(outer, call, editor)
            is_alone = len(outer.args) == 1 and not editor.scopes.has_stars
            return is_alone and editor.scopes.built_in(function) in _TAKING_ALL
    return _is_used_up_by(call, call, editor)


def _is_used_up_by(items: ast.AST, call: ast.Call, editor: Editor) -> bool:
    """Whether `items` is looped over, in a loop that cannot change what `call` reads."""
    loop = editor.scopes.parents[items]
    if isinstance(loop, ast.Starred) or getattr(loop, "iter", None) is not items:
        return isinstance(loop, ast.Starred)
    if called(call) == "range":
        return True
    if editor.is_thorough:
        return False
    whole = loop if isinstance(loop, ast.For) else editor.scopes.parents[loop]
    is_kept = not isinstance(editor.scopes.parents[whole], ast.Call)
    if isinstance(whole, ast.GeneratorExp) and is_kept:
        return False  # anything can happen before it runs
    read = {ast.unparse(x) for x in ast.walk(call) if isinstance(x, ast.Name | ast.Attribute)}
    read = _with_aliases(read, editor)
    for node in ast.walk(whole):
        match node:
            case ast.Subscript(changed, _, ast.Store() | ast.Del()) | ast.AugAssign(changed):
                if ast.unparse(changed) in read:
                    return False
            case ast.Call() if _may_change(node, read, call, editor):
                return False
            case ast.Call(ast.Attribute(changed)) if node is not call:
                if ast.unparse(changed) in read - {"self"} and not editor.dotted(changed):
                    return False
    return True


def _with_aliases(names: set[str], editor: Editor) -> set[str]:
    """Also those that may share their memory, after `a = b`, `a = b[1:]` or `a = b.ravel()`."""
    count = 0
    while len(names) > count:
        count = len(names)
        names = names.union(*[pair for pair in editor.aliases if pair & names])
    return names


def _may_change(inner: ast.Call, read: set[str], call: ast.Call, editor: Editor) -> bool:
    """Whether `inner`, in a loop over what was a list, can reach the variables that it `read`."""
    was_a_list = not called(call).startswith(("iter", "view"))
    if not was_a_list or inner in ast.walk(call) or editor.scopes.built_in(inner.func) in _READING:
        return False
    is_own = called(inner) in editor.inference.functions and not editor.dotted(inner.func)
    arguments = [*inner.args, *[keyword.value for keyword in inner.keywords]]
    return is_own or any(ast.unparse(argument) in read for argument in arguments)


# Attributes and methods


def _restore_attribute(node: ast.Attribute, editor: Editor) -> None:
    name, owner, parent = node.attr, node.value, editor.scopes.parents[node]
    call = parent if isinstance(parent, ast.Call) and parent.func is node else None
    is_own = name in editor.inference.functions or bool(editor.inference.held[f".{name}"])
    if call and re.fullmatch("(iter|view)?(keys|values|items)", name) and not call.args:
        plain = name.removeprefix("iter").removeprefix("view")
        is_a_dict = editor.is_surely(owner, "dict")
        may_go = is_a_dict or not (editor.is_thorough or is_own)
        if name == plain and is_used_up(call, editor):
            return
        if name != plain and may_go and is_used_up(call, editor):
            editor.text.replace_attribute(node, f".{plain}")
        elif name != plain or not is_a_dict:
            editor.wrap(owner, "classic")
    elif name in _REMOVED_METHODS or name == "message":
        if not editor.is_surely(owner, "symbolic") and (call or editor.is_thorough or not is_own):
            editor.wrap(owner, "classic")
    elif not call and name == "format" and editor.is_surely(owner, "text"):
        editor.wrap(owner, "classic")  # as in map("{}".format, values)
    elif call and editor.could_be(owner, "text", "bytes"):
        if name in ("translate", "decode") or (name == "encode" and _names_a_codec(call)):
            editor.wrap(owner, "classic")
        elif name == "format":
            template = str(owner.value) if isinstance(owner, ast.Constant) else "{}"
            values = [*call.args, *[keyword.value for keyword in call.keywords]]
            if _FIELD_WITHOUT_PRECISION.search(template):
                may_differ = any(editor.could_be(x, *_SHOWN_OTHERWISE, "dict") for x in values)
                if may_differ or _FIELD_OF_A_PART.search(template):
                    editor.wrap(owner, "classic")


def _names_a_codec(call: ast.Call) -> bool:
    """Whether these are the arguments of a string's `encode`, and not of a model's."""
    if not call.args:
        return True
    return isinstance(call.args[0], ast.Constant) or "cod" in ast.unparse(call.args[0]).lower()


def _restore_method_call(call: ast.Call, method: ast.Attribute, editor: Editor) -> None:
    owner, text = method.value, editor.text
    match method.attr, call.args:
        case "keys" | "values" | "items", []:
            if editor.is_surely(owner, "dict") and not is_used_up(call, editor):
                make_a_list(call, editor)
        case "read" | "readline" | "readlines" | "tobytes", _:
            editor.wrap(call, "classic_string")
        case "join", [parts] if isinstance(owner, ast.Constant | ast.Name):
            if editor.is_thorough or not editor.kinds(parts) <= {
                "list:text",
                "tuple:text",
                "lazy:text",
            }:
                text.replace_attribute(method, ")")
                text.wrap(method, editor.need("classic_joining", call) + "(", "")
        case ("findall" | "finditer", [subject]) | ("sub", [_, subject]):  # as of a pattern
            if _may_be_bytes(subject, editor):
                editor.wrap(subject, "classic_text")
        case "sort", arguments:
            has_function = bool(arguments) and not isinstance(arguments[0], ast.Constant)
            if has_function or "cmp" in [keyword.arg for keyword in call.keywords]:
                text.replace_attribute(method, ")")
                text.wrap(method, editor.need("classic_sort", call) + "(", "")
