"""What a Jacobian or a Hessian prints has the value of `gradient.jacobian` or `gradient.hessian`."""

import random
import re
import shutil
import subprocess

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from printed import computed, named, random_formula, read

import tinygraph
import tinygraph.tensor as T
from tinygraph import explain, gradient
from tinygraph.graph.interpret import interpret
from tinygraph.tensor.shared_randomstreams import RandomStreams

SHAPES = {"x": (3,), "g": (3,), "y": (4,), "X": (4, 3), "V": (2, 4), "A": (3, 3), "c": ()}
NAMES = {name: T.TensorType("float64", [False] * len(SHAPES[name]))(name) for name in SHAPES}
_numbers = np.random.RandomState(0)
VALUES = {NAMES[name]: np.asarray(_numbers.normal(size=SHAPES[name])) for name in SHAPES}
x, X, c = NAMES["x"], NAMES["X"], NAMES["c"]


def statements(matrix):
    """Each name with its formula."""
    text = re.sub(r",\n +", ", ", str(matrix).split("Result\n")[1])
    return [line.strip().split(" = ", 1) for line in text.splitlines() if "#" not in line]


def printed_value(matrix, shape, wrt):
    """The text of one block, typed back in. An entry is computed for each of its indices."""
    lines, found = statements(matrix), np.empty(shape)
    is_entry = "[" in lines[-1][0]
    direction = wrt.type()
    indices = T.lscalars(*"ijkl")[: len(shape)]
    names = NAMES | dict(zip("ijkl", indices)) | {f"{wrt}_dot": direction}
    for name, formula in lines:
        names[name] = graph = read(formula, names)
    for place in np.ndindex(shape) if is_entry else [()]:
        unit = np.zeros_like(VALUES[wrt])
        unit[place[len(place) - wrt.ndim :]] = 1
        given = VALUES | dict(zip(indices, map(np.array, place))) | {direction: unit}
        value = interpret([graph], given)[0]
        assert value.shape == found[place].shape
        found[place] = value
    return found


def check(matrix, output, wrt):
    expected = computed(gradient.jacobian(output.flatten(), wrt), VALUES)
    expected = expected.reshape(computed(output, VALUES).shape + VALUES[wrt].shape)
    assert_allclose(matrix.eval(VALUES), expected, atol=1e-12)
    assert_allclose(printed_value(matrix, expected.shape, wrt), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "wrt", "expected"),
    [
        ("dot(X, x) + y", "x", "X"),
        ("dot(x, A)", "x", "A.T"),
        ("c*x", "x", "c*eye(len(x))"),
        ("sin(x)*g", "x", "diag(g*cos(x))"),
        ("dot(V, relu(dot(X, x)))", "x", "dot(dot(V, diag(step(dot(X, x)))), X)"),
        ("exp(x)/sum(exp(x))", "x", "diag(softmax(x)) - outer(softmax(x), softmax(x))"),
        ("softmax(x)", "x", "diag(softmax(x)) - outer(softmax(x), softmax(x))"),
        ("g*dot(g, x)", "x", "outer(g, g)"),
        ("x[1:] - x[:-1]", "x", "eye(len(x))[1:] - eye(len(x))[:-1]"),
        ("x*c**2", "c", "2*c*x"),
        ("dot(x, x)", "x", "2*x"),
        ("dot(X, x)", "X", "x[k]*eq(i, j)"),
        ("matrix_inverse(A)", "A", "-matrix_inverse(A)[i, k]*matrix_inverse(A)[l, j]"),
        ("cumsum(x)", "x", "cumsum(x_dot, axis=0)[i]"),
        ("(x - mean(x))/sqrt(var(x) + 0.1)", "x", None),
        ("x/sqrt(sum(x**2))", "x", None),
        ("x - max(x)", "x", None),
        ("x + sum(x + g[0])", "x", None),
        ("switch(x > 0, x**2, -x)", "x", None),
        ("sum(tanh(X*x), axis=1)", "x", None),
        ("mean(X*x + y[:, None], axis=0)", "x", None),
        ("dot(outer(x, x), x)", "x", None),
        ("dot(diag(x), x)", "x", None),
        ("concatenate(x, x**2, axis=0)", "x", None),
        ("outer(x, sin(x))", "x", None),
        ("A*trace(A) + A.T", "A", None),
        ("softmax(X)", "X", None),
        ("softmax(x[None, :])", "x", None),
    ],
)
def test_a_jacobian(formula, wrt, expected):
    output = read(formula, NAMES)
    matrix = explain.jacobian(output, NAMES[wrt])
    assert expected in (None, statements(matrix)[-1][1])
    check(matrix, output, NAMES[wrt])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("sum((dot(X, x) - y)**2)", "2*dot(X.T, X)"),
        ("sum((dot(X, x) - y)**2)/2 + c*dot(x, x)", "dot(X.T, X) + 2*c*eye(len(x))"),
        ("dot(x, dot(A, x))", "A + A.T"),
        ("log(sum(exp(x)))", "diag(softmax(x)) - outer(softmax(x), softmax(x))"),
        ("dot(g, x)", "zeros((len(g), len(g)))"),
        (
            "-sum(y*log(sigmoid(dot(X, x))) + (1 - y)*log(1 - sigmoid(dot(X, x))))",
            "dot(dot(X.T, diag(sigmoid(dot(X, x))*(1 - sigmoid(dot(X, x))))), X)",
        ),
        ("mean(softplus(-y*dot(X, x)))", None),
        ("-log(softmax(dot(X, x))[2])", None),
        ("sum(100*(x[1:] - x[:-1]**2)**2 + (1 - x[:-1])**2)", None),
        ("x[0]**2*x[1]", None),
        ("norm(x, L=2)", None),
        ("var(x)", None),
        ("prod(x)", None),
        ("sum(dot(V, tanh(dot(X, x)))**2)", None),
        ("sum(g*(x - mean(x))/std(x))", None),
    ],
)
def test_a_hessian(formula, expected):
    cost = read(formula, NAMES)
    matrix = explain.hessian(cost, x)
    assert expected in (None, statements(matrix)[-1][1])
    wanted = computed(gradient.hessian(cost, x), VALUES)
    assert_allclose(matrix.eval(VALUES), wanted, atol=1e-12)
    assert_allclose(printed_value(matrix, (3, 3), x), wanted, atol=1e-12)


def test_a_hessian_for_a_matrix_is_an_entry():
    cost = read("sum(dot(V, X)**2)", NAMES)
    matrix = explain.hessian(cost, X)
    assert statements(matrix) == [["H[i, j, k, l]", "2*dot(V.T, V)[i, k]*eq(j, l)"]]
    check(matrix, T.grad(cost, X), X)


def test_the_users_names_are_kept():
    p = named(T.exp(x) / T.exp(x).sum(), "p")
    assert statements(explain.jacobian(p, x)) == [["J", "diag(p) - outer(p, p)"]]


def test_several_variables_give_blocks():
    cost = read("sum((dot(X, x) + c - y)**2)", NAMES)
    matrix = explain.hessian(cost, [x, c])
    assert [name for name, _ in statements(matrix)] == ["H[x, x]", "H[x, c]", "H[c, x]", "H[c, c]"]
    design = np.c_[VALUES[X], np.ones(4)]
    assert_allclose(matrix.eval(VALUES), 2 * design.T @ design)


def test_a_loop_is_spelled_out():
    h, _ = tinygraph.scan(lambda row, before: T.tanh(row + T.dot(before, NAMES["A"])), X, x)
    matrix = explain.jacobian(h[-1], x)
    assert "for t in range(T)" in str(matrix) and "scan(" not in str(matrix)
    assert_allclose(matrix.eval(VALUES), computed(gradient.jacobian(h[-1], x), VALUES))
    matrix = explain.hessian(h.sum(), x)
    assert "scan(" not in str(matrix)
    assert_allclose(matrix.eval(VALUES), computed(gradient.hessian(h.sum(), x), VALUES))


def test_a_random_draw_gets_a_line():
    mask = RandomStreams(1).binomial(x.shape, dtype="float64")
    matrix = explain.jacobian(mask * x, x)
    assert statements(matrix) == [["v1", "random_binomial(1, 0.5)"], ["J", "diag(v1)"]]
    assert_allclose(matrix.eval(VALUES), np.diag(computed(mask, VALUES)))


def in_sympy(matrix, words, is_symmetric):
    words, entries = dict(words), {}
    for name, formula in statements(matrix):
        words[name] = entries[name] = sympy.sympify(formula, words, rational=True)
    if name in ("J", "H"):
        return sympy.Matrix(words[name])
    if is_symmetric:
        entries["H[y, x]"] = entries["H[x, y]"]
    rows = ["x", "y"] if is_symmetric else ["f1", "f2"]
    return sympy.Matrix([[entries[f"{name[0]}[{row}, {by}]"] for by in "xy"] for row in rows])


@pytest.mark.parametrize("seed", range(12))
def test_scalars_equal_sympy(seed):
    choices = random.Random(seed)
    parts = [random_formula(choices, 2).replace("log", "sin").replace("sqrt", "cos") for _ in "ab"]
    texts = [f"{parts[0]}*exp(y)", f"{parts[1]}/y + x*y"]
    a, b = T.dscalars("x", "y")
    outputs = [read(text, {"x": a, "y": b}) for text in texts]
    symbols = sympy.symbols("x y")
    words = {"arctan": sympy.atan, "sigmoid": lambda z: 1 / (1 + sympy.exp(-z))}
    formulas = sympy.Matrix([sympy.sympify(text, words) for text in texts])
    point = dict(zip(symbols, [0.3, 1.7]))
    for matrix, expected, is_symmetric in [
        (explain.jacobian(T.stack(outputs), [a, b]), formulas.jacobian(symbols), False),
        (explain.hessian(outputs[0], [a, b]), sympy.hessian(formulas[0], symbols), True),
    ]:
        wanted = np.array(expected.subs(point), float)
        assert_allclose(matrix.eval({a: 0.3, b: 1.7}), wanted, atol=1e-10)
        printed = in_sympy(matrix, words, is_symmetric).subs(point)
        assert_allclose(np.array(printed, float), wanted, atol=1e-10)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: explain.hessian(x, x), "take its sum"),
        (lambda: explain.jacobian([], x), "no output"),
        (lambda: explain.jacobian(x, "x"), "symbolic tensor"),
        (lambda: explain.jacobian(x, T.iscalar("k")), "k is int32"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_each_form_is_typeset(tmp_path):
    a = T.dscalar("alpha_1")
    matrices = [
        explain.hessian(a**3 / c, [a, c]),
        explain.jacobian([T.tanh(T.dot(X, x)), x * c, T.cumsum(x)], [x, X]),
    ]
    body = "\n".join(matrix._repr_latex_() for matrix in matrices[1:])
    document = matrices[0].latex(document=True).replace(r"\end{document}", body + r"\end{document}")
    (tmp_path / "all.tex").write_text(document)
    subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, check=True)


def test_a_clipped_gradient_is_clipped_in_each_row():
    x, at = T.dvector("x"), [0.02, 1, -3]
    clipped = gradient.grad_clip(x, -0.1, 0.1)
    got = explain.jacobian(clipped**2, x).eval({x: at})
    assert_allclose(got, np.diag([0.04, 0.1, -0.1]))
    start = T.constant(1, dtype="float64")
    products, _ = tinygraph.scan(lambda u, h: gradient.grad_clip(h, -0.5, 0.5) * u, x, start)
    for output in clipped[1:] * x[0], products:
        want = computed(gradient.jacobian(output, x), {x: at})
        assert_allclose(explain.jacobian(output, x).eval({x: at}), want)
    cost = T.sum(clipped**3)
    want = computed(gradient.hessian(cost, x), {x: at})
    assert_allclose(explain.hessian(cost, x).eval({x: at}), want)
