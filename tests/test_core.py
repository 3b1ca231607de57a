"""The files that docs/design.md calls the core need no others, and are as long as it says."""

import ast
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGE = (ROOT / "docs" / "design.md").read_text("utf-8")
SECTION = PAGE.partition("\n## The core")[2].partition("\n## ")[0]
ROWS = [
    (re.findall(r"[\w/]+\.py", files), int(size))
    for files, size in re.findall(r"^\| (`.+\.py`) \| (\d+) \|", SECTION, re.MULTILINE)
]
CORE = [name for files, _ in ROWS for name in files]

TRAIN = """
import json, sys
import numpy as np
import tinygraph, tinygraph.tensor as T
from tinygraph.models import dA

rng = np.random.RandomState(0)
data = tinygraph.shared((rng.rand(40, 12) < np.linspace(0.1, 0.9, 12)).astype("float64"))
index, x = T.lscalar("index"), T.dmatrix("x")
model = dA(rng, input=x, n_visible=12, n_hidden=5)
cost, updates = model.get_cost_updates(corruption_level=0.3, learning_rate=0.1)
batch = data[index * 10 : (index + 1) * 10]
train = tinygraph.function([index], cost, updates=updates, givens={x: batch}, mode=sys.argv[1])
costs = [float(train(index)) for epoch in range(10) for index in range(4)]
files = [module.__file__ for name, module in sys.modules.items() if name.startswith("tinygraph")]
print(json.dumps([costs, files]))
"""


def run(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    """A package that has only the core, the `__init__.py` of its folders, and the models."""
    package = tmp_path_factory.mktemp("core").resolve() / "tinygraph"
    folders = {Path(name).parent for name in CORE} | {Path("tensor/nnet")}
    for name in [*CORE, *[folder / "__init__.py" for folder in folders]]:
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "tinygraph" / name, package / name)
    shutil.copytree(ROOT / "models", package / "models", ignore=shutil.ignore_patterns("tables"))
    return package


def test_the_core_alone_trains_an_autoencoder_to_the_costs_that_the_whole_library_gives(copy):
    costs, files = json.loads(run("-c", TRAIN, "FAST_COMPILE", cwd=copy.parent))
    imported = {Path(file).resolve().relative_to(copy).as_posix() for file in files}
    assert {name for name in imported if not re.search("^models/|__init__", name)} == set(CORE)
    expected, _ = json.loads(run("-c", TRAIN, "FAST_RUN", cwd=ROOT))
    np.testing.assert_allclose(costs, expected, rtol=1e-9)
    assert np.mean(costs[-4:]) < np.mean(costs[:4])


def test_the_example_learns_exclusive_or_on_the_core_alone(copy):
    example = (ROOT / "docs" / "examples" / "core.py").read_text("utf-8")
    printed = run("-c", example, cwd=copy.parent)
    assert [round(float(x)) for x in printed.strip("[]\n").split()] == [0, 1, 1, 0]


def lines_of_code(name):
    """Blank lines, comments and docstrings are not counted."""
    text = (ROOT / "tinygraph" / name).read_text("utf-8")
    in_docstrings = set()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            in_docstrings.update(range(node.lineno, node.end_lineno + 1))
    lines = [line.strip() for n, line in enumerate(text.split("\n"), 1) if n not in in_docstrings]
    return sum(1 for line in lines if line and not line.startswith("#"))


def test_the_page_gives_the_true_sizes():
    """They are rounded, so that a small edit to the core needs none to the page."""
    for files, stated in ROWS:
        assert sum(map(lines_of_code, files)) == pytest.approx(stated, abs=20, rel=0.05), files
    first_part = SECTION.partition("look up")[0]
    to_read = [name for name in CORE if f"| `{name}` |" in first_part]
    totals = re.findall(r"(\d+) files, ([\d,]+) lines", SECTION)
    for files, (count, stated) in zip([CORE, to_read], totals, strict=True):
        assert len(files) == int(count)
        lines = sum(map(lines_of_code, files))
        assert lines == pytest.approx(int(stated.replace(",", "")), rel=0.05)
