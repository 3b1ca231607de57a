"""Softmax, normalisation and the project's own models come out short, and layers have norms."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from printed import computed, module, read, run

import tinygraph.tensor as T
from tinygraph import explain, models

z, y = T.dvectors("z", "y")
X, G = T.dmatrices("X", "G")
eps = T.dscalar("eps")
NAMES = {"z": z, "y": y, "X": X, "G": G, "eps": eps}
_numbers = np.random.RandomState(0)
VALUES = {x: _numbers.uniform(0.1, 1, (4, 3)[: x.ndim]) for x in (z, y, X, G, eps)}
CROSS_ENTROPY = "dz = sum(y)*softmax(z) - y"
ONE_LABEL = "dz = softmax(z) - eye(len(z))[1]"
NORMALISED = "dz = (y - mean(xhat*y)*xhat - mean(y))/"
OF_ROWS = "dX = (G - xhat*mean(G*xhat, axis=1)[:, None] - mean(G, axis=1)[:, None])/"


def result(worked):
    return str(worked).split("Result\n")[1]


@pytest.mark.parametrize(
    ("formula", "wrt", "expected"),
    [
        ("-sum(y*log(exp(z)/sum(exp(z))))", [z], CROSS_ENTROPY),
        ("-sum(y*log(exp(z - max(z))/sum(exp(z - max(z)))))", [z], CROSS_ENTROPY),
        ("-sum(y*log(row_softmax(z)))", [z], CROSS_ENTROPY),
        ("-dot(y, log(row_softmax(z).flatten()))", [z], CROSS_ENTROPY),
        ("-log(row_softmax(z)[0, 1])", [z], ONE_LABEL),
        ("-log(exp(z[1])/sum(exp(z)))", [z], ONE_LABEL),
        ("-log((exp(z)/sum(exp(z)))[1])", [z], ONE_LABEL),
        ("sum(y*exp(z)/sum(exp(z)))", [z], "dz = softmax(z)*(y - sum(y*softmax(z)))"),
        ("sum(y*(z - mean(z))/std(z))", [z], NORMALISED),
        ("sum(y*(z - mean(z))*(var(z) + eps)**-0.5)", [z], NORMALISED),
        ("dot(y, (z - mean(z))/sqrt(eps + mean((z - mean(z))**2)))", [z, eps], NORMALISED),
        ("sum(G*(X - mean(X, 1)[:, None])/sqrt(var(X, 1, keepdims=True) + eps))", [X], OF_ROWS),
        # These only look like it.
        ("sum(G*(X - mean(X, 0))/std(X, 1, keepdims=True))", [X], "dX = "),
        ("sum(y*(z - mean(y))/std(z))", [z], "dz = "),
        ("sum(y*(z - mean(z))/sqrt(var(z, ddof=1)))", [z], "dz = "),
        ("sum(y*exp(z)/sum(exp(2*z)))", [z], "dz = "),
    ],
)
def test_a_layer_has_the_textbooks_gradient(formula, wrt, expected):
    cost = read(formula, NAMES)
    worked = explain.derivation(cost, wrt)
    assert expected in result(worked)
    wanted = computed(T.grad(cost, wrt), VALUES)
    for only_result in False, True:
        value_of = run(worked, cost, VALUES, only_result)
        for x, gradient in zip(wrt, wanted):
            assert_allclose(value_of(f"d{x}"), gradient, atol=1e-12)
    compute = module(worked.code())["compute"]
    arguments = {x.name: VALUES[x] for x in VALUES if x.name in compute.__code__.co_varnames}
    assert_allclose(compute(**arguments)[1], wanted[0], atol=1e-12)
    forward = explain.derivation(cost, wrt[0], VALUES, mode="forward")
    assert_allclose(forward[-1].eval(), wanted[0].sum(), atol=1e-12)


def stack():
    numbers = np.random.RandomState(0)
    model = models.SdA(numbers, n_ins=6, hidden_layers_sizes=[4, 3], n_outs=2)
    model.logLayer.W.set_value(numbers.normal(size=(3, 2)).astype(model.x.dtype))
    return model, {model.x: numbers.rand(5, 6).astype(model.x.dtype), model.y: [0, 1, 1, 0, 1]}


def test_the_models_own_classes_are_short():
    model, _ = stack()
    layer = model.dA_layers[1]
    for cost, wrt in [
        (model.finetune_cost, model.params),
        (layer.get_cost_updates(0.3, 0.1)[0], layer.params),
    ]:
        text = result(explain.derivation(cost, wrt))
        assert "sigmoid" not in text and len(re.findall(r"\w+", text)) <= 75


def test_a_stack_has_a_norm_for_each_layer():
    model, values = stack()
    worked = explain.derivation(model.finetune_cost, model.params, values)
    logits = [layer.output.inputs[0] for layer in model.sigmoid_layers]
    logits.append(model.logLayer.p_y_given_x.inputs[0])
    for name, wrt in ("da[layer]", logits), ("dW[layer]", model.params[::2]):
        gradients = computed(T.grad(model.finetune_cost, wrt), values)
        assert_allclose(worked.norms()[name], list(map(np.linalg.norm, gradients)), rtol=1e-5)
    (axes,) = worked.plot().axes
    assert axes.get_xlabel() == "layer" and list(axes.lines[0].get_xdata()) == [1, 2, 3]


@pytest.mark.parametrize(
    ("layer", "slope"),
    [("sigmoid(w*h - 1/2)", 1 / 4), ("1/(1 + exp(-(w*h - 1/2)))", 1 / 4), ("maximum(w*h, 0)", 1)],
)
def test_a_chain_of_scalars_shrinks_by_the_slope(layer, slope):
    w = T.dscalar("w")
    h = x = T.dscalar("x")
    for _ in range(3):
        h = read(layer, {"w": w, "h": h})
    norms = explain.derivation(h, x, {w: 1, x: 0.5}).norms()
    assert list(norms) == ["da[layer]"]
    assert_allclose(norms["da[layer]"], [slope**3, slope**2, slope])


@pytest.mark.parametrize("top", ["row_softmax(a)", "a"])
@pytest.mark.parametrize(
    "activation",
    ["switch(a > 0, a, 0)", "a*(a > 0)", "maximum(a, 0.1*a)", "sin(a)", "a*tanh(a + a**3)"],
)
def test_no_layer_is_left_out_whatever_its_activation(activation, top):
    numbers = np.random.RandomState(0)
    weights = T.dmatrices("U", "V", "W")
    values = {X: VALUES[X]} | {W: numbers.normal(size=(3, 3)) for W in weights}
    h, logits = X, []
    for W, formula in zip(weights, [activation, activation, top]):
        logits.append(T.dot(h, W) + 0.1)
        h = read(formula, {"a": logits[-1]})
    cost = T.sum(h**2) + T.sum(T.dot(W.T, W))
    norms = explain.derivation(cost, weights, values).norms()
    for name, wrt in ("da[layer]", logits), ("dW[layer]", weights):
        gradients = computed(T.grad(cost, wrt), values)
        assert_allclose(norms[name], list(map(np.linalg.norm, gradients)), strict=True)
