import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import random_graphs
from conformance_cases import CASES, check_case
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.graph.types import DTYPES
from tinygraph.ops.elemwise import TABLE
from tinygraph.ops.external import as_op
from tinygraph.ops.scalar import is_cast
from tinygraph.tensor.shared_randomstreams import RandomStreams


def on_both(run):
    results = [run()]
    tinygraph.config.device = "cpu"
    results.append(run())
    tinygraph.config.device = "cuda"
    return results


@pytest.mark.parametrize("name", CASES)
def test_case_gives_what_theano_gave(name):
    check_case(name)


@pytest.mark.parametrize(
    "name", [name for name in CASES if name.startswith(("core.", "conv.", "random.", "mrg."))]
)
def test_case_gives_what_theano_gave_node_by_node(name):
    tinygraph.config.mode = "FAST_COMPILE"
    check_case(name)


@pytest.mark.parametrize("seed", range(12))
def test_random_graph_agrees_with_the_interpreter_on_the_host(mode, seed):
    random_graphs.check(seed, random_graphs.SIZES[seed % 3])


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_row_of_the_scalar_table_gives_the_cpus_values(mode, dtype):
    floats = dtype.startswith("float")
    numbers = [0, 1, 2, 7, -1, -3, 100, *[0.1, -0.5, 2.5, np.inf, -np.inf, np.nan] * floats]
    a, b = (
        np.array(list(itertools.product(numbers, repeat=2)))
        .T.reshape(2, len(numbers), -1)
        .astype(dtype)
    )
    x, y = T.matrix("x", dtype), T.matrix("y", dtype)
    outputs = []
    for op in TABLE.values():
        operands = [x, y, x][: op.arity]
        if op.name == "pow" and not floats:
            operands[1] = y & np.array(3).astype(dtype)
        if is_cast(op) and floats and not op.name.startswith("float"):
            # C leaves the rest undefined.
            operands = [T.switch(abs(x) < 101, abs(x), 0)]
        try:
            outputs.append(op(*operands))
        except TypeError:
            assert floats or dtype == "bool"
    for output, got, wanted in zip(
        outputs, *on_both(lambda: tinygraph.function([x, y], outputs)(a, b))
    ):
        tolerance = 20 * np.finfo(got.dtype).eps if got.dtype.kind == "f" else 0
        assert got.dtype == wanted.dtype
        if tolerance:
            # A GPU flushes subnormals to zero.
            assert_allclose(got, wanted, tolerance, 1e-37, err_msg=str(output))
        else:
            assert_array_equal(got, wanted, err_msg=str(output))


def test_nvrtc_refuses_a_kernel_that_is_not_valid(nvrtc):
    if nvrtc is None:
        pytest.skip(
            "no kernel is compiled for a GPU without cuda-bindings and nvidia-cuda-nvrtc-cu12"
        )
    with pytest.raises(AssertionError, match="nowhere"):
        nvrtc({'extern "C" __global__ void loop(float* p0) { p0[0] = nowhere; }': ()})


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32"])
def test_repeated_indices_add_up_and_the_last_value_set_stays(mode, dtype):
    x, y, rows = T.matrix("x", dtype), T.matrix("y", dtype), T.ivector("rows")
    outputs = [
        change(part, new)
        for change in (T.set_subtensor, T.inc_subtensor)
        for part, new in [(x[rows], y), (x[:, rows], y.T), (x[rows, rows], y[:, 0])]
    ]
    arguments = (
        np.eye(3, dtype=dtype),
        (np.arange(12).reshape(4, 3) % 9).astype(dtype),
        [2, 0, -1, 2],
    )
    np.testing.assert_equal(*on_both(lambda: tinygraph.function([x, y, rows], outputs)(*arguments)))


def test_a_draw_may_depend_on_what_the_gpu_computed(mode):
    def chain():
        streams, state = RandomStreams(3), tinygraph.shared(np.zeros((4, 5)))
        sample = streams.binomial(size=state.shape, p=T.nnet.sigmoid(state), dtype="float64")
        step = tinygraph.function(
            [], sample, updates={state: state + sample - streams.normal(state.shape)}
        )
        return [step() for _ in range(4)]

    assert_array_equal(*on_both(chain))


def test_a_rate_that_is_shared_or_computed_scales_the_update():
    def descend():
        W, rate = tinygraph.shared(np.ones((3, 2))), tinygraph.shared(0.5)
        x = T.dmatrix("x")
        step = tinygraph.function(
            [x], updates={W: W - rate * T.dot(x.T, T.dot(x, W)), rate: rate / 2}
        )
        step(np.arange(6.0).reshape(2, 3))
        step(np.ones((1, 3)))
        return W.get_value()

    assert_allclose(*on_both(descend))


def test_a_python_function_is_handed_numpy_arrays(mode):
    x = T.dmatrix("x")
    median = as_op(T.dmatrix, T.dvector)(lambda rows: np.median(np.asarray(rows), 0))
    assert_array_equal((x - median(2 * x)).eval({x: [[1, 2], [3, 6]]}), [[-3, -6], [-1, -2]])


def test_threads_may_launch_at_once():
    x = T.dmatrix("x")
    functions = [tinygraph.function([x], x * 2 + 1) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda k: functions[k % 4](np.full((300, 300), float(k))), range(40))
        )
    assert all((result == 2 * k + 1).all() for k, result in enumerate(results))
