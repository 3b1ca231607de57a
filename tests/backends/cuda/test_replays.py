"""A recording must follow all that can change between calls."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.cuda import batches, memory
from tinygraph.ifelse import ifelse
from tinygraph.models import dA
from tinygraph.ops.external import as_op


def call_singly(step, calls):
    return [step(*arguments) for arguments in calls]


def call_together(step, calls):
    return step.call_many(calls)


@pytest.fixture(params=[call_singly, call_together])
def call(request):
    return request.param


@pytest.fixture(params=[None, (memory, "LARGEST_PART"), (batches, "MOST_WAITING")])
def any_size(request, monkeypatch):
    """As if the arguments and results were too large for a block, or the blocks for a batch."""
    if request.param:
        monkeypatch.setattr(*request.param, 0)


def test_a_step_follows_its_index_its_rate_new_values_and_new_shapes(on_both, call, any_size):
    def train():
        rng = np.random.RandomState(0)
        data, model = tinygraph.shared(rng.rand(13, 20)), dA(rng, n_visible=20, n_hidden=7)
        index, rate = T.lscalar(), T.dscalar()
        cost, updates = model.get_cost_updates(0.25, rate)
        givens = {model.x: data[index * 2 : (index + 1) * 2]}
        step = tinygraph.function([index, rate], cost, updates=updates, givens=givens)
        costs = call(step, [(3, 0.5), (0, 0.1), (6, 0.2), (5, 0.3)])
        model.W.set_value(rng.uniform(-1, 1, (20, 7)))
        data.set_value(rng.rand(30, 20))
        costs += call(step, [(14, 0.1), (1, 0.0), (1, 0.4)])
        return np.concatenate([costs, *(x.get_value().ravel() for x in model.params)])

    assert_allclose(*on_both(train), rtol=1e-10)


def test_calls_that_return_nothing_each_see_their_own_arguments(call, any_size):
    total, x = tinygraph.shared(np.zeros((1, 2))), T.dmatrix()
    step, given = tinygraph.function([x], updates={total: total * 10 + x}), np.zeros((1, 2))
    call(step, [[given + digit] for digit in (1, 2, 3)])
    for given[...] in (4, 5):
        step(given)
    del step  # while its last call may still be running
    gc.collect()
    assert (x + 9).eval({x: given}).sum() == 28
    assert_array_equal(total.get_value(), 12345)


def test_results_are_the_users_own(call, any_size):
    x = T.dmatrix()
    twice = tinygraph.function([x], [x * 2, x.sum()])
    results = call(twice, [[np.full((2, 2), float(n))] for n in range(3)])
    assert [(y[1, 1], total) for y, total in results] == [(0, 0), (2, 4), (4, 8)]
    assert all(y.flags.owndata and y.flags.writeable for pair in results for y in pair)


def test_a_call_sees_what_the_one_before_left(on_both, call):
    """Each of these reads an updated variable before its step is launched, or replaces one."""

    def run():
        state, n = tinygraph.shared(np.arange(6.0).reshape(3, 2)), T.lscalar()
        peeking = as_op(T.lscalar, T.dscalar)(lambda n: state.get_value().sum() + n)
        outputs = [state[n : n + 2], state[state > 4], peeking(n), ifelse(state[0, 0] > 9, -n, n)]
        results = []
        for output in outputs:
            step = tinygraph.function([n], output.sum(), updates={state: state + n})
            results += call(step, [[1], [1], [0], [1]])
        grow = tinygraph.function(
            [n], state.sum(), updates={state: T.concatenate([state, state + n])}
        )
        return results + call(grow, [[1], [2], [3]])

    assert_array_equal(*on_both(run))


def test_a_python_op_may_call_a_compiled_function(call, mode):
    x, total = T.dmatrix(), tinygraph.shared(np.zeros((1, 2)))
    inner = tinygraph.function([x], x * 2 + total, mode="FAST_RUN")
    y = as_op(T.dmatrix, T.dmatrix)(lambda value: inner(value))(x)
    step = tinygraph.function([x], y.sum(), updates={total: total + y})
    assert call(step, [[np.full((1, 2), n)] for n in (1.0, 2.0, 3.0)]) == [4, 12, 28]
    assert_array_equal(total.get_value(), 22)


def test_a_step_is_ordered_on_the_users_own_stream(cupy):
    total, x = tinygraph.shared(np.zeros((2, 2))), T.dmatrix()
    step = tinygraph.function([x], total.sum(), updates={total: total + x})
    with cupy.cuda.Stream(non_blocking=True):
        assert [step(np.ones((2, 2))) for _ in range(3)] == [0, 4, 8]
        assert_array_equal(total.get_value(), 3)


@pytest.mark.parametrize("non_blocking", [False, True])
def test_no_update_is_missed_between_two_streams(cupy, call, non_blocking):
    total, x = tinygraph.shared(np.zeros((2, 2))), T.dmatrix()
    step = tinygraph.function([x], total.max(), updates={total: total * 10 + x})
    first, second = (cupy.cuda.Stream(non_blocking=non_blocking) for _ in range(2))
    results = []
    for digit, stream in enumerate([cupy.cuda.Stream.null, first, second, first], 1):
        with stream:
            results += call(step, [[np.full((2, 2), float(digit))]])
            assert cupy.cuda.get_current_stream().ptr == stream.ptr
    assert results == [0, 1, 12, 123]
    assert_array_equal(total.get_value(), 1234)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_no_update_allocates_or_compiles(emulator, dtype):
    a, b, c = (tinygraph.shared(np.ones((3, 2), dtype)) for _ in range(3))
    rows = tinygraph.shared(np.array([2, 2]))
    updates = {a: b, b: T.set_subtensor(b[rows], c[:2]), c: T.inc_subtensor(c[rows], a[1:])}
    step = tinygraph.function([], a.sum(), updates=updates)
    step()
    (text,) = step._program.sources()[1:]
    assert "without a kernel" not in text.partition("download the block")[2]


def test_a_value_that_is_read_within_a_stream_has_its_last_update(cupy):
    total, x = tinygraph.shared(np.zeros((2, 2))), T.dmatrix()
    step = tinygraph.function([x], total.sum(), updates={total: total + x})
    for calls in range(1, 4):
        step(np.ones((2, 2)))
        with cupy.cuda.Stream(non_blocking=True):
            assert_array_equal(total.get_value(), calls)
