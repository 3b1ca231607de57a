"""Turn a table's columns into the numbers that a net takes, and those back into cells.

A column becomes one or more *features*. An `Encoding` is measured on the training rows, and is
saved with the model as plain data.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tinygraph.data.files import MOST_VALUES
from tinygraph.data.kinds import Kinds, spelling_key
from tinygraph.data.names import listing
from tinygraph.data.scaling import place_in_range
from tinygraph.data.table import Column, Table
from tinygraph.pickles import Picklable

MOST_CATEGORIES = 100  # in one column. Rarer ones count as missing.
_FURTHEST = 50.0  # standard deviations. One wild cell must not overflow float32.


@dataclass(frozen=True)
class Number(Picklable):
    """A column of numbers, as asinh((x - median) / spread), standardised.

    asinh is straight near 0 and a logarithm far from it, so a long tail cannot drown the rest.
    """

    name: str
    position: int
    median: float
    spread: float
    mean: float
    deviation: float
    low: float
    high: float
    # Between each two knots, one more feature rises from -1 to 1. From such ramps a net learns a
    # sharp threshold much sooner than from the number alone.
    knots: Sequence[float] = ()
    flags_gaps: bool = False  # with a last feature, since a gap can be telling

    @property
    def width(self) -> int:
        ramps = max(0, len(self.knots) - 1)
        flags = 1 if self.flags_gaps else 0
        return 1 + ramps + flags

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """Within ±50. What lies beyond both that and the training rows goes on as asinh does."""
        z = self._unbounded(values)
        lowest, highest = self._unbounded(np.array([self.low, self.high]))
        beyond = z - z.clip(min(lowest, -_FURTHEST), max(highest, _FURTHEST))
        return z.clip(-_FURTHEST, _FURTHEST) + np.arcsinh(beyond)

    def _unbounded(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            spreads = ((values - self.median) / self.spread).clip(-1e300, 1e300)
        return (np.arcsinh(spreads) - self.mean) / self.deviation

    def encode(self, values: np.ndarray) -> np.ndarray:
        """(rows) with NaN for gaps -> (rows, width) with 0 for them"""
        first = self.standardised(values)[:, None]
        knots = np.array(self.knots)
        ramps = 2 * ((first - knots[:-1]) / np.diff(knots)).clip(0, 1) - 1
        flags = [np.isnan(first)] if self.flags_gaps else []
        return np.nan_to_num(np.hstack([first, ramps, *flags]))

    def decode(self, features: np.ndarray, given: np.ndarray | float = np.nan) -> np.ndarray:
        """(rows, 1 or more) -> (rows), within the training rows' range or up to the `given` cell"""
        bent = features[:, 0].astype(float) * self.deviation + self.mean
        low, high = np.fmin(self.low, given), np.fmax(self.high, given)
        with np.errstate(over="ignore"):
            return (self.median + self.spread * np.sinh(bent)).clip(low, high)


@dataclass(frozen=True)
class Range(Picklable):
    """A column of numbers, brought into 0 to 1 for sigmoid layers. A gap becomes the median."""

    name: str
    position: int
    median: float
    low: float
    high: float

    @property
    def width(self) -> int:
        return 1

    def encode(self, values: np.ndarray) -> np.ndarray:
        """(rows) -> (rows, 1)"""
        filled = np.where(np.isnan(values), self.median, values)
        return place_in_range(filled[:, None], self.low, self.high)

    def decode(self, features: np.ndarray) -> np.ndarray:
        """(rows, 1) -> (rows)"""
        return self.low + features[:, 0].astype(float) * (self.high - self.low)


@dataclass(frozen=True)
class Category(Picklable):
    """A column of categories, as one feature for each. All are 0 for a gap or an unseen one."""

    name: str
    position: int
    categories: Sequence[str]

    @property
    def width(self) -> int:
        return len(self.categories)

    def indices(self, texts: list[str]) -> np.ndarray:
        """Each text's place among the categories, as a float so that it can be NaN."""
        exact = {text: index for index, text in enumerate(self.categories)}
        alike = {spelling_key(text): index for text, index in exact.items()}
        found = {
            text: exact.get(text, alike.get(spelling_key(text), np.nan)) for text in set(texts)
        }
        return np.array([found[text] for text in texts], float)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """(rows) of indices -> (rows, width)"""
        return values[:, None] == np.arange(self.width)

    def decode(self, features: np.ndarray) -> np.ndarray:
        """(rows, width) -> (rows) of indices"""
        return features.argmax(axis=1).astype(float)


Coder = Number | Range | Category
_KINDS: dict[str, type[Coder]] = {"number": Number, "range": Range, "category": Category}


@dataclass(frozen=True)
class Encoding(Picklable):
    """How the columns in use become features.

    In between lie the *values*: a float for each row and column in use, which is the number
    itself, a category's index, or NaN for a gap.
    """

    columns: Sequence[Coder]
    table_width: int  # with the columns that were left out, but without the labels
    named: bool
    missing: Sequence[str]
    picture: Sequence[int] | None = None

    @cached_property
    def owners(self) -> np.ndarray:
        """For each feature, the index of its column."""
        return np.repeat(np.arange(len(self.columns)), [coder.width for coder in self.columns])

    @cached_property
    def plain(self) -> np.ndarray:
        """For each feature, whether it is a number itself or a category, and no ramp or flag."""
        first = np.diff(self.owners, prepend=-1) > 0
        return first | self.is_category[self.owners]

    @cached_property
    def is_category(self) -> np.ndarray:
        """For each column."""
        return np.array([isinstance(coder, Category) for coder in self.columns])

    @property
    def width(self) -> int:
        return len(self.owners)

    def sources(self, table: Table) -> list[Column]:
        """The table's columns that are in use: by name if both have names, or else by place."""
        if self.named and table.named:
            return table.find([coder.name for coder in self.columns])
        columns = [column for column in table.columns if column.name]
        if len(table.columns) == self.table_width:
            return [table.columns[coder.position] for coder in self.columns]
        if len(columns) == len(self.columns):
            return columns
        raise ValueError(
            f"the data has {len(columns)} columns, but the model was trained on {len(self.columns)}"
        )

    def values(self, table: Table) -> np.ndarray:
        """(rows, columns in use). Raises ValueError for a word among numbers."""
        values = np.empty((len(table), len(self.columns)))
        for index, (coder, column) in enumerate(zip(self.columns, self.sources(table))):
            if isinstance(coder, Category):
                table.check_whole(column)
                values[:, index] = coder.indices(column.texts())
            else:
                values[:, index] = table.numbers(column, self.missing)
        return values

    def unseen(self, table: Table) -> dict[int, list[str]]:
        """By column in use, its cells that are no gaps and yet no known category, or else ""."""
        found = {}
        for index, (coder, column) in enumerate(zip(self.columns, self.sources(table))):
            if isinstance(coder, Category):
                texts = column.categories(self.missing)
                unknown = np.isnan(coder.indices(texts))
                strangers = [text if is_new else "" for text, is_new in zip(texts, unknown)]
                if any(strangers):
                    found[index] = strangers
        return found

    def is_unseen(self, table: Table) -> np.ndarray:
        """(rows, columns in use): where those cells are."""
        mask = np.zeros((len(table), len(self.columns)), bool)
        for index, strangers in self.unseen(table).items():
            mask[:, index] = list(map(bool, strangers))
        return mask

    def gaps(self, table: Table, values: np.ndarray) -> np.ndarray:
        """Which of the `values` stand for a gap in the table, and not for an unseen category."""
        return np.isnan(values) & ~self.is_unseen(table)

    def encode(self, values: np.ndarray, dtype: DTypeLike = "float32") -> np.ndarray:
        """(rows, columns in use) -> (rows, width)"""
        if len(values) * self.width > MOST_VALUES:
            raise ValueError(
                f"{len(values):,} rows of {self.width:,} features are too many: "
                f"the limit is {MOST_VALUES:,} values"
            )
        features, start = np.empty((len(values), self.width), dtype), 0
        for coder, column in zip(self.columns, values.T):
            features[:, start : start + coder.width] = coder.encode(column)
            start += coder.width
        return features

    def decode(self, features: np.ndarray, given: np.ndarray) -> np.ndarray:
        """(rows, width) -> (rows, columns in use). `given` are the values that the net was given."""
        values = np.empty(given.shape)
        blocks = np.split(features, np.cumsum([coder.width for coder in self.columns]), axis=1)
        for index, (coder, block) in enumerate(zip(self.columns, blocks)):
            if isinstance(coder, Number):
                values[:, index] = coder.decode(block, given[:, index])
            else:
                values[:, index] = coder.decode(block)
        return values

    def cells(self, values: np.ndarray) -> np.ndarray:
        """Values without gaps as people read them: floats, or objects if some are categories."""
        cells = values.astype(object if self.is_category.any() else float)
        for index, coder in enumerate(self.columns):
            if isinstance(coder, Category):
                cells[:, index] = np.array(coder.categories, object)[values[:, index].astype(int)]
        return cells

    def summary(self, gaps: np.ndarray) -> str:
        """One line on what the columns were taken for."""
        if self.picture:
            height, width, colours = self.picture
            kind = "grey" if colours == 1 else "colour"
            return f"using {kind} pictures at {width} x {height} pixels"
        names = [coder.name for coder in self.columns if isinstance(coder, Category)]
        categories = f"{len(names)} of categories" + (f" ({listing(names, 6)})" if names else "")
        numbers = len(self.columns) - len(names)
        return f"columns in use: {numbers} of numbers, {categories}; missing cells: {gaps.sum():,}"

    def to_json(self) -> dict[str, Any]:
        """Lists, dictionaries, numbers and text alone."""
        columns = [
            {"kind": type(coder).__name__.lower(), **asdict(coder)} for coder in self.columns
        ]
        return asdict(replace(self, columns=())) | {"columns": columns}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Encoding":
        """The reverse of `to_json`."""
        columns = []
        for entry in map(dict, data["columns"]):
            coder = _KINDS[entry.pop("kind")](**entry)
            with np.errstate(all="raise", under="ignore"):  # wrong figures fail now, and not in use
                coder.decode(coder.encode(np.zeros(1)))
            columns.append(coder)
        return replace(cls(**data), columns=columns)


@dataclass(frozen=True)
class Style:
    """What a kind of net wants of numbers."""

    spread: float = 1  # interquartile ranges, within which asinh is nearly straight
    ramps: int = 0  # for each column, at most
    flags_gaps: bool = False
    unit_range: bool = False  # `Range` in place of `Number`


def encoding_for(
    table: Table,
    kinds: Kinds,
    missing: Sequence[str],
    style: Style,
    rows: np.ndarray | slice = slice(None),
) -> Encoding:
    """The encoding that suits these `rows`. Held-out rows must not inform the model."""
    columns: list[Coder] = []
    for position, values in kinds.values.items():
        name = table.columns[position].name
        if isinstance(values, list):
            counts = Counter(filter(None, np.array(values, object)[rows]))
            ranked = [text for text, _ in counts.most_common()]  # whatever their spelling
            if len(ranked) > MOST_CATEGORIES:
                kinds.notes.append(
                    f"column {name!r} has {len(ranked):,} categories; all but the commonest "
                    f"{MOST_CATEGORIES} count as missing: {listing(ranked[MOST_CATEGORIES:], 3)}"
                )
            if ranked:
                columns.append(Category(name, position, ranked[:MOST_CATEGORIES]))
        elif table.picture and columns:  # pixels share one scale, so a picture looks like itself
            columns.append(replace(columns[0], name=name, position=position))
        elif table.picture:
            pixels = np.concatenate([np.asarray(x)[rows][:1000] for x in kinds.values.values()])
            coder = _measure_numbers(name, position, pixels, replace(style, ramps=0))
            columns.append(coder)
        elif not np.isnan(values[rows]).all():
            columns.append(_measure_numbers(name, position, values[rows], style))
    if not columns:
        raise ValueError("its training rows are empty")
    return Encoding(columns, len(table.columns), table.named, list(missing), table.picture)


def _measure_numbers(name: str, position: int, values: np.ndarray, style: Style) -> Number | Range:
    known = values[~np.isnan(values)]
    low, lower, median, upper, high = np.quantile(known, [0, 0.25, 0.5, 0.75, 1]).tolist()
    if style.unit_range:
        return Range(name, position, median, low, high)
    # Where most cells are equal, the others' usual distance from them stands in for the quartiles'.
    distances = abs(known[known != median] - median)
    usual = float(np.median(distances)) if distances.size else 1.0
    spread = style.spread * (upper - lower or usual)
    with np.errstate(over="ignore"):
        bent = np.arcsinh(((known - median) / spread).clip(-1e300, 1e300))
    mean, deviation = float(bent.mean()), float(bent.std()) or 1.0
    number = Number(name, position, median, spread, mean, deviation, low, high)
    levels = np.linspace(0, 1, style.ramps + 1)
    knots = np.unique(np.quantile(number.standardised(known), levels, method="nearest")).tolist()
    flags_gaps = style.flags_gaps and len(values) - len(known) >= 5
    return replace(number, knots=knots if len(knots) > 2 else [], flags_gaps=flags_gaps)
