import pytest

import tinygraph
from tinygraph.backends.c import toolchain


@pytest.fixture(autouse=True)
def native_on(restored_settings, monkeypatch):
    try:
        toolchain.compiler()
    except toolchain.BuildError:
        pytest.skip("needs a C compiler")
    tinygraph.config.native = "on"
    # A training command may have set it.
    monkeypatch.setattr("tinygraph.compile.engine._native_at_once", False)


@pytest.fixture
def builds(monkeypatch):
    """The source of each library that is asked for."""
    sources, build = [], toolchain.build

    def recording(command, unit):
        sources.append(unit.source)
        return build(command, unit)

    monkeypatch.setattr(toolchain, "build", recording)
    return sources
