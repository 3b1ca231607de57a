"""What release 325b8e2 stored opens, and goes on with the numbers that it gave there.

The files in the folder of that name were written by it. They are never written anew.
"""

import gzip
import io
import pickle
import pickletools
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tinygraph.data import load_model
from tinygraph.scripts.cli import main

FOLDER = Path(__file__).with_name("325b8e2")
USES = runpy.run_path(str(Path(__file__).with_name("uses.py")))["USES"]


def opened(name):
    return pickle.loads(gzip.decompress((FOLDER / f"{name}.pkl.gz").read_bytes()))


def assert_goes_on_as_it_did(name, stored):
    is_float32 = name in ("SdAClassifier", "DenoisingImputer", "AutoencoderOutlierDetector")
    with np.load(FOLDER / "results.npz") as recorded:
        results = np.asarray(USES[name](stored), float)
        assert_allclose(results, recorded[name], rtol=1e-4 if is_float32 else 1e-10)


@pytest.mark.parametrize("name", USES)
def test_a_pickle_goes_on(name):
    assert_goes_on_as_it_did(name, opened(name))


@pytest.mark.parametrize("name", USES)
def test_pickled_anew_it_names_none_of_our_files_and_goes_on(name):
    stored = pickle.dumps(opened(name), 2)  # this protocol has each name in one piece
    names = {name for code, name, _ in pickletools.genops(stored) if code.name == "GLOBAL"}
    assert {name for name in names if name.startswith("tinygraph")} == {"tinygraph.pickles find"}
    assert_goes_on_as_it_did(name, pickle.loads(stored))


@pytest.mark.parametrize("name", ["function", "StackedDenoisingAutoencoder", "SdAClassifier"])
def test_the_same_in_version_1_of_our_own_pickles(name):
    stored = FOLDER.with_name("pickles_1") / f"{name}.pkl.gz"
    assert_goes_on_as_it_did(name, pickle.loads(gzip.decompress(stored.read_bytes())))


def test_findings_keep_their_words_and_their_nodes():
    stored = opened("findings")
    for nan, check in (stored, pickle.loads(pickle.dumps(stored))):
        [blamed] = nan.nodes
        assert "log(x)" in nan.text and blamed.eval({blamed.inputs[0]: 1.0}) == 0
        assert check and "0.540302" in check.text


def test_the_model_of_a_table_predicts(capsys):
    model, table = FOLDER / "table_model.npz", FOLDER / "orchard.csv"
    assert main(["predict", str(model), str(table), "--probabilities"]) == 0
    predictions = pd.read_csv(io.StringIO(capsys.readouterr().out))
    recorded = pd.read_csv(FOLDER / "table_predictions.csv")
    pd.testing.assert_frame_equal(predictions, recorded, atol=1e-5)


def test_the_checkpoint_of_a_table_resumes(tmp_path, monkeypatch):
    """It was interrupted in fine-tuning. The stored model is what the whole run gave."""
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    shutil.copy(FOLDER / "orchard.csv", "orchard.csv")
    shutil.copy(FOLDER / "table_checkpoint.npz", "out/checkpoint.npz")
    flags = "--data orchard.csv --label-column kind --layers 6,5 --nets 2"
    flags += " --pretrain-epochs 2 --finetune-epochs 4 --out out --resume"
    assert main(["train", *flags.split()]) == 0
    resumed, whole = load_model("out/model.npz"), load_model(FOLDER / "table_model.npz")
    assert resumed.weights.keys() == whole.weights.keys()
    for name, weights in whole.weights.items():
        assert_allclose(resumed.weights[name], weights, atol=1e-4)


def test_a_ported_script_runs():
    done = subprocess.run([sys.executable, FOLDER / "ported.py"], capture_output=True, text=True)
    assert done.stdout == (FOLDER / "ported.txt").read_text(), done.stderr
