"""Loops and convolutions in C."""

import sys

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.c import toolchain
from tinygraph.ifelse import ifelse
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams
from tinygraph.tensor.signal.pool import pool_2d


def recurrent_step(mode=None):
    rng, words = np.random.RandomState(0), T.lvector()
    weights = [tinygraph.shared(rng.randn(*shape) / 4) for shape in [(9, 20), (20, 20), (20, 9)]]
    (E, U, V), streams = weights, MRG_RandomStreams(1)

    def step(word, h):
        new = T.tanh(E[word] + T.dot(h, U)) * streams.binomial((20,), p=0.9, dtype="float64")
        new = ifelse(word > 0, new, h)
        return new, T.nnet.softmax(T.dot(new, V))[0]

    (_, chances), updates = tinygraph.scan(step, words[:-1], [T.zeros(20), None])
    cost = T.nnet.categorical_crossentropy(chances, words[1:]).mean()
    updates.update((w, w - slope) for w, slope in zip(weights, T.grad(cost, weights)))
    return tinygraph.function([words], cost, updates=updates, mode=mode)


def python_calls(function, *arguments):
    events = []
    function(*arguments)
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


def test_the_python_calls_of_a_step_do_not_grow_with_the_length_of_its_loops():
    step = recurrent_step()
    assert python_calls(step, np.arange(5) % 9) == python_calls(step, np.arange(300) % 9)


@pytest.mark.exhaustive
def test_32_lengths_need_at_most_six_builds(builds):
    step, reference = recurrent_step(), recurrent_step("FAST_COMPILE")
    for length in range(2, 34):
        words = np.arange(length) ** 2 % 9
        np.testing.assert_allclose(step(words), reference(words), rtol=1e-7)
    # The files with a name of their own are built once on a machine, for all programs.
    assert 0 < sum("maps.h" in source for source in builds) <= 6


@pytest.mark.parametrize(
    "images, filters, options, pooling, dtype, threads",
    [
        ((37, 3, 14, 11), (7, 3, 3, 3), {"border_mode": "half"}, "max", "float32", 2),
        ((5, 9, 21, 20), (19, 9, 5, 4), {"subsample": (2, 3)}, "average_exc_pad", "float64", 3),
        ((70, 1, 16, 16), (20, 1, 5, 5), {}, "max", "float32", 4),
        ((1, 40, 9, 30), (33, 40, 2, 3), {"filter_dilation": (2, 2)}, "sum", "float32", 16),
    ],
)
def test_convolutions_and_their_gradients_on_any_number_of_threads(
    images, filters, options, pooling, dtype, threads, monkeypatch
):
    monkeypatch.setattr(toolchain, "thread_limit", lambda: threads)
    x, K, rng = T.tensor4(dtype=dtype), T.tensor4(dtype=dtype), np.random.RandomState(0)
    y = pool_2d(T.nnet.conv2d(x, K, **options), (2, 2), True, mode=pooling)
    outputs = [y, *T.grad((y**2).sum(), [x, K])]
    values = [rng.randint(-2, 3, shape).astype(dtype) for shape in (images, filters)]  # exact sums
    native = tinygraph.function([x, K], outputs)
    wanted = tinygraph.function([x, K], outputs, "FAST_COMPILE")(*values)
    np.testing.assert_equal(native(*values), wanted)
    assert "in Python" not in native._program.sources()[1]


def test_a_loops_draws_are_the_interpreters_on_any_number_of_threads(monkeypatch):
    def draws(mode):
        streams = MRG_RandomStreams(3)
        samples, updates = tinygraph.scan(lambda: streams.uniform((31_001,)), n_steps=3)
        return tinygraph.function([], samples, updates=updates, mode=mode).call_many([[], []])

    monkeypatch.setattr(toolchain, "thread_limit", lambda: 3)
    np.testing.assert_equal(draws("FAST_RUN"), draws("FAST_COMPILE"))
