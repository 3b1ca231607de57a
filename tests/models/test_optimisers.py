"""An optimiser works in the type of each parameter, whatever floatX is."""

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.models import adam, sgd


@pytest.mark.parametrize("floatX", ["float32", "float64"])
@pytest.mark.parametrize("kind_of_rate", [float, np.float64, tinygraph.shared])
@pytest.mark.parametrize("optimiser, expected", [(sgd, 0.8), (adam, 0.9 + 0.1 / (1 + 4e13**0.5))])
def test_state_has_the_type_of_its_parameter(optimiser, expected, kind_of_rate, floatX):
    tinygraph.config.floatX = floatX
    row = tinygraph.shared(np.ones((1, 3), "float32"), broadcastable=(True, False))
    wide = tinygraph.shared(np.ones(3))
    cost = T.sum(row.astype("float64") ** 2 + wide**2)
    updates = optimiser(cost, [row, wide], kind_of_rate(0.1))
    assert {x.type for x, _ in updates if x.ndim} == {row.type, wide.type}
    assert all(x.type == new.type for x, new in updates)
    tinygraph.function([], updates=updates)()
    np.testing.assert_allclose(row.get_value(), expected, rtol=1e-6)
    np.testing.assert_allclose(wide.get_value(), expected, rtol=1e-12)


def test_adam_keeps_float16_weights_finite():
    weights = tinygraph.shared(np.array([0, 1e-3, 1], "float16"))
    tinygraph.function([], updates=adam((weights**2).sum(), [weights], 0.01))()
    np.testing.assert_allclose(weights.get_value(), [0, -0.009, 0.99], rtol=2e-3)
