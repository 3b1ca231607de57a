"""Updates that wait in a backlog are in the value all the same, whoever reads it and whenever."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import random_graphs
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph import config, explain, function, shared
from tinygraph.backends import native
from tinygraph.compile import backlog
from tinygraph.compile.backlog import is_behind
from tinygraph.models import StackedDenoisingAutoencoder

SIDE = 450  # just large enough
START = (
    np.random.RandomState(0).randint(-3, 4, (SIDE, SIDE)).astype(float)
)  # integers, so that nothing rounds
A, B = np.arange(SIDE) % 3.0, np.arange(SIDE) % 5.0


@pytest.fixture(autouse=True)
def on_numpy(restored_settings, monkeypatch):
    config.native = "off"
    monkeypatch.setattr(native, "_eager", False)


def after(calls):
    return START + calls * np.outer(A, B)


def behind(calls=5):
    """A matrix with that many updates so far, and the function that makes one more and returns `A @ W` before it."""
    W, a = shared(START), T.dmatrix()
    step = function(
        [tinygraph.In(a, value=A[None])], T.dot(a, W)[0], updates=[(W, W + T.dot(a.T, B + 0 * a))]
    )
    for _ in range(calls):
        step()
    assert is_behind(W) or not calls
    return W, step


@pytest.mark.parametrize("dtype, tolerance", [("float32", 2e-5), ("float64", 1e-12)])
def test_the_stack_trains_as_in_the_interpreter(dtype, tolerance):
    def train(mode):
        config.floatX, config.mode, rng = dtype, mode, np.random.RandomState(0)
        rows = (
            shared(rng.rand(70, 500).astype(dtype)),
            shared(rng.randint(3, size=70).astype("int32")),
        )
        model = StackedDenoisingAutoencoder(rng, 500, [450, 450], 3)
        steps = [
            *model.pretraining_functions(rows[0], 1),
            model.build_finetune_functions([rows] * 3, 1, 0.01)[0],
        ]
        costs = [
            step(index, *rates)
            for step, rates in zip(steps, [(0.2, 0.01), (0.2, 0.01), ()])
            for index in range(70)
        ]
        assert [is_behind(layer.W) for layer in model.hidden_layers] == [mode == "FAST_RUN"] * 2
        return [costs, *(parameter.get_value() for parameter in model.params)]

    for got, wanted in zip(train("FAST_RUN"), train("FAST_COMPILE"), strict=True):
        assert_allclose(got, wanted, tolerance, tolerance)


def test_random_graphs_agree_with_the_interpreter(monkeypatch):
    def value_without_settling(variable, borrow=False):
        if borrow or not is_behind(variable):
            return get_value(variable, borrow)
        waiting.append(held := variable._backlog)
        twin = backlog.Backlog(held.matrix.copy())
        twin.left[...], twin.right[...], twin.count = held.left, held.right, held.count
        twin.settle()
        return twin.matrix

    get_value, waiting = tinygraph.SharedVariable.get_value, []
    monkeypatch.setattr(tinygraph.SharedVariable, "get_value", value_without_settling)
    for name, value in [("SMALLEST_MATRIX", 0), ("SHORTEST_SIDE", 2), ("UPDATES_AT_ONCE", 3)]:
        monkeypatch.setattr(backlog, name, value)
    for seed in range(100):
        random_graphs.check(seed)
    assert len(set(waiting)) >= 10


READERS = {
    "get_value": lambda W: W.get_value(),
    "borrow": lambda W: W.get_value(borrow=True),
    "function": lambda W: function([], W + 0)(),
    "interpreter": lambda W: function([], W + 0, mode="FAST_COMPILE")(),
    "function that updates it": lambda W: function([], W, updates=[(W, 1 * W)])(),
    "slice of a target": lambda W: function([(i := T.lscalar(), 0)], W[i:], updates=[(W, 1 * W)])(),
    "scan": lambda W: tinygraph.scan(lambda row: row + 0 * W[0], W)[0].eval(),
    "pickle": lambda W: pickle.loads(pickle.dumps(W)).get_value(),
    "copy": lambda W: copy.copy(W).get_value(),
    "deepcopy": lambda W: copy.deepcopy(W).get_value(),
    "clone": lambda W: tinygraph.clone(W, share_inputs=False).get_value(),
}


@pytest.mark.parametrize("reader", READERS)
def test_every_reader_gets_all_updates_so_far_and_no_later_one(reader):
    W, step = behind()
    value = READERS[reader](W)
    for calls in range(5, 75):
        assert_array_equal(step(), A @ after(calls))
    assert_array_equal(value, after(5))
    assert_array_equal(W.get_value(), after(75))


@pytest.mark.parametrize(
    "replace",
    [
        lambda W: W.set_value(START),
        lambda W: function([], updates=[(W, shared(START))])(),
        lambda W: function([], updates=[(W, shared(START))], mode="FAST_COMPILE")(),
        lambda W: [function([], updates=[(W, shared(value))])() for value in (START[1:], START)],
    ],
)
def test_a_new_value_gets_none_of_the_old_updates(replace):
    W, step = behind()
    replace(W)
    assert_array_equal(step(), A @ START)
    assert_array_equal(W.get_value(), after(1))


def test_a_batch_of_another_size_and_a_failed_call_lose_nothing():
    W, step = behind()
    assert_array_equal(step(np.stack([A, A])), A @ after(5))
    step()
    with pytest.raises(ValueError):
        step(A[None, 1:])
    assert_array_equal(W.get_value(), after(8))


def test_tied_weights_round_after_every_step_as_in_theano():
    """Each product is a quarter of the gap between 1 and the next float32. Summed first, they would move W."""
    W, a = shared(np.ones((SIDE, SIDE), "float32")), shared(np.full(SIDE, 2**-13, "float32"))
    b = shared(np.full(SIDE, 2**-12, "float32"))
    step = function([], T.dot(T.dot(a, W), W.T), updates=[(W, W + T.outer(a, b) + T.outer(b, a))])
    for _ in range(40):
        step()
    assert is_behind(W)
    assert_array_equal(W.get_value(), 1)


def adding_products(W, count):
    rows = shared(np.tile(A, (count, 1)))
    return function(
        [], T.dot(W, B), updates=[(W, W + sum(T.outer(rows[n], B) for n in range(count)))]
    )


@pytest.mark.parametrize("count, waiting", [(2, 6), (3, 39), (4, 12), (5, 0), (35, 0)])
def test_one_call_may_add_any_number_of_products(count, waiting):
    step = adding_products(W := shared(START), count)
    for calls in range(35):
        assert_array_equal(step(), after(calls * count) @ B)
    assert (W._backlog.count if W._backlog else 0) == waiting


def test_functions_with_different_numbers_of_products_may_take_turns():
    W, total = shared(START), 0
    steps = {count: adding_products(W, count) for count in (1, 2, 3, 4)}
    for count in (
        [3] + [4] * 16 + [2] * 31 + [1] + [1, 2, 3, 4] * 9
    ):  # the first 17 fill the backlog to its last row
        assert_array_equal(steps[count](), after(total) @ B)
        total += count
    assert_array_equal(W.get_value(), after(total))


@pytest.mark.parametrize(
    "other_use",
    [
        lambda W, new: W[1],
        lambda W, new: W.sum(axis=0),
        lambda W, new: new[1],
        lambda W, new: T.dot(W[1], W),
        lambda W, new: T.dot(np.stack([A, B]), W),
        lambda W, new: T.dot(A[:225], W.reshape((225, 900))),
        lambda W, new: T.dot(A, new),
        lambda W, new: T.outer(W[1], B),
        lambda W, new: T.outer(new[1], B),
    ],
)
@pytest.mark.parametrize("as_update", [False, True])
def test_a_step_that_needs_more_than_products_with_vectors_sees_the_whole_value(
    other_use, as_update
):
    def run(mode):
        W = shared(START)
        use = other_use(W, new := W + T.outer(shared(A), B))
        kept = shared(np.zeros_like(use.eval()))
        step = function(
            [], [] if as_update else use, mode, [(W, new)] + [(kept, kept + use)] * as_update
        )
        return [step() for _ in range(3)], kept.get_value()

    np.testing.assert_equal(run("FAST_RUN"), run("FAST_COMPILE"))


def test_a_factor_and_a_rate_that_are_updated_too_count_with_their_old_values():
    W, a, rate = shared(START), shared(A), shared(1.0)
    step = function([], updates=[(a, a + A), (rate, rate + 1), (W, W + rate * T.outer(a, B))])
    for _ in range(3):
        step()
    assert is_behind(W)
    assert_array_equal(W.get_value(), after(1 + 4 + 9))


def test_threads_that_train_and_read_at_once_lose_no_update():
    W, step = behind(0)
    step()  # from here on the storage stays where it is
    jobs = [step, step.copy(), step, step.copy(), W.get_value] * 100
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda job: job(), jobs))
    finally:
        sys.setswitchinterval(interval)
    assert_array_equal(W.get_value(), after(401))


@pytest.mark.parametrize(
    "calls, count", [(2, 1), (5, 1), (1, 2), (2, 2)]
)  # the last of each kind fills it
def test_a_signal_handler_may_read_the_value_between_any_two_instructions(
    monkeypatch, calls, count
):
    def call_with_a_read_at(moment):
        def trace(frame, event, _):
            frame.f_trace_opcodes = True
            if event == "opcode" and next(clock, None) == moment:
                W.get_value()
            return (
                trace
                if frame.f_code.co_filename.endswith("backlog.py") or frame.f_code.co_name == "step"
                else None
            )

        clock, before = iter(range(moment + 1)), sys.gettrace()
        sys.settrace(trace)
        try:
            return step(), next(clock, None) is None
        finally:
            sys.settrace(before)

    monkeypatch.setattr(backlog, "UPDATES_AT_ONCE", 6)
    step = adding_products(W := shared(START), count)
    moment, reached, wanted = 0, True, [after(calls * count), after((calls + 1) * count)]
    while reached:
        W.set_value(START)
        for _ in range(calls):
            step()
        result, reached = call_with_a_read_at(moment)
        assert np.array_equal(result, wanted[0] @ B) and np.array_equal(W.get_value(), wanted[1])
        moment += 1
    assert moment > 100


def test_without_a_compiler_auto_goes_on_to_a_backlog(monkeypatch):
    config.native = "auto"
    monkeypatch.setenv("CC", "no-such-compiler-either")
    W, step = behind(0)
    with pytest.warns(UserWarning, match="runs on NumPy"):
        calls = next(call for call in range(1, 10_000) if step() is not None and is_behind(W))
    step()
    assert W._backlog.count == 2
    assert_array_equal(W.get_value(), after(calls + 1))


def test_trace_shows_the_step_that_runs():
    _, step = behind()
    assert "backlog_1.multiply" in str(explain.trace(step, A[None]))
