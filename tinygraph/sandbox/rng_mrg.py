"""Theano's second kind of random variables, with its very numbers for a seed.

mask = MRG_RandomStreams(1234).binomial(size=x.shape, p=0.9)
"""

import math
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import unpack
from tinygraph.graph.types import TensorType, upcast
from tinygraph.graph.variable import SharedVariable, Variable
from tinygraph.ops.mrg import PRIMES, MrgUniform, Streams, StreamsType, next_seed
from tinygraph.ops.scalar import cast, cos, log, number, sin, sqrt
from tinygraph.ops.shape import _pattern_of, concatenate
from tinygraph.tensor.arithmetic import mul
from tinygraph.tensor.shapes import sizes_of

_MOST_STREAMS = 15360


class MRG_RandomStreams:
    """Gives each variable its own streams, in a shared variable that a default update advances.

    `use_cuda` only chose where Theano drew, and changes no number.
    """

    def __init__(self, seed: Any = 12345, use_cuda: bool | None = None) -> None:
        self.default_instance_seed = seed
        self.state_updates: list[tuple[SharedVariable, Variable, Any, int]] = []
        self.seed(seed)

    def updates(self) -> list[tuple[SharedVariable, Variable]]:
        return [entry[:2] for entry in self.state_updates]

    def seed(self, seed: Any = None) -> None:
        """Start every variable made so far afresh, from one integer or six."""
        seed = self.default_instance_seed if seed is None else seed
        numbers = np.asarray(seed)
        if numbers.dtype.kind not in "iu" or numbers.shape not in ((), (6,)):
            raise TypeError(f"the seed must be one integer or six, not {seed!r:.60}")
        halves = np.broadcast_to(numbers, 6).reshape(2, 3)
        if not all(
            half.any() and 0 <= half.min() and half.max() < prime
            for half, prime in zip(halves, PRIMES)
        ):
            raise ValueError(f"the seed must be above 0 and below {PRIMES[1]}, not {seed}")
        self.rstate = halves.ravel().astype("int32")
        for state, _, _, count in self.state_updates:
            state.set_value(self._new_streams(count))

    def uniform(
        self,
        size: Any,
        low: Any = 0.0,
        high: Any = 1.0,
        ndim: int | None = None,
        dtype: Any = None,
        nstreams: int | None = None,
    ) -> Variable:
        dtype = _float_dtype(dtype, low, high)
        low, high = cast(low, dtype), cast(high, dtype)
        return self._unit(size, ndim, dtype, nstreams) * (high - low) + low

    def binomial(
        self,
        size: Any = None,
        n: Any = 1,
        p: Any = 0.5,
        ndim: int | None = None,
        dtype: Any = "int64",
        nstreams: int | None = None,
    ) -> Variable:
        if n != 1:
            raise NotImplementedError(
                "MRG_RandomStreams.binomial takes only n=1; RandomStreams takes any n"
            )
        size = as_variable(p).shape if size is None else size
        return cast(self._unit(size, ndim, config.floatX, nstreams) < p, dtype)

    def normal(
        self,
        size: Any,
        avg: Any = 0.0,
        std: Any = 1.0,
        ndim: int | None = None,
        dtype: Any = None,
        nstreams: int | None = None,
    ) -> Variable:
        """By the Box-Muller transform, which makes two normal numbers of two uniform ones."""
        dtype, sizes = _float_dtype(dtype, avg, std), sizes_of(size, ndim)
        count = mul(constant(1, dtype="int64"), *sizes)
        half = (count + 1) // 2
        uniform = self._unit((2 * half,), 1, dtype, nstreams)
        radius, angle = (
            sqrt(-2 * log(uniform[:half])),
            number(2 * math.pi, uniform) * uniform[half:],
        )
        standard = concatenate([radius * cos(angle), radius * sin(angle)])[:count].reshape(sizes)
        return standard * cast(std, dtype) + cast(avg, dtype)

    def multinomial(
        self,
        size: None = None,
        n: Any = 1,
        pvals: Any = None,
        ndim: None = None,
        dtype: Any = "int64",
        nstreams: int | None = None,
    ) -> Variable:
        """For each row of `pvals`, the counts of n trials."""
        if size is not None or ndim is not None or pvals is None or as_variable(pvals).ndim != 2:
            raise ValueError(
                "MRG_RandomStreams.multinomial takes a matrix as pvals, and neither size nor ndim"
            )
        pvals = as_variable(pvals)
        uniform = self._unit((n, pvals.shape[0], 1), 3, config.floatX, nstreams)
        # A trial picks the first class at which the running total exceeds its number.
        reached = (cast(pvals, "float64").cumsum(axis=1) > uniform).sum(axis=0)
        return cast(concatenate([reached[:, :1], reached[:, 1:] - reached[:, :-1]], axis=1), dtype)

    def _new_streams(self, count: int) -> Streams:
        streams, self.rstate = Streams.from_seed(self.rstate, count), next_seed(self.rstate)
        return streams

    def _unit(self, size: Any, ndim: int | None, dtype: str, count: int | None) -> Variable:
        if count is None:
            count = _MOST_STREAMS
            if isinstance(size, list | tuple) and all(isinstance(length, int) for length in size):
                total = max(1, math.prod(size))
                count = min(total if total <= 6 else total // 6, _MOST_STREAMS)
        if count < 1:
            raise ValueError(f"nstreams must be at least 1, not {count}")
        sizes = sizes_of(size, ndim)
        draw = MrgUniform(TensorType(dtype, _pattern_of(sizes)))
        state = SharedVariable(StreamsType(), self._new_streams(count))
        state.default_update, sample = unpack(draw(state, *sizes))
        self.state_updates.append((state, state.default_update, size, count))
        return sample


def _float_dtype(dtype: Any, *parameters: Any) -> str:
    dtype = TensorType(
        dtype or upcast(config.floatX, *[as_variable(x).dtype for x in parameters]), ()
    ).dtype
    if dtype not in ("float32", "float64"):
        raise TypeError(f"MRG_RandomStreams draws float32 or float64, not {dtype}")
    return dtype
