import contextlib
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
import weakref
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import digits
import numpy as np
import psutil
import pytest
from commands import (
    STATEFUL,
    TINY,
    assert_same_run,
    at_step,
    metrics,
    press_ctrl_c,
    run,
    saved,
    start,
    start_in_a_terminal,
    train,
)
from matplotlib.image import imread

from tinygraph.scripts.comparison import workers
from tinygraph.scripts.trainer import results

pytestmark = pytest.mark.usefixtures("in_an_empty_folder", "no_pictures")


def experiment(words, plot=False):
    """Drawing takes longer than these runs, so it is done only where it is looked at."""
    with (
        contextlib.nullcontext()
        if plot
        else patch("tinygraph.scripts.comparison.report.draw_errors")
    ):
        return run(f"experiment {words}")


def rows(name, folder="out"):
    """The report's two tables, as the cells of each variant."""
    (page,) = Path(folder).glob(f"{name}-*.md")
    cells = {}
    for line in re.findall(r"^\| (?!Variant|---)(.*) \|$", page.read_text("utf-8"), re.MULTILINE):
        variant, *rest = line.split(" | ")
        cells.setdefault(variant, []).extend(rest)
    return cells


def folders(cells):
    return [Path("out/runs", name) for name in cells[-1].split(", ")]


def assert_same_experiment(folder, other):
    names = sorted(path.name for path in Path(folder, "runs").iterdir())
    assert names == sorted(path.name for path in Path(other, "runs").iterdir()) and len(names) == 6
    for name in names:
        assert_same_run(Path(folder, "runs", name), Path(other, "runs", name))
    assert rows("pretraining", folder) == rows("pretraining", other)


def test_each_run_is_what_train_gives_and_the_table_sums_them_up():
    assert experiment(f"denoising {STATEFUL} --seed 5 --seeds 2 --out out", plot=True) == 0
    table = rows("denoising")
    assert list(table) == ["corruption 0/0", "corruption 0.2/0.3"]
    for (variant, cells), levels in zip(table.items(), ["0,0", "0.2,0.3"]):
        for seed, folder in zip([5, 6], folders(cells), strict=True):
            train(f"{STATEFUL} --corruption {levels} --seed {seed} --out alone --overwrite")
            assert_same_run(folder, "alone")
        a, b = (saved(folder)["progress"]["test_error"] for folder in folders(cells))
        assert cells[:2] == [
            f"{(a + b) / 2:.2f} ± {abs(a - b) / 2**0.5:.2f}",
            f"{a:.2f}, {b:.2f}",
        ], variant
    assert imread(next(Path("out").glob("denoising-*.png"))).std() > 0.05


def test_finished_runs_and_their_pretraining_are_reused_across_experiments(monkeypatch):
    def epochs(words):
        steps = at_step(monkeypatch, 0, None)
        assert experiment(f"{words} --out out") == 0
        return len(steps) / 5

    assert epochs(f"denoising {TINY} --seeds 1") == 4
    assert epochs(f"pretraining {TINY} --seeds 1") == 1  # only the run without
    assert epochs(f"features {TINY} --seeds 1 --data ./digits.npz") == 0
    assert epochs(f"labels {TINY} --seeds 1") == 4  # only fine-tuning
    assert list(rows("labels"))[1:3] == ["100 labels, not pretrained", "500 labels, pretrained"]
    assert list(rows("features")) == ["plain", "denoising"]
    digits.write_npz("digits.npz", y_test=digits.TEST_LABELS[::-1])
    assert epochs(f"pretraining {TINY} --seeds 1") == 3
    assert len(list(Path("out").glob("pretraining-*.md"))) == 2


def test_a_train_run_that_stopped_sooner_is_the_start_of_a_longer_one(monkeypatch, capsys):
    flags = f"{TINY} --optimiser adam --input-dropout 0.1"
    train(f"{flags} --finetune-epochs 10 --out short")
    train(f"{flags} --finetune-epochs 12 --no-early-stopping --out long")
    steps, words = (
        at_step(monkeypatch, 0, None),
        f"pretraining {flags} --no-early-stopping --seeds 1 --out out",
    )
    for wrong in [
        "--finetune-epochs 9",
        "--finetune-epochs 12 --seed 1",
        "--finetune-epochs 12 --schedule linear",
    ]:
        assert (
            experiment(f"{words} --reuse short {wrong}") == 2
            and "not the start" in capsys.readouterr().err
        )
    assert experiment(f"{words} --reuse short --finetune-epochs 12") == 0
    assert len(steps) == 5 * (2 + 12)
    assert_same_run(*folders(rows("pretraining")["pretrained"]), "long")


def test_depth_tries_one_to_six_layers_with_and_without_pretraining():
    assert experiment(f"depth {TINY} --layers 5,4 --seeds 1 --out out", plot=True) == 0
    assert imread(next(Path("out").glob("depth-*.png"))).std() > 0.05
    table = rows("depth")
    for depth in range(1, 7):
        for group, epochs in [("pretrained", depth + 1), ("not pretrained", 1)]:
            (folder,) = folders(table[f"depth {depth}, {group}"])
            assert (
                saved(folder)["settings"]["layers"] == [5, 4, 4, 4, 4, 4][:depth]
                and len(metrics(folder)) == epochs
            )


def test_the_tutorial_preset_compares_100_epochs_without_early_stopping():
    flags = "--data digits.npz --layers 2 --batch-size 500 --pretrain-epochs 1 --finetune-lr 1e-9 --seeds 1 --out out"
    assert experiment(f"pretraining --preset tutorial {flags}") == 0
    assert [metrics(*folders(cells))[-1]["epoch"] for cells in rows("pretraining").values()] == [
        100,
        100,
    ]


def test_an_interrupted_experiment_repeats_only_the_epoch_under_way(monkeypatch, capsys):
    steps = at_step(monkeypatch, 22, lambda _: signal.raise_signal(signal.SIGINT))
    assert experiment(f"pretraining {STATEFUL} --seeds 1 --out out") == 130
    assert "same command goes on" in capsys.readouterr().err
    assert experiment(f"pretraining {STATEFUL} --seeds 1 --out out") == 0
    assert len(steps) == 4 * (7 + 3) + 2


def test_a_run_that_diverges_is_named_and_the_others_finish(capsys):
    assert experiment(f"pretraining {TINY} --pretrain-lr 3e38 --seeds 1 --out out") == 2
    assert re.search("pretrained, seed 89677: the .* lower --pretrain-lr", capsys.readouterr().err)
    assert [metrics(folder)[0]["phase"] for folder in Path("out/runs").iterdir()] == ["finetune"]


def test_a_damaged_run_is_refused_with_the_way_out(capsys):
    experiment(f"features {TINY} --seeds 1 --out out")
    folder = next(Path("out/runs").iterdir())
    (folder / "checkpoint.npz").write_bytes(b"PK")
    assert (
        experiment(f"features {TINY} --seeds 1 --out out") == 2
        and f"Delete {folder}" in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("width", "invalid choice"),
        ("depth --no-pretrain", "needs pretraining"),
        ("depth --finetune-epochs 0", "compares test errors"),
        ("denoising --corruption 0", "a level above 0"),
        ("labels --labels 5", "cannot take --labels"),
        ("depth --seeds 0", "--seeds"),
        ("depth --seeds 1001", "at most 1000"),
        ("depth --jobs 2 --scheduler here", "not allowed with"),
        ("depth --data rows.npy", "needs labels"),
        ("depth --out digits.npz", "is a file"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(capsys, words, cause):
    np.save("rows.npy", digits.IMAGES)
    assert experiment(f"{TINY} {words}") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not Path("runs").exists()


KILLED = [-9, 1]  # the exit status on Linux and on Windows
SPREAD = f"pretraining {STATEFUL} --batch-size 50 --layers 9 --pretrain-epochs 4 --finetune-epochs 8 --seeds 2"


@pytest.mark.exhaustive
def test_processes_that_are_interrupted_or_killed_give_the_same_runs_and_leave_none_behind():
    experiment(f"{SPREAD} --out whole")
    moments = random.Random(3)
    for stop, statuses in [(press_ctrl_c, [130]), (subprocess.Popen.kill, KILLED)]:
        with start_in_a_terminal(f"experiment {SPREAD} --jobs 2 --out out") as job:
            for _ in range(moments.randint(4, 8)):
                job.stdout.readline()
            family = [psutil.Process(job.pid), *psutil.Process(job.pid).children()]
            try:
                time.sleep(moments.uniform(0, 0.01))
                stop(job)
                # The workers hold the pipes too, so this returns only when they have ended.
                _, errors = job.communicate(timeout=60)
            finally:
                for process in family:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
        assert job.returncode in statuses and "Traceback" not in errors
    assert experiment(f"{SPREAD} --jobs 2 --out out") == 0
    assert_same_experiment("out", "whole")


@pytest.mark.exhaustive
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_runs(monkeypatch, tmp_path):
    distributed = pytest.importorskip("distributed")
    experiment(f"{SPREAD} --out whole")
    # This page is served even with no dashboard, and needs a free port.
    status_page = {"dashboard_address": "127.0.0.1:0"}
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": status_page}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=tmp_path, **loopback
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        (tmp_path / "elsewhere").mkdir()
        # So the workers can reach neither digits.npz nor out.
        client.run(os.chdir, tmp_path / "elsewhere")
        save, saves, lost = results.Results.save, [], []

        def save_and_kill(self, checkpoint):
            save(self, checkpoint)
            saves.append(checkpoint)
            busy = [address for address, tasks in client.processing().items() if tasks]
            if len(saves) >= 5 and busy and not lost:
                lost.extend(
                    nanny for nanny in cluster.workers.values() if nanny.worker_address == busy[0]
                )
                # Or its nanny would start another.
                lost[0].status = distributed.core.Status.closing_gracefully
                psutil.Process(lost[0].pid).kill()

        monkeypatch.setattr(results.Results, "save", save_and_kill)
        assert experiment(f"{SPREAD} --scheduler {cluster.scheduler_address} --out out") == 0
        assert len(lost) == len(client.nthreads()) == 1
    assert_same_experiment("out", "whole")
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_killed_experiment_leaves_no_data_on_the_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,  # so that we see what the worker holds
        local_directory=tmp_path,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **loopback,
    ) as cluster:
        words = f"{SPREAD} --pretrain-epochs 999 --scheduler {cluster.scheduler_address}"
        with start(f"experiment {words}") as job:
            job.stdout.readline()
            assert "epoch" in job.stdout.readline()
            [token] = workers._supplies
            data = weakref.ref(workers._supplies[token].data)
            job.kill()
        deadline = time.monotonic() + 60
        while data() is not None and time.monotonic() < deadline:
            time.sleep(0.1)
        assert data() is None and token not in cluster.scheduler.worker_plugins


def test_jobs_take_turns_at_the_gpus(monkeypatch):
    runtime = SimpleNamespace(getDeviceCount=lambda: 2)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    assert workers.devices_for("cuda", 3) == ["cuda0", "cuda1", "cuda0"]
    assert workers.devices_for("cuda1", 2) == ["cuda1", "cuda1"]


def test_a_scheduler_that_does_not_answer_is_refused(capsys):
    dask = pytest.importorskip("dask")
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "100ms"}):
        ours.bind(("127.0.0.1", 0))  # held, but never listened on
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert experiment(f"pretraining {TINY} --scheduler {address}") == 2
    assert address in capsys.readouterr().err.splitlines()[-1]


def test_a_curve_keeps_its_first_point(monkeypatch):
    from tinygraph.scripts.comparison import report

    records = [{"test_error": error} for error in (90, 3, 2)]
    figures = []
    monkeypatch.setattr(report.Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    report.draw_errors({("case", ""): [SimpleNamespace(validated=records)]}, Path("curve.png"))
    bottom, top = figures[0].axes[0].get_ylim()
    assert bottom < 2 and top > 90
