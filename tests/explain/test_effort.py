"""Tidying does a bounded amount of work. It is counted in calls, so no clock decides a test."""

import random
import sys
from contextlib import contextmanager

import pytest
from numpy.testing import assert_allclose
from printed import computed

import tinygraph.tensor as T
from tinygraph import explain
from tinygraph.explain.parsing import parse_formulas
from tinygraph.graph.traverse import leaves

MOST_CALLS = 10_000_000  # Python makes some five million in a second
FUNCTIONS = "sin cos tan exp log sqrt tanh tanh sigmoid sinh cosh abs arctan softplus erf".split()


@contextmanager
def counted():
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1
        if calls > MOST_CALLS:
            pytest.fail("the work has no end")

    before = sys.gettrace()
    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(before)


def formula(choices, operations, names):
    if not operations:
        return choices.choice(names)
    kind = choices.random()
    if kind < 0.33:
        return f"{choices.choice(FUNCTIONS)}({formula(choices, operations - 1, names)})"
    if kind < 0.43:
        return f"({formula(choices, operations - 1, names)})^{choices.choice([2, 3, -1, 0.5, 7])}"
    left = choices.randrange(operations)
    a, b = formula(choices, left, names), formula(choices, operations - 1 - left, names)
    return f"({a} {choices.choice('++--**//^')} {b})"


def check(text):
    (cost,) = parse_formulas(text, {})
    wrt = [x for x in leaves([cost]) if x.name]
    with counted():
        worked = explain.derivation(cost, wrt)
    values = {x: 0.31 + 0.07 * number for number, x in enumerate(wrt)}
    for tidy, plain in zip(computed(worked.gradients, values), computed(T.grad(cost, wrt), values)):
        if abs(plain) < 1e6 and abs(computed(cost, values)) < 1e6:
            assert_allclose(tidy, plain, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "(sigmoid(w3*tanh(w1*x + b1) + w4*tanh(w2*x + b2) + b3) - y)^2",
        "sin(a + b + c + d)*cos(a - b + c - d)/tan(a*b + c*d)",
        "abs(tanh((log(x) + sqrt(y) + 1/x)^20))^0.5",
        "+".join(f"1/(x + {number}*y)" for number in range(1, 12)),
    ],
)
def test_a_formula_that_invites_a_long_search(text):
    check(text)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(200))
def test_a_random_formula(seed):
    choices = random.Random(seed)
    check(formula(choices, 12, "xyzabcdw"[: 1 + seed % 8]))


def test_what_would_grow_without_end_is_refused():
    (cost,) = parse_formulas("erf(x)/(1 + x/(softplus(x/2)/x - 3))", {})
    with pytest.raises(ValueError, match="the highest order here is"):
        explain.derivation(cost, [x for x in leaves([cost]) if x.name], order=8)
    many = [T.dscalar(f"x{number}") for number in range(120)]
    with pytest.raises(ValueError, match="fewer variables"):
        explain.hessian(sum(many) ** 3, many)
    with pytest.raises(ValueError, match="fewer variables"):
        explain.derivation(sum(many) ** 3, many, mode="forward")
