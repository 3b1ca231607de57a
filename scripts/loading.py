"""Read `--data` in the way that a run's settings need."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from tinygraph.data import Dataset
from tinygraph.data._files import reading
from tinygraph.data._formats import Rows, holds_pictures, read_file, table_form
from tinygraph.data._kinds import Choices, number_identifier
from tinygraph.data._pictures import Pictures
from tinygraph.data._sheet import Wanted
from tinygraph.data._table import Column, Table, as_table, column_of
from tinygraph.data.datasets import encoded_dataset, label_of, scaled_dataset
from tinygraph.data.encoding import Style
from tinygraph.models.tables import classifier
from tinygraph.scripts.datasets import MIRRORS, locate
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.settings import Settings, TableSettings, choices_from, sized
from tinygraph.scripts.training import configure


def is_table(data: str | None) -> bool:
    """Whether `--data` names a table or pictures, for which the table preset is made."""
    if data is None or data == "sample" or data in MIRRORS:
        return False
    path = Path(data).expanduser()
    return holds_pictures(path) if path.is_dir() else table_form(path) is not None


def is_own_data(data: Dataset) -> bool:
    """Whether it is in none of MNIST's forms."""
    return data.encoding is not None or data.scaling is not None


def labelled_count(data: Dataset) -> int:
    """Of the training rows. Without classes, all of them count."""
    rows, labels = data.train
    return len(rows) if labels is None else int(np.sum(labels >= 0))


def load(arguments: argparse.Namespace, settings: Settings) -> tuple[Settings, Dataset, list[str]]:
    """The settings with their sizes filled in, the data, and notes on what was made of it."""
    configure(arguments.device, arguments.native)
    data, notes = _read(locate(settings.data), settings, choices_from(arguments))
    settings = sized(settings, len(data.train[0]), bool(data.classes))
    for flag, value, rows in [
        ("--batch-size", settings.batch_size, len(data.train[0])),
        ("--labels", settings.labels or 0, labelled_count(data)),
    ]:
        if value > rows:
            raise Refusal(f"{flag} {value} is larger than the training set, which has {rows} rows")
    return settings, data, notes


def _read(path: Path, settings: Settings, choices: Choices) -> tuple[Dataset, list[str]]:
    name, seed = settings.label_column, settings.seed
    wanted = Wanted(others=[*filter(None, [name]), *choices.ignore, *choices.categorical])
    contents = read_file(path, name, wanted)
    is_stack = not isinstance(settings, TableSettings)
    is_plain = is_stack and choices == Choices()
    if isinstance(contents, list) and not is_plain:
        raise Refusal(
            f"{path} is in one of MNIST's forms, which take neither --preset table "
            "nor the flags for a table's columns"
        )
    if isinstance(contents, list) or (is_plain and isinstance(contents, Rows)):
        return scaled_dataset(contents, path, name, seed), []
    if is_plain and isinstance(contents, Table):
        with suppress(ValueError):  # a table with text or gaps needs an encoding
            data = scaled_dataset(contents, path, name, seed)
            return data, [*contents.notes, *_identifiers_in_use(contents, data)]

    style_for: Callable[[int, int], Style] = classifier.style_for
    if is_stack:
        style_for = lambda rows, columns: Style(unit_range=True)
    with reading(path):
        data, notes = encoded_dataset(*_with_labels(contents, name), seed, choices, style_for)
    return data, with_hints(notes)


def with_hints(notes: list[str]) -> list[str]:
    """Each note on an identifier, with the flag that overrules it."""
    return [
        f"{note}; --keep NAME uses it" if "as an identifier" in note else note for note in notes
    ]


def _with_labels(
    contents: Table | Rows | Pictures, name: str | None
) -> tuple[Table, Column | None]:
    if isinstance(contents, Table):
        return contents, label_of(contents, name)
    if isinstance(contents, Pictures):
        table = contents.table()
        labels = np.array(contents.labels) if any(contents.labels) else None
    else:
        table, labels = as_table(contents.x), contents.labels
    if labels is not None and labels.shape not in [(len(table),), (len(table), 1)]:
        raise ValueError(f"it has {len(table)} rows but labels of shape {labels.shape}")
    return table, None if labels is None else column_of("labels", labels.ravel())


def _identifiers_in_use(table: Table, data: Dataset) -> list[str]:
    """The sigmoid presets train on every column of a plain table, so that a run can be repeated."""
    return [
        f"column {column.name!r} looks like an identifier, and this preset trains on it, "
        "so the errors may be far too low; --ignore NAME leaves it out"
        for column in table.find(data.columns)
        if number_identifier(column.name, table.numbers(column, missing=None))
    ]
