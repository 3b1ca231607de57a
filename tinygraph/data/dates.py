"""Read a column of dates, in order to know how far apart its rows lie in time."""

import contextlib
import re
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np

from tinygraph.data.table import MISSING, Column, as_cell

_DAYS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%d %b %Y", "%d %b %y"]
_DAYS += ["%b %d %Y", "%d %B %Y", "%B %d %Y"]
_MONTHS = ["%Y %m", "%m %Y", "%b %Y", "%B %Y", "%b %y", "%Y"]
_FORMATS = [day + time for day in _DAYS for time in ("", " %H %M", " %H %M %S")] + _MONTHS
_LIKE_A_DATE = re.compile(r"(1[6-9]|2[01])\d\d(\d{4})?|.*\w[-/ ].*\d.*|\d+\.\d+\.\d.*")


def readings_as_dates(column: Column) -> list[np.ndarray]:
    """Each row's time in seconds, or NaN, for each format that fits the whole column.

    There may be two, as for 01/02/2024. The caller can tell which makes sense of the other columns.
    """
    first_cells = map(as_cell, column.cells[:20].tolist())
    if not any(map(_LIKE_A_DATE.fullmatch, first_cells)):
        return []
    texts = column.categories(MISSING)
    distinct = set(texts) - {""}
    readings = []
    for parse in [datetime.fromisoformat, *map(_parser, _FORMATS)]:
        with contextlib.suppress(ValueError):
            seconds = {text: parse(text).replace(tzinfo=UTC).timestamp() for text in distinct}
            readings.append(np.array([seconds.get(text, np.nan) for text in texts]))
            if parse == datetime.fromisoformat:  # which has one meaning
                break
    return readings


def _parser(form: str) -> Callable[[str], datetime]:
    return lambda text: datetime.strptime(re.sub(r"[-/.,: ]+", " ", text), form)
