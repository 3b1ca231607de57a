"""How every net for a table is trained: AdamW, its schedule, and the one loop over the steps.

A job gives each net's cost and batches to a `Descent`, and runs its descents as a `Phase`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models.repeatable import repeatable_function
from tinygraph.models.tables import nets
from tinygraph.models.tables.nets import FLOAT, Parameters

_WARM_UP = 0.05  # of the steps
# A dead unit's running means would fade into subnormal numbers, on which processors are very slow.
_TINY = np.float32(1e-20)

Batch = list[np.ndarray]  # a value for each input of a cost
DrawBatch = Callable[[np.random.Generator, int], Batch]  # the second argument is the step's number


def generator(*place: int) -> np.random.Generator:
    """Random numbers that depend on nothing but the seed and the place where they are used.

    So a run that was interrupted goes on with the same numbers, and saves no generator's state.
    """
    return np.random.default_rng(place)


def random_rows(rng: np.random.Generator, rows: int, size: int) -> np.ndarray:
    """The indices of `size` different rows, or of all if there are fewer."""
    return rng.choice(rows, min(size, rows), replace=False, shuffle=False)


@dataclass(frozen=True)
class Schedule:
    """A budget of `steps`, with AdamW or plain gradient descent.

    If the rate `falls`, it rises over the first steps and then goes down in a line to 0. At the
    full rate, each step also shrinks the weight matrices by the fraction `decay`.
    """

    steps: int
    rate: float
    decay: float = 0
    falls: bool = True
    adam: bool = True

    def at(self, step: int) -> tuple[np.float32, np.float32]:
        """That step's size, and the fraction of each weight that it keeps."""
        fraction_of_rate = 1.0
        if self.falls:
            rising = (step + 1) / (_WARM_UP * self.steps)
            falling = 1 - step / self.steps
            fraction_of_rate = min(rising, falling)
        size = fraction_of_rate * self.rate
        if self.adam:  # both running means start too low
            size *= (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        kept = 1 - fraction_of_rate * self.decay
        return np.float32(size), np.float32(kept)


class Descent:
    """Moves one net's `parameters` to lower its `cost`, on what `draw_batch` gives as `inputs`."""

    def __init__(
        self,
        inputs: Sequence[Variable],
        cost: Variable,
        parameters: Parameters,
        schedule: Schedule,
        draw_batch: DrawBatch,
    ) -> None:
        self.schedule = schedule
        self.draw_batch = draw_batch
        self.state: Parameters = {}  # Adam's running means
        step_size = T.scalar("step_size", dtype=FLOAT)
        kept = T.scalar("kept", dtype=FLOAT)
        gradients = T.grad(cost, list(parameters.values()))
        updates: list[tuple[SharedVariable, Variable]] = []
        for (name, parameter), gradient in zip(parameters.items(), gradients):
            direction = gradient
            if schedule.adam:
                mean = self._running_mean(f"mean_{name}", parameter)
                square = self._running_mean(f"square_{name}", parameter)
                new_mean = np.float32(0.9) * mean + np.float32(0.1) * gradient + _TINY
                new_square = np.float32(0.99) * square + np.float32(0.01) * T.sqr(gradient) + _TINY
                direction = new_mean / (T.sqrt(new_square) + np.float32(1e-8))
                updates += [(mean, new_mean), (square, new_square)]
            shrunk = kept * parameter if parameter.ndim == 2 else parameter
            updates.append((parameter, shrunk - step_size * direction))
        self._function = repeatable_function([*inputs, step_size, kept], cost, updates)

    def _running_mean(self, name: str, parameter: SharedVariable) -> SharedVariable:
        self.state |= nets.as_shared({name: np.zeros_like(parameter.get_value())})
        return self.state[name]

    def take_step(self, rng: np.random.Generator, step: int) -> float:
        """The step with this number, counted from 0. Returns the cost before it."""
        batch = self.draw_batch(rng, step)
        return float(self._function(*batch, *self.schedule.at(step)))


@dataclass(frozen=True)
class Phase:
    """Descents that take their steps side by side, and draw from one generator."""

    descents: Sequence[Descent]
    generator_for: Callable[[int], np.random.Generator]  # the step with that number

    @property
    def state(self) -> Parameters:
        """The optimisers', as a checkpoint names it."""
        return nets.joined([descent.state for descent in self.descents])

    def take_steps(self, steps: range) -> list[float]:
        """Each step's cost, averaged over the nets. One that is not finite is the last."""
        costs = []
        with np.errstate(all="ignore"):
            for step in steps:
                rng = self.generator_for(step)
                each = [descent.take_step(rng, step) for descent in self.descents]
                costs.append(sum(each) / len(each))
                if not math.isfinite(costs[-1]):
                    break
        return costs

    def run(self) -> None:
        """Spend the whole budget."""
        costs = self.take_steps(range(self.descents[0].schedule.steps))
        if not all(map(math.isfinite, costs)):
            raise ValueError("the cost is no longer finite; lower the learning rate")
