"""A run's folder: its metrics, and the model file with the best weights so far."""

import itertools
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from tinygraph import SharedVariable
from tinygraph.models import StackedDenoisingAutoencoder
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.settings import Settings

FORMAT_VERSION = 1  # of model.npz, which docs/training.md describes
LOGS = ["metrics.jsonl", "validation_error.txt", "test_error.txt"]
FILES = [*LOGS, "model.npz", "curves.png", "filters.png", "reconstructions.png"]

Record = dict[str, Any]  # a line of metrics.jsonl


def check_folder(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise Refusal(f"--out {folder} is a file, not a folder")
    if not overwrite and any((folder / name).exists() for name in FILES):
        raise Refusal(f"{folder} already holds a run; choose another --out, or pass --overwrite")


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


def named_parameters(model: StackedDenoisingAutoencoder) -> dict[str, SharedVariable]:
    named = {"W_out": model.log_layer.W, "b_out": model.log_layer.b}
    for number, layer in enumerate(model.autoencoder_layers):
        named |= {f"W_{number}": layer.W, f"b_{number}": layer.b, f"b_prime_{number}": layer.b_prime}
    return named


class Results:
    """Writes as the run goes, so that whatever ends it, the finished epochs are on disk."""

    def __init__(self, folder: Path, overwrite: bool, model: StackedDenoisingAutoencoder, settings: Settings) -> None:
        self.folder, self.settings, self.parameters = folder, settings, named_parameters(model)
        self.model_path = folder / "model.npz"
        self.records: list[Record] = []
        folder.mkdir(parents=True, exist_ok=True)
        if overwrite:
            for name in FILES:
                (folder / name).unlink(missing_ok=True)
        for name in LOGS:
            (folder / name).touch(exist_ok=False)  # fails if another run took the folder after we checked it
        self.save({"phase": "initial"})

    def log(self, record: Record) -> None:
        self.records.append(record)
        self.append("metrics.jsonl", json.dumps(record))
        if record["phase"] == "finetune":
            self.append("validation_error.txt", f"{record['epoch']}\t{record['valid_error']}")
            self.append("test_error.txt", f"{record['epoch']}\t{record['test_error']}")

    def append(self, name: str, line: str) -> None:
        with (self.folder / name).open("a", encoding="utf-8") as file:
            print(line, file=file)

    def save(self, progress: Record) -> None:
        """Replace model.npz in one move, so that it is never half written."""
        arrays: dict[str, Any] = {name: parameter.get_value() for name, parameter in self.parameters.items()}
        arrays |= {"settings": json.dumps(asdict(self.settings)), "progress": json.dumps(progress)}
        partial = self.folder / "model.npz.partial"
        try:
            with partial.open("wb") as file:
                np.savez(file, format_version=FORMAT_VERSION, **arrays)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.model_path)
        finally:
            partial.unlink(missing_ok=True)
        self.saved = progress

    def restore(self) -> None:
        """Put the saved weights back into the model."""
        with np.load(self.model_path) as arrays:
            for name, parameter in self.parameters.items():
                parameter.set_value(arrays[name])
