"""What decides a training run: the presets, and the flags that override them."""

import argparse
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from tinygraph.models import adam, sgd
from tinygraph.models.autoencoder import LOSSES, NOISES
from tinygraph.scripts.refusal import Refusal

OPTIMISERS = {"sgd": sgd, "adam": adam}


@dataclass(frozen=True)
class Settings:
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
        """What decides a run, besides the data's contents: not its path, nor the flags of a phase that is skipped."""
        unused = ["data", "label_column"]
        if not self.pretrain_epochs:
            unused += ["corruption", "pretrain_lr", "loss", "noise"]
        if not self.finetune_epochs:
            unused += ["finetune_lr", "early_stopping", "schedule", "input_dropout", "labels"]
        return {name: value for name, value in asdict(self).items() if name not in unused}


PRESETS = {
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
    def parse(text: str) -> Any:
        try:
            if allowed(value := convert(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}")

    return parse


def several(parse: Callable[[str], Any]) -> Callable[[str], tuple[Any, ...]]:
    return lambda text: tuple(parse(word) for word in text.split(","))


size = flag_type(int, lambda n: n >= 1, "a whole number from 1 up")
count = flag_type(int, lambda n: n >= 0, "a whole number from 0 up")
seed = flag_type(int, lambda n: 0 <= n < 2**32, "a whole number from 0 to 4294967295")
rate = flag_type(float, lambda x: 0 < x < math.inf, "a finite number above 0")
level = flag_type(float, lambda x: 0 <= x < 1, "a fraction from 0 up to but not including 1")


def add_common_settings(parser: argparse.ArgumentParser) -> None:
    """The flags that a single autoencoder shares with a stack."""
    add = parser.add_argument
    add(
        "--data",
        metavar="sample|mnist|fashion|PATH",
        help="PATH: .csv, .tsv, .npy, .npz, mnist.pkl.gz or IDX folder",
    )
    add(
        "--label-column",
        metavar="NAME",
        help="the column or array with the classes; without labels, only pretrain",
    )
    add("--batch-size", type=size, metavar="N", help="rows in a step")
    add(
        "--untied",
        dest="tied",
        action="store_false",
        default=None,
        help="give each decoder its own weights",
    )
    add("--loss", choices=LOSSES, help="how a reconstruction is scored")
    add("--noise", choices=NOISES, help="how an autoencoder's input is corrupted")
    add("--optimiser", choices=OPTIMISERS, help="how a step follows the gradient")
    add(
        "--seed",
        type=seed,
        metavar="N",
        help="seed of the first weights, of the noise, and of a table's split",
    )
    add("--device", help="cpu or cuda (default: tinygraph.config.device)")
    add(
        "--native",
        choices=["auto", "on", "off"],
        help="whether to compile steps to C (default: config.native)",
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--preset",
        choices=PRESETS,
        default="quick",
        help="the settings that other flags override (default: quick)",
    )
    add_common_settings(parser)
    add("--layers", type=several(size), metavar="N,N,...", help="units in each hidden layer")
    add(
        "--corruption",
        type=several(level),
        metavar="X,X,...",
        help="the level of noise on each layer's input",
    )
    add(
        "--pretrain-epochs",
        type=count,
        metavar="N",
        help="epochs for each layer; 0 skips pretraining",
    )
    add("--finetune-epochs", type=count, metavar="N", help="most epochs of fine-tuning; 0 skips it")
    add("--pretrain-lr", type=rate, metavar="X", help="learning rate of pretraining")
    add("--finetune-lr", type=rate, metavar="X", help="learning rate of fine-tuning")
    add(
        "--schedule",
        choices=["constant", "linear"],
        help="linear: the fine-tuning rate falls to 0 by the last epoch",
    )
    add(
        "--input-dropout",
        type=level,
        metavar="X",
        help="fraction of the inputs to erase in fine-tuning",
    )
    add("--labels", type=size, metavar="N", help="fine-tune on only this many of the training rows")
    add("--no-pretrain", action="store_true", help="fine-tune from random weights")
    add(
        "--no-early-stopping",
        dest="early_stopping",
        action="store_false",
        default=None,
        help="run every epoch",
    )


def with_depth(values: tuple[Any, ...], depth: int) -> tuple[Any, ...]:
    """A value for each layer: cut short, or with the last one repeated."""
    return (values + values[-1:] * depth)[:depth]


def settings_from(arguments: argparse.Namespace, preset: Settings) -> Settings:
    flags = {field.name: getattr(arguments, field.name, None) for field in fields(Settings)}
    given = {name: value for name, value in flags.items() if value is not None}
    if getattr(arguments, "no_pretrain", False):
        given["pretrain_epochs"] = 0
    depth = len(given.get("layers", preset.layers))
    levels = given.setdefault("corruption", with_depth(preset.corruption, depth))
    if len(levels) != depth:
        raise Refusal(
            f"--corruption needs one level for each of the layers: {depth}, not {len(levels)}"
        )
    return replace(preset, **given)
