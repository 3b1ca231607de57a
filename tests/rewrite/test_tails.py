"""Far from the middle, a value and its first two derivatives keep their digits."""

from functools import cache
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import tinygraph
import tinygraph.tensor as T
from tinygraph import function
from tinygraph.compile.function import optimised
from tinygraph.explain.algebra.textbook import RULES, slope_of_cross_entropy
from tinygraph.graph.traverse import toposort
from tinygraph.rewrite.engine import rewrite

MODES = ["FAST_RUN", "FAST_COMPILE"]
NAMES = ["erf", "erfc", "exp", "expm1", "log", "log1p"]
SYMBOLIC = SimpleNamespace(sigmoid=T.nnet.sigmoid, **{name: getattr(T, name) for name in NAMES})
EXACT = SimpleNamespace(sigmoid=mpmath.sigmoid, **{name: getattr(mpmath, name) for name in NAMES})

NEAR = [-8, -2.5, -1, 2.0**-60, 0.5, 2.5, 7, 8]
FAR = [-30, *NEAR, 30]
NEGATIVE = [-200, -40, -1, -0.5, -(2.0**-60)]

# A formula in the functions of m, and where to try it.
FORMULAS = {
    "1 + erf": (lambda m, x: 1 + m.erf(x), NEAR),
    "erf - 1": (lambda m, x: m.erf(x) - 1, NEAR),
    "1 - erfc": (lambda m, x: 1 - m.erfc(x), NEAR),
    "2 - erfc": (lambda m, x: -m.erfc(x) + 2, NEAR),
    "halves": (lambda m, x: 0.5 - m.erf(x) / 2, NEAR),
    "log erfc": (lambda m, x: m.log(m.erfc(x)), [*FAR, 1e4]),
    "log1p erf": (lambda m, x: m.log1p(m.erf(x)), FAR),
    "log cdf": (lambda m, x: m.log(0.5 * (1 + m.erf(x))), FAR),
    "log survival": (lambda m, x: m.log(1 - (m.erf(x) + 1) / 2), FAR),
    "log of thrice": (lambda m, x: m.log(3 * m.erfc(-x)), FAR),
    "sigmoid": (lambda m, x: m.sigmoid(x), [-40, -1, 2, 40]),
    "1 - sigmoid": (lambda m, x: 1 - m.sigmoid(x), [-40, -1, 2, 40]),
    "sigmoid - 1": (lambda m, x: 1 / (1 + m.exp(-x)) - 1, [-40, -1, 2, 40]),
    "log(p * (1 - p))": (lambda m, x: m.log(m.sigmoid(x) * (1 - m.sigmoid(x))), [-800, -1, 2, 800]),
    "log(1 / p)": (lambda m, x: m.log(1 / m.sigmoid(x)), [-800, -1, 2, 40]),
    "log(x * p * x)": (lambda m, x: m.log(x * m.sigmoid(x) * x), [-800, -1, 2, 40]),
    "1 - exp": (lambda m, x: 1 - m.exp(x), NEGATIVE),
    "-1 + exp": (lambda m, x: -1 + m.exp(x), NEGATIVE),
    "log(1 - exp)": (lambda m, x: m.log(1 - m.exp(x)), NEGATIVE),
    "log1p(-exp)": (lambda m, x: m.log1p(-m.exp(x)), NEGATIVE),
    "log(-expm1)": (lambda m, x: m.log(-m.expm1(x)), NEGATIVE),
    "log(exp - 1)": (lambda m, x: m.log(m.exp(x) - 1), [2.0**-60, 2, 800]),
}


@cache
def exact(name):
    formula, points = FORMULAS[name]
    with mpmath.workdps(430):  # 1 + erf(-30) cancels 400 digits
        return np.array(
            [list(mpmath.diffs(lambda x: formula(EXACT, x), x, 2)) for x in points], float
        ).T


def with_slopes(y, x):
    slope = T.grad(y.sum(), x)
    return [y, slope, T.grad(slope.sum(), x)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype, rtol", [("float32", 2e-5), ("float64", 1e-11)])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_tail_keeps_its_digits(name, dtype, rtol, mode):
    (formula, points), x = FORMULAS[name], T.vector(dtype=dtype)
    y = formula(SYMBOLIC, x)
    f = function([x], [*with_slopes(y, x), T.Rop(y, x, x.ones_like())], mode=mode)
    found = f(np.array(points, dtype))
    assert_allclose(found, exact(name)[[0, 1, 2, 1]], rtol, np.finfo(dtype).tiny)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["log cdf", "log(1 - exp)", "1 - sigmoid"])
def test_a_tail_within_a_loop(name, mode):
    (formula, points), x = FORMULAS[name], T.dvector()
    y, _ = tinygraph.scan(lambda one: formula(SYMBOLIC, one), x)
    assert_allclose(function([x], with_slopes(y, x), mode=mode)(points), exact(name), 1e-11, 1e-300)


def test_a_tail_behind_views_and_casts():
    x = T.fmatrix()
    p = T.nnet.sigmoid(x).T.flatten()[1:].astype("float64")
    assert_allclose((T.ones_like(p) - p).eval({x: [[0, 50]]}), special.expit([-50]))


def test_the_logit_of_a_sigmoid_has_the_slope_1():
    x = T.fvector()
    p = T.nnet.sigmoid(x)
    y = T.log(p / (1 - p))
    values, slopes = function([x], [y, T.grad(y.sum(), x)])([-95, 2, 95])
    assert_allclose([values, slopes], [[-95, 2, 95], [1, 1, 1]], 1e-6)


def test_a_narrow_factor_of_a_stable_formula_keeps_a_narrow_slope():
    w, n = T.fvector(), T.dvector()
    for y in T.log(T.exp(w) * T.nnet.sigmoid(n)), T.sqrt(w) * T.sqrt(w) * n:
        assert T.grad(y.sum(), w).dtype == "float32"


def test_an_epsilon_stays():
    x = T.dscalar()
    assert_allclose(T.log(1 + T.erf(x) + 1e-30).eval({x: -40}), np.log(1e-30))


def test_a_target_that_is_a_sigmoid_still_has_the_short_slope():
    a, b = T.dmatrices("a", "b")
    cost = T.nnet.binary_crossentropy(T.nnet.sigmoid(a), T.nnet.sigmoid(b)).sum()
    log = []
    rewrite(optimised([T.grad(cost, a)], "FAST_COMPILE"), RULES, log)
    assert slope_of_cross_entropy in [found.rule for found in log]


def log_add(a, b):
    return T.log(T.exp(a) + T.exp(b))


# Each is log(sum(exp(x))) for four numbers.
LOG_SUMS = {
    "nested": lambda x: log_add(log_add(log_add(x[0], x[1]), x[2]), x[3]),
    "builtin sum": lambda x: log_add(T.log(sum(T.exp(x[i]) for i in range(3))), x[3]),
    "rows": lambda x: T.log(T.exp(T.log(T.exp(x.reshape((2, 2))).sum(1))).sum()),
    "weights": lambda x: log_add(
        T.log((x.ones_like()[:2] * T.exp(x[:2])).sum()), log_add(x[2], x[3])
    ),
    "one term": lambda x: log_add(T.log(T.exp(x[0])), T.log(T.exp(x[1:]).sum())),
    "loop": lambda x: tinygraph.scan(log_add, x[1:], x[0])[0][-1],
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LOG_SUMS)
def test_impossible_terms_have_no_slope(name, dtype, mode):
    x = T.vector(dtype=dtype)
    y = LOG_SUMS[name](x)
    f = function([x], [y, T.grad(y, x), tinygraph.gradient.hessian(y, x)], mode=mode)
    for point in np.array([[-np.inf, -np.inf, 1, 2], [-np.inf, -np.inf, -np.inf, 2]], dtype):
        value, slope, curvature = f(point)
        p = special.softmax(point)
        assert_allclose(value, special.logsumexp(point), rtol=1e-6)
        assert_allclose(slope, p, atol=1e-6)
        assert_allclose(curvature, np.diag(p) - np.outer(p, p), atol=1e-6)


def shares(z, axis=None):
    return T.exp(z) / T.exp(z).sum(axis, keepdims=True)


# Each is log(softmax(z))[1] for a vector z of four.
LOG_SHARES = {
    "log first": lambda z: T.log(T.exp(z) / T.sum(T.exp(z)))[1],
    "index first": lambda z: T.log(shares(z)[1]),
    "one power": lambda z: T.log(T.exp(z[1]) / T.exp(z).sum()),
    "difference": lambda z: T.log(T.exp(z)[1]) - T.log(T.exp(z).sum()),
    "shifted": lambda z: T.log(shares(z - z.max()))[1],
    "shifted rows": lambda z: T.log(shares((m := T.stack([z, -z])) - m.max(1)[:, None], 1)[0, 1]),
    "columns": lambda z: T.log((e := T.exp(T.stack([z, -z]).T)) / e.sum(0))[1, 0],
    "transposed": lambda z: T.log(((e := T.exp(T.stack([z, -z]))).T / e.sum(1)).T)[0, 1],
    "two axes": lambda z: T.log(shares(T.stack([z, -z]).reshape((2, 2, 2)), (1, 2))[0, 0, 1]),
    "reciprocal": lambda z: T.log(T.exp(z) * (1 / T.exp(z).sum()))[1],
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", LOG_SHARES)
def test_any_softmax_that_is_written_out(name, mode):
    z = T.fvector()
    y = LOG_SHARES[name](z)
    f = function([z], [y, T.grad(y, z), tinygraph.gradient.hessian(y, z)], mode=mode)
    for point in np.float32([[1000, 0, -1000, 999], [-500, -501, -502, -900], [0.5, 1, 2, -1]]):
        value, slope, curvature = f(point)
        p = special.softmax(point)
        assert_allclose(value, special.log_softmax(point)[1], rtol=1e-5)
        assert_allclose(slope, np.eye(4)[1] - p, atol=1e-6)
        assert_allclose(curvature, np.outer(p, p) - np.diag(p), atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_a_softmax_with_a_mask(mode):
    z, mask = T.fvectors(2)
    p = T.exp(z) * mask / (T.exp(z) * mask).sum()
    value, slope = function([z, mask], [p, T.grad(p[0], z)], mode=mode)([500, 900, 500], [1, 0, 1])
    assert_allclose([value, slope], [[0.5, 0, 0.5], [0.25, 0, -0.25]], atol=1e-6)


W = np.array([3.0, 0, 4])
CURVATURES = {
    "norm": (lambda w: w.norm(2), (np.eye(3) - np.outer(W, W) / 25) / 5),
    "squared norm": (lambda w: w.norm(2) ** 2, 2 * np.eye(3)),
    "along an axis": (lambda w: T.sqr(T.stack([w, 0 * w]).norm(2, axis=1)).sum(), 2 * np.eye(3)),
    "cubes": (lambda w: w.norm(3) ** 3, np.diag(6 * W)),
    "fourth powers": (lambda w: w.norm(4) ** 4, np.diag(12 * W**2)),
    "view": (lambda w: T.sqr(abs(w)[::-1]).sum(), 2 * np.eye(3)),
    "product": (lambda w: (0.5 * abs(w) * abs(w)).sum(), np.eye(3)),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CURVATURES)
def test_a_norm_curves_where_an_entry_is_zero(name, mode):
    (build, expected), w = CURVATURES[name], T.dvector()
    outputs = [
        tinygraph.gradient.hessian(build(w), w),
        T.Rop(T.grad(build(w), w), w, w.ones_like()),
    ]
    hessian, product = function([w], outputs, mode=mode)(W)
    assert_allclose(hessian, expected, atol=1e-12)
    assert_allclose(product, expected.sum(1), atol=1e-12)


@pytest.mark.parametrize(
    "step",
    [lambda h, x: h + T.exp(-h) / (1 + h * h), lambda h, x: (p := h * T.exp(x)) / p.sum()],
    ids=["no softmax", "filter"],
)
def test_a_long_chain_of_quotients_has_a_gradient_in_proportion(step):
    def size(steps):
        h = x = T.dvector()
        for _ in range(steps):
            h = step(h, x)
        return len(toposort([T.grad(h[0], x)]))

    assert size(20) < 2.2 * size(10)
