"""`tinygraph COMMAND ...`: pick the command's module and turn its refusals into one line.

A command's module has `add_arguments(parser)` and `main(arguments) -> exit status`.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import tinygraph
from tinygraph.scripts.refusal import Refusal, is_closed_pipe

COMMANDS = {
    "train": "pretrain and fine-tune a stacked denoising autoencoder",
    "autoencoder": "train a single autoencoder, and draw what it learnt",
    "experiment": "compare ways to train, over several seeds",
    "predict": "give each row of a data file its class",
    "encode": "give each row of a data file its code",
    "reconstruct": "rebuild each row of a data file from its code",
    "impute": "fill the gaps in a table",
    "outliers": "rank a table's rows by how odd they are",
    "explain": "show how a gradient is derived",
    "run": "run a script that was written for Theano",
    "port": "show the changes that move a Theano script to tinygraph",
    "alias": "make a plain `import theano` give tinygraph in this environment",
    "benchmark": "time training steps beside the peers that are installed",
    "doctor": "say what this machine will use, and what to install for more",
}
# When its reader leaves, another command has said all that was wanted. These have work left undone.
UNFINISHED_BY_A_CLOSED_PIPE = ("train", "autoencoder", "experiment")
CLOSED_PIPE = 141  # the exit status that shells give to that


class Parser(argparse.ArgumentParser):
    """Reports a wrong flag in one line, without the usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def main(words: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    words = sys.argv[1:] if words is None else list(words)
    # A code page lacks most letters, and even UTF-8 cannot spell every file's name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        if sys.stdout.errors == "strict" or sys.stdout.encoding.lower() != "utf-8":
            sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return run(words)
        finally:
            sys.stdout.flush()
    except OSError as error:
        if not is_closed_pipe(error):
            raise
        # Python flushes once more as it exits, and would report the pipe then.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return CLOSED_PIPE if words[0] in UNFINISHED_BY_A_CLOSED_PIPE else 0


def run(words: list[str]) -> int:
    """`main`, but for the state of the output."""
    parser = Parser(
        prog="tinygraph", description="Symbolic graphs with Theano's names and numbers."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {tinygraph.__version__}")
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
