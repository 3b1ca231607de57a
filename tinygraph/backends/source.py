"""Writing Python source and running it. Objects enter the text only under names made here."""

import itertools
import linecache
import re
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_numbers = itertools.count(1)


class Source:
    """The text of one function, and of what runs once before it."""

    def __init__(self, **namespace: Any) -> None:
        self.namespace = namespace
        self.setup: list[str] = []
        self.body: list[str] = []
        self._uses: Counter[str] = Counter(namespace.keys())
        self._bound: dict[int, str] = {}

    def name(self, hint: Any) -> str:
        """A new identifier that recalls `hint`, which may be any text."""
        stem = re.sub("^[^A-Za-z]+|[^A-Za-z0-9_]", "", str(hint))[:24] or "value"
        self._uses[stem] += 1
        return f"{stem}_{self._uses[stem]}"

    def bind(self, thing: Any, hint: Any) -> str:
        """The name under which the text can use `thing`."""
        if id(thing) not in self._bound:
            name = self._bound[id(thing)] = self.name(hint)
            self.namespace[name] = thing
        return self._bound[id(thing)]

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        """The lines that are added meanwhile are indented under `head`."""
        self.body.append(head)
        start = len(self.body)
        yield
        self.body[start:] = [f"    {line}" for line in self.body[start:] or ["pass"]]

    def finish(self, name: str, parameters: Sequence[str]) -> "Definition":
        """The function of this name, compiled."""
        head = f"def {name}({', '.join(parameters)}):"
        lines = [*self.setup, head, *(f"    {line}" for line in self.body)]
        return Definition(name, "\n".join(lines) + "\n", self.namespace)


class Definition:
    """Compiled source. While it lives, tracebacks show its lines."""

    def __init__(self, name: str, text: str, namespace: dict[str, Any]) -> None:
        self.name, self.text, self.namespace = name, text, namespace
        filename = f"<tinygraph {name} {next(_numbers)}>"
        self.code = compile(text, filename, "exec")
        linecache.cache[filename] = len(text), None, text.splitlines(True), filename
        weakref.finalize(self, linecache.cache.pop, filename, None)

    def function(self, scratch: Any = None) -> Callable[..., Any]:
        """Run the setup, which may make views of `scratch`, and give the function."""
        namespace = dict(self.namespace, scratch=scratch)
        exec(self.code, namespace)
        return namespace.pop(self.name)  # left there it would form a cycle, and hold the scratch
