"""Theano's second kind of random variables, with its very numbers for a seed.

mask = MRG_RandomStreams(1234).binomial(size=x.shape, p=0.9)
"""

import math
from functools import partial
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.op import unpack
from tinygraph.graph.types import TensorType, upcast
from tinygraph.graph.variable import SharedVariable, TensorLike, Variable
from tinygraph.ops.external import host_call
from tinygraph.ops.mrg import PRIMES, MrgUniform, StreamsType, new_streams, next_seed
from tinygraph.ops.scalar import cast, cos, ge, gt, log, lt, number, sin, sqrt
from tinygraph.ops.shape import concatenate, pattern_of
from tinygraph.pickles import Picklable
from tinygraph.tensor.arithmetic import mul
from tinygraph.tensor.shapes import sizes_of

__all__ = ["MRG_RandomStreams"]

_MOST_STREAMS = 15360
_TRUNCATED_DEVIATION = 0.8796256610342398  # of a standard normal that is cut off at -2 and 2
_ROUNDING = 1e-3  # chances whose sum is this near to 1 were meant to add up to 1


class MRG_RandomStreams(Picklable):
    """Gives each variable its own streams, in a shared variable that a default update advances.

    `use_cuda` only chose where Theano drew, and changes no number.
    """

    def __init__(self, seed: Any = 12345, use_cuda: bool | None = None) -> None:
        self.default_instance_seed = seed
        self.state_updates: list[tuple[SharedVariable, Variable, Any, int]] = []
        self.seed(seed)

    def updates(self) -> list[tuple[SharedVariable, Variable]]:
        """Each state made so far, with its value after a draw."""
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
            streams = self._new_streams(count)
            state.set_value(streams if state.type == StreamsType() else streams.T)

    def uniform(
        self,
        size: Any,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: Any = None,
        nstreams: int | None = None,
    ) -> Variable:
        """Even chances between `low` and `high`, for a sample of the shape `size`."""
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
        """1 with the chance p, and otherwise 0."""
        if n != 1:
            raise NotImplementedError(
                "MRG_RandomStreams.binomial takes only n=1; RandomStreams takes any n"
            )
        size = as_variable(p).shape if size is None else size
        return cast(lt(self._unit(size, ndim, config.floatX, nstreams), p), dtype)

    def normal(
        self,
        size: Any,
        avg: TensorLike = 0.0,
        std: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: Any = None,
        nstreams: int | None = None,
        truncate: bool = False,
    ) -> Variable:
        """The normal distribution. With `truncate`, no number is more than 2 `std` from `avg`."""
        dtype, sizes = _float_dtype(dtype, avg, std), sizes_of(size, ndim)
        count = mul(constant(1, dtype="int64"), *sizes)
        # The Box-Muller transform makes two normal numbers of two uniform ones.
        half = (count + 1) // 2
        uniform = self._unit((2 * half,), 1, dtype, nstreams)
        radius = sqrt(-2 * log(uniform[:half]))
        angle = number(2 * math.pi, uniform) * uniform[half:]
        directions = [cos(angle), sin(angle)]
        if truncate:
            parts = self._within_two(radius, directions, nstreams)
        else:
            parts = [radius * direction for direction in directions]
        standard = concatenate(parts)[:count].reshape(sizes)
        return standard * cast(std, dtype) + cast(avg, dtype)

    def truncated_normal(
        self,
        size: Any,
        avg: TensorLike = 0.0,
        std: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: Any = None,
        nstreams: int | None = None,
    ) -> Variable:
        """A normal distribution without its tails, and widened so that its deviation is `std`."""
        wider = as_variable(std) / _TRUNCATED_DEVIATION
        return self.normal(size, avg, wider, ndim, dtype, nstreams, truncate=True)

    def _within_two(
        self, radius: Variable, directions: list[Variable], nstreams: int | None
    ) -> list[Variable]:
        """For each direction, the numbers that are within 2, and then new ones for the others."""
        is_far = [gt(abs(radius * direction), 2) for direction in directions]
        counts = [far.sum() for far in is_far]
        low = constant(math.exp(-2), dtype=radius.dtype)  # which gives a radius of 2
        uniform = self.uniform((counts[0] + counts[1],), low, 1.0, 1, radius.dtype, nstreams)
        radii = sqrt(-2 * log(uniform))
        parts = []
        for direction, far, new in zip(
            directions, is_far, [radii[: counts[0]], radii[counts[0] :]]
        ):
            parts += [(radius * direction)[~far], new * direction[far]]
        return parts

    def choice(
        self,
        size: TensorLike = 1,
        a: None = None,
        replace: bool = True,
        p: TensorLike | None = None,
        ndim: None = None,
        dtype: Any = "int64",
        nstreams: int | None = None,
    ) -> Variable:
        """For each row of the chances p, `size` different classes: (n, class) -> (n, size)."""
        if replace or a is not None or ndim is not None or p is None or as_variable(p).ndim != 2:
            raise NotImplementedError(
                "MRG_RandomStreams.choice takes replace=False and a matrix as p, and neither a nor ndim"
            )
        p = as_variable(p)
        uniform = self._unit((size, p.shape[0]), 2, config.floatX, nstreams)
        kind = TensorType("int64" if dtype == "auto" else dtype, [p.broadcastable[0], False])
        return host_call("choice", _without_replacement, [p, uniform], [kind])[0]

    def multinomial_wo_replacement(
        self,
        size: None = None,
        n: TensorLike = 1,
        pvals: TensorLike | None = None,
        ndim: None = None,
        dtype: Any = "int64",
        nstreams: int | None = None,
    ) -> Variable:
        """The older spelling of `choice`."""
        return self.choice(n, None, False, pvals, ndim, dtype, nstreams)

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
        return cast(counts_from_uniform(pvals, uniform), dtype)

    def _new_streams(self, count: int) -> np.ndarray:
        streams, self.rstate = new_streams(self.rstate, count), next_seed(self.rstate)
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
        draw = MrgUniform(TensorType(dtype, pattern_of(sizes)))
        state = SharedVariable(StreamsType(), self._new_streams(count))
        state.default_update, sample = unpack(draw(state, *sizes))
        self.state_updates.append((state, state.default_update, size, count))
        return sample


def uniform_from_matrix(state: Variable, shape: Variable, kind: TensorType) -> list[Variable]:
    """The next state and a sample, for streams as Theano pickled them: a row of six for each."""
    compute = partial(_draw_from_matrix, kind)
    return host_call("mrg_uniform", compute, [state, shape], [state.type, kind], _no_gradient)


def _draw_from_matrix(kind: TensorType, matrix: np.ndarray, shape: np.ndarray) -> list[np.ndarray]:
    # On a GPU, Theano kept these integers in a flat array of float32.
    streams = matrix.view("int32").reshape(-1, 6).T.copy()
    streams, sample = MrgUniform(kind).perform(np, streams, *shape)
    return [streams.T.copy().view(matrix.dtype).reshape(matrix.shape), sample]


def _no_gradient(*unused: Any) -> list[None]:
    return [None, None]


def counts_from_uniform(chances: Variable, uniform: Variable) -> Variable:
    """How many trials pick each class: (row, class) and (trial, row, 1) -> (row, class)."""
    # A trial picks the first class at which the running total exceeds its number.
    running = cast(chances, "float64").cumsum(axis=1)
    # Rounding may leave the total just below 1. The last class with a chance gets the rest.
    total = running[:, -1].dimshuffle(0, "x")
    is_complete = ge(running, total) & gt(total, 1 - _ROUNDING)
    reached = (gt(running, uniform) | is_complete).sum(axis=0)
    return concatenate([reached[:, :1], reached[:, 1:] - reached[:, :-1]], axis=1)


def _without_replacement(chances: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Each row of `uniform` picks a class in each row of `chances`, which cannot be picked again."""
    if len(uniform) > chances.shape[1]:
        raise ValueError(
            f"cannot choose {len(uniform)} different ones of {chances.shape[1]} classes"
        )
    picks = np.empty(uniform.shape, "int64")
    for turn, numbers in enumerate(uniform):
        running = chances.astype("float64").cumsum(axis=1)
        if not running[:, -1].all():
            raise ValueError(f"a row has fewer than {len(uniform)} classes with a chance")
        picks[turn] = (running > (numbers * running[:, -1])[:, None]).argmax(axis=1)
        chances[np.arange(len(chances)), picks[turn]] = 0
    return picks.T


def _float_dtype(dtype: Any, *parameters: Any) -> str:
    dtype = TensorType(
        dtype or upcast(config.floatX, *[as_variable(x).dtype for x in parameters]), ()
    ).dtype
    if dtype not in ("float32", "float64"):
        raise TypeError(f"MRG_RandomStreams draws float32 or float64, not {dtype}")
    return dtype
