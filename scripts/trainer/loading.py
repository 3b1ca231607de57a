"""Read `--data` in the way that a run's settings need."""

import argparse
from dataclasses import replace
from pathlib import Path

import tinygraph
from tinygraph.data.formats import holds_pictures, read_file, table_form
from tinygraph.models.datasets import Dataset
from tinygraph.scripts.common.flags import apply_device_flags, choices_from, wanted_from
from tinygraph.scripts.datasets import MIRRORS, locate
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.trainer.settings import Settings, StackSettings
from tinygraph.scripts.trainer.upgrades import earlier_dataset

FLOAT_X = "float32"  # of every run


def is_table(data: str | None) -> bool:
    """Whether `--data` names a table or pictures, for which the table preset is made."""
    if data is None or data == "sample" or data in MIRRORS:
        return False
    path = Path(data).expanduser()
    return holds_pictures(path) if path.is_dir() else table_form(path) is not None


def load(arguments: argparse.Namespace, settings: Settings) -> tuple[Settings, Dataset, list[str]]:
    """The settings with their sizes filled in, the data, and notes on what was made of it."""
    tinygraph.config.floatX = FLOAT_X
    apply_device_flags(arguments)
    path = locate(settings.data)
    contents = read_file(path, settings.label_column, wanted_from(arguments, settings.label_column))
    data, notes = settings.dataset(contents, path, choices_from(arguments))
    rows = len(data.train[0])
    settings = settings.sized(rows, bool(data.classes))
    if isinstance(settings, StackSettings):
        is_tutorial = getattr(arguments, "preset", None) == "tutorial"
        has_short_batch = rows % settings.batch_size > 0 and not is_tutorial
        settings = replace(settings, whole_data=has_short_batch or not data.is_mnist)
    _check_fits("--batch-size", settings.batch_size, rows)
    _check_fits("--labels", settings.labels or 0, data.labelled_count)
    return settings, data, notes


def load_as_earlier(arguments: argparse.Namespace, settings: Settings) -> Dataset:
    """The data as a checkpoint of release 0.1.0 knows it."""
    path = locate(settings.data)
    contents = read_file(path, settings.label_column, wanted_from(arguments, settings.label_column))
    return earlier_dataset(settings, contents, path, choices_from(arguments))


def _check_fits(flag: str, value: int, rows: int) -> None:
    if value > rows:
        raise Refusal(f"{flag} {value} is larger than the training set, which has {rows} rows")
