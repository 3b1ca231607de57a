"""Read the two binary forms of a table, .xlsx and Parquet, with the `tables` extra's libraries."""

import importlib
import io
import re
import warnings
import zipfile
from dataclasses import replace
from types import ModuleType
from typing import Any

from tinygraph.data.files import MOST_BYTES, MOST_VALUES, check_size
from tinygraph.data.frames import arrow_table
from tinygraph.data.headers import Line, Wanted, count_filled
from tinygraph.data.names import listing
from tinygraph.data.sheet import parse_sheet
from tinygraph.data.table import Table, as_cell

# Such as 00000, 0#### and 000.0#. What follows a semicolon is for negative numbers.
_FORMAT_OF_CODES = re.compile(r"(?P<digits>0[0#]+)(?P<decimals>\.0*#+)?(;.*)?")
_MOST_WORKBOOK_CELLS = 20_000_000  # each is a Python object on the way


def extra(module: str) -> ModuleType:
    """A module of the `tables` extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(f"it needs {module}: pip install 'tinygraph[tables]'") from error


def open_workbook(content: bytes, formulas: bool = False) -> Any:
    """Unless `formulas` is set, a formula's cell has the value that was last computed for it."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), MOST_BYTES)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about its styles
        load = extra("openpyxl").load_workbook
        return load(io.BytesIO(content), read_only=True, data_only=not formulas)


def parts_of(content: bytes, title: str) -> tuple[str, str]:
    """A workbook is a zip file. These are its members for the whole book, and for one sheet."""
    reader = extra("openpyxl.reader.excel").ExcelReader(io.BytesIO(content), read_only=True)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        reader.read_manifest()
        reader.read_workbook()
        members = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    return reader.parser.workbook_part_name, members[title]


def merged_ranges(sheet_xml: bytes) -> list[tuple[range, range]]:
    """The rows and the columns of each, counted from 1. openpyxl's quick reader leaves them out."""
    ranges = []
    for place in re.findall(rb"""<(?:\w+:)?mergeCell\s+ref=["'](\w+:\w+)""", sheet_xml):
        left, top, right, bottom = extra("openpyxl.utils").range_boundaries(place.decode())
        if top and left:
            ranges.append((range(top, bottom + 1), range(left, right + 1)))
    return ranges


def _sheets_in_use(workbook: Any, wanted: Wanted) -> list[Any]:
    """The sheets that are visible and not empty, the fullest first."""
    filled: dict[Any, int] = {}
    size = 0
    for sheet in workbook.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # the size that a sheet claims is often wrong
        for row in sheet.iter_rows(values_only=True):
            size += 1 + len(row)
            check_size(size, _MOST_WORKBOOK_CELLS, "cells")
            width = count_filled([as_cell(value) for value in row])
            wanted.check_width(width)
            filled[sheet] = filled.get(sheet, 0) + width
    in_use = [sheet for sheet in filled if filled[sheet]]
    if not in_use:
        raise ValueError("it is empty")
    return sorted(in_use, key=lambda sheet: -filled[sheet])


def parse_xlsx(content: bytes, wanted: Wanted) -> Table:
    """The table on the fullest sheet."""
    sheet, *others = _sheets_in_use(open_workbook(content), wanted)
    rows = _rows_of(content, sheet)
    width = max(map(len, rows.values()))
    check_size(len(rows) * width, _MOST_WORKBOOK_CELLS, "cells")
    for cells in rows.values():
        cells += [""] * (width - len(cells))
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        book_xml, sheet_xml = map(archive.read, parts_of(content, sheet.title))
    _check_zeros(book_xml, sheet_xml)
    _spread_merged_cells(sheet_xml, rows)
    lines: list[Line] = list(rows.items())
    table = replace(parse_sheet(lambda: iter(lines), ".", wanted), sheet=sheet.title)
    if others:
        titles = listing([other.title for other in others])
        table.notes.append(f"read the sheet {sheet.title!r}, and not {titles}")
    return table


def _rows_of(content: bytes, sheet: Any) -> dict[int, list[str]]:
    """By their numbers, those that are not blank, up to their last filled cells."""
    rows = {}
    without_value = set()
    for number, row in enumerate(sheet.iter_rows(), 1):
        for cell in row:
            if cell.value is None and cell.data_type == "n" and hasattr(cell, "row"):
                without_value.add((cell.row, cell.column))
        cells = [_text_of(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[number] = cells
    if without_value:
        _check_formulas(content, sheet.title, without_value)
    return rows


def _text_of(cell: Any) -> str:
    """A spreadsheet holds the postcode 01103 as the number 1103, with the format 00000."""
    text = as_cell(cell.value)
    whole, point, fraction = text.partition(".")
    if cell.data_type != "n" or not whole.isdecimal():
        return text
    padding = _FORMAT_OF_CODES.fullmatch(cell.number_format)
    if padding is None or (fraction and not padding["decimals"]):
        return text
    return whole.zfill(len(padding["digits"])) + point + fraction


def _spread_merged_cells(sheet_xml: bytes, rows: dict[int, list[str]]) -> None:
    """A cell that is merged over several rows holds for each of them."""
    ranges = merged_ranges(sheet_xml)
    check_size(sum(len(numbers) for numbers, _ in ranges), _MOST_WORKBOOK_CELLS, "merged cells")
    for numbers, columns in ranges:
        top_row, position = rows.get(numbers.start, []), columns.start - 1
        if position >= len(top_row):
            continue
        for number in numbers:
            if number in rows:
                rows[number][position] = top_row[position]


def _check_formulas(content: bytes, title: str, empty: set[tuple[int, int]]) -> None:
    """A formula that a script wrote has no value yet, and would pass for a gap."""
    sheet = open_workbook(content, formulas=True)[title]
    sheet.reset_dimensions()
    for row in sheet.iter_rows():
        for cell in row:
            if cell.data_type == "f" and (cell.row, cell.column) in empty:
                raise _never_computed(cell.coordinate)


def _check_zeros(book_xml: bytes, sheet_xml: bytes) -> None:
    """XlsxWriter gives every formula the value 0, and asks the spreadsheet to compute them."""
    if b'fullCalcOnLoad="1"' not in book_xml:
        return
    formulas = re.findall(rb'<c r="(\w+)"[^>]*><f[^<]*</f><v>([^<]*)', sheet_xml)
    if formulas and all(value == b"0" for _, value in formulas):
        first_place, _ = formulas[0]
        raise _never_computed(first_place.decode())


def _never_computed(place: str) -> ValueError:
    return ValueError(
        f"cell {place} has a formula that was never computed; "
        "open the file in a spreadsheet and save it"
    )


def open_parquet(content: bytes, wanted: Wanted) -> Any:
    """An Arrow table."""
    file = extra("pyarrow.parquet").ParquetFile(io.BytesIO(content))
    facts = file.metadata
    wanted.check_width(facts.num_columns)
    check_size(facts.num_rows * facts.num_columns, MOST_VALUES, "values")
    groups = map(facts.row_group, range(facts.num_row_groups))
    check_size(sum(group.total_byte_size for group in groups), MOST_BYTES)
    return file.read()


def parse_parquet(content: bytes, wanted: Wanted) -> Table:
    """Rows count from 1."""
    table = arrow_table(open_parquet(content, wanted))
    if not len(table):
        raise ValueError("it has no rows")
    return replace(table, row_numbers=table.row_numbers + 1)
