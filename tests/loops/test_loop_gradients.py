import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygraph.tensor as T
from tinygraph import Lop, Rop, function, shared
from tinygraph.gradient import NullTypeGradError, hessian, jacobian
from tinygraph.loops import ifelse, scan, until
from tinygraph.tensor.shared_randomstreams import RandomStreams


def recurrent(x, w, **options):
    return scan(lambda row, h: T.tanh(row + T.dot(h, w)), x, w[0], **options)[0]


def with_taps(x, w):
    return scan(
        lambda before, after, old, last: T.sin(before * old + T.dot(last, w) * after),
        dict(input=x, taps=[-1, 1]),
        dict(initial=x[:3] * 2, taps=[-3, -1]),
        go_backwards=True,
    )[0]


def through_updates(x, w):
    s = shared(np.array([0.5, -0.3]))
    return scan(lambda row: {s: T.tanh(T.dot(s, w) + row)}, x)[1][s]


def through_a_hidden_state(x, w):
    def step(row, a, b):
        return b * row, T.cos(T.dot(a, w)), a * a

    return scan(step, x, [np.ones(2), np.ones(2), None])[0][2]


def descending(x, w):
    return scan(
        lambda row, v: v - 0.1 * T.grad(T.log(T.nnet.sigmoid(T.dot(row, v))).sum(), v), x, w
    )[0][-1]


def branching(x, w):
    def step(i, h):
        return ifelse(i < x.shape[0], T.tanh(T.dot(x[i], w) * h), h * h)

    return scan(step, T.arange(7), w[1])[0]


LOOPS = {
    "recurrent": recurrent,
    "short": lambda x, w: recurrent(x, w, n_steps=3, go_backwards=True),
    "taps": with_taps,
    "updates": through_updates,
    "hidden state": through_a_hidden_state,
    "gradient in the step": descending,
    "ifelse in the step": branching,
    "loop in a branch": lambda x, w: ifelse(
        x.shape[0] > 2, recurrent(x, w), recurrent(x, w, n_steps=9)
    ),
    "until": lambda x, w: scan(
        lambda i, h: (T.sin(h * x[i]) + w[0], until(i >= 2)), T.arange(9), w[1]
    )[0],
    "growing slice": lambda x, w: scan(
        lambda i: T.tanh(T.dot(x[: i + 1], w)).sum(axis=0), T.arange(4)
    )[0],
    "nested": lambda x, w: scan(lambda row, h: recurrent(x * row, w * h)[-1], x, w[0], n_steps=2)[
        0
    ],
    "same output twice": lambda x, w: T.mul(
        *scan(lambda row, h: [T.sin(h * row)] * 2, x, [w[0], None])[0]
    ),
    "output that never changes": lambda x, w: T.mul(*scan(lambda row: [row, w[0] ** 2], x)[0]),
}


@pytest.mark.parametrize("name", LOOPS)
def test_derivatives_match_finite_differences_in_both_modes(name):
    variables, random = [T.matrix("x"), T.matrix("w")], np.random.RandomState(0)
    point, direction = (
        [random.uniform(-1, 1, shape) for shape in [(5, 2), (2, 2)]] for _ in range(2)
    )
    y = LOOPS[name](*variables)
    cost = T.sin(y).sum()
    slope = sum((g * d).sum() for g, d in zip(T.grad(cost, variables), direction))
    curvature = sum((g * d).sum() for g, d in zip(T.grad(slope, variables), direction))
    outputs = [cost, slope, y, slope, curvature, Rop(y, variables, direction)]
    f = function(variables, outputs[:3])
    above, below = (f(*[p + step * d for p, d in zip(point, direction)]) for step in (1e-6, -1e-6))
    tuned, interpreted = (
        function(variables, outputs[3:], mode)(*point) for mode in ("FAST_RUN", "FAST_COMPILE")
    )
    for exact, oracle, a, b in zip(tuned, interpreted, above, below):
        assert_allclose(exact, (a - b) / 2e-6, rtol=1e-6, atol=1e-7)
        assert_allclose(exact, oracle, rtol=1e-10, atol=1e-12)


def test_truncation_cuts_off_the_early_steps_and_the_initial_state():
    x, first = T.vector(), T.scalar()
    y, _ = scan(lambda v, h: 2 * h + v, x, first, truncate_gradient=2)
    slopes = function([x, first], T.grad(y[-1], [x, first]))
    assert [g.tolist() for g in slopes([1, 1, 1], 1)] == [[0, 2, 1], 0]
    assert [g.tolist() for g in slopes([1, 1], 1)] == [[2, 1], 4]


@pytest.mark.parametrize(
    "kept, expected", [(2, [0, 0, 0]), (3, [0, 0, 2]), (4, [0, 4, 2]), (5, [4, 4, 2])]
)
def test_truncation_keeps_the_initial_rows_that_the_last_steps_tap(kept, expected):
    first = T.vector()
    y, _ = scan(
        lambda old: 2 * old, None, dict(initial=first, taps=[-3]), n_steps=5, truncate_gradient=kept
    )
    assert T.grad(y[2:].sum(), first).eval({first: [1, 1, 1]}).tolist() == expected


def test_a_draw_blocks_only_the_gradients_that_pass_through_it():
    x, p = T.vector(), T.scalar()
    y, updates = scan(lambda v: v * RandomStreams(0).binomial((), p=p, dtype="float64"), x)
    assert_allclose(function([x, p], T.grad(y.sum(), x), updates=updates)([3, 4], 1), [1, 1])
    with pytest.raises(NullTypeGradError):
        T.grad(y.sum(), p)


def test_gradients_keep_float32():
    x, w = T.fmatrix(), T.fmatrix()
    assert [g.dtype for g in T.grad(recurrent(x, w).sum() * np.float64(2), [x, w])] == [
        "float32"
    ] * 2


def test_known_gradients_replace_but_lop_and_rop_add_up():
    x = T.scalar()
    y = 3 * x
    z = y * y
    results = [
        T.grad(z, x, known_grads={y: 1.0}),
        Lop([y, z], x, [1.0, 1.0]),
        *Rop([y, z, z], x, 1.0),
    ]
    assert function([x], results, on_unused_input="ignore")(2) == [3, 39, 3, 36, 36]


def test_jacobian_rows_share_one_draw():
    x = T.vector()
    y = x * RandomStreams(0).uniform((3,))
    values, rows = function([x], [y, jacobian(y, x)])([1, 1, 1])
    assert_allclose(rows, np.diag(values))


def test_hessian_passes_through_a_loop():
    x = T.vector()
    product = scan(T.mul, x, np.float64(1))[0][-1]
    assert_allclose(hessian(product, x).eval({x: [2, 3, 5]}), [[0, 5, 3], [5, 0, 2], [3, 2, 0]])
    assert_allclose(hessian(x.sum(), x).eval({x: [2, 3]}), np.zeros((2, 2)))
