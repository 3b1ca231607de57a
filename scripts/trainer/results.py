"""A run's folder. The checkpoint is written first, and the other files are copied from it."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from tinygraph.data.files import replacing
from tinygraph.models.datasets import Dataset
from tinygraph.models.saved import assembled, save_model
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.trainer.checkpoint import (
    Checkpoint,
    OtherRun,
    Record,
    read_checkpoint,
    write_checkpoint,
)
from tinygraph.scripts.trainer.settings import Settings

CHECKPOINT = "checkpoint.npz"
LOGS = ["metrics.jsonl", "validation_error.txt", "test_error.txt"]
PICTURES = ["curves.png", "filters.png", "reconstructions.png", "codes.png", "confusion.png"]
WRITTEN_LAST = [*PICTURES, "reconstruction_error.json", "report.json"]
FILES = [*WRITTEN_LAST, "model.npz", *LOGS, CHECKPOINT]
LOCK = "in-use.lock"


def check_folder(folder: Path, may_hold_a_run: bool) -> None:
    """Refuse an --out in which something would be lost."""
    if folder.exists() and not folder.is_dir():
        raise Refusal(f"--out {folder} is a file, not a folder")
    if not may_hold_a_run and any((folder / name).exists() for name in FILES):
        raise Refusal(
            f"{folder} already holds a run; choose another --out, or pass --resume or --overwrite"
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands out. The system holds the lock, so it ends with a killed process too."""
    import filelock

    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise Refusal(
            f"{folder} is in use by another run; wait for that to end, or choose another --out"
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes no open file, and there the library does it
            (folder / LOCK).unlink()
        lock.release()


def fresh_folder(stem: str) -> Path:
    """The first free runs/STEM-N. Making it is the test, so two commands get two folders."""
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = Path("runs", f"{stem}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def checkpoint_in(folder: Path, settings: Settings, fingerprint: str) -> Checkpoint | None:
    """None if the run was stopped before it had written anything."""
    if (folder / CHECKPOINT).exists():
        return read_checkpoint(folder / CHECKPOINT, settings, fingerprint)
    if any(path.exists() and path.stat().st_size for path in (folder / name for name in FILES)):
        raise Refusal(f"cannot resume: {folder} holds a run, but no {CHECKPOINT}")
    return None


def latest_folder(stem: str, settings: Settings, fingerprint: str) -> Path | None:
    """The runs/STEM-N that these settings and this data last wrote to."""
    others, paths = [], Path("runs").glob(f"{stem}-*/{CHECKPOINT}")
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
        try:
            read_checkpoint(path, settings, fingerprint)
            return path.parent
        except OtherRun as refusal:
            others.append(refusal)
    if others:
        raise others[0]
    return None


def claim(folder: Path, overwrite: bool) -> None:
    """Make a locked folder ready for a new run."""
    check_folder(folder, overwrite)  # another run may have come and gone since the first look
    # Emptied and not deleted, so that each keeps its permissions and a link stays one.
    for name in FILES:
        if name != CHECKPOINT and (folder / name).exists():
            with replacing(folder / name):
                pass


def remove_unused(folder: Path) -> None:
    """At a run's end, the files that `claim` emptied and that this run has no use for."""
    for path in (folder / name for name in WRITTEN_LAST):
        if path.is_file() and not path.stat().st_size:
            path.unlink()


class Results:
    """Writes as the run goes, so that whatever ends it, the finished epochs are on disk."""

    def __init__(self, folder: Path, data: Dataset) -> None:
        self.folder, self.data = folder, data
        self.progress: Record | None = None  # of model.npz

    def save(self, checkpoint: Checkpoint) -> None:
        """Write the checkpoint, and all that follows from it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        write_checkpoint(self.folder / CHECKPOINT, checkpoint)
        self.publish(checkpoint)

    def publish(self, checkpoint: Checkpoint) -> None:
        """Bring the other files up to the checkpoint, wherever an earlier command left them."""
        if checkpoint.progress != self.progress:
            self.save_model(checkpoint)
            self.progress = checkpoint.progress
        self.log("metrics.jsonl", [json.dumps(record) for record in checkpoint.records])
        for name, key in [
            ("validation_error.txt", "valid_error"),
            ("test_error.txt", "test_error"),
        ]:
            self.log(name, [f"{record['epoch']}\t{record[key]}" for record in checkpoint.validated])
        if checkpoint.finished:
            for partial in self.folder.glob("*.npz.*.partial"):  # what kill -9 left
                partial.unlink(missing_ok=True)

    def save_model(self, checkpoint: Checkpoint) -> None:
        """Before the first validation, the model has no classifier."""
        settings, latest = checkpoint.settings, checkpoint.weights
        weights = checkpoint.best or {name: latest[name] for name in latest if "_out" not in name}
        activations = [settings.activations] * len(settings.layers)
        model = assembled(weights, activations, self.data, asdict(settings), checkpoint.progress)
        save_model(self.folder / "model.npz", model)

    def log(self, name: str, lines: list[str]) -> None:
        """Write over the old lines without emptying the file, so a reader sees it only grow."""
        path = self.folder / name
        path.touch()
        with path.open("r+b") as file:
            file.write("".join(f"{line}\n" for line in lines).encode())
            file.truncate()
