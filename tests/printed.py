"""Read printed formulas back, and a few costs to print."""

import re
from collections import defaultdict

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import models
from tinygraph.explain import vocabulary
from tinygraph.graph.interpret import interpret
from tinygraph.graph.traverse import toposort
from tinygraph.ifelse import ifelse
from tinygraph.printing.formulas import Names
from tinygraph.tensor.nnet import bn
from tinygraph.tensor.shared_randomstreams import RandomStreams
from tinygraph.tensor.signal.pool import pool_2d

CLASSES = 3


def total(terms, *axis, **options):
    """T.sum of a tensor, and Python's sum of the terms of a loop."""
    return T.sum(terms, *axis, **options) if hasattr(terms, "ndim") else sum(terms)


WORDS = {
    **{
        name: getattr(module, name)
        for module in (tinygraph.gradient, T, T.nnet, T.nlinalg, vocabulary)
        for name in dir(module)
    },
    "abs": abs,
    "batch_normalization_train": lambda *x, **more: bn.batch_normalization_train(*x, **more)[0],
    "concatenate": lambda *parts, axis: T.concatenate(parts, axis),
    "dimshuffle": lambda x, order: x.dimshuffle(order),
    "float64": lambda x: T.cast(x, "float64"),
    "ifelse": ifelse,
    "len": lambda x: x.shape[0],
    "max": lambda *x, **more: max(x) if isinstance(x[0], int) else T.max(*x, **more),
    "norm": lambda x, **more: x.norm(**more),
    "onehot": lambda y: T.eye(CLASSES)[y],
    "pi": np.pi,
    "pool_2d": pool_2d,
    "softmax": lambda x: T.nnet.softmax(x)[0] if x.ndim == 1 else T.nnet.softmax(x),
    "logsoftmax": lambda x: T.nnet.logsoftmax(x)[0] if x.ndim == 1 else T.nnet.logsoftmax(x),
    "row_softmax": T.nnet.softmax,  # which makes a matrix of a vector
    "sum": total,
}


def read(formula, names):
    """The graph that a printed formula stands for."""
    return T.as_tensor_variable(eval(formula, dict(WORDS), names))


def run(worked, cost, values, only_result=False):
    """The printed lines of a derivation, run as a program. Returns the value of each name.

    With `only_result`, just the names of the user and of the loops are known to the last section.
    """
    given = {x: x.type.filter(value, allow_downcast=True) for x, value in values.items()}
    users = {name: x for x, name in Names(toposort([cost, *values])).items()}
    names, text = dict(users), str(worked)
    sections = [text]
    if only_result:
        forward = text[: text.index("\nBackward")] if "\nBackward" in text else text
        sections = [forward] * (" in range(" in text) + [text[text.index("\nResult") :]]
    statements = []
    for row in "\n".join(sections).splitlines():
        if match := re.search(r"# at t = 0, (.*)", row):
            statements.append(("starts", re.findall(r"(\w+)\[t-1\] is (.+?)(?= and |$)", match[1])))
        elif match := re.search(r"  for t in (.*):$", row):
            statements.append(("for", match[1], []))
        elif match := re.search(r"^[^#]*?  (\w+)(\[t\])? = (.*?)(  →.*)?$", row):
            formula = match[3].split(" = ")[0]
            (statements[-1][2] if match[2] else statements).append(("=", match[1], formula))

    starts = {}

    def before(name, t):
        return names[name][t - 1] if t else starts[name]

    def after(name, t):
        if t + 1 < names["T"]:
            return names[name][t + 1]
        is_gradient = name.startswith("d")
        return (
            T.zeros_like(names[name[1:].removesuffix("_back")][t])
            if is_gradient
            else names[name][t]
        )

    def value_of(formula):
        formula = re.sub(r"(\w+)\[t-1\]", r"before('\1', t)", formula)
        formula = re.sub(r"(\w+)\[t\+1\]", r"after('\1', t)", formula)
        return eval(formula, WORDS | names | {"before": before, "after": after})

    for kind, *parts in statements:
        if kind == "starts":
            for name, formula in parts[0]:
                is_still = formula == "0" and name.endswith("_dot")
                starts[name] = T.zeros_like(starts[name[:-4]]) if is_still else value_of(formula)
        elif kind == "for":
            names |= {name: defaultdict() for _, name, _ in parts[1]}
            for names["t"] in value_of(parts[0]):
                for _, name, formula in parts[1]:
                    names[name][names["t"]] = T.as_tensor_variable(value_of(formula))
        elif "random_" not in parts[1]:
            names[parts[0]] = value = T.as_tensor_variable(value_of(parts[1]))
            if parts[0] in ("T", "t0"):
                names[parts[0]] = int(interpret([value], given)[0])
    return lambda name: interpret([names[name]], given)[0]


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


def random_formula(choices, depth):
    if depth == 0:
        return choices.choice(["x", "x", "x", "y", "(2*x)", "(x + 1)", "(x - 3)", "(x**2)"])
    a, b = random_formula(choices, depth - 1), random_formula(choices, choices.randrange(depth))
    function = choices.choice(["sin", "cos", "exp", "log", "sqrt", "tanh", "arctan"])
    power = choices.choice(["2", "3", "(-1)"])
    forms = (
        [f"({a} {sign} {b})" for sign in "+-**/"] + [f"{function}({a})"] * 3 + [f"({a})**{power}"]
    )
    return choices.choice(forms)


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
