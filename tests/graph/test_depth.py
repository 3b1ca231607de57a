"""Nothing recurses over a graph, and work grows in step with its size."""

import copy
import cProfile
import io
import pickle

import numpy as np
import pytest

import tinygraph.tensor as T
from tinygraph import clone, function, pp, printing, shared
from tinygraph.graph.traverse import toposort


def chain(depth):
    x = y = T.dscalar("x")
    for _ in range(depth // 2):
        y = -T.sin(y)
    return [x], y, [x]


def network(depth):
    x = h = T.dvector("x")
    weights = [shared(np.eye(2)) for _ in range(depth // 5)]
    for W in weights:
        h = T.nnet.sigmoid(T.dot(h, W))
    return [x], -T.log(h).sum(), weights


@pytest.mark.exhaustive
def test_a_graph_20000_deep_differentiates_pickles_compiles_and_runs():
    x = y = T.dscalar("x")
    value, expected, step = 1.0, 1.0, T.constant(1e-6, dtype="float64")
    for depth in range(20_000):
        y = y + step if depth % 10 else T.sin(y)
        value, expected = (
            (value + 1e-6, expected) if depth % 10 else (np.sin(value), np.cos(value) * expected)
        )
    x, y, slope = pickle.loads(pickle.dumps([x, y, T.grad(y, x)]))
    np.testing.assert_allclose(function([x], [y, slope])(1.0), [value, expected], rtol=1e-9)


def test_a_graph_deeper_than_the_stack_prints_copies_and_explains_its_errors():
    (x,), y, _ = chain(3000)
    v = T.dvector("v")
    assert pp(y).count("sin") == printing.debugprint(y, file="str").count("sin") == 1500
    assert copy.deepcopy(clone(y, {x: 0.0})).eval() == 0
    with pytest.raises(ValueError, match=r"\(3,\)"):
        function([x, v], v * y + v[1:], mode="FAST_COMPILE")(1, [1, 2, 3])


def test_two_picklers_may_take_turns_with_one_deep_graph():
    (x,), y, _ = chain(1200)
    files = io.BytesIO(), io.BytesIO()
    picklers = [pickle.Pickler(file) for file in files]
    for variable in (y, x, y + 1):
        for pickler in picklers:
            pickler.dump(variable)
    for file in files:
        unpickler = pickle.Unpickler(io.BytesIO(file.getvalue()))
        y_again, x_again, total = (unpickler.load() for _ in range(3))
        assert total.inputs[0] is y_again
        assert len(order := toposort([y_again])) == 1201 and order[0] is x_again


@pytest.mark.parametrize("build", [chain, network])
def test_four_times_the_graph_takes_about_four_times_the_calls(build):
    def calls(depth):
        counts = {}

        def counted(stage, work):
            with cProfile.Profile() as profile:
                result = work()
            counts[stage] = sum(entry.callcount for entry in profile.getstats())
            return result

        inputs, cost, wrt = counted("build", lambda: build(depth))
        slopes = counted("grad", lambda: T.grad(cost, wrt))
        updates = [(W, W - 0.1 * slope) for W, slope in zip(wrt, slopes) if W not in inputs]
        step = counted("compile", lambda: function(inputs, [cost, slopes[0]], updates=updates))
        counted("first call", lambda: step(np.ones([2] * inputs[0].ndim)))
        counted("pickle", lambda: pickle.dumps(step))
        return counts

    calls(10)  # whatever is imported on first use
    small, large = calls(50), calls(200)
    growth = {stage: large[stage] / small[stage] for stage in small}
    assert max(growth.values()) < 4.6, growth
