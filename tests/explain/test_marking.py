"""A student's own formula is marked, and so is a rule, at more than one point."""

import re

import numpy as np
import pytest
from printed import autoencoder

import tinygraph.tensor as T
from tinygraph import explain
from tinygraph.explain.parsing import parse_formulas
from tinygraph.graph.traverse import leaves


def marked(formula, wrt, answer, values=None):
    (cost,) = parse_formulas(formula, {"v": 1})
    (x,) = [leaf for leaf in leaves([cost]) if leaf.name == wrt]
    return explain.check_formula(cost, x, answer, values)


@pytest.mark.parametrize(
    ("formula", "wrt", "answer"),
    [
        ("tan(x)", "x", "dx = sec(x)^2"),
        ("tanh(5x)", "x", "5 - 5*tanh(5x)^2"),
        ("log(x - 50)", "x", "1/(x - 50)"),
        ("arcsin(x)", "x", "1/sqrt(1 - x^2)"),
        ("sqrt(-x)", "x", "-1/(2*sqrt(-x))"),
        ("abs(x)", "x", "x/abs(x)"),
        ("relu(x)", "x", "x > 0"),
        ("sin(x)^2 + cos(x)^2", "x", "0"),
        ("sigmoid(100x)", "x", "100*exp(-100x)/(1 + exp(-100x))^2"),
        ("(x - 1)^5", "x", "5x^4 - 20x^3 + 30x^2 - 20x + 5"),
        ("tanh(12 + x^2)", "x", "2x/cosh(12 + x^2)^2"),
        ("sum(v)", "v", "1"),
        ("sin(x)^2", "x", "2sin(x)cos(x)"),
        ("exp(-(x - 100)^2)", "x", "-2(x - 100)exp(-(x - 100)^2)"),
        ("v[7]*sum(v^2)/v[7]", "v", "2v"),
        ("mean((A@x - y)^2)", "x", "2*A.T@(A@x - y)/len(y)"),
        ("log(det(A))", "A", "inv(A).T"),
        ("log(sum(exp(v)))", "v", "softmax(v)"),
        ("log(sum(exp(v)))", "v", "exp(v)/sum(exp(v))"),
        ("log(sigmoid(x))", "x", "sigmoid(x)*(1 - sigmoid(x))/sigmoid(x)"),
        ("log(1 - tanh(x))", "x", "-sech(x)^2/(1 - tanh(x))"),
        ("clip(x, -0.1, 0.1)", "x", "abs(x) < 0.1"),
        ("min(exp(x), 1000)", "x", "exp(x)*(x < log(1000))"),
        ("1 + 1e-20*x", "x", "1e-20"),
        ("v[0]*v[1]", "v", "[v[1], v[0]]"),
        ("det(A)", "A", "[[A[1, 1], -A[1, 0]], [-A[0, 1], A[0, 0]]]"),
    ],
)
def test_a_right_answer(formula, wrt, answer):
    check = marked(formula, wrt, answer)
    assert check and check.text == f"d{wrt} is right."


@pytest.mark.parametrize(
    ("formula", "wrt", "answer", "hint"),
    [
        ("cos(x)", "x", "sin(x)", "wrong sign"),
        ("sqrt(x)", "x", "1/sqrt(x)", "multiply it by 1/2"),
        ("2^x", "x", "2^x", "multiply it by 0.693147"),
        ("1e-12*x^2", "x", "1e-12*x", "multiply it by 2"),
        ("mean(v^2)", "v", "2v", "v.shape[0] is 3"),
        ("mean(v^2)", "v", "2v/3", "v.shape[0] is 5"),
        ("2^x", "x", "0.69*2^x", "multiply it by 1.00456"),
        ("exp(-(x - 100)^2)", "x", "2(x - 100)*exp(-(x - 100)^2)", "wrong sign"),
        ("x.T@A@x", "A", "x@x.T", "outer(a, b)"),
        ("trace(A@B)", "A", "B", "the transpose of the gradient"),
        ("log(det(A))", "A", "inv(A)", "the transpose of the gradient"),
        ("log(det(A))", "A", "-inv(A)", "transposed, and has the wrong sign"),
        ("sum((A@x - y)^2)", "x", "2*(A@(A@x - y))", "transpose A in dot(A, "),
        ("x@A@x", "x", "2*A@x", None),
        ("sin(x^2)", "x", "cos(x^2)", None),
        ("abs(x)", "x", "1", None),
        ("max(x, 100)", "x", "0", None),
        ("x^2", "x", "2*sqrt(x)*sqrt(x)*sqrt(x)/sqrt(x)", None),
        ("x^2", "x", "x/0", None),
        ("x^2", "x", "2x + 0.001", None),
        ("clip(x, -0.1, 0.1)", "x", "0", None),
        ("clip(x, 5, 5.001)", "x", "0", None),
        ("max(x, 0.1)", "x", "x > 0", None),
        ("switch(abs(x) < 0.1, x^2/2, 0.1*(abs(x) - 0.05))", "x", "0.1*sign(x)", None),
        ("min(exp(x), 1000)", "x", "exp(x)", None),
        ("max(x, 100) + exp(-x^2)", "x", "-2x*exp(-x^2)", None),
        ("relu(x)", "x", "1/(x > 0)", None),
        ("relu(x)", "x", "x/relu(x)", None),
        ("x^2", "x", "2x/(x > 0)", None),
        ("1 + 1e-20*x", "x", "0", None),
        ("v[0]*v[1]^2", "v", "[v[1]^2, v[0]]", None),
        ("trace(A@A@A)", "A", "3*(A^2).T", "write A @ A"),
    ],
)
def test_a_wrong_answer_gets_a_point_and_a_hint(formula, wrt, answer, hint):
    check = marked(formula, wrt, answer)
    assert not check and check.text.startswith(f"d{wrt} is wrong. At ")
    assert hint in check.text.partition("\nHint: ")[2] if hint else "Hint" not in check.text


def test_the_given_point_comes_first_but_is_not_the_only_one():
    assert "At x=2 the gradient is 12, and yours is 6." in marked("x^3", "x", "3x", {"x": 2}).text
    assert not marked("x^3", "x", "3x", {"x": 1})
    assert not marked("a*x^2", "x", "2x", {"a": 1, "x": 3})
    assert marked("abs(x)", "x", "x/abs(x)", {"x": 0})
    assert marked("det(A)", "A", "det(A)*inv(A).T", {"A": [[1, 2], [2, 4]]})
    assert not marked("det(A)", "A", "inv(outer(A[0], A[0]))", {"A": [[1, 2], [2, 4]]})


@pytest.mark.parametrize("formula", ["max(x, 0)", "max(0, x)", "x - min(x, 0)", "relu(x)"])
def test_a_kink_says_nothing_whichever_side_its_slope_is_from(formula):
    assert marked(formula, "x", "(1 + x/abs(x))/2", {"x": 0})


def test_a_large_array_is_also_tried_with_negative_numbers():
    values = {"v": np.ones(4000)}
    assert not marked("sum(abs(v))", "v", "1", values)
    assert marked("sum(abs(v))", "v", "sign(v)", values)


def test_a_whole_number_that_is_made_up_is_not_always_1():
    x, n = T.dscalar("x"), T.iscalar("n")
    assert explain.check_formula(x**n, x, "n*x^(n - 1)")
    assert not explain.check_formula(x**n, x, "1")


def test_integers_move_whether_or_not_they_are_given():
    v, n = T.dvector("v"), T.lvector("n")
    assert explain.check_formula(T.sum(v**n), v, "n*v^(n - 1)")
    assert not explain.check_formula(T.sum(v**n), v, "n")
    assert not explain.check_formula(T.sum(v**n), v, "v^(n - 1)", {v: [2, 3], n: [1, 1]})


@pytest.mark.parametrize("answer", ["X.T@(X@w - y)", "2/2*X.T@(X@w - y)"])
def test_an_answer_that_holds_only_at_the_given_sizes_is_told_so(answer):
    values = {"X": [[1, 2], [3, 4]], "w": [1, 1], "y": [0, 1]}
    check = marked("mean((X@w - y)^2)", "w", answer, values)
    assert not check and "holds only at these sizes: X is (2, 2), w is (2,)" in check.text


def test_sizes_at_which_the_gradient_is_only_rounding_error_say_nothing():
    formula, answer = "log(det(A.T@A))", "2*A@inv(A.T@A)"
    assert marked(formula, "A", answer, {"A": [[1, 2], [3, 4], [5, 7]]})
    with pytest.raises(ValueError, match="give values"):
        marked(formula, "A", answer)


def test_a_cost_that_takes_only_some_lengths():
    v = T.dvector("v")
    assert explain.check_formula((v.reshape((3, 1)) ** 2).sum(), v, "2v")


@pytest.mark.parametrize("answer", ["softmax(Z) - onehot(y)", "-onehot(y) + softmax(Z)"])
def test_onehot_has_a_column_for_a_class_that_no_label_names(answer):
    Z, y = T.dmatrix("Z"), T.ivector("y")
    cost = T.nnet.categorical_crossentropy(T.nnet.softmax(Z), y).sum()
    assert explain.check_formula(cost, Z, answer)
    assert explain.check_formula(cost, Z, answer, {Z: np.ones((2, 4)), y: [0, 0]})
    assert not explain.check_formula(cost, Z, f"2*({answer})")


def test_an_answer_may_be_a_graph_or_use_the_names_of_nodes():
    cost, (W, b, c), values = autoencoder(noisy=True)
    before = W.get_value()
    assert explain.check_formula(cost, c, "mean(z - x, axis=0)", values)
    check = explain.check_formula(cost, [W, b], [T.grad(cost, W), 2 * T.grad(cost, b)])
    assert check.nodes == [b] and np.array_equal(W.get_value(), before)


def test_float32_is_given_more_room():
    x = T.fvector("x")
    assert explain.check_formula(T.tanh(x).sum(), x, 1 / T.cosh(x) ** 2)
    assert not explain.check_formula(T.tanh(x).sum(), x, 1 / T.cosh(x))


def test_a_small_gradient_is_not_taken_for_noise():
    x = T.fscalar("x")
    assert explain.check_formula(1e-5 * x**2 + 1, x, "2e-5*x")
    assert not explain.check_formula(1e-5 * x**2 + 1, x, "0")


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("trace(A^T@B)", "A.T"),
        ("x^T@A@x", "x.T"),
        ("(A@x)^T@y", "(A @ x).T"),
        ("trace(A^2)", "A @ A"),
        ("x@(2*A^3 + B)@x", "pow(A, 3)"),
    ],
)
def test_a_power_with_two_meanings_is_refused(formula, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        parse_formulas(formula, {})


@pytest.mark.parametrize(
    "formula", ["(1 + r)^T", "sum((X@W - Y)^2)", "trace(pow(A, 2))", "x@tanh(A)^2@x"]
)
def test_a_power_with_one_meaning_is_not(formula):
    assert parse_formulas(formula, {"A": 2} if "A" in formula else {})[0].ndim == 0


@pytest.mark.parametrize("lucky", [0, 1])
def test_a_rule_is_not_called_right_from_one_lucky_point(lucky):
    x = T.dscalar("x")
    cube = explain.define_op("cube", lambda x: x**3, lambda g, y, x: g * 3 * x)
    check = explain.check_grad(cube(x), x, {x: lucky})
    assert not check and "but where x is" in check.text and "rule of cube" in check.text
