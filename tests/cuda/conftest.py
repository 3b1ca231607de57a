"""These tests run with device=cuda: over the stand-in, or with TINYGRAPH_TEST_GPU=1 over CuPy itself."""

import os
import shutil
import sys

import cuda_stand_in
import pytest

import tinygraph
from tinygraph.backends.cuda.device import gpu

REAL = bool(os.environ.get("TINYGRAPH_TEST_GPU"))


@pytest.fixture(autouse=True)
def on_cuda(monkeypatch, restored_settings):
    tinygraph.config.device, tinygraph.config.native = "cuda", "off"
    if not REAL:
        if not shutil.which("c++"):
            pytest.skip("the stand-in builds kernels with a C++ compiler")
        for name, module in cuda_stand_in.MODULES.items():
            monkeypatch.setitem(sys.modules, name, module)
    yield
    if not REAL:
        gpu.cache_clear()


@pytest.fixture(params=["FAST_RUN", "FAST_COMPILE"])
def mode(request, on_cuda):
    tinygraph.config.mode = request.param


@pytest.fixture
def stand_in():
    if REAL:
        pytest.skip("only the stand-in can count transfers, or lose its driver")
    return cuda_stand_in


@pytest.fixture(scope="session", autouse=True)
def nvrtc():
    """A function that compiles kernels for a GPU, or None without NVRTC. Every kernel goes through it at the end."""
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # this loads the library
    except (ImportError, RuntimeError):
        yield None
        return

    def compile_all(kernels):
        source = "\n".join(
            text.replace(" loop(", f" loop{number}(") for number, text in enumerate(kernels)
        )
        options = [
            b"--gpu-architecture=compute_75",
            b"-ftz=true",
            *{x.encode() for y in kernels.values() for x in y},
        ]
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()[:2000]

    yield compile_all
    compile_all(cuda_stand_in.kernels)
