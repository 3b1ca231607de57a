"""What decides a training run. There are two kinds, and each says here how it differs."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from tinygraph.compile.engine import on_or_off
from tinygraph.data.files import reading
from tinygraph.data.formats import Contents, Rows
from tinygraph.data.kinds import Choices
from tinygraph.data.labels import as_labelled_table, is_plain
from tinygraph.data.stray_rows import check_rows
from tinygraph.data.table import Table
from tinygraph.models import adam, sgd
from tinygraph.models.datasets import Dataset, scaled_dataset
from tinygraph.models.tables import classifier
from tinygraph.models.tables.datasets import encoded_dataset
from tinygraph.models.tables.encoding import Style
from tinygraph.scripts.common.flags import with_hints
from tinygraph.scripts.refusal import Refusal

OPTIMISERS = {"sgd": sgd, "adam": adam}
FROM_THE_DATA = -1  # stands for a setting until `sized` knows the number of rows
_TABLE_SGD_RATE = 0.1  # the recipe's rates are Adam's


@dataclass(frozen=True)
class Settings(ABC):
    """The fields are named after their flags."""

    usual_preset: ClassVar[str]
    activations: ClassVar[list[str]]  # of each encoder and decoder, as a model file names them
    kept_epoch: ClassVar[str]  # whose weights are saved: the "best" on validation, or the "final"

    data: str
    layers: tuple[int, ...]
    corruption: tuple[float, ...]
    batch_size: int
    pretrain_epochs: int
    pretrain_lr: float
    finetune_epochs: int
    finetune_lr: float
    early_stopping: bool = True
    seed: int = 89677
    label_column: str | None = None
    tied: bool = True
    loss: str = "cross-entropy"
    noise: str = "masking"
    optimiser: str = "sgd"
    schedule: str = "constant"
    input_dropout: float = 0.0
    labels: int | None = None

    def essentials(self) -> dict[str, Any]:
        """What decides a run, besides the data's contents: no path, and no skipped phase's flag."""
        unused = ["data", "label_column", "whole_data"]
        if not self.pretrain_epochs:
            unused += ["corruption", "pretrain_lr", "loss", "noise"]
        if not self.finetune_epochs:
            unused += ["finetune_lr", "early_stopping", "schedule", "input_dropout", "labels"]
        return {name: value for name, value in asdict(self).items() if name not in unused}

    def with_flags(self, given: dict[str, Any]) -> Self:
        """With these values in place of its own."""
        return replace(self, **given)

    def sized(self, rows: int, has_labels: bool) -> Self:
        """With figures that suit this many training rows in place of `FROM_THE_DATA`."""
        return self

    def shape(self, data: Dataset) -> str:
        """Such as 784-256-256-10."""
        sizes = [data.width, *self.layers]
        if self.finetune_epochs:
            sizes.append(len(data.classes))
        return "-".join(map(str, sizes))

    @abstractmethod
    def native(self, wanted: str) -> str:
        """What `config.native` must be for a resumed run to round as a whole one does."""

    @abstractmethod
    def style_for(self, rows: int, columns: int) -> Style:
        """How the model wants a table's numbers."""

    def dataset(
        self, contents: Contents, path: Path, choices: Choices
    ) -> tuple[Dataset, list[str]]:
        """What was read from `path` as the model takes it, and notes on what was made of it."""
        if isinstance(contents, list):
            raise Refusal(
                f"{path} is in one of MNIST's forms, which take neither --preset table "
                "nor the flags for a table's columns"
            )
        with reading(path):
            table, label = as_labelled_table(contents, self.label_column)
            data, notes = encoded_dataset(table, label, self.seed, choices, self.style_for)
        return data, with_hints(notes)


@dataclass(frozen=True)
class StackSettings(Settings):
    """Those of the tutorial's stack of sigmoid layers."""

    usual_preset = "quick"
    activations = ["sigmoid", "sigmoid"]
    kept_epoch = "best"

    # No flag. If not set, the rows past the last whole batch are left out, as in the tutorial, and
    # held-out values are clipped to the training range. A resumed run keeps its checkpoint's.
    whole_data: bool = False

    def with_flags(self, given: dict[str, Any]) -> Self:
        if "nets" in given or given.get("noise") == "swap":
            raise Refusal("--nets and --noise swap need --preset table")
        return super().with_flags(given)

    def native(self, wanted: str) -> str:
        """C from the first step, if there is a compiler."""
        return on_or_off(wanted)

    def style_for(self, rows: int, columns: int) -> Style:
        return Style(unit_range=True)

    def dataset(
        self, contents: Contents, path: Path, choices: Choices
    ) -> tuple[Dataset, list[str]]:
        """Plain numbers are only scaled. Text, gaps, identifiers and flags need an encoding."""
        if choices == Choices():
            if isinstance(contents, list | Rows):
                return scaled_dataset(contents, path, self.label_column, self.seed), []
            if isinstance(contents, Table) and self._is_plain(contents, path):
                data = scaled_dataset(contents, path, self.label_column, self.seed)
                return data, contents.notes
        return super().dataset(contents, path, choices)

    def _is_plain(self, table: Table, path: Path) -> bool:
        with reading(path):
            check_rows(table)
            return is_plain(table, self.label_column)


@dataclass(frozen=True)
class TableSettings(Settings):
    """Those of a `TableClassifier`."""

    usual_preset = "table"
    activations = classifier.ACTIVATIONS
    kept_epoch = "final"  # the lowest error on a few dozen rows is mostly luck

    nets: int = classifier.Recipe.nets

    def recipe(self) -> classifier.Recipe:
        """The same figures, as the model takes them."""
        names = [field.name for field in fields(classifier.Recipe)]
        return classifier.Recipe(**{name: getattr(self, name) for name in names})

    def with_flags(self, given: dict[str, Any]) -> Self:
        if given.get("optimiser") == "sgd":
            given = {"pretrain_lr": _TABLE_SGD_RATE, "finetune_lr": _TABLE_SGD_RATE} | given
        return super().with_flags(given)

    def sized(self, rows: int, has_labels: bool) -> Self:
        batch_size = _given_or(self.batch_size, classifier.batch_size_for(rows))
        pretrain_epochs, finetune_epochs = classifier.epochs_for(rows, batch_size)
        if not has_labels or not self.finetune_epochs:
            pretrain_epochs = finetune_epochs  # pretraining is the whole run, so it gets the budget
        return replace(
            self,
            batch_size=batch_size,
            pretrain_epochs=_given_or(self.pretrain_epochs, pretrain_epochs),
            finetune_epochs=_given_or(self.finetune_epochs, finetune_epochs),
        )

    def shape(self, data: Dataset) -> str:
        one = super().shape(data)
        return f"{self.nets} nets of {one}" if self.nets > 1 else one

    def native(self, wanted: str) -> str:
        """As it is, since these nets never change their back end."""
        return wanted

    def style_for(self, rows: int, columns: int) -> Style:
        return classifier.style_for(rows, columns)


def _given_or(setting: int, suitable: int) -> int:
    return suitable if setting == FROM_THE_DATA else setting


KINDS: list[type[Settings]] = [StackSettings, TableSettings]
