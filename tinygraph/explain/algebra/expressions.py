"""Elementwise graphs as SymPy expressions, and back.

Whatever is not elementwise, such as a product of matrices, is a symbol here. A symbol stands for a
tensor, so an expression is right only up to broadcasting: x/x becomes 1 even if x is a matrix.
shapes.py takes care of the shapes.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Rational

from tinygraph.explain.algebra import shortening
from tinygraph.explain.algebra.rearranging import Rearranger
from tinygraph.explain.algebra.shortening import symbols_in
from tinygraph.graph.interpret import interpret
from tinygraph.graph.leaves import constant
from tinygraph.graph.op import Op
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Constant, Variable
from tinygraph.ops import scalar
from tinygraph.ops.elemwise import broadcast_pattern
from tinygraph.ops.linalg import dot

_FUNCTIONS = {
    scalar.exp: sympy.exp,
    scalar.log: sympy.log,
    scalar.absolute: sympy.Abs,
    scalar.sin: sympy.sin,
    scalar.cos: sympy.cos,
    scalar.tan: sympy.tan,
    scalar.arcsin: sympy.asin,
    scalar.arccos: sympy.acos,
    scalar.arctan: sympy.atan,
    scalar.sinh: sympy.sinh,
    scalar.cosh: sympy.cosh,
    scalar.tanh: sympy.tanh,
}
_ARITHMETIC: dict[Op, Callable[..., Expr]] = {
    scalar.add: lambda a, b: a + b,
    scalar.sub: lambda a, b: a - b,
    scalar.mul: lambda a, b: a * b,
    scalar.div: lambda a, b: a / b,
    scalar.power: lambda a, b: a**b,
    scalar.neg: lambda x: -x,
    scalar.sqr: lambda x: x**2,
    scalar.inv: lambda x: 1 / x,
    scalar.sqrt: sympy.sqrt,
    scalar.exp2: lambda x: 2**x,
}
# The ops whose arguments SymPy examines, and the greatest weight of such an argument
_LOOKED_INTO = {*_FUNCTIONS, scalar.power, scalar.sqrt, scalar.exp2, scalar.sgn}
_HEAVIEST = 40
SMALL = 20  # parts of an expression that is always shortened
_ALLOWANCE = 3000  # parts beyond those, in all the expressions that one tidier shortens
# The numbers that gradient rules bring in
_FAMOUS = [sympy.pi, sympy.E, sympy.log(2), sympy.log(10), 2 / sympy.sqrt(sympy.pi)]
_FAMOUS_VALUES = {float(number): number for number in _FAMOUS}


class Algebra:
    """Translates both ways. Equal graphs that it builds are one node, so they are one symbol."""

    def __init__(self) -> None:
        self.nodes: dict[Expr, Variable] = {}  # what each symbol stands for
        self.expressions: dict[Variable, Expr] = {}  # for the nodes that were built here
        self.aliases: dict[Expr, Expr] = {}  # what has a name: sigmoid(a) is p
        self.lengths: dict[Variable, int] = {}  # about how long each is in print
        self.ops: dict[Any, Any] = {function: op for op, function in _FUNCTIONS.items()}
        self.functions: dict[Any, Any] = dict(_FUNCTIONS)
        self.rearranger = Rearranger()
        self.allowance = _ALLOWANCE
        self._shortest: dict[tuple[Expr, bool], Expr] = {}
        self._made: dict[Any, Variable] = {}
        self._graphs: dict[Expr, Variable] = {}
        self._sums: dict[Expr, Variable] = {}
        self._writable: dict[Expr, bool] = {}

    # From graphs to expressions

    def symbol(self, node: Variable, name: str = "~") -> Expr:
        """The symbol for a node. Symbols are sorted by `name`, and then by age."""
        if node not in self.expressions or not self.expressions[node].is_Symbol:
            width = min(self.lengths.setdefault(node, len(name)), 24)
            label = f"{name} {len(self.nodes):06}#{width}"
            self.expressions[node] = sympy.Symbol(label, real=True)
            self.nodes[self.expressions[node]] = node
        return self.expressions[node]

    def aliased(self, expression: Expr) -> Expr:
        """Its name, if it has one."""
        return self.aliases.get(expression, expression)

    def atom(self, graph: Variable) -> Expr:
        """The expression for a tidy graph."""
        found = self.expressions.get(graph)
        return self.aliased(self.symbol(graph) if found is None else found)

    def scaled(self, expression: Expr) -> tuple[Expr, Expr]:
        """A scalar, and the tensor that it multiplies."""
        number, factors = shortening.content(self.shortest(expression))
        scalars = [factor for factor in factors if self.pattern(factor) == ()]
        tensor = sympy.Mul(*[factor for factor in factors if factor not in scalars])
        return number * sympy.Mul(*scalars), self.aliased(tensor)

    def number(self, value: np.ndarray) -> Expr:
        """A fraction if a short one has this value, to the precision of its dtype."""
        if not np.isfinite(value):
            return self.symbol(self.constant(float(value)))
        if not is_float(value.dtype.name):
            return sympy.Integer(int(value))
        fraction = Fraction(float(value)).limit_denominator(1000)
        if abs(fraction) < 10**9 and value.dtype.type(float(fraction)) == value:
            return Rational(fraction)
        for famous_value, famous in _FAMOUS_VALUES.items():
            if value.dtype.type(famous_value) == value:
                return famous
        return sympy.Float(float(str(value)))

    def is_constant(self, expression: Expr) -> bool:
        """Whether it has only numbers. Infinity and NaN are symbols, which SymPy leaves alone."""
        return all(is_single_number(self.nodes[symbol]) for symbol in symbols_in(expression))

    def value(self, expression: Expr) -> np.ndarray:
        """The value of an expression that has only numbers."""
        return np.asarray(interpret([self.graph(expression)], {})[0], "float64")

    def applied(self, op: Op, arguments: list[Expr]) -> Expr | None:
        """An elementwise op on expressions. None if SymPy's answer cannot be written as a graph."""
        if op is scalar.power and arguments[1].is_Number and abs(arguments[1]) > 64:
            base = self.symbol(self.graph(arguments[0]))  # or SymPy works out 2**1000000 in full
            return base ** arguments[1]
        is_whole_power = op is scalar.power and arguments[1].is_Integer
        if op in _LOOKED_INTO and not is_whole_power:
            arguments = [self._light(argument) for argument in arguments]
        if op not in _ARITHMETIC and op not in self.functions:
            self.functions[op] = sympy.Function(f"{op}#{len(self.functions)}", real=True)
            self.ops[self.functions[op]] = op
        result = (_ARITHMETIC.get(op) or self.functions[op])(*arguments)
        if result.is_Mul and scalar.sgn in self.functions:
            result = self._without_signs(result)
        return result if self.is_writable(result) else None

    def _light(self, argument: Expr) -> Expr:
        """A heavy argument becomes a symbol, so that SymPy cannot lose itself in it."""
        if shortening.weight(argument) <= _HEAVIEST:
            return argument
        return self.symbol(self.graph(self.shortest(argument)))

    def _without_signs(self, product: Expr) -> Expr:
        """sgn(a)*abs(a) = a and sgn(a)/abs(a) = 1/a, and so for every odd power."""
        powers = product.as_powers_dict()
        for sign in product.args:
            if sign.func == self.functions[scalar.sgn]:
                a = sign.args[0]
                exponent = sympy.S(powers.get(sympy.Abs(a), 0))
                if exponent.is_odd:
                    return product / sign / sympy.Abs(a) ** exponent * a**exponent
        return product

    def is_writable(self, expression: Expr) -> bool:
        """Whether it has only what a graph can have: no complex number, and no unknown function."""
        if expression not in self._writable:
            if expression.args:
                is_known = expression.func in (sympy.Add, sympy.Mul, sympy.Pow, *self.ops)
            elif expression.is_Number:
                is_known = bool(expression.is_finite) and math.isfinite(float(expression))
            else:
                is_known = expression.is_Symbol or expression in (sympy.pi, sympy.E)
            self._writable[expression] = is_known and all(map(self.is_writable, expression.args))
        return self._writable[expression]

    def pattern(self, expression: Expr) -> tuple[bool, ...]:
        """Which axes are broadcastable, as in a variable's type."""
        patterns = {self.nodes[symbol].broadcastable for symbol in symbols_in(expression)}
        return broadcast_pattern([(), *patterns])

    def shortest(self, expression: Expr, thorough: bool = False) -> Expr:
        """With common factors taken out. If `thorough`, SymPy's heavier tools are tried too."""
        if (expression, thorough) not in self._shortest:
            beyond_small = max(shortening.parts_in(expression) - SMALL, 0)
            if beyond_small and self.is_tired:
                return expression
            self.allowance -= beyond_small
            self._shortest[expression, thorough] = self._shortened(expression, thorough)
        return self._shortest[expression, thorough]

    @property
    def is_tired(self) -> bool:
        """Whether it has done its share of work, and so leaves all but small expressions alone."""
        return self.allowance <= 0

    def _shortened(self, expression: Expr, thorough: bool) -> Expr:
        best = shortening.gathered(expression)
        if not self.is_writable(best):
            best = expression
        if not best.args:
            return best
        forms = self.rearranger.forms(expression, thorough, self.pattern(expression) == ())
        writable = [form for form in forms if self.is_writable(form)]
        if not writable:
            return best
        rival = min(writable, key=self._printed_length)
        gain = self._printed_length(best) - self._printed_length(rival)
        return rival if gain > shortening.MARGIN else best

    def _printed_length(self, expression: Expr) -> int:
        return self.lengths[self.graph(expression)]

    # From expressions to graphs

    def make(self, op: Op, *inputs: Variable, kind: TensorType | None = None) -> Variable:
        """The one node with this op and these inputs. `kind` is its type, if that is known."""
        if (op, inputs) not in self._made:
            node = op(*inputs) if kind is None else Variable(kind, op, inputs)
            self._made[op, inputs] = node
            self.lengths[node] = self._length(op, inputs)
        return self._made[op, inputs]

    def _length(self, op: Op, inputs: tuple[Variable, ...]) -> int:
        total = sum(self.lengths.get(x, 1) for x in inputs)
        sums = sum(x.op in (scalar.add, scalar.sub) for x in inputs)
        if op in (scalar.add, scalar.sub):
            return total + 3
        if op in (scalar.mul, scalar.neg):
            return total + 1 + 2 * sums
        if op is scalar.div:
            brackets_below = 2 if inputs[1].op is scalar.mul else 0
            return total + 1 + 2 * sums + brackets_below
        if op is scalar.power:
            return total + 2 + 2 * sum(x.op in _ARITHMETIC for x in inputs)
        settings = 8 * len(getattr(op, "settings", ()))
        return total + min(len(str(op)), 10) + 2 * len(inputs) + settings

    def constant(self, value: Any, name: str | None = None) -> Variable:
        """The one node with this number, or these few numbers."""
        data = np.asarray(value)
        key = data.dtype, data.shape, data.tobytes(), name
        if key not in self._made:
            self._made[key] = constant(data, name)
            self.lengths[self._made[key]] = len(name or str(value).removesuffix(".0"))
        return self._made[key]

    def graph(self, expression: Expr) -> Variable:
        """The expression as a person writes it: a number first, one fraction, no leading minus."""
        if expression not in self._graphs:
            is_negative, node = self._signed(expression)
            node = self._arithmetic(scalar.neg, node) if is_negative else node
            self._graphs[expression] = node
            self.expressions.setdefault(node, expression)
        return self._graphs[expression]

    def _arithmetic(self, op: Op, *operands: Variable) -> Variable:
        # For bools, + means "or", and whole numbers cannot be raised to a negative power.
        if op is not scalar.div and not any(is_float(x.dtype) for x in operands):
            operands = (self.make(scalar.CASTS["float64"], operands[0]), *operands[1:])
        return self.make(op, *operands)

    def _signed(self, expression: Expr) -> tuple[bool, Variable]:
        """Whether it starts with a minus sign, and the rest."""
        number, factors = shortening.content(expression)
        whole = self._product(abs(number), factors)
        if expression.is_Add and abs(number) != 1:  # x/2 + y/2 may be shorter than (x + y)/2
            plain = self._sum(expression)
            if self.lengths[plain] < self.lengths[whole]:
                return False, plain
        return bool(number < 0), whole

    def _product(self, number: Expr, factors: list[Expr]) -> Variable:
        above, below = [], []
        for factor in sorted(factors, key=self._place):
            if factor.is_Pow and factor.exp.is_Number and factor.exp < 0:
                below.append(self._factor(sympy.Pow(factor.base, -factor.exp, evaluate=False)))
            else:
                above.append(self._factor(factor))
        top, bottom = _as_written(number)
        if top != 1 or not above:
            above.insert(0, self.constant(top))
        if bottom != 1:
            below.insert(0, self.constant(bottom))

        def multiplied(nodes: list[Variable]) -> Variable:
            return reduce(lambda a, b: self._arithmetic(scalar.mul, a, b), nodes)

        if not below:
            return multiplied(above)
        return self._arithmetic(scalar.div, multiplied(above), multiplied(below))

    def _place(self, factor: Expr) -> tuple:
        """Numbers, then scalars, then tensors; 2*x*(x + 1)*sin(x), and dot(g, W)*h*(1 - h)."""
        base = factor.base if factor.is_Pow else factor
        if self.pattern(factor) == ():
            is_function = base.has(sympy.Function) or factor.is_Pow and not factor.exp.is_Number
            return (
                is_function or not factor.is_number,
                0,
                is_function,
                base.is_Add,
                factor.sort_key(),
            )
        is_product = base.is_Symbol and self.nodes[base].op == dot
        is_name = base.is_Symbol and self.nodes[base].op is None
        return True, 1, not is_product, not is_name, base.is_Add, factor.sort_key()

    def _place_in_sum(self, term: Expr) -> tuple:
        """dot(X, W) + b - Y"""
        has_product = any(self.nodes[symbol].op == dot for symbol in symbols_in(term))
        return (
            term.is_number,
            not has_product,
            term.could_extract_minus_sign(),
            -len(self.pattern(term)),
        )

    def _factor(self, factor: Expr) -> Variable:
        if factor in self.nodes:
            return self.nodes[factor]
        if factor is sympy.pi:
            return self.constant(np.pi, "pi")
        if factor is sympy.E:
            return self.make(scalar.exp, self.constant(1.0))
        if factor.is_Add:
            return self._sum(factor)
        if factor.is_Mul:
            return self.graph(factor)
        if not factor.is_Pow:
            return self.make(self.ops[factor.func], *map(self.graph, factor.args))
        base, exponent = factor.args
        if exponent == 1:
            return self.graph(base)
        if exponent == sympy.S.Half:
            return self.make(scalar.sqrt, self.graph(base))
        return self._arithmetic(scalar.power, self.graph(base), self.graph(exponent))

    def _sum(self, expression: Expr) -> Variable:
        if expression not in self._sums:
            self._sums[expression] = self._added_up(expression)
        return self._sums[expression]

    def _added_up(self, expression: Expr) -> Variable:
        ordered = expression.as_ordered_terms()
        if self.pattern(expression) != ():
            ordered.sort(key=self._place_in_sum)
        terms = [self._signed(term) for term in ordered]
        first = next((term for term in terms if not term[0]), terms[0])
        terms.remove(first)
        total = self._arithmetic(scalar.neg, first[1]) if first[0] else first[1]
        for is_negative, node in terms:
            total = self._arithmetic(scalar.sub if is_negative else scalar.add, total, node)
        return total


def _as_written(number: Expr) -> tuple[float, float]:
    """A numerator and a denominator. 3/2 stays a fraction, but 37/100 is written 0.37."""
    if number.is_Rational and max(number.p, number.q) < 10**15:
        is_decimal = 10**6 % number.q == 0
        if number.q <= 8 or not is_decimal or number.p == 1 and number.q % 10:
            return float(number.p), float(number.q)
    return float(f"{float(number):.15g}"), 1.0


def is_single_number(node: Variable) -> bool:
    """Whether it is a constant with one element and no name."""
    return isinstance(node, Constant) and node.name is None and all(node.broadcastable)
