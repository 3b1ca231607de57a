import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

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


def test_ci_runs_the_readmes_test_command_and_then_the_exhaustive_tests():
    *_, quick, exhaustive = (ROOT / ".ci" / "run").read_text("utf-8").splitlines()
    assert quick in TEXT.splitlines() and exhaustive.endswith("-m exhaustive")
