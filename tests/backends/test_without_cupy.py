import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import digits
import pytest
from commands import TINY, train

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.cuda.device import Gpu


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr("tinygraph.backends.cuda.gpu", Gpu)  # and not one that was made before


def test_the_error_says_what_to_install(no_cupy):
    tinygraph.config.device = "cuda"
    advice = r"needs CuPy.*: install tinygraph\[cuda12\] or tinygraph\[cuda13\]"
    with pytest.raises(RuntimeError, match=advice):
        tinygraph.function([], T.constant(1))


def test_training_is_refused_in_one_line(no_cupy, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    digits.write_npz(tmp_path / "digits.npz")
    assert train(f"{TINY} --device gpu --out out") == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "install tinygraph[cuda12]" in line and not Path("out").exists()


@pytest.mark.parametrize("version", ["13.6.0", "14.0.1"])
def test_an_old_cupy_is_refused(monkeypatch, version):
    for name in ["cupy", "cupy.cublas"]:
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(__version__=version))
    with pytest.raises(RuntimeError, match=f"needs CuPy 14.1 or later, since {version}"):
        Gpu(0)


def test_the_cpu_path_never_imports_cupy(tmp_path):
    (tmp_path / "cupy.py").write_text("raise SystemExit('imported')")
    script = (
        "import tinygraph; tinygraph.config.device = 'cpu'; print((tinygraph.shared(2) + 1).eval())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "3\n"
