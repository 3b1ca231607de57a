"""Each simplifying rule fires, and keeps the value and the type of what it replaces."""

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.compile.function import optimised
from tinygraph.explain.algebra.textbook import RULES
from tinygraph.graph.interpret import interpret
from tinygraph.rewrite.engine import rewrite
from tinygraph.tensor.nnet import binary_crossentropy, sigmoid, softmax


def likelihood(a, y):
    return T.log(softmax(a))[T.arange(y.shape[0]), y]


EXAMPLES = {
    "fold_constants": lambda a, t, y: a * (T.constant(2) - 0.5),
    "neutral_operand": lambda a, t, y: [
        (0 + 1 * a - 0) ** 1 / 1,
        y * 1.0,
        a.sum() * T.constant([[1]]),
    ],
    "square": lambda a, t, y: [a**2, y**2.0],
    "root": lambda a, t, y: [t**0.5, y**0.5],
    "doubled": lambda a, t, y: [a + a, y + y],
    "halved_and_doubled": lambda a, t, y: [a / 2 * 2, y / 2 * 2],
    "idle_rearrangement": lambda a, t, y: [a.T.T, a.dimshuffle(1, "x", 0).dimshuffle(2, 0, "x")],
    "idle_spread": lambda a, t, y: T.grad((a * t).sum(axis=1).sum(), a),
    "spread_last": lambda a, t, y: T.grad((-3 * a.T).mean(), a),
    "sign_of_product": lambda a, t, y: [
        T.dot(-a, -t.T),
        (-a).sum(axis=0) / -2,
        a * -128,
        -y * a[:, 0],
    ],
    "sign_of_sum": lambda a, t, y: [-(a - t), a + -t, a - -t, -a + t, -a - t],
    "slope_of_cross_entropy": lambda a, t, y: [
        T.grad(sign * binary_crossentropy(sigmoid(a), t).mean(), a) for sign in (1, -1)
    ],
    "slope_of_softmax_loss": lambda a, t, y: [
        T.grad(cost, a)
        for cost in [-likelihood(a, y).mean(), likelihood(a, y).sum(), -likelihood(a, y[:2]).sum()]
    ],
    "slice_first": lambda a, t, y: [T.cast(a, "int32")[1:], (a * 3)[y, 0]],
}


def test_every_rule_has_an_example_and_states_its_identity():
    assert set(EXAMPLES) == {rule.__name__ for rule in RULES if rule.__doc__}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rule", EXAMPLES)
def test_the_rule_fires_and_changes_no_value(rule, dtype):
    numbers, log = np.random.RandomState(0), []
    given = {
        T.matrix("a", dtype): numbers.normal(0, 3, (3, 4)).astype(dtype),
        T.matrix("t", dtype): numbers.rand(3, 4).astype(dtype),
        T.ivector("y"): np.int32([2, 0, 2]),
    }
    before = found if isinstance(found := EXAMPLES[rule](*given), list) else [found]
    after = rewrite(optimised(before, "FAST_COMPILE"), RULES, log)
    assert rule in {entry.rule.__name__ for entry in log}
    assert [x.type for x in after] == [x.type for x in before]
    for got, want in zip(interpret(after, given), interpret(before, given)):
        np.testing.assert_allclose(
            got, want, rtol=0, atol=8 * np.finfo(dtype).eps * abs(want).max(), strict=True
        )


def test_no_rule_hides_a_nan():
    x = T.dscalar("x")
    assert np.isnan(tinygraph.function([x], [0 * x, x - x, x / x])(np.inf)).all()


def test_constants_are_not_folded_into_one_that_fills_the_memory():
    numbers = np.arange(10.0**6)
    table = T.constant(numbers[:, None]) * T.constant(numbers[None, :])
    (simplified,) = optimised([table], "FAST_RUN")
    assert simplified.op is table.op


@pytest.mark.parametrize("native", ["off", "on"])
def test_no_infinity_or_nan_comes_or_goes(native):
    a, b = T.dvectors("a", "b")
    with tinygraph.change_flags(native=native), np.errstate(all="ignore"):
        f = tinygraph.function([a, b], [1 / -(a - b), 1 / (-a - -b), (a * -np.inf) ** 0.5])
        np.testing.assert_array_equal(f([1], [1]), [[-np.inf], [np.inf], [np.nan]])
