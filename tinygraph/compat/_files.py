"""Python 2's files and pipes, which made no difference between text and bytes."""

import builtins
import contextlib
import io
import re
import subprocess
from typing import Any

from tinygraph.compat._strings import classic_bytes, classic_string, classic_text


class file:
    """Python 2 had one kind of string, so this file writes both text and bytes.

    Its lines are text. `read` goes by the mode, because libraries call it too.
    """

    def __init__(self, name: Any, mode: str = "r", buffering: int = -1) -> None:
        kind = ("".join(letter for letter in mode if letter in "rwa+") or "r") + "b"
        size = 0 if buffering in (0, 1) else -1
        self.buffer: Any = name if isinstance(name, io.IOBase) else builtins.open(name, kind, size)
        self.mode = mode
        if "U" in mode:  # any kind of line end reads as a newline
            content = self.buffer.read()
            if b"\r" in content or not self.buffer.seekable():
                self.buffer.close()
                self.buffer, self.name = io.BytesIO(re.sub(rb"\r\n?", b"\n", content)), name
            self.buffer.seek(0)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "buffer"), name)

    def read(self, size: int = -1) -> Any:
        """Up to `size` bytes: as they are in a binary mode, and otherwise as text."""
        return self.buffer.read(size) if "b" in self.mode else classic_text(self.buffer.read(size))

    def readline(self, size: int = -1) -> str:
        """The next line, as text."""
        return classic_text(self.buffer.readline(size))

    def readlines(self) -> list[str]:
        """The remaining lines, as text."""
        return list(self)

    def write(self, data: Any) -> int:
        """Write text or bytes."""
        return self.buffer.write(classic_bytes(data))

    def writelines(self, lines: Any) -> None:
        """Write each of `lines`, adding nothing between them."""
        self.buffer.writelines(map(classic_bytes, lines))

    def __next__(self) -> str:
        return classic_text(next(self.buffer))

    def __iter__(self) -> "file":
        return self

    __enter__ = __iter__

    def __exit__(self, *error: Any) -> None:
        self.buffer.close()


class Popen(subprocess.Popen):
    """A process whose pipes take text or bytes, and give strings of Python 2."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name, mode in ("stdin", "w"), ("stdout", "r"), ("stderr", "r"):
            if getattr(self, name) and not vars(self)["text_mode"]:
                setattr(self, name, _Pipe(getattr(self, name), mode + "b"))

    def communicate(self, input: Any = None, timeout: float | None = None) -> Any:
        data = input if vars(self)["text_mode"] else classic_bytes(input)
        return tuple(map(classic_string, super().communicate(data, timeout)))


class _Pipe(file):
    """Python 2 did not buffer what it wrote to a process."""

    def write(self, data: Any) -> int:
        count = super().write(data)
        with contextlib.suppress(BrokenPipeError):  # closing it raises that again
            self.buffer.flush()
        return count
