"""`tinygraph train`: check the flags and the data, train, and say what came of it."""

import argparse
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import tinygraph
from tinygraph.data import Dataset
from tinygraph.scripts import report
from tinygraph.scripts.checkpoint import Checkpoint, read_whole
from tinygraph.scripts.epochs import Diverged, Epochs, describe, describe_epoch, describe_errors
from tinygraph.scripts.loading import is_own_data, is_table, load
from tinygraph.scripts.refusal import Refusal, one_line_endings
from tinygraph.scripts.results import (
    CHECKPOINT,
    Results,
    check_folder,
    checkpoint_in,
    claim,
    fresh_folder,
    latest_folder,
    locked,
)
from tinygraph.scripts.settings import PRESETS, Settings, TableSettings, add_settings, settings_from
from tinygraph.scripts.training import training_of

_HIGHEST_TABLE_RATE = 0.1  # beyond it, relu units die and the table preset learns nothing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, default_preset="table for a table or pictures, and otherwise quick")
    add_folder_arguments(parser)


def add_folder_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that say where a run goes."""
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="for the results (default: a new folder in runs/)")
    add("--overwrite", action="store_true", help="replace the run that --out holds")
    add("--resume", action="store_true", help="go on from the checkpoint of the same command")


def main(arguments: argparse.Namespace) -> int:
    with one_line_endings(arguments.command), ExitStack() as locks:
        preset = arguments.preset or default_preset(arguments)
        settings = settings_from(arguments, PRESETS[preset])
        training, results = prepare(arguments, settings, preset, locks)
        train(training, results)
        checkpoint, comparison = training.checkpoint, None
        if checkpoint.validated and is_own_data(training.data):
            comparison = report.compare(training)
            comparison.write(results.folder / "report.json")
        draw(training, results.folder, comparison)
        if comparison:
            print(*comparison.lines(), sep="\n")
        if checkpoint.validated:
            which = "final" if isinstance(settings, TableSettings) else "best"
            print(f"{which} {describe_errors(checkpoint.progress)}")
    return 0


def default_preset(arguments: argparse.Namespace) -> str:
    """The table preset for a table, unless the command or its run was meant for the quick one."""
    if not is_table(arguments.data):
        return "quick"
    rate = max(arguments.pretrain_lr or 0, arguments.finetune_lr or 0)
    if rate > _HIGHEST_TABLE_RATE:
        print(f"using the quick preset, since a rate of {rate:g} is too high for --preset table")
        return "quick"
    if not arguments.resume:
        return "table"
    if arguments.out:
        path = arguments.out.expanduser() / CHECKPOINT
        is_stack = path.exists() and read_whole(path)[0] is Settings
    else:
        is_stack = has_begun(arguments, "quick") and not has_begun(arguments, "table")
    return "quick" if is_stack else "table"


def has_begun(arguments: argparse.Namespace, preset: str) -> bool:
    """Whether runs/ holds a run of this command with that preset."""
    if any(Path("runs").glob(f"{preset}-*/{CHECKPOINT}")):
        with suppress(Refusal, ValueError):
            settings, data, _ = load(arguments, settings_from(arguments, PRESETS[preset]))
            return bool(latest_folder(preset, runnable(settings, data), data.fingerprint))
    return False


def runnable(settings: Settings, data: Dataset) -> Settings:
    """Without labels there is no fine-tuning."""
    return settings if data.classes else replace(settings, finetune_epochs=0)


def prepare(
    arguments: argparse.Namespace, settings: Settings, stem: str, locks: ExitStack
) -> tuple[Epochs, Results]:
    """Everything that can be refused comes before the first write. `locks` gets the folder's."""
    folder, may_replace = arguments.out and arguments.out.expanduser(), arguments.overwrite
    is_locked = bool(folder and folder.is_dir())
    if is_locked:
        locks.enter_context(locked(folder))
    if folder:
        check_folder(folder, arguments.overwrite or arguments.resume)
    settings, data, notes = load(arguments, settings)
    if tinygraph.config.device != "cpu" or tinygraph.config.native == "on":
        # A back end is checked at its first use.
        tinygraph.function([], tinygraph.shared(data.train[0][0]) * 2)()
    if settings.finetune_epochs and not data.classes:
        notes.append("the data has no labels (see --label-column), so it is only pretrained")
    for note in notes:
        print(note)
    settings = runnable(settings, data)
    start, found = Checkpoint(settings, data.fingerprint), None
    if arguments.resume and not folder:
        folder = latest_folder(stem, settings, start.fingerprint)
        is_locked = folder is not None
        if folder is not None:
            locks.enter_context(locked(folder))
    if arguments.resume and is_locked:
        found = checkpoint_in(folder, settings, start.fingerprint)
        may_replace = True  # without a checkpoint it holds nothing, or it would have been refused

    training = training_of(found or start, data)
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
    print(f"training {shape_of(settings, data)} on {rows}, into {results.folder}", flush=True)
    if found:
        print(f"resuming after {describe(found.latest)}")
    elif arguments.resume:
        print("there is no checkpoint yet, so starting afresh")
    return training, results


def shape_of(settings: Settings, data: Dataset) -> str:
    """Such as 784-256-256-10."""
    sizes = [data.width, *settings.layers] + [len(data.classes)] * bool(settings.finetune_epochs)
    shape = "-".join(map(str, sizes))
    several = isinstance(settings, TableSettings) and settings.nets > 1
    return f"{settings.nets} nets of {shape}" if several else shape  # type: ignore[attr-defined]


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
    training: Epochs, folder: Path, comparison: report.Comparison | None = None, codes: bool = False
) -> None:
    """The pictures of a finished run."""
    # matplotlib is slow to import, and a refusal should come at once.
    from tinygraph.scripts import pictures

    model, data = training.model, training.data
    if training.checkpoint.records:
        pictures.draw_curves(training.checkpoint.records, folder / "curves.png")
    pictures.draw_sheets([pictures.filters(model, data)], folder / "filters.png")
    pictures.draw_sheets([pictures.reconstructions(model, data)], folder / "reconstructions.png")
    if comparison:
        pictures.draw_confusion(comparison.confusion, data.classes, folder / "confusion.png")
    if codes:
        pictures.draw_codes(model, data, folder / "codes.png")
