"""The scalar table: every elementwise op, with its dtype rule, value, derivative, C and LaTeX.

A row has the op's name, its dtype rule (see elemwise.py), its NumPy function and its derivative.
The derivative takes the gradient `g` of the result `y`, and the operands, and gives a gradient for
each operand. It is None where the function is flat.

In `c` and `latex`, {0} and {1} stand for the operands, and a literal brace is doubled. Both may be
left out: the op then runs on NumPy, or is typeset by its name.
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
    Signature,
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


def real_function(
    name: str,
    numpy: Callable,
    gradient: Callable[[Variable, Variable, Variable], Variable],
    c: str | None = None,
    latex: str | None = None,
) -> Elemwise:
    """Add an op of one operand with a float result. `gradient(g, y, x)` is the one for `x`."""
    return row(name, floating, numpy, lambda g, y, x: [gradient(g, y, x)], c=c, latex=latex)


def comparison(name: str, numpy: Callable, c_sign: str, latex_sign: str) -> Elemwise:
    """Add an op that compares two operands."""
    c, latex = "{0} " + c_sign + " {1}", "{0} " + latex_sign + " {1}"
    return row(name, comparing, numpy, None, c=c, latex=latex, arity=2, integers_in_c=True)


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
    base = a
    if not fixed_number(b):  # b may be 0
        # a ** 0 is flat, but at a = 0 the formula gives 0 * inf. Any other base gives 0 there.
        nonzero = switch(eq(a, 0), number(1, a), a)
        base = switch(eq(b, 0), nonzero, a)
    for_base = g * b * base ** (b - 1)
    for_exponent = switch(eq(a, 0), 0, g * log(a) * y)
    return [for_base, for_exponent]


# fmt: off

# Arithmetic
add = row("add", promoted, np.add, lambda g, y, a, b: [g, g],
          c="{0} + {1}", latex="{0} + {1}", arity=2, integers_in_c=True)
sub = row("sub", signed, np.subtract, lambda g, y, a, b: [g, -g],
          c="{0} - {1}", latex="{0} - {1}", arity=2, integers_in_c=True)
mul = row("mul", promoted, np.multiply, lambda g, y, a, b: [g * b, g * a],
          c="{0} * {1}", latex=r"{0} \cdot {1}", arity=2, integers_in_c=True)
div = row("true_div", floating, np.divide, lambda g, y, a, b: [g / b, -(g * y) / b],
          c="{0} / {1}", latex=r"\frac{{{0}}}{{{1}}}", arity=2)
power = row("pow", numeric, np.power, _slopes_of_power,
            c="pow({0}, {1})", latex="{0}^{{{1}}}", arity=2)
floor_div = row("int_div", numeric, np.floor_divide, None,
                latex=r"\lfloor {0} / {1} \rfloor", arity=2)
mod = row("mod", numeric, np.mod, lambda g, y, a, b: [g, -g * (a // b)],
          latex=r"{0} \bmod {1}", arity=2)
neg = row("neg", signed, np.negative, lambda g, y, x: [-g],
          c="-{0}", latex="-{0}", integers_in_c=True)
absolute = row("abs", promoted, np.absolute, lambda g, y, x: [g * sgn(x)],
               c="fabs({0})", latex=r"\lvert {0} \rvert")
sqr = row("sqr", numeric, np.square, lambda g, y, x: [g * 2 * x],
          c="{0} * {0}", latex="{0}^2", integers_in_c=True)
inv = real_function("inv", np.reciprocal, lambda g, y, x: -g / (x * x),
                    c="1 / {0}", latex=r"\frac{{1}}{{{0}}}")
sqrt = real_function("sqrt", np.sqrt, lambda g, y, x: g / (2 * y),
                     c="sqrt({0})", latex=r"\sqrt{{{0}}}")

# Exponentials and logarithms
exp = real_function("exp", np.exp, lambda g, y, x: g * y, c="exp({0})", latex="e^{{{0}}}")
exp2 = real_function("exp2", np.exp2, lambda g, y, x: g * y * number(math.log(2), y),
                     c="exp2({0})", latex="2^{{{0}}}")
expm1 = real_function("expm1", np.expm1, lambda g, y, x: g * exp(x), c="expm1({0})")
log: Elemwise = real_function("log", np.log, lambda g, y, x: g / x,
                              c="log({0})", latex=r"\log({0})")
log2 = real_function("log2", np.log2, lambda g, y, x: g / (x * number(math.log(2), y)),
                     c="log2({0})", latex=r"\log_2({0})")
log10 = real_function("log10", np.log10, lambda g, y, x: g / (x * np.log(10)),
                      c="log10({0})", latex=r"\log_{{10}}({0})")  # a float64 slope, as in Theano
log1p = real_function("log1p", np.log1p, lambda g, y, x: g / (1 + x), c="log1p({0})")
sigmoid = real_function("sigmoid", kernels.sigmoid, lambda g, y, x: g * y * (1 - y),
                        c="1 / (1 + exp(-{0}))", latex=r"\sigma({0})")
softplus = real_function("softplus", kernels.softplus, lambda g, y, x: g * sigmoid(x),
                         c="({0} > 0 ? {0} : 0) + log1p(exp(-fabs({0})))")
erf = real_function("erf", kernels.special("erf"),
                    lambda g, y, x: g * number(2 / math.sqrt(math.pi), y) * exp(-(x * x)),
                    c="erf({0})")
erfc = real_function("erfc", kernels.special("erfc"),
                     lambda g, y, x: -g * number(2 / math.sqrt(math.pi), y) * exp(-(x * x)),
                     c="erfc({0})")

# Trigonometry
sin = real_function("sin", np.sin, lambda g, y, x: g * cos(x), c="sin({0})", latex=r"\sin({0})")
cos: Elemwise = real_function("cos", np.cos, lambda g, y, x: -g * sin(x),
                              c="cos({0})", latex=r"\cos({0})")
tan = real_function("tan", np.tan, lambda g, y, x: g / sqr(cos(x)),
                    c="tan({0})", latex=r"\tan({0})")
arcsin = real_function("arcsin", np.arcsin, lambda g, y, x: g / sqrt(1 - sqr(x)),
                       c="asin({0})", latex=r"\arcsin({0})")
arccos = real_function("arccos", np.arccos, lambda g, y, x: -g / sqrt(1 - sqr(x)),
                       c="acos({0})", latex=r"\arccos({0})")
arctan = real_function("arctan", np.arctan, lambda g, y, x: g / (1 + sqr(x)),
                       c="atan({0})", latex=r"\arctan({0})")
arctan2 = row("arctan2", floating, np.arctan2,
              lambda g, y, a, b: [g * b / (sqr(a) + sqr(b)), -g * a / (sqr(a) + sqr(b))],
              c="atan2({0}, {1})", arity=2)
sinh = real_function("sinh", np.sinh, lambda g, y, x: g * cosh(x),
                     c="sinh({0})", latex=r"\sinh({0})")
cosh: Elemwise = real_function("cosh", np.cosh, lambda g, y, x: g * sinh(x),
                               c="cosh({0})", latex=r"\cosh({0})")
tanh = real_function("tanh", np.tanh, lambda g, y, x: g * (1 - sqr(y)),
                     c="tanh({0})", latex=r"\tanh({0})")
arcsinh = real_function("arcsinh", np.arcsinh, lambda g, y, x: g / sqrt(sqr(x) + 1), c="asinh({0})")
arccosh = real_function("arccosh", np.arccosh, lambda g, y, x: g / sqrt(sqr(x) - 1), c="acosh({0})")
arctanh = real_function("arctanh", np.arctanh, lambda g, y, x: g / (1 - sqr(x)), c="atanh({0})")

# Choices. A tie goes to the first operand, and a NaN in either operand comes through.
maximum = row("maximum", promoted, kernels.maximum,
              lambda g, y, a, b: [g * eq(y, a), g * neq(y, a)],
              c="{0} >= {1} || {0} != {0} ? {0} : {1}", latex=r"\max({0}, {1})", arity=2,
              integers_in_c=True)
minimum = row("minimum", promoted, kernels.minimum,
              lambda g, y, a, b: [g * eq(y, a), g * neq(y, a)],
              c="{0} <= {1} || {0} != {0} ? {0} : {1}", latex=r"\min({0}, {1})", arity=2,
              integers_in_c=True)
switch: Elemwise = row("switch", selecting, kernels.switch,
                       lambda g, y, c, a, b: [None, switch(c, g, 0), switch(c, 0, g)],
                       c="{0} ? {1} : {2}", arity=3, integers_in_c=True)

# Step functions
sgn: Elemwise = row("sgn", signed, np.sign, None,
                    c="{0} > 0 ? 1 : {0} < 0 ? -1 : {0}", integers_in_c=True)
floor = row("floor", floating, np.floor, None, c="floor({0})", latex=r"\lfloor {0} \rfloor")
ceil = row("ceil", floating, np.ceil, None, c="ceil({0})", latex=r"\lceil {0} \rceil")
trunc = row("trunc", floating, np.trunc, None, c="trunc({0})")
round_half_to_even = row("round_half_to_even", floating, np.rint, None, c="rint({0})")
round_half_away_from_zero = row("round_half_away_from_zero", floating, kernels.round_away, None,
                                c="round({0})")

# Comparisons and logic
lt = comparison("lt", np.less, "<", "<")
le = comparison("le", np.less_equal, "<=", r"\le")
gt = comparison("gt", np.greater, ">", ">")
ge = comparison("ge", np.greater_equal, ">=", r"\ge")
eq: Elemwise = comparison("eq", np.equal, "==", "=")
neq: Elemwise = comparison("neq", np.not_equal, "!=", r"\ne")
isnan = row("isnan", comparing, np.isnan, None, c="{0} != {0}")
isinf = row("isinf", comparing, np.isinf, None, c="{0} == {0} && {0} - {0} != 0")
and_ = row("and", integral, np.bitwise_and, None,
           c="{0} & {1}", latex=r"{0} \land {1}", arity=2, integers_in_c=True)
or_ = row("or", integral, np.bitwise_or, None,
          c="{0} | {1}", latex=r"{0} \lor {1}", arity=2, integers_in_c=True)
xor = row("xor", integral, np.bitwise_xor, None,
          c="{0} ^ {1}", latex=r"{0} \oplus {1}", arity=2, integers_in_c=True)
invert = row("invert", integral, np.invert, None, latex=r"\lnot {0}")

# fmt: on


def _conversion(dtype: str) -> Elemwise:
    # The signature converts the operand, so all that is left is to copy it. The gradient is not
    # converted back.
    def signature(operand: str) -> Signature:
        return [dtype], dtype

    spellings = {"c": "{0}", "latex": "{0}"}
    return row(dtype, signature, kernels.copy, lambda g, y, x: [g], **spellings, integers_in_c=True)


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
