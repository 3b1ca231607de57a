import shutil

import pytest

import tinygraph
from tinygraph.backends.native import toolchain


@pytest.fixture(autouse=True)
def native_on(restored_settings, monkeypatch):
    if not shutil.which(toolchain.compiler()[0]):
        pytest.skip("needs a C compiler")
    tinygraph.config.native = "on"
    monkeypatch.setattr(
        "tinygraph.backends.native._eager", False
    )  # a training command may have set it
