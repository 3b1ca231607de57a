"""Bring many runs to their end. Their folders are named after their settings, to be found again."""

import hashlib
import json
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tinygraph.models.datasets import Dataset
from tinygraph.scripts.comparison.workers import Workers, hire
from tinygraph.scripts.refusal import Refusal
from tinygraph.scripts.trainer.checkpoint import Checkpoint, OtherRun, read_checkpoint
from tinygraph.scripts.trainer.epochs import Diverged, describe_epoch
from tinygraph.scripts.trainer.results import CHECKPOINT, Results, checkpoint_in
from tinygraph.scripts.trainer.settings import Settings


def key(*facts: Any) -> str:
    """A short name that stands for these facts."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:12]


def pretraining_of(settings: Settings) -> Settings | None:
    """Pretraining is a run of its own, shared by all that differ only in their fine-tuning."""
    return (
        replace(settings, finetune_epochs=0)
        if settings.pretrain_epochs and settings.finetune_epochs
        else None
    )


class Runs:
    """The runs in `root` that are wanted, and how far each has got."""

    def __init__(self, root: Path, data: Dataset) -> None:
        self.root, self.data, self.fingerprint = root, data, data.fingerprint
        self.names: dict[Path, tuple[str, Settings]] = {}  # of every run that is wanted
        self.needs: dict[Path, Path] = {}  # the pretraining that a run starts from
        self.finished: dict[Path, Checkpoint] = {}  # without arrays, which would fill the memory

    def folder(self, settings: Settings) -> Path:
        """Where the run with these settings belongs."""
        return self.root / key(settings.essentials(), self.fingerprint)

    def checkpoint(self, settings: Settings) -> Checkpoint:
        """The run as far as it got."""
        try:
            found = checkpoint_in(self.folder(settings), settings, self.fingerprint)
        except Refusal as refusal:
            raise Refusal(
                f"{refusal}. Delete {self.folder(settings)} to train that run again"
            ) from refusal
        pretraining = pretraining_of(settings)
        if pretraining and not found:
            return replace(self.checkpoint(pretraining), settings=settings, finished=False)
        return found or Checkpoint(settings, self.fingerprint)

    def adopt(self, folder: Path, candidates: list[Settings]) -> None:
        """Go on from a `train` run. At a constant rate, a shorter run starts a longer one."""
        for settings in candidates:
            endless = settings.schedule == "constant" and not settings.early_stopping
            may_differ = ["finetune_epochs", "early_stopping"] if endless else []
            with suppress(OtherRun):
                found = read_checkpoint(folder / CHECKPOINT, settings, self.fingerprint, may_differ)
                epochs = len(found.validated)
                if epochs + bool(found.begun) <= settings.finetune_epochs:
                    if endless:
                        found = replace(found, finished=epochs == settings.finetune_epochs)
                    if not (self.folder(settings) / CHECKPOINT).exists():
                        Results(self.folder(settings), self.data).save(found)
                    return
        raise Refusal(
            f"--reuse {folder} is not the start of any of these runs: "
            "its settings, seed or data differ"
        )

    def want(self, name: str, settings: Settings) -> None:
        """Add a run, and the pretraining that it needs."""
        folder = self.folder(settings)
        if folder in self.names:
            return
        checkpoint, pretraining = self.checkpoint(settings), pretraining_of(settings)
        if checkpoint.finished:
            Results(folder, self.data).publish(checkpoint)
            self.note_finished(folder, checkpoint)
        elif pretraining and not (folder / CHECKPOINT).exists():
            self.want(name, pretraining)
            self.needs[folder] = self.folder(pretraining)
        self.names[folder] = name, settings

    def note_finished(self, folder: Path, checkpoint: Checkpoint) -> None:
        """Keep its records for the report."""
        self.finished[folder] = replace(checkpoint, weights={}, best={}, optimiser={})

    def finish(self, jobs: int, scheduler: str | None) -> None:
        """Train every run that is wanted and not finished."""
        waiting = [folder for folder in self.names if folder not in self.finished]
        if not waiting:
            return
        advice = "The same command goes on from the checkpoints"
        try:
            with hire(self.data, jobs, scheduler) as workers:
                failures = self.keep_busy(workers, waiting)
        except (BrokenExecutor, CancelledError) as error:
            lost = "the scheduler" if scheduler else "a worker process, perhaps for want of memory"
            raise Refusal(f"lost {lost}. {advice}") from error
        except KeyboardInterrupt:
            raise KeyboardInterrupt(advice) from None
        if failures:
            raise Refusal(
                f"{failures[0]}. Runs that failed: {len(failures)}; the finished ones are kept"
            )

    def is_ready(self, folder: Path) -> bool:
        """Whether the pretraining that the run starts from is done."""
        return folder not in self.needs or self.needs[folder] in self.finished

    def keep_busy(self, workers: Workers, waiting: list[Path]) -> list[str]:
        """One run for each worker. Returns a line for each run that diverged.

        A run's next epoch is sent when its own worker is the idle one, which still has its model.
        """
        running: dict[Future, Results] = {}
        failures: list[str] = []
        while True:
            idle = max(0, workers.capacity() - len(running))
            for folder in list(filter(self.is_ready, waiting))[:idle]:
                waiting.remove(folder)
                _, settings = self.names[folder]
                running[workers.submit(self.checkpoint(settings))] = Results(folder, self.data)
            if not running:
                return failures
            # Not for long: workers may join, and on Windows Ctrl-C does not end a wait.
            done, _ = wait(running, timeout=1, return_when=FIRST_COMPLETED)
            for future in done:
                results, after = running.pop(future), future.result()
                name, _ = self.names[results.folder]
                if isinstance(after, Diverged):
                    failures.append(f"{name}: {after}")
                    continue
                results.save(after)
                print(f"{name}: {describe_epoch(after.latest)}", flush=True)
                if after.finished:
                    self.note_finished(results.folder, after)
                else:
                    running[workers.submit(after)] = results
