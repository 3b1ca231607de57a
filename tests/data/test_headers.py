"""Which row has the columns' names."""

import numpy as np
import pytest

from tinygraph.data.delimited import parse_csv
from tinygraph.data.headers import Wanted

NUMBERS = [",".join(map(str, row)) for row in np.random.RandomState(0).rand(30, 4).round(3)]
NAMED = [f"place {n},{'AB'[n % 2]},{row}" for n, row in enumerate(NUMBERS)]
LABELLED = [f"{row},{['iris', 'rose'][n % 2]}" for n, row in enumerate(NUMBERS)]


def read(*lines, **known):
    return parse_csv("\n".join(lines).encode(), Wanted(**known))


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("name,group,1960,1961,1962,1963", NAMED),
        ("name,group,2020,2015,2000,1990", NAMED),
        ("name,group,400,410,420,430", NAMED),
        ("name,group,2,3,4,5", NAMED),
        ("1990,2000,2010,2020", NUMBERS),
        ("1990.0,2000.0,2005.0,2020.0", NUMBERS),
        (",2018,2019,2020", NUMBERS),
        ("id,2018,2019,2020", NUMBERS),
    ],
)
@pytest.mark.parametrize("titles", [[], ["Source,World Bank", ""]])
def test_years_and_other_steps_are_names(header, rows, titles):
    table = read(*titles, header, *rows)
    assert table.names == header.split(",") and len(table) == 30


@pytest.mark.parametrize(
    "first", ["1,?,3,4", "NA,NA,NA,4", "1,,3,5", ",2,3,5", ",,,4", "-,2,none,5", "1999,2,3,5"]
)
def test_a_first_row_with_gaps_is_data(first):
    table = read(first, *NUMBERS)
    assert not table.named and len(table) == 31


@pytest.mark.parametrize("rows", [["1,2,3", "4,5,6", "7,8,9"], ["0,1", "1,1", "0,0"] * 3])
def test_a_first_row_that_counts_is_data_among_its_like(rows):
    assert len(read(*rows)) == len(rows)


def test_a_first_row_whose_words_come_again_is_data():
    assert len(read("1,?,3,5,rose", *LABELLED)) == 31
    assert len(read("1,lost,3,5", *NUMBERS, missing=["lost"])) == 31


@pytest.mark.parametrize(
    ("first", "rows"),
    [
        ("400,410,420,430", NUMBERS),
        ("400.5,401,401.5,402", NUMBERS),
        ("1,2,3", [row.rsplit(",", 1)[0] for row in NUMBERS]),
        ("0,1", [row.rsplit(",", 2)[0] for row in NUMBERS]),
        ("400,450,550,700", NUMBERS),
        ("Anna,1,2,3", [f"guest {n},{n % 5},{n % 3},{n % 2}" for n in range(30)]),
        ("May,10,20,30,40", [f"day {n},{n},{n * 3},{n * n},{n % 7}" for n in range(30)]),
        ("1,two,3,5", NUMBERS),
        ("Rome,C,0.5,2,3,5", NAMED),
        ("Rome,C,NA,?,null,N/A", NAMED),
        (",10,20,50,100", [f"place {n},{row}" for n, row in enumerate(NUMBERS)]),
        (",10,20,50,100", [f"{n},{row}" for n, row in enumerate(NUMBERS)]),
    ],
)
def test_the_flag_that_is_named_settles_a_doubt(first, rows):
    with pytest.raises(ValueError, match="--header-row 1 if .* --header-row 0 if"):
        read(first, *rows)
    assert read(first, *rows, header_row=1).names == first.split(",")
    assert len(read(first, *rows, header_row=0)) == 31


def test_a_table_that_is_too_wide_is_refused_before_its_end_is_read():
    row = ",".join(["1.5"] * 30_000)
    with pytest.raises(ValueError, match="30,000 columns, and the limit is 100"):
        read(*[row] * 12, '"a stray quote', most_columns=100)


@pytest.mark.parametrize("header", ["name,group,NA,EU,JP,other", "name,group,Na"])
def test_a_name_may_look_like_a_gap(header):
    width = len(header.split(","))
    rows = [",".join(row.split(",")[:width]) for row in NAMED]
    assert read(header, *rows).named
