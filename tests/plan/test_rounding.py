"""A compiled step gives the number that was written, on NumPy and in C."""

import hostile_graphs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.c import toolchain

f4 = np.float32


@pytest.fixture(autouse=True, params=["off", "on"])
def native(request, restored_settings):
    if request.param == "on":
        try:
            toolchain.compiler()
        except toolchain.BuildError:
            pytest.skip("needs a C compiler")
    tinygraph.config.native = request.param


@pytest.mark.parametrize("seed", range(35, 100))
def test_a_hostile_graph(seed):
    hostile_graphs.check(seed)


@pytest.mark.parametrize("rows", [4, 400_000])
@pytest.mark.parametrize("is_rate_given", [False, True])
def test_an_embedding_learns_from_a_large_batch(rows, is_rate_given):
    E, words, rate = tinygraph.shared(np.ones((rows, 8), f4)), T.lvector(), T.fscalar()
    slope = T.grad(((E[words] - 2) ** 2).mean(), E)
    givens = {} if is_rate_given else {rate: f4(0.01)}
    inputs = [words, tinygraph.In(rate, value=f4(0.01))] if is_rate_given else [words]
    tinygraph.function(inputs, updates={E: E - rate * slope}, givens=givens)(np.arange(50_000) % 4)
    assert_allclose(E.get_value()[:4] - 1, 0.01 * 2 / 32, rtol=0.001)
    assert (E.get_value()[4:] == 1).all()


def test_a_product_of_many_terms_meets_its_weights_once():
    W, x = tinygraph.shared(np.ones((40, 40), f4)), T.fmatrix()
    step = tinygraph.function([x], updates={W: W + f4(2**-36) * T.dot(x.T, x)})
    step(np.ones((2**16, 40), f4))
    assert (W.get_value() == 1 + 2**-20).all()


def test_an_epsilon_that_is_added_last_keeps_a_distance_positive():
    x = T.fmatrix()
    norms = (x**2).sum(axis=1)
    distance = T.sqrt(norms[:, None] + norms[None, :] - 2 * T.dot(x, x.T) + f4(1e-6))
    points = np.random.RandomState(0).randint(0, 10, (40, 8)).astype(f4)
    values, slope = tinygraph.function([x], [distance, T.grad(distance.sum(), x)])(points)
    assert np.isfinite(slope).all()
    assert_allclose(values.diagonal(), 1e-3, rtol=1e-6)


def test_two_divisors_of_a_product_are_not_multiplied():
    a, c, s = T.fmatrix(), T.fmatrix(), T.fscalar()
    f = tinygraph.function([a, c, s], c + T.dot(a, a.T) / s / s)
    assert_allclose(f(np.full((40, 8), 1e-15, f4), np.ones((40, 40), f4), f4(1e-20)), 8e10, 1e-4)


def test_the_slope_of_a_cross_entropy_keeps_its_tail():
    a, t = T.fvector(), T.fvector()
    slope = T.grad(T.nnet.binary_crossentropy(T.nnet.sigmoid(a), t).sum(), a)
    assert_allclose(slope.eval({a: f4([30, -30]), t: f4([1, 0])}), np.exp(-30) * f4([-1, 1]), 1e-5)


@pytest.mark.parametrize("batch", [1, 20, 100])
@pytest.mark.parametrize("size", [100, 700])
def test_an_update_at_a_rate_of_zero_passes_a_nan_on(batch, size):
    W, x, rate = tinygraph.shared(np.ones((size, size), f4)), T.fmatrix(), T.fscalar()
    step = tinygraph.function([x, rate], updates={W: W - rate * T.dot(x.T, x)})
    rows = np.zeros((batch, size), f4)
    rows[0, 3] = np.inf
    step(rows, 0)
    assert np.isnan(W.get_value()).sum() == 2 * size - 1


@pytest.mark.parametrize("batch", [1, 20, 100])
def test_an_update_at_a_rate_of_zero_sees_its_product_overflow(batch):
    W, x, rate = tinygraph.shared(np.ones((80, 80), f4)), T.fmatrix(), T.fscalar()
    step = tinygraph.function([x, rate], updates={W: W - rate * T.dot(x.T, x)})
    rows, wanted = np.ones((batch, 80), f4), np.ones((80, 80))
    rows[0, :2], wanted[:2, :2] = 1e25, np.nan
    step(rows, 0)
    assert_array_equal(W.get_value(), wanted)


def test_a_broken_rate_reaches_the_rows_that_are_not_looked_up():
    E, words, rate = tinygraph.shared(np.ones((100, 2), f4)), T.lvector(), T.fscalar()
    step = tinygraph.function([words, rate], updates={E: E - rate * T.grad(E[words].sum(), E)})
    step([1, 1], np.inf)
    assert_array_equal(E.get_value()[:3, 0], [np.nan, -np.inf, np.nan])


def by_setting(W, train):
    values = W.get_value()
    values[7, 5] = np.nan
    W.set_value(values)


def through_a_borrowed_array(W, train):
    W.get_value(borrow=True)[7, 5] = np.nan


def by_another_function(W, train):
    tinygraph.function([], updates={W: T.set_subtensor(W[7, 5], np.inf)})()


def by_its_own_update(W, train):
    train(7, f4(3e38))
    train(7, f4(3e38))


@pytest.mark.parametrize("batch", [1, 20])
@pytest.mark.parametrize(
    "breaking", [by_setting, through_a_borrowed_array, by_another_function, by_its_own_update]
)
def test_a_weight_that_breaks_is_seen_behind_a_zero(breaking, batch):
    W, x, change = tinygraph.shared(np.ones((100, 100), f4)), T.fmatrix(), T.fmatrix()
    predict = tinygraph.function([x], T.dot(x, W))
    step = tinygraph.function([x, change], T.dot(x, W), updates={W: W + T.dot(x.T, change)})

    def one_hot(column, value=1):
        rows = np.zeros((batch, 100), f4)
        rows[0, column] = value
        return rows

    def train(row, amount):
        return step(one_hot(row), one_hot(5, amount))

    for _ in range(2):
        assert np.isfinite([train(0, 1), predict(one_hot(0))]).all()
    breaking(W, train)
    for result in [train(0, 1), predict(one_hot(0))]:
        assert np.isnan(result).all(axis=0).tolist() == [column == 5 for column in range(100)]


@pytest.mark.parametrize("batch", [1, 2, 3])
@pytest.mark.parametrize("optimiser", ["decay", "momentum", "squares"])
def test_a_short_product_within_an_optimiser(optimiser, batch):
    numbers = np.random.RandomState(0)
    start, rows = numbers.randn(70, 37).astype(f4), numbers.randn(3, batch, 70).astype(f4)
    rows[:, :, ::2] = 0
    rows[2, 0, 5] = np.inf

    def weights_after_each_step(mode):
        W, kept, x = tinygraph.shared(start), tinygraph.shared(0 * start), T.fmatrix()
        slope, rate = T.grad(T.tanh(T.dot(x, W) / 9).sum(), W), f4(0.1)
        velocity, squares = f4(0.9) * kept + rate * slope, kept + slope**2
        updates = {
            "decay": {W: W - rate * (slope + rate * W)},
            "momentum": {kept: velocity, W: W - velocity},
            "squares": {kept: squares, W: W - rate * slope / T.sqrt(squares + rate)},
        }
        step = tinygraph.function([x], updates=updates[optimiser], mode=mode)
        return [(step(row), W.get_value())[1] for row in rows]

    expected = weights_after_each_step("FAST_COMPILE")
    assert_allclose(weights_after_each_step("FAST_RUN"), expected, atol=1e-5)


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
def test_a_product_with_a_single_zero_keeps_its_nans(mode):
    a, b = T.dmatrices("a", "b")
    product = tinygraph.function([a, b], T.dot(a, b), mode=mode)([[0]], [[np.inf, 1, np.nan]])
    assert_array_equal(product, [[np.nan, 0, np.nan]])
