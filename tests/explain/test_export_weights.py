"""`to_numpy` with a path keeps large arrays out of the source."""

import runpy

import numpy as np
from numpy.testing import assert_allclose

import tinygraph
import tinygraph.tensor as T
from tinygraph import explain


def test_large_arrays_lie_beside_the_source_and_move_with_it(tmp_path):
    rng = np.random.RandomState(0)
    weights, bias = tinygraph.shared(rng.randn(50, 40), "file"), tinygraph.shared(np.ones(40), "b")
    x = T.dvector("x")
    y = T.dot(T.tanh(T.dot(x, weights) + bias), rng.randn(40, 30))
    (tmp_path / "first").mkdir()
    source = explain.to_numpy([x], y, tmp_path / "first" / "net.py")
    moved = (tmp_path / "first").rename(tmp_path / "second")
    assert len(source) < 2000 and (moved / "net.py").read_text() == source
    row = rng.randn(50)
    assert_allclose(runpy.run_path(str(moved / "net.py"))["compute"](row), y.eval({x: row}))

    explain.to_numpy([], bias * 2, moved / "small.py")
    assert sorted(path.name for path in moved.iterdir()) == ["net.py", "net.py.npz", "small.py"]
