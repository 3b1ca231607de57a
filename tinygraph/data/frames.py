"""Make a table of what a program holds: an array, a list of rows, or a data frame."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from tinygraph.data.names import positions
from tinygraph.data.table import TEXT, Column, Table, as_cell

_MOST_CODES = 50


def as_table(rows: Any, names: Sequence[str] | None = None) -> Table:
    """`names` are those of an array's columns."""
    if isinstance(rows, Table):
        return rows
    if names is not None or not hasattr(rows, "columns"):
        return _array_table(rows, names)
    arrow = as_arrow(rows)
    table = _pandas_table(rows) if arrow is None else arrow_table(arrow)
    if not table.columns:
        raise ValueError("the data has no columns")
    return table


def as_arrow(frame: Any) -> Any:
    """A frame of polars or pyarrow as an Arrow table. None for anything else."""
    library = type(frame).__module__.partition(".")[0]
    if library not in ("polars", "pyarrow") or not hasattr(type(frame), "columns"):
        return None
    if hasattr(frame, "collect"):
        raise TypeError("a lazy frame has no rows yet; pass its .collect()")
    import pyarrow

    return frame.to_arrow() if library == "polars" else pyarrow.table(frame)


def column_of(name: str, values: np.ndarray, categorical: bool = False) -> Column:
    """A column from a vector of any dtype."""
    if values.dtype.kind == "c":
        raise ValueError(f"column {name!r} holds complex numbers")
    if values.dtype.kind in "fiu":
        return Column(name, values, categorical)
    return Column(name, np.array([as_cell(value) for value in values], TEXT), categorical)


def _typed_column(name: str, values: np.ndarray, categorical: bool) -> Column:
    """A column from a source that tells text from numbers. There, "1", "2" and "3" are codes."""
    column = column_of(name, values, categorical)
    if column.is_text and any(isinstance(value, str) and value.isdecimal() for value in values):
        codes = set(column.cells.tolist()) - {""}
        if len(codes) <= min(_MOST_CODES, len(values) / 2) and all(map(str.isdecimal, codes)):
            return replace(column, categorical=True)
    return column


def _array_table(rows: Any, names: Sequence[str] | None) -> Table:
    if np.ma.is_masked(rows):
        rows = np.where(rows.mask, None, rows.data)
    array = np.asarray(rows)
    if array.dtype.kind == "U":  # NumPy has made text of any numbers and gaps in a list
        array = np.asarray(rows, object)
    if array.ndim < 2 or 0 in array.shape[1:]:
        raise ValueError(f"the data must have the shape (rows, columns), not {array.shape}")
    width = math.prod(array.shape[1:])
    array = array.reshape(len(array), width)
    if names is not None and len(names) != width:
        raise ValueError(f"there are {len(names)} column names for rows of shape {array.shape}")
    header = [str(n + 1) for n in range(width)] if names is None else names
    columns = [column_of(name, values) for name, values in zip(header, array.T)]
    return Table(columns, np.arange(len(array)), named=names is not None)


def _pandas_table(frame: Any) -> Table:
    labels = list(frame.columns)
    if len(set(labels)) < len(labels):
        positions(list(map(str, labels)), map(str, labels))  # says which name is there twice
    named = any(isinstance(label, str) for label in labels)
    columns = []
    for position, label in enumerate(labels):
        series = frame[label]
        categorical = str(getattr(series, "dtype", "")).startswith(("category", "dictionary"))
        name = str(label) if named else str(position + 1)
        columns.append(_typed_column(name, np.asarray(series), categorical))
    row_count = len(columns[0].cells) if columns else 0
    return Table(columns, np.arange(row_count), named)


def arrow_table(arrow: Any) -> Table:
    """The table in an Arrow table, which is also what a Parquet file holds."""
    from pyarrow import types

    index_names = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    columns = []
    for name, values in zip(arrow.column_names, arrow.columns):
        if types.is_nested(values.type):
            raise ValueError(f"column {name!r} holds {values.type}, not numbers or text")
        if types.is_floating(values.type):
            cells = values.to_numpy()
        else:
            cells = np.array(values.to_pylist(), object)
        column = _typed_column(name, cells, types.is_dictionary(values.type))
        if name.startswith("__index_level_"):  # what pandas calls an index that has no name
            column = replace(column, name="")
        columns.append(replace(column, is_index=name in index_names))
    return Table(columns, np.arange(arrow.num_rows))


def with_cells(arrow: Any, position: int, new: dict[int, Any]) -> Any:
    """An Arrow table with new values in some rows of one column, which keeps its type if it can."""
    import pyarrow

    types = pyarrow.types
    field, values = arrow.field(position), arrow.column(position).to_pylist()
    kind = field.type.value_type if types.is_dictionary(field.type) else field.type
    for row, value in new.items():
        if isinstance(value, float) and types.is_integer(kind):
            value = round(value)
        elif isinstance(value, float) and types.is_decimal(kind):
            value = round(Decimal(value), kind.scale)
        elif isinstance(value, float) and not (types.is_floating(kind) or types.is_null(kind)):
            value = as_cell(value)  # the column has its numbers as text
        values[row] = value
    if types.is_null(kind):  # it had nothing but gaps
        return arrow.set_column(position, field.name, pyarrow.array(values))
    return arrow.set_column(position, field, pyarrow.array(values, field.type))
