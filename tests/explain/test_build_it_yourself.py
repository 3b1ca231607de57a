"""docs/build.md is run from top to bottom, as a reader would type it."""

import doctest
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "docs" / "build.md").read_text("utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)


def test_each_run_prints_what_it_shows_and_the_costs_are_the_librarys():
    names = {}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    for kind, code in BLOCKS:
        if kind == "python":
            exec(code, names)
        else:
            examples = doctest.DocTestParser().get_doctest(code, {}, "build.md", None, 0)
            examples.globs = names
            runner.run(examples, out=pytest.fail, clear_globs=False)
    assert names["our_costs"] == pytest.approx(list(map(float, names["their_costs"])), rel=1e-10)


def test_the_engine_is_short_and_needs_only_numpy():
    *engine, _ = [code for kind, code in BLOCKS if kind == "python"]
    lines = "".join(engine).splitlines()
    assert len(lines) <= 250 and max(map(len, lines)) <= 100
    assert [line for line in lines if "import " in line] == ["import copy", "import numpy as np"]


def test_each_part_points_to_a_file_of_the_library():
    for part in TEXT.split("\n## ")[1:]:
        paths = re.findall(r"`([\w/]+\.py)`", part.partition("In the library: ")[2])
        assert paths and all((ROOT / path).is_file() for path in paths), part[:30]
