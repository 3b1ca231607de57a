"""The back end that docs/design.md shows is a whole one."""

import re
from pathlib import Path

import pytest
import random_graphs

import tinygraph

PAGE = (Path(__file__).parents[2] / "docs" / "design.md").read_text("utf-8")


@pytest.mark.parametrize("seed", range(2000, 2012))
def test_the_manuals_back_end_agrees_with_the_interpreter(seed, monkeypatch):
    (source,) = re.findall(r"```python\n([^`]*class PlainBackend[^`]*)```", PAGE)
    exec(source, names := {})
    monkeypatch.setattr("tinygraph.compile.engine.NumPyBackend", names["PlainBackend"])
    tinygraph.config.native = "off"
    random_graphs.check(seed)
