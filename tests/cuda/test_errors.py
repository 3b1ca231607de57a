import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygraph
import tinygraph.tensor as T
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


def test_without_cupy_the_error_says_what_to_install(stand_in, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(
        RuntimeError, match=r"needs CuPy.*: install tinygraph\[cuda12\] or tinygraph\[cuda13\]"
    ):
        tinygraph.function([], T.constant(1))


def test_without_a_driver_the_error_says_so(stand_in, monkeypatch):
    monkeypatch.setattr(stand_in.machine, "gpus", 0)
    with pytest.raises(
        RuntimeError, match="needs an NVIDIA GPU and its driver.*cudaErrorInsufficientDriver"
    ):
        tinygraph.function([], T.constant(1))


def test_a_gpu_that_is_not_there_is_refused():
    tinygraph.config.device = "gpu99"
    with pytest.raises(RuntimeError, match="there is no device cuda99"):
        tinygraph.function([], T.constant(1))


def test_running_out_of_memory_names_what_was_being_allocated(mode, stand_in, monkeypatch):
    monkeypatch.setattr(stand_in.machine, "largest", 10_000)
    with pytest.raises(
        MemoryError, match=r"shared variable images, of shape \(100, 100\) and dtype float64"
    ):
        tinygraph.shared(np.zeros((100, 100)), "images").sum().eval()
    x = T.dmatrix("x")
    with pytest.raises(MemoryError, match=r"arguments.*\(50, 50\)"):
        x.sum().eval({x: np.ones((50, 50))})
    gram = T.dot(x, x.T)
    gram.name = "gram"
    with pytest.raises(MemoryError, match="gram"):
        gram.max().eval({x: np.ones((100, 2))})


def test_ctrl_c_cannot_leave_half_an_update(stand_in, monkeypatch):
    def interrupted(*arguments, gemm=stand_in.cupy.cublas.gemm):
        signal.raise_signal(signal.SIGINT)
        gemm(*arguments)

    monkeypatch.setattr(stand_in.cupy.cublas, "gemm", interrupted)
    A, B, x = tinygraph.shared(np.zeros((2, 2))), tinygraph.shared(np.zeros((2, 2))), T.dmatrix("x")
    step = tinygraph.function([x], updates={A: A + T.dot(x, x), B: B - T.dot(x, x.T)})
    with pytest.raises(KeyboardInterrupt):
        step(np.ones((2, 2)))
    assert_array_equal([A.get_value(), -B.get_value()], 2)


def test_the_cpu_path_never_imports_cupy(tmp_path):
    (tmp_path / "cupy.py").write_text("raise SystemExit('imported')")
    script = (
        "import tinygraph; tinygraph.config.device = 'cpu'; print((tinygraph.shared(2) + 1).eval())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "3\n"
