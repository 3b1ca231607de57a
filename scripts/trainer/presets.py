"""The presets, and the flags that override them."""

import argparse
from dataclasses import asdict, fields
from typing import Any

from tinygraph.models.tables import classifier
from tinygraph.models.variants import LOSSES, NOISES
from tinygraph.scripts.common.flags import (
    Value,
    add_column_flags,
    add_device_flags,
    count,
    level,
    rate,
    seed,
    several,
    size,
)
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.trainer.settings import (
    FROM_THE_DATA,
    KINDS,
    OPTIMISERS,
    Settings,
    StackSettings,
    TableSettings,
)

_BY_SIZE = dict.fromkeys(["batch_size", "pretrain_epochs", "finetune_epochs"], FROM_THE_DATA)
_TABLE_RECIPE: dict[str, Any] = asdict(classifier.Recipe(seed=Settings.seed)) | _BY_SIZE

PRESETS: dict[str, Settings] = {
    "table": TableSettings(data="sample", early_stopping=False, tied=False, **_TABLE_RECIPE),
    "quick": StackSettings(
        data="sample",
        layers=(256, 256),
        corruption=(0.2, 0.3),
        batch_size=20,
        pretrain_epochs=6,
        pretrain_lr=0.1,
        finetune_epochs=15,
        finetune_lr=0.3,
    ),
    "fast": StackSettings(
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
    "tutorial": StackSettings(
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


def with_depth(values: tuple[Value, ...], depth: int) -> tuple[Value, ...]:
    """A value for each layer: cut short, or with the last one repeated."""
    last = len(values) - 1
    return tuple(values[min(layer, last)] for layer in range(depth))


def settings_from(arguments: argparse.Namespace, preset: Settings) -> Settings:
    """The preset, overridden by the flags that were given."""
    names = {field.name for kind in KINDS for field in fields(kind)}
    given = {
        name: value
        for name, value in vars(arguments).items()
        if name in names and value is not None
    }
    if getattr(arguments, "no_pretrain", False):
        given["pretrain_epochs"] = 0
    depth = len(given.get("layers", preset.layers))
    levels = given.setdefault("corruption", with_depth(preset.corruption, depth))
    if len(levels) != depth:
        raise Refusal(
            f"--corruption needs one level for each of the layers: {depth}, not {len(levels)}"
        )
    return preset.with_flags(given)
