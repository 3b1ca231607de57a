"""The less common functions, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygraph
import tinygraph.tensor as T

A = np.array([[2.0, 0, 1], [-1, 3, 0], [0.5, 1, 4]])


@pytest.mark.parametrize(
    "build, expected",
    [
        (T.nlinalg.det, np.linalg.det(A)),
        (T.nlinalg.matrix_inverse, np.linalg.inv(A)),
        (lambda x: T.grad(T.log(T.nlinalg.det(x)), x), np.linalg.inv(A).T),
        (
            lambda x: T.grad(T.nlinalg.matrix_inverse(x)[0, 1], x),
            -np.outer(np.linalg.inv(A)[0], np.linalg.inv(A)[:, 1]),
        ),
        (lambda x: x.nonzero_values(), A[A != 0]),
        (lambda x: T.stack(divmod(x, 2)), divmod(A, 2)),
        (lambda x: T.stacklists([[x[0, 0], x[1, 1]], [x[2, 2], x[1, 0]]]), [[2, 3], [4, -1]]),
        (lambda x: T.horizontal_stack(*T.split(x, [1, 2], 2, axis=1)[::-1]), np.roll(A, -1, 1)),
        (lambda x: T.bincount(T.constant([1, 1, 3]), x[0], 5), [0, 2, 0, 1, 0]),
        (lambda x: T.grad(T.specify_shape(x, (3, 3)).sum(), x), np.ones((3, 3))),
        (lambda x: T.nnet.sigmoid_binary_crossentropy(1000 * x, 0), np.logaddexp(0, 1000 * A)),
    ],
)
def test_values(build, expected):
    x = T.dmatrix()
    assert_allclose(build(x).eval({x: A}), expected, atol=1e-12)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: T.specify_shape(x, (3, 1)),
        lambda x: T.specify_shape(x[:1], (3, 3)),
        lambda x: T.split(x, [1, 1], 2)[0],
    ],
)
def test_a_promised_shape_is_checked(build):
    with pytest.raises(ValueError, match="mismatch"):
        build(tinygraph.shared(A)).eval()


@pytest.mark.parametrize("shape", [(3,), (1, 3, 1)])
def test_batch_normalisation(shape):
    x = np.random.RandomState(0).randn(4, 3, 5)
    gamma, beta, mean, variance = (
        tinygraph.shared(np.full(shape, value)) for value in (2.0, 1.0, 0.0, 1.0)
    )
    results = T.nnet.bn.batch_normalization_train(
        x, gamma, beta, "spatial", 1e-4, 0.25, mean, variance
    )
    y, batch_mean, scale = tinygraph.function(
        [], results[:3], updates=list(zip([mean, variance], results[3:]))
    )()
    centred = x - x.mean((0, 2), keepdims=True)
    assert_allclose(y, 2 * centred / np.sqrt(x.var((0, 2), keepdims=True) + 1e-4) + 1)
    assert_allclose(scale, (x.var((0, 2)) + 1e-4).reshape(shape) ** -0.5)
    assert_allclose(mean.get_value(), batch_mean / 4)
    assert_allclose(variance.get_value().ravel(), 0.75 + x.var((0, 2), ddof=1) / 4)


def test_types_that_theano_gives():
    assert T.sort(T.row()).broadcastable == (True, False)
    assert (T.fvector().var().dtype, T.fvector().var(ddof=1).dtype) == ("float32", "float64")


def test_a_size_of_minus_one_comes_from_the_parameters():
    sample = T.shared_randomstreams.RandomStreams(1).normal(
        (2, -1, 3), avg=tinygraph.shared(np.zeros((4, 3)))
    )
    assert sample.eval().shape == (2, 4, 3)
