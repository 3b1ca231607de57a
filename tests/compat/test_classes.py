"""Theano's classes, as its users test them, walk them and derive from them."""

import operator
import pickle
import pydoc

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.compile.debugmode import DebugMode, InvalidValueError
from tinygraph.tensor.sharedvar import ScalarSharedVariable, TensorSharedVariable


def test_variables_constants_and_shared_variables_are_told_apart():
    x, weights = T.vector(), tinygraph.shared(np.ones(2))
    generator = tinygraph.shared(np.random.RandomState(0))
    things = [x, x + weights, T.constant(1), weights, tinygraph.shared(1.0), generator, 3]
    for kind, expected in [
        (T.TensorVariable, [0, 1]),
        (T.TensorConstant, [2]),
        (TensorSharedVariable, [3, 4]),
        (ScalarSharedVariable, [4]),
        (tinygraph.compile.SharedVariable, [3, 4, 5]),
        (tinygraph.Variable, [0, 1, 2, 3, 4, 5]),
    ]:
        assert [k for k, thing in enumerate(things) if isinstance(thing, kind)] == expected
    assert type(x) in [T.TensorVariable] and type(x) in {T.TensorVariable}
    assert type(weights) not in [T.TensorVariable] and type(weights) in [TensorSharedVariable]
    assert isinstance(T.TensorVariable(T.dvector, name="made"), T.TensorVariable)
    assert issubclass(type(x), T.TensorVariable) and not issubclass(type(weights), T.TensorVariable)
    assert issubclass(type(weights), TensorSharedVariable) and not issubclass(int, T.TensorVariable)


def test_a_method_that_a_program_adds_reaches_the_variables():
    T.TensorVariable.twice = lambda self: self * 2
    x = T.dscalar()
    try:
        assert x.twice().eval({x: 3}) == 6
    finally:
        del T.TensorVariable.twice
    own = type("Own", (T.TensorVariable,), {})
    own.twice = None
    assert not hasattr(x, "twice") and not issubclass(type(x), own)


@pytest.mark.parametrize(
    "name", "add sub mul truediv floordiv mod pow matmul and or xor lt".split()
)
def test_an_operator_leaves_a_foreign_operand_its_turn(name):
    reflected = "__gt__" if name == "lt" else f"__r{name}__"
    foreign = type("Foreign", (), {reflected: lambda self, other: "its own"})()
    operation = getattr(operator, f"__{name}__")
    assert operation(T.ivector(), foreign) == "its own"
    with pytest.raises(TypeError):
        operation(T.ivector(), None)


@pytest.mark.parametrize("semantics", ["0.8", "1.0"])
def test_a_comparison_has_no_truth_value(semantics):
    with tinygraph.change_flags(semantics=semantics), pytest.raises(TypeError, match="truth"):
        max(T.scalar(), 0)


def test_a_walk_by_parents_and_clones_of_its_leaves():
    x, weights = T.dvector("x"), tinygraph.shared(np.ones(2), "w")
    y = x * weights
    (owner,) = y.get_parents()
    assert owner.get_parents() == [x, weights] and x.get_parents() == []
    assert (owner.nin, owner.nout, owner.outputs[0], y.index, x.index) == (2, 1, y, 0, None)
    assert (y.clone().owner, y.clone().type, x.clone().name) == (None, y.type, "x")
    twin = weights.clone()
    weights.zero()
    assert twin is not weights and twin.get_value().tolist() == [0, 0]
    assert T.constant(3).clone().data == 3


def test_the_seldom_used_methods():
    x = T.constant([0.0, 180.0])
    results = [x.deg2rad().rad2deg(), x.conj(), x.real + x.imag, x.transfer("cpu")]
    results += [T.constant([0, 1]).choose([x, x]), x.compress([1, 1])]
    np.testing.assert_allclose([result.eval() for result in results], [[0, 180]] * 6)
    assert tinygraph._asarray(1, "floatX").dtype == tinygraph.config.floatX


class Halved(tinygraph.compile.ViewOp):
    def grad(self, inputs, gradients):
        return [gradients[0] / 2]


def test_a_view_with_its_own_gradient_works_in_a_loop_and_in_a_pickle():
    x = T.dvector()
    rows, _ = tinygraph.scan(lambda row: Halved()(row) ** 2, x)
    slope = pickle.loads(pickle.dumps(tinygraph.function([x], T.grad(rows.sum(), x))))
    assert slope([1, 3]).tolist() == [1, 3]
    with pytest.raises(NotImplementedError, match="rewrites"):
        T.opt.register_canonicalize(lambda node: None)


@pytest.mark.parametrize("mode", ["DebugMode", "DEBUG_MODE", DebugMode(check_py_code=False)])
def test_debug_mode_stops_at_a_nan_or_an_infinity(mode):
    x = T.dscalar("x")
    f = tinygraph.function([x], 2 * T.log(x), mode=mode)
    assert f(1) == 0
    for value, fault in [(-1, "NaN"), (0, "Inf")]:
        with pytest.raises(InvalidValueError, match=f"(?s){fault}.*log"):
            f(value)
    assert np.isnan(tinygraph.function([x], T.log(x), mode=DebugMode(check_isfinite=False))(-1))


def test_profile_mode_prints_a_summary(capsys):
    x, mode = T.dscalar(), tinygraph.ProfileMode(optimizer="fast_run")
    tinygraph.function([x], T.tanh(x), mode=mode)(1)
    mode.print_summary()
    assert "tanh" in capsys.readouterr().err


def test_help_reads_a_module_with_these_classes():
    for module in (T, T.sharedvar):
        assert "class Tensor" in pydoc.render_doc(module, renderer=pydoc.plaintext)
