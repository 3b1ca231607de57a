import pytest

import tinygraph


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setattr(tinygraph.config, "floatX", "float32")
