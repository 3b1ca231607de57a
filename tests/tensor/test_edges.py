"""Unusual arguments to ordinary functions, which get NumPy's result or an error with the cause."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from slopes import check_gradients

import tinygraph.tensor as T
from tinygraph import config, function, shared
from tinygraph.graph.traverse import toposort
from tinygraph.ops.scalar import CASTS

BLOCK = np.random.RandomState(0).uniform(size=(2, 3, 4))


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_an_axis_may_be_symbolic(axis):
    x, along = T.dtensor3(), T.iscalar()
    results = [T.concatenate([x, 2 * x], along), T.sort(x, along), T.argsort(x, along)]
    results.append(T.split(x, [1, x.shape[along] - 1], 2, along)[1])
    wanted = [np.concatenate([BLOCK, 2 * BLOCK], axis), np.sort(BLOCK, axis), BLOCK.argsort(axis)]
    wanted.append(np.split(BLOCK, [1], axis)[1])
    for got, want in zip(function([x, along], results)(BLOCK, axis), wanted):
        assert_array_equal(got, want)


def test_a_symbolic_axis_is_checked():
    x, y, along = T.dtensor3(), T.dtensor3(), T.iscalar()
    join = function([x, y, along], T.concatenate([x, y], along))
    with pytest.raises(IndexError, match="no such axis"):
        join(BLOCK, BLOCK, 3)
    with pytest.raises(ValueError, match="must agree"):
        join(BLOCK, BLOCK.swapaxes(1, 2), 0)


def test_a_symbolic_shape_must_have_the_stated_length():
    x, shape = T.dvector(), T.lvector()
    reshape = function([x, shape], x.reshape(shape, ndim=2))
    assert reshape(np.ones(6), [2, 3]).shape == (2, 3)
    with pytest.raises(ValueError, match="vector of 2 lengths"):
        reshape(np.ones(6), [2, 3, 1])


@pytest.mark.parametrize(
    "write",
    [
        lambda: T.lscalar() + 2**70,
        lambda: T.constant([1, -(2**64)]),
        lambda: T.constant(2**63, dtype="int64"),
        lambda: shared(10**30),
        lambda: (lambda x: function([x], x)(300))(T.bscalar()),
        lambda: (lambda x: function([x], x)([2**80]))(T.lvector()),
    ],
)
def test_an_integer_that_is_too_large_is_named_with_its_line(write):
    with pytest.raises(TypeError, match="(?s)too (large|big).*test_edges.py"):
        write()


def test_float16_moments_do_not_overflow_on_the_way():
    x, values = T.vector(dtype="float16"), np.tile(np.float16([96, 160]), 1024)
    assert function([x], [x.mean(), x.std()])(values) == [128, 32]


def test_a_part_may_be_set_through_a_view():
    check_gradients(lambda x, y: T.set_subtensor(x[1:].T, y), BLOCK[0], BLOCK[1, :2].T)
    x = T.dmatrix()
    changed = T.inc_subtensor(x[1:].flatten(), T.arange(8)).eval({x: np.zeros((3, 4))})
    assert_array_equal(changed[1:].ravel(), np.arange(8))


def test_the_librarys_own_conditions_are_bool_under_the_rules_of_theano_08():
    config.semantics = "0.8"
    x = T.dmatrix()
    built = [T.clip(x, 0, 1), T.nnet.elu(x), T.tril(x), T.grad(x.max(), x), T.topk(x, 1)]
    casts = [node for node in toposort(built) if node.op is CASTS["int8"]]
    assert not [node for node in casts if node.inputs[0].dtype == "bool"]


def test_under_the_rules_of_theano_08_conditions_are_int8():
    config.semantics = "0.8"
    x = T.dvector()
    conditions = [x > 0, 0 < x, T.eq(x, 0), T.isnan(x), x.any(), x.all(), T.isclose(x, 1)]
    assert {condition.dtype for condition in conditions} == {"int8"}
    results = function([x], [*conditions[-3:], T.nnet.elu(x), x.round()])([0, 0.5, 1])
    assert [y.tolist() for y in results] == [1, 0, [0, 0, 1], [0, 0.5, 1], [0, 1, 1]]
    with pytest.warns(UserWarning, match="picks rows 0 and 1"):
        x[x > 0]


def test_an_integer_that_no_float_holds_is_a_bad_argument():
    x = T.dscalar("x")
    assert x.eval({x: 2**100}) == 2.0**100
    with pytest.raises(TypeError, match="bad argument 0, x.*2001 bits is too large"):
        x.eval({x: 2**2000})
