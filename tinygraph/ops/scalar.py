"""The scalar table: every elementwise op, with its dtype rule, value, derivative, C and LaTeX.

In a derivative, `g` is the incoming gradient and `y` is the result.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.types import DTYPES, TensorType, is_float
from tinygraph.graph.variable import Constant, TensorLike, Variable
from tinygraph.ops import kernels
from tinygraph.ops.elemwise import (
    TABLE,
    Elemwise,
    comparing,
    floating,
    integral,
    numeric,
    promoted,
    selecting,
    signed,
)


def row(name: str, *columns: Any, **more: Any) -> Elemwise:
    """Add an op to the table. The columns are the fields of `Elemwise`."""
    TABLE[name] = Elemwise(name, *columns, **more)
    return TABLE[name]


def function(
    name: str,
    numpy: Callable,
    c: str | None,
    latex: str | None,
    slope: Callable[[Variable, Variable, Variable], Variable],
) -> Elemwise:
    """A real function of one variable."""
    return row(name, floating, numpy, lambda g, y, x: [slope(g, y, x)], c, latex)


def comparison(name: str, numpy: Callable, c: str, latex: str) -> Elemwise:
    """An op that compares two operands."""
    return row(
        name,
        comparing,
        numpy,
        None,
        f"{{0}} {c} {{1}}",
        f"{{0}} {latex} {{1}}",
        arity=2,
        integers_in_c=True,
    )


def number(value: float, like: Variable) -> Variable:
    """A constant of the dtype of `like`."""
    return constant(value, dtype=like.dtype)


def fixed_number(x: Variable, depth: int = 4) -> float | None:
    """The value of x, if it is one constant or a short formula of such, as `3 - 1` is."""
    if isinstance(x, Constant):
        return x.data.item() if all(x.broadcastable) else None
    if not depth or not isinstance(x.op, Elemwise):
        return None
    numbers = [fixed_number(operand, depth - 1) for operand in x.inputs]
    if None in numbers:
        return None
    values = [np.array(value, operand.dtype) for value, operand in zip(numbers, x.inputs)]
    with np.errstate(all="ignore"):
        return x.op.perform(np, *values).item()


def _slopes_of_power(g: Variable, y: Variable, a: Variable, b: Variable) -> list[Variable]:
    # a ** 0 is flat, but at a = 0 the formula gives 0 * inf. Any other base gives 0 there.
    base = a if fixed_number(b) else switch(eq(b, 0), switch(eq(a, 0), number(1, a), a), a)
    return [g * b * base ** (b - 1), switch(eq(a, 0), 0, g * log(a) * y)]


# Arithmetic
add = row("add", promoted, np.add, lambda g, y, a, b: [g, g], "{0} + {1}", "{0} + {1}", 2, True)
sub = row("sub", signed, np.subtract, lambda g, y, a, b: [g, -g], "{0} - {1}", "{0} - {1}", 2, True)
mul = row(
    "mul",
    promoted,
    np.multiply,
    lambda g, y, a, b: [g * b, g * a],
    "{0} * {1}",
    r"{0} \cdot {1}",
    2,
    True,
)
div = row(
    "true_div",
    floating,
    np.divide,
    lambda g, y, a, b: [g / b, -(g * y) / b],
    "{0} / {1}",
    r"\frac{{{0}}}{{{1}}}",
    2,
)
power = row(
    "pow",
    numeric,
    np.power,
    _slopes_of_power,
    "pow({0}, {1})",
    "{0}^{{{1}}}",
    2,
)
floor_div = row("int_div", numeric, np.floor_divide, None, None, r"\lfloor {0} / {1} \rfloor", 2)
mod = row("mod", numeric, np.mod, lambda g, y, a, b: [g, -g * (a // b)], None, r"{0} \bmod {1}", 2)
neg = row("neg", signed, np.negative, lambda g, y, x: [-g], "-{0}", "-{0}", 1, True)
absolute = row(
    "abs", promoted, np.absolute, lambda g, y, x: [g * sgn(x)], "fabs({0})", r"\lvert {0} \rvert"
)
sqr = row("sqr", numeric, np.square, lambda g, y, x: [g * 2 * x], "{0} * {0}", "{0}^2", 1, True)
inv = function("inv", np.reciprocal, "1 / {0}", r"\frac{{1}}{{{0}}}", lambda g, y, x: -g / (x * x))
sqrt = function("sqrt", np.sqrt, "sqrt({0})", r"\sqrt{{{0}}}", lambda g, y, x: g / (2 * y))

# Exponentials and logarithms
exp = function("exp", np.exp, "exp({0})", "e^{{{0}}}", lambda g, y, x: g * y)
exp2 = function(
    "exp2", np.exp2, "exp2({0})", "2^{{{0}}}", lambda g, y, x: g * y * number(math.log(2), y)
)
expm1 = function("expm1", np.expm1, "expm1({0})", None, lambda g, y, x: g * exp(x))
log: Elemwise = function("log", np.log, "log({0})", r"\log({0})", lambda g, y, x: g / x)
log2 = function(
    "log2", np.log2, "log2({0})", r"\log_2({0})", lambda g, y, x: g / (x * number(math.log(2), y))
)
log10 = function(
    "log10", np.log10, "log10({0})", r"\log_{{10}}({0})", lambda g, y, x: g / (x * np.log(10))
)  # always float64, as in Theano
log1p = function("log1p", np.log1p, "log1p({0})", None, lambda g, y, x: g / (1 + x))
sigmoid = function(
    "sigmoid",
    kernels.sigmoid,
    "1 / (1 + exp(-{0}))",
    r"\sigma({0})",
    lambda g, y, x: g * y * (1 - y),
)
softplus = function(
    "softplus",
    kernels.softplus,
    "({0} > 0 ? {0} : 0) + log1p(exp(-fabs({0})))",
    None,
    lambda g, y, x: g * sigmoid(x),
)
erf = function(
    "erf",
    kernels.special("erf"),
    "erf({0})",
    None,
    lambda g, y, x: g * number(2 / math.sqrt(math.pi), y) * exp(-(x * x)),
)
erfc = function(
    "erfc",
    kernels.special("erfc"),
    "erfc({0})",
    None,
    lambda g, y, x: -g * number(2 / math.sqrt(math.pi), y) * exp(-(x * x)),
)

# Trigonometry
sin = function("sin", np.sin, "sin({0})", r"\sin({0})", lambda g, y, x: g * cos(x))
cos: Elemwise = function("cos", np.cos, "cos({0})", r"\cos({0})", lambda g, y, x: -g * sin(x))
tan = function("tan", np.tan, "tan({0})", r"\tan({0})", lambda g, y, x: g / sqr(cos(x)))
arcsin = function(
    "arcsin", np.arcsin, "asin({0})", r"\arcsin({0})", lambda g, y, x: g / sqrt(1 - sqr(x))
)
arccos = function(
    "arccos", np.arccos, "acos({0})", r"\arccos({0})", lambda g, y, x: -g / sqrt(1 - sqr(x))
)
arctan = function(
    "arctan", np.arctan, "atan({0})", r"\arctan({0})", lambda g, y, x: g / (1 + sqr(x))
)
arctan2 = row(
    "arctan2",
    floating,
    np.arctan2,
    lambda g, y, a, b: [g * b / (sqr(a) + sqr(b)), -g * a / (sqr(a) + sqr(b))],
    "atan2({0}, {1})",
    None,
    2,
)
sinh = function("sinh", np.sinh, "sinh({0})", r"\sinh({0})", lambda g, y, x: g * cosh(x))
cosh: Elemwise = function("cosh", np.cosh, "cosh({0})", r"\cosh({0})", lambda g, y, x: g * sinh(x))
tanh = function("tanh", np.tanh, "tanh({0})", r"\tanh({0})", lambda g, y, x: g * (1 - sqr(y)))
arcsinh = function("arcsinh", np.arcsinh, "asinh({0})", None, lambda g, y, x: g / sqrt(sqr(x) + 1))
arccosh = function("arccosh", np.arccosh, "acosh({0})", None, lambda g, y, x: g / sqrt(sqr(x) - 1))
arctanh = function("arctanh", np.arctanh, "atanh({0})", None, lambda g, y, x: g / (1 - sqr(x)))

# Choices. A tie goes to the first operand, and a NaN in either operand comes through.
maximum = row(
    "maximum",
    promoted,
    kernels.maximum,
    lambda g, y, a, b: [g * eq(y, a), g * neq(y, a)],
    "{0} >= {1} || {0} != {0} ? {0} : {1}",
    r"\max({0}, {1})",
    2,
    True,
)
minimum = row(
    "minimum",
    promoted,
    kernels.minimum,
    lambda g, y, a, b: [g * eq(y, a), g * neq(y, a)],
    "{0} <= {1} || {0} != {0} ? {0} : {1}",
    r"\min({0}, {1})",
    2,
    True,
)
switch: Elemwise = row(
    "switch",
    selecting,
    kernels.switch,
    lambda g, y, c, a, b: [None, switch(c, g, 0), switch(c, 0, g)],
    "{0} ? {1} : {2}",
    None,
    3,
    True,
)

# Step functions
sgn: Elemwise = row("sgn", signed, np.sign, None, "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}", None, 1, True)
floor = row("floor", floating, np.floor, None, "floor({0})", r"\lfloor {0} \rfloor")
ceil = row("ceil", floating, np.ceil, None, "ceil({0})", r"\lceil {0} \rceil")
trunc = row("trunc", floating, np.trunc, None, "trunc({0})")
round_half_to_even = row("round_half_to_even", floating, np.rint, None, "rint({0})")
round_half_away_from_zero = row(
    "round_half_away_from_zero", floating, kernels.round_away, None, "round({0})"
)

# Comparisons and logic
lt = comparison("lt", np.less, "<", "<")
le = comparison("le", np.less_equal, "<=", r"\le")
gt = comparison("gt", np.greater, ">", ">")
ge = comparison("ge", np.greater_equal, ">=", r"\ge")
eq: Elemwise = comparison("eq", np.equal, "==", "=")
neq: Elemwise = comparison("neq", np.not_equal, "!=", r"\ne")
isnan = row("isnan", comparing, np.isnan, None, "{0} != {0}")
isinf = row("isinf", comparing, np.isinf, None, "{0} == {0} && {0} - {0} != 0")
and_ = row("and", integral, np.bitwise_and, None, "{0} & {1}", r"{0} \land {1}", 2, True)
or_ = row("or", integral, np.bitwise_or, None, "{0} | {1}", r"{0} \lor {1}", 2, True)
xor = row("xor", integral, np.bitwise_xor, None, "{0} ^ {1}", r"{0} \oplus {1}", 2, True)
invert = row("invert", integral, np.invert, None, None, r"\lnot {0}")


def _conversion(dtype: str) -> Elemwise:
    # The signature converts the operand, so all that is left is to copy it. The gradient is not
    # converted back.
    return row(
        dtype, lambda _: ([dtype], dtype), kernels.copy, lambda g, y, x: [g], "{0}", "{0}", 1, True
    )


CASTS = {dtype: _conversion(dtype) for dtype in DTYPES}


def is_cast(op: Any) -> bool:
    """Whether `op` converts to a dtype."""
    return isinstance(op, Elemwise) and CASTS.get(op.name) is op


def cast(x: TensorLike, dtype: Any) -> Variable:
    """`x` converted to `dtype`, which may be "floatX"."""
    x, dtype = as_variable(x), TensorType(dtype, ()).dtype
    return x if x.dtype == dtype else CASTS[dtype](x)


def true_div(a: TensorLike, b: TensorLike) -> Variable:
    """a / b. The quotient of two integers is floatX."""
    a, b = as_variable(a), as_variable(b)
    if is_float(a.dtype) or is_float(b.dtype):
        return div(a, b)
    return div(cast(a, config.floatX), cast(b, config.floatX))
