"""How Python 2 turned values into text: floats with 12 digits, and `print x,`."""

import atexit
import builtins
import contextlib
import sys
from typing import Any

from tinygraph.compat._strings import classic_text
from tinygraph.compat.numpy1 import classic_numbers, each_formatted


class Whole(float):
    """What rounding gave: a float, which NumPy took as an index or a size."""

    __index__ = float.__int__


class _Short(float):
    """A float that shows 12 digits, unless its `repr` or a precision is asked for."""

    def __str__(self) -> str:
        return format(self, "")

    def __format__(self, specification: str) -> str:
        is_plain = "." not in specification and specification[-1:] not in tuple("eEfFgGn%")
        return format(float(self), specification + ".12" * is_plain)

    __repr__ = float.__repr__


def shown(x: Any) -> Any:
    """A value whose `str` is the one that x had."""
    is_a_float = isinstance(x, float) and (type(x) is float or isinstance(x, Whole))
    return _Short(x) if is_a_float else classic_text(x)


def classic_str(x: Any = "") -> str:
    """`str`, which gives 12 digits of a float."""
    return str(shown(x))


def classic_values(values: Any) -> Any:
    """The right side of `"%s" % values`."""
    return classic_numbers(each_formatted(shown, values))


_open_lines: dict[int, "_OpenLine"] = {}  # by the id of their streams


class _OpenLine:
    """After `print x,` a space is owed to the next `print`, unless something is written before."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.own_write = getattr(stream, "__dict__", {}).get("write")
        _open_lines[id(stream)] = self
        with contextlib.suppress(AttributeError):
            stream.write = self.write

    def write(self, text: str) -> Any:
        self.close()
        return self.stream.write(text)

    def close(self) -> None:
        if _open_lines.pop(id(self.stream), None):
            with contextlib.suppress(AttributeError):
                del self.stream.write
            if self.own_write:
                self.stream.write = self.own_write


@atexit.register
def _end_the_line() -> None:
    if id(sys.stdout) in _open_lines:
        builtins.print()


def print(*values: Any, softspace: bool = False, **options: Any) -> None:
    """A float shows 12 digits. `softspace` stands for the comma that ends `print x,`."""
    stream = sys.stdout if options.get("file") is None else options["file"]
    texts = [classic_str(x) for x in values]
    if "sep" in options or "end" in options:  # as earlier releases of `port` wrote it
        return builtins.print(*texts, **options)
    owes_a_space = id(stream) in _open_lines
    if owes_a_space:
        _open_lines[id(stream)].close()
    line = ""
    for value, text in zip(values, texts):
        line += " " * owes_a_space + text
        ends_in_a_break = isinstance(value, str | bytes) and text.endswith(tuple("\t\n\r\v\f"))
        owes_a_space = not ends_in_a_break
    builtins.print(line, end="" if softspace else "\n", **options)
    if softspace and owes_a_space:
        _OpenLine(stream)


def classic_print(*values: Any, **options: Any) -> None:
    """The function of `from __future__ import print_function`, for which a float shows 12 digits."""
    builtins.print(*map(classic_str, values), **options)
