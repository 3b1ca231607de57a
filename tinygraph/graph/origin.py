"""Where a node came from: the user's line, and the rule that made it from another node, if any."""

import linecache
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Origin(NamedTuple):
    file: str
    line: int
    rule: str | None = None  # "gradient", or the name of a rewrite
    source: Any = None  # the variable that the rule was applied to

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {linecache.getline(self.file, self.line).strip()}".rstrip(
            ": "
        )


_derivation: ContextVar[Origin | None] = ContextVar("derivation", default=None)


@contextmanager
def derived_from(source: Any, rule: str) -> Iterator[None]:
    """Nodes made in this block belong to the line that made `source`."""
    token = _derivation.set(Origin(source.origin.file, source.origin.line, rule, source))
    try:
        yield
    finally:
        _derivation.reset(token)


def current_origin() -> Origin:
    if origin := _derivation.get():
        return origin
    frame = sys._getframe(1)
    while frame.f_back and _is_engine(frame.f_globals.get("__name__") or ""):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)


def _is_engine(module: str) -> bool:
    return module.startswith("tinygraph.") and not module.startswith(
        ("tinygraph.models", "tinygraph.scripts")
    )
