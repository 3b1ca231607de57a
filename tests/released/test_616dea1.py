"""Graphs, functions and models that release 616dea1 pickled open and go on."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T

FOLDER = Path(__file__).with_name("616dea1")

# What that release gives for the same calls
COSTS = [12.801927823561602, 9.861537168956708, 20.7645165710858]
WEIGHTS = [
    [0.43152104, -0.36537897, 0.24427019],
    [1.35914874, 1.3462593, -0.333869],
    [0.4956539, -0.1609183, -0.15685709],
]


@pytest.fixture
def saved():
    return pickle.loads((FOLDER / "graphs.pkl").read_bytes())


def test_a_function_goes_on_where_it_was(saved):
    costs = [saved["function"](saved["data"])["cost"] for _ in COSTS]
    np.testing.assert_allclose(costs, COSTS, rtol=1e-12)
    np.testing.assert_allclose(saved["W"].get_value(), WEIGHTS, atol=1e-8)


def test_variables_can_be_compiled_and_differentiated_again(saved):
    x, cost = saved["x"], saved["cost"]
    f = tinygraph.function([x], [cost, T.grad(cost, saved["W"])], updates=saved["updates"])
    value, slope = f(saved["data"])
    np.testing.assert_allclose(2 * value, COSTS[0], rtol=1e-12)  # that function doubles the cost
    assert slope.shape == (3, 3) and slope.any()


def test_a_stack_and_its_steps_go_on_training():
    tinygraph.config.floatX = "float32"
    saved = pickle.loads((FOLDER / "stack.pkl").read_bytes())
    model, rows, pretrain, valid_score, next_cost, next_errors = saved
    np.testing.assert_allclose(pretrain(1), next_cost, rtol=1e-5)
    np.testing.assert_allclose(valid_score(), next_errors)
    assert model.dA_layers is model.autoencoder_layers and model.logLayer is model.log_layer
    assert model.pretraining_functions(rows, 2)[0](0) > 0
