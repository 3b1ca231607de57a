"""`tinygraph impute TABLE`: the table with its gaps filled, and how good such guesses are."""

import argparse
from pathlib import Path

import numpy as np

from tinygraph.data.files import unpacked
from tinygraph.data.formats import table_form
from tinygraph.data.table import Table, gap_words
from tinygraph.models.tables import imputer
from tinygraph.models.tables.encoding import Category, Encoding
from tinygraph.models.tables.series import Series, drawing, find_series, with_series
from tinygraph.scripts.common import studying
from tinygraph.scripts.common.flags import flag_type
from tinygraph.scripts.common.output import add_output_flags, check_out, tell
from tinygraph.scripts.patching import Fills
from tinygraph.scripts.patching.workbook import fixed_cells
from tinygraph.scripts.patching.writing import write_filled
from tinygraph.scripts.refusal import Refusal, one_line_endings

_MOST_DRAWS = 1000
_MOST_LISTED = 20  # columns in the report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser, "a .csv, .tsv, or a file of TABLE's form (default: standard output)")
    count = flag_type(
        int, lambda n: 1 <= n <= _MOST_DRAWS, f"a whole number from 1 to {_MOST_DRAWS}"
    )
    summary = "draw N plausible fillings in place of the best one, into FILE-1.csv and so on"
    parser.add_argument("--draws", type=count, metavar="N", help=summary)
    studying.add_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    with one_line_endings(arguments.command):
        outs = outputs(arguments)
        table, encoding, values, _ = studying.study(arguments, imputer.STYLE)
        model = imputer.train_imputer(encoding, values, arguments.seed, steps=arguments.steps)
        series = find_series(table, encoding, values, model.scores)
        gaps = encoding.gaps(table, values)
        gaps &= ~without_clue(table, encoding, gaps, series)
        if outs[0] and table_form(outs[0]) == "xlsx":
            gaps &= ~not_to_be_written(arguments.table, table, encoding, gaps)
        for number, out in enumerate(outs):
            if arguments.draws:
                drawn = model.draw(values, arguments.seed, number)
                filled = with_series(drawn, series, drawing(arguments.seed, number))
            else:
                filled = with_series(model.fill(values), series)
            fills = as_cells(encoding, values, filled, gaps, table.mark)
            guarded = write_filled(arguments.table, table, fills, out)
        scores = list(model.scores)
        for index in [index for index in series if gaps[:, index].any()]:
            scores[index] = series[index].score
            name, line = encoding.columns[index].name, series[index].line_name
            tell(
                f"column {name!r} is a series, and is filled from the neighbouring cells by {line}"
            )
        tell(*report(encoding, scores, gaps.sum(axis=0)))
        if guarded:
            tell(f"cells that would run as formulas, and now start with an apostrophe: {guarded:,}")
        files = f"{outs[0]} to {outs[-1]}" if len(outs) > 1 else outs[0] or "standard output"
        tell(f"filled {gaps.sum():,} cells, and wrote {files}")
    return 0


def without_clue(
    table: Table, encoding: Encoding, gaps: np.ndarray, series: dict[int, Series]
) -> np.ndarray:
    """The gaps of which neither their row nor a series says anything. A line tells of them."""
    clueless = gaps & gaps.all(axis=1, keepdims=True)
    # A row that has not even a date or a name may be no case at all, unless it has one cell.
    is_case = np.full(len(table), len(table.columns) == 1)
    marks = gap_words(encoding.missing)
    in_use = {coder.position for coder in encoding.columns}
    for position, column in enumerate(table.columns):
        if position not in in_use:
            is_case |= [text.casefold() not in marks for text in column.texts()]
    for index in series:
        clueless[:, index] &= np.isnan(series[index].guesses) | ~is_case

    rows = np.union1d(table.blank_rows(), table.row_numbers[clueless.any(axis=1)])
    if len(rows):
        tell(f"rows with no known cell in use stay empty: {len(rows):,}, from row {rows[0]}")
    return clueless


def not_to_be_written(path: Path, table: Table, encoding: Encoding, gaps: np.ndarray) -> np.ndarray:
    """The gaps of a workbook that are formulas or merged cells. A line tells of them."""
    fixed = fixed_cells(unpacked(path), table)
    kept = np.zeros_like(gaps)
    for row, index in np.argwhere(gaps):
        kept[row, index] = (table.row_numbers[row], encoding.columns[index].position + 1) in fixed
    if kept.any():
        row, index = np.argwhere(kept)[0]
        first = table.cell(row, encoding.sources(table)[index])
        tell(
            f"gaps that are formulas or merged cells stay as they are: {kept.sum():,}, from {first}"
        )
    return kept


def outputs(arguments: argparse.Namespace) -> list[Path | None]:
    """A file for each filling, or None for standard output."""
    out, draws = arguments.out, arguments.draws or 1
    if not out:
        if draws > 1:
            raise Refusal("--draws writes a file for each draw, so it needs --out")
        return [None]
    form, own = table_form(arguments.table), []
    if form == "parquet":
        own = [".parquet"]
    elif form == "xlsx":  # a workbook keeps its macros, and a spreadsheet goes by its name
        own = [".xlsm" if ".xlsm" in arguments.table.name.lower() else ".xlsx"]
    outs = [out.with_stem(f"{out.stem}-{n + 1}") for n in range(draws)] if draws > 1 else [out]
    for path in outs:
        check_out(path, [".csv", ".tsv", *own], [arguments.table], arguments.overwrite)
    return list(outs)


def as_cells(
    encoding: Encoding, values: np.ndarray, filled: np.ndarray, gaps: np.ndarray, mark: str
) -> Fills:
    """The text for each gap. A number gets no more decimals than the others in its column."""
    fills: Fills = {}
    for index, coder in enumerate(encoding.columns):
        rows = np.flatnonzero(gaps[:, index]).tolist()
        if not rows:
            continue
        if isinstance(coder, Category):
            texts = [coder.categories[int(value)] for value in filled[rows, index]]
        else:
            places = decimals(values[:, index])
            texts = [written(value, places).replace(".", mark) for value in filled[rows, index]]
        fills[coder.position] = dict(zip(rows, texts))
    return fills


def decimals(column: np.ndarray) -> int | None:
    """How many places the column's numbers need, or None if it is more than 6."""
    known = column[abs(column) < 1e15]
    for places in range(7):
        # As float32, because a Parquet file's 0.1 may be one.
        if (known.round(places).astype("float32") == known.astype("float32")).all():
            return places
    return None


def written(value: float, places: int | None) -> str:
    """With that many decimals, or else with 7 significant digits."""
    return f"{value:z.7g}" if places is None else f"{value:z.{places}f}"


def report(encoding: Encoding, scores: list[imputer.Score], gaps: np.ndarray) -> list[str]:
    """The errors on cells whose values are known, in all and for each column that has gaps."""
    lines = [
        f"error on {sum(score.cells for score in scores):,} known cells, hidden for the purpose:"
    ]
    for kind, is_category in [("numbers", False), ("categories", True)]:
        of_this_kind = np.flatnonzero(encoding.is_category == is_category).tolist()
        chosen = [n for n in of_this_kind if scores[n].cells]
        if not chosen:
            continue
        power = 1 if is_category else 2  # a mean, or a root mean square
        cells = [scores[n].cells for n in chosen]
        pairs = np.array([(scores[n].error, scores[n].baseline) for n in chosen])
        error, baseline = np.average(pairs**power, axis=0, weights=cells) ** (1 / power)
        lines.append(f"  all {kind:<22}{compared(error, baseline, is_category)}")
        for n in [n for n in chosen if gaps[n]][:_MOST_LISTED]:
            errors = compared(scores[n].error, scores[n].baseline, is_category)
            lines.append(f"    {encoding.columns[n].name:<23.23} {errors}; gaps: {gaps[n]:,}")
    return lines


def compared(error: float, baseline: float, is_category: bool) -> str:
    """A number's error is a root mean square."""
    if is_category:
        return f"{error:.1%} wrong, against {baseline:.1%} for the commonest"
    return f"{error:.2f} standard deviations, against {baseline:.2f} for the mean"
