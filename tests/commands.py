"""Run the training commands, and read what they wrote."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_equal

import tinygraph
from tinygraph.scripts import cli
from tinygraph.scripts.trainer import stack

TINY = "--data digits.npz --layers 8 --batch-size 100 --pretrain-epochs 1 --finetune-epochs 1"
# Every kind of state is in play: two layers, two generators with a spare Gaussian, Adam, a schedule and dropout.
STATEFUL = (
    "--data digits.npz --layers 9,7 --batch-size 125 --pretrain-epochs 2 --finetune-epochs 3 --untied --noise gaussian "
    "--optimiser adam --pretrain-lr 0.01 --finetune-lr 0.1 --schedule linear --input-dropout 0.2"
)
ARGUMENTS = stack.StackTraining.arguments


def run(words):
    try:
        return cli.main(words.split())
    except SystemExit as exit:
        return exit.code


def train(flags):
    return run(f"train {flags}")


def start(words, **options):
    """The command as a process of its own, with its output in `.stdout`."""
    environment = os.environ | {"PYTHONPATH": str(Path(tinygraph.__file__).parents[1])}
    command = [sys.executable, "-m", "tinygraph", *words.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, **options)


def start_in_a_terminal(words):
    """Like `start`, with `.stderr` too, and set apart so that `press_ctrl_c` reaches only it and its children."""
    if sys.platform == "win32":
        return start(words, stderr=subprocess.PIPE, creationflags=subprocess.CREATE_NO_WINDOW)
    return start(words, stderr=subprocess.PIPE, start_new_session=True)


def press_ctrl_c(job):
    if sys.platform != "win32":
        os.killpg(job.pid, signal.SIGINT)
        return
    # Only a process that has joined a console can send its Ctrl-C.
    program = f"""
import ctypes
windows = ctypes.windll.kernel32
windows.FreeConsole()
assert windows.AttachConsole({job.pid})
windows.SetConsoleCtrlHandler(None, True)  # to ignore it ourselves
assert windows.GenerateConsoleCtrlEvent(0, 0)
"""
    subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)


def metrics(folder="out"):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def saved(folder="out"):
    with np.load(Path(folder, "model.npz"), allow_pickle=False) as file:
        return {
            name: json.loads(str(a)) if name in ("settings", "progress") else a
            for name, a in file.items()
        }


def assert_same_run(folder, other):
    for name in ["metrics.jsonl", "validation_error.txt", "test_error.txt"]:
        assert Path(folder, name).read_text() == Path(other, name).read_text()
    assert_equal(saved(folder), saved(other))
    with (
        np.load(Path(folder, "checkpoint.npz")) as ours,
        np.load(Path(other, "checkpoint.npz")) as theirs,
    ):
        assert_equal(dict(ours), dict(theirs))
    assert not list(Path(folder).glob("*.partial"))


def at_step(monkeypatch, number, action):
    """Call action(training) just before that step from now, counted from 1. Returns a list of the steps' arguments."""
    monkeypatch.setattr(stack, "STEPS_FOR_ONE_WAIT", 2)  # so that short epochs can be cut too
    calls = []

    def watched(self, *place):
        calls.append(ARGUMENTS(self, *place))
        if len(calls) == number:
            action(self)
        return calls[-1]

    monkeypatch.setattr(stack.StackTraining, "arguments", watched)
    return calls


def write_table(path, shift=0):
    """Three classes that three columns tell apart. Returns the rows."""
    rows = (
        np.tile(np.eye(3), (40, 1)) * 100 + np.random.RandomState(0).normal(shift, 10, (120, 3))
    ).round(1)
    lines = [
        f"{a},{b},{c},{name}\n" for (a, b, c), name in zip(rows, ["$x^$", "iris", "rose"] * 40)
    ]
    Path(path).write_text("a,b,c,kind\n" + "".join(lines))
    return rows
