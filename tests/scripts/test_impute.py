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


def test_a_row_with_no_known_cell_stays_empty(capsys):
    rows = orchard.rows()
    rows[4][1:], rows[7], rows[9] = [""] * 5, ["NA"] * 6, [""] * 6
    orchard.write("blank.csv", rows)
    assert run("impute blank.csv --steps 5 --out filled.csv") == 0
    before, after = orchard.read("blank.csv"), orchard.read("filled.csv")
    assert [after[row] for row in (5, 8, 10)] == [before[row] for row in (5, 8, 10)]
    assert "stay empty: 3, from row 6" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("form", "layout"),
    [
        ("week %W of %Y", "in order"),
        ("%Y-%m-%d", "two stations"),
        *[(form, "shuffled") for form in ["%d/%m/%Y", "%m/%d/%y", "%Y%m%d", "%d %b %Y"]],
    ],
)
def test_a_series_is_filled_from_its_neighbours(capsys, form, layout):
    weeks = np.arange(200)
    dates = pd.date_range("1978-03-29", periods=200, freq="7D").strftime(form)
    frame = pd.DataFrame({"date": dates, "level": 300 + 20 * np.sin(weeks / 15)})
    if layout == "two stations":
        frame["station"] = ["north", "south"] * 100
        frame["level"] = np.where(weeks % 2, frame["level"], 600 - frame["level"])
    elif layout == "shuffled":
        frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    holed = frame.assign(level=frame["level"].round(2).mask(weeks % 17 == 5))
    holed.to_csv("series.csv", index=False)
    assert run("impute series.csv --steps 30 --out filled.csv") == 0
    assert abs(pd.read_csv("filled.csv")["level"] - frame["level"]).max() < 0.5
    assert "'level' is a series" in capsys.readouterr().err
    holed = pd.read_csv("series.csv")
    imputer = DenoisingImputer(steps=30, n_nets=1, random_state=0).fit(holed)
    best, [drawn] = imputer.transform(holed)["level"], imputer.draw(holed, 1)
    assert abs(best - frame["level"]).max() < 0.5
    assert 0 < abs(drawn["level"] - best)[holed["level"].isna()].mean() < 1


def test_a_named_index_is_no_feature_and_stays(capsys):
    frame = pd.read_csv("orchard.csv").drop(columns="id")
    frame.index = pd.Index(np.arange(120) % 7 / 2, name="plot")
    frame.to_parquet("indexed.parquet")
    assert run("impute indexed.parquet --steps 5 --out filled.parquet") == 0
    assert "left out column 'plot'" in capsys.readouterr().err
    assert pd.read_parquet("filled.parquet").index.equals(frame.index)


@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx"])
def test_a_table_that_is_too_wide_is_refused_before_its_cells_are_looked_at(capsys, form):
    frame = pd.DataFrame("word", range(2), [f"c{n}" for n in range(2200)])
    getattr(frame, f"to_{form.replace('xlsx', 'excel')}")(f"wide.{form}", index=False)
    assert run(f"outliers wide.{form}") == 2
    assert "2,200 columns, and the limit is 2,100" in capsys.readouterr().err


@pytest.mark.parametrize("keys", [["price"], ["town", "price"], ["floor", "price"]])
@pytest.mark.parametrize(("ascending", "gaps_go"), [(True, "last"), (False, "first")])
def test_a_column_that_the_rows_are_sorted_by_is_no_series(keys, ascending, gaps_go):
    rng = np.random.RandomState(0)
    whole = pd.DataFrame({"town": rng.choice(["Ely", "Rye"], 150), "floor": rng.choice(3, 150)})
    whole["price"] = rng.uniform(100, 400, 150)
    holed = whole.assign(price=whole["price"].mask(whole.index % 10 == 0))
    holed = holed.sort_values(keys, ascending=ascending, na_position=gaps_go)
    imputer = DenoisingImputer(steps=5, n_nets=1, random_state=0).fit(holed)
    guesses = imputer.transform(holed)["price"][holed["price"].isna()]
    assert abs(guesses - 250).max() < 100
    assert not any("price" in note for note in imputer.notes_)


def test_a_rising_series_without_dates_is_still_one():
    total = np.cumsum(np.random.RandomState(0).uniform(1, 2, (100, 1)), axis=0)
    holed = total.copy()
    holed[[20, 60, 98, 99]] = np.nan
    filled = DenoisingImputer(steps=5, n_nets=1, random_state=0).fit_transform(holed)
    assert abs(filled - total).max() < 4


def test_a_column_of_years_does_not_foretell_itself():
    years = np.repeat(np.arange(1950.0, 2010), 4)
    frame = pd.DataFrame({"year": years, "noise": np.random.RandomState(0).rand(len(years))})
    frame.loc[[21, 221], "year"] = np.nan
    filled = DenoisingImputer(steps=5, n_nets=1, random_state=0).fit_transform(frame)
    assert filled["year"][[21, 221]].tolist() == [1955, 2005]
