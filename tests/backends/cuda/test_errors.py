import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.cuda.device import Gpu
from tinygraph.tensor.shared_randomstreams import RandomStreams


@pytest.mark.parametrize("label", [3, -1, 2**31 - 1])
@pytest.mark.parametrize("labels_are_shared", [False, True])
def test_a_label_out_of_range_raises_and_changes_nothing(mode, label, labels_are_shared):
    def model():
        W, labels, y = (
            tinygraph.shared(np.ones((2, 3))),
            tinygraph.shared(np.zeros(2, "int32")),
            T.ivector("y"),
        )
        p = T.nnet.softmax(T.dot(RandomStreams(1).normal((2, 2)), W))
        cost = T.nnet.categorical_crossentropy(p, labels if labels_are_shared else y).mean()
        step = tinygraph.function(
            [y], cost, updates={W: W - T.grad(cost, W)}, on_unused_input="ignore"
        )
        return W, lambda values: (labels.set_value(values), step(values))

    (W, step), (undisturbed, other_step) = model(), model()
    with pytest.raises(
        IndexError, match=f"(?s)label {label} is out of bounds for 3 classes.*test_errors.py"
    ):
        step([0, label])
    assert_array_equal(W.get_value(), 1)
    step([0, 2]), other_step([0, 2])
    assert_array_equal(W.get_value(), undisturbed.get_value())


@pytest.mark.parametrize("index", [4, -5])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, i: x[i],
        lambda x, i: x[:, i],
        lambda x, i: x[i[1]],
        lambda x, i: T.inc_subtensor(x[i], 1),
        lambda x, i: T.set_subtensor(x[i, i], 1),
    ],
)
def test_an_index_out_of_range_raises_even_when_nothing_is_returned(mode, use, index):
    x, total = tinygraph.shared(np.eye(4)), tinygraph.shared(0.0)
    step = tinygraph.function(
        [], updates={total: use(x, tinygraph.shared(np.array([0, index]))).sum(), x: x + 1}
    )
    with pytest.raises(IndexError, match=f"(?i)index {index} is out of bounds"):
        step()
    assert total.get_value() == 0 and x.get_value().sum() == 4


def test_what_cupy_lets_through_raises_as_on_the_cpu(mode):
    x, n = T.lmatrix("x"), T.lscalar("n")
    with pytest.raises(ValueError, match="negative integer powers"):
        (x**n).eval({x: [[1, 2]], n: -1})
    with pytest.raises(ValueError, match="non-negative"):
        T.zeros((n, 2)).eval({n: -1})


def test_without_a_driver_the_error_says_so(cupy, monkeypatch):
    def no_driver():
        raise cupy.cuda.runtime.CUDARuntimeError(35)

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(
        RuntimeError, match="needs an NVIDIA GPU and its driver.*InsufficientDriver"
    ):
        Gpu(0)


def test_a_gpu_that_is_not_there_is_refused():
    tinygraph.config.device = "gpu99"
    with pytest.raises(RuntimeError, match="there is no device cuda99"):
        tinygraph.function([], T.constant(1))


@pytest.fixture
def little_memory(cupy):
    def allocate(size, allocator=cupy.cuda.get_allocator()):  # noqa: B008
        if size > 10_000:
            raise cupy.cuda.memory.OutOfMemoryError(size, 0)
        return allocator(size)

    with cupy.cuda.using_allocator(allocate):
        yield


def test_running_out_of_memory_names_what_was_being_allocated(mode, little_memory):
    with pytest.raises(
        MemoryError, match=r"shared variable images, of shape \(100, 100\) and dtype float64"
    ):
        tinygraph.shared(np.zeros((100, 100)), "images").sum().eval()
    x = T.dmatrix("x")
    with pytest.raises(MemoryError, match=r"arguments.*\(500, 500\)"):
        x[0].sum().eval({x: np.ones((500, 500))})
    gram = T.dot(x, x.T)
    gram.name = "gram"
    with pytest.raises(MemoryError, match="gram"):
        gram.max().eval({x: np.ones((100, 2))})


def two_large_updates():
    A, B, x = *(tinygraph.shared(np.zeros((130, 130))) for _ in range(2)), T.dmatrix("x")
    return tinygraph.function([x], updates={A: A + T.dot(x, x), B: B - T.dot(x, x.T)}), A, B


@pytest.mark.parametrize("is_among_many", [False, True])
def test_ctrl_c_cannot_leave_half_an_update(cupy, monkeypatch, is_among_many):
    step, A, B = two_large_updates()

    def interrupted(*arguments, gemm=cupy.cublas.gemm):
        signal.raise_signal(signal.SIGINT)
        gemm(*arguments)

    monkeypatch.setattr(cupy.cublas, "gemm", interrupted)
    with pytest.raises(KeyboardInterrupt):
        step.call_many([[np.ones((130, 130))]] * 2) if is_among_many else step(np.ones((130, 130)))
    assert_array_equal([A.get_value(), -B.get_value()], 0 if is_among_many else 130)


@pytest.mark.parametrize("chance", [-0.1, 1.5, np.nan])
def test_a_chance_that_is_none_raises_and_leaves_the_generator_alone(chance):
    def draws():
        chances = tinygraph.shared(np.full((3, 4), 0.5))
        return chances, tinygraph.function([], RandomStreams(1).binomial((3, 4), p=chances))

    (chances, draw), (_, undisturbed) = draws(), draws()
    chances.set_value(np.full((3, 4), chance))
    with pytest.raises(ValueError, match="p < 0, p > 1"):
        draw()
    chances.set_value(np.full((3, 4), 0.5))
    assert_array_equal(draw(), undisturbed())


def test_no_index_suits_an_empty_array(mode):
    x, rows = T.dmatrix("x"), tinygraph.shared(np.array([0]))
    with pytest.raises(IndexError, match="index 0 is out of bounds"):
        x[rows].eval({x: np.ones((0, 3))})


def test_a_call_restores_the_current_device(mode, cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("it takes two GPUs")
    tinygraph.config.device = "cuda1"
    x, index = tinygraph.shared(np.arange(3.0)), T.lscalar()
    pick = tinygraph.function([index], x[index], updates={x: x + 1})
    assert pick(1) == 1 and pick.call_many([[1], [2]]) == [2, 4] and x.get_value()[0] == 3
    with pytest.raises(IndexError):
        pick(3)
    assert cupy.cuda.Device().id == 0
