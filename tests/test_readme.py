import doctest
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from slopes import check_gradients

import tinygraph.tensor as T
from tinygraph.ops import scalar

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "README.md").read_text("utf-8")


def test_the_examples_print_what_they_show():
    examples = doctest.DocTestParser().get_doctest(
        TEXT.replace("```", ""), {}, "README.md", "README.md", 0
    )
    failed, tried = doctest.DocTestRunner(verbose=False).run(examples, out=pytest.fail)
    assert tried and not failed


def block_with(words):
    blocks = re.findall(r"^```\w+\n(.*?)^```", TEXT, re.DOTALL | re.MULTILINE)
    return next(block for block in blocks if words in block)


def test_the_old_script_runs_and_is_ported_as_shown(tmp_path):
    def printed(command):
        words = [sys.executable, "-m", "tinygraph", command, tmp_path / "old_script.py"]
        return subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=True).stdout

    (tmp_path / "old_script.py").write_text(block_with("xrange"))
    assert f"prints `{printed('run').strip()}`" in TEXT
    changed_lines = re.findall(r"^[-+]\w.*", printed("port"), re.MULTILINE)
    assert changed_lines == block_with("-import theano").splitlines()


def test_the_row_that_it_teaches_is_a_working_op(monkeypatch):
    monkeypatch.setattr(scalar, "TABLE", {})
    names = dict(vars(scalar))
    exec(block_with("cbrt ="), names)
    x = T.dvector("x")
    np.testing.assert_allclose(names["cbrt"](x).eval({x: [-8, 27]}), [-2, 3])
    check_gradients(names["cbrt"], np.array([-0.7, 2.0]))


def test_the_files_that_it_sends_a_reader_to_exist():
    section = TEXT.partition("## Changing the library")[2].partition("\n## ")[0]
    paths = re.findall(r"`(\w+/[\w./]*)`", section)
    assert len(paths) > 5
    assert all((ROOT / path).exists() or (ROOT / "tinygraph" / path).exists() for path in paths)


def test_ci_ends_with_the_readmes_test_command():
    assert (ROOT / ".ci" / "run").read_text("utf-8").splitlines()[-1] in TEXT.splitlines()
