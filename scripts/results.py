"""A run's folder. The checkpoint is written first, and the metrics and the model file are copied from it."""

import itertools
import json
from dataclasses import asdict
from pathlib import Path

from tinygraph.models import Dataset, save_model
from tinygraph.scripts.checkpoint import (
    Checkpoint,
    OtherRun,
    Record,
    read_checkpoint,
    write_checkpoint,
)
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.settings import Settings

CHECKPOINT = "checkpoint.npz"
LOGS = ["metrics.jsonl", "validation_error.txt", "test_error.txt"]
PICTURES = ["curves.png", "filters.png", "reconstructions.png", "codes.png"]
FILES = [*PICTURES, "reconstruction_error.json", "model.npz", *LOGS, CHECKPOINT]


def check_folder(folder: Path, may_hold_a_run: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise Refusal(f"--out {folder} is a file, not a folder")
    if not may_hold_a_run and any((folder / name).exists() for name in FILES):
        raise Refusal(
            f"{folder} already holds a run; choose another --out, or pass --resume or --overwrite"
        )


def fresh_folder(stem: str) -> Path:
    """The first free runs/STEM-N. Making it is the test, so two commands at once get two folders."""
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        try:
            (folder := Path("runs", f"{stem}-{number}")).mkdir()
            break
        except FileExistsError:
            continue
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
    others = []
    for path in sorted(
        Path("runs").glob(f"{stem}-*/{CHECKPOINT}"), key=lambda path: -path.stat().st_mtime
    ):
        try:
            read_checkpoint(path, settings, fingerprint)
            return path.parent
        except OtherRun as refusal:
            others.append(refusal)
    if others:
        raise others[0]
    return None


def claim(folder: Path, overwrite: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES if overwrite else []:
        (folder / name).unlink(missing_ok=True)
    (folder / LOGS[0]).touch(
        exist_ok=False
    )  # fails if another run took the folder after we checked it


class Results:
    """Writes as the run goes, so that whatever ends it, the finished epochs are on disk."""

    def __init__(self, folder: Path, data: Dataset) -> None:
        self.folder, self.data = folder, data
        self.progress: Record | None = None  # of model.npz

    def save(self, checkpoint: Checkpoint) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_checkpoint(self.folder / CHECKPOINT, checkpoint)
        self.publish(checkpoint)

    def publish(self, checkpoint: Checkpoint) -> None:
        """Bring the other files up to the checkpoint, wherever an earlier command left them."""
        if checkpoint.progress != self.progress:
            unfinished = {
                name: array
                for name, array in checkpoint.weights.items()
                if not name.endswith("_out")
            }
            weights, settings = checkpoint.best or unfinished, asdict(checkpoint.settings)
            save_model(self.folder / "model.npz", weights, self.data, settings, checkpoint.progress)
            self.progress = checkpoint.progress
        self.log("metrics.jsonl", [json.dumps(record) for record in checkpoint.records])
        self.log(
            "validation_error.txt",
            [f"{r['epoch']}\t{r['valid_error']}" for r in checkpoint.validated],
        )
        self.log(
            "test_error.txt", [f"{r['epoch']}\t{r['test_error']}" for r in checkpoint.validated]
        )
        for partial in self.folder.glob("*.npz.*.partial") if checkpoint.finished else []:
            partial.unlink(missing_ok=True)  # what kill -9 left

    def log(self, name: str, lines: list[str]) -> None:
        """Write over the old lines without emptying the file first, so that a reader sees it only grow."""
        (path := self.folder / name).touch()
        with path.open("r+b") as file:
            file.write("".join(f"{line}\n" for line in lines).encode())
            file.truncate()
