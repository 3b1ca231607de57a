"""`tinygraph outliers TABLE`: the rows from the oddest down, and the columns that make each so."""

import argparse
import sys

import numpy as np

from tinygraph.data.table import as_cell
from tinygraph.models.tables import outliers
from tinygraph.scripts.common import studying
from tinygraph.scripts.common.flags import size
from tinygraph.scripts.common.output import add_output_flags, check_out, copied, tell, write_table
from tinygraph.scripts.refusal import one_line_endings

_A_SCREENFUL = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser, "a .csv or .tsv file (default: CSV on standard output)")
    summary = f"only the N oddest rows (default: all, or {_A_SCREENFUL} on a terminal)"
    parser.add_argument("--top", type=size, metavar="N", help=summary)
    studying.add_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    with one_line_endings(arguments.command):
        out = arguments.out
        if out:
            check_out(out, [".csv", ".tsv"], [arguments.table], arguments.overwrite)
        table, encoding, values, identifiers = studying.study(arguments, outliers.STYLE)
        detector = outliers.train_detector(encoding, values, arguments.seed, steps=arguments.steps)
        unseen = encoding.is_unseen(table)
        scores = detector.distances(values, unseen)
        top = arguments.top or (_A_SCREENFUL if not out and sys.stdout.isatty() else len(table))
        ranked = np.argsort(-scores, kind="stable")[:top]

        names, sources = [column.texts() for column in identifiers], encoding.sources(table)
        odd_columns = detector.odd_columns(values[ranked], unseen[ranked])
        lines = []
        for rank, (row, odd) in enumerate(zip(ranked, odd_columns), 1):
            cells = [f"{sources[n].name} = {as_cell(sources[n].cells[row])}" for n in odd]
            known_as = [copied(texts[row]) for texts in names]
            score = round(float(scores[row]), 2)
            lines.append([rank, table.row_numbers[row], *known_as, score, " | ".join(cells)])
        header = ["rank", "row", *(column.name or "name" for column in identifiers), "score"]
        write_table(out, [*header, "odd columns"], np.array(lines, object))
        median, high = np.quantile(scores, [0.5, 0.99])
        tell(f"of {len(table):,} rows, half score under {median:.1f}, and 99% under {high:.1f}")
    return 0
