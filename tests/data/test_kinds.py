"""What a table's columns are taken for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tinygraph.data.delimited import parse_csv
from tinygraph.data.headers import Wanted
from tinygraph.data.kinds import Choices, kinds_of
from tinygraph.data.stray_rows import check_rows
from tinygraph.models.tables.encoding import Encoding, Style, encoding_for

RNG = np.random.RandomState(0)


def table_of(cells, name="x"):
    lines = [f"{name}\tother", *(f"{cell}\t{n % 7 / 2}" for n, cell in enumerate(cells))]
    return parse_csv("\n".join(lines).encode(), Wanted())


def values_of(cells, name="x", **choices):
    return kinds_of(table_of(cells, name), Choices(**choices)).values.get(0)


IDENTIFIERS = {
    "shuffled, and a third dropped": ("x", RNG.permutation(150)[:100]),
    "in steps of ten": ("x", 1000 + 10 * RNG.permutation(60)),
    "one row twice": ("x", [*RNG.permutation(200), 5]),
    "rising with jumps": ("x", np.cumsum(RNG.randint(1, 999, 50))),
    "by name": ("PatientID", RNG.randint(10**6, size=50)),
    "by name, several rows each": ("shop_id", np.repeat(RNG.randint(10**6, size=30), 4)),
    "by name, some with a letter": ("id", [*range(100, 150), "C17"]),
    "text": ("x", [f"s-{n}" for n in range(30)]),
    "dates in digits": ("x", [20210730, 20210731, 20210801, 20211224, 20220101] * 4),
}
MEASUREMENTS = {
    "whole numbers that repeat": ("x", RNG.randint(100, size=100)),
    "whole numbers far apart": ("x", RNG.randint(10**5, size=100)),
    "sorted fractions": ("x", np.sort(RNG.rand(100))),
    "a name that ends like one": ("humid", RNG.randint(10**5, size=100)),
}


@pytest.mark.parametrize("case", IDENTIFIERS)
def test_an_identifier_is_left_out(case):
    name, cells = IDENTIFIERS[case]
    assert values_of(cells, name) is None
    assert len(values_of(cells, name, keep=[name])) == len(cells)


@pytest.mark.parametrize("case", MEASUREMENTS)
def test_a_measurement_is_kept(case):
    name, cells = MEASUREMENTS[case]
    assert_allclose(values_of(cells, name), cells)


def test_the_marks_of_a_gap():
    assert np.isnan(values_of([1.5, "", "NA", "n/a", "?", "None", "-", 2])).sum() == 6
    assert np.isnan(values_of([1.5, "-999.0", 2], missing=["-999"])).tolist() == [0, 1, 0]
    assert values_of(["None", "some", "NA", "some"]) == ["None", "some", "", "some"]
    assert values_of(["EU", "AS", "NA", "EU"]) == ["EU", "AS", "NA", "EU"]


def test_spellings_of_one_category_are_joined_but_short_codes_are_not():
    assert set(values_of(["male", "Male.", "male", "TRUE", "TRUE", "True"])) == {"male", "TRUE"}
    assert set(values_of(["AA", "Aa", "aa", "AA"])) == {"AA", "Aa", "aa"}
    assert values_of([1, 2, "4+", 1], categorical=["x"]) == ["1", "2", "4+", "1"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([1.5, 2, "about 3", 2], "row 4, column 'x' has 'about 3'"),
        ([1.5, 2, "inf", 2], "has 'inf'"),
        ([1.5, 2, "#DIV/0!", 2], "has '#DIV/0!'"),
        ([1.5, 2, "1e305", 2], "limit is 1e300"),
        ([*np.arange(9) / 2, *["unknown"] * 20], "row 11, column 'x' has 'unknown'"),
        ([f"{n % 20}%" for n in range(99)], "has '0%'"),
    ],
)
def test_a_word_among_numbers_is_named(cells, cause):
    with pytest.raises(ValueError, match=cause):
        values_of(cells)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c\nx,y,z\nx,y,z\na,b,c\n", "row 4 is the same as the first"),
        ("x,y,z\nx,v,w\nu,y,z\n", "whether row 1 is the header or data"),
        ("a,b,c\nx,1,2\nx,1,2\nTotal,2,4\n", "row 4 looks like a summary"),
        ("a,b,c\nx,1,2\nx,1,2\nSource: us,,\n", "row 4 looks like a note"),
        ("a,b,c\nx,1,2\nx,1,2\nMean,1,2\nSD,0,\n", "row 4 looks like a summary"),
        ("a,b,c\nx,1,2\nx,1,2\nSource: us,,\nProvisional,,\n", "row 4 looks like a note"),
        ("a,b\nx,1\nx,1\nSource: us,\n", "row 4 looks like a note"),
        ("a,b,c\n,-,-\nx,1,2\nx,1,2\n", "row 2 has only dashes"),
        ("a,b\n" + "1.5,2\n" * 8 + "12,16\n", "row 10 holds the sums"),
        ("a,b,c\nx,1,2\nx,2\nx,1,2\n", "row 3, column 'c' is empty, for the row has too few"),
    ],
)
def test_a_row_that_is_no_case_is_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        table = parse_csv(text.encode(), Wanted())
        check_rows(table)
        kinds_of(table, Choices())


@pytest.mark.parametrize("style", [Style(), Style(3, 4, True), Style(unit_range=True)])
@pytest.mark.parametrize(
    "cells", [RNG.lognormal(0, 3, 50), [0] * 45 + [1e-9, 2e-9], [7.5] * 9, [-1e299, 0, 1, 1e299]]
)
def test_numbers_come_back_from_their_features_and_from_json(style, cells):
    table = table_of(cells)
    encoding = encoding_for(table, kinds_of(table, Choices()), [], style)
    features = encoding.encode(encoding.values(table), float)
    assert abs(features).max() <= 50
    again = Encoding.from_json(encoding.to_json())
    assert_allclose(
        again.decode(features, encoding.values(table))[:, 0], cells, atol=1e-9 * max(cells)
    )


@pytest.mark.parametrize(
    "codes",
    [
        ["01103", "04401", "73301"],
        ["01", "02", "12"],
        ["02134", "2134", "02134-1001"],
        ["008.45", "038.9", "401"],
    ],
)
def test_codes_with_leading_zeros_are_categories(codes):
    assert values_of(codes * 9) == codes * 9


def test_other_zeros_leave_numbers_as_they_are():
    assert values_of(["010", "270"] * 3, numeric=["x"]).tolist() == [10, 270] * 3
    assert values_of([0, "07", 5, 12, 5]).tolist() == [0, 7, 5, 12, 5]
    assert values_of(["007.5", "008", "012.5"]).tolist() == [7.5, 8, 12.5]


def test_a_line_tells_of_leading_zeros_that_may_be_either():
    kinds = kinds_of(table_of(["008.45", "250.00", "414.01"]), Choices())
    assert kinds.values[0].tolist() == [8.45, 250, 414.01]
    assert "taken for numbers, although it has '008.45'" in kinds.notes[0]
    assert values_of(["05.3", "18.25", "07.75", "41.5"]).tolist() == [5.3, 18.25, 7.75, 41.5]
    assert not kinds_of(table_of(["0.45", "0", "414.01"]), Choices()).notes


@pytest.mark.parametrize(
    ("name", "others"),
    [
        ("x", ["A/5 21171", "PC 17599", "STON/O2. 3101282", "LINE"]),
        ("x", ["C536379", "C536383", "85123A"]),
        ("InvoiceNo", ["C536379"]),
    ],
)
def test_references_that_are_often_digits_are_identifiers(name, others):
    assert values_of([*RNG.randint(10**4, 10**6, 40), *others], name) is None


@pytest.mark.parametrize(
    "others",
    [
        ["1200kg", "1300kg", "1400kg"],
        ["<500", "100-200", "ca 300"],
        ["250K", "300K", "120M"],
        ["USD 1200", "USD 1300", "EUR900"],
    ],
)
def test_amounts_are_no_references(others):
    with pytest.raises(ValueError, match="not a number"):
        values_of([*RNG.randint(100, 2000, 40), *others])


def test_na_is_a_category_where_it_is_declared_or_among_regions():
    cells = ["Asia", "NA", "Europe", ""] * 3
    assert values_of(cells, categorical=["x"]) == cells
    assert "NA" not in values_of(cells, categorical=["x"], missing=["NA"])
    assert "took 'NA' for a gap" in kinds_of(table_of(cells), Choices()).notes[0]
    assert values_of([1, "NA", 2, 1], categorical=["x"]) == ["1", "", "2", "1"]
    assert values_of(["NA", "EMEA", "APAC"] * 2) == ["NA", "EMEA", "APAC"] * 2


@pytest.mark.parametrize(
    "second", ["Answer,Answer,Bus", "Any pets?,How far?,", ",Response,", "Yes,Answer,"]
)
def test_a_second_row_of_headings_is_named(second):
    rows = [
        f"{['Yes', 'No'][n % 2]},{['near', 'far'][n % 3 % 2]},{'Bus' * (n % 2)}" for n in range(90)
    ]
    table = parse_csv("\n".join(["pets,way,travel", second, *rows]).encode(), Wanted())
    if second.startswith("Yes"):  # a case with one rare answer
        check_rows(table)
    else:
        with pytest.raises(ValueError, match="row 2 looks like a second row of headings"):
            check_rows(table)


@pytest.mark.parametrize("style", [Style(), Style(unit_range=True)])
@pytest.mark.parametrize("cells", [RNG.rand(50), [0] * 9999 + [1], [7.5] * 9])
def test_values_beyond_the_training_rows_keep_their_order(style, cells):
    table = table_of(cells)
    [coder, _] = encoding_for(table, kinds_of(table, Choices()), [], style).columns
    features = coder.encode(np.array([-1e300, -1e20, -20, -10, 10, 20, 1e20, 1e300]))[:, 0]
    assert (np.diff(features) > 0).all() and abs(features).max() < 1000


def assert_is_a_case_only_if_told(header, second, rows):
    content = "\n".join([header, second, *rows]).encode()
    with pytest.raises(ValueError, match="row 2 looks like a second row of headings"):
        check_rows(parse_csv(content, Wanted()))
    check_rows(parse_csv(content, Wanted(header_row=1)))


@pytest.mark.parametrize("second", ["2019,2020,", "1,2,", "10,20,30", "2019,2020,2019"])
def test_a_second_row_that_counts_is_a_case_only_if_the_user_says_so(second):
    rows = [f"{n / 7:.2f},{n / 3:.2f},{n / 9:.2f}" for n in range(20)]
    assert_is_a_case_only_if_told("a,b,c", second, rows)


@pytest.mark.parametrize("first", ["0,1,", "0,1,2", "0,0,0", "1,2,4"])
def test_a_series_may_start_from_whole_numbers(first):
    rows = [f"{n / 7:.2f},{n / 3:.2f},{n / 9:.2f}" for n in range(20)]
    check_rows(parse_csv("\n".join(["a,b,c", first, *rows]).encode(), Wanted()))


@pytest.mark.parametrize(
    "second", [",,Species", "2019,2020,Species", "2020,,Species", "-,-,Species", "1,2,Species"]
)
def test_a_second_row_of_headings_above_numbers_is_named(second):
    rows = [f"{n / 7:.2f},{n / 3:.2f},{['iris', 'rose'][n % 2]}" for n in range(20)]
    assert_is_a_case_only_if_told("a,b,kind", second, rows)


@pytest.mark.parametrize("first", ["Aruba,,", "Aruba,2000,2010", "Aruba,2000,"])
def test_a_first_case_may_have_gaps_or_amounts_like_years(first):
    rows = [f"place {n},{n / 7:.2f},{n / 3:.2f}" for n in range(20)]
    check_rows(parse_csv("\n".join(["name,a,b", first, *rows]).encode(), Wanted()))


@pytest.mark.parametrize("first", ["0,baseline,70", "1,champion,95", "64,chief,250000"])
def test_a_sorted_table_may_start_with_a_case_of_its_own_kind(first):
    rows = [f"{n + 2},{['diet', 'rest'][n % 2]},{60 - n}" for n in range(40)]
    check_rows(parse_csv("\n".join(["day,phase,weight", first, *rows]).encode(), Wanted()))
