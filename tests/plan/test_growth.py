"""What must not grow with the shapes met, the distance of a tap or the number of updates."""

import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.compile import program
from tinygraph.ifelse import ifelse
from tinygraph.plan.instructions import work_of


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# Shapes

SQUARES = {
    "mask": (lambda n: T.arange(n)[:, None] >= T.arange(n), lambda n: n * (n + 1) / 2),
    "eye": (T.eye, lambda n: n),
    "triangle": (lambda n: T.triu(T.ones((n, n)), 1), lambda n: n * (n - 1) / 2),
    "range": (lambda n: T.arange(n * n).reshape((n, n)) % 2, lambda n: n * n // 2),
    "set": (lambda n: T.set_subtensor(T.zeros((n, n))[0], 1), lambda n: n),
}


@pytest.mark.parametrize("name", SQUARES)
def test_what_follows_from_a_shape_is_not_kept_for_each_shape(name):
    tinygraph.config.native = "off"
    square, total = SQUARES[name]

    def held(count):
        x = T.matrix()
        f = tinygraph.function([x], (T.dot(x, x.T) * square(x.shape[0])).sum())
        lengths, results = range(400, 400 + count), []
        peak = peak_bytes(lambda: results.extend(f(np.ones((n, 1))) for n in lengths))
        assert_array_equal(results, [total(n) for n in lengths])
        return peak

    held(1)  # which imports BLAS
    assert held(20) < 2 * held(1)


@pytest.mark.parametrize("n", [5, 100])
def test_a_shape_may_follow_from_a_large_mask(n):
    x = T.matrix()
    mask = T.triu(T.ones_like(x))
    count = mask.sum().astype("int64")
    steps, _ = tinygraph.scan(lambda: x[0, 0], n_steps=count)
    f = tinygraph.function([x], [x[mask.nonzero()], (2 * x).flatten()[:count], steps])
    assert [result.sum() for result in f(np.ones((n, n)))] == [
        n * (n + 1) / 2 * factor for factor in (1, 2, 1)
    ]


# Taps


def tapped(distance, mode=None, **more):
    x, first, w = T.matrix(), T.matrix(), tinygraph.shared(0.5)
    h, _ = tinygraph.scan(
        lambda row, far, near: T.tanh(row + w * far + near / 10),
        x,
        dict(initial=first, taps=[-distance, -1]),
        **more,
    )
    return tinygraph.function([x, first], [h, *T.grad(h.sum(), [w, x, first])], mode)


@pytest.mark.parametrize("more", [{}, {"truncate_gradient": 290}])
def test_a_far_tap_takes_no_more_memory(more):
    tinygraph.config.native = "off"

    def held(distance):
        f, arguments = tapped(distance, **more), [np.ones((300, 500)), np.ones((distance, 500))]
        return peak_bytes(lambda: f(*arguments))

    assert max(held(12), held(60)) < 1.5 * held(2)


def test_a_far_tap_takes_no_more_work(monkeypatch):
    plans, make_plan = [], program.make_plan
    monkeypatch.setattr(program, "make_plan", lambda *a: plans.append(make_plan(*a)) or plans[-1])
    for distance in (20, 200):
        tapped(distance)(np.ones((1000, 50)), np.ones((distance, 50)))
    near, far = (sum(times * work_of(x) for x, times in plan.walk()) for plan in plans)
    assert far < 1.2 * near


@pytest.mark.parametrize(
    "mode, native", [("FAST_RUN", "off"), ("FAST_RUN", "auto"), ("FAST_COMPILE", "off")]
)
@pytest.mark.parametrize("length", [0, 7, 50])
def test_a_far_tap_gives_what_a_loop_in_python_does(length, mode, native):
    tinygraph.config.native = native
    rng = np.random.RandomState(0)
    x, first = rng.randn(length, 3), rng.randn(20, 3)
    h = np.vstack([first, x])
    for t in range(20, len(h)):
        h[t] = np.tanh(h[t] + h[t - 20] / 2 + h[t - 1] / 10)
    slopes = np.vstack([0 * first, np.ones_like(x)])
    for t in reversed(range(20, len(h))):
        slopes[t] *= 1 - h[t] ** 2
        slopes[t - 20] += slopes[t] / 2
        slopes[t - 1] += slopes[t] / 10
    expected = h[20:], (slopes[20:] * h[:-20]).sum(), slopes[20:], slopes[:20]
    for result, value in zip(tapped(20, mode)(x, first), expected):
        assert_allclose(result, value)


# Updates


def swaps(a, b):
    return [*zip(a, b), *zip(b, a)]


def rotation(a, b):
    return list(zip(a, [*a[1:], a[0]]))


def chain(a, b):
    """Each new value reads the one before, and the last is needed before the commit."""
    updates, total = [], 0
    for x in a:
        total = total + x
        updates.append((x, total))
    return [*updates, (b[0], total - total.max(keepdims=True))]


def slopes_of(weights):
    h = weights[0]
    for w in weights:
        h = T.tanh(h * w)
    return T.grad(h.sum(), weights)


def momentum_and_averages(a, b):
    updates = []
    for w, slope, velocity in zip(a, slopes_of(a), b):
        average, faster = tinygraph.shared(w.get_value()), 0.9 * velocity - slope
        updates += [(velocity, faster), (w, w + faster), (average, (average + w + faster) / 2)]
    return updates


def choices(a, b):
    skip = b[0][0] > 0
    return [(w, ifelse(skip, 0.9 * w, w - slope)) for w, slope in zip(a, slopes_of(a))]


def variables(count):
    return [[tinygraph.shared(np.full(2, side + n / 100)) for n in range(count)] for side in (0, 1)]


@pytest.mark.parametrize("updates", [swaps, rotation, chain, momentum_and_averages, choices])
def test_planning_is_linear_in_the_updates(updates):
    tinygraph.config.native = "off"

    def calls_made(count):
        pairs, calls = updates(*variables(count)), [0]

        def note(*event):
            calls[0] += 1

        sys.setprofile(note)
        try:
            tinygraph.function([], updates=pairs)()
        finally:
            sys.setprofile(None)
        return calls[0]

    assert calls_made(80) < 4.5 * calls_made(20)


@pytest.mark.parametrize("seed", range(30))
def test_updates_that_read_each_other_all_see_the_old_values(seed):
    tinygraph.config.native = "off"
    rng, (weights, _) = np.random.RandomState(seed), variables(8)
    terms, values = list(weights), [w.get_value() for w in weights]
    for _ in weights:  # each new value reads two old or new ones
        a, b = rng.randint(len(terms), size=2)
        terms.append(terms[a] - terms[b] if a != b else terms[a])
        values.append(values[a] - values[b] if a != b else values[a])
    order = 8 + rng.permutation(8)
    tinygraph.function([], updates=[(w, terms[k]) for w, k in zip(weights, order)])()
    assert_array_equal([w.get_value() for w in weights], [values[k] for k in order])
