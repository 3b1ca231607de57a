"""What impute and outliers share: they learn from the very table that they are asked about."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinygraph.data.files import reading
from tinygraph.data.formats import read_table, table_form
from tinygraph.data.kinds import kinds_of
from tinygraph.data.stray_rows import check_rows
from tinygraph.data.table import Column, Table
from tinygraph.models.tables import nets
from tinygraph.models.tables.encoding import Encoding, Style, encoding_for
from tinygraph.scripts.common.flags import (
    add_column_flags,
    add_device_flags,
    apply_device_flags,
    choices_from,
    seed,
    size,
    wanted_from,
    with_hints,
)
from tinygraph.scripts.common.output import tell
from tinygraph.scripts.refusal import Refusal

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
    apply_device_flags(arguments)
    path, choices = arguments.table, choices_from(arguments)
    if not table_form(path):
        raise Refusal(f"{path} is not a table: its name must end in .csv, .tsv, .xlsx or .parquet")
    most_columns = nets.MOST_COLUMNS + len(choices.ignore)
    table = read_table(path, wanted_from(arguments)._replace(most_columns=most_columns))
    with reading(path):
        check_rows(table)
        if len(table) < _FEWEST_ROWS:
            raise ValueError(
                f"it has {len(table)} rows, and fewer than {_FEWEST_ROWS} teach nothing"
            )
        kinds = kinds_of(table, choices)
        encoding = encoding_for(table, kinds, choices.missing, style)
        nets.check_width(encoding)
        values = encoding.values(table)
    tell(*table.notes, *with_hints(kinds.notes), encoding.summary(encoding.gaps(table, values)))
    return Study(table, encoding, values, [table.columns[n] for n in kinds.identifiers])
