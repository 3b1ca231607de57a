"""The files that docs/design.md calls the core need no others, and are as long as it says."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import tinygraph
import tinygraph.tensor as T

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "design.md").read_text("utf-8")
SECTION = PAGE.partition("\n## The core")[2].partition("\n## ")[0]
ROWS = re.findall(r"^\| `([\w/]+\.py)` \| (\d+) \|", SECTION, re.MULTILINE)
STATED_SIZES = {name: int(size) for name, size in ROWS}

RUN_THE_EXAMPLE = """
import runpy, sys
names = runpy.run_path(sys.argv[1])
names["np"].savez("learnt.npz", **{p.name: p.get_value() for p in names["parameters"]})
for name, module in sys.modules.items():
    if name.startswith("tinygraph"):
        print("imported", module.__file__)
"""


def test_the_core_alone_trains_a_net_to_the_weights_that_the_whole_library_gives(tmp_path):
    package = tmp_path.resolve() / "tinygraph"
    for name in STATED_SIZES:
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).with_name("__init__.py").touch()
        shutil.copy(ROOT / "tinygraph" / name, package / name)
    command = [sys.executable, "-c", RUN_THE_EXAMPLE, ROOT / "docs" / "examples" / "core.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    imported = {Path(path).resolve() for path in re.findall("imported (.*)", done.stdout)}
    assert imported == set(package.rglob("*.py"))

    rng = np.random.RandomState(0)
    first = {"W": rng.normal(size=(2, 4)), "b": np.zeros(4), "v": rng.normal(size=4)}
    W, b, v = parameters = [tinygraph.shared(value, name) for name, value in first.items()]
    x, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0.0, 1, 1, 0])
    prediction = T.nnet.sigmoid(T.dot(T.tanh(T.dot(x, W) + b), v))
    cost = T.sum((prediction - y) ** 2)
    train = tinygraph.function([], updates=[(p, p - 0.5 * T.grad(cost, p)) for p in parameters])
    for _ in range(200):
        train()
    assert prediction.eval().round().tolist() == y.tolist()
    with np.load(tmp_path / "learnt.npz") as learnt:
        for parameter in parameters:
            np.testing.assert_allclose(learnt[parameter.name], parameter.get_value(), rtol=1e-9)


def lines_of_code(path):
    """Blank lines, comments and docstrings are not counted."""
    text = path.read_text("utf-8")
    in_docstrings = set()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            in_docstrings.update(range(node.lineno, node.end_lineno + 1))
    lines = [line.strip() for n, line in enumerate(text.split("\n"), 1) if n not in in_docstrings]
    return sum(1 for line in lines if line and not line.startswith("#"))


def test_the_page_gives_the_true_sizes():
    """They are rounded, so that a small edit to the core needs none to the page."""
    sizes = {name: lines_of_code(ROOT / "tinygraph" / name) for name in STATED_SIZES}
    wrong = {name: size for name, size in sizes.items() if abs(size - STATED_SIZES[name]) > 20}
    assert not wrong
    count, total = re.search(r"These (\d+) files, ([\d,]+) lines of code", SECTION).groups()
    assert int(count) == len(sizes)
    assert abs(int(total.replace(",", "")) - sum(sizes.values())) <= 50, sum(sizes.values())
