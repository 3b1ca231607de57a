"""The textbook losses stay finite at any logit, in every mode, whatever view lies between."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import tinygraph.tensor as T
from tinygraph import function

MODES = ["FAST_RUN", "FAST_COMPILE", "DebugMode"]
LOGITS = np.array([[20, -120, 0.5], [-1e4, 1e4, -17]], "float32")

# Each ends with the elements where they began.
VIEWS = {
    "none": lambda p: p,
    "reshape": lambda p: p.flatten().reshape(p.shape),
    "slice": lambda p: p[::-1][::-1, :3],
    "dimshuffle": lambda p: p.dimshuffle(1, "x", 0)[:, 0].T,
    "concatenate": lambda p: T.concatenate([p[:1], p[1:]]),
    "rows": lambda p: p[[1, 0]][[1, 0]],
    "broadcastable axis": lambda p: T.unbroadcast(T.shape_padleft(p), 0)[0],
    "cast": lambda p: p.astype("float64"),
}


def check(cost, a, mode, expected_cost, expected_slope):
    value, slope = function([a], [cost, T.grad(cost, a)], mode=mode)(LOGITS)
    assert_allclose(value, expected_cost, rtol=1e-6)
    assert_allclose(slope, expected_slope, atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("view", VIEWS)
def test_binary_cross_entropy(view, mode):
    a, x = T.fmatrix("a"), np.array([[0, 1, 0.25], [1, 0.5, 0]], "float32")
    z = VIEWS[view](T.nnet.sigmoid(a))
    cost = -(x * T.log(z) + (1 - x) * T.log(1 - z)).sum()
    check(
        cost, a, mode, (np.logaddexp(0, LOGITS) - x * LOGITS).sum(), scipy.special.expit(LOGITS) - x
    )


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "loss",
    [
        lambda p, y: -T.log(p)[T.arange(2), y],
        lambda p, y: -T.log(p[T.arange(2), y]),
        lambda p, y: T.nnet.categorical_crossentropy(p, np.eye(3, dtype="float32")[y]),
    ],
    ids=["log first", "index first", "one-hot"],
)
def test_softmax_cross_entropy(loss, view, mode):
    a, y = T.fmatrix("a"), np.array([1, 0])
    cost = loss(VIEWS[view](T.nnet.softmax(a)), y).sum()
    check(cost, a, mode, 140 + 2e4, scipy.special.softmax(LOGITS, 1) - np.eye(3)[y])


@pytest.mark.parametrize("mode", MODES)
def test_a_sigmoid_that_arrives_by_givens_is_stabilised(mode):
    a, z = T.fmatrices("a", "z")
    value = function([a], T.log(1 - z), givens={z: T.nnet.sigmoid(a)}, mode=mode)(LOGITS)
    assert_allclose(value, -np.logaddexp(0, LOGITS), rtol=1e-6)


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize(
    "column", [lambda e: e.sum(1, keepdims=True), lambda e: e.sum(-1)[:, None]]
)
def test_a_softmax_that_is_written_out(column, mode):
    a, y = T.fmatrix("a"), np.array([1, 0])
    p, expected = T.exp(a) / column(T.exp(a)), scipy.special.softmax(LOGITS, 1)
    check(-T.log(p)[T.arange(2), y].sum(), a, mode, 140 + 2e4, expected - np.eye(3)[y])
    assert_allclose(function([a], p, mode=mode)(LOGITS), expected, rtol=1e-6)


def test_only_the_sums_of_its_own_rows_make_a_softmax():
    a, value = T.dmatrix(), np.arange(4.0).reshape(2, 2) ** 2
    for formula in [
        lambda e, f: e / e.sum(1)[None, :],
        lambda e, f: e / e.sum(0)[:, None],
        lambda e, f: e / e.sum(1)[::-1, None],
        lambda e, f: e / f.sum(1)[:, None],
    ]:
        assert_allclose(
            formula(T.exp(a), T.exp(-a)).eval({a: value}), formula(np.exp(value), np.exp(-value))
        )


@pytest.mark.parametrize("mode", MODES[:2])
def test_the_log_of_a_sum_of_exps(mode):
    a = T.fmatrix("a")
    for keepdims in (False, True):
        cost = T.log(T.exp(a).sum(axis=1, keepdims=keepdims)).sum()
        check(cost, a, mode, 20 + 1e4, scipy.special.softmax(LOGITS, 1))
    check(
        T.log(T.exp(a) + T.exp(-a)).sum(),
        a,
        mode,
        np.logaddexp(LOGITS, -LOGITS).sum(),
        np.tanh(LOGITS),
    )
    totals = function([a], T.log(T.exp(a).sum(axis=1)), mode=mode)(
        [[-np.inf, -np.inf], [-np.inf, 3], [np.inf, 0]]
    )
    assert totals.tolist() == [-np.inf, 3, np.inf]


def test_the_one_may_be_cast():
    a = T.dscalar()
    assert T.log(T.cast(1, "float64") - T.nnet.sigmoid(a)).eval({a: 1000}) == -1000


def test_tiny_numbers_keep_their_digits():
    x = T.fscalar()
    assert_allclose(
        function([x], [T.exp(x) - 1, -T.log(1 - x), T.log(x + 1)])(2.0**-40), 2.0**-40, rtol=1e-6
    )
