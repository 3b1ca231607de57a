"""These tests run with device=cuda: on the emulated GPU, or with TINYGRAPH_TEST_GPU=1 on a real one."""

import importlib
import os
import platform
import shutil
import sys
from importlib import metadata
from pathlib import Path

import pytest

import tinygraph

IS_REAL = bool(os.environ.get("TINYGRAPH_TEST_GPU"))
EMULATED_GPU = Path(__file__).parents[2] / "emulated_gpu"


def why_there_is_no_emulator():
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("g++"):
        return "the emulated GPU needs x86-64 Linux and g++"
    for requirement in (EMULATED_GPU / "requirements.txt").read_text().split():
        name, version = requirement.split("==")
        if version not in [found.version for found in metadata.distributions(name=name)]:
            return "the emulated GPU needs: pip install -r tests/emulated_gpu/requirements.txt"
    if "cupy" in sys.modules and "emulator" not in sys.modules:
        return "another test has imported CuPy, so run tests/backends/cuda alone"
    return None


@pytest.fixture(scope="session")
def emulator_if_any(request, tmp_path_factory):
    if IS_REAL:
        return None
    if reason := why_there_is_no_emulator():
        pytest.skip(reason)
    cache = getattr(request.config, "cache", None)
    folder = cache.mkdir("emulated_gpu") if cache else tmp_path_factory.mktemp("emulated_gpu")
    os.environ.setdefault("EMULATED_GPU_CACHE", str(folder))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EMULATED_GPU)
        return importlib.import_module("emulator")


@pytest.fixture(autouse=True)
def on_cuda(emulator_if_any, restored_settings, monkeypatch):
    tinygraph.config.device, tinygraph.config.native = "cuda", "off"
    paths = [EMULATED_GPU] if emulator_if_any else []  # for the Pythons that a test starts
    paths += [Path(tinygraph.__file__).parents[1]]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, paths)), prepend=os.pathsep)
    yield
    # A race or an overrun in the last updates shows only now.
    importlib.import_module("cupy").cuda.runtime.deviceSynchronize()


@pytest.fixture(params=["FAST_RUN", "FAST_COMPILE"])
def mode(request, on_cuda):
    tinygraph.config.mode = request.param


@pytest.fixture
def emulator(emulator_if_any):
    return emulator_if_any or pytest.skip("only the emulator counts what the GPU is asked")


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


@pytest.fixture
def on_both():
    """Gives what a function returns with the GPU, and then with the CPU."""

    def results_of(run):
        on_the_gpu = run()
        with tinygraph.change_flags(device="cpu"):
            return on_the_gpu, run()

    return results_of
