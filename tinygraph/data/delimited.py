"""Split a CSV or TSV file into its cells."""

import csv
import io
from collections import Counter
from collections.abc import Iterator

from tinygraph.data.headers import Line, Wanted, first_rows
from tinygraph.data.sheet import parse_sheet
from tinygraph.data.table import Table


def parse_csv(content: bytes, wanted: Wanted) -> Table:
    """The table in a file's bytes."""
    delimiter = delimiter_of(content)
    usual_mark = "," if delimiter == ";" else "."
    return parse_sheet(lambda: _lines(content, delimiter), usual_mark, wanted)


def delimiter_of(content: bytes) -> str:
    """The one that splits most of the first rows alike. A tie goes to the earlier one."""

    def agreement(delimiter: str) -> int:
        sample = first_rows(_lines(content, delimiter, strict=False))
        widths = Counter(len(cells) for _, cells in sample if len(cells) > 1)
        return max(widths.values(), default=0)

    return max("\t;|,", key=agreement)


def _lines(content: bytes, delimiter: str, strict: bool = True) -> Iterator[Line]:
    text, row = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline=""), 0
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row, cells in enumerate(reader, 1):
            cells = list(map(str.strip, cells))
            if any(cells):
                yield row, cells
    except UnicodeDecodeError as error:
        raise ValueError('it is not UTF-8 text; save it as "CSV UTF-8"') from error
    except csv.Error as error:
        if strict:
            message = f"row {row + 1} has a stray quote or an overlong cell: {error}"
            raise ValueError(message) from error
