"""Drawing random numbers as a pure op: from a generator, to a sample and the generator that follows."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinygraph.graph.op import Op, Shape
from tinygraph.graph.types import RandomStateType, TensorType, TupleType
from tinygraph.graph.variable import Variable


def _binomial(generator: np.random.RandomState, shape: Shape, n: Any, p: Any) -> Any:
    if n.ndim == 0 and n == 1 and p.shape in ((), shape) and ((p >= 0) & (p <= 1)).all():
        # The same numbers, sooner: one trial takes one uniform number, from the nearer tail.
        uniform, chance = generator.random_sample(shape), p.astype("float64")
        return (uniform > np.maximum(chance, 1 - chance)) != (chance > 0.5)
    return generator.binomial(n, p, shape)


def _permutation(generator: np.random.RandomState, shape: Shape, n: Any) -> Any:
    return np.array([generator.permutation(int(n)) for _ in range(math.prod(shape))]).reshape(
        *shape, int(n)
    )


def _multinomial(generator: np.random.RandomState, shape: Shape, n: Any, p: Any) -> Any:
    counts = np.empty((*shape, p.shape[-1]), "int64")
    trials, chances = np.broadcast_to(n, shape), np.broadcast_to(p, counts.shape).astype("float64")
    for row in np.ndindex(shape):
        # Rounding to float32 may have lifted the total just over 1, which NumPy refuses.
        total = chances[row].sum()
        counts[row] = generator.multinomial(
            trials[row], chances[row] / total if 1 < total < 1 + 1e-5 else chances[row]
        )
    return counts


def _choice(generator: np.random.RandomState, shape: Shape, a: Any, replace: Any, p: Any) -> Any:
    return generator.choice(a if a.ndim else int(a), shape, bool(replace), p if p.size else None)


DISTRIBUTIONS: dict[str, Any] = {
    "uniform": lambda generator, shape, low, high: generator.uniform(low, high, shape),
    "normal": lambda generator, shape, mean, deviation: generator.normal(mean, deviation, shape),
    "poisson": lambda generator, shape, rate: generator.poisson(rate, shape),
    "random_integers": lambda generator, shape, low, high: generator.randint(
        low,
        high.astype("int64") + 1,
        shape,
        "int64",  # on Windows the default has 32 bits
    ),
    "binomial": _binomial,
    "permutation": _permutation,
    "multinomial": _multinomial,
    "choice": _choice,
}


@dataclass(frozen=True)
class Draw(Op):
    """Draw(...)(generator, size, *parameters) gives (next generator, sample). It always runs on the host."""

    distribution: str
    sample_type: TensorType

    fresh = True

    def infer_type(self, *inputs: Variable) -> TupleType:
        return TupleType((RandomStateType(), self.sample_type))

    def perform(
        self, xp: Any, generator: np.random.RandomState, size: Any, *parameters: Any
    ) -> tuple:
        generator = copy.deepcopy(generator)
        return generator, self.advance(generator, size, *parameters)

    def advance(self, generator: np.random.RandomState, size: Any, *parameters: Any) -> np.ndarray:
        """Draw from `generator` itself."""
        sample = DISTRIBUTIONS[self.distribution](generator, tuple(size.tolist()), *parameters)
        return np.asarray(sample, self.sample_type.dtype)

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable]:
        return inputs[1:3] if self.distribution == "permutation" else inputs[1:2]

    def infer_shape(self, generator: Any, size: Any, *parameters: Any) -> list[Shape | None]:
        shape = tuple(size.tolist())
        if self.distribution == "permutation":
            shape += (int(parameters[0]),)
        elif self.distribution == "multinomial":
            shape += parameters[1].shape[-1:]
        return [None, shape]

    def __str__(self) -> str:
        return self.distribution
