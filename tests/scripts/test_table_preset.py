"""`train` and the uses of its model, on tables as they come and on pictures."""

import json
import random
import shutil
import signal
from pathlib import Path

import digits
import numpy as np
import orchard
import pandas as pd
import pytest
from commands import assert_same_run, metrics, run, saved, train, write_table
from matplotlib.image import imread
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.linear_model import LogisticRegression

from tinygraph.data import load_model
from tinygraph.scripts.trainer import baselines
from tinygraph.scripts.trainer.table import TableTraining

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
HERE = Path(__file__).parent
SHORT = "--layers 12 --nets 2 --pretrain-epochs 1 --finetune-epochs 3"
ORCHARD = f"--data orchard.csv --label-column kind {SHORT}"


@pytest.fixture(autouse=True)
def table(in_an_empty_folder):
    orchard.write("orchard.csv")


def stop_at(monkeypatch, number, take_step=TableTraining.take_step):
    def counted(self, *place):
        steps.append(place)
        if len(steps) == number:
            signal.raise_signal(signal.SIGINT)
        return take_step(self, *place)

    steps = []
    monkeypatch.setattr(TableTraining, "take_step", counted)


def test_a_table_needs_no_other_flag_and_the_report_is_honest(capsys):
    assert train("--data orchard.csv --label-column kind") == 0
    out, found = capsys.readouterr().out, json.loads(Path("runs/table-1/report.json").read_text())
    assert "left out column 'id' as an identifier" in out and "missing cells: 24" in out
    assert found["errors"]["model"] == metrics("runs/table-1")[-1]["test_error"] < 10
    assert found["errors"]["commonest class"] > 60 and np.sum(found["confusion"]) == 18
    assert "too few to tell" in out.split("logistic regression")[1].splitlines()[0]
    assert "the model is better" in out.split("commonest class")[1]
    assert imread("runs/table-1/confusion.png").std() > 0.05


def test_noise_with_an_identifier_scores_at_chance_unless_it_is_kept(no_pictures, capsys):
    noise = np.random.RandomState(0).rand(600, 2).round(3)
    orchard.write("noise.csv", [[n, *x, n // 300] for n, x in enumerate(noise)], list("nabk"))
    flags = f"--data noise.csv --label-column k {SHORT}"
    assert train(f"{flags} --out out") == train(f"{flags} --keep n --out kept") == 0
    assert metrics()[-1]["test_error"] > 35 > 10 > metrics("kept")[-1]["test_error"]
    train("--data noise.csv --label-column k --preset quick --layers 2 --finetune-epochs 0")
    assert "left out column 'n' as an identifier" in capsys.readouterr().out


def test_the_baselines_are_what_their_names_say():
    rng = np.random.RandomState(0)
    x = rng.normal(size=(300, 4)).astype("float32")
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), (x[:, :3] + rng.normal(size=(300, 3))).argmax(1)
    assert (
        np.mean(baselines.logistic(x, y, 3, x) == LogisticRegression().fit(x, y).predict(x)) > 0.99
    )
    assert_allclose(baselines.sign_test(np.arange(9) < 6, np.zeros(9, bool)), 2 / 2**6)
    assert baselines.sign_test(np.ones(9, bool), np.ones(9, bool)) == 1


@pytest.mark.parametrize(
    "flags",
    [
        "--corruption 0.5", "--batch-size 7", "--pretrain-lr 0.01", "--finetune-lr 0.1",
        "--schedule constant", "--input-dropout 0.2", "--labels 30", "--no-pretrain", "--seed 1",
        "--loss cross-entropy", "--noise masking", "--noise gaussian", "--noise salt-and-pepper",
        "--optimiser sgd", "--ignore mass", "--categorical length",
    ],
)  # fmt: skip
def test_each_flag_changes_the_run_and_it_still_learns(no_pictures, flags):
    base = f"{ORCHARD} --nets 1 --finetune-epochs 6"
    assert train(f"{base} --out plain") == train(f"{base} {flags} --out out") == 0
    assert metrics()[-1]["cost"] != metrics("plain")[-1]["cost"]
    assert metrics()[-1]["test_error"] < 25


def test_ctrl_c_again_and_again_changes_no_bit(monkeypatch, no_pictures):
    flags = f"{ORCHARD} --layers 6,5 --finetune-epochs 2"
    train(f"{flags} --out whole")
    moments, status = random.Random(0), 130
    while status == 130:
        stop_at(monkeypatch, moments.randint(10, 25))
        status = train(f"{flags} --resume")
    assert status == 0
    assert_same_run("runs/table-1", "whole")


def test_a_checkpoint_of_format_version_2_still_resumes(no_pictures, capsys):
    """The kept file is this command, stopped by Ctrl-C after step 5 of fine-tuning's epoch 2."""
    flags = f"{ORCHARD} --layers 3"
    train(f"{flags} --out whole")
    Path("out").mkdir()
    shutil.copy(HERE / "checkpoint_version_2.npz", "out/checkpoint.npz")
    assert train(f"{flags} --out out --resume") == 0
    assert "resuming after fine-tuning epoch 2, step 5" in capsys.readouterr().out
    # Another machine wrote the file, so its rounding may differ.
    assert_allclose(saved()["net1.W_0"], saved("whole")["net1.W_0"], atol=1e-3)


def test_a_run_resumes_on_a_processor_that_rounds_otherwise(no_pictures, monkeypatch):
    stop_at(monkeypatch, 10)
    assert train(f"{ORCHARD} --out out") == 130
    arcsinh = np.arcsinh
    monkeypatch.setattr(np, "arcsinh", lambda x: np.nextafter(arcsinh(x), np.inf))
    assert train(f"{ORCHARD} --out out --resume") == 0


@pytest.mark.parametrize("column, cell", [(1, 5.55), (2, None), (3, "blue"), (5, "plum")])
def test_a_run_does_not_resume_once_a_cell_has_changed(no_pictures, capsys, column, cell):
    flags = f"{ORCHARD} --nets 1 --finetune-epochs 1 --out out --resume"
    assert train(flags) == 0
    rows = orchard.rows()
    rows[0][column] = cell
    orchard.write("orchard.csv", rows)
    assert train(flags) == 2 and "other data" in capsys.readouterr().err


def test_without_labels_pretraining_gets_the_whole_budget(no_pictures):
    assert train("--data orchard.csv --layers 12 --nets 1 --out out") == 0
    frame = pd.read_csv("orchard.csv")
    rebuilt = load_model("out").reconstruct(frame)
    assert len(metrics()) == 20 and np.mean(rebuilt[:, -1] == frame["kind"]) > 0.95


def test_a_run_of_the_quick_preset_resumes_as_one_without_naming_it(no_pictures, capsys):
    write_table("plain.csv")
    flags = (
        "--data plain.csv --label-column kind --layers 4 --pretrain-epochs 1 --finetune-epochs 1"
    )
    train(f"{flags} --preset quick")
    assert saved("runs/quick-1")["format_version"] == 1
    capsys.readouterr()
    assert train(f"{flags} --resume --out runs/quick-1") == 0
    assert f"into {Path('runs/quick-1')}\nresuming after" in capsys.readouterr().out


@pytest.mark.parametrize("flag", ["--pretrain-lr", "--finetune-lr"])
def test_a_rate_for_sigmoid_layers_is_refused_and_never_changes_the_model(capsys, flag):
    assert train(f"{ORCHARD} {flag} 0.3") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "--preset quick" in line and not Path("runs").exists()


@pytest.mark.parametrize(
    ("row", "version"), [("1,2,3,rose", 1), ("1,,3,rose", 2), ("1,NA,3,rose", 2), ("1,2,3,", 2)]
)
def test_a_sigmoid_preset_encodes_a_table_only_if_it_has_gaps(no_pictures, row, version):
    write_table("plain.csv")
    Path("plain.csv").write_text(Path("plain.csv").read_text() + row + "\n")
    flags = "--preset quick --layers 2 --no-pretrain --finetune-epochs 1 --out out"
    assert train(f"--data plain.csv --label-column kind {flags}") == 0
    assert saved()["format_version"] == version


def test_the_sigmoid_presets_and_experiments_take_text_and_gaps_too(no_pictures):
    flags = "--data orchard.csv --label-column kind --layers 8 --pretrain-epochs 1"
    assert train(f"{flags} --preset quick --batch-size 4 --out out") == 0
    assert metrics()[-1]["test_error"] < 25 and run("predict out orchard.csv") == 0
    assert run(f"experiment pretraining {ORCHARD} --preset table --seeds 1") == 0


def test_rows_without_a_label_are_never_scored(no_pictures, capsys):
    orchard.write("few.csv", [row[:5] + [row[5] * (row[0] % 3 == 0)] for row in orchard.rows()])
    assert train(f"{ORCHARD} --data few.csv --out out") == 0
    out = capsys.readouterr().out
    assert "never scored: 80" in out and "on 108 rows" in out and "the 6 test rows" in out
    assert load_model("out").classes == orchard.KINDS


def test_workbooks_and_parquet_give_the_run_of_the_csv_file(no_pictures):
    frame = pd.read_csv("orchard.csv")
    frame.to_excel("orchard.xlsx", index=False, startrow=2)
    frame.to_parquet("orchard.parquet")
    for form in ("csv", "xlsx", "parquet"):
        assert train(f"{ORCHARD} --data orchard.{form} --out {form}") == 0
    assert metrics("csv") == metrics("xlsx") == metrics("parquet")


def test_a_formula_that_was_never_computed_is_no_gap(capsys):
    frame = pd.read_csv("orchard.csv").astype(object)
    frame.loc[1, "mass"] = "=B3*20"
    frame.to_excel("orchard.xlsx", index=False)
    assert train(f"{ORCHARD} --data orchard.xlsx") == 2
    assert "cell C3 has a formula" in capsys.readouterr().err


def test_predict_takes_what_reconstruct_wrote_and_gives_probabilities(no_pictures, capsys):
    train(f"{ORCHARD} --finetune-epochs 8 --out out")
    kinds = [row[-1] for row in orchard.rows()]
    for rebuilt in ("rebuilt.csv", "rebuilt.npy"):
        assert run(f"reconstruct out orchard.csv --out {rebuilt}") == 0
        assert run(f"predict out {rebuilt} --probabilities --out p.csv --overwrite") == 0
        found = pd.read_csv("p.csv")
        assert list(found) == ["class", "p(apple)", "p(pear)", "p(plum)"]
        assert np.mean(found["class"] == kinds) > 0.95
        assert_allclose(found.iloc[:, 1:].sum(axis=1), 1, atol=1e-5)
    Path("new.csv").write_text("ripe,colour,mass,length\nTRUE,mauve,,11\n")
    capsys.readouterr()
    assert run("predict out new.csv") == 0
    out, errors = capsys.readouterr()
    assert out == "class\nplum\n" and "unseen categories count as missing: 'mauve'" in errors


@pytest.mark.parametrize("form", ["csv", "npy"])
def test_predict_takes_the_pixels_that_reconstruct_wrote(no_pictures, form):
    train("--data digits.npz --layers 8 --pretrain-epochs 1 --finetune-epochs 1 --out out")
    np.save("few.npy", digits.IMAGES[:20])
    assert run(f"reconstruct out few.npy --out rebuilt.{form}") == 0
    assert run(f"predict out rebuilt.{form} --out classes.npy") == 0
    model = load_model("out")
    expected = model.predict(model.reconstruct(digits.IMAGES[:20]) / 256)
    assert np.mean(np.load("classes.npy") == expected) > 0.9


def test_a_folder_of_pictures_in_any_size_and_mode(capsys):
    rng = np.random.RandomState(0)
    for name in ("across", "down"):
        Path("pictures", name).mkdir(parents=True)
        Path("pictures", name, "._0.png").write_text("left by a file manager")
        for number in range(15):
            pixels = rng.randint(0, 60, (8, 8)).astype("uint8")
            pixels[3:5] = 250
            pixels = (pixels if name == "across" else pixels.T).repeat(1 + (number == 0), axis=1)
            picture = Image.fromarray(pixels.astype("uint16") << 8 if number == 1 else pixels)
            picture = picture.convert("RGBA") if number == 2 else picture
            picture.save(f"pictures/{name}/{number}.{'JPG' if number == 3 else 'png'}")
    assert train(f"--data pictures {SHORT} --out out") == 0
    assert "grey pictures at 8 x 8" in capsys.readouterr().out
    assert run("predict out pictures --out classes.csv") == 0
    header, *lines = orchard.read("classes.csv")
    assert header == ["file", "class"] and len(lines) == 30
    assert all(file.startswith(name) for file, name in lines)
    Path("pictures/down/broken.png").write_text("no picture")
    assert run("predict out pictures") == 2 and "broken.png" in capsys.readouterr().err


def test_a_sigmoid_preset_takes_no_gap_mark_for_a_class(no_pictures):
    write_table("plain.csv")
    Path("plain.csv").write_text(Path("plain.csv").read_text() + "1,2,3,NA\n" * 3)
    flags = "--data plain.csv --label-column kind --preset quick --layers 2 --finetune-epochs 1"
    assert train(f"{flags} --out out") == train(f"{flags} --categorical kind --out declared") == 0
    assert "NA" not in load_model("out").classes and "NA" in load_model("declared").classes


def test_a_row_with_no_known_cell_gets_no_class(no_pictures, capsys):
    train(f"{ORCHARD} --out out")
    Path("new.csv").write_text("id,ripe,colour,mass,length\n1,True,blue,220,11\n2,,NA,,\n")
    assert run("predict out new.csv --out classes.csv") == 0
    assert orchard.read("classes.csv") == [["class"], ["plum"], [""]]
    assert "get no result: 1, from row 3" in capsys.readouterr().err


def test_a_blank_row_that_shifts_the_results_is_named(no_pictures, capsys):
    train(f"{ORCHARD} --out out")
    row = "1,True,blue,220,11\n"
    Path("new.csv").write_text(f"id,ripe,colour,mass,length\n{row},,,,\n{row}")
    assert run("predict out new.csv --out classes.csv") == 0
    assert orchard.read("classes.csv") == [["class"], ["plum"], ["plum"]]
    assert "get no line in the result: 1, from row 3" in capsys.readouterr().err


def test_a_table_gets_no_pictures_of_weights_and_an_overwritten_run_stays_private():
    train("--data digits.npz --layers 4 --pretrain-epochs 1 --finetune-epochs 1 --out out")
    for path in Path("out").iterdir():
        path.chmod(0o600)
    modes = {path: path.stat().st_mode for path in Path("out").iterdir()}
    assert train(f"{ORCHARD} --out out --overwrite") == 0
    assert {path.name for path in Path("out").glob("*.png")} == {"curves.png", "confusion.png"}
    assert all(path.stat().st_mode == modes[path] for path in modes if path.exists())
    assert run("experiment features --data orchard.csv --layers 3 --seeds 1 --out features") == 0
    [page] = Path("features").glob("features-*")
    assert ".png" not in page.read_text()


def test_a_first_row_of_words_is_not_dropped_as_a_header(no_pictures, capsys):
    Path("bare.csv").write_text("?,low,red\n" + "yes,low,blue\nno,high,red\n" * 20)
    assert train(f"--data bare.csv {SHORT} --header-row 0 --out out") == 0
    assert run("encode out bare.csv") == 2 and "--header-row 0" in capsys.readouterr().err
    assert run("encode out bare.csv --header-row 0 --out codes.npy") == 0
    assert len(np.load("codes.npy")) == 41
