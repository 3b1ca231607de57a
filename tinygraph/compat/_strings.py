"""Python 2 had one kind of string for both text and bytes.

What translated code reads from a binary file, or encodes, is a `ByteString`. It is real bytes, for
whatever decodes it, and it also equals, joins and searches as text does.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any


def classic_bytes(x: Any) -> Any:
    """The bytes that a Python 2 string would have held."""
    return x.encode("utf-8", "surrogateescape") if isinstance(x, str) else x


def classic_text(x: Any) -> Any:
    """Bytes as text, from which `classic_bytes` gives them back."""
    return x.decode("utf-8", "surrogateescape") if isinstance(x, bytes) else x


def classic_string(x: Any) -> Any:
    """Bytes, or a list of them, as Python 2 strings."""
    if type(x) is list:
        return list(map(classic_string, x))
    return ByteString(x) if type(x) is bytes else x


def classic_join(separator: Any, parts: Any) -> Any:
    """`separator.join(parts)`, where any of them may be bytes."""
    if not isinstance(separator, str | bytes):
        return separator.join(parts)
    parts = list(parts)
    if not any(isinstance(part, bytes) for part in [separator, *parts]):
        return separator.join(parts)
    return ByteString(bytes.join(classic_bytes(separator), map(classic_bytes, parts)))


def _argument(x: Any) -> Any:
    return tuple(map(classic_bytes, x)) if isinstance(x, tuple) else classic_bytes(x)


def _taking_text(name: str) -> Callable[..., Any]:
    def method(self: bytes, *arguments: Any, **named: Any) -> Any:
        return classic_string(getattr(bytes, name)(self, *map(_argument, arguments), **named))

    return method


def _splitting(name: str) -> Callable[..., Any]:
    def method(self: bytes, *arguments: Any, **named: Any) -> Any:
        pieces = getattr(bytes, name)(self, *map(_argument, arguments), **named)
        # Words and lines are plain text, which is what any library that takes them expects.
        is_binary = bool(arguments) and isinstance(arguments[0], bytes)
        return type(pieces)(map(classic_string if is_binary else classic_text, pieces))

    return method


def _comparing(compare: Callable[[Any, Any], bool]) -> Callable[[bytes, Any], Any]:
    def method(self: bytes, other: Any) -> Any:
        if not isinstance(other, str | bytes):
            return NotImplemented
        return compare(bytes(self), bytes(classic_bytes(other)))

    return method


class ByteString(bytes):
    """Bytes that behave as a Python 2 string did."""

    __eq__, __ne__ = map(_comparing, [operator.eq, operator.ne])
    __lt__, __le__ = map(_comparing, [operator.lt, operator.le])
    __gt__, __ge__ = map(_comparing, [operator.gt, operator.ge])
    __add__, __mul__, __contains__ = map(_taking_text, ["__add__", "__mul__", "__contains__"])
    count, find, index = map(_taking_text, ["count", "find", "index"])
    rfind, rindex = map(_taking_text, ["rfind", "rindex"])
    startswith, endswith, replace = map(_taking_text, ["startswith", "endswith", "replace"])
    strip, lstrip, rstrip = map(_taking_text, ["strip", "lstrip", "rstrip"])
    lower, upper, title, capitalize = map(_taking_text, ["lower", "upper", "title", "capitalize"])
    ljust, rjust, center, zfill = map(_taking_text, ["ljust", "rjust", "center", "zfill"])
    split, rsplit, splitlines = map(_splitting, ["split", "rsplit", "splitlines"])
    partition, rpartition = map(_splitting, ["partition", "rpartition"])
    join = classic_join

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return classic_text(self)

    def __repr__(self) -> str:
        return bytes.__repr__(self).removeprefix("b")

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)

    def __mod__(self, values: Any) -> Any:
        return str(self) % values

    def __radd__(self, other: Any) -> Any:
        return ByteString(b"".join([classic_bytes(other), self]))

    def __getitem__(self, key: Any) -> Any:
        part = bytes.__getitem__(self, key)
        return ByteString(part if isinstance(key, slice) else [part])

    def __iter__(self) -> Iterator[Any]:
        return map(_CHARACTERS.__getitem__, bytes.__iter__(self))

    def translate(self, table: Any, /, delete: Any = b"") -> Any:
        return ByteString(bytes.translate(self, classic_bytes(table), classic_bytes(delete)))

    def encode(self, *codec: str) -> bytes:
        """As in Python 2, it is first read as text."""
        return str(self).encode(*codec)

    def format(self, *values: Any, **named: Any) -> str:
        """As `str.format`."""
        return str(self).format(*values, **named)


# ASCII is plain text. Any other byte stays one, so that `ord` and `write` get it unchanged.
_CHARACTERS = [chr(code) if code < 128 else ByteString([code]) for code in range(256)]


def character(code: int) -> Any:
    """`chr`: the string of one byte."""
    return _CHARACTERS[code] if 0 <= code < 256 else chr(code)
