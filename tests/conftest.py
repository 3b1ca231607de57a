"""No test sees the user's Theano settings or cache folder, or what another test set."""

import os
import signal
import tempfile

import pytest

# Before tinygraph is imported, and inherited by every process that a test starts.
os.environ.pop("THEANO_FLAGS", None)
os.environ["THEANORC"] = os.devnull
if "PYTEST_XDIST_WORKER" in os.environ:  # the idle threads of one worker would slow the others
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
CACHE = tempfile.TemporaryDirectory(prefix="tinygraph-tests-", ignore_cleanup_errors=True)
os.environ["XDG_CACHE_HOME"] = os.environ["WIN_PD_OVERRIDE_LOCAL_APPDATA"] = CACHE.name

# A shell makes its background jobs ignore Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest.register_assert_rewrite("conformance_cases")


def pytest_unconfigure():
    CACHE.cleanup()


@pytest.fixture(autouse=True)
def restored_settings():
    from conformance_cases import settings_restored

    with settings_restored():
        yield
