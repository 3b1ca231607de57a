import pytest

import tinygraph
from tinygraph.backends.c import toolchain


@pytest.fixture(autouse=True)
def native_on(restored_settings):
    try:
        toolchain.compiler()
    except toolchain.BuildError:
        pytest.skip("needs a C compiler")
    tinygraph.config.native = "on"


@pytest.fixture
def builds(monkeypatch):
    """The source of each library that is asked for."""
    sources, build = [], toolchain.build

    def recording(command, unit):
        sources.append(unit.source)
        return build(command, unit)

    monkeypatch.setattr(toolchain, "build", recording)
    return sources
