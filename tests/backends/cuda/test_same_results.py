import itertools
from concurrent.futures import ThreadPoolExecutor

import hostile_graphs
import numpy as np
import pytest
import random_graphs
from conformance_cases import CASES, check_case
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.cuda import expanding, kernels, memory, scheduling
from tinygraph.compile.program import MainProgram
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import DTYPES
from tinygraph.ops.elemwise import TABLE
from tinygraph.ops.external import External, as_op
from tinygraph.ops.scalar import is_cast
from tinygraph.tensor.shared_randomstreams import RandomStreams

NODE_BY_NODE = [name for name in CASES if name.startswith(("core.", "conv.", "random.", "mrg."))]


def mostly_exhaustive(values, every):
    """Each kernel has to be compiled, so a plain run takes only a sample."""
    return [
        pytest.param(value, marks=[pytest.mark.exhaustive] if number % every else [])
        for number, value in enumerate(values)
    ]


@pytest.fixture
def pure_calls_are_repeated(monkeypatch):
    """A function without updates is called thrice, and the last replay counts."""

    def thrice(program, arguments, run=MainProgram.run):
        ops = [x.op for x in toposort(program.graphs[0])]
        if not program.targets and not any(isinstance(op, External) for op in ops):
            run(program, arguments), run(program, arguments)
        return run(program, arguments)

    monkeypatch.setattr(MainProgram, "run", thrice)


@pytest.mark.parametrize("name", mostly_exhaustive(CASES, 40))
def test_case_gives_what_theano_gave(name, pure_calls_are_repeated):
    check_case(name)


@pytest.mark.parametrize("name", mostly_exhaustive(NODE_BY_NODE, 40))
def test_case_gives_what_theano_gave_node_by_node(name):
    tinygraph.config.mode = "FAST_COMPILE"
    check_case(name)


@pytest.mark.parametrize("seed", mostly_exhaustive(range(12), 12))
def test_random_graph_agrees_with_the_interpreter_on_the_host(mode, seed):
    random_graphs.check(seed, random_graphs.SIZES[seed % 3])


@pytest.mark.parametrize("seed", mostly_exhaustive(range(12, 24), 12))
def test_a_random_graph_that_is_treated_as_a_large_one(monkeypatch, seed):
    """Large arrays take the emulator too long, so the limits come down instead."""
    monkeypatch.setattr(scheduling, "MOST_WORK_IN_A_CHAIN", 8)
    monkeypatch.setattr(scheduling, "MOST_BLOCKS", 2)
    monkeypatch.setattr(scheduling, "USUAL_THREADS", 32)
    monkeypatch.setattr(expanding, "LONGEST_FOLD", 8)
    monkeypatch.setattr(expanding, "TERMS_IN_A_PART", 4)
    if seed % 2:
        monkeypatch.setattr(scheduling, "LONGEST_FOLD", 2)
        monkeypatch.setattr(scheduling, "MOST_WORK_IN_A_ROW", 0)
        monkeypatch.setattr(kernels, "MOST_IN_32_BITS", 0)
        monkeypatch.setattr(memory, "LARGEST_PART", 100)
    random_graphs.check(seed, random_graphs.SIZES[seed % 3 % 2])


@pytest.mark.parametrize("dtype", mostly_exhaustive(DTYPES, 10))
def test_every_row_of_the_scalar_table_gives_the_cpus_values(mode, on_both, dtype):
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

    def on_the_third_call():
        table = tinygraph.function([x, y], outputs)
        table(b, a), table(a, a)
        return table(a, b)

    for output, got, wanted in zip(outputs, *on_both(on_the_third_call)):
        tolerance = 20 * np.finfo(got.dtype).eps if got.dtype.kind == "f" else 0
        assert got.dtype == wanted.dtype
        if tolerance:
            # A GPU flushes subnormals to zero.
            assert_allclose(got, wanted, tolerance, 1e-37, err_msg=str(output))
        else:
            assert_array_equal(got, wanted, err_msg=str(output))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32"])
def test_repeated_indices_add_up_and_the_last_value_set_stays(mode, on_both, dtype):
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


def test_a_draw_may_depend_on_what_the_gpu_computed(mode, on_both):
    def chain():
        streams, state = RandomStreams(3), tinygraph.shared(np.zeros((4, 5)))
        sample = streams.binomial(size=state.shape, p=T.nnet.sigmoid(state), dtype="float64")
        step = tinygraph.function(
            [], sample, updates={state: state + sample - streams.normal(state.shape)}
        )
        return [step() for _ in range(4)]

    assert_array_equal(*on_both(chain))


def test_a_rate_that_is_shared_or_computed_scales_the_update(on_both):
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
        results = list(pool.map(lambda k: functions[k % 4](np.full((30, 30), float(k))), range(40)))
    assert all((result == 2 * k + 1).all() for k, result in enumerate(results))


@pytest.mark.parametrize("seed", mostly_exhaustive(range(35, 65), 10))
def test_a_hostile_graph(seed):
    hostile_graphs.check(seed)
