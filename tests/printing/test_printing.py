"""Formulas, trees and pictures."""

import itertools
import shutil
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from printed import autoencoder, classifier, computed, named, read, read_pp

import tinygraph
import tinygraph.tensor as T
from tinygraph import explain, pp
from tinygraph.explain.algebra import textbook
from tinygraph.printing import debugprint, pydotprint
from tinygraph.printing.drawing import COLOURS
from tinygraph.rewrite.engine import rewrite

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def compiled(inputs, output):
    return tinygraph.function(inputs, output).maker.fgraph.outputs[0]


@pytest.mark.parametrize(
    ("cost", "slope"),
    [
        ("x**2", "2*x"),
        ("x**3", "3*x**2"),
        ("x*x", "2*x"),
        ("x**2/2", "x"),
        ("sin(x)", "cos(x)"),
        ("cos(x)", "-sin(x)"),
        ("1/x", "-1/x**2"),
        ("tanh(x)", "1 - tanh(x)**2"),
        ("log(sigmoid(x))", "sigmoid(-x)"),
    ],
)
def test_a_compiled_slope_reads_as_in_a_textbook(cost, slope):
    x = T.dscalar("x")
    assert pp(compiled([x], T.grad(read(cost, {"x": x}), x))) == slope


def test_the_slopes_of_losses_read_as_in_a_textbook():
    def shown(inputs, slope):
        return pp(*rewrite([compiled(inputs, slope)], textbook.RULES))

    a, x = T.dmatrices("a", "x")
    slope = T.grad(T.nnet.binary_crossentropy(T.nnet.sigmoid(a), x).sum(), a)
    assert shown([a, x], slope) == "sigmoid(a) - x"
    assert pp(compiled([a, x], slope)) == "(1 - x)*sigmoid(a) - x*sigmoid(-a)"  # keeps its tails
    y = T.ivector("y")
    p = T.nnet.softmax(a)
    for losses in -T.log(p)[T.arange(y.shape[0]), y], T.nnet.categorical_crossentropy(p, y):
        assert shown([a, y], T.grad(losses.sum(), a)) == "softmax(a) - onehot(y)"


def test_brackets_keep_the_meaning():
    names = dict(zip("abc", T.dscalars("a", "b", "c")))
    signs = ["+", "-", "*", "/", "**", "%", "//", "<"]
    graphs = [
        read(form.format(*pair), names)
        for pair in itertools.product(signs, repeat=2)
        for form in (
            "(a {} b) {} c",
            "a {} (b {} c)",
            "-((a {} b)*1.5) {} -2",
            "(1/a) {} (b {} -c)",
        )
    ]
    values = dict(zip(names.values(), [2.3, 1.7, 0.6]))
    read_back = [read_pp(pp(graph), names) for graph in graphs]
    np.testing.assert_allclose(computed(read_back, values), computed(graphs, values))


def test_recurring_parts_are_defined_once_and_two_leaves_never_share_a_name():
    y = x = T.dscalar("x")
    for _ in range(200):
        y = T.sin(y) * T.cos(y) + 1
    assert len(pp(y)) < 200 * 50 and read_pp(pp(y), {"x": x}).eval({x: 1}) == y.eval({x: 1})
    assert pp(x + T.dscalar("x") * named(T.exp(x), "e")) == "x + x_2*e"


def test_debugprint_lists_a_recurring_node_once():
    y = named(T.exp(T.dscalar("x")), "y")
    assert (
        debugprint(y * y, file="str")
        == "mul [id 0]\n |exp [id 1] 'y'\n | |x [id 2]\n |exp [id 1] 'y'\n"
    )


def test_a_picture_tells_the_kinds_of_nodes_apart_and_shows_values():
    cost, wrt, values = autoencoder(noisy=True)
    step = tinygraph.function(list(values), cost, updates=[(x, x - T.grad(cost, x)) for x in wrt])
    lines = explain.picture(step, values).source.splitlines()
    for words, kind in [
        ("mask = ", "random"),
        ("rng ←", "update"),
        ("W ←", "update"),
        ('"W\\n(6, 4) from', "shared"),
        ("h = sigmoid", "forward"),
        ("g2 - g4", "backward"),
        ('"x\\n(5, 6)', "input"),
    ]:
        assert any(words in line and COLOURS[kind] in line for line in lines), words
    assert any(f"{computed(cost, values):.6g}" in line for line in lines)


@needs_dot
def test_names_stay_text_in_a_picture_that_jupyter_shows():
    names = ['a"]; b -> c [x="', "<<b>bold</b>>", r"\N\l \\", "&lt;", "x:n"]
    inputs = [T.dscalar(name) for name in names]
    for drawn in explain.picture(sum(inputs)), explain.derivation(sum(inputs), inputs).picture():
        svg = ElementTree.fromstring(drawn._repr_mimebundle_()["image/svg+xml"])
        assert set(names) <= {text.text for text in svg.iterfind(".//{*}text")}


def test_a_graph_too_large_to_draw_gets_a_summary():
    y = T.dscalar("x")
    for _ in range(2000):
        y = T.sin(y)
    assert "Too large to draw: 2,001 nodes" in explain.picture(y).source


@needs_dot
def test_pydotprint_draws_and_without_dot_writes_the_source(tmp_path, monkeypatch):
    cost = classifier()[0]
    pydotprint(cost, tmp_path / "cost")
    assert (tmp_path / "cost.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setenv("PATH", "")
    with pytest.warns(UserWarning, match="install Graphviz"):
        pydotprint(cost, tmp_path / "cost.svg", format="svg")
    assert "softmax" in (tmp_path / "cost.dot").read_text("utf-8")
