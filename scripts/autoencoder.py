"""`tinygraph autoencoder`: a stack of one layer, never fine-tuned, and scored on unseen rows."""

import argparse
import json
from contextlib import ExitStack

import tinygraph
import tinygraph.tensor as T
from tinygraph.models.tables.nets import in_large_batches
from tinygraph.scripts import train
from tinygraph.scripts.epochs import Epochs
from tinygraph.scripts.refusal import Refusal, one_line_endings
from tinygraph.scripts.settings import (
    Settings,
    add_common_settings,
    count,
    level,
    rate,
    settings_from,
    size,
)

DEFAULTS = Settings(
    data="sample",
    layers=(500,),
    corruption=(0.3,),
    batch_size=20,
    pretrain_epochs=15,
    pretrain_lr=0.1,
    finetune_epochs=0,
    finetune_lr=0.1,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_common_settings(parser)
    units, noise = "units in the code (default: 500)", "the level of noise, or 0 (default: 0.3)"
    add("--hidden", dest="layers", type=size, nargs=1, metavar="N", help=units)
    add("--corruption", type=level, nargs=1, metavar="X", help=noise)
    passes = "passes over the rows (default: 15)"
    add("--epochs", dest="pretrain_epochs", type=count, metavar="N", help=passes)
    add("--lr", dest="pretrain_lr", type=rate, metavar="X", help="learning rate (default: 0.1)")
    train.add_folder_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    with one_line_endings(arguments.command), ExitStack() as locks:
        settings = settings_from(arguments, DEFAULTS)
        training, results = train.prepare(arguments, settings, "autoencoder", locks)
        try:
            train.train(training, results)
        except Refusal as refusal:
            raise Refusal(str(refusal).replace("--pretrain-lr", "--lr")) from refusal
        errors = {
            "valid": reconstruction_errors(training, "valid"),
            "test": reconstruction_errors(training, "test"),
        }
        (results.folder / "reconstruction_error.json").write_text(json.dumps(errors) + "\n")
        train.draw(training, results.folder, codes=True)
        for name, found in zip(["validation", "test"], errors.values()):
            loss = f"{training.settings.loss} loss {found['loss']:.4f} a row"
            squared = f"mean squared error {found['mean_squared_error']:.6f} an entry"
            print(f"{name} reconstruction error: {loss}, {squared}")
    return 0


def reconstruction_errors(training: Epochs, part: str) -> dict[str, float]:
    """How well layer 0 rebuilds the clean rows of "valid" or "test"."""
    first, x = training.model.autoencoder_layers[0], training.model.x
    rows, _ = getattr(training.data, part)
    rebuilt = first.get_reconstructed_input(first.get_hidden_values(x))
    by_row = T.stack([first.get_losses(x), T.mean((rebuilt - x) ** 2, axis=1)], axis=1)
    means = in_large_batches(tinygraph.function([x], by_row), rows).mean(axis=0, dtype="float64")
    return dict(zip(["loss", "mean_squared_error"], means.tolist()))
