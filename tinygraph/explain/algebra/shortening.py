"""The shortest of several equal SymPy expressions. Nothing here knows of graphs.

SymPy already collects like terms and powers as it builds an expression. What is left is to take out
common factors. rearranging.py has the heavier tools.
"""

from collections import Counter
from functools import lru_cache

import sympy
from sympy import Add, Expr, Mul

MARGIN = 3  # characters by which a form from the heavier tools must win: h*(1 - h) beats h - h**2

remembered = lru_cache(maxsize=20_000)


@remembered
def parts_in(expression: Expr) -> int:
    """The number of symbols, numbers and operations, counting a part as often as it is written."""
    return 1 + sum(parts_in(part) for part in expression.args)


@remembered
def depth_of(expression: Expr) -> int:
    """How deeply its operations are nested."""
    return 1 + max(map(depth_of, expression.args), default=0)


@remembered
def weight(expression: Expr) -> int:
    """How hard SymPy may work on it as a function's argument.

    To learn whether it is real, SymPy splits it into a real and an imaginary part. That multiplies
    out each power, and writes the argument of each function several times.
    """
    inner = sum(map(weight, expression.args))
    if expression.is_Pow and expression.exp.is_Integer:
        is_single = not expression.base.args
        return inner if is_single else weight(expression.base) * max(2, abs(int(expression.exp)))
    return 3 * inner if expression.is_Function or expression.is_Pow else max(inner, 1)


@remembered
def symbols_in(expression: Expr) -> frozenset[Expr]:
    """As `free_symbols`, which SymPy works out anew each time."""
    if expression.is_Symbol:
        return frozenset([expression])
    return frozenset().union(*map(symbols_in, expression.args))


@remembered
def length(expression: Expr) -> int:
    """About how many characters it takes to write. A symbol's name ends in # and its length."""
    if expression.is_Symbol:
        return int(expression.name.rpartition("#")[2])
    if expression.is_Number:
        return min(len(str(abs(expression))), 8)
    if expression.is_Add:
        return sum(length(term) + 3 for term in expression.args) - 3
    if expression.is_Mul or expression.is_Pow:
        factors = [factor for factor in Mul.make_args(expression) if factor != -1]
        divides = [factor.is_Pow and factor.exp.is_Number and factor.exp < 0 for factor in factors]
        over_one = 2 if all(divides) else 0
        return over_one + sum(_length_as_factor(factor) + 1 for factor in factors) - 1
    name = type(expression).__name__.partition("#")[0]
    return len(name) + sum(length(argument) + 2 for argument in expression.args)


def _length_as_factor(factor: Expr) -> int:
    if not factor.is_Pow:
        return length(factor) + _brackets(factor.is_Add)
    base, exponent = factor.args
    size = abs(exponent) if exponent.is_Number else exponent
    if size == sympy.S.Half:
        return length(base) + 6
    written = length(base) + _brackets(base.is_Add or base.is_Mul or base.is_Pow)
    if size == 1:
        return written
    is_plain = size.is_Integer or size.is_Symbol or size.is_Function
    return written + 2 + length(size) + _brackets(not is_plain)


def _brackets(are_needed: bool) -> int:
    return 2 if are_needed else 0


@remembered
def gathered(expression: Expr) -> Expr:
    """With common factors taken out of its sums, wherever that makes it no longer."""
    if not expression.args:
        return expression
    rebuilt = expression.func(*[gathered(part) for part in expression.args])
    return _gathered_sum(rebuilt) if rebuilt.is_Add else rebuilt


def _powers(term: Expr) -> dict[tuple[Expr, Expr], Expr]:
    """The factors of a term with their exponents. exp(-2*x) counts as exp(x) to the power -2."""
    found: dict[tuple[Expr, Expr], Expr] = {}
    for factor in Mul.make_args(term):
        if not factor.is_Number:
            base, exponent = factor.as_base_exp()
            for summand in Add.make_args(exponent):
                number, rest = summand.as_coeff_Mul(rational=True)
                found[base, rest] = number
    return found


@remembered
def _gathered_sum(total: Expr) -> Expr:
    if not total.is_Add:
        return total
    powers = {term: _powers(term) for term in total.args}
    holders = Counter(factor for found in powers.values() for factor in found)
    recurring = [factor for factor, count in holders.items() if count > 1]
    recurring.sort(key=lambda factor: -(holders[factor] - 1) * length(factor[0] ** factor[1]))

    best = total
    for chosen in recurring[: 3 if len(powers) <= 5 else 1]:  # trying them all takes too long
        inside = [term for term in powers if chosen in powers[term]]
        rest = _gathered_sum(Add(*[term for term in powers if term not in inside]))
        for common in _common_factors([powers[term] for term in inside]):
            reduced = Add(*[term / common for term in inside])
            if parts_in(reduced) >= parts_in(total):
                continue
            candidate = common * _gathered_sum(reduced) + rest
            wins_a_tie = best is total and length(candidate) == length(best)
            if length(candidate) < length(best) or wins_a_tie:
                best = candidate
    return best


def _common_factors(terms: list[dict[tuple[Expr, Expr], Expr]]) -> list[Expr]:
    """What all terms have. a/d + b/d**2 is both (a + b/d)/d and (a*d + b)/d**2."""
    least, nearest_zero = sympy.S.One, sympy.S.One
    for base, rest in terms[0]:
        if all((base, rest) in term for term in terms):
            exponents = [term[base, rest] for term in terms]
            least *= base ** (rest * min(exponents))
            if min(exponents) * max(exponents) > 0:
                nearest_zero *= base ** (rest * min(exponents, key=abs))
    return [common for common in dict.fromkeys([nearest_zero, least]) if common != 1]


def content(expression: Expr) -> tuple[Expr, list[Expr]]:
    """A number and factors whose product it is. 2*x - 2*y, as SymPy has it, gives 2 and [x - y]."""
    number, factors = sympy.S.One, []
    for factor in Mul.make_args(expression):
        if factor.is_Number:
            number *= factor
        elif factor.is_Add:
            multiple, rest = factor.primitive()
            if length(rest) >= length(factor):
                multiple, rest = sympy.S.One, factor
            if all(term.could_extract_minus_sign() for term in rest.args):
                multiple, rest = -multiple, -rest
            number *= multiple
            factors.append(rest)
        else:
            factors.append(factor)
    # -(x - y) is y - x.
    for place, factor in enumerate(factors):
        if number < 0 and factor.is_Add:
            if any(term.could_extract_minus_sign() for term in factor.args):
                number, factors[place] = -number, -factor
    return number, factors
