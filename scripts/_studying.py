"""What impute and outliers share: they learn from the very table that they are asked about."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tinygraph
from tinygraph.data._files import reading
from tinygraph.data._formats import read_table, table_form
from tinygraph.data._kinds import kinds_of
from tinygraph.data._sheet import Wanted, check_rows
from tinygraph.data._table import Column, Table
from tinygraph.data.encoding import Encoding, Style, encoding_for
from tinygraph.scripts._output import tell
from tinygraph.scripts.loading import with_hints
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.settings import add_column_flags, add_device_flags, choices_from, seed, size

_FEWEST_ROWS = 5


class Study(NamedTuple):
    """A table, and what was made of it."""

    table: Table
    encoding: Encoding
    values: np.ndarray
    identifiers: list[Column]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    forms = "a .csv, .tsv, .xlsx or .parquet file"
    add("table", type=lambda text: Path(text).expanduser(), metavar="TABLE", help=forms)
    add(
        "--seed",
        type=seed,
        default=0,
        metavar="N",
        help="of the weights and the noise (default: 0)",
    )
    add("--steps", type=size, metavar="N", help="of each net (default: by the number of rows)")
    add_device_flags(parser)
    add_column_flags(parser)


def study(arguments: argparse.Namespace, style: Style) -> Study:
    """Read and encode the table, and tell the user what its columns were taken for."""
    tinygraph.config.device = arguments.device or tinygraph.config.device
    tinygraph.config.native = arguments.native or tinygraph.config.native
    path, choices = arguments.table, choices_from(arguments)
    if not table_form(path):
        raise Refusal(f"{path} is not a table: its name must end in .csv, .tsv, .xlsx or .parquet")
    table = read_table(path, Wanted(others=[*choices.ignore, *choices.categorical]))
    with reading(path):
        check_rows(table)
        if len(table) < _FEWEST_ROWS:
            raise ValueError(
                f"it has {len(table)} rows, and fewer than {_FEWEST_ROWS} teach nothing"
            )
        kinds = kinds_of(table, choices)
        encoding = encoding_for(table, kinds, choices.missing, style)
        values = encoding.values(table)
    tell(*table.notes, *with_hints(kinds.notes), encoding.summary(encoding.gaps(table, values)))
    return Study(table, encoding, values, [table.columns[n] for n in kinds.identifiers])
