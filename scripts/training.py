"""From one checkpoint to the next: pretrain layer by layer, then fine-tune until the validation error stops falling."""

import gc
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

import tinygraph
from tinygraph.compile import engine
from tinygraph.models import Dataset, StackedDenoisingAutoencoder
from tinygraph.scripts.checkpoint import Checkpoint, Record
from tinygraph.scripts.settings import OPTIMISERS

LARGE_BATCH = 1000  # rows at a time, where no weight changes in between
ENCODED_BYTES_LIMIT = (
    400_000_000  # a fixed figure, so that a run does not depend on what else the machine is doing
)


class Diverged(Exception):
    """A cost or a weight is no longer finite."""


def configure(device: str | None, native_code: str | None) -> None:
    tinygraph.config.floatX = "float32"
    tinygraph.config.device = device or tinygraph.config.device
    tinygraph.config.native = native_code or tinygraph.config.native
    # C rounds differently, so a switch after some calls would make a resumed run differ.
    engine.native_from_first_call()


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

    def observe(self, epoch: int, error: float) -> None:
        if error < 0.995 * self.best:
            self.limit = max(self.limit, 2 * self.last_step(epoch))
        self.best = min(error, self.best)


def in_large_batches(function: Callable[..., Any], rows: np.ndarray) -> np.ndarray:
    first = function(rows[:LARGE_BATCH])
    result = np.empty(
        (len(rows), *first.shape[1:]), first.dtype
    )  # filled in place: joining pieces would double it
    result[:LARGE_BATCH] = first
    for start in range(LARGE_BATCH, len(rows), LARGE_BATCH):
        result[start : start + LARGE_BATCH] = function(rows[start : start + LARGE_BATCH])
    return result


def balanced_rows(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` random rows, taken from each class in turn."""
    shuffled = np.random.RandomState(seed).permutation(len(labels))
    by_class = np.argsort(labels[shuffled], kind="stable")
    turns = np.concatenate([np.arange(size) for size in np.bincount(labels)])
    return shuffled[np.sort(by_class[np.argsort(turns, kind="stable")][:count])]


class Training:
    """Goes on from `checkpoint`, or from the seed if that has no weights yet. `run_epoch` replaces it with the next."""

    def __init__(self, checkpoint: Checkpoint, data: Dataset, bars: bool = True) -> None:
        self.checkpoint, self.data, self.bars = checkpoint, data, bars
        self.settings = settings = checkpoint.settings
        self.steps_per_epoch = len(data.train[0]) // settings.batch_size
        self.stop_requested = False
        self.model = StackedDenoisingAutoencoder(
            np.random.RandomState(settings.seed),
            data.width,
            settings.layers,
            max(1, len(data.classes)),
            settings.corruption,
            tied=settings.tied,
            loss=settings.loss,
            noise=settings.noise,
        )
        self.parameters = self.model.named_parameters()
        self.step: Any = None  # of the phase under way, which also has these two:
        self.optimiser_state: dict[str, tinygraph.SharedVariable] = {}
        self.generators: list[tinygraph.SharedVariable] = []
        self.predict: Callable[..., Any]
        if checkpoint.weights:
            for name, parameter in self.parameters.items():
                parameter.set_value(checkpoint.weights[name])
            self.model.theano_rng.gen_seedgen.set_state(tuple(checkpoint.random[0]))
        else:
            self.checkpoint = self.snapshot([])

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
        if epoch > settings.finetune_epochs or (
            settings.early_stopping and not patience.allows(epoch)
        ):
            return None
        return {"phase": "finetune", "epoch": epoch}

    def run_epoch(self) -> Checkpoint:
        """Ends early once `stop_requested` is set: after the step under way."""
        before = self.checkpoint
        record = self.upcoming(before.records)
        assert record is not None, "the run is finished"
        with np.errstate(all="ignore"):  # an overflow is reported once, as Diverged
            if self.step is None or phase_of(record) != phase_of(before.latest):
                self.begin_phase(record)
            steps, total = self.take_steps(record, before.begun or {"steps": 0, "total": 0.0})
            if steps < self.steps_per_epoch:
                after = self.snapshot(
                    before.records, begun=record | {"steps": steps, "total": total}
                )
            else:
                errors = self.errors() if record["phase"] == "finetune" else {}
                after = self.snapshot([*before.records, record | {"cost": total / steps} | errors])
        # A cost is computed before its step's update, so the last update is still unchecked.
        if not all(np.isfinite(array).all() for array in after.weights.values()):
            raise diverged("the weights became nan or infinite", record)
        self.checkpoint = after
        return after

    def begin_phase(self, record: Record) -> None:
        self.step = None
        gc.collect()  # the last layer's encoded rows must go before the next one's come
        streams, known = self.model.theano_rng, len(self.model.theano_rng.state_updates)
        self.step = (
            self.pretraining_step(record["layer"]) if "layer" in record else self.finetuning_step()
        )
        self.generators = [generator for generator, _ in streams.state_updates[known:]]
        extra = [
            variable
            for variable, _ in self.step.updates
            if variable not in set(self.parameters.values())
        ]
        self.optimiser_state = {
            f"{variable.name}_{number}": variable for number, variable in enumerate(extra)
        }
        if phase_of(record) == phase_of(
            self.checkpoint.latest
        ):  # an earlier command began this phase
            for name, variable in self.optimiser_state.items():
                variable.set_value(self.checkpoint.optimiser[name])
            streams.gen_seedgen.set_state(tuple(self.checkpoint.random[0]))
            for generator, state in zip(self.generators, self.checkpoint.random[1:], strict=True):
                streams[generator].set_state(tuple(state))

    def pretraining_step(self, layer: int) -> Callable[..., Any]:
        """The layers below are frozen, so their output is computed once if it fits, and not again at each step."""
        model, settings, (rows, _) = self.model, self.settings, self.data.train
        autoencoder = model.autoencoder_layers[layer]
        encoded = (
            layer > 0 and len(rows) * autoencoder.n_visible * rows.itemsize <= ENCODED_BYTES_LIMIT
        )
        if encoded:
            rows = in_large_batches(tinygraph.function([model.x], autoencoder.x), rows)
        source, optimiser = tinygraph.shared(rows, borrow=True), OPTIMISERS[settings.optimiser]
        return model.pretraining_function(
            layer, source, settings.batch_size, encoded=encoded, optimiser=optimiser
        )

    def finetuning_step(self) -> Callable[..., Any]:
        model, settings, (rows, labels) = self.model, self.settings, self.data.train
        if settings.labels is not None:
            chosen = balanced_rows(labels, settings.labels, settings.seed)
            rows, labels = rows[chosen], labels[chosen]
        self.predict = tinygraph.function([model.x], model.log_layer.y_pred)
        return model.finetuning_function(
            tinygraph.shared(rows, borrow=True),
            tinygraph.shared(labels, borrow=True),
            settings.batch_size,
            optimiser=OPTIMISERS[settings.optimiser],
            input_dropout=settings.input_dropout,
        )

    def arguments(self, record: Record, index: int) -> tuple[Any, ...]:
        settings = self.settings
        if record["phase"] == "pretrain":
            return index, settings.corruption[record["layer"]], settings.pretrain_lr
        done = (record["epoch"] - 1 + index / self.steps_per_epoch) / settings.finetune_epochs
        rate = settings.finetune_lr * (1 - done if settings.schedule == "linear" else 1)
        return (
            index % self.step.n_batches,
            rate,
        )  # with few labels, an epoch goes over them again and again

    def take_steps(self, record: Record, begun: Record) -> tuple[int, float]:
        """One step on each batch, in order. Returns how many are done and their total cost, summed in float64."""
        total, hidden = begun["total"], None if self.bars else True
        remaining = range(begun["steps"], self.steps_per_epoch)
        with tqdm(remaining, describe(record), leave=False, disable=hidden, unit="step") as indices:
            for index in indices:
                # Not `self.step` itself, whose own check of the cost cannot name the flag to lower.
                total += float(self.step.function(*self.arguments(record, index)))
                if not math.isfinite(total):
                    raise diverged(f"the cost became {total}", record)
                if self.stop_requested:
                    break
        return index + 1, total

    def errors(self) -> Record:
        sets = {"valid_error": self.data.valid, "test_error": self.data.test}
        wrong = {name: in_large_batches(self.predict, x) != y for name, (x, y) in sets.items()}
        return {name: 100 * int(rows.sum()) / len(rows) for name, rows in wrong.items()}

    def snapshot(self, records: list[Record], begun: Record | None = None) -> Checkpoint:
        generators = [
            self.model.theano_rng.gen_seedgen,
            *(generator.get_value() for generator in self.generators),
        ]
        states: list[Any] = [generator.get_state() for generator in generators]
        after = replace(
            self.checkpoint,
            records=records,
            begun=begun,
            finished=self.upcoming(records) is None,
            random=[[kind, key.tolist(), *rest] for kind, key, *rest in states],
            weights={name: parameter.get_value() for name, parameter in self.parameters.items()},
            optimiser={
                name: variable.get_value() for name, variable in self.optimiser_state.items()
            },
        )
        return (
            replace(after, best=after.weights)
            if after.validated and after.progress is after.latest
            else after
        )


def phase_of(record: Record) -> tuple[str, int | None]:
    return record["phase"], record.get("layer")


def diverged(what: str, record: Record) -> Diverged:
    return Diverged(f"{what} in {describe(record)}; lower --{record['phase']}-lr")


def describe(record: Record) -> str:
    if record["phase"] == "initial":
        return "the start"
    phase = (
        f"pretraining layer {record['layer']}," if record["phase"] == "pretrain" else "fine-tuning"
    )
    return f"{phase} epoch {record['epoch']}" + (
        f", step {record['steps']}" if "steps" in record else ""
    )


def describe_epoch(record: Record) -> str:
    errors = f", {describe_errors(record)}" if record["phase"] == "finetune" else ""
    return f"{describe(record)}: cost {record['cost']:.6f}{errors}"


def describe_errors(record: Record) -> str:
    return f"validation error {record['valid_error']:.2f}%, test error {record['test_error']:.2f}%"
