"""What docs/design.md tells a reader who wants to change the library is true."""

import re
from pathlib import Path

import numpy as np
from slopes import check_gradients

import tinygraph.tensor as T
from tinygraph.ops import scalar

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "design.md").read_text("utf-8")


def test_the_row_that_it_teaches_is_a_working_op(monkeypatch):
    monkeypatch.setattr(scalar, "TABLE", {})
    names = dict(vars(scalar))
    exec(re.search(r"^cbrt = .*?(?=^```)", PAGE, re.DOTALL | re.MULTILINE)[0], names)
    x = T.dvector("x")
    np.testing.assert_allclose(names["cbrt"](x).eval({x: [-8, 27]}), [-2, 3])
    check_gradients(names["cbrt"], np.array([-0.7, 2.0]))


def test_the_files_that_it_sends_a_reader_to_exist():
    folders = [ROOT, ROOT / "tinygraph", *(ROOT / "tinygraph").glob("*/")]
    paths = re.findall(r"`(\w+/[\w./]*)`", PAGE)
    assert len(paths) > 50
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []
