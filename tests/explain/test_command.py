"""`tinygraph explain`, and the lesson in docs/."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest
from printed import module

from tinygraph.scripts import cli
from tinygraph.scripts.explain import MODELS

LESSON = Path(__file__).parents[2] / "docs" / "explain.md"


@pytest.fixture
def explained(capsys, tmp_path, monkeypatch):
    def run(words, status=0):
        assert cli.main(["explain", *shlex.split(words)]) == status
        return capsys.readouterr()[status != 0]

    monkeypatch.chdir(tmp_path)
    return run


def test_a_formula_in_every_form(explained):
    words = "'log(sigmoid(w*x + b))' --wrt w --at w=1,x=2,b=0"
    text = explained(f"{words} --html page.html --picture graph.dot")
    assert "0.238406" in text and text.endswith("dw = x*(1 - sigmoid(b + w*x))\n")
    assert "0.238406" in Path("page.html").read_text("utf-8") and "0.238406" in Path(
        "graph.dot"
    ).read_text("utf-8")
    assert explained(f"{words} --latex").startswith(r"\documentclass")
    assert module(explained(f"{words} --numpy"))["compute"](w=1, x=2, b=0)[1] == pytest.approx(
        0.238406
    )
    assert "softplus" not in explained(f"{words} --literal")


@pytest.mark.parametrize("flag", ["--html mine.html", "--picture mine.dot"])
def test_a_file_is_replaced_only_with_overwrite(explained, flag):
    path = Path(flag.split()[1])
    path.write_text("mine")
    assert "--overwrite" in explained(f"x*x --at x=1 {flag}", status=2)
    assert path.read_text() == "mine"
    explained(f"x*x --at x=1 {flag} --overwrite")
    assert path.read_text("utf-8") != "mine"


@pytest.mark.parametrize("formula", ["dot(w,x)+b", "x.T*A*x", "'dot(x,dot(A,x))' --vectors x"])
def test_matrix_notation_is_not_taken_for_scalars(explained, formula):
    assert "--vectors" in explained(formula, status=2)


def test_a_capital_within_inv_is_a_matrix(explained):
    assert "matrix_inverse(A)" in explained("sum(inv(A))").partition("Result")[2]
    assert "-1/A**2" in explained("inv(A) --at A=2")


def test_vectors_matrices_and_large_numbers(explained):
    assert explained("'sum((A @ x - y)**2)/2' --matrices A --vectors x,y --wrt x").endswith(
        "dot(A.T, dot(A, x) - y)\n"
    )
    assert "[[3, 3], [7, 7]]" in explained("'sum(sum(A, axis=1)**2)/2' --at 'A=[[1, 2], [3, 4]]'")
    assert explained("100*100*x").endswith("dx = 10000\n") and explained("9**9**9**9*x").endswith(
        "dx = inf\n"
    )


@pytest.mark.parametrize("model", MODELS)
def test_each_built_in_model(explained, model):
    text = explained(f"--model {model} --html page.html")
    start = {"autoencoder": "(z - x)", "denoising": "(z - x)", "rnn": "h[-1] - y"}
    assert start.get(model, "(p - onehot(y))") in text.split("Result")[1]
    assert not re.search(r"from 0 to 0(?!\.)", text) and "[0, 0, 0" not in text
    assert max(map(len, text.splitlines())) <= 120
    assert re.search(r"Sizes: [xX] is \([nT], ", explained(f"--model {model}"))


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        ("-x^2", "dx = -2*x"),
        ("--wrt h -h*x", "dh = -x"),
        ("'max(x, y)' --wrt x", "dx = x >= y"),
        ("'ln(x) + 3x'", "dx = 3 + 1/x"),
        ("'e^(2x)*pi'", "dx = 2*pi*exp(2*x)"),
        ("e*x --at e=2,x=pi/2", "de = x\n  dx = e"),
        ("2e3*x", "dx = 2000"),
        ("'log(det(A))'", "dA = matrix_inverse(A).T"),
        ("'trace(A @ B)' --wrt A", "dA = B.T"),
        ("'sum((A @ x - y)^2)/2 + lambda*x@x' --wrt x", "dx = dot(A.T, dot(A, x) - y) + 2*λ*x"),
        ("'norm(A@x - b)^2' --wrt x", "dx = 2*dot(A.T, dot(A, x) - b)"),
        ("'1/(1 + e^-x)'", "dx = sigmoid(x)*(1 - sigmoid(x))"),
        ("'x*ln(x)' --mode forward", "dx = log(x) + 1"),
        ("'x*ln(x)' --order 3", "dx = -1/x**2"),
        ("'tanh(x)' --vectors x --mode forward", "output_dot = x_dot*(1 - tanh(x)**2)"),
        ("'relu(x)' --unfold all", "dx = (sgn(x) + 1)/2"),
    ],
)
def test_formulas_as_students_type_them(explained, words, ending):
    assert explained(words).endswith(f"{ending}\n")


def test_inv_of_a_matrix_is_its_inverse(explained):
    assert explained("'log(det(inv(A)))'").endswith("dA = -matrix_inverse(A).T\n")
    assert explained("'sum(inv(x))' --vectors x").endswith("dx = -1/x**2\n")


def test_a_jacobian_and_a_hessian(explained):
    assert "[sin(t), r*cos(t)]]" in explained("'r*cos(t), r*sin(t)' --jacobian")
    assert explained("'A @ x' --jacobian --wrt x").endswith("J = A\n")
    assert "[[6, 3]," in explained("'x^3*y' --hessian --at x=1,y=1")
    assert r"\begin{array}" in explained("x*y --hessian --latex")


def test_the_status_says_whether_an_answer_is_right(explained, capsys):
    assert explained("x*y --check 'dy = x, dx = y'") == "dx is right.\ndy is right.\n"
    assert explained("x^3 --check 3x^2") == "dx is right.\n"
    assert explained("'cos(x)' --order 2 --check '-cos(x)'") == "dx is right.\n"
    assert explained("--model mlp --wrt b2 --check 'mean(p - onehot(y), axis=0)'")
    assert cli.main(["explain", "x^3", "--at", "x=1", "--check", "3*x"]) == 1
    assert capsys.readouterr().out.startswith("dx is wrong. At x=")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "either an expression or --model"),
        ("'x +'", "cannot read"),
        ("'x(x + 1)'", "write x*(...)"),
        ("x*y --order 2", "choose it with --wrt"),
        ("x --order 0", "from 1 to"),
        ("x --unfold sin", "cannot unfold"),
        ("x --mode both --picture graph.dot", "one mode"),
        ("x --hessian --html page.html", "does not go with --hessian"),
        ("x,y", "--jacobian"),
        ("'mean(x^2)'", "--vectors x"),
        ("'softmax(z)[0]'", "--vectors z"),
        ("'x[0]*x[1]'", "--vectors x"),
        ("'x @ S^-1 @ x'", "write inv(S)"),
        ("x*y --check y", "one formula for each of x, y"),
        ("x*y --wrt x --check dy=x", "as dx = ..."),
        ("x*x --check 2*q", "the answer has q"),
        ("x*x --check '2*'", "cannot read the answer"),
        ("x --at x=1 --plot norms.png --html page.html", "through a scan"),
        ("2", "no variable"),
        ("foo(x)", "no function foo"),
        ("x --wrt y", "variables are x"),
        ("x*y --at x=1", "y needs a value"),
        ("x --at x=1,q=2", "q is not one"),
        ("x --at x=one", "must be a number"),
        ("x --at 3", "names with values"),
        ("x --at x=1,x=2", "twice"),
        ("x --at x=[[1],[2,3]]", "one length"),
        ("x --at x=[1,2]", "take its sum"),
        ("'sum(x*y)' --at x=[1,2],y=[1,2,3]", "mismatch"),
        ("'sin(x, x)'", "1 operands"),
        ("x --vectors v", "names v"),
        ("x --html missing/page.html", "No such file"),
        ("x --picture x.doc", ".png"),
        ("x*" + "-" * 990 + "x", "nested too deeply"),
        ("\"open('made', 'w')\"", "no function open"),
        ("x.real", "cannot use"),
        ("x+" * 600 + "x", "1000 characters"),
        ("\"x + 'a'\"", "cannot use"),
        ("'(lambda: x)()'", "cannot use"),
        ("--model mlp --wrt W", "W1"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_input_is_refused_in_one_line(explained, words, cause):
    message = explained(words, status=2)
    assert cause in message and message.count("\n") == 1 and not list(Path().iterdir())


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_picture_is_drawn_or_the_missing_program_is_named(explained, monkeypatch):
    explained("x**2 --picture square.png")
    assert Path("square.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setenv("PATH", "")
    assert "Graphviz" in explained("x**2 --picture other.png", status=2)


def test_the_lesson_prints_what_it_shows(explained):
    text = LESSON.read_text("utf-8")
    examples = doctest.DocTestParser().get_doctest(
        text.replace("```", ""), {}, LESSON.name, str(LESSON), 0
    )
    failed, tried = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        examples, out=pytest.fail
    )
    assert tried > 20 and not failed
    commands = re.findall(r"^\$ tinygraph explain (.*)\n((?:[^$`].*\n)*)", text, re.MULTILINE)
    assert commands
    for words, shown in commands:
        if ".png" not in words or shutil.which("dot"):
            assert doctest.OutputChecker().check_output(
                shown or "...", explained(words), doctest.ELLIPSIS
            )
