"""What people's scripts turned out to rely on."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import tinygraph
import tinygraph.tensor as T


def test_an_input_of_the_cost_counts_as_used_by_its_gradient():
    x, y, other = T.scalars("x", "y", "other")
    slope = T.grad(x * x + y, x)
    assert tinygraph.function([x, y], slope)(3, 0) == 6
    assert tinygraph.function([x], slope)(3) == 6
    assert tinygraph.function([x, y], T.grad(slope, x))(3, 0) == 2
    assert T.grad(x + y, x).eval({x: 0, y: 0}) == 1
    with pytest.raises(tinygraph.UnusedInputError, match="other"):
        tinygraph.function([x, other], slope)


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
def test_an_input_with_an_update_is_each_functions_own(mode):
    step, total = T.dscalars("step", "total")
    add = tinygraph.function(
        [step, tinygraph.In(total, value=1, update=total + step)], {"old": total}, mode
    )
    assert add(2) == {"old": 1}
    copied, saved, frozen = (
        add.copy(),
        pickle.loads(pickle.dumps(add)),
        add.copy(delete_updates=True),
    )
    add[total] = 10
    for f in (add, copied, saved, frozen):
        f(1)
    assert [f["total"] for f in (add, copied, saved, frozen)] == [11, 4, 4, 3]
    assert add.call_many([[1], [2]]) == [{"old": 11}, {"old": 12}]
    with pytest.raises(TypeError, match="no inputs that are 'sum'"):
        add["sum"]


def test_a_row_may_update_a_matrix_of_one_row_but_no_other():
    x = T.dmatrix("x")
    centre, weights = tinygraph.shared(np.zeros((1, 2))), tinygraph.shared(np.zeros((3, 2)), "W")
    tinygraph.function([x], updates={centre: x.mean(0, keepdims=True)})([[1, 2], [3, 4]])
    assert centre.get_value().tolist() == [[2, 3]]
    with pytest.raises(TypeError, match="W would shrink axis 0 from 3 to 1"):
        tinygraph.function([x], updates={weights: x.mean(0, keepdims=True)})


def test_a_sparse_matrix_can_be_updated_and_returned_as_a_copy():
    counts = tinygraph.shared(scipy.sparse.csr_matrix(np.eye(2)))
    step = tinygraph.function([], [counts, counts.toarray().sum()], updates={counts: counts * 2})
    step()[0].data[:] = 0
    before, total = step()
    assert before.toarray().tolist() == [[2, 0], [0, 2]] and total == 4
    assert counts.get_value().sum() == 8


def test_integer_draws_have_64_bits_on_every_system():
    draw = T.shared_randomstreams.RandomStreams(1).random_integers((9,), 2**40, 2**41).eval()
    assert draw.dtype == "int64" and (draw >= 2**40).all()


def test_an_ops_class_does_what_its_function_does():
    matrix, vector = np.array([[2.0, 1], [0, 4]]), np.array([4.0, 8])
    assert_allclose(T.dot(*T.nlinalg.QRFull("reduced")(matrix)).eval(), matrix)
    assert_allclose(T.nlinalg.TensorInv(1)(matrix).eval(), np.linalg.inv(matrix))
    assert_allclose(T.nlinalg.TensorSolve()(matrix, vector).eval(), [1, 2])
    assert T.extra_ops.SearchsortedOp("right")(vector, vector).eval().tolist() == [1, 2]


def test_the_helpers_for_a_convolutions_shapes():
    helpers = T.nnet.abstract_conv
    assert helpers.border_mode_to_pad("half", 2, (3, 4)) == ((1, 1), (2, 2))
    assert helpers.border_mode_to_pad((1, (0, 2)), 2, (3, 4)) == ((1, 1), (0, 2))
    for rows, fits in [(3, True), (4, False), (None, True), (T.iscalar(), True)]:
        shapes = (None, 1, 7, 7), (2, 1, 3, 3), (5, 2, rows, 3)
        assert helpers.check_conv_gradinputs_shape(*shapes, "valid", (2, 2)) == fits
