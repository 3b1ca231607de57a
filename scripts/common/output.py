"""Write a command's result to --out or to standard output, so that text stays text."""

import argparse
import codecs
import csv
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from tinygraph.data.files import replacing
from tinygraph.scripts.refusal import Refusal


def add_output_flags(parser: argparse.ArgumentParser, summary: str) -> None:
    """--out, with this help, and --overwrite."""
    parser.add_argument(
        "--out", type=lambda text: Path(text).expanduser(), metavar="FILE", help=summary
    )
    parser.add_argument("--overwrite", action="store_true", help="replace --out if it exists")


def check_out(out: Path, suffixes: Sequence[str], inputs: list[Path], overwrite: bool) -> None:
    """Refuse, before the work is done, a file that cannot be written or that would be lost."""
    if out.suffix.lower() not in suffixes or out.is_dir() or not out.parent.is_dir():
        forms = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
        raise Refusal(f"--out {out} must be a {forms} file in a folder that exists")
    if out.exists() and any(out.samefile(path) for path in inputs):
        raise Refusal(f"--out {out} is one of the inputs; choose another file")
    if out.exists() and not overwrite:
        raise Refusal(f"{out} exists; choose another --out, or pass --overwrite")


@contextmanager
def opened(out: Path | None) -> Iterator[IO[bytes]]:
    """The file, which appears once it is whole, or else standard output."""
    if out:
        with replacing(out) as file:
            yield file
    else:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


def tell(*lines: str) -> None:
    """On standard error, since standard output may be the table."""
    for line in lines:
        print(line, file=sys.stderr, flush=True)


class Verbatim(str):
    """A cell that is written as it is, because it is a number or is guarded already."""


def write_table(out: Path | None, header: Sequence[str], rows: np.ndarray) -> None:
    """A line for each of the `rows`, whose cells are numbers or text."""
    cells = rows.flat if rows.dtype.kind in "UO" else ()
    texts = "".join([*header, *(cell for cell in cells if isinstance(cell, str))])
    # Some spreadsheets split at semicolons, and would start a new cell within a bare name.
    quoting: Any = csv.QUOTE_ALL if re.search(r"[,;\t\r]", texts) else csv.QUOTE_MINIMAL
    delimiter = "\t" if out and out.suffix.lower() == ".tsv" else ","
    with opened(out) as file:
        stream = codecs.getwriter("utf-8")(file, "backslashreplace")
        writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n", quoting=quoting)
        writer.writerow(map(as_text, header))
        writer.writerows(map(_written, row) for row in rows.reshape(len(rows), len(header)))


def _written(cell: Any) -> str:
    is_text = isinstance(cell, str) and not isinstance(cell, Verbatim)
    return as_text(cell) if is_text else str(cell)


def as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from taking a name for a formula, a number or a date."""
    return f"'{name}" if re.match(r"\s|[-=+@]|[\d.][-+\d\s.,:/%eE]*$", name) else name


def copied(cell: str) -> str:
    """A cell of the user's table, for `write_table`. Plain numbers and dates stay as they are."""
    number, date = r"-?(0|[1-9]\d*)([.,]\d+)?([eE][-+]?\d+)?", r"\d{4}-\d\d-\d\d([ T][\d:.]+)?"
    return Verbatim(cell) if re.fullmatch(f"{number}|{date}", cell) else cell
