"""The steps that `SdAClassifier` takes, with a checkpoint after each epoch."""

from collections.abc import Callable
from typing import cast

import numpy as np

from tinygraph.models.datasets import Dataset
from tinygraph.models.tables.classifier import TableClassifier
from tinygraph.models.tables.training import Phase
from tinygraph.scripts.trainer.checkpoint import Checkpoint, Record
from tinygraph.scripts.trainer.epochs import Epochs, Steps
from tinygraph.scripts.trainer.settings import TableSettings


class TableTraining(Epochs):
    """A few nets that vote, which draw their batches at random."""

    def __init__(self, checkpoint: Checkpoint, data: Dataset, bars: bool = True) -> None:
        assert data.encoding is not None
        recipe = cast(TableSettings, checkpoint.settings).recipe()
        self.model = TableClassifier(data.encoding, data.train[0], len(data.classes), recipe)
        parameters = self.model.named_parameters()
        super().__init__(checkpoint, data, bars, parameters, self.model.steps_per_epoch)

    def begin_phase(self, record: Record, resumed: bool) -> Steps:
        if "layer" in record:
            phase = self.model.pretraining(record["layer"])
        else:
            chosen = self.labelled_rows()
            phase = self.model.finetuning(chosen, self.data.train[1][chosen])

        def take_next(record: Record, remaining: range) -> list[float]:
            return [self.take_step(phase, record, remaining[0])]

        return Steps(take_next, phase.state)

    def take_step(self, phase: Phase, record: Record, index: int) -> float:
        """The step with this index within the epoch. Returns its cost."""
        epochs_done = record["epoch"] if "layer" in record else record["epoch"] - 1
        step = epochs_done * self.steps_per_epoch + index
        [cost] = phase.take_steps(range(step, step + 1))
        return cost

    def predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.model.predictor()

    def denoised(self, clean: np.ndarray, level: float) -> list[np.ndarray]:
        noisy, rebuilt = self.model.denoised(clean, level)
        black, white = np.quantile(clean, [0.01, 0.99])
        return [(rows - black) / (white - black or 1) for rows in (clean, noisy, rebuilt)]

    def validate(self, record: Record) -> Record:
        if record["epoch"] == self.settings.finetune_epochs:
            self.model.fit_decoders()
        return super().validate(record)
