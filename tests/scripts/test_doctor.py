"""`tinygraph doctor`, on machines that a script called nvidia-smi makes up."""

import os
import sys

import pytest

import tinygraph
from tinygraph.backends.c import toolchain
from tinygraph.scripts import cli

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="nvidia-smi is a shell script here")


@pytest.fixture
def doctor(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    tinygraph.config.native = "off"

    def report(gpus="No devices were found"):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{gpus}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        assert cli.main(["doctor"]) == 0
        return dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())

    return report


def test_it_tries_a_native_step_and_leaves_the_settings(doctor, monkeypatch):
    try:
        toolchain.compiler()
    except toolchain.BuildError:
        pytest.skip("needs a C compiler")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    tinygraph.config.native = "auto"
    lines = doctor()
    assert lines["compiler"].endswith("a native step works")
    assert lines["threads"].startswith("up to 1 ") and lines["GPU"] == "no NVIDIA GPU found"
    assert tinygraph.config.native == "auto"


def test_without_a_compiler_it_names_the_extra(doctor, tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    tinygraph.config.native = "auto"
    assert "tinygraph[compiler]" in doctor()["compiler"]


@pytest.mark.parametrize(
    "gpus, advice",
    [
        ("NVIDIA GeForce RTX 2060, 7.5, 580.65.06", "tinygraph[cuda13]"),
        ("NVIDIA GeForce RTX 5090, 12.0, 581.15", "tinygraph[cuda13]"),
        ("NVIDIA GeForce RTX 4090, 8.9, 550.54.14", "tinygraph[cuda12]"),
        ("NVIDIA GeForce GTX 1080, 6.1, 580.65.06", "tinygraph[cuda12]"),
        ("NVIDIA A100, 8.0, 580.65.06\nTesla V100, 7.0, 580.65.06", "tinygraph[cuda12]"),
        ("Tesla T4, 7.5, 515.43.04", "driver 525"),
        ("Tesla K80, 3.7, 515.43.04", "too old"),
    ],
)
def test_the_extra_goes_by_the_gpu_and_the_driver(gpus, advice, doctor):
    assert advice in doctor(gpus)["GPU"]


def test_a_cupy_that_is_too_new_for_the_gpu_is_pointed_out(doctor, tmp_path, monkeypatch):
    (tmp_path / "cupy_cuda13x-14.0.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    line = doctor("NVIDIA GeForce GTX 1080, 6.1, 580.65.06")["GPU"]
    assert "uninstall cupy-cuda13x" in line and "tinygraph[cuda12]" in line
