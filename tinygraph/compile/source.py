"""Writing Python source and running it. Objects enter the text only under names that are made here."""

import itertools
import linecache
import re
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

_numbers = itertools.count(1)


class Source:
    def __init__(self, **namespace: Any) -> None:
        self.namespace = namespace
        self.setup: list[str] = []  # runs once
        self.body: list[str] = []  # runs at each call
        self._uses: Counter[str] = Counter(namespace.keys())
        self._bound: dict[int, str] = {}

    def name(self, hint: Any) -> str:
        """A new identifier that recalls `hint`, which may be any text."""
        stem = re.sub("^[^A-Za-z]+|[^A-Za-z0-9_]", "", str(hint))[:24] or "value"
        self._uses[stem] += 1
        return f"{stem}_{self._uses[stem]}"

    def bind(self, thing: Any, hint: Any) -> str:
        if id(thing) not in self._bound:
            self._bound[id(thing)] = name = self.name(hint)
            self.namespace[name] = thing
        return self._bound[id(thing)]

    def define(self, name: str, parameters: Sequence[str]) -> Callable[..., Any]:
        """The function, with its text as `.source` and in tracebacks."""
        lines = [
            *self.setup,
            f"def {name}({', '.join(parameters)}):",
            *(f"    {line}" for line in self.body),
        ]
        text, filename = "\n".join(lines) + "\n", f"<tinygraph {name} {next(_numbers)}>"
        exec(compile(text, filename, "exec"), self.namespace)
        function = self.namespace.pop(
            name
        )  # left there it would form a cycle, and hold its buffers too long
        function.source = text
        linecache.cache[filename] = len(text), None, text.splitlines(True), filename
        weakref.finalize(function, linecache.cache.pop, filename, None)
        return function
