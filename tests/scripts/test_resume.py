import os
import random
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from commands import (
    STATEFUL,
    TINY,
    assert_same_run,
    at_step,
    metrics,
    saved,
    start,
    start_in_a_terminal,
    train,
    write_table,
)
from numpy.testing import assert_allclose

pytestmark = pytest.mark.usefixtures("in_an_empty_folder", "no_pictures")
KEPT = Path(__file__).with_name("checkpoint_version_1.npz")


def ctrl_c(_):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    "flags", ["", "--noise salt-and-pepper --labels 130", "--native auto --layers 5"]
)
def test_ctrl_c_again_and_again_loses_no_step_and_changes_no_bit(monkeypatch, flags):
    whole = at_step(monkeypatch, 0, None)
    train(f"{STATEFUL} {flags} --out whole")
    moments, steps, status = random.Random(flags), [], 130
    while status == 130:
        calls = at_step(monkeypatch, moments.randint(1, 5), ctrl_c)
        status = train(f"{STATEFUL} {flags} --out out --resume")
        steps += calls
    assert status == 0 and steps == whole
    assert_same_run("out", "whole")


@pytest.mark.skipif(os.name != "posix" or not shutil.which("cc"), reason="needs sh and cc")
def test_ctrl_c_during_a_native_build_changes_no_bit(monkeypatch):
    """The terminal sends Ctrl-C to the whole process group, as this compiler does once."""
    compiler = Path("compiler").absolute()
    compiler.write_text(
        "#!/bin/sh\n"
        '[ -e out/checkpoint.npz ] || exec cc "$@"\n'  # the command first tries whether it works
        'case "$*" in *-shared*) rm armed 2> /dev/null && kill -INT -$PPID;; esac\n'
        'exec cc "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    Path("armed").touch()
    flags = f"{TINY} --native auto"
    with start_in_a_terminal(f"train {flags} --out out") as job:
        _, errors = job.communicate()
    assert job.returncode == 130 and "Go on with" in errors and "NumPy" not in errors
    assert train(f"{flags} --out out --resume") == train(f"{flags} --out whole") == 0
    assert_same_run("out", "whole")


def test_kill_9_at_random_moments_changes_no_bit():
    flags, moments = (
        f"{STATEFUL} --pretrain-epochs 10 --finetune-epochs 30 --no-early-stopping",
        random.Random(9),
    )
    train(f"{flags} --out whole")
    for _ in range(3):
        with start(f"train {flags} --out out --resume") as process:
            for _ in range(moments.randint(3, 10)):
                process.stdout.readline()
            time.sleep(moments.uniform(0, 0.01))
            process.kill()
        assert process.returncode != 0
    assert train(f"{flags} --out out --resume") == 0
    assert_same_run("out", "whole")


@pytest.mark.parametrize("failing", range(1, 7))
def test_a_full_disk_at_any_write_can_be_resumed(monkeypatch, capsys, failing):
    train(f"{TINY} --out whole")  # three checkpoints, each followed by a model
    writes = []

    def fsync(_):
        writes.append(1)
        if len(writes) == failing:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert train(f"{TINY} --out out") == 2 and "No space left" in capsys.readouterr().err
    assert train(f"{TINY} --out out --resume") == 0
    assert_same_run("out", "whole")


def test_half_written_files_are_mended_and_a_finished_run_takes_no_step(monkeypatch):
    train(f"{TINY} --out whole")
    shutil.copytree("whole", "out")
    Path("out/metrics.jsonl").write_text('{"phase": "pre')
    Path("out/model.npz").rename("out/model.npz.0123abcd.partial")
    steps = at_step(monkeypatch, 0, None)
    assert train(f"{TINY} --out out --resume") == 0 and steps == []
    assert_same_run("out", "whole")


def test_early_stopping_remembers_the_epochs_before_the_interruption(monkeypatch, capsys):
    flags = f"{TINY} --no-pretrain --finetune-epochs 30 --finetune-lr 1e-9 --out out --resume"
    at_step(monkeypatch, 32, ctrl_c)
    assert [train(flags), train(flags)] == [130, 0]
    assert len(metrics()) == 10 and "stopping early after epoch 10" in capsys.readouterr().out


def test_without_out_the_same_command_finds_its_own_folder(monkeypatch, capsys):
    at_step(monkeypatch, 7, ctrl_c)
    assert [train(TINY), train(f"{TINY} --seed 1"), train(f"{TINY} --resume")] == [130, 0, 0]
    assert len(metrics("runs/quick-1")) == 2 and not Path("runs/quick-3").exists()
    assert (
        train(f"{TINY} --seed 2 --resume") == 2 and "seed 89677, not 2" in capsys.readouterr().err
    )


def test_a_nan_keeps_the_last_good_checkpoint(monkeypatch):
    train(f"{STATEFUL} --out whole")
    at_step(
        monkeypatch, 22, lambda run: run.model.logLayer.b.set_value(np.full(10, np.nan, "float32"))
    )
    assert [train(f"{STATEFUL} --out out"), train(f"{STATEFUL} --out out --resume")] == [2, 0]
    assert_same_run("out", "whole")


def test_the_data_may_move_but_not_change(capsys):
    flags = (
        "--label-column kind --layers 4 --pretrain-epochs 1 --finetune-epochs 1 --out out --resume"
    )
    for name, shift in [("first", 0), ("moved", 0), ("changed", 1)]:
        write_table(f"{name}.csv", shift)
    assert [train(f"--data {name}.csv {flags}") for name in ["first", "moved", "changed"]] == [
        0,
        0,
        2,
    ]
    assert "cannot resume with other data" in capsys.readouterr().err


def rewrite(path, **changes):
    with np.load(path) as file:
        arrays = dict(file) | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("flags", "damage", "cause"),
    [
        ("--layers 9", None, "layers [8], not [9]"),
        ("--finetune-lr 0.2", None, "finetune_lr 0.3, not 0.2"),
        ("--no-pretrain", None, "pretrain_epochs 1, not 0"),
        ("", lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        ("", lambda path: path.write_bytes(b""), "damaged"),
        ("", flip_a_bit, "damaged"),
        ("", lambda path: rewrite(path, **{"best.W_0": None}), "does not match its checksum"),
        ("", lambda path: shutil.copy("out/model.npz", path), "does not match its checksum"),
        ("", lambda path: rewrite(path, format_version=4), "format version 4"),
        ("", Path.unlink, "no checkpoint.npz"),
    ],
)
def test_resuming_the_wrong_thing_is_refused_with_the_cause_and_changes_nothing(
    capsys, flags, damage, cause
):
    train(f"{TINY} --out out")
    if damage:
        damage(Path("out/checkpoint.npz"))
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert train(f"{TINY} {flags} --out out --resume") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and before == {path: path.read_bytes() for path in Path("out").iterdir()}


def test_a_checkpoint_of_format_version_1_still_resumes(monkeypatch):
    """The kept file is this command, stopped by Ctrl-C after step 3 of 4 in the second epoch of fine-tuning."""
    write_table("table.csv")
    flags = f"{STATEFUL} --data table.csv --label-column kind --layers 4,3 --batch-size 21"
    train(f"{flags} --preset quick --out whole")
    Path("out").mkdir()
    shutil.copy(KEPT, "out/checkpoint.npz")
    steps = at_step(monkeypatch, 0, None)
    assert train(f"{flags} --out out --resume") == 0 and len(steps) == 5
    # Another machine wrote the file, so its rounding may differ.
    assert_allclose(
        [r["cost"] for r in metrics()], [r["cost"] for r in metrics("whole")], rtol=1e-4
    )
    assert_allclose(saved()["W_0"], saved("whole")["W_0"], atol=1e-3)


def test_a_checkpoint_of_format_version_3_still_resumes(monkeypatch):
    """The kept file is this command, stopped by Ctrl-C after step 4 of 5 in the second epoch of fine-tuning."""
    write_table("table.csv")
    flags = f"{STATEFUL} --data table.csv --label-column kind --layers 4,3 --batch-size 20"
    train(f"{flags} --preset quick --out whole")
    Path("out").mkdir()
    shutil.copy(KEPT.with_name("checkpoint_version_3.npz"), "out/checkpoint.npz")
    steps = at_step(monkeypatch, 0, None)
    assert train(f"{flags} --out out --resume") == 0 and len(steps) == 6
    assert_allclose(saved()["W_0"], saved("whole")["W_0"], atol=1e-3)


def test_a_run_of_0_1_0_goes_on_as_it_began():
    """That release trained on the identifier, took NA for a class, and left 4 of 84 rows out.

    It wrote both files: one when Ctrl-C stopped this command, and one at the end of the whole run.
    """
    rows = [f"{n},{n * 7 % 11},{n * n % 31},{['NA', 'iris', 'rose'][n % 3]}" for n in range(120)]
    Path("table.csv").write_text("\n".join(["id,a,b,kind", *rows]))
    Path("out").mkdir()
    shutil.copy(KEPT.with_name("checkpoint_of_0_1_0.npz"), "out/checkpoint.npz")
    flags = (
        "--data table.csv --label-column kind --layers 3 --pretrain-epochs 1 --finetune-epochs 4"
    )
    assert train(f"{flags} --out out --resume") == 0
    with np.load(KEPT.with_name("model_of_0_1_0.npz")) as whole:
        assert_allclose(saved()["W_0"], whole["W_0"], atol=1e-5)
        assert saved()["classes"] == whole["classes"]


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        ("--data table.csv --batch-size 40", [0.1, 0.1, 0.01]),
        ("--data table.csv --batch-size 40 --preset tutorial", [0.1, 0.1, 0.01]),
        ("--batch-size 300", [0.1, 0.1 * 2 / 3]),
        ("--batch-size 300 --preset tutorial", [0.1]),
    ],
)
def test_the_rows_past_the_last_whole_batch_take_a_shorter_step(monkeypatch, flags, rates):
    write_table("table.csv")
    steps = at_step(monkeypatch, 0, None)
    assert train(f"{TINY} --preset quick --pretrain-lr 0.1 --finetune-epochs 0 {flags}") == 0
    assert [index for index, _, _ in steps] == list(range(len(rates)))
    assert_allclose([rate for _, _, rate in steps], rates)
