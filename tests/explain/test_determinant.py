"""The derivatives of det, where a matrix has no inverse too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from printed import computed, module, run

import tinygraph.tensor as T
from tinygraph import explain
from tinygraph.tensor.nlinalg import det

SINGULAR = np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 5]])
REGULAR = SINGULAR + np.eye(3)


@pytest.mark.parametrize(("at", "word"), [(SINGULAR, "cofactors(A)"), (REGULAR, "inverse(A).T")])
def test_the_rule_needs_an_inverse_only_where_there_is_one(at, word):
    A = T.dmatrix("A")
    cost = T.exp(det(A) / 50)
    want = computed(T.grad(cost, A), {A: at})
    worked = explain.derivation(cost, A, {A: at})
    assert word in str(worked).split("Result")[1]
    assert_allclose(worked[-1].eval(), want, atol=1e-12)
    assert_allclose(run(worked, cost, {A: at})("dA"), want, atol=1e-12)
    assert_allclose(module(worked.code())["compute"](at)[1], want, atol=1e-12)
    assert word.split("(")[0] in worked.html() and worked.picture().source


@pytest.mark.parametrize("options", [{"mode": "forward"}, {"order": 2}])
def test_a_singular_matrix_along_a_direction(options):
    A, direction = T.dmatrix("A"), np.arange(9.0).reshape(3, 3)
    moving = det(A) if "mode" in options else T.grad(det(A), A)
    want = computed(T.Rop(moving, A, direction), {A: SINGULAR})
    worked = explain.derivation(det(A), A, {"A": SINGULAR, "A_dot": direction}, **options)
    assert_allclose(worked[-1].eval(), want, atol=1e-12)


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize("rank", [1, 3, 4])
def test_higher_derivatives_are_exported(size, rank):
    numbers = np.random.RandomState(0)
    at = numbers.normal(size=(size, rank)) @ numbers.normal(size=(rank, size))
    A = T.dmatrix("A")
    derivatives = [T.grad(det(A), A)]
    for _ in range(2):
        derivatives.append(T.grad(T.sum(derivatives[-1] * numbers.normal(size=at.shape)), A))
    exported = module(explain.to_numpy([A], derivatives))["compute"](at)
    for got, want in zip(exported, computed(derivatives, {A: at}), strict=True):
        assert_allclose(got, want, atol=1e-9, strict=True)


@pytest.mark.parametrize(
    ("at", "first_row"),
    [
        (np.arange(1, 10).reshape(3, 3) / 10, [[0, 0, 0], [0, 0.9, -0.8], [0, -0.6, 0.5]]),
        ([[1, 2], [2, 4]], [[0, 0], [0, 1]]),
    ],
)
def test_the_hessian_at_and_near_a_singular_matrix(at, first_row):
    A = T.dmatrix("A")
    with_values = explain.hessian(det(A), A, {A: at})
    assert "inverse" not in str(with_values)
    assert_allclose(with_values.eval()[0, 0], first_row, atol=1e-12)
    assert_allclose(explain.hessian(det(A), A).eval({A: at})[0, 0], first_row, atol=1e-12)
    direction = np.zeros(np.shape(at))
    direction[0, 0] = 1
    worked = explain.derivation(det(A), A, {"A": at, "A_dot": direction}, order=2)
    assert_allclose(worked[-1].eval(), first_row, atol=1e-12)


def test_the_jacobian_at_a_singular_matrix():
    A = T.dmatrix("A")
    assert_allclose(explain.jacobian(det(A), A).eval({A: [[1, 2], [2, 4]]}), [[4, -2], [-2, 1]])
