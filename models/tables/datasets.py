"""Turn a table as it comes into encoded training, validation and test rows."""

import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tinygraph.data.kinds import Choices, kinds_of
from tinygraph.data.labels import numbered, split
from tinygraph.data.names import key
from tinygraph.data.stray_rows import check_rows
from tinygraph.data.table import Column, Table
from tinygraph.models.datasets import Dataset, digest
from tinygraph.models.tables.encoding import Encoding, Number, Style, encoding_for


def encoded_dataset(
    table: Table,
    label: Column | None,
    seed: int,
    choices: Choices,
    style_for: Callable[[int, int], Style],
) -> tuple[Dataset, list[str]]:
    """A table as it comes, and notes on what was made of it.

    `style_for` takes the numbers of training rows and of columns.
    """
    check_rows(table)
    if len(table) < 3:
        raise ValueError(f"it has {len(table)} rows, too few for training, validation and test")
    notes = list(table.notes)
    classes: tuple[int | str, ...] = ()
    y = np.zeros(len(table), "int32")
    if label is not None:
        table = table.without(label)
        others = [name for name in choices.categorical if key(name) != key(label.name)]
        is_declared = len(others) < len(choices.categorical)
        choices = replace(choices, categorical=others)
        names = np.array(label.categories(choices.missing, is_declared), object)
        y[names == ""] = -1
        classes, y[names != ""] = numbered(names[names != ""], np.sum(names != ""), "it")
        if (y < 0).any():
            first = table.cell(int(y.argmin()), label)
            notes.append(f"rows without a label, never scored: {np.sum(y < 0):,}, from {first}")
    labelled = np.flatnonzero(y >= 0)
    parts = [labelled[part] for part in split(y[labelled], seed)]
    parts[0] = np.concatenate([parts[0], np.flatnonzero(y < 0)])
    kinds = kinds_of(table, choices)
    style = style_for(int(np.sum(y[parts[0]] >= 0)), len(kinds.values))
    encoding = encoding_for(table, kinds, choices.missing, style, parts[0])
    values = encoding.values(table)
    train, valid, test = (
        (encoding.encode(values[part]), y[part] if classes else None) for part in parts
    )
    columns = tuple(coder.name for coder in encoding.columns) if table.named else ()
    fingerprint = _fingerprint_of_table(encoding, classes, values, y, parts)
    images = bool(table.picture)
    data = Dataset(train, valid, test, classes, columns, None, images, encoding, fingerprint)
    return data, [*notes, *kinds.notes, encoding.summary(encoding.gaps(table, values))]


def _fingerprint_of_table(
    encoding: Encoding,
    classes: tuple[int | str, ...],
    values: np.ndarray,
    y: np.ndarray,
    parts: list[np.ndarray],
) -> str:
    """Of what the features are made from, since asinh rounds differently on each processor."""
    exact_coders = [
        replace(coder, mean=0, deviation=1, knots=()) if isinstance(coder, Number) else coder
        for coder in encoding.columns
    ]
    exact_encoding = json.dumps(replace(encoding, columns=exact_coders).to_json())
    values = np.where(np.isnan(values), np.nan, values)  # a NaN has many patterns of bits
    arrays = [array[part] for part in parts for array in (values, y)]
    return digest((classes, exact_encoding, encoding.width), arrays)
