"""The steps of a sigmoid stack. They are the model's own training functions."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph.models import StackedDenoisingAutoencoder
from tinygraph.models.datasets import Dataset
from tinygraph.models.repeatable import in_large_batches
from tinygraph.scripts.trainer.checkpoint import Checkpoint, Record
from tinygraph.scripts.trainer.epochs import Epochs, Steps
from tinygraph.scripts.trainer.settings import OPTIMISERS, StackSettings
from tinygraph.scripts.trainer.upgrades import clipped
from tinygraph.tensor.shared_randomstreams import RandomStreams

# A fixed figure, so that a run does not depend on what else the machine is doing.
ENCODED_BYTES_LIMIT = 400_000_000
STEPS_FOR_ONE_WAIT = 32  # on a GPU; with many more, Ctrl-C would be slow to take effect


class StackTraining(Epochs):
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
        self.streams = cast(RandomStreams, self.model.theano_rng)  # the model's own choice
        self.generators: list[tinygraph.SharedVariable] = []  # of the phase under way
        if checkpoint.weights:
            self.streams.gen_seedgen.set_state(tuple(checkpoint.random[0]))
        self.whole_data = cast(StackSettings, settings).whole_data
        batches = len(data.train[0]) / settings.batch_size
        steps_per_epoch = math.ceil(batches) if self.whole_data else math.floor(batches)
        data = data if self.whole_data else clipped(data)
        super().__init__(checkpoint, data, bars, self.model.named_parameters(), steps_per_epoch)

    def begin_phase(self, record: Record, resumed: bool) -> Steps:
        streams = self.streams
        earlier_generators = len(streams.state_updates)
        step = (
            self.pretraining_step(record["layer"]) if "layer" in record else self.finetuning_step()
        )
        self.generators = [generator for generator, _ in streams.state_updates[earlier_generators:]]
        if resumed:
            streams.gen_seedgen.set_state(tuple(self.checkpoint.random[0]))
            for generator, state in zip(self.generators, self.checkpoint.random[1:], strict=True):
                streams[generator].set_state(tuple(state))

        def take_next(record: Record, remaining: range) -> list[float]:
            indices = remaining[:STEPS_FOR_ONE_WAIT]
            calls = [self.arguments(record, index, step.rows) for index in indices]
            # Not `step` itself, whose own check of the cost cannot name the flag to lower.
            return [float(cost) for cost in step.function.call_many(calls)]

        weights = set(self.parameters.values())
        state = [variable for variable, _ in step.updates if variable not in weights]
        return Steps(
            take_next, {f"{variable.name}_{n}": variable for n, variable in enumerate(state)}
        )

    def pretraining_step(self, layer: int) -> Any:
        """The layers below are frozen, so their output is computed only once, if it fits."""
        model, settings = self.model, self.settings
        rows, _ = self.data.train
        autoencoder = model.dA_layers[layer]
        size = len(rows) * autoencoder.n_visible * rows.itemsize
        encoded = layer > 0 and size <= ENCODED_BYTES_LIMIT
        if encoded:
            rows = in_large_batches(tinygraph.function([model.x], autoencoder.x), rows)
        source, optimiser = tinygraph.shared(rows, borrow=True), OPTIMISERS[settings.optimiser]
        return model.pretraining_function(
            layer, source, settings.batch_size, encoded=encoded, optimiser=optimiser
        )

    def finetuning_step(self) -> Any:
        """On the rows that have a label, or as many of them as --labels allows."""
        model, settings = self.model, self.settings
        rows, labels = self.data.train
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

    def arguments(self, record: Record, index: int, rows: int) -> tuple[float, ...]:
        """Those of the step with this index within the epoch, which learns from so many `rows`."""
        settings = self.settings
        # With few labels, an epoch goes over them again and again.
        batch = index % math.ceil(rows / settings.batch_size)
        # A short last batch takes a shorter step, so that its rows count no more than the others.
        fullness = 1.0
        if self.whole_data and batch > 0:
            fullness = min(1.0, rows / settings.batch_size - batch)
        if record["phase"] == "pretrain":
            return batch, settings.corruption[record["layer"]], fullness * settings.pretrain_lr
        done = (record["epoch"] - 1 + index / self.steps_per_epoch) / settings.finetune_epochs
        rate = settings.finetune_lr * (1 - done if settings.schedule == "linear" else 1)
        return batch, fullness * rate

    def predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        return tinygraph.function([self.model.x], self.model.logLayer.y_pred)

    def denoised(self, clean: np.ndarray, level: float) -> list[np.ndarray]:
        first, x = self.model.dA_layers[0], self.model.x
        corrupted = first.get_corrupted_input(x, level)
        rebuilt = first.get_reconstructed_input(first.get_hidden_values(corrupted))
        return [clean, *tinygraph.function([x], [corrupted, rebuilt])(clean)]

    def codes(self, rows: np.ndarray) -> np.ndarray:
        """What the first layer makes of the rows."""
        return tinygraph.function([self.model.x], self.model.sigmoid_layers[0].output)(rows)

    def reconstruction_errors(self, rows: np.ndarray) -> dict[str, float]:
        """How well the first layer rebuilds these rows, when they are clean."""
        first: Any = self.model.dA_layers[0]
        x = T.matrix("rows")
        rebuilt = first.get_reconstructed_input(first.get_hidden_values(x))
        by_row = T.stack([first.get_losses(x), T.mean((rebuilt - x) ** 2, axis=1)], axis=1)
        # A held-out value may lie outside 0 to 1, where a cross-entropy has no meaning.
        target = T.clip(x, 0, 1) if self.settings.loss == "cross-entropy" else x
        function = tinygraph.function([x], by_row, givens={self.model.x: target})
        errors = in_large_batches(function, rows)
        loss, squared_error = errors.mean(axis=0, dtype="float64").tolist()
        return {"loss": loss, "mean_squared_error": squared_error}

    def random_states(self) -> list[list[Any]]:
        generators = [self.streams.gen_seedgen]
        generators += [generator.get_value() for generator in self.generators]
        states: list[Any] = [generator.get_state() for generator in generators]
        return [[kind, key.tolist(), *rest] for kind, key, *rest in states]
