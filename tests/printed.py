"""Read printed formulas back, and a few costs to print."""

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import models
from tinygraph.tensor.shared_randomstreams import RandomStreams

CLASSES = 3
WORDS = {
    **vars(tinygraph.gradient),
    **vars(T),
    **vars(T.nnet),
    "len": lambda x: x.shape[0],
    "abs": abs,
    "float64": lambda x: T.cast(x, "float64"),
    "onehot": lambda y: T.eye(CLASSES)[y],
    "dimshuffle": lambda x, order: x.dimshuffle(order),
    "concatenate": lambda *parts, axis: T.concatenate(parts, axis),
}


def read(formula, names):
    """The graph that a printed formula stands for."""
    return T.as_tensor_variable(eval(formula, dict(WORDS), names))


def read_pp(text, names):
    formula, *parts = text.split("\n  where ")
    for name, part in (line.split(" = ", 1) for line in parts):
        names = names | {name: read(part, names)}
    return read(formula, names)


def computed(outputs, values):
    function = tinygraph.function(
        list(values), outputs, "FAST_COMPILE", no_default_updates=True, on_unused_input="ignore"
    )
    return function(*values.values())


def module(source):
    exec(source, namespace := {})
    return namespace


def named(variable, name):
    variable.name = name
    return variable


def autoencoder(noisy=False):
    x, numbers = T.dmatrix("x"), np.random.RandomState(0)
    W, b, c = (
        tinygraph.shared(numbers.normal(size=size), name)
        for name, size in [("W", (6, 4)), ("b", 4), ("c", 6)]
    )
    seen = (
        named(RandomStreams(1).binomial(x.shape, p=0.7, dtype="float64"), "mask") * x
        if noisy
        else x
    )
    h = named(T.nnet.sigmoid(T.dot(seen, W) + b), "h")
    z = named(T.nnet.sigmoid(T.dot(h, W.T) + c), "z")
    return (
        T.mean(-T.sum(x * T.log(z) + (1 - x) * T.log(1 - z), axis=1)),
        [W, b, c],
        {x: numbers.rand(5, 6)},
    )


def classifier():
    numbers = np.random.RandomState(0)
    stack = models.StackedDenoisingAutoencoder(numbers, 6, [4, 5], CLASSES)
    stack.log_layer.W.set_value(numbers.normal(size=(5, CLASSES)))
    stack.log_layer.p_y_given_x.name = "p"
    return stack.finetune_cost, stack.params, {stack.x: numbers.rand(4, 6), stack.y: [0, 2, 2, 1]}
