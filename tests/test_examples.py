"""The short scripts in docs/examples learn, here with fewer epochs and narrower layers."""

import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def run(name, **options):
    return runpy.run_path(str(EXAMPLES / name))["main"](**options)


def test_the_denoising_autoencoder_lowers_its_cost_and_draws_its_filters():
    first, second = run("denoising.py", epochs=2, n_hidden=36)
    assert second < 0.9 * first and Path("filters.png").exists()


def test_the_stack_reads_most_digits():
    assert run("stacked.py", pretraining_epochs=1, finetuning_epochs=2, width=50) < 0.2


def test_the_bottleneck_rebuilds_unseen_digits_better_and_better():
    first, second = run("bottleneck.py", epochs=2)
    assert second < 0.9 * first and Path("rebuilt.png").exists()


def test_the_recurrent_net_reads_most_digits():
    assert run("recurrent.py", epochs=6, n_hidden=32) < 0.5
