"""Habits of Theano's `grad` that ported code relies on. The expected values are those of Theano 1.0.5."""

import numpy as np
import pytest

import tinygraph.tensor as T
from tinygraph import function, shared


def test_a_float64_cost_does_not_widen_the_gradients_of_float32_layers():
    x, W, b = T.fmatrix(), shared(np.ones((2, 2), "float32")), shared(np.zeros(2, "float32"))
    cost = T.tanh(T.dot(x, W) + b).sum() / x.shape[0]
    assert cost.dtype == "float64"
    function([x], updates=[(p, p - np.float32(0.5) * T.grad(cost, p)) for p in (W, b)])([[1, -1]])
    assert W.get_value().tolist() == [[0.5, 0.5], [1.5, 1.5]]


@pytest.mark.parametrize(
    "build, dtype",
    [
        (lambda x, wide: x * wide[0], "float64"),
        (lambda x, wide: x.astype("float64"), "float64"),
        (lambda x, wide: T.dot(wide, x), "float64"),
        (lambda x, wide: x * wide, "float32"),
        (lambda x, wide: T.exp(x) * wide[0], "float32"),
        (lambda x, wide: x[::-1] * wide[0], "float32"),
    ],
)
def test_a_gradient_is_float64_only_where_the_variable_itself_meets_float64(build, dtype):
    x = T.fvector()
    assert T.grad(build(x, T.dmatrix()).sum(), x).dtype == dtype


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
@pytest.mark.parametrize(
    "build, slopes",
    [
        (lambda x: T.switch(x > 0, T.log(x), 0), [0, 1, 0, 0.25]),
        (lambda x: T.switch(T.eq(x, 0), 0, 1 / x), [0, -1, -1, -1 / 16]),
        (lambda x: T.switch(x > 0, T.sqrt(x), 0), [0, 0.5, 0, 0.25]),
        (lambda x: T.switch(x > 0, x * T.log(x), 0), [0, 1, 0, 1 + np.log(4)]),
        (lambda x: T.switch(x > 0, x, T.exp(1000 * x) - 1), [1000, 1, 0, 1]),
    ],
)
def test_what_a_switch_discards_has_no_gradient_even_where_it_is_not_finite(build, slopes, mode):
    x = T.dvector()
    np.testing.assert_allclose(
        function([x], T.grad(build(x).sum(), x), mode=mode)([0, 1, -1, 4]), slopes
    )


def test_a_known_gradient_replaces_what_the_cost_sends():
    x = T.dscalar()
    h = 2 * x
    assert T.grad(h * x, x, known_grads={h: 10.0}).eval({x: 3}) == 6 + 2 * 10


def test_lop_adds_up_outputs_that_depend_on_each_other():
    x = T.dscalar()
    h = 2 * x
    assert T.Lop([h, h * x], x, [10.0, 1.0]).eval({x: 3}) == 12 + 2 * 10


@pytest.mark.parametrize(
    "build",
    [
        lambda row: T.ones(row.shape),
        lambda row: T.alloc(1.0, row.shape[-2], 2),
        lambda row: row[0].reshape(row.shape),
        lambda row: T.tile(row, (1, 1)),
    ],
)
def test_the_length_of_a_broadcastable_axis_makes_a_broadcastable_axis(build):
    row, matrix = T.drow(), T.dmatrix()
    assert (build(row).broadcastable, build(matrix).broadcastable) == (
        (True, False),
        (False, False),
    )
    total = (build(row) * matrix).sum()
    assert total.eval({row: [[1, 1]], matrix: np.ones((3, 2))}) == 6
