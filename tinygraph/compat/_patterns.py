"""Regular expressions as they were until Python 3.7, which changed what an empty match does."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tinygraph.compat._strings import classic_text


def can_match_nothing(pattern: Any, flags: int = 0) -> bool:
    """Whether a match of this pattern can be empty."""
    return vars(re)["_parser"].parse(pattern, flags).getwidth()[0] == 0


class Pattern:
    """A compiled pattern that can match nothing."""

    def __init__(self, compiled: re.Pattern) -> None:
        self.compiled = compiled

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "compiled"), name)

    def finditer(self, string: Any, pos: int = 0) -> Iterator[re.Match]:
        """After an empty match, the search went on one character later."""
        while pos <= len(string) and (found := self.compiled.search(string, pos)):
            yield found
            pos = found.end() + (not found[0])

    def findall(self, string: Any, pos: int = 0) -> list[Any]:
        """Each match, its one group, or its groups."""
        rows = [found.groups("") or (found[0],) for found in self.finditer(string, pos)]
        return [row[0] if len(row) == 1 else row for row in rows]

    def split(self, string: Any, maxsplit: int = 0) -> list[Any]:
        """An empty match did not split."""
        string, pieces, position = classic_text(string), [], 0
        matches = (found for found in self.finditer(string) if found[0])
        for found in islice(matches, maxsplit or None):
            pieces += [string[position : found.start()], *found.groups()]
            position = found.end()
        return [*pieces, string[position:]]

    def subn(self, repl: Any, string: Any, count: int = 0) -> tuple[Any, int]:
        """An empty match right after another match was not replaced."""
        result, position, done = string[:0], 0, 0
        for found in self.finditer(string):
            if count and done == count:
                break
            if done and found.end() == position:
                continue
            result += string[position : found.start()]
            result += repl(found) if callable(repl) else found.expand(repl)
            position, done = found.end(), done + 1
        return result + string[position:], done

    def sub(self, repl: Any, string: Any, count: int = 0) -> Any:
        """The text of `subn`."""
        return self.subn(repl, string, count)[0]
