"""Shared state survives failures, aliases, odd arrays and threads."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph.tensor as T
from tinygraph import config, function, shared
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams
from tinygraph.tensor.shared_randomstreams import RandomStreams


@pytest.fixture(autouse=True, params=["FAST_RUN", "FAST_COMPILE"])
def in_each_mode(request, monkeypatch):
    monkeypatch.setattr(config, "mode", request.param)


MATRIX = np.arange(9.0).reshape(3, 3)

# An update of a 3 x 3 matrix W from a vector k, the k that suits it, and one that does not.
FAILURES = {
    "elementwise": (lambda W, k: W + k, [0, 1, 2], [0, 1]),
    "product": (lambda W, k: W - 0.1 * T.dot(W[:, k], W), [0, 1, 2], [0, 1]),
    "scalar index": (lambda W, k: W + W[k[0]], [2], [3]),
    "index array": (lambda W, k: W + W[k].sum(), [0, 1], [0, 3]),
    "scatter": (lambda W, k: T.inc_subtensor(W[k], 1), [0, 1], [0, -4]),
    "label": (
        lambda W, k: W + T.nnet.categorical_crossentropy(T.nnet.softmax(W), k),
        [0, 1, 2],
        [0, 1, -1],
    ),
    "reshape": (lambda W, k: W + W.reshape((k[0], k[1])).sum(), [1, 9], [2, 4]),
    "maximum of nothing": (lambda W, k: W + W[k[0] :].max(), [1], [3]),
    "negative power": (lambda W, k: W + (k**k).sum(), [1, 2], [1, -2]),
    "draw": (lambda W, k: W + RandomStreams(1).binomial((3,), n=1, p=k[0] / 4), [2], [5]),
}


@pytest.mark.parametrize("streams", [RandomStreams, MRG_RandomStreams])
@pytest.mark.parametrize("failure", FAILURES)
def test_a_call_that_raises_changes_no_shared_value_and_no_random_state(failure, streams):
    update, good, bad = FAILURES[failure]

    def build():
        k, noise, (A, W, B) = T.lvector("k"), streams(5), (shared(MATRIX) for _ in range(3))
        first, last = noise.uniform((3, 3)), noise.binomial((3,), p=0.5)
        updates = [(A, A - 0.1 * T.dot(first, first)), (W, update(W + 0 * first, k)), (B, B + last)]
        return function([k], first, updates=updates), (A, W, B)

    (disturbed, state), (undisturbed, expected) = build(), build()
    for _ in range(2):
        with pytest.raises((ValueError, IndexError)):
            disturbed(bad)
        assert_array_equal(disturbed(good), undisturbed(good))
        assert_array_equal([x.get_value() for x in state], [x.get_value() for x in expected])


def test_two_shared_variables_that_borrow_one_array_update_apart():
    array = np.zeros(3)
    a, b, bystander = (shared(array, borrow=True) for _ in range(3))
    function([], updates=[(a, a + 1), (b, b + 10)])()
    assert [x.get_value()[0] for x in (a, b, bystander)] == [1, 10, 0]


def test_two_shared_variables_given_one_value_stay_apart():
    a, b = shared(np.zeros(3)), shared(np.zeros(3))
    new = a + 1
    function([], updates=[(a, new), (b, new)])()
    function([], updates=[(a, a + 1)])()
    assert (a.get_value()[0], b.get_value()[0]) == (2, 1)


def test_an_argument_may_be_a_view_of_the_value_being_updated():
    p, x = shared(np.arange(4.0)), T.dvector()
    step = function([x], updates=[(p, p + x)])
    step(np.zeros(4))
    step(p.get_value(borrow=True)[::-1])
    assert p.get_value().tolist() == [3, 3, 3, 3]


@pytest.mark.parametrize("order", [1, -1])
def test_products_that_update_each_other_read_the_old_values(order):
    A, B, x = shared(MATRIX), shared(MATRIX.T + 1), T.dmatrix()
    updates = [(A, A - 0.5 * T.dot(B, x)), (B, B - 0.5 * T.dot(x, A.T))]
    function([x], updates=updates[::order])(A.get_value(borrow=True))
    assert_allclose(A.get_value(), MATRIX - 0.5 * (MATRIX.T + 1) @ MATRIX)
    assert_allclose(B.get_value(), MATRIX.T + 1 - 0.5 * MATRIX @ MATRIX.T)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


LAYOUTS = {
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=1)[:, ::2],
    "negative strides": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "broadcast": lambda array: np.broadcast_to(array[0], array.shape),
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": lambda array: np.frombuffer(
        bytearray(b"." + array.tobytes()), array.dtype, offset=1
    ).reshape(3, 3),
    "subclass": np.ma.array,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_serves_as_argument_constant_and_borrowed_value(layout):
    array = LAYOUTS[layout](MATRIX.copy())
    plain = np.array(array, "float64", order="C")
    x, W, frozen = T.dmatrix(), shared(array, borrow=True), shared(array, borrow=True)
    step = function(
        [x], T.dot(x, frozen) + x[1] * T.constant(array), updates=[(W, W - 2 * T.dot(x.T, x))]
    )
    for calls in (1, 2):
        assert_array_equal(step(array), plain @ plain + plain[1] * plain)
        assert_array_equal(W.get_value(), plain - 2 * calls * plain.T @ plain)
    assert_array_equal(array, plain)


def test_results_belong_to_the_caller():
    x, s, fixed = T.dvector(), shared(np.zeros(2)), T.constant([5.0, 6.0])
    step = function([x], [x, s, s + x, s + x, fixed], updates=[(s, s + x)])
    argument = np.ones(2)
    first = step(argument)
    for position, result in enumerate(first):
        result[:] = -position
    assert [result[0] for result in step(argument)] == [1, 1, 2, 2, 5]
    assert [result[0] for result in first] == [0, -1, -2, -3, -4]


def test_a_function_sees_a_new_value_of_another_shape():
    s = shared(np.ones(2))
    double = function([], s.sum(), updates=[(s, 2 * s)])
    assert double() == 2
    s.set_value(np.ones(5))
    assert (double(), double()) == (5, 10)


def test_threads_may_share_a_function():
    x, count = T.dvector(), shared(0)
    step = function([x], T.dot(T.outer(x, x), x + 1).sum(), updates=[(count, count + 1)])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            results = list(threads.map(lambda k: step(np.full(20 + k % 2, float(k))), range(400)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [(20 + k % 2) ** 2 * k * k * (k + 1) for k in range(400)]
    assert count.get_value() == 400


def test_no_rewrite_hides_a_nan():
    W, x = shared(np.full((2, 2), np.nan)), T.dmatrix()
    results = function([x], [0 * W, W - W, x / x, x * W, T.dot(W, x)])(np.zeros((2, 2)))
    assert np.isnan(results).all()


def test_a_nan_in_a_product_reaches_the_updated_matrix():
    # Only at a rate of 0 may BLAS skip the product.
    V, x, rate = shared(MATRIX), T.dmatrix(), T.dscalar()
    function([x, rate], updates=[(V, V - rate * T.dot(x.T, x))])(np.full((2, 3), np.nan), 0.1)
    assert np.isnan(V.get_value()).all()


@pytest.mark.parametrize("native", ["off", "auto"])
def test_another_thread_reads_whole_steps(native):
    config.native = native
    W = shared(np.zeros((300, 300)))
    step = function([], updates={W: W + 1})
    with ThreadPoolExecutor(1) as thread:
        training = thread.submit(lambda: [step() for _ in range(1500)])
        while not training.done():
            assert np.ptp(W.get_value()) == 0
    assert (W.get_value() == 1500).all()


def test_looking_at_weights_does_not_change_them():
    def trained(look_every):
        rng = np.random.RandomState(0)
        W, x = shared(rng.randn(600, 600).astype("float32") / 25), T.fmatrix()
        step = function([x], updates={W: W - T.grad(T.tanh(T.dot(x, W)).sum(), W) / 128})
        for number in range(20):
            step(rng.rand(1, 600).astype("float32"))
            if number % look_every == 0:
                W.get_value()
        return W.get_value()

    config.native = "off"
    assert_array_equal(trained(3), trained(1000))


def test_many_calls_at_once_stop_at_the_one_that_fails():
    counts, i = shared(np.zeros(3)), T.lscalar("i")
    step = function([i], {"old": counts[i]}, updates={counts: T.inc_subtensor(counts[i], 1)})
    assert step.call_many([[0], [0], [2]]) == [{"old": 0}, {"old": 1}, {"old": 0}]
    with pytest.raises(IndexError, match="7"):
        step.call_many([[1], [7], [2]])
    assert counts.get_value().tolist() == [2, 1, 1]
