"""A sparse matrix may store a place twice, out of order, or with a 0. It still means its dense self."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from slopes import check_gradients

import tinygraph
import tinygraph.tensor as T
from tinygraph import sparse

DATA = np.array([0.3, 0.5, -0.4, 0.0, 0.7, -0.7, 0.2])
STRUCTURE = np.int32([2, 0, 2, 1, 1, 1, 0]), np.int32([0, 3, 4, 7]), np.int32([3, 3])
DENSE = np.random.RandomState(0).rand(3, 3)
OTHER = scipy.sparse.csr_matrix(np.triu(DENSE, 1))

# Each has its meaning for a dense x, which stores the places where `stored` is 1.
CASES = {
    "itself": (lambda x: x, lambda x, stored: x),
    "transpose": (lambda x: -x.T, lambda x, stored: -x.T),
    "sum": (lambda x: x + x.T + OTHER, lambda x, stored: x + x.T + OTHER.toarray()),
    "product": (lambda x: x * (x + OTHER), lambda x, stored: x * (x + OTHER.toarray())),
    "times dense": (lambda x: x * DENSE, lambda x, stored: x * DENSE),
    "tanh": (sparse.tanh, lambda x, stored: np.tanh(x)),
    "exp": (sparse.structured_exp, lambda x, stored: np.exp(x) * stored),
    "row added": (
        lambda x: sparse.structured_add_s_v(x, DENSE[0]),
        lambda x, stored: x + DENSE[0] * stored,
    ),
    "data added": (lambda x: sparse.add_s_s_data(x, x), lambda x, stored: 2 * x),
    "scaled": (lambda x: sparse.row_scale(x, DENSE[0]), lambda x, stored: x * DENSE[0, :, None]),
    "total": (lambda x: sparse.sp_sum(x, 0, sparse_grad=True), lambda x, stored: x.sum(0)),
    "dot": (lambda x: sparse.dot(x, DENSE), lambda x, stored: x @ DENSE),
    "structured dot": (lambda x: x @ DENSE, lambda x, stored: x @ DENSE),
    "sparse dot": (lambda x: sparse.structured_dot(x, x), lambda x, stored: x @ x),
    "true dot": (lambda x: sparse.true_dot(x, DENSE), lambda x, stored: x @ DENSE),
    "sampled": (
        lambda x: sparse.sampling_dot(DENSE, DENSE, x),
        lambda x, stored: x * (DENSE @ DENSE.T),
    ),
    "part": (lambda x: x[[2, 0, 2], 1:], lambda x, stored: x[[2, 0, 2], 1:]),
    "diagonal": (sparse.diag, lambda x, stored: x.diagonal()),
    "joined": (lambda x: sparse.hstack([x, x.T]), lambda x, stored: np.hstack([x, x.T])),
    "sorted": (sparse.ensure_sorted_indices, lambda x, stored: x),
}


def dense(x):
    return x.toarray() if hasattr(x, "toarray") else x


def matrix(format, data):
    return getattr(scipy.sparse, f"{format}_matrix")((data, *STRUCTURE[:2]), (3, 3))


@pytest.mark.parametrize("format", ["csr", "csc"])
@pytest.mark.parametrize("name", CASES)
def test_values_and_slopes_are_those_of_the_dense_matrix(name, format):
    build, meaning = CASES[name]

    def symbolic(data):
        return dense(build(sparse.CSM(format)(data, *STRUCTURE)))

    def numeric(data):
        return meaning(dense(matrix(format, data)), dense(matrix(format, np.ones(7))) > 0)

    data, direction = T.dvector(), np.linspace(1, 2, 7)
    y = symbolic(data)
    value, change = tinygraph.function([data], [y, T.Rop(y, data, direction)])(DATA)
    assert_allclose(value, numeric(DATA), atol=1e-12)
    ahead, behind = numeric(DATA + 1e-6 * direction), numeric(DATA - 1e-6 * direction)
    assert_allclose(change, (ahead - behind) / 2e-6, atol=1e-7)
    check_gradients(symbolic, DATA)


def test_entries_in_one_place_keep_their_own_slopes():
    def both(data):
        x = sparse.CSR(data, *STRUCTURE)
        return sparse.csm_data(x) * np.arange(7) + (x.toarray() * DENSE).sum()

    check_gradients(both, DATA)
    data = T.dvector()
    entries = sparse.csm_data(sparse.CSC(data, *STRUCTURE))
    assert_allclose(entries.eval({data: DATA}), DATA)
    assert_allclose(T.Rop(entries, data, np.arange(7.0)).eval({data: DATA}), np.arange(7))


def test_the_structured_gradient_of_an_input_holds_each_place_once():
    x, direction, at = sparse.csr_fmatrix(), sparse.csr_fmatrix(), matrix("csr", DATA.astype("f"))
    stored = dense(matrix("csr", np.ones(7))) > 0
    for cost in (x.toarray().sum(), sparse.sp_sum(x, sparse_grad=True), (x @ np.ones(3)).sum()):
        assert_allclose(T.grad(cost, x).eval({x: at}).toarray(), stored)
        assert_allclose(T.Rop(cost, x, direction).eval({x: at, direction: at}), 0.6, rtol=1e-6)
    assert at.nnz == 7
