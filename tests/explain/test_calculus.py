"""Scalar results equal SymPy's, and are about as short."""

import random

import pytest
import sympy
from printed import random_formula, read

import tinygraph.tensor as T
from tinygraph import explain

EXERCISES = {
    "x*log(x) - x": "log(x)",
    "sqrt(x**2 + 1)": "x/sqrt(x**2 + 1)",
    "x**2*exp(x)": "x*(x + 2)*exp(x)",
    "x**x": "x**x*(log(x) + 1)",
    "(x - 1)/(x + 1)": "2/(x + 1)**2",
    "log(x)/x": "(1 - log(x))/x**2",
    "sin(x)**2 + cos(x)**2": "0",
    "log(cos(x))": "-tan(x)",
    "log(x + sqrt(x**2 + 1))": "1/sqrt(x**2 + 1)",
    "x**3/6 - x/2": "(x**2 - 1)/2",
    "x**1.5": "3*sqrt(x)/2",
    "arctan(1/x)": "-1/(x**2 + 1)",
    "x*arcsin(x) + sqrt(1 - x**2)": "arcsin(x)",
    "exp(-x**2/2)": "-x*exp(-x**2/2)",
    "tanh(x)": "1 - tanh(x)**2",
    "log(abs(x))": "1/x",
    "abs(x - 1)**2": "2*x - 2",
    "2**x": "2**x*log(2)",
    "sin(x)/(1 + cos(x))": "1/(cos(x) + 1)",
    "exp(x)*sin(x)": "exp(x)*(sin(x) + cos(x))",
    "(x**2 + 1)**100": "200*x*(x**2 + 1)**99",
    "0.37*x**2": "0.74*x",
}


def result(text, mode="backward"):
    x, y = T.dscalars("x", "y")
    worked = explain.derivation(read(text, {"x": x, "y": y}), x, mode=mode)
    return [line.strip().split(" = ") for line in str(worked).split("Result\n")[1].splitlines()]


def compare_with_sympy(text):
    """Checks the value. Returns our length, and that of the shorter of diff and simplify."""
    x, y = sympy.symbols("x y", real=True)
    words = {"x": x, "y": y, "arctan": sympy.atan, "arcsin": sympy.asin}
    words |= {
        "sigmoid": lambda a: 1 / (1 + sympy.exp(-a)),
        "softplus": lambda a: sympy.log(1 + sympy.exp(a)),
    }
    cost = sympy.sympify(text, words, rational=True)
    slope, lines = cost.diff(x), result(text)
    for name, formula in lines:
        words[name] = sympy.sympify(formula, words, rational=True)
    for point in [{x: "3/10", y: "7/4"}, {x: "29/7", y: "5/2"}, {x: "-6/5", y: "1/3"}]:
        point = {name: sympy.Float(sympy.Rational(value), 50) for name, value in point.items()}
        want, parts = slope.xreplace(point), sympy.preorder_traversal(cost)
        if all(part.xreplace(point).is_real for part in parts) and want.is_real:
            assert abs(words["dx"].xreplace(point) - want) <= 1e-25 * (1 + abs(want))
    ours = sum(len(formula.replace("arc", "a")) for _, formula in lines)
    return ours, min(len(str(slope)), len(str(sympy.simplify(slope))))


@pytest.mark.parametrize("text", EXERCISES)
def test_an_exercise_has_the_answer_in_the_back_of_the_book(text):
    assert result(text) == [["dx", EXERCISES[text]]]
    ours, theirs = compare_with_sympy(text) if "100" not in text else (0, 0)
    assert ours <= theirs + 3


@pytest.mark.parametrize("seed", range(30))
def test_a_random_formula(seed):
    ours, theirs = compare_with_sympy(random_formula(random.Random(seed), 2 + seed % 2))
    assert ours <= 1.15 * theirs + 3
