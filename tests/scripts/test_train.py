import signal
from dataclasses import replace
from pathlib import Path

import digits
import numpy as np
import pytest
from commands import TINY, at_step, metrics, saved, train, write_table
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from tinygraph.data import SAMPLE, load_data, load_model, read_dataset
from tinygraph.data.labels import balanced_rows
from tinygraph.models import SdA, repeatable
from tinygraph.scripts.trainer import epochs, stack
from tinygraph.scripts.trainer.checkpoint import Checkpoint
from tinygraph.scripts.trainer.presets import PRESETS

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

# The run that digits.py has Theano's figures for.
RECORDED = (
    "--layers 30,20,10 --corruption 0.1,0.2,0.3 --batch-size 10 "
    "--pretrain-epochs 2 --pretrain-lr 0.05 --finetune-epochs 3 --finetune-lr 0.5"
)


@pytest.mark.parametrize(
    "limit", [0, stack.ENCODED_BYTES_LIMIT], ids=["encoded at each step", "encoded once"]
)
def test_the_command_gives_theanos_figures(monkeypatch, no_pictures, limit):
    monkeypatch.setattr(stack, "ENCODED_BYTES_LIMIT", limit)
    monkeypatch.setattr(repeatable, "LARGE_BATCH", 64)  # so that every set ends in a short batch
    assert train(f"--data digits.npz {RECORDED} --out out") == 0
    pretraining, finetuning = metrics()[:6], metrics()[6:]
    assert [(r["phase"], r["layer"], r["epoch"]) for r in pretraining] == [
        ("pretrain", n // 2, n % 2) for n in range(6)
    ]
    assert [(r["phase"], r["epoch"]) for r in finetuning] == [("finetune", n) for n in (1, 2, 3)]
    assert_allclose(
        [r["cost"] for r in metrics()],
        digits.PRETRAINING_COSTS + digits.FINETUNING_COSTS,
        rtol=1e-5,
    )
    for key, file, errors in [
        ("valid_error", "validation_error.txt", digits.VALID_ERRORS),
        ("test_error", "test_error.txt", digits.TEST_ERRORS),
    ]:
        assert_allclose([r[key] / 100 for r in finetuning], errors)
        assert Path("out", file).read_text() == "".join(
            f"{r['epoch']}\t{r[key]}\n" for r in finetuning
        )


def test_the_model_file_has_the_best_epochs_weights_as_documented(capsys, no_pictures):
    train(f"--data digits.npz {RECORDED} --out out")
    model = saved()
    assert model["format_version"] == 1 and model["settings"]["layers"] == [30, 20, 10]
    assert model["progress"] == metrics()[7]  # epoch 3 only ties with epoch 2
    rows, labels = digits.pairs()[2]
    for layer in range(3):
        assert model[f"b_prime_{layer}"].shape == rows.shape[1:]
        rows = expit(rows @ model[f"W_{layer}"] + model[f"b_{layer}"])
    assert (
        np.mean((rows @ model["W_out"] + model["b_out"]).argmax(axis=1) != labels)
        == digits.TEST_ERRORS[1]
    )
    assert capsys.readouterr().out.endswith("best validation error 60.00%, test error 57.27%\n")


def test_the_default_run_learns_from_the_sample_and_draws_pictures(capsys):
    assert train("--layers 50 --pretrain-epochs 1 --finetune-epochs 2") == 0
    assert saved("runs/quick-1")["progress"]["test_error"] < 15
    assert (
        sorted(path.name for path in Path("runs/quick-1").iterdir())
        == (
            "checkpoint.npz curves.png filters.png metrics.jsonl model.npz reconstructions.png "
            "test_error.txt validation_error.txt"
        ).split()
    )
    assert all(imread(path).std() > 0.05 for path in Path("runs/quick-1").glob("*.png"))
    assert capsys.readouterr().err == ""  # no bars, since this is no terminal
    assert SAMPLE.stat().st_size < 2_000_000


def test_images_need_not_be_square():
    digits.write_npz(
        "narrow.npz", x_train=digits.IMAGES[:, :, :5], x_test=digits.TEST_IMAGES[:, :, :5]
    )
    assert train(f"{TINY} --data narrow.npz --out out") == 0
    assert saved()["W_0"].shape == (140, 8)


@pytest.mark.parametrize(
    ("flags", "phases"),
    [
        ("--no-pretrain", ["finetune"]),
        ("--pretrain-epochs 0", ["finetune"]),
        ("--finetune-epochs 0", ["pretrain"]),
        ("--no-pretrain --finetune-epochs 0", []),
        ("--batch-size 500", ["pretrain", "finetune"]),  # larger than the validation set
    ],
)
def test_flags_choose_the_phases(flags, phases, no_pictures):
    assert train(f"{TINY} {flags} --out out") == 0
    assert [record["phase"] for record in metrics()] == phases


def test_flags_override_the_preset_and_leave_the_rest(no_pictures):
    train(
        "--preset tutorial --data digits.npz --layers 4,4,4,4 --pretrain-epochs 0 --finetune-epochs 0 --out out"
    )
    kept = {
        "corruption": [0.1, 0.2, 0.3, 0.3],
        "batch_size": 1,
        "pretrain_lr": 0.001,
        "finetune_lr": 0.1,
    }
    assert saved()["settings"].items() >= (kept | {"layers": [4] * 4, "seed": 89677}).items()


def test_the_tutorial_preset_takes_the_steps_of_the_tutorials_class(no_pictures):
    flags = "--layers 6,5 --batch-size 50 --pretrain-epochs 1 --finetune-epochs 1 --out out"
    assert train(f"--preset tutorial --data digits.npz {flags}") == 0
    datasets = load_data("digits.npz")
    model = SdA(np.random.RandomState(89677), hidden_layers_sizes=[6, 5])
    costs = []
    for step, level in zip(model.pretraining_functions(datasets[0][0], 50), [0.1, 0.2]):
        costs.append(np.mean([step(index, level, 0.001) for index in range(10)]))
    step, _, _ = model.build_finetune_functions(datasets, 50, 0.1)
    costs.append(np.mean([step(index) for index in range(10)]))
    assert_allclose([record["cost"] for record in metrics()], costs, rtol=1e-5)


def test_the_seed_decides_the_run(no_pictures):
    for seed in (1, 1, 2):
        train(f"{TINY} --seed {seed}")
    assert metrics("runs/quick-1") == metrics("runs/quick-2") != metrics("runs/quick-3")


@pytest.mark.parametrize(("flag", "count"), [("", 10), ("--no-early-stopping", 12)])
def test_a_run_that_does_not_improve_stops_after_ten_epochs(flag, count, no_pictures):
    train(f"{TINY} --no-pretrain --finetune-epochs 12 --finetune-lr 1e-9 {flag} --out out")
    assert len(metrics()) == count


@pytest.mark.parametrize("steps", [1, 2, 7])
@pytest.mark.parametrize("seed", range(5))
def test_patience_validates_the_epochs_that_counting_each_step_would(steps, seed):
    errors = 5 + np.cumsum(np.random.RandomState(seed).normal(-0.002, 0.02, 200))
    limit, best, validated = 10 * steps, np.inf, 0
    for iteration in range(200 * steps):
        if (iteration + 1) % steps == 0:
            if errors[validated] < 0.995 * best:
                limit = max(limit, 2 * iteration)
            best, validated = min(best, errors[validated]), validated + 1
        if limit <= iteration:
            break
    patience, epoch = epochs.Patience(steps), 0
    while epoch < 200 and patience.allows(epoch + 1):
        epoch += 1
        patience.observe(epoch, errors[epoch - 1])
    assert (epoch, patience.best) == (validated, best)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--layers 10,,10", "--layers: expected a whole number from 1 up"),
        ("--layers 0", "--layers"),
        ("--layers 1000000000000", "out of memory"),
        ("--corruption 1", "--corruption: expected a fraction"),
        ("--corruption 0.1,0.2", "one level for each of the layers: 1, not 2"),
        ("--batch-size 0", "--batch-size"),
        ("--batch-size 501", "larger than the training set, which has 500 rows"),
        ("--pretrain-epochs -1", "--pretrain-epochs"),
        ("--finetune-lr nan", "--finetune-lr"),
        ("--pretrain-lr 0", "--pretrain-lr"),
        ("--labels 501", "--labels 501 is larger than the training set"),
        ("--input-dropout 1", "--input-dropout"),
        ("--seed -1", "--seed"),
        ("--preset slow", "--preset"),
        ("--device abacus", "abacus"),
        ("--data minst", "'minst' does not exist"),
        ("--data .", "not a folder of IDX files"),
        ("--data from_one.npz", "label 10"),
        ("--out digits.npz", "is a file"),
        ("--out digits.npz/out", "digits.npz"),
    ],
)
def test_bad_input_is_refused_in_one_line_before_anything_is_written(capsys, flags, cause):
    digits.write_npz("from_one.npz", y_train=digits.LABELS + 1)
    assert train(f"{TINY} {flags}") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not Path("runs").exists()


def test_a_run_is_replaced_only_when_asked(capsys, no_pictures):
    train(f"{TINY} --out out")
    Path("out/notes.txt").write_text("mine")
    before = metrics()
    assert (
        train(f"{TINY} --no-pretrain --out out") == 2 and "--overwrite" in capsys.readouterr().err
    )
    assert train(f"{TINY} --batch-size 501 --out out --overwrite") == 2
    assert metrics() == before
    assert train(f"{TINY} --no-pretrain --out out --overwrite") == 0
    assert len(metrics()) == 1 and Path("out/notes.txt").read_text() == "mine"


def test_a_rate_that_overflows_stops_the_run(capsys):
    assert train(f"{TINY} --pretrain-lr 3e38 --out out") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "in pretraining layer 0, epoch 0; lower --pretrain-lr" in line and metrics() == []


def test_a_nan_cost_names_its_epoch_and_keeps_the_last_good_weights(
    monkeypatch, capsys, no_pictures
):
    train(f"{TINY} --out good")
    at_step(
        monkeypatch, 12, lambda run: run.model.logLayer.b.set_value(np.full(10, np.nan, "float32"))
    )
    assert train(f"{TINY} --finetune-epochs 5 --out out") == 2
    assert "the cost became nan in fine-tuning epoch 2" in capsys.readouterr().err
    assert metrics() == metrics("good")
    assert_array_equal(saved()["W_0"], saved("good")["W_0"])


def test_ctrl_c_finishes_the_step_and_saves(monkeypatch, capsys, no_pictures):
    train(f"{TINY} --no-pretrain --finetune-epochs 0 --out start")
    handler = signal.getsignal(signal.SIGINT)
    at_step(monkeypatch, 4, lambda _: signal.raise_signal(signal.SIGINT))
    assert train(f"{TINY} --out out") == 130
    assert "weights from pretraining layer 0, epoch 0, step 4" in capsys.readouterr().err
    assert saved()["progress"]["steps"] == 4 and (saved()["W_0"] != saved("start")["W_0"]).any()
    assert signal.getsignal(signal.SIGINT) is handler


def test_ctrl_c_keeps_validated_weights(monkeypatch):
    at_step(monkeypatch, 12, lambda _: signal.raise_signal(signal.SIGINT))
    assert train(f"{TINY} --finetune-epochs 5 --out out") == 130
    assert saved()["progress"] == metrics()[1]


def test_the_fast_presets_options_learn(no_pictures):
    assert (
        train(
            "--preset fast --data sample --layers 60 --pretrain-epochs 1 --finetune-epochs 4 --out out"
        )
        == 0
    )
    assert saved()["progress"]["test_error"] < 20


def test_the_linear_schedule_lowers_the_rate_at_each_step(monkeypatch, no_pictures):
    calls = at_step(monkeypatch, 0, None)
    train(f"{TINY} --no-pretrain --finetune-epochs 2 --finetune-lr 1 --schedule linear")
    assert_allclose([rate for _, rate in calls], np.arange(10, 0, -1) / 10)


def test_few_labels_are_balanced_and_the_other_labels_go_unused(no_pictures):
    chosen = balanced_rows(digits.LABELS[:500], 100, 89677)
    assert np.bincount(digits.LABELS[chosen]).tolist() == [10] * 10 and len(set(chosen)) == 100
    assert set(chosen) != set(balanced_rows(digits.LABELS[:500], 100, 1))
    for flags, folder in [("--labels 100", "few"), ("", "all")]:
        train(f"{TINY} {flags} --out {folder}")
    assert metrics("few")[0] == metrics("all")[0] and metrics("few")[1] != metrics("all")[1]
    few = stack.StackTraining(
        Checkpoint(replace(PRESETS["quick"], labels=100), ""), read_dataset("digits.npz")
    )
    assert few.finetuning_step().rows == 100


def test_a_table_of_any_width_and_classes_gives_a_model_that_predicts_their_names():
    rows = write_table("flowers.csv")
    assert (
        train("--data flowers.csv --label-column kind --layers 6 --batch-size 5 --untied --out out")
        == 0
    )
    assert saved()["W_prime_0"].shape == (6, 3)
    assert (
        np.mean(load_model("out/model.npz").predict(rows) == np.tile(["$x^$", "iris", "rose"], 40))
        > 0.9
    )


def test_rows_without_labels_are_only_pretrained(capsys, no_pictures):
    np.save("rows.npy", digits.IMAGES)
    assert (
        train(f"{TINY} --data rows.npy --out out") == 0
        and "only pretrained" in capsys.readouterr().out
    )
    assert [record["phase"] for record in metrics()] == ["pretrain"] and "W_out" not in saved()
