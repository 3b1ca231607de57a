"""The native path as a guest in the user's process: compiler, cache, threads, fork and the floating-point mode."""

import gc
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import platformdirs
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.c import toolchain

NEEDS_CC = pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")


def doubling():
    x = T.vector()
    return tinygraph.function([x], 2 * x)


def is_native(function):
    return "The machine runs" in "".join(function._program.sources())


def keep_the_cache_in(folder, monkeypatch):
    """Returns the folder of its entries."""
    for name in ("XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(folder))
    return platformdirs.user_cache_path("tinygraph", appauthor=False) / "native"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    doubling()([1.0])  # this loads the machine, so that only steps go into the new folder
    return keep_the_cache_in(tmp_path, monkeypatch)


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


def test_a_temporary_folder_stands_in_for_a_cache_that_cannot_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    keep_the_cache_in(tmp_path / "file", monkeypatch)
    function = doubling()
    assert function([1.0]) == 2 and is_native(function)


def test_where_nothing_can_be_written_the_cache_is_still_read(folder, monkeypatch):
    def refuse(*arguments, **named):
        raise OSError(30, "Read-only file system")

    doubling()([1.0])
    for module, name in [(os, "utime"), (os, "mkdir"), (Path, "touch"), (tempfile, "mkdtemp")]:
        monkeypatch.setattr(module, name, refuse)
    toolchain._temporary_cache.cache_clear()
    assert doubling()([1.0]) == 2
    x = T.vector()
    with pytest.raises(toolchain.BuildError, match="cannot keep.*Read-only"):
        tinygraph.function([x], T.sin(x))([1.0])


def test_an_entry_is_reused_and_a_damaged_one_is_rebuilt(folder):
    doubling()([1.0])
    (entry,) = folder.iterdir()
    whole, inode = entry.read_bytes(), entry.stat().st_ino
    doubling()([1.0])
    assert [path.stat().st_ino for path in folder.iterdir()] == [inode]
    gc.collect()  # Windows deletes no library that is loaded
    entry.unlink()  # this process may have it mapped
    entry.write_bytes(whole[: len(whole) // 2])
    assert doubling()([1.0]) == 2
    assert [path.stat().st_size for path in folder.iterdir()] == [len(whole)]


@pytest.mark.exhaustive
def test_the_cache_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(toolchain, "MOST_ENTRIES", 4)
    x = y = T.vector()
    for count in range(1, 8):
        y = y + x
        assert tinygraph.function([x], y)([1.0]) == count + 1
        gc.collect()  # Windows deletes no library that is loaded
    assert 0 < len(list(folder.iterdir())) <= 4


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_subnormal_numbers_are_kept_so_what_is_finite_stays_finite(dtype):
    x, tiny = T.matrix(dtype=dtype), np.finfo(dtype).tiny
    small = [x / 4, T.dot(x, T.ones_like(x) / 256), T.dot(x[0], T.ones_like(x) / 256)]
    function = tinygraph.function([x], [T.log(y) + y / y for y in small])
    for result in function(np.full((64, 64), tiny, dtype)):
        np.testing.assert_allclose(result, np.log(tiny / 4) + 1, rtol=1e-5)


@pytest.mark.parametrize(
    "name, value",
    [
        ("CFLAGS", "-Ofast -ffinite-math-only -fsingle-precision-constant -march=nocona -std=c89"),
        pytest.param("CC", "cc -ffast-math", marks=NEEDS_CC),
    ],
)
def test_the_users_flags_change_no_result(name, value, monkeypatch):
    def results():
        x = T.dvector()
        function = tinygraph.function([x], [T.exp(x) + 1, T.isnan(x), x[2:].sum()])
        return function(np.r_[np.nan, np.inf, np.linspace(-3, 3, 99)])

    wanted = results()
    monkeypatch.setenv(name, value)
    np.testing.assert_equal(results(), wanted)
    assert np.finfo(float).tiny / 4 > 0  # -ffast-math can make a library flush for the process


@pytest.mark.parametrize("name, value", [("CC", 'cc "open'), ("CFLAGS", '"'), ("CFLAGS", "--no")])
def test_an_unusable_setting_falls_back_and_is_named(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    tinygraph.config.native = "auto"
    function = doubling()
    with pytest.warns(UserWarning, match="runs on NumPy.*(CFLAGS|--no)"):
        assert all(function([1.0]) == 2 for _ in range(10_000))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_library_is_unloaded_with_the_last_function_that_uses_it(folder):
    def is_loaded():
        gc.collect()
        return str(folder) in Path("/proc/self/maps").read_text()

    first, second = doubling(), doubling()
    assert first([1.0]) == second([1.0]) == 2
    del first
    assert is_loaded() and second([2.0]) == 4
    del second
    assert not is_loaded()


def test_a_heavy_step_moves_to_c_after_a_few_calls():
    tinygraph.config.native = "auto"
    x = T.fmatrix()
    function, ones = tinygraph.function([x], T.tanh(T.dot(x, x))), np.ones((1200, 1200), "float32")
    for _ in range(6):
        assert (function(ones) == 1).all()
    assert is_native(function)


def test_an_unrolled_net_gives_the_compiler_no_more_to_do_than_a_short_one(builds):
    def lines(length):
        U, x = tinygraph.shared(np.eye(16)), T.matrix()
        h = x[0]
        for t in range(1, length):
            h = T.tanh(T.dot(h, U) * 0.9 + x[t])
        builds.clear()
        tinygraph.function([x], updates=[(U, U - T.grad(h.sum(), U))])(np.ones((length, 16)))
        return sum(source.count("\n") for source in builds if "maps.h" in source)

    assert 0 < lines(200) < 4 * lines(20)


def test_a_name_is_only_text():
    x = T.vector("*/ } \n #error DATA")
    assert tinygraph.function([x], x + tinygraph.shared(np.ones(1), "runtime"))([1.0]) == 2


def large_product(scale):
    x = T.vector()
    function = tinygraph.function([x], x.dot(tinygraph.shared(np.full((400, 400), scale))))
    return all((function(np.ones(400)) == 400 * scale).all() for _ in range(200))


def test_threads_share_the_runtime(monkeypatch):
    monkeypatch.setattr(toolchain, "thread_limit", lambda: 2)
    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(large_product, [1.0, 2.0, 3.0]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_threads_of_its_own(monkeypatch):
    monkeypatch.setattr(toolchain, "thread_limit", lambda: 2)
    assert large_product(1.0)
    with multiprocessing.get_context("fork").Pool(2) as children:
        assert all(children.map_async(large_product, [4.0, 5.0]).get(60))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_usual_limits_on_threads_hold(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert toolchain.thread_limit() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    program = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from tinygraph.backends.c.toolchain import thread_limit; print(thread_limit())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"
