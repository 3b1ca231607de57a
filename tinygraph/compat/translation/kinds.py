"""What kinds of value each expression in a file can have, as far as that file tells.

The translation asks, so that it can leave `n / 2.0` or `x[i]` alone. A variable has every kind that
is assigned to it anywhere. What comes from outside the file is "unknown".

| Kind | Value |
|---|---|
| int, float, text, bytes, none, slice, dict | Python's own |
| rounded | What `math.floor` gives: an int, or in Python 2 a float |
| list:K, tuple:K, lazy:K | A list, a tuple or an iterator that has an item of the kind K |
| array, scalar | NumPy's, of a dtype that may be narrower than 64 bits, such as float32 |
| wide array, wide scalar, float64 | NumPy's, of 64 bits. The last is a scalar that is surely a float |
| symbolic, compiled, generator | A variable, a result of `theano.function`, a `RandomState` |
| vector, result | Only beside another kind: an array with one axis, and one that may have one element |
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from tinygraph.compat.translation.scopes import COMPREHENSIONS, Place, Scopes

Kinds = frozenset[str]


def kinds(*names: str) -> Kinds:
    """A set of kinds."""
    return frozenset(names)


UNKNOWN = kinds("unknown")
ARRAYS = kinds("array", "wide array")
NUMPYS = ARRAYS | {"scalar", "wide scalar", "float64"}
_NUMBERS = kinds("int", "float", "float64", "wide scalar")
# Of two operands, the result has the kind that stands first here.
_PRECEDENCE = [
    "symbolic", "array", "wide array", "scalar", "float64", "wide scalar", "float", "int",
]  # fmt: skip
_NARROW = re.compile(
    rb"""floatX|float(16|32)|int(8|16|32)|['"][fB]4?['"]|\b(T|TT|tensor)\.f?(scalar|vector|matri|tensor\d)"""
)
_WIDE_DTYPE = re.compile(
    r"""(\w+\.)?(float|int|float64|int64|double)|'(float|int|float64|int64|d)'"""
)
_CONSTANTS = {
    bool: "int", int: "int", float: "float", str: "text", bytes: "bytes", type(None): "none",
}  # fmt: skip
_BUILT_INS = {
    **dict.fromkeys(["len", "int", "long", "ord", "bool", "isinstance"], kinds("int")),
    **dict.fromkeys(["str", "repr", "raw_input"], kinds("text")),
    "float": kinds("float"),
    "dict": kinds("dict"),
    "slice": kinds("slice"),
    "xrange": kinds("lazy:int"),
}
_MAKERS = "arange empty eye full identity linspace logspace ones zeros".split()
_REDUCTIONS = "amax amin max mean median min norm prod std sum var".split()
_OF_EACH_ELEMENT = "ceil cos exp fix floor log log2 log10 rint round sin sqrt tanh".split()
_REARRANGING = """
    abs array asarray clip concatenate copy cumsum dot flatten hstack maximum minimum ravel reshape
    squeeze tile transpose vstack zeros_like ones_like
""".split()
_DRAWS = "binomial normal rand randn random random_sample standard_normal uniform".split()
_OF_TEXT = "format join lower lstrip replace rstrip strip upper".split()
_NOT_SYMBOLIC = re.compile(
    r".*\.([A-Z]\w*|get_\w+|extract_constant|make_node|verify_grad|config\..*)"
)


def holding(container: str, items: Iterable[str]) -> Kinds:
    """The kinds of a list, a tuple or an iterator. They go only two containers deep."""
    inner = [item if item.count(":") < 2 else item.split(":")[0] + ":unknown" for item in items]
    return kinds(*[f"{container}:{item}" for item in inner])


def items_of(whole: Iterable[str]) -> Kinds:
    """The kinds that an index or a loop takes from it."""
    found: set[str] = set()
    for kind in whole:
        container, _, item = kind.partition(":")
        if item:
            found |= {item, "unknown"} if container == "list" else {item}  # a list can be changed
        elif kind in ARRAYS:
            found |= {kind, kind.replace("array", "scalar")}
        elif kind not in ("vector", "result"):
            found.add(kind if kind in ("text", "symbolic") else "unknown")
    return frozenset(found)


def _combined(left: str, operator: ast.AST, right: str, rounds_down: bool) -> Kinds:
    """The kinds of `left + right`, or of another operator."""
    if left == "text" or (right == "text" and isinstance(operator, ast.Add)):
        return kinds("text", "bytes") if "bytes" in (left, right) else kinds("text")
    if "symbolic" in (left, right):
        return kinds("symbolic")
    numbers = [kind for kind in _PRECEDENCE if kind in (left, right)]
    if ":" in left + right and not NUMPYS & {left, right}:
        return kinds(*[kind for kind in (left, right) if ":" in kind or kind == "unknown"])
    if left not in _PRECEDENCE or right not in _PRECEDENCE:
        return UNKNOWN | set(numbers) - {"int"}
    if numbers == ["int"] and isinstance(operator, ast.Div) and not rounds_down:
        return kinds("float")
    if numbers == ["int"] and isinstance(operator, ast.Pow):
        return kinds("int", "unknown")
    return kinds(numbers[0])


class Inference:
    """`of(node)` gives the kinds of an expression."""

    def __init__(self, scopes: Scopes, is_whole: bool, rounds_down: bool) -> None:
        """Unless the text `is_whole`, as a notebook's cell is not, any global may be unknown.

        `rounds_down` says whether `/` does so on two integers.
        """
        self.rounds_down = rounds_down
        self.scopes, text = scopes, scopes.text
        self.names_narrow_dtypes = not is_whole or bool(_NARROW.search(text.data))
        self.names_byte_dtypes = bool(re.search(rb"""['"]\|?S\d*['"]|\.string_|h5py""", text.data))
        self.found: dict[ast.AST, Kinds] = defaultdict(frozenset)
        # By variable; by ".name" for an attribute, and by "name()" for a function's result
        self.held: dict[Place | str, Kinds] = defaultdict(frozenset)
        self.functions: dict[str, list[ast.FunctionDef]] = defaultdict(list)
        for node in text.nodes:
            if isinstance(node, ast.FunctionDef):
                owner = getattr(scopes.parents[node], "name", "")
                self.functions[owner if node.name == "__init__" else node.name].append(node)
        has_exec = re.search(rb"\b(exec|execfile|globals|nonlocal)\b", text.data)
        for place, binders in scopes.binders.items():
            is_open = place[0] is text.tree and (scopes.has_stars or not is_whole)
            if has_exec or is_open or not all(map(self._is_followed, binders)):
                self.held[place] = UNKNOWN
        ordered = [x for x in _children_first(text.tree) if isinstance(x, ast.expr | ast.AugAssign)]
        self.has_grown = True
        while self.has_grown:
            self.has_grown = False
            for node in ordered:
                self.found[node] |= self._computed(node)
                self._hand_on(node)

    def of(self, node: ast.AST) -> Kinds:
        """Every kind that the expression can have."""
        return self.found[node] or UNKNOWN

    # Where values go

    def _is_followed(self, binder: ast.AST) -> bool:
        parent = self.scopes.parents[binder]
        while isinstance(parent, ast.Tuple | ast.List):
            parent = self.scopes.parents[parent]
        assigning = ast.Assign | ast.AugAssign | ast.For | ast.comprehension | ast.NamedExpr
        return isinstance(binder, ast.Name) and isinstance(parent, assigning)

    def _hold(self, place: Place | str, more: Kinds) -> None:
        if not more <= self.held[place]:
            self.held[place] |= more
            self.has_grown = True

    def _hand_on(self, node: ast.AST) -> None:
        found = self.found[node]
        if isinstance(node, ast.AugAssign):
            self._assign(node.target, found)
        elif isinstance(node, ast.Call):
            self._pass_arguments(node)
        match self.scopes.parents[node]:
            case ast.Assign(targets, value) if value is node:
                for target in targets:
                    self._assign(target, found, node)
            case ast.NamedExpr(target, value) if value is node:
                self._assign(target, found)
            case ast.For(target, items) | ast.comprehension(target, items) if items is node:
                self._assign_items(target, node)
            case ast.Return():
                self._hold(getattr(self.scopes.scopes[node], "name", "") + "()", found)
            case ast.arguments(args=parameters, defaults=defaults) if node in defaults:
                parameter = parameters[defaults.index(node) - len(defaults)]
                self._hold((self.scopes.scopes[parameter], parameter.arg), found)

    def _assign(self, target: ast.AST, found: Kinds, value: ast.AST | None = None) -> None:
        match target, value:
            case ast.Name(), _:
                self._hold(self.scopes.place(target), found)
            case ast.Attribute(_, name), _:
                self._hold(f".{name}", found)
            case (ast.Tuple(parts), ast.Tuple(values)) if len(parts) == len(values):
                for part, own in zip(parts, values):
                    self._assign(part, self.found[own], own)
            case ((ast.Tuple(parts) | ast.List(parts)), _):
                for part in parts:
                    self._assign(part, items_of(found))

    def _assign_items(self, target: ast.AST, items: ast.AST) -> None:
        match target, items:
            case ast.Tuple([count, item]), ast.Call(function, [inner]) if (
                self.scopes.built_in(function) == "enumerate"
            ):
                self._assign(count, kinds("int"))
                self._assign_items(item, inner)
            case _, ast.Call(function) if self.scopes.built_in(function) == "range":
                self._assign(target, kinds("int"))
            case _:
                self._assign(target, items_of(self.found[items]))

    def _pass_arguments(self, call: ast.Call) -> None:
        match call:
            case ast.Call(ast.Attribute(owner, "append"), [item]):
                self._assign(owner, holding("list", self.found[item]))
        for function in (
            [] if self.scopes.dotted(call.func) else self.functions.get(called(call), [])
        ):
            names = [parameter.arg for parameter in function.args.args]
            given = [*zip(names[names[:1] == ["self"] :], call.args)]
            given += [(each.arg, each.value) for each in call.keywords if each.arg in names]
            for name, argument in given:
                self._hold((function, name), self.found[argument])

    # Where they come from

    def _computed(self, node: ast.AST) -> Kinds:
        found = self.found
        match node:
            case ast.Name():
                place = self.scopes.place(node)
                return self.held[place] if place in self.scopes.binders else UNKNOWN
            case ast.Constant(value):
                return kinds(_CONSTANTS.get(type(value), "unknown"))
            case ast.Call():
                return self._returned(node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.BinOp(left, operator, right) | ast.AugAssign(left, operator, right):
                pairs = product(found[left], found[right])
                both = kinds().union(
                    *[_combined(a, operator, b, self.rounds_down) for a, b in pairs]
                )
                return both | ({"result"} & (found[left] | found[right]))
            case ast.Subscript(owner, ast.Slice()):
                return found[owner] | ({"result"} if found[owner] & ARRAYS else set())
            case ast.Subscript(owner):
                if "vector" in found[owner] and found[node.slice] == {"int"}:
                    return items_of(found[owner]) - ARRAYS | UNKNOWN
                return items_of(found[owner])
            case ast.Tuple(parts) | ast.List(parts):
                items = kinds().union(*[found[part] for part in parts]) if parts else UNKNOWN
                return holding(type(node).__name__.lower(), items)
            case ast.ListComp(item):
                return holding("list", found[item])
            case ast.GeneratorExp(item):
                return holding("lazy", found[item])
            case ast.UnaryOp(operator, operand):
                return kinds("int") if isinstance(operator, ast.Not) else found[operand]
            case ast.IfExp(_, first, second):
                return found[first] | found[second]
            case ast.BoolOp(_, parts):
                return kinds().union(*[found[part] for part in parts])
            case ast.Slice():
                return kinds("slice")
            case ast.Dict() | ast.DictComp():
                return kinds("dict")
            case ast.JoinedStr():
                return kinds("text")
        return UNKNOWN

    def _attribute(self, node: ast.Attribute) -> Kinds:
        owner = self.found[node.value]
        if dotted := self.scopes.dotted(node):
            is_number = dotted in ("numpy.pi", "numpy.inf", "numpy.e", "math.pi", "math.e")
            return kinds("float") if is_number else UNKNOWN
        if not owner or node.attr == "T":
            return owner
        if node.attr == "shape" and owner <= {"symbolic"}:
            return owner
        if node.attr == "shape" and owner <= NUMPYS | {"vector", "result"}:
            return kinds("tuple:int")
        return UNKNOWN | self.held[f".{node.attr}"]

    def _returned(self, call: ast.Call) -> Kinds:
        name, dotted = called(call), self.scopes.dotted(call.func)
        first = self.found[call.args[0]] if call.args else UNKNOWN
        if "compiled" in self.found[call.func]:
            return self._output() | self.found[call.func] & UNKNOWN
        if dotted in ("collections.OrderedDict", "collections.defaultdict", "collections.Counter"):
            return kinds("dict")
        if dotted == "theano.function":
            return kinds("compiled")
        if dotted == "theano.shared" or dotted.startswith("theano.tensor."):
            return UNKNOWN if _NOT_SYMBOLIC.fullmatch(dotted) else kinds("symbolic")
        if dotted.startswith("numpy.random."):
            return kinds("generator") if name == "RandomState" else _drawn(call)
        if dotted.startswith("numpy."):
            return self._from_numpy(call, first)
        if dotted in ("math.ceil", "math.floor"):
            return kinds("rounded")
        if re.fullmatch(
            r"math\.(sqrt|exp|log\d*|pow|sin|cos|tanh)|time\.time|random\.random", dotted
        ):
            return kinds("float")
        if self.scopes.built_in(call.func):
            return self._from_a_built_in(call, first)
        own = self.held[f"{name}()"]
        if dotted or not isinstance(call.func, ast.Attribute):
            return UNKNOWN | own
        owners = self.found[call.func.value]
        return own.union(*[self._from_a_method(call, owner) for owner in owners])

    def _output(self) -> Kinds:
        """What a compiled function returns."""
        arrays = kinds("array", "scalar") if self.names_narrow_dtypes else kinds("wide array")
        return arrays | {"result", "unknown"}

    def _from_a_built_in(self, call: ast.Call, first: Kinds) -> Kinds:
        match name := called(call):
            case "range" | "zip" | "map" | "filter":
                return kinds(
                    {"range": "list:int", "zip": "list:tuple:unknown"}.get(name, "list:unknown")
                )
            case "list" | "sorted" | "tuple":
                return holding("tuple" if name == "tuple" else "list", items_of(first))
            case "sum" | "min" | "max":
                several = [self.found[x] for x in call.args[1:]]
                items = first if several and name != "sum" else items_of(first)
                return items.union(*several)
            case "abs":
                return first
            case "round":
                return kinds("int", "float")
        return _BUILT_INS.get(name, UNKNOWN | self.held[f"{name}()"])

    def _from_numpy(self, call: ast.Call, first: Kinds) -> Kinds:
        name = called(call)
        dtypes = [each.value for each in call.keywords if each.arg == "dtype"]
        if name in ("array", "asarray", "zeros", "ones", "empty"):
            dtypes += call.args[1:2]
        if name == "float64":
            return kinds("float64", "wide array") if first & ARRAYS else kinds("float64")
        if name in ("float16", "float32", "int8", "int16", "int32", "uint8"):
            return kinds("scalar") if first <= _NUMBERS else kinds("scalar", "array")
        made = kinds(_array_of(dtypes[0]) if dtypes else "wide array")
        if name in _MAKERS:
            has_one_axis = name != "eye" and not any(":" in kind for kind in first)
            return made | ({"vector"} if has_one_axis else set())
        if name in ("array", "asarray") and first & {"int", "float"}:  # it then has no axes
            made |= {kind.replace("array", "scalar") for kind in made}
            return made if dtypes else made | first & UNKNOWN
        if dtypes and name in _REARRANGING:
            return made
        leaves = kinds(*[kind.rpartition(":")[2] for kind in first])
        if name in _OF_EACH_ELEMENT:
            as_float = {"int": "float64", "float": "float64", "wide scalar": "float64"}
            as_float = {"float": "float64"} if name == "round" else as_float  # it keeps integers
            same = kinds(*[as_float.get(k, "unknown" if ":" in k else k) for k in first])
            return same | ({"float64"} if "unknown" in first else set())
        arrays = kinds(*[_as_array(kind) for kind in leaves - {"vector", "result"}])
        if name in _REARRANGING:
            return arrays | ({"result", "unknown"} if name == "dot" else set())
        if name in _REDUCTIONS:
            return _reduced(call, arrays, 1)
        has_only_numbers = all(self.found[x] <= _NUMBERS for x in call.args)
        if has_only_numbers or name in ("argmax", "argmin", "count_nonzero"):
            return UNKNOWN | {"wide scalar"}  # of all that it may be, this one changes a dtype
        return UNKNOWN

    def _from_a_method(self, call: ast.Call, owner: str) -> Kinds:
        name = called(call)
        if name in ("eval", "get_value") and owner in ("symbolic", "unknown"):
            return self._output()
        if owner == "symbolic" or (owner == "text" and name in _OF_TEXT):
            return kinds(owner)
        if owner == "generator":
            return _drawn(call)
        if name == "astype" and call.args:
            return kinds(_array_of(call.args[0])) | (set() if owner in ARRAYS else UNKNOWN)
        if owner in ARRAYS and name in _REDUCTIONS:
            return _reduced(call, kinds(owner), 0)
        if owner in ARRAYS and name in _REARRANGING:
            return kinds(owner, "result", "unknown") if name == "dot" else kinds(owner)
        if name in ("argmax", "argmin", "sum") and owner in (*ARRAYS, "unknown"):
            return UNKNOWN | {"wide scalar"}
        if name == "tolist":
            return kinds("list:unknown", "unknown")
        if name in ("read", "encode"):
            return kinds("bytes", "unknown")
        return kinds() if owner in ("vector", "result") else UNKNOWN


def called(call: ast.Call) -> str:
    """The name of the function or the method, without its owner."""
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def is_a_total(node: ast.AST) -> bool:
    """Whether it is a mean, a sum or the like over all axes, as in `np.mean(x)` and `x.mean()`."""
    match node:
        case ast.Call(ast.Attribute(ast.Name("np" | "numpy"), name), [_], []):
            return name in _REDUCTIONS
        case ast.Call(ast.Attribute(_, name), [], []):
            return name in _REDUCTIONS
    return False


def _array_of(dtype: ast.AST) -> str:
    return "wide array" if _WIDE_DTYPE.fullmatch(ast.unparse(dtype)) else "array"


def _as_array(kind: str) -> str:
    if kind in ("array", "scalar"):
        return "array"
    return "wide array" if kind in _PRECEDENCE[2:] else "unknown"


def _reduced(call: ast.Call, arrays: Kinds, place_of_axis: int) -> Kinds:
    if len(call.args) > place_of_axis or call.keywords:
        return arrays | UNKNOWN
    scalars = kinds(*[kind.replace("array", "scalar") for kind in arrays])
    return scalars | ({"wide scalar"} if "unknown" in arrays else set())


def _drawn(call: ast.Call) -> Kinds:
    name = called(call)
    has_a_size = len(call.args) > 2 or "size" in [each.arg for each in call.keywords]
    if name in _DRAWS and (has_a_size or (call.args and name in ("rand", "randn"))):
        return kinds("wide array")
    return kinds("wide array") if name == "randint" and has_a_size else UNKNOWN


def _children_first(tree: ast.AST) -> Iterator[ast.AST]:
    """The nodes in the order in which they are evaluated, roughly."""
    waiting = [(tree, False)]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            yield node
            continue
        children = list(ast.iter_child_nodes(node))
        waiting.append((node, True))
        waiting += [
            (x, False) for x in (children if isinstance(node, COMPREHENSIONS) else children[::-1])
        ]
