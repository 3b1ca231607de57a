"""The native path as a guest in the user's process: compiler, cache, threads, fork and the floating-point mode."""

import multiprocessing
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.native import toolchain


def doubling():
    x = T.vector()
    return tinygraph.function([x], 2 * x)


def is_native(function):
    return "native_1" in function._program.sources()[1]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    toolchain.runtime(toolchain.compiler())  # so that only steps go into the new folder
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "tinygraph" / "native"


def test_auto_waits_for_many_calls_and_then_switches_at_the_same_one():
    tinygraph.config.native = "auto"

    def calls_before_the_switch():
        function = doubling()
        return next(call for call in range(100_000) if function([1.0]) == 2 and is_native(function))

    assert calls_before_the_switch() == calls_before_the_switch() >= 100


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false", "true"])
def test_without_a_working_compiler_auto_says_so_once_and_on_raises(compiler, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(toolchain.BuildError):
        doubling()([1.0])
    tinygraph.config.native = "auto"
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for function in (doubling(), doubling()):
            assert all(function([1.0]) == 2 for _ in range(10_000))
    assert len(said) == 1 and "runs on NumPy" in str(said[0].message)


def test_a_cache_folder_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(toolchain.BuildError, match="cannot keep"):
        doubling()([1.0])


def test_an_entry_is_reused_and_a_damaged_one_is_rebuilt(folder):
    doubling()([1.0])
    (entry,) = folder.iterdir()
    whole, inode = entry.read_bytes(), entry.stat().st_ino
    doubling()([1.0])
    assert [path.stat().st_ino for path in folder.iterdir()] == [inode]
    entry.unlink()  # this process has it mapped
    entry.write_bytes(whole[: len(whole) // 2])
    assert doubling()([1.0]) == 2
    assert [path.stat().st_size for path in folder.iterdir()] == [len(whole)]


def test_the_cache_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(toolchain, "MOST_ENTRIES", 4)
    function = doubling()
    for length in range(1, 8):
        assert function(np.ones(length)).sum() == 2 * length
    assert 0 < len(list(folder.iterdir())) <= 4


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the mode is only set on x86")
def test_subnormal_results_become_zero_inside_a_step_only():
    x, tiny = T.vector(), np.finfo(float).tiny
    assert tinygraph.function([x], x / 4)([tiny]) == 0
    assert tiny / 4 > 0


def test_a_name_is_only_text():
    x = T.vector("*/ } \n #error DATA")
    assert tinygraph.function([x], x + tinygraph.shared(np.ones(1), "runtime"))([1.0]) == 2


def large_product(scale):
    x = T.vector()
    function = tinygraph.function([x], x.dot(tinygraph.shared(np.full((400, 400), scale))))
    return all((function(np.ones(400)) == 400 * scale).all() for _ in range(200))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_children_share_the_runtime(monkeypatch):
    monkeypatch.setattr(toolchain, "thread_limit", lambda: 2)
    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(large_product, [1.0, 2.0, 3.0]))
    with multiprocessing.get_context("fork").Pool(2) as children:
        assert all(children.map_async(large_product, [4.0, 5.0]).get(60))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_usual_limits_on_threads_hold(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert toolchain.thread_limit() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    program = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from tinygraph.backends.native.toolchain import thread_limit; print(thread_limit())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"
