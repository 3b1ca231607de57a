"""The types of flags' values, and the flags that several commands take."""

import argparse
import math
from collections.abc import Callable
from typing import TypeVar

import tinygraph
from tinygraph.data.headers import Wanted
from tinygraph.data.kinds import Choices
from tinygraph.data.table import MISSING

Value = TypeVar("Value")

_HINTS = {  # by some words of a note
    "as an identifier": "--keep NAME uses it",
    "for a gap": "--categorical NAME keeps it as a category",
    "for codes": "--numeric NAME takes them for numbers",
}


def flag_type(
    convert: Callable[[str], Value], allowed: Callable[[Value], bool], wanted: str
) -> Callable[[str], Value]:
    """An argparse type that says what was `wanted`."""

    def parse(text: str) -> Value:
        try:
            value = convert(text)
            if allowed(value):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}")

    return parse


def several(parse: Callable[[str], Value]) -> Callable[[str], tuple[Value, ...]]:
    """An argparse type for values with commas between them."""
    return lambda text: tuple(parse(word) for word in text.split(","))


size = flag_type(int, lambda n: n >= 1, "a whole number from 1 up")
count = flag_type(int, lambda n: n >= 0, "a whole number from 0 up")
seed = flag_type(int, lambda n: 0 <= n < 2**32, "a whole number from 0 to 4294967295")
rate = flag_type(float, lambda x: 0 < x < math.inf, "a finite number above 0")
level = flag_type(float, lambda x: 0 <= x < 1, "a fraction from 0 up to but not including 1")


def add_column_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that overrule what a table's columns look like. Each may be repeated."""
    add = parser.add_argument_group("a table's columns (each flag may be repeated)").add_argument
    for flag, summary in [
        ("--keep", "use this column, although it looks like an identifier"),
        ("--ignore", "leave this column out"),
        ("--categorical", "take this column's cells for categories, exactly as they are written"),
        ("--numeric", "take this column's cells for numbers, although some start with a zero"),
    ]:
        add(flag, action="append", default=[], metavar="NAME", help=summary)
    summary = f"a cell that marks a gap, as an empty one does (default: {' '.join(MISSING)})"
    add("--missing", action="append", metavar="TEXT", help=summary)
    add_header_flag(parser)


def add_header_flag(parser: argparse.ArgumentParser) -> None:
    """For a table in which the header cannot be told from the data."""
    summary = "the row of a table that has the columns' names, or 0 if none has (default: find it)"
    parser.add_argument("--header-row", type=count, metavar="N", help=summary)


def wanted_from(arguments: argparse.Namespace, label_column: str | None = None) -> Wanted:
    """What the flags for columns tell the reader of a table."""
    choices = choices_from(arguments)
    labels = [label_column] if label_column else []
    others = [*labels, *choices.ignore, *choices.categorical]
    return Wanted(others=others, header_row=arguments.header_row, missing=choices.missing)


def choices_from(arguments: argparse.Namespace) -> Choices:
    """What those flags say."""
    return Choices(
        keep=tuple(arguments.keep),
        ignore=tuple(arguments.ignore),
        categorical=tuple(arguments.categorical),
        missing=tuple(arguments.missing or MISSING),
        numeric=tuple(arguments.numeric),
    )


def with_hints(notes: list[str]) -> list[str]:
    """Each note on what a column was taken for, with the flag that overrules it."""
    hinted = []
    for note in notes:
        hints = [hint for words, hint in _HINTS.items() if words in note]
        hinted.append("; ".join([note, *hints]))
    return hinted


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    """Where the steps run."""
    add = parser.add_argument
    add("--device", help="cpu or cuda (default: tinygraph.config.device)")
    summary = "whether to compile steps to C (default: tinygraph.config.native)"
    add("--native", choices=["auto", "on", "off"], help=summary)


def apply_device_flags(arguments: argparse.Namespace) -> None:
    """Once, as a command starts."""
    tinygraph.config.device = arguments.device or tinygraph.config.device
    tinygraph.config.native = arguments.native or tinygraph.config.native
