"""Other forms of a SymPy expression: multiplied out, factored, or with sin² + cos² = 1 put to use.

Factoring can take minutes, so its work is counted before it starts, and what is too much is left
undone. No clock is asked: a formula prints the same on every machine. `sympy.simplify` is never
called, because nothing bounds its search.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import sympy
from sympy import Expr

from tinygraph.explain.algebra.shortening import gathered, length, parts_in, remembered

_LARGEST = 120  # parts of an expression that is rearranged
_MOST_TERMS = 60  # of a polynomial, once it is multiplied out
_HIGHEST = 24  # its degree
_MOST_UNKNOWNS = 8  # of a polynomial that is factored
_LARGEST_NUMBER = 10**6  # in it
_ALLOWANCE = 1500  # terms that may be factored for one derivation

# f(a)**2, in terms of its partner
_SQUARES = {
    sympy.sin: lambda a: 1 - sympy.cos(a) ** 2,
    sympy.cos: lambda a: 1 - sympy.sin(a) ** 2,
    sympy.sinh: lambda a: sympy.cosh(a) ** 2 - 1,
    sympy.cosh: lambda a: sympy.sinh(a) ** 2 + 1,
    sympy.tanh: lambda a: 1 - 1 / sympy.cosh(a) ** 2,
}
# A sine, its cosine and their quotient
_FAMILIES = [(sympy.sin, sympy.cos, sympy.tan), (sympy.sinh, sympy.cosh, sympy.tanh)]


class Extent(NamedTuple):
    """Bounds on an expression that is put over one denominator and multiplied out."""

    above: float  # terms of the numerator
    below: float  # terms of the denominator
    degree: float

    @property
    def is_small(self) -> bool:
        return max(self.above, self.below) <= _MOST_TERMS and self.degree <= _HIGHEST


_ENDLESS = Extent(math.inf, math.inf, math.inf)


@remembered
def extent(expression: Expr) -> Extent:
    """A function counts as one unknown, whatever is within it."""
    if not _is_arithmetic(expression):
        return Extent(1, 1, 0 if expression.is_Number else 1)
    parts = [extent(part) for part in expression.args]
    if not all(part.is_small for part in parts):
        return _ENDLESS
    if expression.is_Pow:
        base, power = parts[0], math.ceil(abs(expression.exp))
        if power > _HIGHEST:
            return _ENDLESS
        above = math.comb(int(base.above) + power - 1, power)
        below = math.comb(int(base.below) + power - 1, power)
        if expression.exp < 0:
            above, below = below, above
        return Extent(above, below, base.degree * power)
    below = math.prod(int(part.below) for part in parts)
    if expression.is_Mul:
        degree = sum(part.degree for part in parts)
        return Extent(math.prod(part.above for part in parts), below, degree)
    fractions = [part for part in parts if part.below > 1]
    degree = max(part.degree for part in parts) + sum(part.degree for part in fractions[1:])
    return Extent(sum(part.above * below / part.below for part in parts), below, degree)


def _is_arithmetic(expression: Expr) -> bool:
    is_plain_power = expression.is_Pow and expression.exp.is_Rational and expression.exp.q <= 4
    return bool(expression.is_Add or expression.is_Mul or is_plain_power)


class Rearranger:
    """Offers other forms, until it has used up its allowance of work."""

    def __init__(self) -> None:
        self.allowance: float = _ALLOWANCE
        self._factored: dict[Expr, Expr] = {}

    def forms(self, expression: Expr, thorough: bool, scalar: bool) -> list[Expr]:
        """Expressions equal to this one. Only a `scalar` gets them all."""
        if parts_in(expression) > (_LARGEST if thorough else _LARGEST // 3):
            return []
        expression = _with_powers_joined(expression)
        forms = [expression, _multiplied_out(expression)]  # p*(1 - t) + t*(p - 1) is p - t
        if thorough:
            forms.append(self.factored(expression))
        if thorough and scalar and self.allowance > 0:
            forms += [_over_one_denominator(expression), self._shortened_within(expression)]
            forms += [self.factored(form) for form in _by_pythagoras(expression)]
            forms += [other for form in forms for other in _with_fewer_sines(form)]
        return [other for form in dict.fromkeys(forms) for other in (gathered(form), form)]

    def factored(self, expression: Expr) -> Expr:
        """As a product of irreducible factors, if that is little work."""
        if expression not in self._factored:
            masked, originals = _masked(expression)
            size = extent(masked)
            if size.is_small and self.allowance > 0 and _is_easily_factored(masked):
                self.allowance -= size.above + size.below
                masked = sympy.factor(masked)
            self._factored[expression] = masked.xreplace(originals)
        return self._factored[expression]

    def _shortened_within(self, expression: Expr) -> Expr:
        """Each sum in its own shortest form, which one form for the whole may miss."""
        if not expression.args:
            return expression
        rebuilt = expression.func(*[self._shortened_within(part) for part in expression.args])
        if not rebuilt.is_Add:
            return rebuilt
        forms = [rebuilt, self.factored(rebuilt), _multiplied_out(rebuilt)]
        forms += map(_multiplied_out, _by_pythagoras(rebuilt))
        return min(map(gathered, forms), key=length)


def _masked(expression: Expr) -> tuple[Expr, dict[Expr, Expr]]:
    """With a symbol for each function, so that SymPy does not look into it; and the way back."""
    masks: dict[Expr, Expr] = {}

    def mask(part: Expr) -> Expr:
        if not part.args:
            return part
        if _is_arithmetic(part):
            return part.func(*map(mask, part.args))
        if part.func is sympy.exp:  # exp(-2*x) is a power of exp(x)
            power, rest = part.exp.as_coeff_Mul()
            if power.is_Integer and power != 1 and abs(power) <= 4:
                return mask(sympy.exp(rest)) ** power
        return masks.setdefault(part, sympy.Symbol(f"mask {len(masks)}"))

    return mask(expression), {symbol: part for part, symbol in masks.items()}


def _is_easily_factored(expression: Expr) -> bool:
    roots = {power.base for power in expression.atoms(sympy.Pow) if not power.exp.is_Integer}
    if len(expression.free_symbols) + len(roots) > _MOST_UNKNOWNS:
        return False
    numbers = expression.atoms(sympy.Number)
    return all(x.is_Rational and max(abs(x.p), x.q) <= _LARGEST_NUMBER for x in numbers)


@remembered
def _with_powers_joined(expression: Expr) -> Expr:
    """x*x**(a - 1) = x**a"""
    if not expression.args:
        return expression
    rebuilt = expression.func(*map(_with_powers_joined, expression.args))
    if not rebuilt.is_Mul:
        return rebuilt
    exponents: dict[Expr, Expr] = {}
    for factor in rebuilt.args:
        base, exponent = factor.args if factor.is_Pow else (factor, 1)
        exponents[base] = exponents.get(base, 0) + exponent
    return sympy.Mul(*[base**exponent for base, exponent in exponents.items()])


def _multiplied_out(expression: Expr) -> Expr:
    masked, originals = _masked(expression)
    above, below = sympy.fraction(masked)
    if extent(above).above > _MOST_TERMS:
        return expression
    return (sympy.expand_mul(above) / below).xreplace(originals)


def _over_one_denominator(expression: Expr) -> Expr:
    masked, originals = _masked(expression)
    return sympy.together(masked).xreplace(originals)


def _by_pythagoras(expression: Expr) -> Iterator[Expr]:
    """With 1 - cos² for each sin², then with 1 - sin² for each cos², and so on."""
    for function, square in _SQUARES.items():
        swaps = {}
        for power in expression.atoms(sympy.Pow):
            if power.base.func is function and power.exp.is_Integer and power.exp > 1:
                half, odd = divmod(power.exp, 2)
                swaps[power] = square(power.base.args[0]) ** half * power.base**odd
        if swaps:
            yield expression.xreplace(swaps)


def _with_fewer_sines(expression: Expr) -> Iterator[Expr]:
    """sin(a)/cos(a) = tan(a) and 2 sin(a) cos(a) = sin(2 a), and so for sinh and cosh."""
    for sine, cosine, tangent in _FAMILIES:
        quotients, doubled = {}, {}
        for product in expression.atoms(sympy.Mul):
            powers = product.as_powers_dict()
            for base, power in powers.items():
                if base.func is not sine:
                    continue
                (a,) = base.args
                rest = product / base**power
                if powers.get(cosine(a)) == -power:
                    quotients[product] = rest * cosine(a) ** power * tangent(a) ** power
                elif powers.get(cosine(a)) == power == 1:
                    doubled[product] = rest / cosine(a) * sine(2 * a) / 2
        yield from (expression.xreplace(swaps) for swaps in (quotients, doubled) if swaps)
