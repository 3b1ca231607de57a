"""One command's run: check its folder and its data, train, and draw what came of it."""

import argparse
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

import tinygraph
from tinygraph.models.datasets import Dataset
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.trainer.baselines import Baselines
from tinygraph.scripts.trainer.checkpoint import Checkpoint, OtherRun
from tinygraph.scripts.trainer.epochs import Diverged, Epochs, describe, describe_epoch
from tinygraph.scripts.trainer.loading import load, load_as_earlier
from tinygraph.scripts.trainer.results import (
    Results,
    check_folder,
    checkpoint_in,
    claim,
    fresh_folder,
    latest_folder,
    locked,
    remove_unused,
)
from tinygraph.scripts.trainer.settings import Settings, StackSettings, TableSettings
from tinygraph.scripts.trainer.stack import StackTraining
from tinygraph.scripts.trainer.table import TableTraining

Training = TypeVar("Training", bound=Epochs)

_TRAININGS: dict[type[Settings], Callable[[Checkpoint, Dataset, bool], Epochs]] = {
    StackSettings: StackTraining,
    TableSettings: TableTraining,
}


def training_of(checkpoint: Checkpoint, data: Dataset, bars: bool = True) -> Epochs:
    """The one that the checkpoint's settings are for."""
    return _TRAININGS[type(checkpoint.settings)](checkpoint, data, bars)


def add_folder_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that say where a run goes."""
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="for the results (default: a new folder in runs/)")
    add("--overwrite", action="store_true", help="replace the run that --out holds")
    add("--resume", action="store_true", help="go on from the checkpoint of the same command")


def prepare(
    arguments: argparse.Namespace,
    settings: Settings,
    stem: str,
    locks: ExitStack,
    make_training: Callable[[Checkpoint, Dataset], Training],
) -> tuple[Training, Results]:
    """Everything that can be refused comes before the first write. `locks` gets the folder's."""
    folder = arguments.out and arguments.out.expanduser()
    may_replace = arguments.overwrite
    is_locked = bool(folder and folder.is_dir())
    if is_locked:
        locks.enter_context(locked(folder))
    if folder:
        check_folder(folder, arguments.overwrite or arguments.resume)
    settings, data, notes = load(arguments, settings)
    if tinygraph.config.device != "cpu" or tinygraph.config.native == "on":
        # A back end is checked at its first use.
        tinygraph.function([], tinygraph.shared(data.train[0][0]) * 2)()
    tinygraph.config.native = settings.native(tinygraph.config.native)
    if settings.finetune_epochs and not data.classes:
        settings = replace(settings, finetune_epochs=0)
        notes.append("the data has no labels (see --label-column), so it is only pretrained")

    def find_run(data: Dataset) -> tuple[Path | None, Checkpoint | None]:
        """The folder to go on in, and its checkpoint if it has one."""
        if folder:
            return folder, checkpoint_in(folder, settings, data.fingerprint) if is_locked else None
        latest = latest_folder(stem, settings, data.fingerprint)
        if latest is None:
            return None, None
        locks.enter_context(locked(latest))
        return latest, checkpoint_in(latest, settings, data.fingerprint)

    found = None
    if arguments.resume:
        try:
            resumed_folder, found = find_run(data)
        except OtherRun as refusal:
            try:
                data = load_as_earlier(arguments, settings)
                resumed_folder, found = find_run(data)
            except (OtherRun, ValueError):
                raise refusal from None
            notes = ["an earlier release began this run, so the data is prepared as it was then"]
        if resumed_folder and not folder:
            folder, is_locked = resumed_folder, True
        # Without a checkpoint the folder holds nothing, or it would have been refused.
        may_replace = may_replace or is_locked
    for note in notes:
        print(note)

    start = Checkpoint(settings, data.fingerprint)
    training = make_training(found or start, data)
    results = Results(folder or fresh_folder(stem), data)
    if not is_locked:
        results.folder.mkdir(parents=True, exist_ok=True)
        locks.enter_context(locked(results.folder))
    if found:
        results.publish(found)
    else:
        claim(results.folder, may_replace)
        results.save(training.checkpoint)

    rows = f"{len(data.train[0])} rows of {settings.data}"
    print(f"training {settings.shape(data)} on {rows}, into {results.folder}", flush=True)
    if found:
        print(f"resuming after {describe(found.latest)}")
    elif arguments.resume:
        print("there is no checkpoint yet, so starting afresh")
    return training, results


def train(training: Epochs, results: Results) -> None:
    """Run the remaining epochs, and save after each."""

    def what_is_saved() -> str:
        moment = describe(training.checkpoint.progress)
        return f"{results.folder / 'model.npz'} has the weights from {moment}"

    with stopping_between_steps(training):
        while not training.checkpoint.finished:
            began = time.perf_counter()
            try:
                checkpoint = training.run_epoch()
                results.save(checkpoint)
            except Diverged as error:
                raise Refusal(f"{error}. {what_is_saved()}") from error
            except OSError as error:
                raise Refusal(
                    f"cannot write to {results.folder}: {error.strerror}. Go on with --resume"
                ) from error
            if not checkpoint.begun:
                seconds = time.perf_counter() - began
                print(f"{describe_epoch(checkpoint.latest)} ({seconds:.1f} s)", flush=True)
            if training.stop_requested:
                raise KeyboardInterrupt(f"{what_is_saved()}. Go on with --resume")
    epochs = len(training.checkpoint.validated)
    if epochs < training.settings.finetune_epochs:
        print(f"stopping early after epoch {epochs}: the validation error has stopped falling")
    print(what_is_saved())
    training.load(training.checkpoint.best)  # what is scored and drawn next is what was saved


@contextmanager
def stopping_between_steps(training: Epochs) -> Iterator[None]:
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


def draw(
    training: Epochs,
    folder: Path,
    baselines: Baselines | None = None,
    codes: np.ndarray | None = None,
) -> None:
    """The pictures of a finished run. `codes` are those of the first test rows."""
    # matplotlib is slow to import, and a refusal should come at once.
    from tinygraph.scripts.trainer import pictures

    if training.checkpoint.records:
        pictures.draw_curves(training.checkpoint.records, folder / "curves.png")
    if training.data.images:
        pictures.draw_sheets([pictures.filters(training)], folder / "filters.png")
        rebuilt = pictures.reconstructions(training, training.settings.corruption[0])
        pictures.draw_sheets([rebuilt], folder / "reconstructions.png")
    if baselines:
        pictures.draw_confusion(
            baselines.confusion, training.data.classes, folder / "confusion.png"
        )
    if codes is not None:
        pictures.draw_codes(codes, training.data, folder / "codes.png")
    remove_unused(folder)
