"""Which compiler is chosen, and what is said when there is none."""

import shutil
import sys

import pytest

import tinygraph
import tinygraph.tensor as T
from tinygraph.backends.c import compilers, toolchain
from tinygraph.compile.engine import on_or_off

needs_a_shell = pytest.mark.skipif(sys.platform == "win32", reason="its compilers are scripts")


@pytest.fixture
def empty_path(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def write_program(path, line):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


@pytest.fixture
def working():
    """A line of shell that is a working compiler, whatever PATH becomes."""
    if not shutil.which("cc"):
        pytest.skip("needs cc")
    return f'PATH=/usr/bin:/bin {shutil.which("cc")} "$@"'


def doubled(values):
    x = T.vector()
    return tinygraph.function([x], 2 * x)(values).tolist()


@pytest.mark.exhaustive
def test_with_no_compiler_on_the_path_the_extra_gives_native_steps(empty_path):
    pytest.importorskip("ziglang")
    assert doubled([1.0, 2.0]) == [2, 4]
    assert "zig" in toolchain.compiler()[0]


def test_without_the_extra_the_one_message_names_it(empty_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    monkeypatch.setattr("tinygraph.backends.auto._broken_compilers", set())
    with pytest.warns(UserWarning, match=r"runs on NumPy.*tinygraph\[compiler\]") as said:
        assert on_or_off("auto") == on_or_off("auto") == "off"
    assert len(said) == 1


@needs_a_shell
@pytest.mark.parametrize(
    "fault",
    [
        "echo 'no developer tools were found' >&2; exit 1",
        'case "$*" in *-shared*) echo "cannot find crti.o" >&2; exit 1;; esac',
        'while [ $# -gt 0 ]; do [ "$1" = -o ] && echo "for another processor" > "$2"; shift; done',
    ],
)
def test_a_compiler_that_is_there_but_does_not_work_is_passed_over(fault, working, empty_path):
    write_program(empty_path / "cc", fault)
    write_program(empty_path / "clang", working)
    assert toolchain.compiler()[0] == str(empty_path / "clang") and doubled([1.0]) == [2]


def test_a_compiler_that_cc_names_is_never_swapped_for_another(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(toolchain.BuildError, match="no-such-compiler.*unset CC"):
        toolchain.compiler()


@needs_a_shell
def test_cc_may_be_a_path_with_spaces_and_no_quotes(working, tmp_path, monkeypatch):
    write_program(tmp_path / "Program Files" / "gcc", working)
    monkeypatch.setenv("CC", str(tmp_path / "Program Files" / "gcc"))
    assert doubled([1.0]) == [2]


@pytest.mark.parametrize(
    "cc, words",
    [
        (r"C:\tools\bin\gcc.exe", [r"C:\tools\bin\gcc.exe"]),
        (r'"C:\Program Files\zig.exe" cc', [r"C:\Program Files\zig.exe", "cc"]),
        (r"\\host\O'Neil\C#\cc -B\new", [r"\\host\O'Neil\C#\cc", r"-B\new"]),
    ],
)
def test_on_windows_paths_keep_their_backslashes(cc, words, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(shutil, "which", lambda name: None)
        [command] = compilers.candidates(cc, r'-I"D:\my headers"')
    assert list(command[: len(words) + 1]) == [*words, r"-ID:\my headers"]


@pytest.mark.parametrize(
    "name", ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]
)
def test_the_lowest_limit_on_threads_holds(name, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "8")
    monkeypatch.setenv(name, "1")
    assert toolchain.thread_limit() == 1
