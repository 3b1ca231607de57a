"""What a derivation prints is true: each line is read back, and compared with `grad` or with SymPy."""

import itertools
import re
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose
from printed import autoencoder, classifier, computed, module, named, read

import tinygraph
import tinygraph.tensor as T
from tinygraph import explain
from tinygraph.graph.traverse import toposort
from tinygraph.ifelse import ifelse
from tinygraph.printing.formulas import Names

SCALARS = [
    "x**2",
    "sin(x)",
    "x**3*y - y/x",
    "1/x",
    "x*log(x)",
    "x**y",
    "exp(-x**2/2)",
    "log(sigmoid(x*y + 1))",
    "tanh(x)*sqrt(y - x)",
    "(x - y)/(x + y)",
    "-(x - (y - x))**2",
    "log(1 + exp(x*y))",
    "1/(1 + exp(-x))",
    "y*log(sigmoid(x)) + (1 - y)*log(1 - sigmoid(x))",
    "cos(x)**2/(y/x)",
    "(-x)**2*y**x",
    "tan(x*x)",
    "x",
]


def tensors():
    a, v, s = T.dmatrix("a"), T.dvector("v"), T.dscalar("s")
    cost = (
        T.max(a * v + s, axis=0).prod()
        + T.dot(a[1:, ::-1], v).sum()
        + T.concatenate([v, a[0]]).var()
    )
    return cost, [a, v, s], {a: np.random.RandomState(0).rand(3, 2), v: [1.5, -2], s: 0.5}


def guarded():
    v = T.dvector("v")
    cost = (
        T.switch(v > 0, T.log(T.sqrt(abs(v))), 0).sum()
        + T.log(T.exp(v).sum())
        + (T.exp(v) / T.exp(v).sum())[0]
    )
    return cost, [v], {v: [1.5, -2, 0.3]}


def second_order():
    x = T.dscalar("x")
    return T.grad(T.log(T.nnet.sigmoid(x**2)), x), [x], {x: 0.7}


def scalar(text):
    x, y = T.dscalars("x", "y")
    return read(text, {"x": x, "y": y}), [x, y], {x: 0.7, y: 1.9}


CASES = {
    "autoencoder": autoencoder,
    "denoising": lambda: autoencoder(noisy=True),
    "classifier": classifier,
    "tensors": tensors,
    "guarded": guarded,
    "second order": second_order,
    **{text: lambda text=text: scalar(text) for text in SCALARS},
}


@pytest.mark.parametrize("stable", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_every_printed_line_is_true(case, stable):
    cost, wrt, values = CASES[case]()
    worked = explain.derivation(cost, wrt, stable=stable)
    users = {name: x for x, name in Names(toposort([cost, *wrt])).items()}
    names, pairs = dict(users), []
    lines, results = str(worked).split("\nResult\n")
    for name, formulas in re.findall(r"  (\w+) = (.*)", lines):
        first, *others = [
            users[name] if "random_" in text else read(text, names)
            for text in formulas.split(" = ")
        ]
        pairs += [(first, other) for other in [*others, names.get(name, first)]]
        names[name] = first
    pairs += [(names[step.name], step.result or 0) for step in worked]
    for name, formula in re.findall(r"  (\w+) = (.*)", results):
        users[name] = read(formula, users)
    labels = Names(toposort([cost, *wrt]))
    for x, gradient in zip(wrt, T.grad(cost, wrt, disconnected_inputs="ignore")):
        pairs += [
            (users[f"d{labels[x]}"], gradient),
            (names.get(f"d{labels[x]}", T.constant(0)), gradient),
        ]
    found = computed([x for pair in pairs for x in pair], values)
    for got, want in zip(found[::2], found[1::2]):
        assert_allclose(got, want, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("case", ["denoising", "classifier", "tensors"])
def test_each_step_evaluates_to_the_gradient_for_its_target(case):
    cost, wrt, values = CASES[case]()
    written = set(toposort([cost]))
    last = {
        step.target: step
        for step in explain.derivation(cost, wrt, stable=False)
        if step.target in written
    }
    for step, want in zip(last.values(), computed(T.grad(cost, list(last)), values)):
        assert_allclose(step.eval(values), want, rtol=1e-10, atol=1e-14)
    for step in explain.derivation(cost, wrt, values):
        assert str(step.eval().shape) == step.shape


@pytest.mark.parametrize("case", CASES)
def test_the_code_of_a_derivation_gives_the_cost_and_the_gradients(case):
    cost, wrt, values = CASES[case]()
    got = module(explain.derivation(cost, wrt).code())["compute"](
        **{x.name: value for x, value in values.items()}
    )
    for a, b in zip(
        got, computed([cost, *T.grad(cost, wrt, disconnected_inputs="ignore")], values), strict=True
    ):
        assert_allclose(a, b, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("text", SCALARS)
def test_a_scalar_result_is_sympys(text):
    sympy = pytest.importorskip("sympy")
    cost, wrt, _ = scalar(text)
    words = {
        "sigmoid": lambda a: 1 / (1 + sympy.exp(-a)),
        "softplus": lambda a: sympy.log(1 + sympy.exp(a)),
        "eq": sympy.Eq,
        "switch": lambda c, a, b: sympy.Piecewise((a, c), (b, True)),
    }
    for name, formula in re.findall(
        r"  (\w+) = (.*)", str(explain.derivation(cost, wrt)).split("Result")[1]
    ):
        words[name] = sympy.sympify(formula, words)
    for x in "xy":
        difference = words[f"d{x}"] - sympy.sympify(text, words).diff(x)
        for point in [{"x": "3/10", "y": "7/4"}, {"x": "9/7", "y": "5/2"}]:
            assert abs(difference.subs(point).evalf(40)) < 1e-30


def results(cost, wrt):
    return [
        line.strip()
        for line in str(explain.derivation(cost, wrt)).split("Result\n")[1].splitlines()
    ]


def test_results_read_as_in_a_textbook():
    x = T.dscalar("x")
    assert [results(cost, x) for cost in (x**2, T.sin(x), x * x)] == [
        ["dx = 2*x"],
        ["dx = cos(x)"],
        ["dx = 2*x"],
    ]
    cost, wrt, _ = autoencoder()
    assert results(cost, wrt[0]) == [
        "dv4 = (z - x)/len(x)",
        "dW = dot(dv4.T, h) + dot(x.T, dot(dv4, W)*h*(1 - h))",
    ]
    cost, wrt, _ = classifier()
    assert results(cost, wrt[-1]) == ["db_out = sum(p - onehot(y), axis=0)/len(x)"]


def test_sums_over_fan_out_and_broadcasting_are_spelled_out():
    cost, (W, b, _), _ = autoencoder()
    last = {step.target: step for step in explain.derivation(cost, [W, b])}
    assert (last[W].rule, last[W].formula, last[W].shape) == ("fan-out", "dW_1 + dW_2", "(6, 4)")
    assert (last[b].formula, last[b].shape) == ("sum(dv2, axis=0)", "(4,)")
    assert "broadcast" in last[b].note and len(last[W].incoming) == 2


def test_a_cut_path_is_a_step_too():
    x = T.dvector("x")
    *_, step = worked = explain.derivation(T.floor(x).sum(), x)
    assert (step.result, step.note) == (None, "floor passes no gradient to x")
    assert step.eval({"x": [1.5, 2]}).tolist() == [0, 0] and str(worked).endswith(
        "dx = zeros_like(x)"
    )


def test_loops_and_branches_are_steps():
    x = T.dvector("x")
    looped = tinygraph.scan(lambda item, total: total * item, x, T.constant(1.0, dtype="float64"))[
        0
    ][-1]
    for cost in looped, ifelse(x[0] > 0, x.prod(), x.sum()):
        worked = explain.derivation(cost, x, {x: [2, 3, 4]})
        assert worked[-1].eval().tolist() == [12, 8, 6]
        assert "[12, 8, 6]" in worked.picture().source and "[12, 8, 6]" in worked.html()


def test_evaluating_changes_no_shared_variable_and_refuses_bad_values():
    cost, (W, *_), values = autoencoder(noisy=True)
    step, before = explain.derivation(cost, W)[-1], W.get_value()
    assert (step.eval(values) == step.eval(values)).all()
    assert (step.eval(values | {W: 2 * before}) != step.eval(values)).any() and (
        W.get_value() == before
    ).all()
    for bad, error, words in [
        ({}, tinygraph.MissingInputError, "x needs a value"),
        ([1], TypeError, "dictionary"),
        ({"q": 1}, ValueError, "q is not one of"),
        ({"x": 1}, TypeError, "value for x"),
    ]:
        with pytest.raises(error, match=words):
            step.eval(bad)


def doubling(depth):
    y = x = T.dscalar("x")
    for _ in range(depth):
        y = T.sin(y) * y - y
    return explain.derivation(y, x)


def test_the_text_grows_linearly_and_a_large_picture_is_a_summary():
    small, large = doubling(30), doubling(120)
    for form in str, explain.Derivation.latex, explain.Derivation.code:
        assert len(form(large)) < 5 * len(form(small))
    assert "Too large to draw" in large.picture().source and len(large.picture().source) < 1000


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_whatever_the_names(tmp_path):
    names = [r"\input{nothing}", "a_b^c%$&#~", "}{", "α'", "два\nслова", "W_", "[x]", "*"]
    odd = [T.dmatrix(name) for name in names]
    cost = named(
        sum(T.dot(a.T, T.exp(b) ** 2).T for a, b in itertools.pairwise(odd)).sum(), r"\end{align*}"
    )
    first, *others = [
        explain.derivation(cost, odd),
        *(explain.derivation(*case()[:2]) for case in CASES.values()),
    ]
    assert first._repr_latex_() == first.latex()
    rest = "\n".join(worked.latex() for worked in others)
    (tmp_path / "all.tex").write_text(
        first.latex(document=True).replace(r"\end{document}", rest + r"\end{document}")
    )
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-1500:]


def test_latex_tells_elementwise_products_from_matrix_products():
    cost, wrt, _ = autoencoder(noisy=True)
    assert r"(\mathit{mask} \odot x)\,W" in explain.derivation(cost, wrt).latex()
