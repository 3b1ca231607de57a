"""What predict, encode and reconstruct share: read a model and rows, and write the results."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tinygraph
from tinygraph.data import SavedModel, load_model
from tinygraph.data._files import reading
from tinygraph.data._formats import Rows, read_file
from tinygraph.data._names import listing
from tinygraph.data._pictures import Pictures
from tinygraph.data._sheet import Wanted
from tinygraph.data._table import Table
from tinygraph.data.datasets import label_of, numeric_rows
from tinygraph.data.encoding import Category
from tinygraph.scripts._output import add_output_flags, check_out, opened, tell, write_table
from tinygraph.scripts.datasets import locate
from tinygraph.scripts.refusal import Refusal, one_line_endings

Compute = Callable[[SavedModel, Any], tuple[Sequence[str], np.ndarray]]  # a header, and results


def add_arguments(parser: argparse.ArgumentParser, depth: bool = True) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model.npz, or the run's folder")
    add("data", metavar="DATA", help="a table, arrays or pictures; of MNIST's forms, the test rows")
    unnamed = "a column to leave out, if the model knows no column names"
    add("--label-column", metavar="NAME", help=unnamed)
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
        rows, files = _read(path, model, None if model.columns else arguments.label_column)
        header, results = compute(model, rows)
        if wants_array(arguments):
            with opened(out) as file:
                np.save(file, results.astype(str) if results.dtype == object else results)
        elif files:
            named = np.column_stack([np.array(files, object), results.astype(object)])
            write_table(out, ["file", *header], named)
        else:
            write_table(out, header, results)
    return 0


def _read(path: Path, model: SavedModel, label_column: str | None) -> tuple[Any, list[str]]:
    """The rows as the model takes them and, if they are pictures, their files."""
    encoding = model.encoding
    coders = encoding.columns if encoding and encoding.named else []
    others = [coder.name for coder in coders if isinstance(coder, Category)]
    wanted = Wanted(model.columns, [label_column] if label_column else others)
    picture = tuple(encoding.picture) if encoding and encoding.picture else None
    contents = read_file(path, label_column, wanted, picture)
    if isinstance(contents, Pictures):
        if encoding and not picture:
            raise Refusal(f"{path} has pictures, but the model was trained on a table")
        return _as_pixels(contents.pixels, model), contents.files
    if not isinstance(contents, Table):
        return _as_pixels(contents.x if isinstance(contents, Rows) else contents[-1][0], model), []
    tell(*contents.notes)
    with reading(path):
        if not encoding:
            return _as_pixels(numeric_rows(contents, label_column, model.columns).x, model), []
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
