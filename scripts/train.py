"""`tinygraph train`: check the flags and the data, train, and say what came of it."""

import argparse
from contextlib import ExitStack

from tinygraph.scripts.refusal import Refusal, one_line_endings
from tinygraph.scripts.trainer.baselines import compare
from tinygraph.scripts.trainer.checkpoint import read_whole
from tinygraph.scripts.trainer.epochs import describe_errors
from tinygraph.scripts.trainer.loading import is_table
from tinygraph.scripts.trainer.presets import PRESETS, add_settings, settings_from
from tinygraph.scripts.trainer.results import CHECKPOINT
from tinygraph.scripts.trainer.session import (
    add_folder_arguments,
    draw,
    prepare,
    train,
    training_of,
)

_HIGHEST_TABLE_RATE = 0.1  # beyond it, relu units die and the table preset learns nothing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, default_preset="table for a table or pictures, and otherwise quick")
    add_folder_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    with one_line_endings(arguments.command), ExitStack() as locks:
        preset = arguments.preset or default_preset(arguments)
        settings = settings_from(arguments, PRESETS[preset])
        training, results = prepare(arguments, settings, preset, locks, training_of)
        train(training, results)
        checkpoint, baselines = training.checkpoint, None
        if checkpoint.validated and not training.data.is_mnist:
            baselines = compare(training)
            baselines.write(results.folder / "report.json")
        draw(training, results.folder, baselines)
        if baselines:
            print(*baselines.lines(), sep="\n")
        if checkpoint.validated:
            print(f"{settings.kept_epoch} {describe_errors(checkpoint.progress)}")
    return 0


def default_preset(arguments: argparse.Namespace) -> str:
    """The table preset for a table, unless the checkpoint to resume says that it is of a stack."""
    if not is_table(arguments.data):
        return "quick"
    checkpoint = arguments.out and arguments.out.expanduser() / CHECKPOINT
    if arguments.resume and checkpoint and checkpoint.exists():
        kind, _ = read_whole(checkpoint)
        return kind.usual_preset
    rate = max(arguments.pretrain_lr or 0, arguments.finetune_lr or 0)
    if rate > _HIGHEST_TABLE_RATE:
        raise Refusal(
            f"a rate of {rate:g} is too high for a table's relu nets; give at most "
            f"{_HIGHEST_TABLE_RATE}, or pass --preset quick for sigmoid layers"
        )
    return "table"
