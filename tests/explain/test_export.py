"""Exported modules compute what compiled functions do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from ops.test_ops import SAMPLES
from printed import autoencoder, classifier, computed, module, named
from slopes import symbols

import tinygraph
import tinygraph.tensor as T
from tinygraph import explain
from tinygraph.ops.elemwise import TABLE, integral
from tinygraph.tensor.shared_randomstreams import RandomStreams


@np.errstate(all="ignore")
def assert_exports(values, outputs, tolerance=1e-12):
    got = module(explain.to_numpy(list(values), outputs))["compute"](*values.values())
    for a, b in zip(got, computed(outputs, values), strict=True):
        assert_allclose(np.asarray(a), b, rtol=tolerance, atol=tolerance / 100, strict=True)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_op_and_its_gradient(name):
    build, _, values = SAMPLES[name]
    output = build(*(inputs := symbols(values)))
    outputs = [output, *T.grad(T.sin(output).sum(), inputs, disconnected_inputs="ignore")]
    assert_exports(dict(zip(inputs, values)), outputs)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_the_scalar_table_keeps_its_dtypes(dtype):
    x, k = T.vector("x", dtype), T.lvector("k")
    whole = [(x, x, x), (x, 2, 3), (3, x, 2)]
    mixed = [*whole, (k, x, 0.1), (x, 0.1, k)]
    outputs = [
        op(*operands[: op.arity])
        for op in TABLE.values()
        for operands in (
            mixed if op.signature is not integral else whole if dtype == "int8" else []
        )
    ]
    assert_exports({x: np.array([0.25, 2.5, 3], dtype), k: np.array([1, 0, 2])}, outputs, 1e-5)


def test_argmax_over_any_number_of_axes():
    t = T.dtensor3("t")
    assert_exports(
        {t: np.random.RandomState(0).rand(2, 3, 4)},
        [T.argmax(t, axis) for axis in [(), 1, (0, 2), None]],
    )


@pytest.mark.parametrize("case", [autoencoder, classifier])
def test_a_model_with_its_parameters_as_arguments_or_written_in(case):
    cost, wrt, values = case()
    outputs = [cost, *T.grad(cost, wrt)]
    assert_exports(values, outputs)
    source = explain.to_numpy([*values, *wrt], outputs)
    assert [line for line in source.splitlines() if "import" in line] == ["import numpy as np"]
    assert (
        source.index("# Forward") < source.index("# Backward")
        and max(map(len, source.splitlines())) <= 100
    )
    for x in wrt:
        x.set_value(x.get_value() + 0.1)
    got = module(source)["compute"](*values.values(), *[x.get_value() for x in wrt])
    assert_allclose(got[1], computed(outputs, values)[1])


def test_random_draws_are_the_functions_own_call_after_call():
    streams, x = RandomStreams(3), T.dvector("x")
    outputs = [
        x * streams.binomial(x.shape, p=0.7),
        streams.normal((2, 2)),
        streams.uniform((), -1, 0.1),
        streams.poisson((3,), 2.5),
        streams.random_integers((3,), 1, 127),
    ]
    compute, function = (
        module(explain.to_numpy([x], outputs))["compute"],
        tinygraph.function([x], outputs),
    )
    for _ in range(3):
        np.testing.assert_equal(compute(np.arange(9.0)), function(np.arange(9.0)))


def test_stored_values_come_back_exactly():
    values = [
        np.array([np.nan, -np.inf, 0.1], "float32"),
        np.random.RandomState(0).rand(40, 30),
        np.zeros((0, 2)),
        True,
    ]
    compute = module(explain.to_numpy([], [tinygraph.shared(value) for value in values]))["compute"]
    for got, want in zip(compute(), values):
        np.testing.assert_array_equal(got, want, strict=True)


def test_names_stay_names():
    names = [
        "np",
        "lambda",
        "x); raise SystemExit #",
        "a\nb",
        "sigmoid",
        "1",
        "x",
        "x",
        "é",
        "v1",
        "compute",
        "None",
    ]
    inputs = [T.dscalar(name) for name in names]
    cost = named(T.nnet.sigmoid(named(sum(x * x for x in inputs), '"""') / 500), "return")
    assert_exports({x: number for number, x in enumerate(inputs)}, [cost, *T.grad(cost, inputs)])


def test_an_op_without_a_spelling_can_be_cut_off_and_a_pickled_graph_exports():
    order = RandomStreams(0).permutation(n=3)
    assert module(explain.to_numpy([order], order * 2))["compute"]([2, 0, 1]).tolist() == [4, 0, 2]
    x = T.dscalar("x")
    function = pickle.loads(
        pickle.dumps(tinygraph.function([x], T.grad(T.log(T.nnet.sigmoid(x)), x)))
    )
    graph = pickle.loads(pickle.dumps(function.maker.fgraph))
    assert module(explain.to_numpy(graph.inputs, graph.outputs[0]))["compute"](0) == 0.5
