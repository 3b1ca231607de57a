import pickle

import pytest
from numpy.testing import assert_allclose

import tinygraph.tensor as T
from tinygraph import function, shared
from tinygraph.ifelse import ifelse

every_mode = pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE", "DebugMode"])


@every_mode
def test_the_other_branch_is_not_computed_even_for_gradients(mode):
    x, i = T.vector(), T.iscalar()
    y = ifelse(i < x.shape[0], x[i] ** 3, x.sum())
    slope = T.grad(y, x)
    f = function([x, i], [T.stack([y, y]), slope, T.grad(slope.sum(), x)], mode)
    assert_allclose(f([1, 2], 1), [[8, 8], [0, 12], [0, 12]])
    assert_allclose(f([1, 2], 7), [[3, 3], [1, 1], [0, 0]])


@every_mode
def test_a_node_shared_by_nested_and_separate_choices_stays_lazy(mode):
    x, i = T.vector(), T.iscalar()
    item = x[i] ** 2
    y = ifelse(i < 2, ifelse(x[i] > 0, item, -item), x[0]) + ifelse(i < 1, item, x[1])
    f = function([x, i], T.concatenate([[y], T.grad(y, x)]), mode)
    assert_allclose([f([3, -2], i) for i in (0, 1, 9)], [[18, 12, 0], [-6, 0, 5], [1, 1, 1]])


def test_a_nan_in_the_other_branch_does_not_reach_the_gradient():
    x = T.scalar()
    assert T.grad(ifelse(x > 0, T.sqrt(x), -x), x).eval({x: -4}) == -1


def test_gradients_and_givens_reach_into_a_branch():
    c, x = T.iscalar(), T.scalar()
    inner = T.exp(x)
    y = ifelse(c, inner**2, x)
    f = function([c, x], [y, T.grad(y, inner)], givens={inner: 3.0})
    assert_allclose([f(1, 5), f(0, 5)], [[9, 6], [5, 0]])


def test_choices_may_swap_shared_variables():
    c, a, b = T.iscalar(), shared([1.0]), shared([2.0])
    swap = function([c], updates=list(zip([a, b], ifelse(c, [b, a], [a, b]))))
    swap(1), swap(0)
    assert (a.get_value(), b.get_value()) == (2, 1)


def test_a_long_chain_of_choices_runs_and_pickles():
    y = x = T.scalar()
    for _ in range(600):
        y = ifelse(y > 0, y - 1, y)
    assert pickle.loads(pickle.dumps(function([x], y)))(400.5) == -0.5


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ((T.vector(), 1, 2), TypeError, "scalar condition"),
        ((1, T.fvector(), T.dvector()), TypeError, "one type"),
        ((1, [1, 2], [1]), ValueError, "equally long"),
    ],
)
def test_a_mistake_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        ifelse(*arguments)
