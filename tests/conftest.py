"""No test sees the user's Theano settings or cache folder, or what another test set."""

import os
import tempfile

import pytest

# Before tinygraph is imported, and inherited by every process that a test starts.
os.environ.pop("THEANO_FLAGS", None)
os.environ["THEANORC"] = os.devnull
CACHE = tempfile.TemporaryDirectory(prefix="tinygraph-tests-")
os.environ["XDG_CACHE_HOME"] = CACHE.name

pytest.register_assert_rewrite("conformance_cases")


def pytest_unconfigure():
    CACHE.cleanup()


@pytest.fixture(autouse=True)
def restored_settings():
    from conformance_cases import settings_restored

    with settings_restored():
        yield
