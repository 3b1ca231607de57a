"""Notebooks, `run -m`, IPython's extension and the alias."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tinygraph.scripts import cli

CELLS = [
    "%matplotlib inline\n%env THEANO_FLAGS=floatX=float32\nimport theano.tensor as T\nT.dot?",
    "%%time\nhalves = [n / 2 for n in (5, 7)]",
    "x = T.scalar()\n%timeit -n 3 y = x > 0",
    "!pip install theano\nprint halves, n, x.dtype, y.dtype, (7\n% 4)",
    "from __future__ import division",
    "print 7 / 2",
]
PRINTED = "[2, 3] 7 float32 int8 3\n3.5\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notebook(cells, kernel="python2", version=4):
    key = "source" if version == 4 else "input"
    stored = [{"cell_type": "code", key: cell.splitlines(keepends=True)} for cell in cells]
    stored.insert(1, {"cell_type": "markdown", "source": ["print 'prose'"]})
    if version == 3:
        return json.dumps({"nbformat": 3, "metadata": {}, "worksheets": [{"cells": stored}]})
    metadata = {"kernelspec": {"name": kernel}}
    return json.dumps({"nbformat": 4, "metadata": metadata, "cells": stored})


def python(*words, **environment):
    command, environment = [sys.executable, *words], os.environ | environment
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def run(*words, **environment):
    return python("-m", "tinygraph", "run", *words, **environment)


@pytest.mark.parametrize("version", [3, 4])
def test_a_notebook_runs_with_its_magics_and_installs_nothing(version):
    Path("a.ipynb").write_text(notebook(CELLS, version=version))
    done = run("a.ipynb")
    assert done.stdout == PRINTED, done.stderr
    assert "skipped `pip install theano`" in done.stderr


def test_an_error_in_a_notebook_names_its_cell_and_line():
    Path("a.ipynb").write_text(notebook(["print(1 / 2)", "x = 1\nx / 0"], "python3"))
    done = run("a.ipynb")
    assert (done.returncode, done.stdout) == (1, "0.5\n")
    assert 'a.ipynb[2]", line 2' in done.stderr and "x / 0" in done.stderr


def test_a_notebook_goes_on_after_a_cell_that_was_saved_with_an_error():
    stored = json.loads(notebook(["1 / 0", "print('on')"], "python3"))
    stored["cells"][0]["outputs"] = [{"output_type": "error"}]
    Path("a.ipynb").write_text(json.dumps(stored))
    done = run("a.ipynb")
    assert (done.returncode, done.stdout) == (0, "on\n") and "ZeroDivisionError" in done.stderr


def test_a_ported_notebook_keeps_its_magics_and_prints_the_same(capsys):
    Path("a.ipynb").write_text(notebook(CELLS))
    assert cli.main(["port", "a.ipynb", "--write"]) == 0
    ported = json.loads(Path("a.ipynb").read_text())
    text = "\n".join("".join(cell["source"]) for cell in ported["cells"])
    for kept in ["%matplotlib inline\n", "%%time\n", "%timeit -n 3 y", "!pip install", "'prose'"]:
        assert kept in text
    assert ported["metadata"]["kernelspec"]["name"] == "python3"
    done = run("a.ipynb")
    assert done.stdout == PRINTED, done.stderr


def test_port_lists_a_notebooks_problems_by_cell(capsys):
    Path("a.ipynb").write_text(notebook(["import theano.tensor as T", "%pwd\nprint T.sigmoidd"]))
    assert cli.main(["port", "."]) == 1
    assert "a.ipynb[2]:2: theano.tensor.sigmoidd" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text, cause",
    [
        (notebook(CELLS)[:50], "not a whole notebook"),
        ("[1]", "not a notebook"),
        ('{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}', "a notebook in R"),
    ],
)
def test_what_is_no_notebook_of_python_is_refused(text, cause, capsys):
    Path("a.ipynb").write_text(text)
    assert cli.main(["run", "a.ipynb"]) == 2
    assert cause in capsys.readouterr().err


def test_a_module_runs_by_name_even_if_no_cache_folder_can_be_made():
    Path("nets").mkdir()
    Path("nets/__init__.py").write_text("")
    Path("nets/sizes.py").write_text("half = 7 / 2")
    Path("nets/train.py").write_text(
        "import sys, sizes, theano\nprint __name__, sys.argv[1:], sizes.half"
    )
    done = run("-m", "nets.train", "--fast", HOME=os.devnull, XDG_CACHE_HOME=f"{os.devnull}/cache")
    assert done.stdout == "__main__ ['--fast'] 3\n", done.stderr


def test_the_extension_makes_theano_importable_in_ipython():
    cell = "%load_ext tinygraph\nimport theano.tensor as T\nprint(T.constant(3).eval())"
    program = f"import IPython; IPython.InteractiveShell().run_cell({cell!r})"
    assert python("-c", program, IPYTHONDIR="ipython").stdout == "3\n"


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """A folder that stands for the environment's."""
    folder = tmp_path / "packages"
    folder.mkdir()
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(folder))
    monkeypatch.syspath_prepend(folder)
    return folder


def test_the_alias_works_and_can_be_undone(packages):
    assert cli.main(["alias"]) == cli.main(["alias"]) == 0
    program = "import theano.tensor as T, theano; print(theano.__version__, T.scalar().dtype)"
    done = python("-c", program, PYTHONPATH=str(packages), THEANO_FLAGS="floatX=float32")
    assert done.stdout == "1.0.5 float32\n", done.stderr
    assert cli.main(["alias", "--undo"]) == 0
    assert not list(packages.rglob("theano*"))


@pytest.mark.parametrize("name", ["theano/__init__.py", "theano.py"])
def test_the_alias_leaves_another_theano_alone(packages, name, capsys):
    (packages / name).parent.mkdir(exist_ok=True)
    (packages / name).write_text("# theirs")
    assert cli.main(["alias"]) == 2
    assert "Theano is installed here" in capsys.readouterr().err
    assert cli.main(["alias", "--undo"]) == 0
    assert (packages / name).read_text() == "# theirs"


def test_a_sum_of_small_integers_stops_where_numpy_1_would_have_widened_it():
    Path("a.py").write_text(
        "import numpy as np, warnings\nwarnings.simplefilter('ignore')\n"
        "big = np.float32(3e38)\nprint big + big\n"
        "pixels = np.full(3, 200, 'uint8')\nprint sum(pixels)\n"
    )
    done = run("a.py")
    assert (done.returncode, done.stdout) == (1, "inf\n")
    assert "NumPy 1 widened them" in done.stderr and "line 6" in done.stderr
