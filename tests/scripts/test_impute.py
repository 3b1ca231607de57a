"""`impute` and `outliers`."""

import os
import re
from pathlib import Path

import numpy as np
import openpyxl
import orchard
import pandas as pd
import pytest
from commands import run
from pandas.testing import assert_frame_equal

from tinygraph.estimators import AutoencoderOutlierDetector, DenoisingImputer

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
WHOLE = pd.DataFrame(orchard.rows(gaps=False), columns=orchard.HEADER)


@pytest.fixture(autouse=True)
def table(in_an_empty_folder):
    orchard.write("orchard.csv")


def test_the_gaps_are_filled_as_the_estimator_does_and_the_error_is_reported(capsys):
    assert run("impute orchard.csv --steps 150 --out filled.csv") == 0
    before, after = pd.read_csv("orchard.csv"), pd.read_csv("filled.csv")
    expected = DenoisingImputer(steps=150, random_state=0).fit_transform(before)
    assert_frame_equal(after, expected.round({"mass": 0}).astype({"mass": int}))
    assert abs(after["mass"] - WHOLE["mass"]).max() < WHOLE["mass"].std()
    assert after["colour"].equals(WHOLE["colour"])
    errors = capsys.readouterr().err
    assert "for the mean; gaps: 12" in errors and "filled 24 cells" in errors


def test_every_other_byte_stays(capsysbinary):
    lines = [f'{n:03};  {n % 5},50 ;"a; ""b""";{n % 3 + 1}.000,5' for n in range(12)]
    start = '\ufeff"Two\nlines"\r\n\r\nid;x;note;y\r\n' + "\r\n".join(lines) + "\r\n"
    Path("odd.csv").write_bytes(f"{start}012;NA;;0,5".encode())
    assert run("impute odd.csv --steps 5") == 0
    written = capsysbinary.readouterr().out.decode()
    assert re.fullmatch(re.escape(start) + r'012;\d,\d;"a; ""b""";0,5', written)


def test_text_stays_text_in_a_spreadsheet(capsys):
    rows = [[f"@{n}", -n % 4 - 1.5, ["=1+1", "x;=2", "=1+1", ""][n % 4]] for n in range(20)]
    orchard.write("risky.csv", rows, ["name", "=x", "note"])
    for words in ("impute risky.csv --out a.csv", "impute risky.csv --out b.tsv"):
        assert run(f"{words} --steps 5") == 0
    assert run("outliers risky.csv --steps 5 --out c.csv") == 0
    assert Path("a.csv").read_text().startswith("name,'=x,note\n'@0,-1.5,'=1+1\n'@1,1.5,\"x;=2\"\n")
    assert Path("b.tsv").read_text().startswith('"name"\t"\'=x"\t"note"\n"\'@0"\t"-1.5"\t"\'=1+1"')
    assert not any(cell[:1] in ("=", "@") for row in orchard.read("c.csv") for cell in row)
    assert "now start with an apostrophe" in capsys.readouterr().err


def test_a_workbook_and_a_parquet_file_keep_their_types():
    frame = pd.read_csv("orchard.csv").convert_dtypes().astype({"kind": "category"})
    frame.loc[0, ["ripe", "kind", "length"]] = None
    frame.to_parquet("orchard.parquet")
    frame.to_excel("orchard.xlsx", index=False, startrow=1)
    for form in ("parquet", "xlsx"):
        assert run(f"impute orchard.{form} --steps 20 --out filled.{form}") == 0
    assert run("impute orchard.xlsx --steps 20 --out filled.csv") == 0
    filled = pd.read_parquet("filled.parquet")
    assert filled.dtypes.astype(str).equals(frame.dtypes.astype(str))
    assert not filled.isna().any().any()
    sheet = openpyxl.load_workbook("filled.xlsx").active
    assert [list(row) for row in sheet.values][2:] == filled.to_numpy().tolist()
    assert pd.read_csv("filled.csv").to_numpy().tolist() == filled.to_numpy().tolist()


def test_a_workbook_of_decimal_commas_gets_no_decimal_point():
    frame = pd.DataFrame({"x": [f"{n % 4},{n}5" for n in range(9)] + [None], "y": ["a", "b"] * 5})
    frame.to_excel("commas.xlsx", index=False)
    assert run("impute commas.xlsx --steps 2 --out filled.xlsx") == 0
    assert re.fullmatch(r"\d,\d\d", openpyxl.load_workbook("filled.xlsx").active["A11"].value)


def test_several_draws_differ_only_in_the_gaps():
    assert run("impute orchard.csv --steps 20 --draws 2 --out drawn.csv") == 0
    before, first, second = map(pd.read_csv, ["orchard.csv", "drawn-1.csv", "drawn-2.csv"])
    assert ((first != second) <= before.isna()).all().all() and (first != second).sum()["mass"] > 6


def test_outliers_ranks_a_planted_row_first_and_names_its_column():
    rows = orchard.rows()
    rows[10][2] = 220
    orchard.write("planted.csv", rows)
    assert run("outliers planted.csv --steps 200 --out odd.csv") == 0
    odd, frame = pd.read_csv("odd.csv"), pd.read_csv("planted.csv")
    assert odd.iloc[0][["rank", "row", "id"]].tolist() == [1, 12, 11]
    assert odd["odd columns"][0].startswith("mass = 220")
    scores = AutoencoderOutlierDetector(steps=200, random_state=0).fit(frame).score_samples(frame)
    assert odd["id"].tolist() == (np.argsort(scores, kind="stable") + 1).tolist()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("impute orchard.csv --out orchard.csv --overwrite", "one of the inputs"),
        ("impute orchard.csv --out filled.xlsx", "must be a .csv or .tsv"),
        ("impute orchard.csv --draws 2", "needs --out"),
        ("impute orchard.csv --ignore weight", "no columns named 'weight'"),
        ("impute digits.npz", "is not a table"),
        (
            "outliers nothing.csv",
            "nothing.csv: No such file" if os.name == "posix" else "nothing.csv",
        ),
        ("outliers stray.csv", "row 4, column 'length' has 'long'"),
    ],
)
def test_bad_input_is_refused_in_one_line_and_no_file_changes(capsys, words, cause):
    rows = orchard.rows()
    rows[2][1] = "long"
    orchard.write("stray.csv", rows)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and before == {path: path.read_bytes() for path in Path().iterdir()}
