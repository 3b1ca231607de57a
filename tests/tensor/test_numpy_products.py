"""`@`, and NumPy's own functions when they are given a variable."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose
from slopes import check_gradients, symbols

import tinygraph.tensor as T
from tinygraph import explain


def random(*shape):
    return np.random.RandomState(sum(shape)).rand(*shape)


@pytest.mark.parametrize(
    "left, right",
    [
        ((3,), (3,)),
        ((2, 3), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 4, 3), (3,)),
        ((2, 4, 3), (3, 5)),
        ((4, 3), (2, 6, 3, 5)),
        ((2, 4, 3), (2, 3, 5)),
        ((1, 4, 3), (2, 3, 5)),
        ((2, 1, 4, 3), (6, 3, 1)),
        ((0, 4, 3), (1, 3, 5)),
        ((2, 4, 0), (2, 0, 5)),
    ],
)
def test_the_operator_is_numpys_matmul(left, right):
    a, b = random(*left), random(*right)
    x, y = symbols([a, b])
    for found in ((x @ y).eval({x: a, y: b}), (a @ y).eval({y: b}), (x @ b).eval({x: a})):
        assert found.shape == (a @ b).shape
        assert_allclose(found, a @ b)
    check_gradients(operator.matmul, a, b)


def test_a_product_of_stacks_is_exported():
    a, b, names = random(1, 4, 3), random(2, 3, 5), {}
    x, y = symbols([a, b])
    exec(explain.to_numpy([x, y], x @ y), names)
    assert_allclose(names["compute"](a, b), a @ b)


def test_the_operator_refuses_what_numpy_refuses():
    x, y = T.ftensor4("x"), T.ftensor4("y")
    assert (x @ y).dtype == "float32"
    for scalar_product in (lambda: x @ 2, lambda: 2 @ x, lambda: T.scalar() @ T.vector()):
        with pytest.raises(ValueError, match="no scalar"):
            scalar_product()
    for shape, cause in [((3, 2, 5, 4), "do not broadcast"), ((2, 3, 4, 5), "each row")]:
        with pytest.raises(ValueError, match=rf"(?s){cause}.*x has shape \(2, 3, 4, 5\)"):
            (x @ y).eval({x: np.ones((2, 3, 4, 5), "f"), y: np.ones(shape, "f")})


@pytest.mark.parametrize(
    "product", [np.dot, np.inner, np.vdot, np.outer, np.matmul, np.tensordot, np.multiply]
)
def test_numpys_products_are_products(product):
    a, b = random(3, 3), random(3, 3) ** 2
    x, y = T.constant(a), T.constant(b)
    for pair in [(x, y), (a, y), (x, b)]:
        assert_allclose(product(*pair).eval(), product(a, b))


@pytest.mark.parametrize(
    "product",
    [
        lambda x: np.eye(3).dot(x),
        lambda x: np.ones(3).dot(x),
        lambda x: np.dot(x, x, out=np.empty(())),
        lambda x: np.kron(x, x),
        lambda x: np.einsum("i,i", x, x),
        lambda x: np.convolve(x, x),
        lambda x: np.multiply.outer(x, x),
        lambda x: np.linalg.multi_dot([x, x]),
        np.linalg.norm,
    ],
)
def test_the_other_products_name_ours(product):
    with pytest.raises(TypeError, match=r"T\.dot"):
        product(T.dvector())


def test_the_rest_of_numpy_takes_a_variable_as_one_object():
    at = np.array([1.0, 2])
    x, s = T.as_tensor_variable(at), T.constant(3.0)
    assert_allclose(np.exp(x).eval(), np.exp(at))
    assert_allclose(np.sum([x, x]).eval(), 2 * at)
    assert np.prod([x.shape[0], x.shape[0]]).eval() == 4
    assert np.dot(at, [s, s]).eval() == 9
    assert np.ndim(x) == 1 and np.asarray(x)[()] is x
    for listed in (np.array([x, s]), np.array([x, s], object), np.stack([x, s])):
        assert listed.shape == (2,) and listed[0] is x and listed[1] is s


def test_an_array_on_the_left_of_an_operator_gives_a_variable():
    a, b = np.array([5, 2, 3]), np.array([2, 2, 4])
    x = T.constant(b)
    for name in "add sub mul truediv floordiv mod pow and_ or_ xor lt le gt ge".split():
        apply = getattr(operator, name)
        assert_allclose(apply(a, x).eval(), apply(a, b))
        assert_allclose(apply(a[0], x).eval(), apply(a[0], b))
    assert (np.float64(2) * T.fvector()).dtype == "float64"
    assert (np.float32(2) * T.fvector()).dtype == "float32"
    assert (a == x) is False and (a != x) is True
    total = a
    total += x
    assert total.eval().tolist() == [7, 4, 7] and a.tolist() == [5, 2, 3]
