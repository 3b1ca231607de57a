"""Formulas as students type them, such as "-2x^2 + ln(max(x, y))". The text is never run."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

import tinygraph.tensor as T
from tinygraph.explain.values import evaluate
from tinygraph.graph.variable import Variable
from tinygraph.ops.elemwise import TABLE, floating
from tinygraph.tensor import nlinalg

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv,
    ast.MatMult: T.dot,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
    ast.Lt: T.lt,
    ast.LtE: T.le,
    ast.Gt: T.gt,
    ast.GtE: T.ge,
    ast.Eq: T.eq,
    ast.NotEq: T.neq,
}
_CONSTANTS = {"pi": np.pi, "π": np.pi, "e": np.e}
_OF_A_MATRIX = ("det", "trace", "tr", "matrix_inverse")
# Signs that come with a formula pasted from a page
_SIGNS = {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "²": "**2", "³": "**3"}
_NUMBER = r"(?<![\w.])(?>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"


def _either(reduction: Callable[..., Any], of_several: Callable[..., Any]) -> Callable[..., Any]:
    """max(x) is the largest element of x, and max(x, y) the larger of the two."""
    return lambda *operands, **axis: (of_several if operands[1:] else reduction)(*operands, **axis)


def _logarithm(x: Variable, base: Variable | None = None) -> Variable:
    return T.log(x) if base is None else T.log(x) / T.log(base)


_TENSOR_FUNCTIONS = "sqr sgn maximum minimum switch clip dot outer sum mean prod var argmax"
_NETWORK_FUNCTIONS = "softmax logsoftmax relu elu binary_crossentropy categorical_crossentropy"
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: op for name, op in TABLE.items() if op.signature is floating or name == "abs"},
    **{name: getattr(T, name) for name in _TENSOR_FUNCTIONS.split()},
    **{name: getattr(T.nnet, name) for name in _NETWORK_FUNCTIONS.split()},
    "max": _either(T.max, T.largest),
    "min": _either(T.min, T.smallest),
    "log": _logarithm,
}
# These are functions only where they are called, so they can also be the names of variables.
_FURTHER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"a{name}": TABLE[f"arc{name}"] for name in "sin cos tan sinh cosh tanh".split()},
    **{name: getattr(nlinalg, name) for name in ("det", "trace", "matrix_inverse", "diag")},
    "tr": nlinalg.trace,
    "ln": T.log,
    "sign": T.sgn,
    "std": T.std,
    "norm": lambda x, **axis: x.norm(2, **axis),
    "sec": lambda x: 1 / T.cos(x),
    "csc": lambda x: 1 / T.sin(x),
    "cot": lambda x: 1 / T.tan(x),
}


def _in_python(text: str) -> str:
    for sign, spelling in _SIGNS.items():
        text = text.replace(sign, spelling)
    return re.sub(r"\blambda\b(?!\s*:)", "λ", text).strip()  # Python keeps the word for itself


def _tree(text: str, what: str, example: str) -> Any:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", error)
        raise ValueError(f"cannot read {what}: {cause}; write it like {example}") from None


def parse_names(text: str) -> list[str]:
    """The names in a list such as "w, b"."""
    return list(dict.fromkeys(_in_python(text).replace(",", " ").split()))


def parse_values(text: str) -> dict[str, np.ndarray]:
    """The arrays in a list such as "w=1, x=[2, 3]"."""
    tree = _tree(f"at({_in_python(text)})", "--at", "w=1,x=[2,3]")
    is_call = isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) and not tree.args
    if not is_call or not all(keyword.arg for keyword in tree.keywords):
        raise ValueError("--at takes names with values, such as w=1,x=[2,3]")
    values = {}
    for keyword in tree.keywords:
        if keyword.arg in values:
            raise ValueError(f"--at gives {keyword.arg} twice")
        try:
            values[keyword.arg] = np.array(_numbers(keyword.value)).astype(float, casting="safe")
        except (ValueError, TypeError):
            raise ValueError(
                f"--at: {keyword.arg} must be a number, or lists of numbers of one length"
            ) from None
    return values


def _numbers(tree: ast.expr) -> Any:
    """A number, such as 2 or pi/4, or lists of them."""
    if isinstance(tree, ast.List | ast.Tuple):
        return [_numbers(item) for item in tree.elts]
    builder = _Builder({})
    number = builder.built(tree)
    if not set(builder.variables) <= set(_CONSTANTS):
        raise ValueError("not a number")
    return evaluate([number], {})[0]


def parse_formula(text: str, ranks: Mapping[str, int | None]) -> Variable:
    """The graph of a formula. `ranks` gives some variables their number of axes, or None.

    A name without one is a scalar, except in det, trace and their like, and beside @. There a
    capital is a matrix, and a small letter a vector. `e` is Euler's number unless it is in `ranks`.
    """
    text = re.sub(rf"({_NUMBER})\s*(?=[^\W\d_]|\()", r"\1*", _in_python(text))  # 2x is 2*x
    tree = _tree(re.sub(r"\)\s*\(", ")*(", text), "the expression", "2x*sin(x)^2 + abs(x)")
    known = {name: rank for name, rank in ranks.items() if rank is not None}
    guessed = _guessed_ranks(tree) | known
    variables = {name: guessed.get(name, 0) for name in [*ranks, *guessed]}
    formula = _Builder(variables).built(tree)
    if formula.ndim and guessed != known and not known:
        # "A @ x" is no single number as a product of tensors, but it is as one of scalars.
        with suppress(TypeError, ValueError):
            return _Builder(dict.fromkeys(ranks, 0)).built(tree)
    return formula


def _guessed_ranks(tree: ast.expr) -> dict[str, int]:
    """The number of axes of those names that the formula uses as vectors or matrices."""

    def tensors_in(part: ast.expr) -> list[str]:
        match part:
            case ast.Name(name):
                return [name]
            case ast.Attribute(x) | ast.UnaryOp(_, x) | ast.Call(ast.Name("inv"), [x]):
                return tensors_in(x)
            case ast.BinOp(a, ast.Add() | ast.Sub() | ast.MatMult(), b):
                return tensors_in(a) + tensors_in(b)
            case ast.BinOp(a, ast.Mult() | ast.Div() | ast.Pow(), b):  # the rest may be scalars
                return [name for name in tensors_in(a) + tensors_in(b) if name[0].isupper()]
        return []

    ranks: dict[str, int] = {}
    for part in ast.walk(tree):
        match part:
            case ast.Call(ast.Name(name), [ast.Name(matrix)]) if name in _OF_A_MATRIX:
                ranks[matrix] = 2
            case ast.Call(ast.Name(name), [operand]) if name in _OF_A_MATRIX:
                ranks = {x: 2 if x[0].isupper() else 1 for x in tensors_in(operand)} | ranks
            case ast.BinOp(op=ast.MatMult()):
                ranks = {x: 2 if x[0].isupper() else 1 for x in tensors_in(part)} | ranks
            case ast.BinOp(
                ast.BinOp(op=ast.MatMult()) as product, ast.Add() | ast.Sub(), ast.Name(x)
            ):
                # In A @ x - y, y is a vector. In x @ y - b, b is a scalar.
                factors = tensors_in(product)
                if factors and (factors[0][0].isupper() or factors[-1][0].isupper()):
                    ranks.setdefault(x, 2 if x[0].isupper() else 1)
    return ranks


class _Builder:
    """Turns a syntax tree into a graph. `ranks` has the names that are known to be variables."""

    def __init__(self, ranks: Mapping[str, int]) -> None:
        self.ranks = ranks
        self.variables: dict[str, Variable] = {}

    def built(self, tree: ast.expr) -> Variable:
        match tree:
            case ast.Constant(int() | float() as number):
                return T.constant(float(number), dtype="float64")
            case ast.Name(name) if name not in FUNCTIONS:
                return self._variable(name)
            case ast.BinOp(ast.Name("e"), ast.Pow(), exponent) if "e" not in self.ranks:
                return T.exp(self.built(exponent))
            case ast.UnaryOp(sign, x) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self.built(x))
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self.built(a), self.built(b))
            case ast.Attribute(x, "T"):
                return self.built(x).T
            case ast.Subscript(x, position) if _whole_numbers(position) is not None:
                return self.built(x)[_whole_numbers(position)]
            case ast.Call(ast.Name(name), operands, keywords):
                if all(keyword.arg == "axis" for keyword in keywords):
                    settings = {"axis": ast.literal_eval(keywords[0].value)} if keywords else {}
                    return _function(name)(*map(self.built, operands), **settings)
        raise ValueError(
            f"cannot use {ast.unparse(tree):.60}: "
            "write numbers, names, operators and calls such as exp(x)"
        )

    def _variable(self, name: str) -> Variable:
        if name in self.variables:
            return self.variables[name]
        if name in _CONSTANTS and (name not in self.ranks or name == "pi"):
            made: Variable = T.constant(_CONSTANTS[name], name, dtype="float64")
        else:
            made = T.TensorType("float64", [False] * self.ranks.get(name, 0))(name)
        return self.variables.setdefault(name, made)


def _function(name: str) -> Callable[..., Any]:
    functions = FUNCTIONS | _FURTHER_FUNCTIONS
    if name not in functions:
        hint = f"for a product write {name}*(...)" if len(name) == 1 else None
        raise ValueError(
            f"there is no function {name}; {hint or 'there are ' + ', '.join(sorted(functions))}"
        )
    return functions[name]


def _whole_numbers(tree: ast.expr) -> int | tuple[int, ...] | None:
    """The index in x[0], x[-1] or A[0, 1]."""
    try:
        index = ast.literal_eval(tree)
    except (ValueError, TypeError):
        return None
    parts = index if isinstance(index, tuple) else [index]
    return index if all(isinstance(part, int) for part in parts) else None
