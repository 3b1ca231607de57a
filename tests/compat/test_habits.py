"""What people's scripts turned out to rely on."""

import pickle

import numpy as np
import pytest
import scipy.sparse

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
