import doctest
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "README.md").read_text("utf-8")


def test_the_examples_print_what_they_show():
    examples = doctest.DocTestParser().get_doctest(
        TEXT.replace("```", ""), {}, "README.md", "README.md", 0
    )
    failed, tried = doctest.DocTestRunner().run(examples, out=pytest.fail)
    assert tried and not failed


def test_ci_ends_with_the_readmes_test_command():
    assert (ROOT / ".ci" / "run").read_text("utf-8").splitlines()[-1] in TEXT.splitlines()
