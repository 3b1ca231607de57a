"""Formulas as students type them, such as "-2x^2 + ln(max(x, y))". The text is never run."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import tinygraph.tensor as T
from tinygraph.explain import vocabulary
from tinygraph.explain.composed import table
from tinygraph.explain.values import evaluate
from tinygraph.graph.calls import COMPOSED
from tinygraph.graph.traverse import leaves
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops.elemwise import TABLE, floating
from tinygraph.ops.scalar import fixed_number
from tinygraph.tensor import nlinalg

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv,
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
_OF_SQUARE_MATRIX = [name for name, record in table.TABLE.items() if record.of_square_matrix]
_OF_A_MATRIX = [*_OF_SQUARE_MATRIX, "tr"]
# These make sense only for a vector or a matrix, if they have one operand.
_OF_A_TENSOR = "sum mean prod var std norm max min argmax softmax logsoftmax diag len".split()
# Signs that come with a formula pasted from a page
_SIGNS = {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "²": "**2", "³": "**3"}
_NUMBER = r"(?<![\w.])(?>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"


def _either(reduction: Callable[..., Any], of_several: Callable[..., Any]) -> Callable[..., Any]:
    """max(x) is the largest element of x, and max(x, y) the larger of the two."""
    return lambda *operands, **axis: (of_several if operands[1:] else reduction)(*operands, **axis)


def _logarithm(x: Variable, base: Variable | None = None) -> Variable:
    return T.log(x) if base is None else T.log(x) / T.log(base)


def _inverse(x: Variable) -> Variable:
    """As in MATLAB and in NumPy's linalg. Theano's `inv` is 1 over each element, even of a matrix."""
    return nlinalg.matrix_inverse(x) if x.ndim == 2 else T.inv(x)


def _softmax(x: Variable) -> Variable:
    return vocabulary.softmax_of_vector(x) if x.ndim == 1 else T.nnet.softmax(x)


def _logsoftmax(x: Variable) -> Variable:
    return vocabulary.logsoftmax_of_vector(x) if x.ndim == 1 else T.nnet.logsoftmax(x)


_TENSOR_FUNCTIONS = "sqr sgn maximum minimum switch clip dot outer sum mean prod var argmax"
_NETWORK_FUNCTIONS = "relu elu binary_crossentropy categorical_crossentropy"
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: op for name, op in TABLE.items() if op.signature is floating or name == "abs"},
    **{name: getattr(T, name) for name in _TENSOR_FUNCTIONS.split()},
    **{name: getattr(T.nnet, name) for name in _NETWORK_FUNCTIONS.split()},
    "max": _either(T.max, T.largest),
    "min": _either(T.min, T.smallest),
    "log": _logarithm,
    "inv": _inverse,
    "softmax": _softmax,
    "logsoftmax": _logsoftmax,
}
# These are functions only where they are called, so they can also be the names of variables.
_FURTHER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"a{name}": TABLE[f"arc{name}"] for name in "sin cos tan sinh cosh tanh".split()},
    **{name: COMPOSED[name] for name in _OF_SQUARE_MATRIX},
    "diag": nlinalg.diag,
    "tr": nlinalg.trace,
    "ln": T.log,
    "len": lambda x: x.shape[0],
    "eye": lambda n: T.eye(T.cast(n, "int64"), dtype="float64"),
    "transpose": T.transpose,
    **{name: getattr(T, name) for name in ("ones_like", "zeros_like", "identity_like")},
    "step": vocabulary.step,
    "onehot": vocabulary.onehot,
    "sign": T.sgn,
    "std": T.std,
    "norm": lambda x, **axis: x.norm(2, **axis),
    "sec": lambda x: 1 / T.cos(x),
    "csc": lambda x: 1 / T.sin(x),
    "cot": lambda x: 1 / T.tan(x),
    "sech": lambda x: 1 / T.cosh(x),
    "csch": lambda x: 1 / T.sinh(x),
    "coth": lambda x: 1 / T.tanh(x),
    "pow": operator.pow,
}


def _in_python(text: str) -> str:
    for sign, spelling in _SIGNS.items():
        text = text.replace(sign, spelling)
    return re.sub(r"\blambda\b(?!\s*:)", "λ", text).strip()  # Python keeps the word for itself


def _tree(text: str, what: str, example: str) -> ast.expr:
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
    usage = "--at takes names with values, such as w=1,x=[2,3]"
    if not (isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name)) or tree.args:
        raise ValueError(usage)
    values = {}
    for keyword in tree.keywords:
        if keyword.arg is None:
            raise ValueError(usage)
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


def parse_formulas(text: str, ranks: Mapping[str, int | None]) -> list[Variable]:
    """The graphs of formulas between commas. `ranks` gives some variables their number of axes, or None.

    A name without one is a scalar, except in det, trace and their like, and beside @. There a
    capital is a matrix, and a small letter a vector. `e` is Euler's number unless it is in `ranks`.
    """
    trees = _trees(text, "the expression")
    known = {name: rank for name, rank in ranks.items() if rank is not None}
    guessed = _guessed_ranks(ast.Tuple(trees)) | known
    builder = _Builder({name: guessed.get(name, 0) for name in [*ranks, *guessed]})
    formulas = [builder.built(tree) for tree in trees]
    _refuse_matrix_powers(ast.Tuple(trees), builder)
    return formulas


def parse_labelled(text: str, names: Sequence[str]) -> list[str]:
    """The formulas in "dy = ..., dx = ...", in the order of `names`. Without labels, just the text."""
    before, *parts = re.split(r"(?:^|,)\s*d(\w+)\s*=(?!=)", _in_python(text))
    if not parts:
        return [text]
    labels, formulas = parts[::2], parts[1::2]
    if before or sorted(labels) != sorted(names):
        wanted = ", ".join(f"d{name} = ..." for name in names)
        raise ValueError(f"write the answer as {wanted}, or differentiate for other variables")
    return [formulas[labels.index(name)] for name in names]


def parse_answers(
    text: str, variables: Mapping[str, Variable], is_for_a_tensor: bool = False
) -> list[Variable]:
    """The graphs of formulas between commas, in these variables alone.

    For a tensor, "[a, b]" is one answer, which lists the elements.
    """
    builder = _Builder({name: x.ndim for name, x in variables.items()})
    builder.variables.update(variables)
    answers = [builder.built(tree) for tree in _trees(text, "the answer", is_for_a_tensor)]
    for name, x in builder.variables.items():
        if name not in variables and not isinstance(x, Constant):
            raise ValueError(f"the answer has {name}, but the variables are {', '.join(variables)}")
    return answers


def _trees(text: str, what: str, keeps_a_list: bool = False) -> list[ast.expr]:
    text = re.sub(rf"({_NUMBER})\s*(?=[^\W\d_]|\()", r"\1*", _in_python(text))  # 2x is 2*x
    text = re.sub(r"\)\s*(?=[^\W\d_]|\()", ")*", text)  # sin(x)cos(x) is sin(x)*cos(x)
    tree = _tree(text, what, "2x*sin(x)^2 + abs(x)")
    if keeps_a_list and isinstance(tree, ast.List):
        return [tree]
    return tree.elts if isinstance(tree, ast.Tuple | ast.List) and tree.elts else [tree]


def _guessed_ranks(tree: ast.expr) -> dict[str, int]:
    """The number of axes of those names that the formula uses as vectors or matrices."""

    def tensors_in(part: ast.expr) -> list[str]:
        match part:
            case ast.Name(name):
                return [name]
            case (
                ast.Attribute(x)
                | ast.UnaryOp(_, x)
                | ast.Call(ast.Name("inv" | "matrix_inverse"), [x])
            ):
                return tensors_in(x)
            case ast.BinOp(x, ast.Pow(), exponent) if _is_transpose_sign(exponent):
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
            case ast.Call(ast.Name("inv"), [operand]):
                ranks = {x: 2 for x in tensors_in(operand) if x[0].isupper()} | ranks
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
        self.parts: dict[str, Variable] = {}

    def built(self, tree: ast.expr) -> Variable:
        """A part that is written twice is one node, with two uses."""
        text = ast.dump(tree)
        if text not in self.parts:
            self.parts[text] = self._new(tree)
        return self.parts[text]

    def _new(self, tree: ast.expr) -> Variable:
        match tree:
            case ast.Constant(int() | float() as number):
                return T.constant(float(number), dtype="float64")
            case ast.Name(name) if name not in FUNCTIONS:
                return self._variable(name)
            case ast.BinOp(ast.Name("e"), ast.Pow(), exponent) if "e" not in self.ranks:
                return T.exp(self.built(exponent))
            case ast.BinOp(base, ast.Pow(), exponent):
                if _is_transpose_sign(exponent) and "T" not in self.ranks:
                    self._refuse_transpose_sign(base)
                return _power(self.built(base), self.built(exponent), ast.unparse(base))
            case ast.UnaryOp(sign, x) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self.built(x))
            case ast.BinOp(a, ast.MatMult(), b):
                return T.dot(self.built(a), self.built(b))
            case ast.BinOp(a, sign, b) | ast.Compare(a, [sign], [b]) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._beside(a, b), self._beside(b, a))
            case ast.List(elements) if elements:
                return T.stack([self.built(element) for element in elements])
            case ast.Attribute(x, "T"):
                return self._tensor(x, tree).T
            case ast.Subscript(x, position) if _whole_numbers(position) is not None:
                return self._tensor(x, tree)[_whole_numbers(position)]
            case ast.Call(ast.Name(name), operands, keywords):
                if all(keyword.arg in ("axis", "keepdims") for keyword in keywords):
                    settings = {str(word.arg): ast.literal_eval(word.value) for word in keywords}
                    if name in ("dot", "outer") or name in _OF_A_TENSOR and len(operands) == 1:
                        tensors = [self._tensor(operand, tree) for operand in operands]
                        return _function(name)(*tensors, **settings)
                    return _function(name)(*map(self.built, operands), **settings)
        raise ValueError(
            f"cannot use {ast.unparse(tree):.60}: "
            "write numbers, names, operators and calls such as exp(x)"
        )

    def _refuse_transpose_sign(self, base: ast.expr) -> None:
        """Only a number, as in (1 + r)^T, is plainly raised to a power T."""
        is_capital = isinstance(base, ast.Name) and base.id[0].isupper()
        if is_capital or self.built(base).ndim:
            transposed = ast.unparse(ast.Attribute(base, "T"))
            raise ValueError(
                f"^T would be a power: write {transposed:.60} for the transpose, "
                "or name T in --wrt or --at if it is a variable"
            )

    def _beside(self, operand: ast.expr, other: ast.expr) -> Variable:
        """One of two operands. In p - onehot(y) the rows are as long as p's, whatever the labels."""
        match operand:
            case ast.UnaryOp(ast.USub(), ast.Call(ast.Name("onehot")) as hot):
                return -self._beside(hot, other)
            case ast.Call(ast.Name("onehot"), [labels], []) if self.built(other).ndim == 2:
                return vocabulary.onehot(self.built(labels), self.built(other))
        return self.built(operand)

    def _tensor(self, operand: ast.expr, whole: ast.expr) -> Variable:
        """An operand that makes no sense as one number, such as that of `mean`."""
        x = self.built(operand)
        names = [leaf.name for leaf in leaves([x]) if leaf.name and not isinstance(leaf, Constant)]
        if x.ndim == 0 and names and all(leaf.ndim == 0 for leaf in leaves([x])):
            raise ValueError(
                f"{ast.unparse(whole):.60} is of a single number; say which of {', '.join(names)} "
                f"are vectors or matrices, as in --vectors {names[-1]}"
            )
        return x

    def _variable(self, name: str) -> Variable:
        if name in self.variables:
            return self.variables[name]
        if name in _CONSTANTS and (name not in self.ranks or name == "pi"):
            made: Variable = T.constant(_CONSTANTS[name], name, dtype="float64")
        else:
            made = T.TensorType("float64", [False] * self.ranks.get(name, 0))(name)
        return self.variables.setdefault(name, made)


def _power(base: Variable, exponent: Variable, written: str) -> Variable:
    if base.ndim == 2 and fixed_number(exponent) == -1:
        raise ValueError(
            f"^-1 of a matrix has two meanings: write inv({written:.40}) for its inverse, "
            f"or 1/({written:.40}) for 1 over each element"
        )
    return base**exponent


def _is_transpose_sign(exponent: ast.expr) -> bool:
    """As in A^T and A^-T."""
    return ast.unparse(exponent) in ("T", "-T")


def _refuse_matrix_powers(tree: ast.expr, builder: _Builder) -> None:
    """In sum(A^2) the elements are squared. But in trace(A^2) or A^2 @ x, a textbook means A @ A."""
    operands: list[ast.expr] = []
    for part in ast.walk(tree):
        match part:
            case ast.BinOp(a, ast.MatMult(), b):
                operands += [a, b]
            case ast.Call(ast.Name(name), given) if name in [*_OF_A_MATRIX, "inv", "dot"]:
                operands += given
    while operands:
        match operands.pop():
            case ast.BinOp(base, ast.Pow(), exponent) if _is_matrix_power(base, exponent, builder):
                matrix = ast.unparse(base)
                product = ast.unparse(ast.BinOp(base, ast.MatMult(), base))
                raise ValueError(
                    f"a power of a matrix has two meanings here: write a product such as "
                    f"{product:.60}, or pow({matrix:.40}, {ast.unparse(exponent):.20}) "
                    "for the power of each element"
                )
            case ast.BinOp(a, _, b):
                operands += [a, b]
            case ast.UnaryOp(_, x) | ast.Attribute(x) | ast.Call(ast.Name("transpose"), [x]):
                operands.append(x)


def _is_matrix_power(base: ast.expr, exponent: ast.expr, builder: _Builder) -> bool:
    """Whether the base is a matrix. That of tanh(A)^2 is plainly taken element by element."""
    match base:
        case ast.Call(ast.Name(name)) if name not in [*_OF_A_MATRIX, "inv", "dot", "transpose"]:
            return False
    return builder.built(base).ndim == 2 and builder.built(exponent).ndim == 0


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
