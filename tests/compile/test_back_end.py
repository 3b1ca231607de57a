"""A function's back end is settled when it is compiled."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph import Mode, config
from tinygraph.backends.c import toolchain


@pytest.fixture
def compiler():
    try:
        toolchain.compiler()
    except toolchain.BuildError:
        pytest.skip("needs a C compiler")


def doubling(mode=None):
    x = T.dvector("x")
    return tinygraph.function([x], 2 * x, mode)


def runs_in_c(function):
    assert function([1.0]) == 2
    return "The machine runs" in "".join(function._program.sources())


@pytest.mark.parametrize("first, later", [("on", "off"), ("off", "on")])
def test_a_later_setting_changes_neither_a_function_nor_its_copy(compiler, first, later):
    config.native = first
    function = doubling()
    config.native, config.device = later, "cuda"
    assert runs_in_c(function) == runs_in_c(function.copy()) == (first == "on")


@pytest.mark.parametrize("asked, setting", [("on", "off"), ("off", "on")])
def test_a_mode_overrules_the_setting_also_in_a_pickle(compiler, asked, setting):
    config.native = setting
    function = doubling(Mode(native=asked))
    loaded = pickle.loads(pickle.dumps(function))
    assert runs_in_c(function) == runs_in_c(loaded) == (asked == "on")


def test_a_pickle_follows_the_settings_of_the_machine_that_loads_it(compiler):
    config.native = "on"
    saved = pickle.dumps(doubling())
    config.native = "off"
    assert not runs_in_c(pickle.loads(saved))


def test_a_native_function_runs_where_it_is_loaded_without_a_compiler(monkeypatch):
    saved = pickle.dumps(doubling(Mode(native="on")))
    monkeypatch.setenv("CC", "a-compiler-that-this-machine-lacks")
    with pytest.warns(UserWarning, match="runs on NumPy"):
        assert not runs_in_c(pickle.loads(saved))


def test_a_mode_refuses_what_the_setting_would():
    with pytest.raises(ValueError, match="native must be one of auto, on, off"):
        Mode(native="yes")


def test_the_interpreter_needs_no_planner_and_no_back_end():
    program = """
import sys, tinygraph, tinygraph.tensor as T
x, total = T.dscalar("x"), tinygraph.shared(1.0)
add = tinygraph.function([x], total, "FAST_COMPILE", updates=[(total, total + x)])
assert [add(2), add(3)] == [1, 3]
print(*sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    late = "plan backends rewrite.simplify compile.program compile.maker compile.watching".split()
    assert not {f"tinygraph.{name}" for name in late} & set(done.stdout.split())


@pytest.mark.parametrize("native", ["on", "off", "auto"])
def test_no_part_of_a_call_warns_of_an_infinity(compiler, native):
    x = T.dvector("x")
    in_prelude = x[T.log(x) < 0]
    in_python = x.astype("float16") / 0  # C has no float16
    function = tinygraph.function([x], [T.log(x), in_prelude, in_python], Mode(native=native))
    with np.errstate(all="raise"):
        for _ in range(3):
            logs, small, infinite = function([0.0, 1.0])
    assert logs.tolist() == [-np.inf, 0]
    assert small.tolist() == [0]
    assert not np.isfinite(infinite).any()
