"""Theano's module paths, and the habits of scripts: modes, profiles, test values, Print and their own ops."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph import compat, config, function, shared
from tinygraph.configuration import Config


def test_a_legacy_path_is_the_same_module_under_both_names():
    import tinygraph.tensor.signal.downsample as ours

    compat.install()
    import theano.tensor.signal.downsample as theirs

    assert ours is theirs
    assert compat.home("theano.gof.graph.inputs") == "tinygraph.gof.graph.inputs"
    assert compat.home("theano.tensor.nnet.nothing") is None


@pytest.mark.parametrize(
    "line, error, nearest",
    [
        (
            "import theano; theano.tensor.nnet.hardsigmoid",
            AttributeError,
            "nnet.hard_sigmoid",
        ),
        ("import theano; theano.tensor.softmax", AttributeError, "tensor.nnet.softmax"),
        ("from theano.gradient import jacobean", ImportError, "gradient.jacobian"),
        ("from theano.sandbox.cuda import blas", ImportError, "config.device"),
        ("import theano.typed_list.basic", ImportError, "stack"),
    ],
)
def test_a_missing_name_points_to_the_nearest(line, error, nearest):
    compat.install()
    with pytest.raises(error, match=f"does not exist in tinygraph; the nearest is .*{nearest}"):
        exec(line, {})


def test_no_name_is_suggested_when_none_is_near():
    with pytest.raises(AttributeError, match="quux_wobble does not exist in tinygraph$"):
        T.quux_wobble()


def test_the_alias_has_theanos_version():
    compat.install()
    import theano

    assert theano.__version__ == "1.0.5" != tinygraph.__version__
    assert theano.function is tinygraph.function


def test_rare_parts_wait_until_used_and_every_released_path_is_an_attribute():
    program = """if True:
        import functools, sys, tinygraph
        assert not {"tinygraph.explain", "tinygraph.compat"} & set(sys.modules)
        for line in sys.stdin:
            path, *names = line.split()
            module = functools.reduce(getattr, path.split(".")[1:], tinygraph)
            assert module is sys.modules[path]
            for name in names:
                getattr(module, name)
    """
    with Path(__file__).with_name("released_names.txt").open() as names:
        subprocess.run([sys.executable, "-c", program], stdin=names, check=True)


@pytest.mark.parametrize("mode", ["FAST_RUN", "FAST_COMPILE"])
def test_print_shows_each_call_and_passes_the_gradient(mode, capsys):
    x = T.dvector()
    y = tinygraph.printing.Print("twice", attrs=["__str__", "shape"])(2 * x)
    f = pickle.loads(pickle.dumps(function([x], T.grad((y**2).sum(), x), mode=mode)))
    assert f([1, 2]).tolist() == f([1, 2]).tolist() == [8, 16]
    assert capsys.readouterr().out == "twice __str__ = [2. 4.]\ntwice shape = (2,)\n" * 2


@tinygraph.as_op(itypes=[T.dvector], otypes=[T.dvector, T.lscalar])
def sorted_in_place(x):
    x.sort()
    return x, len(x)


def test_as_op_cannot_change_state_and_has_no_gradient():
    w = shared(np.array([3.0, 1, 2]))
    ordered, count = sorted_in_place(w)
    assert (
        pickle.loads(pickle.dumps(function([], ordered * count)))().tolist()
        == ordered.eval().dot(3).tolist()
    )
    assert ordered.eval().tolist() == [1, 2, 3] and w.get_value().tolist() == [3, 1, 2]
    with pytest.raises(TypeError, match="sorted_in_place has no gradient"):
        T.grad(ordered.sum(), w)
    with pytest.raises(TypeError, match="sorted_in_place takes"):
        sorted_in_place(T.fmatrix())


def test_an_op_class_in_theanos_manner():
    class Cube(tinygraph.Op):
        def make_node(self, x):
            return tinygraph.Apply(self, [x], [x.type()])

        def perform(self, node, inputs, output_storage):
            output_storage[0][0] = inputs[0] ** 3

        def grad(self, inputs, output_gradients):
            return [3 * inputs[0] ** 2 * output_gradients[0]]

    x = T.dscalar()
    assert function([x], [Cube()(x), T.grad(Cube()(x), x)])(2) == [8, 12]


def test_test_values_are_computed_as_the_graph_is_built():
    config.compute_test_value = "raise"
    x, w = T.dmatrix("x"), shared(np.ones((3, 2)))
    with pytest.raises(ValueError, match="x has no tag.test_value"):
        x + 1
    x.tag.test_value = np.ones((4, 3))
    with pytest.raises(ValueError, match="not aligned"):
        T.dot(w, w)
    totals, _ = tinygraph.scan(lambda row, total: total + row.dot(w), x, T.zeros((2,)))
    slope = T.grad(totals[-1].sum(), w)
    assert totals.tag.test_value[-1].tolist() == [12, 12]
    assert (
        slope.tag.test_value.tolist()
        == function([x], slope)(np.ones((4, 3))).tolist()
        == [[4, 4]] * 3
    )
    config.compute_test_value = "warn"
    with pytest.warns(UserWarning, match="no tag.test_value"):
        T.exp(T.vector())


@pytest.mark.parametrize("value, fault", [(-1, "NaN"), (0, "Inf"), (1e20, "Big value")])
def test_nan_guard_stops_before_any_update(value, fault):
    x, calls = T.dscalar("x"), shared(0)
    with pytest.raises(AssertionError, match=f"(?s){fault} detected.*T.log"):
        function([x], T.log(x), updates={calls: calls + 1}, mode="NanGuardMode")(value)
    assert calls.get_value() == 0


def test_a_monitor_sees_each_node():
    seen, x = [], T.dscalar()
    mode = tinygraph.compile.MonitorMode(
        post_func=lambda i, node, fn: seen.append((i, str(node.op), fn.outputs[0][0]))
    )
    function([x], T.exp(-x), mode=mode.excluding("fusion"))(0)
    assert seen == [(0, "neg", 0), (1, "exp", 1)]


def test_a_profile_names_ops_and_lines():
    x, text = T.dmatrix(), io.StringIO()
    f = function([x], T.dot(x, x), profile=tinygraph.compile.ProfileStats(atexit_print=False))
    assert f([[3]]) == f([[3]]) == 9
    f.profile.summary(text)
    assert "2 calls" in text.getvalue() and "T.dot(x, x)" in text.getvalue()
    assert Config({"THEANO_FLAGS": "profile=True", "THEANORC": ""}).profile is True


def test_the_setting_for_unused_inputs_counts():
    config.on_unused_input = "ignore"
    assert function([(T.dscalar(), 5)], T.constant(1))() == 1


def test_a_copy_may_swap_its_state_or_drop_its_updates():
    step, first, second = T.lscalar(), shared(0), shared(10)
    count = function([step], first, updates={first: first + step})
    assert count.copy(swap={first: second})(5) == 10 and count.copy(delete_updates=True)(5) == 0
    assert (first.get_value(), second.get_value()) == (0, 15)


def test_a_cloned_shared_variable_has_the_same_value_and_its_own_default_update():
    x, mean = T.dscalar(), shared(1.0)
    running = tinygraph.clone(mean, share_inputs=False)
    running.default_update = (running + x) / 2
    train, look = pickle.loads(pickle.dumps([function([x], x + 0 * running), function([], mean)]))
    assert (look(), train(5), look(), look()) == (1, 5, 3, 3)
    running.set_value(7)
    assert (
        mean.get_value() == running.get_value() == running.eval({x: 1}) == 7
        and mean.get_value() == 4
    )


class Model:
    def __init__(self):
        self.x, self.W, self.activation = T.dmatrix(), shared(np.ones((2, 2))), T.tanh
        self.streams = T.shared_randomstreams.RandomStreams(1)
        cost = self.activation(self.streams.normal(self.x.shape, self.x).dot(self.W)).sum()
        self.train = function([self.x], cost, updates={self.W: self.W - T.grad(cost, self.W)})


def test_a_whole_model_pickles_and_trains_on_alike():
    model, rows = Model(), np.eye(2)
    model.train(rows)
    restored = pickle.loads(pickle.dumps(model))
    assert [restored.train(rows) for _ in range(2)] == [model.train(rows) for _ in range(2)]
    assert (
        restored.W
        and restored.W is not model.W
        and (restored.W.get_value() == model.W.get_value()).all()
    )
