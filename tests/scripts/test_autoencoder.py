import json
import signal
from pathlib import Path

import digits
import numpy as np
import pytest
from commands import assert_same_run, at_step, run, saved, write_table
from matplotlib.image import imread
from numpy.testing import assert_allclose

from tinygraph.models import load_model

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
SMALL = "autoencoder --data digits.npz --hidden 16 --epochs 2"


def test_it_reports_the_error_on_held_out_rows_and_draws_what_it_learnt(capsys):
    assert run(f"{SMALL} --untied --loss squared --noise salt-and-pepper --out out") == 0
    errors = json.loads(Path("out/reconstruction_error.json").read_text())
    for part, (rows, _) in zip(["valid", "test"], digits.pairs()[1:]):
        squares = (load_model("out/model.npz").reconstruct(rows) - rows) ** 2
        expected = [squares.sum(axis=1).mean() / 2, squares.mean()]
        assert_allclose(
            [errors[part]["loss"], errors[part]["mean_squared_error"]], expected, rtol=1e-5
        )
        assert squares.mean() < np.mean(rows**2)  # better than a blank page
    assert (
        f"test reconstruction error: squared loss {errors['test']['loss']:.4f}"
        in capsys.readouterr().out
    )
    assert all(
        imread(f"out/{name}.png").std() > 0.05
        for name in ["filters", "reconstructions", "codes", "curves"]
    )


def test_the_defaults_are_the_tutorials():
    assert run("autoencoder --data digits.npz --epochs 0") == 0
    expected = {
        "layers": [500],
        "batch_size": 20,
        "pretrain_lr": 0.1,
        "corruption": [0.3],
        "tied": True,
    }
    assert saved("runs/autoencoder-1")["settings"].items() >= expected.items()


def test_a_table_and_a_code_of_one_unit_can_be_drawn():
    write_table("table.csv")
    assert (
        run("autoencoder --data table.csv --label-column kind --hidden 1 --epochs 1 --out out") == 0
    )
    assert imread("out/codes.png").std() > 0.05


def test_it_resumes(no_pictures, monkeypatch):
    at_step(monkeypatch, 30, lambda _: signal.raise_signal(signal.SIGINT))
    assert [
        run(f"{SMALL} {flags}") for flags in ["--out out", "--out out --resume", "--out whole"]
    ] == [130, 0, 0]
    assert_same_run("out", "whole")


def test_divergence_names_this_commands_flag(capsys):
    assert run(f"{SMALL} --lr 3e38") == 2 and "lower --lr" in capsys.readouterr().err
