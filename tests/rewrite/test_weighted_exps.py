"""Sums, quotients and logs of weighted exps have the values and the slopes that mpmath finds."""

from functools import lru_cache

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygraph.tensor as T
from tinygraph import function, scan

MODES = ["FAST_RUN", "FAST_COMPILE"]
EXP, LOG = (np.frompyfunc(lru_cache(f), 1, 1) for f in (mpmath.exp, mpmath.log))

# Each is (numerator, divisor), with None above the line for a log. `e` is exp(a). All are 3 by n.
FORMULAS = {
    "mean": lambda e, w, v: ((e * w).sum(), e.sum()),
    "means of rows": lambda e, w, v: ((e * w).sum(1)[1], (e * v).sum(1)[1]),
    "means of columns": lambda e, w, v: ((w * e).sum(0), e.sum(0)),
    "shares": lambda e, w, v: (e * w, (e * v).sum(1)[:, None]),
    "shares of others": lambda e, w, v: (e[0] * w[0], e[1:].sum()),
    "epsilon": lambda e, w, v: (e * w, (e * v).sum(0) + 2.0**-20),
    "written out": lambda e, w, v: (e[2], e[0] * w[0] + e[1] * w[1] + e[2] * w[2]),
    "one and a sum": lambda e, w, v: (e[0], 1 + (e * w).sum()),
    "log": lambda e, w, v: (None, (e * w).sum(1)),
    "log of one more": lambda e, w, v: (None, 1 + (e * w).sum()),
    "log of two weights": lambda e, w, v: (None, (v * (w * e)).sum(0) + 1.5),
    "log written out": lambda e, w, v: (None, e[0] * w[0] + e[1] * w[1] + w[2] * e[2] + v[0]),
    "log of sums of sums": lambda e, w, v: (None, ((e * w).sum(1) * v.sum(1))[::-1].sum()),
    "log of a reshaped sum": lambda e, w, v: (None, (e * w).sum(0).reshape((-1, 1)) + e.T),
    "log of a shared sum": lambda e, w, v: (None, (e[1:] * w[1:]).sum() + e[0]),
}


def exact(name, point):
    """The values of the formula, in a flat array of mpmath's numbers."""
    a, w, v = point
    above, below = FORMULAS[name](EXP(a), w, v)
    if not all(x > 0 if above is None else x != 0 for x in np.ravel(below)):
        raise ZeroDivisionError
    return np.ravel(LOG(below) if above is None else above / below)


def exact_with_slopes(name, point):
    """The slopes are differences, with so many digits that even the smallest term shows."""
    with mpmath.workdps(550):
        point, step = np.frompyfunc(mpmath.mpf, 1, 1)(point.astype(float)), mpmath.mpf(10) ** -200
        values, slopes = exact(name, point), np.zeros(point.shape)
        for index in np.ndindex(point.shape):
            moved = point.copy()
            moved[index] += step
            slopes[index] = (exact(name, moved) - values).sum() / step
        return values.astype(float), slopes


def cancels(name, point):
    """Whether terms of opposite signs take most of a sum away, so that any formula loses digits."""
    a, w, v = point.astype(float)
    e = np.exp(a)
    sums = zip(FORMULAS[name](e, w, v), FORMULAS[name](e, abs(w), abs(v)))
    return any(np.any(abs(x) < bound / 20) for x, bound in sums if x is not None)


def random_point(rng, dtype):
    n = rng.choice([0, 1, 2, 2])
    a = rng.choice([0, 0, 0, -300, 300]) + rng.choice([1, 20, 45]) * rng.uniform(-1, 1, (3, n))
    sizes = rng.uniform(0.5, 2, (2, 3, n)) * rng.choice([1, 1, 1, 1e-6, 1e6], (2, 3, n))
    signs = rng.choice([[0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, -1]])
    return np.array([a, *sizes * rng.choice(signs, (2, 3, n))], dtype)


def check(name, dtype, mode, count):
    a, w, v = inputs = [T.matrix(dtype=dtype) for _ in range(3)]
    above, below = FORMULAS[name](T.exp(a), w, v)
    y = T.log(below) if above is None else above / below
    slopes = T.grad(y.sum(), inputs, disconnected_inputs="ignore")
    f = function(inputs, [y, *slopes], mode, on_unused_input="ignore")
    rng, sizes = np.random.default_rng(0), np.finfo(dtype)
    while count:
        point = random_point(rng, dtype)
        if cancels(name, point):
            continue
        try:
            values, slopes = exact_with_slopes(name, point)
        except ZeroDivisionError:
            continue
        if max(abs(values).max(initial=0), abs(slopes).max(initial=0)) > sizes.max / 100:
            continue
        count -= 1
        found, *found_slopes = f(*point)
        rtol, tiny, message = 2000 * sizes.eps, 1e7 * sizes.tiny, repr(point)
        assert_allclose(
            found.ravel(), values, rtol, rtol if above is None else tiny, err_msg=message
        )
        # The slope of a quotient is a difference. For an exponent, its parts are as large as this:
        part = 1 if above is None else abs(values).sum()
        assert_allclose(found_slopes[0], slopes[0], rtol, rtol * part + tiny, err_msg=message)
        assert_allclose(found_slopes[1:], slopes[1:], rtol, tiny, err_msg=message)


@pytest.mark.parametrize("dtype, mode", [("float32", "FAST_RUN"), ("float64", "FAST_COMPILE")])
@pytest.mark.parametrize("name", FORMULAS)
def test_random_points(name, dtype, mode):
    check(name, dtype, mode, count=6)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", FORMULAS)
def test_many_random_points(name):
    check(name, "float32", "FAST_RUN", count=100)


@pytest.mark.parametrize("mode", MODES)
def test_weights_of_zero_have_slopes(mode):
    a, w = T.dvectors(2)
    e, powers = T.exp(a), np.exp([0, 1, 2])
    mean, written_out = (e * w).sum() / e.sum(), e[2] / sum(e[k] * w[k] for k in range(3))
    outputs = [T.grad(mean, w), T.Rop(mean, w, w + 1), T.grad(T.log(1 + (e * w).sum()), w)]
    slope, change, slope_of_log = function([a, w], outputs, mode)([0, 1, 2], [0, 0, 0])
    assert_allclose([*slope, change, *slope_of_log], [*powers / powers.sum(), 1, *powers])
    f = function([a, w], T.grad(written_out, w), mode)
    assert_allclose(f([0, 1, 2], [0, 0, 1]), -powers / powers[2])


@pytest.mark.parametrize("mode", MODES)
def test_a_weight_of_zero_on_the_largest_exp(mode):
    a, w, p = T.fvectors(3)
    e = T.exp(a)
    f = function([a, w], T.grad((e * w).sum() / e.sum(), w), mode)
    assert_allclose(f([45, -45], [0, 1]), [1, 0], atol=1e-6)
    y = T.log((w * (p * e)).sum())
    f = function([a, w, p], [y, *T.grad(y, [a, w, p])], mode)
    value, *slopes = f([900, -50], [0, 1], [1, 1])
    assert_allclose([value, *np.ravel(slopes)], [-50, 0, 1, np.inf, 1, 0, 1], rtol=1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_a_numerator_need_not_be_a_term_of_the_divisor(mode):
    a, b, w = T.fvectors(3)
    f = function([a, b, w], T.exp(a) * w / T.exp(b).sum(), mode)
    assert_allclose(f([50], [-50], np.float32([1e-20])), np.exp(100) * 1e-20, rtol=1e-5)
    assert_allclose(f([np.inf, 100], [0], [1, 1]), np.inf)


@pytest.mark.parametrize("mode", MODES)
def test_a_sum_over_an_empty_axis(mode):
    x, s = T.dmatrix(), T.dvector()
    e = T.exp(x)
    f = function([x], [e / e.sum(0), e.T / e.T.sum(1)[:, None], T.log(e.sum(0) + 1)], mode)
    assert [y.tolist() for y in f(np.zeros((0, 2)))] == [[], [[], []], [0, 0]]
    totals, _ = scan(lambda k: (T.exp(s[:k]) / T.exp(s[:k]).sum()).sum(), T.arange(3))
    assert_allclose(function([s], totals, mode)([1, 2, 3]), [0, 1, 1])


@pytest.mark.parametrize("mode", MODES)
def test_a_nan_stays_in_its_place(mode):
    a, b = T.dvectors(2)
    f = function([a, b], T.log(T.exp(a).sum() + T.exp(b)), mode)
    assert_allclose(f([900], [np.nan, 0, np.inf]), [np.nan, 900, np.inf])


def test_the_gradient_for_an_exp_under_a_weight():
    a, w = T.dvector(), T.dscalar()
    e = T.exp(a)
    assert_allclose(T.grad(T.log((e * w)[1:].sum()), e).eval({a: [0, 0, 0], w: 3}), [0, 0.5, 0.5])
