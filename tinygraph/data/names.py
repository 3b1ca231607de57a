"""Recognise a column's or a category's name, however it was typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence


def key(name: str) -> str:
    """What is left of a name without its letter case, spacing and stray marks.

    NumPy starts a header with #, and we start a name with ' to keep it text in a spreadsheet.
    """
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\0]+|(?<=\w)-(?=\w)", " ", folded).strip(" .'#")


def positions(header: Sequence[str], names: Iterable[str]) -> list[int]:
    """Where each name is. Case and spacing count only if nothing else tells two columns apart."""
    places: dict[str, list[int]] = {}
    for position, name in enumerate(header):
        places.setdefault(key(str(name)), []).append(position)
    found = []
    for name in names:
        alike = places.get(key(name), [])
        matches = [position for position in alike if header[position] == name] or alike
        if len(matches) != 1:
            count = len(matches) or "no"
            raise ValueError(f"there are {count} columns named {name!r} among {listing(header)}")
        found += matches
    if len(set(found)) < len(found):
        [(twice, _)] = Counter(found).most_common(1)
        raise ValueError(f"column {header[twice]!r} would be used twice")
    return found


def listing(names: Sequence[str], most: int = 12) -> str:
    """The first few names, for a message."""
    shown = ", ".join(f"{name!r:.40}" for name in names[:most])
    return shown if len(names) <= most else f"{shown}, ..."
