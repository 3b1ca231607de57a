"""Jupyter notebooks: their cells of code, and the magics in them.

A line such as `%matplotlib inline` is not Python. It is replaced by a line that is, and that ends in
a numbered comment. `run` executes that line, and `port` uses the comment to put the magic back.
"""

import io
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_MARK = "#<magic {}>"
_TIMING = ("time", "timeit", "prun", "memit", "capture")  # the statement is simply run, once
_OPTIONS = r"(?:-[nrpsl] ?\w+\s+|-[a-zA-Z]\s+)*"
_MAGIC = re.compile(r"(?P<indent>\s*)(?P<target>[\w, ]+=\s*)?(?:%(?P<name>\w+)|!)\s*(?P<rest>.*)")
_HELP = re.compile(r"(?P<indent>\s*)(\?\??[\w.*]+|[\w.*]+\?\??)\s*")


@dataclass
class Cell:
    """One cell of code. `python` has as many lines as `source`."""

    number: int  # from 1, counting only the cells of code
    stored: dict[str, Any]  # as it is in the file
    python: str = ""
    _replaced: list[tuple[str, bool]] = field(default_factory=list)  # text, and if it is a prefix

    def __post_init__(self) -> None:
        first, _, body = self.source.lstrip().partition("\n")
        name, _, options = first.removeprefix("%%").partition(" ")
        if first.startswith("%%") and name not in _TIMING:
            call = f"get_ipython().run_cell_magic({name!r}, {options!r}, {body!r})"
            self.python = self._marked(call, self.source, is_prefix=False)
            return
        if re.fullmatch(r"(ls|pwd|cd)( [^=(].*)?", self.source.strip()):  # these need no %
            call = self._call(_MAGIC.fullmatch("%" + self.source.strip()))
            self.python = self._marked(call, self.source, is_prefix=False)
            return
        lines: list[str] = []
        for line in self.source.split("\n"):
            lines.append(self._as_python(line, lines))
        self.python = "\n".join(lines)

    @property
    def _key(self) -> str:
        return "input" if "input" in self.stored else "source"  # format 3 said "input"

    @property
    def source(self) -> str:
        """The text as it was typed."""
        return "".join(self.stored[self._key]).replace("\r\n", "\n")

    @property
    def is_meant_to_fail(self) -> bool:
        """Whether it was saved with an error, as the cells are that teach what goes wrong."""
        kinds = {output.get("output_type") for output in self.stored.get("outputs") or ()}
        tags = (self.stored.get("metadata") or {}).get("tags") or ()
        return bool(kinds & {"error", "pyerr"}) or "raises-exception" in tags

    def _as_python(self, line: str, before: list[str]) -> str:
        magic, asks_for_help = _MAGIC.fullmatch(line), _HELP.fullmatch(line)
        is_timed_cell = line.lstrip().startswith("%%") and not "".join(before).strip()
        if is_timed_cell:
            return self._marked("", line, is_prefix=False)
        if not (magic or asks_for_help) or not _ends_a_statement(before):
            return line
        if asks_for_help:
            return self._marked(asks_for_help["indent"] + "pass", line, is_prefix=False)
        assert magic
        if magic["name"] not in _TIMING:
            return self._marked(self._call(magic), line, is_prefix=False)
        statement = re.sub("^" + _OPTIONS, "", magic["rest"])
        prefix = line[: len(line) - len(statement)]
        if magic["target"] or not _ends_a_statement([statement]):
            return self._marked(magic["indent"] + (magic["target"] or "") + statement, line, False)
        return self._marked(magic["indent"] + statement, prefix, is_prefix=True)

    def _call(self, magic: Any) -> str:
        name = magic["name"] or ("sx" if magic["target"] else "system")
        call = f"get_ipython().run_line_magic({name!r}, {magic['rest']!r})"
        return magic["indent"] + (magic["target"] or "") + call

    def _marked(self, python: str, original: str, is_prefix: bool) -> str:
        self._replaced.append((original, is_prefix))
        return f"{python}  {_MARK.format(len(self._replaced) - 1)}"

    def with_magics(self, python: str) -> str:
        """An edited `self.python`, with the magics as they were typed."""

        def restored(found: re.Match[str]) -> str:
            original, is_prefix = self._replaced[int(found[2])]
            return original + found[1].strip() if is_prefix else original

        return re.sub("(?m)^(.*)" + _MARK.format(r"(\d+)") + "$", restored, python)

    def store(self, source: str) -> None:
        """Put new text into the notebook."""
        is_listed = isinstance(self.stored[self._key], list)
        self.stored[self._key] = re.findall(".*\n|.+", source) if is_listed else source


def _ends_a_statement(lines: list[str]) -> bool:
    """Whether no bracket or string is open after these lines, so that a magic can follow."""
    from fissix.pgen2 import tokenize

    try:
        list(tokenize.generate_tokens(io.StringIO("\n".join(lines) + "\n").readline))
    except (tokenize.TokenError, IndentationError):
        return False
    return True


class Notebook:
    """A notebook of format 3 or 4. Raises ValueError for any other file."""

    def __init__(self, path: Path) -> None:
        try:
            self.stored = json.loads(path.read_bytes())
            sheets = self.stored.get("worksheets", [self.stored])
            code = [
                cell for sheet in sheets for cell in sheet["cells"] if cell["cell_type"] == "code"
            ]
            self.cells = [Cell(number, cell) for number, cell in enumerate(code, 1)]
            self.metadata = self.stored.get("metadata", {})
            kernel, language = (
                self.metadata.get(key, {}) for key in ("kernelspec", "language_info")
            )
            spoken = language.get("name") or kernel.get("language") or "python"
            self._version = str(
                language.get("version") or kernel.get("name", "").removeprefix("python")
            )
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not a whole notebook: {error}") from None
        except (AttributeError, KeyError, TypeError):
            raise ValueError("it is JSON, but not a notebook") from None
        if spoken.lower() != "python":
            raise ValueError(f"it is a notebook in {spoken}, not in Python")

    @property
    def python(self) -> int | None:
        """The major version of Python that it was saved with, if it says."""
        return int(self._version[0]) if self._version[:1] in ("2", "3") else None

    def as_python3(self) -> bytes:
        """The file as Jupyter writes it, for a kernel of Python 3."""
        if self.python == 2:
            self.metadata["kernelspec"] = {
                "display_name": "Python 3",
                "language": "python",
                "name": "python3",
            }
            self.metadata["language_info"] = {"name": "python"}
        text = json.dumps(self.stored, indent=1, ensure_ascii=False) + "\n"
        return text.encode("utf-8", "backslashreplace")
