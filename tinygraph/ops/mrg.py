"""L'Ecuyer and Touzin's generator MRG31k3p, as many streams that move side by side.

A stream is two linear recurrences, each modulo a prime, and yields their difference. Being linear, they can be taken
any number of steps ahead by one product with a power of their matrix.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tinygraph.graph.op import Op
from tinygraph.graph.types import TensorType, TupleType
from tinygraph.graph.variable import Variable

PRIMES = 2**31 - 1, 2**31 - 21069
_MODULI = np.array(PRIMES, "uint64").reshape(2, 1, 1)
# Arrays are (recurrence, lag, stream), with the newest value first. Three products of 31-bit numbers fit in uint64.
_STEP = np.array(
    [[[0, 2**22, 129], [1, 0, 0], [0, 1, 0]], [[2**15, 0, 2**15 + 1], [1, 0, 0], [0, 1, 0]]],
    "uint64",
)


@cache
def _leap(doublings: int) -> np.ndarray:
    """The matrices of 2**doublings steps."""
    matrix = _STEP
    for _ in range(doublings):
        matrix = matrix @ matrix % _MODULI
    return matrix


@lru_cache(64)
def _coefficients(steps: int) -> list[np.ndarray]:
    """For each lag, its weight in each of the next values: (recurrence, step, 1)."""
    rows, matrix = _STEP[:, :1], _STEP
    while rows.shape[1] < steps:
        rows, matrix = np.concatenate([rows, rows @ matrix % _MODULI], 1), matrix @ matrix % _MODULI
    return [rows[:, :steps, lag, None].copy() for lag in range(3)]


def next_seed(seed: np.ndarray) -> np.ndarray:
    return (_leap(134) @ seed.reshape(2, 3, 1).astype("uint64") % _MODULI).ravel().astype("int32")


@dataclass(frozen=True, eq=False)
class Streams:
    """The state of a random variable. It never changes, so a draw copies nothing of the streams that it leaves."""

    lags: tuple[
        np.ndarray, ...
    ]  # three of (recurrence, 1, stream), for the streams that have moved
    start: np.ndarray  # where all streams began

    @staticmethod
    def from_seed(seed: np.ndarray, count: int) -> "Streams":
        """Each stream starts 2**72 steps after the one before."""
        start, doublings = seed.reshape(2, 3, 1).astype("uint64"), 72
        while start.shape[2] < count:
            start, doublings = (
                np.concatenate([start, _leap(doublings) @ start % _MODULI], 2),
                doublings + 1,
            )
        return Streams(
            tuple(start[:, lag, None, :0] for lag in range(3)), start[:, :, :count].copy()
        )

    def draw(self, count: int) -> tuple["Streams", np.ndarray]:
        """The state afterwards, and `count` integers from 1 to 2**31 - 1. The streams take turns."""
        if not count:
            return self, np.empty(0, "int32")
        lags, width = self.lags, min(count, self.start.shape[2])
        if rest := count % width:  # a last round in which only some streams take part
            streams, rounds = self.draw(count - rest)
            streams, last = streams.draw(rest)
            return streams, np.concatenate([rounds, last])
        if (moved := lags[0].shape[2]) < width:
            waiting = self.start[:, :, None, moved:width]
            lags = tuple(np.concatenate([old, waiting[:, lag]], 2) for lag, old in enumerate(lags))
        steps = count // width
        weights = _coefficients(steps)
        values = weights[0] * lags[0][..., :width]
        values += weights[1] * lags[1][..., :width]
        values += weights[2] * lags[2][..., :width]
        for half, prime in zip(values, PRIMES):
            half -= (
                half // prime * prime
            )  # NumPy divides by one number much faster than it takes remainders
        history = [
            *(values[:, step, None] for step in range(steps - 1, max(-1, steps - 4), -1)),
            *lags,
        ]
        if width < lags[0].shape[2]:  # the other streams rest
            history = [
                np.concatenate([new[..., :width], old[..., width:]], 2)
                for new, old in zip(history, lags)
            ]
        difference = (values[0] - values[1]).ravel().astype("int32")
        difference += (difference - 1) >> 31 & PRIMES[
            0
        ]  # adds the prime where the difference is not positive
        return Streams(tuple(history[:3]), self.start), difference

    def __deepcopy__(self, memo: dict) -> "Streams":
        return self


@dataclass(frozen=True)
class StreamsType:
    def filter(
        self, value: Any, strict: bool = False, allow_downcast: bool | None = None
    ) -> Streams:
        if not isinstance(value, Streams):
            raise TypeError(
                f"expected the state of an MRG_RandomStreams variable, got {type(value).__name__}"
            )
        return value


@dataclass(frozen=True)
class MrgUniform(Op):
    """MrgUniform(type)(streams, *lengths) gives (next streams, sample strictly between 0 and 1). Drawn on the host."""

    sample_type: TensorType

    data_inputs = 0
    fresh = True

    def infer_type(self, *inputs: Variable) -> TupleType:
        return TupleType((StreamsType(), self.sample_type))

    def perform(self, xp: Any, streams: Streams, *sizes: Any) -> tuple:
        _, shape = self.infer_shape(streams, *sizes)
        streams, integers = streams.draw(math.prod(shape))
        sample = integers.astype(self.sample_type.dtype)
        sample *= (
            2.0**-31 if sample.dtype == "float64" else 2.0**-31 - 2.0**-55
        )  # float32 may round up to 2**31
        return streams, xp.asarray(sample.reshape(shape))

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable]:
        return inputs[1:]

    def infer_shape(self, streams: Any, *sizes: Any) -> list[Any]:
        shape = tuple(map(int, sizes))
        if min(shape, default=0) < 0:
            raise ValueError(f"a sample cannot have the shape {shape}")
        return [None, shape]

    def __str__(self) -> str:
        return "mrg_uniform"
