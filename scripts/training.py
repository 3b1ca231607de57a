"""The two training loops: pretrain layer by layer, then fine-tune until the validation error stops falling."""

import gc
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm import tqdm

import tinygraph
from tinygraph import SharedVariable
from tinygraph.models import StackedDenoisingAutoencoder
from tinygraph.scripts.results import Record, Results
from tinygraph.scripts.settings import Settings

LARGE_BATCH = 1000  # rows at a time, where no weight changes in between
ENCODED_BYTES_LIMIT = 400_000_000  # a fixed figure, so that a run does not depend on what else the machine is doing


class Diverged(Exception):
    """A cost or a weight is no longer finite."""


class Patience:
    """The tutorial's early stopping, which counts steps from 0."""

    def __init__(self, steps_per_epoch: int) -> None:
        self.steps_per_epoch = steps_per_epoch
        self.limit = 10 * steps_per_epoch
        self.best = math.inf

    def last_step(self, epoch: int) -> int:
        return epoch * self.steps_per_epoch - 1

    def allows(self, epoch: int) -> bool:
        """An epoch that would be cut short is never validated, so it is not worth starting."""
        return self.last_step(epoch) <= self.limit

    def is_best(self, epoch: int, error: float) -> bool:
        if error < 0.995 * self.best:
            self.limit = max(self.limit, 2 * self.last_step(epoch))
        improved, self.best = error < self.best, min(error, self.best)
        return improved


def in_large_batches(function: Callable[..., Any], rows: np.ndarray) -> np.ndarray:
    first = function(rows[:LARGE_BATCH])
    result = np.empty((len(rows), *first.shape[1:]), first.dtype)  # filled in place: joining pieces would double it
    result[:LARGE_BATCH] = first
    for start in range(LARGE_BATCH, len(rows), LARGE_BATCH):
        result[start : start + LARGE_BATCH] = function(rows[start : start + LARGE_BATCH])
    return result


class Training:
    def __init__(
        self,
        model: StackedDenoisingAutoencoder,
        datasets: list[tuple[SharedVariable, SharedVariable]],
        settings: Settings,
        results: Results,
    ) -> None:
        self.model, self.datasets, self.settings, self.results = model, datasets, settings, results
        self.train, self.valid, self.test = ((x.get_value(borrow=True), y.get_value()) for x, y in datasets)
        self.steps_per_epoch = len(self.train[0]) // settings.batch_size
        self.stop_requested = False

    def run(self) -> None:
        with np.errstate(all="ignore"):  # an overflow is reported once, as Diverged
            for layer in range(self.model.n_layers if self.settings.pretrain_epochs else 0):
                self.pretrain(layer)
                gc.collect()  # this layer's encoded rows must go before the next one's come
            if self.settings.finetune_epochs:
                self.finetune()

    def pretraining_step(self, layer: int) -> Callable[..., Any]:
        """The layers below are frozen, so their output is computed once if it fits, and not again at each step."""
        model, (pixels, _), batch_size = self.model, self.train, self.settings.batch_size
        autoencoder = model.autoencoder_layers[layer]
        if layer == 0 or len(pixels) * autoencoder.n_visible * pixels.itemsize > ENCODED_BYTES_LIMIT:
            return model.pretraining_function(layer, self.datasets[0][0], batch_size)
        codes = in_large_batches(tinygraph.function([model.x], autoencoder.x), pixels)
        return model.pretraining_function(layer, tinygraph.shared(codes, borrow=True), batch_size, encoded=True)

    def pretrain(self, layer: int) -> None:
        step = self.pretraining_step(layer)
        arguments = self.settings.corruption[layer], self.settings.pretrain_lr
        for epoch in range(self.settings.pretrain_epochs):
            record: Record = {"phase": "pretrain", "layer": layer, "epoch": epoch}
            record["cost"] = self.run_epoch(record, step, *arguments)
            self.results.save(record)
            self.report(record, f"cost {record['cost']:.6f}")

    def finetune(self) -> None:
        model, settings = self.model, self.settings
        step, _, _ = model.build_finetune_functions(self.datasets, settings.batch_size, settings.finetune_lr)
        predict = tinygraph.function([model.x], model.log_layer.y_pred)
        patience = Patience(self.steps_per_epoch)
        for epoch in range(1, settings.finetune_epochs + 1):
            if settings.early_stopping and not patience.allows(epoch):
                print(f"stopping early after epoch {epoch - 1}: the validation error has stopped falling")
                break
            record: Record = {"phase": "finetune", "epoch": epoch}
            record["cost"] = self.run_epoch(record, step)
            for name, (pixels, labels) in [("valid_error", self.valid), ("test_error", self.test)]:
                record[name] = 100 * int(np.sum(in_large_batches(predict, pixels) != labels)) / len(labels)
            if patience.is_best(epoch, record["valid_error"]):
                self.results.save(record)
            self.report(record, f"cost {record['cost']:.6f}, {describe_errors(record)}")

    def run_epoch(self, record: Record, step: Callable[..., Any], *arguments: float) -> float:
        """One step on each batch, in order, and the mean of their costs."""
        self.epoch_began = time.perf_counter()
        total = 0.0  # a Python float, so the sum is in float64
        with tqdm(range(self.steps_per_epoch), describe(record), leave=False, disable=None, unit="step") as indices:
            for index in indices:
                total += float(step(index, *arguments))
                if self.stop_requested or not math.isfinite(total):
                    break
        if not math.isfinite(total):
            raise Diverged(f"the cost became {total} in {describe(record)}")
        # A cost is computed before its step's update, so the last update is still unchecked.
        if not all(np.isfinite(parameter.get_value()).all() for parameter in self.results.parameters.values()):
            raise Diverged(f"the weights became nan or infinite in {describe(record)}")
        if self.stop_requested:
            if self.results.saved["phase"] != "finetune":  # validated weights are worth more than newer ones
                self.results.save(record | {"steps": index + 1})
            raise KeyboardInterrupt
        return total / self.steps_per_epoch

    def report(self, record: Record, figures: str) -> None:
        self.results.log(record)
        print(f"{describe(record)}: {figures} ({time.perf_counter() - self.epoch_began:.1f} s)", flush=True)


def describe(record: Record) -> str:
    if record["phase"] == "initial":
        return "the start"
    phase = f"pretraining layer {record['layer']}," if record["phase"] == "pretrain" else "fine-tuning"
    return f"{phase} epoch {record['epoch']}" + (f", step {record['steps']}" if "steps" in record else "")


def describe_errors(record: Record) -> str:
    return f"validation error {record['valid_error']:.2f}%, test error {record['test_error']:.2f}%"
