"""`impute` changes a workbook's gaps, and nothing else in it."""

import datetime
import re
import zipfile

import openpyxl
import orchard
import pytest
from commands import run
from openpyxl.chart import BarChart, Reference

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for row in [orchard.HEADER, *orchard.rows(30)]:  # C5 and D6 are among the gaps
        book.active.append(row)
    return book


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite_sheet(change):
    parts = members("in.xlsx")
    parts[SHEET] = change(parts[SHEET].decode())
    with zipfile.ZipFile("in.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def imputed(**options):
    assert run("impute in.xlsx --out out.xlsx --steps 5 --overwrite") == 0
    return openpyxl.load_workbook("out.xlsx", **options).active


def test_formulas_their_values_and_charts_stay(book, capsys):
    summary, chart = book.create_sheet("summary"), BarChart()
    summary.append(["mean", "=AVERAGE(Sheet!C2:C31)"])
    chart.add_data(Reference(book.active, 2, 2, 2, 31))
    summary.add_chart(chart)
    book.active["C2"], book.active["C3"] = "=B2*20", "=NA()"
    book.save("in.xlsx")
    computed = {  # as a spreadsheet saves them
        "C2": '<c r="C2"><f>B2*20</f><v>124</v></c>',
        "C3": '<c r="C3" t="e"><f>NA()</f><v>#N/A</v></c>',
    }
    rewrite_sheet(lambda xml: re.sub('<c r="(C[23])".*?</c>', lambda m: computed[m[1]], xml))
    sheet = imputed()
    assert [sheet["C2"].value, sheet["C3"].value] == ["=B2*20", "=NA()"] and sheet["C5"].value > 50
    assert "stay as they are: 1, from row 3, column 'mass'" in capsys.readouterr().err
    assert imputed(data_only=True)["C2"].value == 124
    before, after = members("in.xlsx"), members("out.xlsx")
    assert {name for name in before if before[name] != after[name]} <= {SHEET, "xl/workbook.xml"}
    assert after["xl/workbook.xml"].count(b'fullCalcOnLoad="1"') == 1


def test_formulas_that_a_script_gave_the_value_0_are_refused(book, capsys):
    book.active["C2"] = "=B2*20"
    book.save("in.xlsx")
    rewrite_sheet(lambda xml: re.sub("</f>.*?</c>", "</f><v>0</v></c>", xml))
    assert run("impute in.xlsx") == 2 and "cell C2 has a formula" in capsys.readouterr().err


def test_a_cell_merged_over_rows_holds_for_each_and_stays_merged(book, capsys):
    book.active["F2"] = "quince"
    book.active.merge_cells("F2:F6")
    book.active.merge_cells("B9:C9")
    book.save("in.xlsx")
    sheet = imputed()
    assert {str(cells) for cells in sheet.merged_cells} == {"F2:F6", "B9:C9"}
    assert "stay as they are: 1, from row 9" in capsys.readouterr().err
    assert run("impute in.xlsx --out out.csv --steps 5") == 0
    assert [row[5] for row in orchard.read("out.csv")[1:7]] == ["quince"] * 5 + ["apple"]


@pytest.mark.parametrize("padding", ["00000", "0####", "00000;;"])
def test_codes_and_dates_are_filled_with_their_formats(book, padding):
    days = [datetime.datetime(2024, month, 1) for month in (1, 6)]
    book.active["G1"], book.active["H1"] = "postcode", "day"
    for row in range(3, 32):
        book.active.cell(row, 7, [1103, 4401][row % 2]).number_format = padding
        book.active.cell(row, 8, days[row % 2])
    book.save("in.xlsx")
    sheet = imputed()
    assert sheet["G2"].value in (1103, 4401) and sheet["G2"].number_format == padding
    assert sheet["H2"].value in days


@pytest.mark.parametrize(
    "dialect",
    [
        lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
        lambda xml: re.sub(r'<row r="\d+"| r="[AB]\d+"', lambda m: "<row" * ("row" in m[0]), xml),
        lambda xml: xml.replace("<c ", "\n  <c ").replace("<row ", '\n<row spans="1:6" '),
    ],
    ids=["prefixes", "no places", "indented"],
)
def test_other_programs_spellings_give_the_same(book, dialect):
    book.save("in.xlsx")
    expected = list(imputed().values)
    rewrite_sheet(dialect)
    assert list(imputed().values) == expected and all(None not in row for row in expected)
