"""What decides a training run: the presets, and the flags that override them."""

import argparse
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from tinygraph.data._kinds import Choices
from tinygraph.data._table import MISSING
from tinygraph.models import adam, sgd
from tinygraph.models.autoencoder import LOSSES, NOISES
from tinygraph.models.tables import classifier
from tinygraph.scripts.refusal import Refusal

OPTIMISERS = {"sgd": sgd, "adam": adam}


@dataclass(frozen=True)
class Settings:
    """Those of a stack of sigmoid layers, named after their flags."""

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
        unused = ["data", "label_column"]
        if not self.pretrain_epochs:
            unused += ["corruption", "pretrain_lr", "loss", "noise"]
        if not self.finetune_epochs:
            unused += ["finetune_lr", "early_stopping", "schedule", "input_dropout", "labels"]
        return {name: value for name, value in asdict(self).items() if name not in unused}


@dataclass(frozen=True)
class TableSettings(Settings):
    """Those of a `TableClassifier`."""

    nets: int = classifier.Recipe.nets

    def recipe(self) -> classifier.Recipe:
        """The same figures, as the model takes them."""
        names = [field.name for field in fields(classifier.Recipe)]
        return classifier.Recipe(**{name: getattr(self, name) for name in names})


FROM_THE_DATA = -1  # stands for a setting until `sized` knows the number of rows
_BY_SIZE = dict.fromkeys(["batch_size", "pretrain_epochs", "finetune_epochs"], FROM_THE_DATA)
_TABLE_RECIPE: dict[str, Any] = asdict(classifier.Recipe(seed=Settings.seed)) | _BY_SIZE
_TABLE_SGD_RATE = 0.1  # the recipe's rates are Adam's

PRESETS = {
    "table": TableSettings(data="sample", early_stopping=False, tied=False, **_TABLE_RECIPE),
    "quick": Settings(
        data="sample",
        layers=(256, 256),
        corruption=(0.2, 0.3),
        batch_size=20,
        pretrain_epochs=6,
        pretrain_lr=0.1,
        finetune_epochs=15,
        finetune_lr=0.3,
    ),
    "fast": Settings(
        data="mnist",
        layers=(1000, 1000),
        corruption=(0.3, 0.3),
        batch_size=125,
        pretrain_epochs=5,
        pretrain_lr=0.002,
        finetune_epochs=20,
        finetune_lr=0.002,
        early_stopping=False,
        optimiser="adam",
        schedule="linear",
        input_dropout=0.2,
    ),
    "tutorial": Settings(
        data="mnist",
        layers=(1000, 1000, 1000),
        corruption=(0.1, 0.2, 0.3),
        batch_size=1,
        pretrain_epochs=15,
        pretrain_lr=0.001,
        finetune_epochs=200,
        finetune_lr=0.1,
    ),
}


def flag_type(
    convert: Callable[[str], Any], allowed: Callable[[Any], bool], wanted: str
) -> Callable[[str], Any]:
    """An argparse type that says what was `wanted`."""

    def parse(text: str) -> Any:
        try:
            value = convert(text)
            if allowed(value):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}")

    return parse


def several(parse: Callable[[str], Any]) -> Callable[[str], tuple[Any, ...]]:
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
    ]:
        add(flag, action="append", default=[], metavar="NAME", help=summary)
    summary = f"a cell that marks a gap, as an empty one does (default: {' '.join(MISSING)})"
    add("--missing", action="append", metavar="TEXT", help=summary)


def choices_from(arguments: argparse.Namespace) -> Choices:
    """What those flags say."""
    names = map(tuple, (arguments.keep, arguments.ignore, arguments.categorical))
    return Choices(*names, missing=tuple(arguments.missing or MISSING))  # type: ignore[misc]


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    """Where the steps run."""
    add = parser.add_argument
    add("--device", help="cpu or cuda (default: tinygraph.config.device)")
    summary = "whether to compile steps to C (default: tinygraph.config.native)"
    add("--native", choices=["auto", "on", "off"], help=summary)


def add_common_settings(parser: argparse.ArgumentParser) -> None:
    """The flags that a single autoencoder shares with a stack."""
    add = parser.add_argument
    forms = "PATH: a .csv, .tsv, .xlsx, .parquet, .npy, .npz, mnist.pkl.gz, or a folder of pictures"
    add("--data", metavar="sample|mnist|fashion|PATH", help=forms)
    labels = "the column or array with the classes; without labels, only pretrain"
    add("--label-column", metavar="NAME", help=labels)
    add("--batch-size", type=size, metavar="N", help="rows in a step")
    untied = "give each decoder its own weights"
    add("--untied", dest="tied", action="store_false", default=None, help=untied)
    add("--loss", choices=LOSSES, help="how a reconstruction is scored")
    add("--noise", choices=[*NOISES, "swap"], help="how an autoencoder's input is corrupted")
    add("--optimiser", choices=OPTIMISERS, help="how a step follows the gradient")
    add(
        "--seed", type=seed, metavar="N", help="of the first weights, the noise and a table's split"
    )
    add_device_flags(parser)
    add_column_flags(parser)


def add_settings(parser: argparse.ArgumentParser, default_preset: str) -> None:
    """The flags of a stack. `default_preset` is only said, in the help."""
    add = parser.add_argument
    presets = (
        "the settings that other flags override. table: sized for your own table or pictures; "
        "quick: seconds, on a sample of MNIST; fast: all of MNIST, with Adam; "
        f"tutorial: the Deep Learning Tutorial's run (default: {default_preset})"
    )
    add("--preset", choices=PRESETS, help=presets)
    add_common_settings(parser)
    add("--layers", type=several(size), metavar="N,N,...", help="units in each hidden layer")
    add("--corruption", type=several(level), metavar="X,X,...", help="noise on each layer's input")
    add("--pretrain-epochs", type=count, metavar="N", help="epochs for each layer; 0 skips them")
    add("--finetune-epochs", type=count, metavar="N", help="most epochs of fine-tuning; 0 skips it")
    add("--pretrain-lr", type=rate, metavar="X", help="learning rate of pretraining")
    add("--finetune-lr", type=rate, metavar="X", help="learning rate of fine-tuning")
    linear = "linear: the fine-tuning rate falls to 0 by the last epoch"
    add("--schedule", choices=["constant", "linear"], help=linear)
    add("--input-dropout", type=level, metavar="X", help="share of inputs to erase in fine-tuning")
    add("--labels", type=size, metavar="N", help="fine-tune on only this many of the training rows")
    add("--nets", type=size, metavar="N", help="how many nets vote, in the table preset")
    add("--no-pretrain", action="store_true", help="fine-tune from random weights")
    off: dict[str, Any] = {"action": "store_false", "default": None}
    add("--no-early-stopping", dest="early_stopping", help="run every epoch", **off)


def with_depth(values: tuple[Any, ...], depth: int) -> tuple[Any, ...]:
    """A value for each layer: cut short, or with the last one repeated."""
    return (values + values[-1:] * depth)[:depth]


def settings_from(arguments: argparse.Namespace, preset: Settings) -> Settings:
    """The preset, overridden by the flags that were given."""
    flags = {field.name: getattr(arguments, field.name, None) for field in fields(TableSettings)}
    given = {name: value for name, value in flags.items() if value is not None}
    if not isinstance(preset, TableSettings):
        if "nets" in given or given.get("noise") == "swap":
            raise Refusal("--nets and --noise swap need --preset table")
    elif given.get("optimiser") == "sgd":
        given = {"pretrain_lr": _TABLE_SGD_RATE, "finetune_lr": _TABLE_SGD_RATE} | given
    if getattr(arguments, "no_pretrain", False):
        given["pretrain_epochs"] = 0
    depth = len(given.get("layers", preset.layers))
    levels = given.setdefault("corruption", with_depth(preset.corruption, depth))
    if len(levels) != depth:
        raise Refusal(
            f"--corruption needs one level for each of the layers: {depth}, not {len(levels)}"
        )
    return replace(preset, **given)


def sized(settings: Settings, rows: int, has_labels: bool) -> Settings:
    """With figures that suit this many training rows in place of `FROM_THE_DATA`."""
    if settings.batch_size == FROM_THE_DATA:
        settings = replace(settings, batch_size=classifier.batch_size_for(rows))
    pretrain_epochs, finetune_epochs = classifier.epochs_for(rows, settings.batch_size)
    if not has_labels or not settings.finetune_epochs:
        pretrain_epochs = finetune_epochs  # pretraining is the whole run, so it gets the budget
    if settings.pretrain_epochs == FROM_THE_DATA:
        settings = replace(settings, pretrain_epochs=pretrain_epochs)
    if settings.finetune_epochs == FROM_THE_DATA:
        settings = replace(settings, finetune_epochs=finetune_epochs)
    return settings
