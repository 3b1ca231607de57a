"""What an editor and a type checker see of the installed wheel."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import jedi
import pytest

ROOT = Path(__file__).parents[1]
PREAMBLE = "import tinygraph\nimport tinygraph.tensor as T\nx = T.matrix()\n"
TYPOS = ["T.matrx", "x.dimshufle", "T.dmatrix().sun", "(x * 2).argmx", "tinygraph.functon"]


def run(*command, cwd):
    return subprocess.run([sys.executable, *command], cwd=cwd, capture_output=True, text=True)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """A Python that has the wheel and this one's libraries, but cannot see the checkout."""
    source, environment = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("environment")
    for folder in ("tinygraph", "models", "scripts"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    built = run("-c", "from setuptools.build_meta import *; build_wheel('dist')", cwd=source)
    assert built.returncode == 0, built.stderr

    venv.create(environment, symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", {"base": environment, "platbase": environment})
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(paths["purelib"])
    Path(paths["purelib"], "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return shutil.which("python", path=paths["scripts"])


@pytest.fixture(autouse=True)
def nothing_else_on_the_path(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def completions(python, folder, code):
    environment = jedi.create_environment(python, safe=False)
    script = jedi.Script(PREAMBLE + code, project=jedi.Project(folder), environment=environment)
    return {completion.name for completion in script.complete()}


def mypy_errors(python, folder):
    lines = run("-m", "mypy", "--python-executable", python, "-O", "json", ".", cwd=folder).stdout
    reports = [json.loads(line) for line in lines.splitlines() if line]
    return {(one["file"], one["line"]) for one in reports if one["severity"] == "error"}


def pyright_errors(python, folder):
    text = run("-m", "pyright", "--pythonpath", python, "--outputjson", cwd=folder).stdout
    reports = json.loads(text)["generalDiagnostics"]
    errors = [one for one in reports if one["severity"] == "error"]
    return {(Path(one["file"]).name, one["range"]["start"]["line"] + 1) for one in errors}


def test_jedi_completes_constructors_and_methods(python, tmp_path):
    assert "lmatrix" in completions(python, tmp_path, "T.lma")
    assert "dimshuffle" in completions(python, tmp_path, "T.matrix().dims")
    assert "argmax" in completions(python, tmp_path, "(x * 2).argm")
    assert "mean" in completions(python, tmp_path, "T.exp(T.ivector()[0]).me")
    assert "get_value" in completions(python, tmp_path, "tinygraph.shared(0).get")


def test_jedi_completes_theanos_paths(python, tmp_path):
    assert "rng_mrg" in completions(python, tmp_path, "from tinygraph.sandbox import rng_")
    line = "from tinygraph.sandbox.rng_mrg import MRG_"
    assert "MRG_RandomStreams" in completions(python, tmp_path, line)
    assert "ifelse" in completions(python, tmp_path, "from tinygraph.ifelse import if")
    assert "inputs" in completions(python, tmp_path, "tinygraph.gof.graph.inp")


def test_a_folder_of_stubs_does_not_hide_its_module(python, tmp_path):
    program = "from tinygraph.gof import Op; from tinygraph.sandbox.cuda.dnn import dnn_conv"
    subprocess.run([python, "-I", "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize("errors", [mypy_errors, pyright_errors])
@pytest.mark.exhaustive
def test_a_checker_accepts_the_examples_and_rejects_each_typo(python, tmp_path, errors):
    shutil.copytree(ROOT / "docs" / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "typos.py").write_text(PREAMBLE + "\n".join(TYPOS))
    first = PREAMBLE.count("\n") + 1
    lines = range(first, first + len(TYPOS))
    assert errors(python, tmp_path) == {("typos.py", line) for line in lines}
