"""L'Ecuyer and Touzin's generator MRG31k3p, as many streams that move side by side.

A stream is two linear recurrences, each modulo a prime, and yields their difference. The state of
n streams is a (6, n) matrix of int32: for each recurrence its last three values, the newest first.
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
# From a drawn integer to a number below 1. In float32 the integer may round up to 2**31.
SCALES = {"float64": 2.0**-31, "float32": 2.0**-31 - 2.0**-55}

_MODULI = np.array(PRIMES, "uint64").reshape(2, 1, 1)
# One step is a product with these matrices. Three products of 31-bit numbers fit in uint64.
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
    """For each of the last three values, its weight in each next one: (recurrence, step, 1)."""
    rows, matrix = _STEP[:, :1], _STEP
    while rows.shape[1] < steps:
        rows = np.concatenate([rows, rows @ matrix % _MODULI], 1)
        matrix = matrix @ matrix % _MODULI
    return [rows[:, :steps, lag, None].copy() for lag in range(3)]


def next_seed(seed: np.ndarray) -> np.ndarray:
    """The six numbers from which the next random variable starts, 2**134 steps on."""
    return (_leap(134) @ seed.reshape(2, 3, 1).astype("uint64") % _MODULI).ravel().astype("int32")


def new_streams(seed: np.ndarray, count: int) -> np.ndarray:
    """Each stream starts 2**72 steps after the one before."""
    streams, doublings = seed.reshape(2, 3, 1).astype("uint64"), 72
    while streams.shape[2] < count:
        streams = np.concatenate([streams, _leap(doublings) @ streams % _MODULI], 2)
        doublings += 1
    return streams.reshape(6, -1)[:, :count].astype("int32")


def draw(streams: np.ndarray, moved: np.ndarray, integers: np.ndarray) -> None:
    """Fill each row of `integers` by one draw, and `moved` with the streams after the last.

    The numbers go from 1 to 2**31 - 1. The streams take turns, and each draw starts with the first
    of them. So the first few streams may take one turn more than the others.
    """
    (draws, count), width = integers.shape, streams.shape[1]
    rounds, rest = divmod(count, width)
    whole_rounds = integers[:, : count - rest].reshape(draws, rounds, width)
    moved[...] = streams
    if rest:
        numbers = _advance(moved[:, :rest], draws * (rounds + 1)).reshape(draws, rounds + 1, rest)
        whole_rounds[:, :, :rest] = numbers[:, :rounds]
        integers[:, count - rest :] = numbers[:, rounds]
    if rounds:
        numbers = _advance(moved[:, rest:], draws * rounds)
        whole_rounds[:, :, rest:] = numbers.reshape(draws, rounds, -1)


def _advance(streams: np.ndarray, steps: int) -> np.ndarray:
    """Move the streams on, and return what they give: (step, stream).

    Being linear, the recurrences can give the values of all steps at once.
    """
    halves = []
    for half, prime in enumerate(PRIMES):
        lags = streams[3 * half : 3 * half + 3]
        values = np.zeros((steps, streams.shape[1]), "uint64")
        for weights, lag in zip(_coefficients(steps), lags.view("uint32")):
            if weights[half].any():
                values += weights[half] * lag
        values -= values // prime * prime  # NumPy divides much faster than it takes remainders
        halves.append(values.astype("int32"))
        newest = halves[half][::-1][:3]
        lags[...] = np.concatenate([newest, lags[: 3 - len(newest)]])
    integers = halves[0] - halves[1]
    integers += (integers - 1) >> 31 & PRIMES[0]  # adds the prime where they are not positive
    return integers


@dataclass(frozen=True, eq=False)
class Streams:
    """The state as older pickles hold it."""

    lags: tuple[np.ndarray, ...]  # three of (recurrence, 1, stream), for the streams that moved
    start: np.ndarray  # (recurrence, lag, stream), where all began

    def as_matrix(self) -> np.ndarray:
        streams, moved = self.start.astype("int32"), np.concatenate(self.lags, 1)
        streams[:, :, : moved.shape[2]] = moved
        return streams.reshape(6, -1)


class StreamsType(TensorType):
    """The type of a random variable's state."""

    dtype = "int32"
    broadcastable = (False, False)

    def __init__(self) -> None:
        super().__init__(self.dtype, self.broadcastable)

    def filter(
        self, value: Any, strict: bool = False, allow_downcast: bool | None = None
    ) -> np.ndarray:
        streams = value.as_matrix() if isinstance(value, Streams) else np.asarray(value)
        if streams.dtype != "int32" or streams.ndim != 2 or len(streams) != 6 or not streams.size:
            raise TypeError(
                "expected the state of an MRG_RandomStreams variable, which is a matrix of int32 "
                f"with 6 rows; got {streams.dtype} with shape {streams.shape}"
            )
        return np.asarray(streams, order="C")


@dataclass(frozen=True)
class MrgUniform(Op):
    """MrgUniform(type)(streams, *lengths) gives (next streams, sample strictly between 0 and 1)."""

    sample_type: TensorType

    data_inputs = 0
    fresh = True

    def infer_type(self, *inputs: Variable) -> TupleType:
        return TupleType((StreamsType(), self.sample_type))

    def perform(self, xp: Any, streams: np.ndarray, *sizes: Any) -> tuple:
        _, shape = self.infer_shape(streams, *sizes)
        moved, integers = np.empty_like(streams), np.empty((1, math.prod(shape)), "int32")
        draw(streams, moved, integers)
        sample = integers.astype(self.sample_type.dtype)
        sample *= SCALES[self.sample_type.dtype]
        return moved, sample.reshape(shape)

    def sizing_inputs(self, inputs: Sequence[Variable]) -> Sequence[Variable]:
        return inputs[1:]

    def infer_shape(self, streams: Any, *sizes: Any) -> list[Any]:
        shape = tuple(map(int, sizes))
        if min(shape, default=0) < 0:
            raise ValueError(f"a sample cannot have the shape {shape}")
        return [streams.shape, shape]

    def __str__(self) -> str:
        return "mrg_uniform"
