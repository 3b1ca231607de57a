"""What every command does alike."""

import errno
import io
import subprocess
import sys
from pathlib import Path

import pytest
from commands import TINY, at_step, run, start, train

import tinygraph
from tinygraph.scripts.refusal import is_closed_pipe

pytestmark = pytest.mark.usefixtures("in_an_empty_folder", "no_pictures")


def test_the_version_and_the_presets_are_named(capsys):
    assert (
        run("--version") == 0 and capsys.readouterr().out == f"tinygraph {tinygraph.__version__}\n"
    )
    assert run("train --help") == 0 and "{table,quick,fast,tutorial}" in capsys.readouterr().out


def test_a_letter_that_the_code_page_lacks_is_spelled_out(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert train(f"{TINY} --out é表") == 0
    assert b"into \xe9\\u8868" in sys.stdout.buffer.getvalue()


def test_a_name_that_is_no_utf_8_is_spelled_out(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "utf-8"))
    assert run("--version") == 0
    print("\udce9", flush=True)
    assert sys.stdout.buffer.getvalue().split()[-1] == b"\\udce9"


def test_a_closed_pipe_ends_a_run_quietly_and_it_can_go_on():
    with start(f"train {TINY} --out out", stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == ""
    assert process.returncode == 141 and train(f"{TINY} --out out --resume") == 0


def test_windows_reports_a_closed_pipe_as_an_invalid_argument(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert is_closed_pipe(OSError(errno.EINVAL, "Invalid argument"))
    assert not is_closed_pipe(OSError(errno.EINVAL, "Invalid argument", "a?.csv"))


@pytest.mark.parametrize("flags", ["--resume", "--overwrite --out runs/quick-1"])
def test_a_folder_in_use_is_refused_before_anything_is_written(monkeypatch, capsys, flags):
    def second_command(_):
        before = {path: path.read_bytes() for path in Path("runs/quick-1").glob("*.[nj]*")}
        assert train(f"{TINY} {flags}") == 2 and "in use" in capsys.readouterr().err
        assert before == {path: path.read_bytes() for path in before}

    steps = at_step(monkeypatch, 7, second_command)
    assert train(TINY) == 0 and len(steps) == 10
    assert train(f"{TINY} {flags}") == 0
