"""Train on a user's own data, then predict, encode and reconstruct."""

import csv
import io
from dataclasses import replace
from pathlib import Path

import digits
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygraph
from tinygraph.models import load_model, read_dataset, save_model
from tinygraph.scripts import cli

NAMES = np.array(["setosa", "Iris; wild", "émeu"] * 40)
ROWS = (np.tile(np.eye(3), (40, 1)) + np.random.RandomState(0).normal(0, 0.05, (120, 3))).round(
    2
) * [1, 10, 500] + 7
SMALL = (
    "--preset quick --layers 8 --corruption 0.05 --batch-size 4 "
    "--pretrain-epochs 20 --pretrain-lr 0.5 --finetune-epochs 5"
)


def run(words):
    return cli.main(words.split())


def write_table(path, header, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def printed(capsys):
    return list(csv.reader(io.StringIO(capsys.readouterr().out)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("trained"))
        for name in ["floatX", "native"]:  # train changes them
            patch.setattr(tinygraph.config, name, getattr(tinygraph.config, name))
        write_table(
            "table.csv", ["a", "b", "c", "Kind"], [[*row, name] for row, name in zip(ROWS, NAMES)]
        )
        assert run(f"train --data table.csv --label-column kind {SMALL} --out run") == 0
    return folder


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tinygraph.config, "floatX", tinygraph.config.floatX)
    Path("model.npz").write_bytes((trained / "run" / "model.npz").read_bytes())
    Path("table.csv").write_bytes((trained / "table.csv").read_bytes())
    np.save("rows.npy", ROWS)


def test_predict_names_the_classes_whatever_the_order_of_the_columns(capsys):
    write_table("new.csv", ["C", "note", "a", "b"], [[c, "seen", a, b] for a, b, c in ROWS])
    for data in ("table.csv", "new.csv", "rows.npy"):
        assert run(f"predict model.npz {data}") == 0
        assert printed(capsys) == [["class"], *NAMES[:, None].tolist()]


def test_encode_and_reconstruct_write_what_python_gives(capsys):
    model = load_model("model.npz")
    assert (
        run("encode model.npz table.csv --out codes.npy")
        == run("encode model.npz rows.npy --out codes.tsv")
        == 0
    )
    assert_array_equal(np.load("codes.npy"), model.encode(ROWS))
    assert_array_equal(
        np.loadtxt("codes.tsv", "float32", delimiter="\t", skiprows=1), model.encode(ROWS)
    )
    assert run("reconstruct model.npz table.csv") == 0
    header, *rebuilt = printed(capsys)
    assert header == ["a", "b", "c"]
    assert_allclose(np.array(rebuilt, float), model.reconstruct(ROWS))
    assert (abs(model.reconstruct(ROWS) - ROWS).mean(axis=0) < 0.5 * ROWS.std(axis=0)).all()


def test_without_labels_train_only_pretrains(capsys):
    assert run("train --data rows.npy --layers 4,2 --pretrain-epochs 1 --out run") == 0
    assert "finetune" not in Path("run/metrics.jsonl").read_text()
    assert run("encode run rows.npy --depth 1 --out codes.npy") == 0 and np.load(
        "codes.npy"
    ).shape == (120, 4)
    assert run("predict run rows.npy") == 2 and "not fine-tuned" in capsys.readouterr().err


def test_predict_on_mnist_gives_the_test_error_of_training():
    digits.write_npz("digits.npz")
    assert (
        run("train --data digits.npz --layers 20 --no-pretrain --finetune-epochs 2 --out run") == 0
    )
    assert run("predict run digits.npz --out classes.npy") == 0
    assert_allclose(
        100 * np.mean(np.load("classes.npy") != digits.TEST_LABELS),
        load_model("run").progress["test_error"],
    )


def test_names_stay_text_in_a_spreadsheet_and_still_match_when_read_back(capsys):
    data = replace(
        read_dataset("table.csv", "kind"),
        classes=("=1+1", "007", "x;=2"),
        columns=("@a", "-b", "1/2"),
    )
    save_model("odd.npz", load_model("model.npz").weights, data)
    run("predict odd.npz rows.npy")
    assert set(capsys.readouterr().out.split()) == {'"class"', '"\'=1+1"', '"\'007"', '"x;=2"'}
    run("reconstruct odd.npz rows.npy --out rebuilt.csv")
    assert Path("rebuilt.csv").read_text().startswith("'@a,'-b,'1/2\n")
    assert run("predict odd.npz rebuilt.csv") == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("predict model.npz table.csv --out table.csv --overwrite", "one of the inputs"),
        ("predict model.npz table.csv --out rows.npy", "--overwrite"),
        ("predict model.npz table.csv --out model.npz --overwrite", "must be a .csv"),
        ("predict model.npz table.csv --out nowhere/out.csv", "folder that exists"),
        ("predict model.npz short.csv --out rows.npy --overwrite", "no columns named 'c'"),
        ("predict model.npz sample", "784 columns, but the model was trained on 3"),
        ("predict model.npz missing.csv", "does not exist"),
        ("predict model.npz table.csv --device abacus", "not 'abacus'"),
        ("encode missing.npz table.csv", "missing.npz: No such file"),
        ("encode table.csv model.npz", "not a zip file"),
        ("reconstruct model.npz table.csv --depth 2", "from 1 to the model's 1"),
    ],
)
def test_bad_input_is_refused_in_one_line_and_no_file_changes(capsys, words, cause):
    write_table("short.csv", ["a", "b"], ROWS[:, :2])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and before == {path: path.read_bytes() for path in Path().iterdir()}


def test_a_file_is_replaced_when_asked():
    assert run("predict model.npz table.csv --out rows.npy --overwrite") == 0
    assert_array_equal(np.load("rows.npy"), NAMES)
