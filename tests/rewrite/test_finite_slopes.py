"""A value or a slope that is finite in mathematics is finite here, and has the right value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax
from slopes import check_gradients

import tinygraph.tensor as T
from tinygraph import function
from tinygraph.graph.traverse import toposort

MODES = ["FAST_RUN", "FAST_COMPILE"]
sigmoid = T.nnet.sigmoid


def twice(y):
    return y * y + y


# A cost, a point, and the gradient there.
SLOPES = {
    "zeroth power": (lambda x: x**0 + 3 * x, [0, 2], [3, 3]),
    "table of powers": (lambda x: x[:, None] ** T.arange(3), [0, 2], [1, 5]),
    "second slope": (lambda x: T.grad((x**1 + x**2).sum(), x), [0, 2], [2, 2]),
    "running product": (T.cumprod, [2, 0, 3], [1, 8, 0]),
    "two zeros": (T.cumprod, [0, 2, 0, 5], [3, 0, 0, 0]),
    "index": (lambda x: T.sqrt(x)[1], [0, 16], [0, 0.125]),
    "slice": (lambda x: (2 * T.log(x) + 1)[1:], [0, 4], [0, 0.5]),
    "mask": (lambda x: T.log(x)[x > 0], [0, 4, -1], [0, 0.25, 0]),
    "two indices": (lambda x: (y := T.sqrt(x))[1] + y[[2]], [0, 1, 4], [0, 0.5, 0.25]),
    "summed rows": (lambda x: T.log(x).reshape((2, 2)).sum(1)[1], [0, 0, 1, 2], [0, 0, 1, 0.5]),
    "joined": (lambda x: T.concatenate([T.sqrt(x), x])[1:], [0, 1], [1, 1.5]),
    "overwritten": (lambda x: T.set_subtensor(T.sqrt(x)[0], 1), [0, 1], [0, 0.5]),
    "behind a sigmoid": (lambda x: sigmoid(T.log(x) + x - 1)[1], [-1, 1], [0, 0.5]),
    "used twice": (lambda x: T.switch(x > 0, twice(T.log(x)), 4 * x), [0, 1], [4, 1]),
    "else side": (lambda x: T.switch(x <= 0, x, twice(T.log(x))), [0, 1], [1, 1]),
    "nested": (lambda x: T.switch(x < 1, 0, T.switch(x > 4, 0, T.sqrt(x))), [0, 4], [0, 0.25]),
    "both sides": (lambda x: T.switch(x > 1, y := T.sqrt(x), -y), [1, 4], [-0.5, 0.25]),
    "through a view": (lambda x: T.switch(x[:, None] > 0, T.log(x)[:, None], 0), [0, 2], [0, 0.5]),
    "missing data": (lambda x: ((x - [np.nan, 1]) ** 2)[[1]], [5, 3], [0, 4]),
    "squared norm": (lambda x: x.norm(2) ** 2, [0, 0], [0, 0]),
    "squared norm elsewhere": (lambda x: x.norm(2) ** 2, [3, -4], [6, -8]),
    "cubed norm": (lambda x: x.norm(3) ** 3 + x.norm(2) ** 4, [0, 0], [0, 0]),
    "norm times itself": (lambda x: 0.5 * x.norm(2) * x.norm(2), [0, 0], [0, 0]),
    "squared deviation": (lambda x: T.sqr(x.std()), [1, 1], [0, 0]),
    "exp times sigmoid": (lambda x: 3 * T.exp(x) * sigmoid(-x), [0, 1000], [0.75, 0]),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", SLOPES)
def test_slope(name, mode):
    build, point, slope = SLOPES[name]
    x = T.dvector()
    assert_allclose(function([x], T.grad(build(x).sum(), x), mode=mode)(point), slope, atol=1e-12)


def test_a_running_product_has_second_derivatives_at_zeros():
    check_gradients(lambda x: T.cumprod(x, 1), np.array([[2, 0, 3, 0, 0.5, 0], [0, 0, 1, 2, 3, 4]]))


def test_ordinary_layers_get_no_masks():
    x, w = T.dmatrices("x", "w")
    hidden = T.nnet.relu(T.tanh(x.dot(w))[:, :2] + sigmoid(x.dot(w))[:, 2:])
    slope = T.grad((hidden**2).sum(), w)
    assert not [node for node in toposort([slope]) if node.op is T.switch]


# For a vector x of three: a formula, and the weights of exp(x) under its logarithm.
SUMS = {
    "three terms": (lambda x: T.exp(x[0]) + T.exp(x[1]) + T.exp(x[2]), [1, 1, 1]),
    "builtin sum": (lambda x: sum(T.exp(x[i]) for i in range(3)), [1, 1, 1]),
    "sum and term": (lambda x: T.exp(x[:2]).sum() + T.exp(x)[2], [1, 1, 1]),
    "mean": (lambda x: T.exp(x).mean(), [1 / 3] * 3),
    "mixture": (lambda x: (np.float32([0.25, 0.5, 0.25]) * T.exp(x)).sum(), [0.25, 0.5, 0.25]),
    "masked": (lambda x: (T.exp(x) * np.float32([1, 0, 1])).sum(), [1, 0, 1]),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", SUMS)
def test_the_log_of_any_sum_of_exps(name, mode):
    (build, weights), x = SUMS[name], T.fvector()
    cost = T.log(build(x))
    f = function([x], [cost, T.grad(cost, x)], mode=mode)
    for point in np.float32([[500, 501, 499], [-500, -501, -499], [0, 300, 1], [0.5, -1, 2]]):
        with np.errstate(divide="ignore"):
            weighted = point + np.log(weights)
        value, slope = f(point)
        assert_allclose(value, logsumexp(weighted), rtol=1e-6)
        assert_allclose(slope, softmax(weighted), atol=1e-6)


def test_weights_and_plain_terms_under_the_log_have_their_slopes():
    values = np.array([[0.5, -1, 2], [0.3, 0, 0.7]])
    check_gradients(lambda x, w: T.log((w * T.exp(x)).sum() + w**2 + T.exp(-x)), *values)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: sigmoid(-x) * T.exp(x),
        lambda x: T.exp(2 * (x / 2)) * 2 * sigmoid(-2 * (x / 2)) / 2,
        lambda x: T.exp(x) * (1 - sigmoid(x)),
        lambda x: 2 * T.exp(x) / (1 + T.exp(x)) * 0.5,
    ],
)
def test_an_exponential_times_a_sigmoid(build):
    x, point = T.fvector(), np.float32([-200, -1, 0, 2, 200])
    y = build(x)
    value, slope = function([x], [y, T.grad(y.sum(), x)])(point)
    assert_allclose(value, expit(point), rtol=1e-6)
    assert_allclose(slope, expit(point) * expit(-point), atol=1e-6)
