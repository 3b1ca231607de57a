"""check_grad, why_zero, why_nan, stability and trace name the right node, and no other."""

import numpy as np
import pytest
from ops.test_ops import SAMPLES
from printed import autoencoder, classifier, named
from slopes import symbols

import tinygraph
import tinygraph.tensor as T
from tinygraph import explain, models
from tinygraph.gradient import disconnected_grad, grad_scale, zero_grad
from tinygraph.ops.linalg import Dot

cube = explain.define_op("cube", lambda x: x**3, lambda g, y, x: g * 3 * x**2)


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
def test_a_students_op_runs_and_differentiates_like_any_other(mode):
    a, b = T.dvector("a"), T.dscalar("b")
    hypot = explain.define_op("add", np.hypot, lambda g, y, a, b: [g * a / y, g * b / y])
    cost = cube(hypot(a, b) + 1).sum()
    got = tinygraph.function([a, b], [cost, *T.grad(cost, [a, b])], mode)([3, 0], 4)
    np.testing.assert_allclose(np.hstack(got), [341, 64.8, 0, 161.4])
    assert explain.check_grad(cost, [a, b], {a: [3, 0], b: 4})
    assert "cube" in [step.rule for step in explain.derivation(cost, a)]


def test_a_badly_defined_op_says_what_is_wrong():
    x = T.dvector("x")
    with pytest.raises(TypeError, match="g, y, x"):
        explain.define_op("f", np.sin, lambda x: x)
    with pytest.raises(TypeError, match="each of 2 operands"):
        T.grad(explain.define_op("f", np.add, lambda g, y, a, b: g)(x, x).sum(), x)
    with pytest.raises(ValueError, match="elementwise"):
        explain.define_op("f", np.sum, lambda g, y, x: g)(x).eval({x: [1, 2]})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "slope", [lambda x: 2 * x**2, lambda x: 3.001 * x**2, lambda x: 3 * x * abs(x), lambda x: 0]
)
def test_the_wrong_rule_is_named(slope, dtype):
    x = T.vector("x", dtype)
    wrong = explain.define_op("wrong", lambda x: x**3, lambda g, y, x: g * slope(x))(T.sin(x))
    check = explain.check_grad(T.mean(T.exp(wrong) * cube(x)), x, {x: [0.3, -1.2, 2]})
    assert not check and check.nodes == [wrong]
    assert "The rule of wrong is wrong" in str(check) and "wrong = explain.define_op" in str(check)


def test_a_wrong_rule_for_tensors_is_named(monkeypatch):
    a, b = T.dmatrices("a", "b")
    monkeypatch.setattr(Dot, "grad", lambda self, g, y, a, b: [T.dot(g, b), T.dot(a.T, g)])
    check = explain.check_grad(
        T.tanh(product := T.dot(a, b)).sum(), [a, b], {a: np.eye(2), b: [[1, 2], [0, 1]]}
    )
    assert (
        check.nodes == [product]
        and "wrong for a in dot(a, b)" in str(check)
        and "for b is right" in str(check)
    )


@pytest.mark.parametrize(
    "name", [name for name in SAMPLES if " over " not in name or name.endswith("1")]
)
def test_no_right_rule_is_blamed(name):
    build, _, values = SAMPLES[name]
    values = [value.astype("float32") if value.dtype.kind == "f" else value for value in values]
    cost = T.sin(build(*(inputs := symbols(values)))).sum()
    check = explain.check_grad(
        cost, [x for x in inputs if x.dtype == "float32"], dict(zip(inputs, values))
    )
    assert check.ok, check


@pytest.mark.parametrize("case", [lambda: autoencoder(noisy=True), classifier])
def test_the_models_pass(case):
    assert explain.check_grad(*case())


@pytest.mark.parametrize(
    ("build", "at"),
    [
        (T.log, 1e-9),
        (T.sin, 1e4),
        (T.nnet.sigmoid, 30),
        (T.exp, 200),
        (T.sqr, 0),
        (lambda x: T.log(T.nnet.sigmoid(x)), -800),
        (T.cos, 0),
        (cube, 0),
    ],
)
def test_extreme_points_raise_no_false_alarm(build, at):
    x = T.dscalar("x")
    check = explain.check_grad(build(x), x, {x: at})
    assert check.ok, check


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda x: T.maximum(x, 1), "kink"),
        (T.floor, "jump"),
        (lambda x: T.log(-x), "not finite"),
        (lambda x: grad_scale(x, 2), "on purpose"),
    ],
)
def test_what_differences_cannot_judge_is_not_called_a_wrong_rule(build, words):
    x = T.dscalar("x")
    check = explain.check_grad(build(x), x, {x: 1})
    assert not check and not check.nodes and words in str(check)


@pytest.mark.parametrize(
    "cut",
    [
        T.argmax,
        T.floor,
        T.sgn,
        T.shape,
        zero_grad,
        disconnected_grad,
        lambda x: x > 0,
        lambda x: x.astype("int32"),
    ],
)
def test_the_op_that_cuts_the_path_is_named(cut):
    x = T.dvector("x")
    blade = cut(T.exp(x))
    answer = explain.why_zero(T.sin(blade * 2).mean(), x)
    assert blade in answer.nodes and "every path is cut" in str(answer)
    assert answer.nodes == [blade] or cut is T.shape  # the mean reads a shape, too


def test_the_error_rate_has_no_gradient_because_of_argmax():
    layer = models.LogisticRegression(T.dmatrix("x"), 3, 2)
    answer = explain.why_zero(layer.errors(T.ivector("y")), layer.W)
    assert answer.nodes == [layer.y_pred] and "T.argmax(self.p_y_given_x" in str(answer)


def test_zeros_that_depend_on_the_values():
    x, y = T.dscalars("x", "y")
    z = T.nnet.sigmoid(named(2 * x, "a"))
    assert "does not depend" in str(explain.why_zero(z, y)) and "Pass values" in str(
        explain.why_zero(z, x)
    )
    saturated = explain.why_zero(3 * z, x, {x: 400})
    assert saturated.nodes == [z] and "sigmoid(a) has slope 0 for a, where a is 800" in str(
        saturated
    )
    assert "by a factor of 2.06e-09" in str(explain.why_zero(z, x, {x: 10}))
    assert "not zero" in str(fine := explain.why_zero(z, x, {x: 1})) and not fine.nodes
    assert not explain.why_zero(T.log(T.exp(T.stack([x, y])).sum()), x, {x: 1, y: 2}).nodes
    assert "cancel" in str(explain.why_zero(T.sin(x) - x, x, {x: 0}))


def test_the_first_nan_is_found_with_the_users_line():
    x = T.dvector("x")
    harmless = T.switch(x > 5, T.sqrt(x - 5), 0)
    root = T.log(x - 1)
    answer = explain.why_nan((harmless + T.exp(root)).sum(), {x: [2, 0.5]})
    assert answer.nodes == [root] and "at [1], where x - 1 is -0.5" in str(answer)
    assert "root = T.log(x - 1)" in str(answer)
    assert str(explain.why_nan(harmless, {x: [2]})) == "Every value is finite."
    assert explain.why_nan(T.switch(x > 5, T.sqrt(x - 5), root), {x: [2, 0.5]}).nodes == [root]
    assert "is given in x at [1]" in str(explain.why_nan(root, {x: [2, np.nan]}))


def test_a_nan_in_a_gradient_is_traced_to_the_rule_and_the_infinity_before_it():
    x, rate = T.dvector("x"), T.dscalar("rate")
    length = T.sqrt(T.sum(x**2))
    function = tinygraph.function([x, tinygraph.In(rate, value=0.1)], rate * T.grad(length, x))
    answer = str(explain.why_nan(function, {"x": [0, 0]}))
    assert (
        "That infinity arises in" in answer
        and "in the gradient of sqrt(" in answer
        and "length = T.sqrt" in answer
    )


def test_the_literal_gradient_fails_beside_the_stable_one():
    a = T.dscalar("a")
    text = str(explain.stability(T.log(T.nnet.sigmoid(a)), a, {a: -800}))
    rows = [[cell.strip() for cell in line.split("|")] for line in text.splitlines()]
    assert ["cost is -inf", "cost is -800"] in rows and ["da is nan", "da is 1"] in rows
    assert rows[1][1] == "da = sigmoid(-a)" and "As written: The first NaN" in text
    assert "No part" in str(explain.stability(a**2, a))


def test_a_trace_shows_each_rewrite_and_the_step_and_calls_nothing():
    x, calls = T.dscalar("x"), tinygraph.shared(0)
    function = tinygraph.function([x], T.grad(x**2, x), updates={calls: calls + 1})
    text = str(explain.trace(function, x=3))
    assert (
        "fold_constants: An op on constants is a constant.\n     2 - 1  →  1" in text
        and "x**1  →  x" in text
    )
    assert "def step(" in text and calls.get_value() == 0
    assert "call the function first" in str(explain.trace(function))
    function(3)
    assert "def step(" in str(explain.trace(function))
    assert "no step" in str(explain.trace(tinygraph.function([x], x, "FAST_COMPILE")))


def test_a_trace_of_the_autoencoder_shows_its_rewrites():
    cost, wrt, values = autoencoder(noisy=True)
    text = str(explain.trace(tinygraph.function(list(values), [cost, *T.grad(cost, wrt)])))
    assert "log_of_probability" in text and "sign_of_product" in text and len(text) < 10000


@pytest.mark.parametrize("rule", [lambda g, y, x: 2 + 0 * x, lambda g, y, x: 2 * g * g + 0 * x])
def test_a_rule_that_forgets_the_incoming_gradient_is_caught_at_the_cost_itself(rule):
    x = T.dscalar("x")
    cost = explain.define_op("double", lambda x: 2 * x, rule)(x)
    check = explain.check_grad(cost, x, {x: 3})
    assert not check and check.nodes == [cost] and "incoming gradient" in str(check)


@pytest.mark.parametrize("wrong", [None, "log(x)", np.array([np.nan]), [np.nan], print])
def test_why_nan_says_what_it_takes(wrong):
    with pytest.raises(TypeError, match="takes a variable, a list of variables or a compiled"):
        explain.why_nan(wrong)
    with pytest.raises(TypeError, match="values as a dict"):
        explain.why_nan(T.log(T.scalar("x")), [0.0])
