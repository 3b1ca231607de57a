import copy
import pickle

import digits
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.cuda.device import gpu
from tinygraph.models import StackedDenoisingAutoencoder
from tinygraph.sandbox.rng_mrg import MRG_RandomStreams
from tinygraph.tensor.shared_randomstreams import RandomStreams


def counted(emulator, function, *arguments):
    """What a call does once its plan is made."""
    function(*arguments)
    emulator.cupy.cuda.runtime.deviceSynchronize()
    with emulator.counting() as counts:
        function(*arguments)
    return counts


@pytest.mark.parametrize("batch", [1, 10])
def test_each_step_of_the_stack_is_two_replays_with_one_wait(emulator, batch):
    tinygraph.config.floatX = "float32"
    sets = [
        (tinygraph.shared(x[:40, 400:420]), T.cast(tinygraph.shared(np.float32(y[:40])), "int32"))
        for x, y in digits.pairs()
    ]
    model = StackedDenoisingAutoencoder(np.random.RandomState(0), 20, [12, 8])
    finetune, _, _ = model.build_finetune_functions(sets, batch, 0.1)
    for step in [*model.pretraining_functions(sets[0][0], batch), finetune]:
        counts = counted(emulator, step, 3)
        assert counts["driver_calls"] == 2 and counts["allocations"] == 0
        assert counts["uploads"] == counts["downloads"] == counts["waits"] == 1
        assert counts["bytes_up"] <= 4 * batch * 20 + 512 and counts["bytes_down"] <= 128


def test_arguments_and_draws_share_one_upload_and_results_one_download(emulator):
    x, y, rows = T.dmatrix("x"), T.fvector("y"), T.ivector("rows")
    noise = MRG_RandomStreams(1).uniform(x.shape)
    f = tinygraph.function([x, y, rows], [x * noise + y, x[rows], x.argmax(1), y > 0])
    counts = counted(emulator, f, np.ones((3, 2)), np.ones(2, "float32"), [2, 1])
    assert (counts["uploads"], counts["downloads"]) == (1, 1)


def test_an_update_with_no_result_is_a_few_launches_and_waits_for_nothing(emulator):
    W, b, x = (tinygraph.shared(np.ones(shape)) for shape in [(3, 3), 3, (2, 3)])
    rate = T.dscalar("rate")
    step = tinygraph.function(
        [rate], updates={W: W - rate * T.dot(x.T, x), b: b - rate * T.tanh(2 * b + 1)}
    )
    counts = counted(emulator, step, 0.1)
    assert counts["kernels"] == 1 and counts["waits"] == 0


def test_the_transfers_of_a_loop_do_not_grow_with_its_length(emulator):
    x, W = T.dmatrix("x"), tinygraph.shared(np.eye(2))
    states, _ = tinygraph.scan(lambda row, h: T.tanh(T.dot(h, W) + row), x, T.zeros(2, "float64"))
    f = tinygraph.function([x], T.grad(states.sum(), W))
    short, long = (counted(emulator, f, np.ones((steps, 2))) for steps in (3, 9))
    assert (short["uploads"], short["downloads"]) == (long["uploads"], long["downloads"])


def test_a_data_set_goes_up_once_and_never_comes_back(emulator, mode):
    data = tinygraph.shared(np.ones((500, 40)))
    data.sum().eval()
    with emulator.counting() as counts:
        assert data.get_value().shape == (500, 40) and data[3].sum().eval() == 40
    assert counts["bytes_up"] + counts["bytes_down"] <= 256


def test_a_data_set_is_not_pinned_on_its_way_up(emulator, mode):
    data, x = tinygraph.shared(np.ones((1000, 500))), T.dmatrix()
    with emulator.counting() as counts:
        assert (data[3] + x[4]).sum().eval({x: np.ones((1000, 500))}) == 1000
    assert counts["bytes_pinned"] <= 1024


def test_a_change_to_a_borrowed_array_is_seen(mode):
    small, large = np.zeros(5), tinygraph.shared(np.zeros(50_000))
    total = tinygraph.function([], tinygraph.shared(small, borrow=True).sum() + large[7])
    assert total() == 0
    small[1] = 1
    assert total() == 1
    large.get_value(borrow=True)[7] = 10
    assert total() == 11


def test_functions_on_different_devices_share_one_state(mode, emulator):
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
def test_many_calls_wait_once_and_give_what_single_calls_give(emulator, streams):
    (together, _), (apart, _) = classifier_step(streams), classifier_step(streams)
    calls = [(np.ones((2, 3)), [[label % 3], [1]]) for label in range(10)]
    assert together(*calls[0]) == apart(*calls[0])
    emulator.cupy.cuda.runtime.deviceSynchronize()
    with emulator.counting() as counts:
        costs = together.call_many(calls)
    assert counts["uploads"] == counts["downloads"] == counts["waits"] == 1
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


def test_mrg_draws_on_the_gpu(emulator):
    f = tinygraph.function([], MRG_RandomStreams(1).normal((50, 40)).sum())
    assert counted(emulator, f)["bytes_up"] <= 128


def test_an_lstm_is_a_few_kernels_that_serve_every_length(emulator):
    rng, words, length, n = np.random.RandomState(0), T.lmatrix(), 30, 4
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
    counts = counted(emulator, step, rng.randint(10, size=(length, 3)))
    assert counts["driver_calls"] == 2 and counts["kernels"] <= 8
    compiled = len(gpu(0)._kernels)
    step(rng.randint(10, size=(length + 1, 3)))
    assert len(gpu(0)._kernels) == compiled


def test_a_gibbs_step_does_not_wait_for_the_chances_that_the_gpu_computes(emulator):
    W, streams = tinygraph.shared(np.eye(4)), RandomStreams(1)

    def sample(v):
        return streams.binomial(v.shape, p=T.nnet.sigmoid(T.dot(v, W)), dtype="float64")

    once = tinygraph.function([], sample(W))
    counts = counted(emulator, once)
    assert counts["driver_calls"] == counts["waits"] == 1
    chain, updates = tinygraph.scan(sample, outputs_info=[W], n_steps=5)
    assert counted(emulator, tinygraph.function([], chain[-1], updates=updates))["waits"] == 1


def test_no_generator_is_saved_for_a_call_that_cannot_fail_late(monkeypatch):
    monkeypatch.delattr("tinygraph.compile.program._Undoing")
    W, x = tinygraph.shared(np.ones((3, 3))), T.dmatrix()
    noisy = x * RandomStreams(1).binomial(x.shape, p=0.5)
    step = tinygraph.function([x], noisy.sum(), updates={W: W + T.dot(noisy.T, noisy)})
    assert step(np.ones((1, 3))) ** 2 == (W.get_value() - 1).sum()
