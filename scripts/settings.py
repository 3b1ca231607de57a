"""What decides a training run: the presets, and the flags that override them."""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from tinygraph.scripts.refusal import Refusal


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


def flag_type(convert: Callable[[str], Any], allowed: Callable[[Any], bool], wanted: str) -> Callable[[str], Any]:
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


def add_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--preset", choices=PRESETS, default="quick", help="the settings that other flags override (default: quick)")
    add("--data", metavar="sample|mnist|fashion|PATH", help="PATH: mnist.pkl.gz, mnist.npz or a folder of IDX files")
    add("--layers", type=several(size), metavar="N,N,...", help="units in each hidden layer")
    add("--corruption", type=several(level), metavar="X,X,...", help="fraction of each layer's input to erase")
    add("--batch-size", type=size, metavar="N", help="rows in a step")
    add("--pretrain-epochs", type=count, metavar="N", help="epochs for each layer; 0 skips pretraining")
    add("--finetune-epochs", type=count, metavar="N", help="most epochs of fine-tuning; 0 skips it")
    add("--pretrain-lr", type=rate, metavar="X", help="learning rate of pretraining")
    add("--finetune-lr", type=rate, metavar="X", help="learning rate of fine-tuning")
    add("--no-pretrain", action="store_true", help="fine-tune from random weights")
    add("--no-early-stopping", dest="early_stopping", action="store_false", default=None, help="run every epoch")
    add("--seed", type=seed, metavar="N", help="seed of the first weights and of the corruption")


def settings_from(arguments: argparse.Namespace) -> Settings:
    preset = PRESETS[arguments.preset]
    flags = {field.name: getattr(arguments, field.name) for field in fields(Settings)}
    given = {name: value for name, value in flags.items() if value is not None}
    if arguments.no_pretrain:
        given["pretrain_epochs"] = 0
    # Layers past the preset's depth repeat its last level.
    depth = len(given.get("layers", preset.layers))
    levels = given.setdefault("corruption", (preset.corruption + preset.corruption[-1:] * depth)[:depth])
    if len(levels) != depth:
        raise Refusal(f"--corruption needs one level for each of the layers: {depth}, not {len(levels)}")
    return replace(preset, **given)
