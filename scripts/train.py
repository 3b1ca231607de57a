"""`tinygraph train`: check the flags and the data, train, and say what came of it."""

import argparse
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import tinygraph
from tinygraph.models import Dataset, read_dataset
from tinygraph.scripts.checkpoint import Checkpoint
from tinygraph.scripts.datasets import locate
from tinygraph.scripts.refusal import Refusal, one_line_endings
from tinygraph.scripts.results import (
    Results,
    check_folder,
    checkpoint_in,
    claim,
    fresh_folder,
    latest_folder,
)
from tinygraph.scripts.settings import PRESETS, Settings, add_settings, settings_from
from tinygraph.scripts.training import (
    Diverged,
    Training,
    configure,
    describe,
    describe_epoch,
    describe_errors,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser)
    add_folder_arguments(parser)


def add_folder_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="folder for the results (default: a new one in runs/)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the run that --out holds")
    parser.add_argument(
        "--resume", action="store_true", help="go on from the checkpoint of the same command"
    )


def main(arguments: argparse.Namespace) -> int:
    with one_line_endings(arguments.command):
        training, results = prepare(
            arguments, settings_from(arguments, PRESETS[arguments.preset]), arguments.preset
        )
        train(training, results)
        draw(training, results.folder)
        if training.checkpoint.validated:
            print(f"best {describe_errors(training.checkpoint.progress)}")
    return 0


def load(arguments: argparse.Namespace, settings: Settings) -> Dataset:
    configure(arguments.device, arguments.native)
    data = read_dataset(locate(settings.data), settings.label_column, settings.seed)
    rows = len(data.train[0])
    for flag, value in [("--batch-size", settings.batch_size), ("--labels", settings.labels or 0)]:
        if value > rows:
            raise Refusal(f"{flag} {value} is larger than the training set, which has {rows} rows")
    return data


def prepare(
    arguments: argparse.Namespace, settings: Settings, stem: str
) -> tuple[Training, Results]:
    """Everything that can be refused comes before the first write."""
    folder = arguments.out and arguments.out.expanduser()
    if folder:
        check_folder(folder, arguments.overwrite or arguments.resume)
    data = load(arguments, settings)
    if tinygraph.config.device != "cpu" or tinygraph.config.native == "on":
        tinygraph.function(
            [], tinygraph.shared(data.train[0][0]) * 2
        )()  # a back end is checked at its first use
    if settings.finetune_epochs and not data.classes:
        print("the data has no labels (see --label-column), so it is only pretrained")
        settings = replace(settings, finetune_epochs=0)
    start, found = Checkpoint(settings, data.fingerprint), None
    if arguments.resume and (folder := folder or latest_folder(stem, settings, start.fingerprint)):
        found = checkpoint_in(folder, settings, start.fingerprint)
    training, results = Training(found or start, data), Results(folder or fresh_folder(stem), data)
    if found:
        results.publish(found)
    else:
        claim(results.folder, arguments.overwrite or arguments.resume)
        results.save(training.checkpoint)
    shape = "-".join(
        map(
            str,
            [data.width, *settings.layers] + [len(data.classes)] * bool(settings.finetune_epochs),
        )
    )
    print(
        f"training {shape} on {len(data.train[0])} rows of {settings.data}, into {results.folder}",
        flush=True,
    )
    if arguments.resume:
        print(
            f"resuming after {describe(found.latest)}"
            if found
            else "there is no checkpoint yet, so starting afresh"
        )
    return training, results


def train(training: Training, results: Results) -> None:
    def what_is_saved() -> str:
        return f"{results.folder / 'model.npz'} has the weights from {describe(training.checkpoint.progress)}"

    with stopping_between_steps(training):
        while not training.checkpoint.finished:
            began = time.perf_counter()
            try:
                results.save(checkpoint := training.run_epoch())
            except Diverged as error:
                raise Refusal(f"{error}. {what_is_saved()}") from error
            except OSError as error:
                raise Refusal(
                    f"cannot write to {results.folder}: {error.strerror}. Go on with --resume"
                ) from error
            if not checkpoint.begun:
                print(
                    f"{describe_epoch(checkpoint.latest)} ({time.perf_counter() - began:.1f} s)",
                    flush=True,
                )
            if training.stop_requested:
                raise KeyboardInterrupt(f"{what_is_saved()}. Go on with --resume")
    if (epochs := len(training.checkpoint.validated)) < training.settings.finetune_epochs:
        print(f"stopping early after epoch {epochs}: the validation error has stopped falling")
    print(what_is_saved())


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


def draw(training: Training, folder: Path, codes: bool = False) -> None:
    from tinygraph.scripts import (
        pictures,  # matplotlib is slow to import, and a refusal should come at once
    )

    checkpoint, data = training.checkpoint, training.data
    for name, array in checkpoint.best.items():
        training.parameters[name].set_value(array)
    if checkpoint.records:
        pictures.draw_curves(checkpoint.records, folder / "curves.png")
    pictures.draw_sheets([pictures.filters(training.model, data)], folder / "filters.png")
    pictures.draw_sheets(
        [pictures.reconstructions(training.model, data)], folder / "reconstructions.png"
    )
    if codes:
        pictures.draw_codes(training.model, data, folder / "codes.png")
