"""What predict, encode and reconstruct share: read a model and rows, and write the results."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tinygraph
from tinygraph.data.files import reading
from tinygraph.data.formats import Rows, read_file
from tinygraph.data.headers import Wanted
from tinygraph.data.labels import label_of, numeric_rows
from tinygraph.data.names import listing
from tinygraph.data.pictures import Pictures
from tinygraph.data.stray_rows import check_rows
from tinygraph.data.table import MISSING, Table
from tinygraph.models.saved import SavedModel, load_model
from tinygraph.models.tables.encoding import Category, Encoding
from tinygraph.scripts.common.flags import add_header_flag
from tinygraph.scripts.common.output import add_output_flags, check_out, opened, tell, write_table
from tinygraph.scripts.datasets import locate
from tinygraph.scripts.refusal import Refusal, one_line_endings

Compute = Callable[[SavedModel, Any], tuple[Sequence[str], np.ndarray]]  # a header, and results


def add_arguments(parser: argparse.ArgumentParser, depth: bool = True) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model.npz, or the run's folder")
    add("data", metavar="DATA", help="a table, arrays or pictures; of MNIST's forms, the test rows")
    unnamed = "a column to leave out, if the model knows no column names"
    add("--label-column", metavar="NAME", help=unnamed)
    add_header_flag(parser)
    add_output_flags(parser, "a .csv, .tsv or .npy file (default: CSV on standard output)")
    add("--device", help="cpu or cuda (default: tinygraph.config.device)")
    if depth:
        add("--depth", type=int, metavar="N", help="use only the first N layers (default: all)")


def wants_array(arguments: argparse.Namespace) -> bool:
    """Whether --out is an .npy file."""
    return bool(arguments.out) and arguments.out.suffix.lower() == ".npy"


def use_model(arguments: argparse.Namespace, compute: Compute) -> int:
    """Write what `compute` makes of the model and the rows."""
    with one_line_endings(arguments.command):
        tinygraph.config.device = arguments.device or tinygraph.config.device
        path, out = locate(arguments.data), arguments.out
        if out:
            inputs = [path, Path(arguments.model).expanduser()]
            check_out(out, [".csv", ".tsv", ".npy"], inputs, arguments.overwrite)
        model = load_model(arguments.model)
        label_column = None if model.columns else arguments.label_column
        rows, files = _read(path, model, label_column, arguments.header_row)
        header, results = compute(model, rows)
        if isinstance(rows, Table) and model.encoding:
            results = _without_blank_rows(results, rows, model.encoding, wants_array(arguments))
        if wants_array(arguments):
            with opened(out) as file:
                np.save(file, results.astype(str) if results.dtype == object else results)
        elif files:
            named = np.column_stack([np.array(files, object), results.astype(object)])
            write_table(out, ["file", *header], named)
        else:
            write_table(out, header, results)
    return 0


def _without_blank_rows(
    results: np.ndarray, table: Table, encoding: Encoding, for_array: bool
) -> np.ndarray:
    """A row with no known cell gets empty cells, or NaN in an array of numbers."""
    is_blank = encoding.gaps(table, encoding.values(table)).all(axis=1)
    if not is_blank.any():
        return results
    first = table.row_numbers[is_blank][0]
    tell(f"rows with no known cell in use get no result: {is_blank.sum():,}, from row {first}")
    has_nan = for_array and results.dtype.kind in "fiu"
    if has_nan:
        results = results.astype(np.result_type(results, np.float32))
    else:  # cell by cell, so that a float32 is written as before
        results = np.array(list(results.flat), object).reshape(results.shape)
    results[is_blank] = np.nan if has_nan else ""
    return results


def _read(
    path: Path, model: SavedModel, label_column: str | None, header_row: int | None
) -> tuple[Any, list[str]]:
    """The rows as the model takes them and, if they are pictures, their files."""
    encoding = model.encoding
    coders = encoding.columns if encoding and encoding.named else []
    others = [coder.name for coder in coders if isinstance(coder, Category)]
    missing = encoding.missing if encoding else MISSING
    wanted = Wanted(model.columns, [label_column] if label_column else others, header_row, missing)
    picture = tuple(encoding.picture) if encoding and encoding.picture else None
    contents = read_file(path, label_column, wanted, picture)
    if isinstance(contents, Pictures):
        if encoding and not picture:
            raise Refusal(f"{path} has pictures, but the model was trained on a table")
        return _as_pixels(contents.pixels, model), contents.files
    if not isinstance(contents, Table):
        return _as_pixels(contents.x if isinstance(contents, Rows) else contents[-1][0], model), []
    tell(*contents.notes)
    blank = contents.blank_rows()
    if len(blank):
        tell(f"blank rows get no line in the result: {len(blank):,}, from row {blank[0]}")
    with reading(path):
        if not encoding:
            return _as_pixels(numeric_rows(contents, label_column, model.columns).x, model), []
        if contents.named and not encoding.named:  # so its first row may be a case after all
            check_rows(contents)
        label = label_of(contents, label_column)
        table = contents.without(label) if label else contents
        encoding.values(table)  # so that a wrong cell's error names the file
        for index, cells in encoding.unseen(table).items():
            name, unseen = encoding.columns[index].name, sorted(set(cells) - {""})
            tell(f"in column {name!r}, unseen categories count as missing: {listing(unseen, 5)}")
        return table, []


def _as_pixels(x: np.ndarray, model: SavedModel) -> np.ndarray:
    """A model of MNIST's pixels takes bytes, and a table or `reconstruct` gives them as floats."""
    takes_pixels = model.scaling is None and model.encoding is None
    is_numbers = x.size and x.dtype.kind in "uif" and x.dtype != np.uint8
    if takes_pixels and is_numbers and x.min() >= 0 and 1 < x.max() <= 256:
        tell("some values are above 1, so all are taken for pixels from 0 to 255")
        return x.round().clip(0, 255).astype(np.uint8)
    return x
