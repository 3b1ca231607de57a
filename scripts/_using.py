"""What predict, encode and reconstruct share: read a model and some rows, and write one result for each row."""

import argparse
import codecs
import csv
import os
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

import tinygraph
from tinygraph.data._files import replacing
from tinygraph.data._formats import read_file
from tinygraph.data._tables import Rows
from tinygraph.data.saved import SavedModel, load_model
from tinygraph.scripts.datasets import locate
from tinygraph.scripts.refusal import Refusal, one_line_endings

Compute = Callable[
    [SavedModel, np.ndarray], tuple[Sequence[str], np.ndarray]
]  # gives a header and the results


def add_arguments(parser: argparse.ArgumentParser, depth: bool = True) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model.npz, or the run's folder")
    add(
        "data",
        metavar="DATA",
        help="a .csv, .tsv, .npy or .npz file; of MNIST's forms, the test rows are used",
    )
    add(
        "--label-column",
        metavar="NAME",
        help="a column to leave out, if the model knows no column names",
    )
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help="a .csv, .tsv or .npy file (default: CSV on standard output)",
    )
    add("--overwrite", action="store_true", help="replace --out if it exists")
    add("--device", help="cpu or cuda (default: tinygraph.config.device)")
    if depth:
        add(
            "--depth",
            type=int,
            metavar="N",
            help="use only the first N hidden layers (default: all)",
        )


def use_model(arguments: argparse.Namespace, compute: Compute) -> int:
    with one_line_endings(arguments.command):
        tinygraph.config.device = arguments.device or tinygraph.config.device
        data, out = locate(arguments.data), arguments.out and arguments.out.expanduser()
        if out:
            check_out(out, [data, Path(arguments.model).expanduser()], arguments.overwrite)
        model = load_model(arguments.model)
        contents = read_file(data, None if model.columns else arguments.label_column, model.columns)
        header, results = compute(
            model, contents.x if isinstance(contents, Rows) else contents[-1][0]
        )
        if out:
            with replacing(out) as file:
                if out.suffix.lower() == ".npy":
                    np.save(file, results)
                else:
                    write_table(
                        file, header, results, "\t" if out.suffix.lower() == ".tsv" else ","
                    )
        else:
            try:
                write_table(sys.stdout.buffer, header, results, ",")
            except (
                BrokenPipeError
            ):  # `| head` has what it wanted. Python would report the pipe again as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def check_out(out: Path, inputs: list[Path], overwrite: bool) -> None:
    if (
        out.suffix.lower() not in (".csv", ".tsv", ".npy")
        or out.is_dir()
        or not out.parent.is_dir()
    ):
        raise Refusal(f"--out {out} must be a .csv, .tsv or .npy file in a folder that exists")
    if out.exists() and any(out.samefile(path) for path in inputs):
        raise Refusal(f"--out {out} is one of the inputs; choose another file")
    if out.exists() and not overwrite:
        raise Refusal(f"{out} exists; choose another --out, or pass --overwrite")


def write_table(
    file: IO[bytes], header: Sequence[str], results: np.ndarray, delimiter: str
) -> None:
    text = results.dtype.kind == "U"
    # Some spreadsheets split at semicolons, and would start a new cell in the middle of a bare name.
    bare = not re.search(r"[,;\t\r]", "".join([*header, *(results.flat if text else ())]))
    quoting: Any = csv.QUOTE_MINIMAL if bare else csv.QUOTE_ALL
    writer = csv.writer(
        codecs.getwriter("utf-8")(file), delimiter=delimiter, lineterminator="\n", quoting=quoting
    )
    writer.writerow(map(as_text, header))
    writer.writerows(
        map(as_text if text else str, row) for row in results.reshape(len(results), len(header))
    )
    file.flush()


def as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from taking a name for a formula, a number or a date."""
    return f"'{name}" if re.match(r"\s|[-=+@]|[\d.][-+\d\s.,:/%eE]*$", name) else name
