"""From one checkpoint to the next: pretrain layer by layer, and then fine-tune.

This is what a run of any model does. stack.py and table.py have the two models' parts.
"""

import gc
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from tinygraph import SharedVariable
from tinygraph.data.labels import balanced_rows
from tinygraph.models.datasets import Dataset
from tinygraph.models.repeatable import in_large_batches
from tinygraph.scripts.trainer.checkpoint import Checkpoint, Record


class Diverged(Exception):
    """A cost or a weight is no longer finite."""


class Patience:
    """The tutorial's early stopping, which counts steps from 0."""

    def __init__(self, steps_per_epoch: int) -> None:
        self.steps_per_epoch = steps_per_epoch
        self.limit = 10 * steps_per_epoch
        self.best = math.inf

    def last_step(self, epoch: int) -> int:
        """Of an epoch, counted from 1."""
        return epoch * self.steps_per_epoch - 1

    def allows(self, epoch: int) -> bool:
        """An epoch that would be cut short is never validated, so it is not worth starting."""
        return self.last_step(epoch) <= self.limit

    def observe(self, epoch: int, error: float) -> None:
        """A clear improvement doubles the steps that are allowed."""
        if error < 0.995 * self.best:
            self.limit = max(self.limit, 2 * self.last_step(epoch))
        self.best = min(error, self.best)


class Steps(NamedTuple):
    """Those of one phase: a layer's pretraining, or the fine-tuning."""

    # Takes one or more of an epoch's remaining steps, and returns their costs.
    take_next: Callable[[Record, range], list[float]]
    optimiser_state: dict[str, SharedVariable]


class Epochs(ABC):
    """Goes on from `checkpoint`, or from the seed if that has no weights yet."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        data: Dataset,
        bars: bool,
        parameters: dict[str, SharedVariable],
        steps_per_epoch: int,
    ) -> None:
        self.checkpoint, self.settings = checkpoint, checkpoint.settings
        self.data, self.bars = data, bars
        self.parameters, self.steps_per_epoch = parameters, steps_per_epoch
        self.stop_requested = False
        self._predictor: Callable[[np.ndarray], np.ndarray] | None = None
        self._steps: Steps | None = None  # of the phase under way
        if checkpoint.weights:
            self.load(checkpoint.weights)
        else:
            self.checkpoint = self.snapshot([])

    @abstractmethod
    def begin_phase(self, record: Record, resumed: bool) -> Steps:
        """The steps of this epoch's phase. A `resumed` phase was begun by an earlier command."""

    @abstractmethod
    def denoised(self, clean: np.ndarray, level: float) -> list[np.ndarray]:
        """In shades of grey: the rows, a corrupted copy, and what the first layer makes of that."""

    @abstractmethod
    def predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function from rows to their classes, with the weights of the moment."""

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """The index of each row's class."""
        self._predictor = self._predictor or self.predictor()
        return in_large_batches(self._predictor, rows)

    def load(self, weights: dict[str, np.ndarray]) -> None:
        """Give the model these weights."""
        for name, array in weights.items():
            self.parameters[name].set_value(array)

    def random_states(self) -> list[list[Any]]:
        """Those that a checkpoint must hold."""
        return []

    def labelled_rows(self) -> np.ndarray:
        """The indices of the training rows to fine-tune on."""
        labels, settings = self.data.train[1], self.settings
        rows = np.flatnonzero(labels >= 0)
        if settings.labels is None:
            return rows
        return rows[balanced_rows(labels[rows], settings.labels, settings.seed)]

    def upcoming(self, records: list[Record]) -> Record | None:
        """The epoch that follows these, or None at the end of the run."""
        settings = self.settings
        if len(records) < len(settings.layers) * settings.pretrain_epochs:
            layer, epoch = divmod(len(records), settings.pretrain_epochs)
            return {"phase": "pretrain", "layer": layer, "epoch": epoch}
        patience, epoch = Patience(self.steps_per_epoch), 1
        for record in records[len(settings.layers) * settings.pretrain_epochs :]:
            patience.observe(epoch, record["valid_error"])
            epoch += 1
        impatient = settings.early_stopping and not patience.allows(epoch)
        if epoch > settings.finetune_epochs or impatient:
            return None
        return {"phase": "finetune", "epoch": epoch}

    def run_epoch(self) -> Checkpoint:
        """Replace `checkpoint` with the next. Once `stop_requested` is set, it ends early."""
        before = self.checkpoint
        record = self.upcoming(before.records)
        assert record is not None, "the run is finished"
        with np.errstate(all="ignore"):  # an overflow is reported once, as Diverged
            self._enter_phase(record)
            steps, total = self.take_steps(record, before.begun or {"steps": 0, "total": 0.0})
            if steps < self.steps_per_epoch:
                after = self.snapshot(before.records, record | {"steps": steps, "total": total})
            else:
                errors = self.validate(record) if record["phase"] == "finetune" else {}
                after = self.snapshot([*before.records, record | {"cost": total / steps} | errors])
        # A cost is computed before its step's update, so the last update is still unchecked.
        if not all(np.isfinite(array).all() for array in after.weights.values()):
            raise diverged("the weights became nan or infinite", record)
        self.checkpoint = after
        return after

    def _enter_phase(self, record: Record) -> None:
        """Make `_steps` those of this epoch, unless they are already."""
        resumed = phase_of(record) == phase_of(self.checkpoint.latest)
        if resumed and self._steps is not None:
            return
        self._steps = None
        gc.collect()  # the last layer's encoded rows must go before the next one's come
        self._steps = self.begin_phase(record, resumed)
        if resumed:
            for name, variable in self._steps.optimiser_state.items():
                variable.set_value(self.checkpoint.optimiser[name])

    def take_steps(self, record: Record, begun: Record) -> tuple[int, float]:
        """The epoch's remaining steps. Returns how many are done, and their total cost."""
        assert self._steps is not None
        done, total, steps = begun["steps"], begun["total"], self.steps_per_epoch
        hidden = None if self.bars else True
        title = describe(record)
        with tqdm(
            desc=title, total=steps, leave=False, disable=hidden, unit="step", initial=done
        ) as bar:
            while done < steps:
                costs = self._steps.take_next(record, range(done, steps))
                for cost in costs:  # one by one, so that the sum is the same wherever a run resumes
                    total += cost
                if not math.isfinite(total):
                    raise diverged(f"the cost became {total}", record)
                done += len(costs)
                bar.update(len(costs))
                if self.stop_requested:
                    break
        return done, total

    def validate(self, record: Record) -> Record:
        """The errors in percent, at the end of this epoch of fine-tuning."""
        sets = {"valid_error": self.data.valid, "test_error": self.data.test}
        wrong = {name: self.predict(x) != y for name, (x, y) in sets.items()}
        return {name: 100 * int(rows.sum()) / len(rows) for name, rows in wrong.items()}

    def snapshot(self, records: list[Record], begun: Record | None = None) -> Checkpoint:
        """The run as it is now, with these epochs behind it."""
        after = replace(
            self.checkpoint,
            records=records,
            begun=begun,
            finished=self.upcoming(records) is None,
            random=self.random_states(),
            weights=_values(self.parameters),
            optimiser=_values(self._steps.optimiser_state) if self._steps else {},
        )
        is_best = after.validated and after.progress is after.latest
        return replace(after, best=after.weights) if is_best else after


def _values(variables: dict[str, SharedVariable]) -> dict[str, np.ndarray]:
    return {name: variable.get_value() for name, variable in variables.items()}


def phase_of(record: Record) -> tuple[str, int | None]:
    """Equal for the epochs that share a step function."""
    return record["phase"], record.get("layer")


def diverged(what: str, record: Record) -> Diverged:
    """An error that names the epoch, and the flag to change."""
    return Diverged(f"{what} in {describe(record)}; lower --{record['phase']}-lr")


def describe(record: Record) -> str:
    """A moment of the run, in words."""
    if record["phase"] == "initial":
        return "the start"
    phase = f"pretraining layer {record['layer']}," if "layer" in record else "fine-tuning"
    step = f", step {record['steps']}" if "steps" in record else ""
    return f"{phase} epoch {record['epoch']}{step}"


def describe_epoch(record: Record) -> str:
    """A finished epoch's line."""
    errors = f", {describe_errors(record)}" if record["phase"] == "finetune" else ""
    return f"{describe(record)}: cost {record['cost']:.6f}{errors}"


def describe_errors(record: Record) -> str:
    """Those of an epoch of fine-tuning."""
    return f"validation error {record['valid_error']:.2f}%, test error {record['test_error']:.2f}%"
