import copy
import pickle

import digits
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.models import StackedDenoisingAutoencoder
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams
from tinygraph.tensor.shared_randomstreams import RandomStreams


def counted(stand_in, function, *arguments):
    """What a call does once its plan is made."""
    function(*arguments)
    stand_in.counts.clear()
    function(*arguments)
    return stand_in.counts.copy()


@pytest.mark.parametrize("batch", [1, 10])
def test_each_step_of_the_stack_makes_at_most_one_upload_and_one_download(stand_in, batch):
    tinygraph.config.floatX = "float32"
    sets = [
        (tinygraph.shared(x), T.cast(tinygraph.shared(y.astype("float32")), "int32"))
        for x, y in digits.pairs()
    ]
    model = StackedDenoisingAutoencoder(np.random.RandomState(0), 784, [12, 8])
    for step, width in zip(model.pretraining_functions(sets[0][0], batch), [784, 12]):
        counts = counted(stand_in, step, 3)
        assert (counts["upload"], counts["download"]) == (1, 1)
        # The mask, and the cost.
        assert (counts["bytes_up"], counts["bytes_down"]) == (4 * batch * width, 4)
    finetune, score, _ = model.build_finetune_functions(sets, batch, 0.1)
    counts = counted(stand_in, finetune, 3)
    assert counts["upload"] <= 1 and counts["download"] == 1 and counts["bytes_down"] <= 32
    counts = counted(stand_in, score)
    assert (counts["upload"], counts["download"]) == (0, 1)


def test_arguments_and_draws_share_one_upload_and_results_one_download(stand_in):
    x, y, rows = T.dmatrix("x"), T.fvector("y"), T.ivector("rows")
    noise = MRG_RandomStreams(1).uniform(x.shape)
    f = tinygraph.function([x, y, rows], [x * noise + y, x[rows], x.argmax(1), y > 0])
    counts = counted(stand_in, f, np.ones((3, 2)), np.ones(2, "float32"), [2, 1])
    assert (counts["upload"], counts["download"]) == (1, 1)


def test_an_update_with_no_result_is_one_kernel_or_gemm_and_waits_for_nothing(stand_in):
    W, b, x = (tinygraph.shared(np.ones(shape)) for shape in [(3, 3), 3, (2, 3)])
    rate = T.dscalar("rate")
    step = tinygraph.function(
        [rate], updates={W: W - rate * T.dot(x.T, x), b: b - rate * T.tanh(2 * b + 1)}
    )
    assert +counted(stand_in, step, 0.1) == {"kernel": 1, "gemm": 1}


def test_the_transfers_of_a_loop_do_not_grow_with_its_length(stand_in):
    x, W = T.dmatrix("x"), tinygraph.shared(np.eye(2))
    states, _ = tinygraph.scan(lambda row, h: T.tanh(T.dot(h, W) + row), x, T.zeros(2, "float64"))
    f = tinygraph.function([x], T.grad(states.sum(), W))
    short, long = (counted(stand_in, f, np.ones((steps, 2))) for steps in (3, 9))
    assert (short["upload"], short["download"]) == (long["upload"], long["download"])


def test_a_data_set_goes_up_once_and_never_comes_back(stand_in, mode):
    data = tinygraph.shared(np.ones((50, 4)))
    data.sum().eval()
    stand_in.counts.clear()
    assert data.get_value(borrow=True).shape == (50, 4) and data[3].sum().eval() == 4
    assert stand_in.counts["upload"] == 0 and stand_in.counts["bytes_down"] == 8


def test_functions_on_different_devices_share_one_state(mode, stand_in):
    borrowed = np.zeros((2, 2))
    state, steps = tinygraph.shared(borrowed, borrow=True), {}
    for tinygraph.config.device in ["cpu", "cuda", "cuda1"]:
        steps[tinygraph.config.device] = tinygraph.function(
            [], state.sum(), updates={state: state + 1}
        )
    order = ["cuda", "cpu", "cuda", "cuda", "cuda1", "cuda", "cpu", "cpu", "cuda1"]
    assert [steps[device]() for device in order] == list(range(0, 36, 4))
    held = state.get_value(borrow=True)
    steps["cuda"]()
    state.set_value(state.get_value() * 2)
    assert (
        steps["cuda"]() == 80
        and type(held) is np.ndarray
        and held.sum() == 36
        and not borrowed.any()
    )


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_shared_variable_has_the_gpus_value_and_its_own_life(duplicate):
    state = tinygraph.shared(np.zeros((2, 2)))
    step = tinygraph.function([], updates={state: state + 1})
    step()
    copied = duplicate(state)
    step()
    assert_array_equal(copied.eval(), 1)
    assert_array_equal(state.get_value(), 2)


def test_a_pickled_function_goes_on_where_it_was_on_the_other_device():
    state = tinygraph.shared(np.zeros((2, 2)))
    step = tinygraph.function([], state.sum(), updates={state: state + 1})
    for count, tinygraph.config.device in enumerate(["cpu", "cuda", "cpu"]):
        assert step() == 4 * count
        pickled = pickle.dumps(step)
        assert b"cupy" not in pickled
        step = pickle.loads(pickled)


def classifier_step(streams):
    W, x, y = tinygraph.shared(np.eye(3)), T.dmatrix(), T.lmatrix()
    chances = T.nnet.softmax(T.dot(x * streams(1).uniform(x.shape), W))
    # The GPU finds the labels.
    cost = T.nnet.categorical_crossentropy(chances, y.max(axis=1)).mean()
    return tinygraph.function([x, y], cost, updates={W: W - T.grad(cost, W)}), W


@pytest.mark.parametrize("streams", [RandomStreams, MRG_RandomStreams])
def test_many_calls_wait_once_and_give_what_single_calls_give(stand_in, streams):
    (together, _), (apart, _) = classifier_step(streams), classifier_step(streams)
    calls = [(np.ones((2, 3)), [[label % 3], [1]]) for label in range(10)]
    stand_in.counts.clear()
    costs = together.call_many(calls)
    assert stand_in.counts["download"] == 1
    assert costs == [apart(*arguments) for arguments in calls]


@pytest.mark.parametrize("streams", [RandomStreams, MRG_RandomStreams])
def test_a_bad_index_among_many_calls_leaves_the_state_from_before_that_call(streams):
    (together, W), (apart, wanted) = classifier_step(streams), classifier_step(streams)
    good, bad = ((np.ones((2, 3)), [[label], [1]]) for label in (2, 5))
    with pytest.raises((IndexError, ValueError), match="5"):
        together.call_many([good, bad, good])
    apart(*good)
    assert together(*good) == apart(*good)
    assert_array_equal(W.get_value(), wanted.get_value())


def test_mrg_draws_on_the_gpu(stand_in):
    f = tinygraph.function([], MRG_RandomStreams(1).normal((50, 40)).sum())
    assert counted(stand_in, f)["upload"] == 0


def test_an_lstm_launches_one_product_for_each_step_of_each_loop(stand_in):
    rng, words, length, n = np.random.RandomState(0), T.lmatrix(), 100, 4
    shapes = [(10, n), (n, 4 * n), (n, 4 * n), (4 * n,)]
    E, W, U, b = weights = [tinygraph.shared(rng.randn(*shape)) for shape in shapes]

    def advance(arriving, h, c):
        a = T.dot(h, U) + arriving
        i, f, g, o = (a[:, k * n : (k + 1) * n] for k in range(4))
        c = T.nnet.sigmoid(f) * c + T.nnet.sigmoid(i) * T.tanh(g)
        return T.nnet.sigmoid(o) * T.tanh(c), c

    start = T.zeros((words.shape[1], n))
    (states, _), _ = tinygraph.scan(advance, T.dot(E[words], W) + b, [start, start])
    cost = states.mean()
    updates = [(w, w - slope) for w, slope in zip(weights, T.grad(cost, weights))]
    step = tinygraph.function([words], cost, updates=updates)
    counts = counted(stand_in, step, rng.randint(10, size=(length, 3)))
    assert counts["gemm"] <= 2 * length + 10 and counts["kernel"] <= 4 * length + 30
