"""`tinygraph COMMAND ...`: pick the command's module and turn its refusals into one line.

A command's module has `add_arguments(parser)` and `main(arguments) -> exit status`.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from tinygraph.scripts.refusal import Refusal

COMMANDS = {
    "train": "pretrain and fine-tune a stacked denoising autoencoder",
    "autoencoder": "train a single autoencoder, and draw what it learnt",
    "experiment": "compare ways to train, over several seeds",
    "predict": "give each row of a data file its class",
    "encode": "give each row of a data file its code",
    "reconstruct": "rebuild each row of a data file from its code",
    "explain": "show how a gradient is derived",
    "run": "run a script that was written for Theano",
    "port": "show the changes that move a Theano script to tinygraph",
    "alias": "make a plain `import theano` give tinygraph in this environment",
    "benchmark": "time training steps beside the peers that are installed",
    "doctor": "say what this machine will use, and what to install for more",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else list(words)
    parser = Parser(
        prog="tinygraph", description="Symbolic graphs with Theano's names and numbers."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # only the chosen command pays for its imports
            module = importlib.import_module(f"tinygraph.scripts.{name}")
            module.add_arguments(command)
    arguments = parser.parse_args(words)
    try:
        return module.main(arguments)
    except Refusal as refusal:
        print(f"tinygraph {arguments.command}: {refusal}", file=sys.stderr)
        return 2
