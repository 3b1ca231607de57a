"""`tinygraph train`: check the flags and the data, train, and say what came of it."""

import argparse
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import tinygraph
from tinygraph.models import StackedDenoisingAutoencoder, load_data
from tinygraph.scripts.datasets import locate
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.results import Results, check_folder, fresh_folder
from tinygraph.scripts.settings import add_settings, settings_from
from tinygraph.scripts.training import Diverged, Training, describe, describe_errors

INTERRUPTED = 130  # the exit status that shells give to Ctrl-C


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser)
    parser.add_argument("--device", help="cpu or cuda (default: tinygraph.config.device)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="folder for the results (default: a new one in runs/)")
    parser.add_argument("--overwrite", action="store_true", help="replace the run that --out holds")


def main(arguments: argparse.Namespace) -> int:
    try:
        return train(prepare(arguments))
    except KeyboardInterrupt:  # before training began, or for the second time
        print("tinygraph train: interrupted", file=sys.stderr)
        return INTERRUPTED
    except OSError as error:
        raise Refusal(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error
    except MemoryError as error:
        raise Refusal(f"out of memory; try smaller --layers or --batch-size. {error}") from error


def prepare(arguments: argparse.Namespace) -> Training:
    """Everything that can be refused comes before the first write."""
    settings = settings_from(arguments)
    folder = arguments.out and arguments.out.expanduser()
    if folder:
        check_folder(folder, arguments.overwrite)
    tinygraph.config.floatX = "float32"
    try:
        if arguments.device is not None:
            tinygraph.config.device = arguments.device
        datasets = load_data(locate(settings.data))
        rows, width = (int(length) for length in datasets[0][0].shape.eval())
        if settings.batch_size > rows:
            raise Refusal(f"--batch-size {settings.batch_size} is larger than the training set, which has {rows} rows")
        rng = np.random.RandomState(settings.seed)
        model = StackedDenoisingAutoencoder(rng, width, settings.layers, 10, settings.corruption)
    except (ValueError, RuntimeError) as error:
        raise Refusal(" ".join(str(error).splitlines())) from error
    results = Results(folder or fresh_folder(arguments.preset), arguments.overwrite, model, settings)
    shape = "-".join(str(size) for size in (width, *settings.layers, 10))
    print(f"training {shape} on {rows} rows of {settings.data}, into {results.folder}", flush=True)
    return Training(model, datasets, settings, results)


def train(training: Training) -> int:
    results = training.results
    try:
        with stopping_between_steps(training):
            training.run()
    except Diverged as error:
        flag = "--finetune-lr" if "fine-tuning" in str(error) else "--pretrain-lr"
        raise Refusal(f"{error}; lower {flag}. {what_is_saved(results)}") from error
    except KeyboardInterrupt:
        print(f"tinygraph train: interrupted. {what_is_saved(results)}", file=sys.stderr)
        return INTERRUPTED
    draw(training)
    print(what_is_saved(results))
    if results.saved["phase"] == "finetune":
        print(f"best {describe_errors(results.saved)}")
    return 0


@contextmanager
def stopping_between_steps(training: Training) -> Iterator[None]:
    """Let the first Ctrl-C finish its step and save. A second one acts at once."""

    def request_stop(*_: object) -> None:
        training.stop_requested = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    if threading.current_thread() is not threading.main_thread():  # signals reach no other thread
        yield
        return
    previous = signal.signal(signal.SIGINT, request_stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def what_is_saved(results: Results) -> str:
    return f"{results.model_path} has the weights from {describe(results.saved)}"


def draw(training: Training) -> None:
    from tinygraph.scripts import pictures  # matplotlib is slow to import, and a refusal should come at once

    results, (test_pixels, _) = training.results, training.test
    results.restore()
    if results.records:
        pictures.draw_curves(results.records, results.folder / "curves.png")
    pictures.draw_filters(training.model, results.folder / "filters.png")
    pictures.draw_reconstructions(training.model, test_pixels, results.folder / "reconstructions.png")
