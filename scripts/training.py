"""The steps of the two models that `train` knows: a sigmoid stack, and the nets for a table."""

from collections.abc import Callable
from typing import Any

import numpy as np

import tinygraph
from tinygraph.compile import engine
from tinygraph.data import Dataset
from tinygraph.data._back_end import one_back_end
from tinygraph.models import StackedDenoisingAutoencoder
from tinygraph.models.tables.classifier import TableClassifier
from tinygraph.models.tables.nets import in_large_batches
from tinygraph.scripts.checkpoint import Checkpoint, Record
from tinygraph.scripts.epochs import Epochs
from tinygraph.scripts.settings import OPTIMISERS, TableSettings

# A fixed figure, so that a run does not depend on what else the machine is doing.
ENCODED_BYTES_LIMIT = 400_000_000


def configure(device: str | None, native_code: str | None) -> None:
    """Apply --device and --native."""
    tinygraph.config.floatX = "float32"
    tinygraph.config.device = device or tinygraph.config.device
    tinygraph.config.native = native_code or tinygraph.config.native
    # C rounds differently, so a switch after some calls would make a resumed run differ.
    engine.native_from_first_call()


def training_of(checkpoint: Checkpoint, data: Dataset, bars: bool = True) -> Epochs:
    """The one that the checkpoint's settings are for."""
    kind = TableTraining if isinstance(checkpoint.settings, TableSettings) else Training
    return kind(checkpoint, data, bars)


STEPS_FOR_ONE_WAIT = 32  # on a GPU; with many more, Ctrl-C would be slow to take effect


class Training(Epochs):
    """The tutorial's stack, which takes its batches in order."""

    def __init__(self, checkpoint: Checkpoint, data: Dataset, bars: bool = True) -> None:
        settings = checkpoint.settings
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
        self.generators: list[tinygraph.SharedVariable] = []  # of the phase under way
        if checkpoint.weights:
            self.model.theano_rng.gen_seedgen.set_state(tuple(checkpoint.random[0]))
        steps_per_epoch = len(data.train[0]) // settings.batch_size
        super().__init__(checkpoint, data, bars, self.model.named_parameters(), steps_per_epoch)

    def begin_phase(self, record: Record, resumed: bool) -> None:
        streams, known = self.model.theano_rng, len(self.model.theano_rng.state_updates)
        if "layer" in record:
            self.step = self.pretraining_step(record["layer"])
        else:
            self.step = self.finetuning_step()
        self.generators = [generator for generator, _ in streams.state_updates[known:]]
        weights = set(self.parameters.values())
        extra = [variable for variable, _ in self.step.updates if variable not in weights]
        self.optimiser_state = {
            f"{variable.name}_{n}": variable for n, variable in enumerate(extra)
        }
        if resumed:
            streams.gen_seedgen.set_state(tuple(self.checkpoint.random[0]))
            for generator, state in zip(self.generators, self.checkpoint.random[1:], strict=True):
                streams[generator].set_state(tuple(state))

    def pretraining_step(self, layer: int) -> Callable[..., Any]:
        """The layers below are frozen, so their output is computed only once, if it fits."""
        model, settings, (rows, _) = self.model, self.settings, self.data.train
        autoencoder = model.autoencoder_layers[layer]
        size = len(rows) * autoencoder.n_visible * rows.itemsize
        encoded = layer > 0 and size <= ENCODED_BYTES_LIMIT
        if encoded:
            rows = in_large_batches(tinygraph.function([model.x], autoencoder.x), rows)
        source, optimiser = tinygraph.shared(rows, borrow=True), OPTIMISERS[settings.optimiser]
        return model.pretraining_function(
            layer, source, settings.batch_size, encoded=encoded, optimiser=optimiser
        )

    def finetuning_step(self) -> Callable[..., Any]:
        """On the rows that have a label, or as many of them as --labels allows."""
        model, settings, (rows, labels) = self.model, self.settings, self.data.train
        chosen = self.labelled_rows()
        if settings.labels is not None or len(chosen) < len(rows):
            rows, labels = rows[chosen], labels[chosen]
        return model.finetuning_function(
            tinygraph.shared(rows, borrow=True),
            tinygraph.shared(labels, borrow=True),
            settings.batch_size,
            optimiser=OPTIMISERS[settings.optimiser],
            input_dropout=settings.input_dropout,
        )

    def arguments(self, record: Record, index: int) -> tuple[Any, ...]:
        """Those of the step with this index within the epoch."""
        settings = self.settings
        if record["phase"] == "pretrain":
            return index, settings.corruption[record["layer"]], settings.pretrain_lr
        done = (record["epoch"] - 1 + index / self.steps_per_epoch) / settings.finetune_epochs
        rate = settings.finetune_lr * (1 - done if settings.schedule == "linear" else 1)
        # With few labels, an epoch goes over them again and again.
        return index % self.step.n_batches, rate

    def take_next_steps(self, record: Record, remaining: range) -> list[float]:
        calls = [self.arguments(record, index) for index in remaining[:STEPS_FOR_ONE_WAIT]]
        # Not `self.step` itself, whose own check of the cost cannot name the flag to lower.
        return [float(cost) for cost in self.step.function.call_many(calls)]

    def predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        return tinygraph.function([self.model.x], self.model.log_layer.y_pred)

    def random_states(self) -> list[list[Any]]:
        generators = [self.model.theano_rng.gen_seedgen]
        generators += [generator.get_value() for generator in self.generators]
        states: list[Any] = [generator.get_state() for generator in generators]
        return [[kind, key.tolist(), *rest] for kind, key, *rest in states]


class TableTraining(Epochs):
    """The steps that `SdAClassifier` takes, with a checkpoint after each epoch."""

    def __init__(self, checkpoint: Checkpoint, data: Dataset, bars: bool = True) -> None:
        assert data.encoding and isinstance(checkpoint.settings, TableSettings)
        recipe = checkpoint.settings.recipe()
        self.model = model = TableClassifier(
            data.encoding, data.train[0], len(data.classes), recipe
        )
        super().__init__(checkpoint, data, bars, model.named_parameters(), model.steps_per_epoch)

    def run_epoch(self) -> Checkpoint:
        with one_back_end():
            return super().run_epoch()

    def begin_phase(self, record: Record, resumed: bool) -> None:
        if "layer" in record:
            phase = self.model.pretraining(record["layer"])
        else:
            chosen = self.labelled_rows()
            phase = self.model.finetuning(chosen, self.data.train[1][chosen])
        self.step, self.optimiser_state = phase.step, phase.state

    def take_next_steps(self, record: Record, remaining: range) -> list[float]:
        return [self.take_step(record, remaining[0])]

    def take_step(self, record: Record, index: int) -> float:
        """The step with this index within the epoch. Returns its cost."""
        epochs_done = record["epoch"] if "layer" in record else record["epoch"] - 1
        return self.step(epochs_done * self.steps_per_epoch + index)

    def predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.model.predictor()

    def predict(self, rows: np.ndarray) -> np.ndarray:
        with one_back_end():
            return super().predict(rows)

    def validate(self, record: Record) -> Record:
        if record["epoch"] == self.settings.finetune_epochs:
            self.model.fit_decoders()
        return super().validate(record)
