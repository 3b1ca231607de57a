"""Read the two binary forms of a table, .xlsx and Parquet, with the `tables` extra's libraries."""

import importlib
import io
import warnings
import zipfile
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from tinygraph.data._files import MOST_BYTES, MOST_VALUES, check_size
from tinygraph.data._names import listing
from tinygraph.data._sheet import Line, Wanted, parse_sheet
from tinygraph.data._table import Table, as_cell, typed_column

_MOST_WORKBOOK_CELLS = 20_000_000  # each is a Python object on the way


def extra(module: str) -> ModuleType:
    """A module of the `tables` extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(f"it needs {module}: pip install 'tinygraph[tables]'") from error


def open_workbook(content: bytes, read_only: bool = True, formulas: bool = False) -> Any:
    """Unless `formulas` is set, a formula's cell has the value that was last computed for it."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), MOST_BYTES)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about its styles
        load = extra("openpyxl").load_workbook
        return load(io.BytesIO(content), read_only=read_only, data_only=not formulas)


def sheets_in_use(workbook: Any) -> list[Any]:
    """The sheets that are visible and not empty, the fullest first. That one is read."""
    filled: dict[Any, int] = {}
    size = 0
    for sheet in workbook.worksheets:
        if workbook.read_only:
            sheet.reset_dimensions()  # the size that a sheet claims is often wrong
        for row in sheet.iter_rows(values_only=True) if sheet.sheet_state == "visible" else ():
            size += 1 + len(row)
            check_size(size, _MOST_WORKBOOK_CELLS, "cells")
            filled[sheet] = filled.get(sheet, 0) + sum(bool(as_cell(value)) for value in row)
    if not any(filled.values()):
        raise ValueError("it is empty")
    return sorted(filter(filled.get, filled), key=lambda sheet: -filled[sheet])


def parse_xlsx(content: bytes, wanted: Wanted) -> Table:
    """The table on the fullest sheet."""
    sheet, *others = sheets_in_use(open_workbook(content))
    lines: list[Line] = []
    uncomputed = set()
    for number, row in enumerate(sheet.iter_rows(), 1):
        for cell in row:
            if cell.value is None and cell.data_type == "n" and hasattr(cell, "row"):
                uncomputed.add((cell.row, cell.column))
        cells = [as_cell(cell.value) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            lines.append((number, cells))
    if uncomputed:
        _check_formulas(content, sheet.title, uncomputed)
    width = max(len(cells) for _, cells in lines)
    check_size(len(lines) * width, _MOST_WORKBOOK_CELLS, "cells")
    lines = [(number, cells + [""] * (width - len(cells))) for number, cells in lines]
    table = parse_sheet(lambda: iter(lines), ".", wanted)
    if others:
        titles = listing([other.title for other in others])
        return replace(table, notes=[f"read the sheet {sheet.title!r}, and not {titles}"])
    return table


def _check_formulas(content: bytes, title: str, empty: set[tuple[int, int]]) -> None:
    """A formula that a script wrote has no value yet, and would pass for a gap."""
    sheet = open_workbook(content, formulas=True)[title]
    sheet.reset_dimensions()
    for row in sheet.iter_rows():
        for cell in row:
            if cell.data_type == "f" and (cell.row, cell.column) in empty:
                raise ValueError(
                    f"cell {cell.coordinate} has a formula that was never computed; "
                    "open the file in a spreadsheet and save it"
                )


def open_parquet(content: bytes) -> Any:
    """An Arrow table."""
    file = extra("pyarrow.parquet").ParquetFile(io.BytesIO(content))
    facts = file.metadata
    check_size(facts.num_rows * facts.num_columns, MOST_VALUES, "values")
    groups = map(facts.row_group, range(facts.num_row_groups))
    check_size(sum(group.total_byte_size for group in groups), MOST_BYTES)
    return file.read()


def parse_parquet(content: bytes) -> Table:
    """Rows count from 1."""
    arrow, types = open_parquet(content), extra("pyarrow.types")
    if not arrow.num_rows:
        raise ValueError("it has no rows")
    columns = []
    for name, values in zip(arrow.column_names, arrow.columns):
        if types.is_nested(values.type):
            raise ValueError(f"column {name!r} holds {values.type}, not numbers or text")
        if types.is_floating(values.type):
            cells = values.to_numpy()
        else:
            cells = np.array(values.to_pylist(), object)
        name = "" if name == "__index_level_0__" else name  # the rows' names, from pandas
        columns.append(typed_column(name, cells, types.is_dictionary(values.type)))
    return Table(columns, np.arange(1, arrow.num_rows + 1))
