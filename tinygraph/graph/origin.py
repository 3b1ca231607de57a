"""Where a node came from: the user's line, and the rule or the call that made it, if any.

A mistake in shapes shows only when a function runs, far from the line that caused it. So each node
remembers that line, and the error quotes it.
"""

import linecache
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple


class Call(NamedTuple):
    """How a function such as `relu` was called. graph/calls.py writes this note."""

    name: str
    # For each symbolic argument, the way down to it from the result: (1, 0) is inputs[1].inputs[0].
    # Unlike the argument itself, that stays true in a copy of the graph.
    paths: tuple[tuple[str, tuple[int, ...]], ...]
    settings: tuple[tuple[str, Any], ...]  # the other arguments, such as ("axis", 0)


class Origin(NamedTuple):
    """The line that a node belongs to, and what made it there."""

    file: str
    line: int
    rule: str | None = None  # "gradient", "tangent", or the name of a rewrite
    source: Any = None  # the variable that the rule was applied to
    call: Call | None = None  # if the node is the result of a composed function
    companions: tuple = ()  # nodes that count as used with it, as the results of one `ifelse` do
    site: Any = None  # the call of a function such as conv2d that it is part of: see sites.py
    reads: tuple[tuple[int, str], ...] = ()  # which of its inputs are arguments of that call

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f"{self.file}, line {self.line}: {text}".rstrip(": ")


_derivation: ContextVar[Origin | None] = ContextVar("derivation", default=None)


def derived_from(source: Any, rule: str) -> AbstractContextManager[None]:
    """Nodes made in this block belong to the line that made `source`."""
    written = source.origin
    return made_at(Origin(written.file, written.line, rule, source, site=written.site))


@contextmanager
def made_at(origin: Origin) -> Iterator[None]:
    """Nodes made in this block have this origin."""
    token = _derivation.set(origin)
    try:
        yield
    finally:
        _derivation.reset(token)


def current_origin() -> Origin:
    """The origin of a node that is made now: the innermost running line that is the user's."""
    if origin := _derivation.get():
        return origin
    frame = sys._getframe(1)
    while frame.f_back and _is_engine(frame.f_globals.get("__name__") or ""):
        frame = frame.f_back
    return Origin(frame.f_code.co_filename, frame.f_lineno)


@cache
def _is_engine(module: str) -> bool:
    """The models and the scripts build graphs as a user does, so their lines are worth quoting."""
    users = ("tinygraph.models", "tinygraph.scripts")
    return module.startswith("tinygraph.") and not module.startswith(users)
