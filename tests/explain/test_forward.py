"""The forward sweep agrees with the backward one on every op."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from ops.test_ops import SAMPLES
from printed import computed
from slopes import symbols

import tinygraph
import tinygraph.tensor as T
from tinygraph import explain
from tinygraph.graph.traverse import toposort
from tinygraph.ifelse import ifelse
from tinygraph.ops.elemwise import TABLE, integral


def assert_modes_agree(y, values):
    """u (J v) = (u J) v"""
    numbers = np.random.RandomState(0)
    wrt = [x for x in values if x.dtype == "float64"]
    points = [T.constant(numbers.normal(size=np.shape(values[x]))) for x in wrt]
    u = T.cos(y)
    tangent = T.Rop(y, wrt, points, disconnected_outputs="ignore")
    gradients = T.Lop(y, wrt, u, disconnected_inputs="ignore")
    backward = sum((g * point).sum() for g, point in zip(gradients, points))
    value, moved, *products = computed([y, tangent, (u * tangent).sum(), backward], values)
    assert moved.shape == value.shape
    assert_allclose(*products, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_op(name):
    build, _, values = SAMPLES[name]
    inputs = symbols(values)
    assert_modes_agree(build(*inputs), dict(zip(inputs, values)))


def test_the_scalar_table_with_broadcasting():
    a, b, c = T.dmatrix(), T.dvector(), T.dscalar()
    values = {a: [[0.3, 0.8], [0.6, 0.2]], b: [0.5, 0.4], c: 0.7}
    for op in TABLE.values():
        if op.signature is not integral and op.name not in ("float16", "float32"):
            assert_modes_agree(T.cast(op(*[b, a, c][: op.arity]), "float64"), values)


def test_a_stable_form_keeps_the_tangent_finite():
    x = T.dscalar()
    assert T.Rop(T.log(T.nnet.sigmoid(x)), x, 2.0).eval({x: -800}) == 2


def test_a_variable_in_wrt_has_just_the_tangent_that_it_is_given():
    x = T.dscalar()
    p = T.nnet.sigmoid(x)
    assert T.Rop(T.log(p), p, 1.0).eval({x: 0}) == 2
    assert T.Rop(p * x, [x, p], [1.0, 10.0]).eval({x: 0}) == 0.5


def test_a_branch_that_is_not_taken_is_not_computed():
    x, i = T.dvector(), T.lscalar()
    y = ifelse(i < x.shape[0], x[i] ** 2, x.sum())
    f = tinygraph.function([x, i], T.Rop(y, x, T.ones_like(x)))
    assert [f([3, 4], 1), f([3, 4], 7)] == [8, 2]


def test_a_loop_carries_its_tangents_forwards_in_one_more_loop():
    x = T.dscalar()
    powers, _ = tinygraph.scan(lambda p: p * x, outputs_info=T.ones_like(x), n_steps=3)
    tangent = T.Rop(powers, x, 1.0)
    assert tangent.eval({x: 2}).tolist() == [1, 4, 12]
    assert sum(str(node.op) == "scan" for node in toposort([tangent])) == 1


def test_an_unconnected_output_and_a_point_of_the_wrong_rank():
    x, y = T.dscalars("x", "y")
    with pytest.raises(tinygraph.gradient.DisconnectedInputError, match="does not depend"):
        T.Rop(2 * y, x, 1.0, "raise")
    assert T.Rop(2 * y, x, 1.0, "ignore", "None") is None
    with pytest.raises(TypeError, match="0 dimensions"):
        T.Rop(2 * x, x, T.dvector())


def test_a_name_is_defined_before_it_is_used():
    x = T.dscalar("x")
    defined = set()
    for line in str(explain.derivation(x * T.sin(x), x, mode="forward", order=2)).splitlines():
        name, _, formulas = line.partition(" = ")
        assert set(re.findall(r"\bv\d+\w*", formulas)) <= defined, line
        defined.add(name.split()[-1])
