import gc
import os
from unittest.mock import patch

import digits
import pytest

import tinygraph
from tinygraph.scripts import datasets


@pytest.fixture(autouse=True, scope="module")
def quick_garbage_collection():
    """Training collects garbage before each phase. That need not search all that pytest holds."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    """With digits.npz in it. What the training commands change in the process is put back afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets, "MIRRORS", {})
    for name in ["floatX", "device"]:
        monkeypatch.setattr(tinygraph.config, name, getattr(tinygraph.config, name))
    # Compiling each small model would take most of the time.
    monkeypatch.setattr(tinygraph.config, "native", "off")
    monkeypatch.setenv("TINYGRAPH_FLAGS", "native=off")
    digits.write_npz(tmp_path / "digits.npz")
    with patch.dict(os.environ):
        yield


@pytest.fixture
def no_pictures(monkeypatch):
    for command in ("train", "autoencoder"):
        monkeypatch.setattr(f"tinygraph.scripts.{command}.draw", lambda *_, **__: None)
