"""`tinygraph autoencoder`: a stack of one layer, never fine-tuned, and scored on unseen rows."""

import argparse
import json
from contextlib import ExitStack

from tinygraph.scripts.common.flags import count, level, rate, size
from tinygraph.scripts.refusal import Refusal, one_line_endings
from tinygraph.scripts.trainer.presets import add_common_settings, settings_from
from tinygraph.scripts.trainer.session import add_folder_arguments, draw, prepare, train
from tinygraph.scripts.trainer.settings import StackSettings
from tinygraph.scripts.trainer.stack import StackTraining

_MOST_CODES = 2000  # in the picture

DEFAULTS = StackSettings(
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
    add_folder_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    with one_line_endings(arguments.command), ExitStack() as locks:
        settings = settings_from(arguments, DEFAULTS)
        training, results = prepare(arguments, settings, "autoencoder", locks, StackTraining)
        try:
            train(training, results)
        except Refusal as refusal:
            raise Refusal(str(refusal).replace("--pretrain-lr", "--lr")) from refusal
        errors = {
            "valid": training.reconstruction_errors(training.data.valid[0]),
            "test": training.reconstruction_errors(training.data.test[0]),
        }
        (results.folder / "reconstruction_error.json").write_text(json.dumps(errors) + "\n")
        draw(training, results.folder, codes=training.codes(training.data.test[0][:_MOST_CODES]))
        for name, found in zip(["validation", "test"], errors.values()):
            loss = f"{training.settings.loss} loss {found['loss']:.4f} a row"
            squared = f"mean squared error {found['mean_squared_error']:.6f} an entry"
            print(f"{name} reconstruction error: {loss}, {squared}")
    return 0
