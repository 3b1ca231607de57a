"""Random variables that draw anew at each call, with Theano's numbers for a seed.

mask = RandomStreams(1234).binomial(size=x.shape, n=1, p=0.9)
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable, constant, shared
from tinygraph.graph.op import unpack
from tinygraph.graph.types import TensorType, upcast
from tinygraph.graph.variable import Constant, SharedVariable, TensorLike, Variable
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.random import Draw
from tinygraph.ops.scalar import cast
from tinygraph.ops.shape import lengths, pattern_of, stack
from tinygraph.pickles import Picklable
from tinygraph.tensor.shapes import sizes_of

__all__ = ["RandomStreams", "RandomStreamsBase"]


class RandomStreamsBase(Picklable):
    """The distributions. A subclass says where their generators come from.

    `size` is the sample's shape. Without it, that is the shape to which the parameters broadcast.
    `ndim` is needed only if `size` is a symbolic vector whose length the graph does not tell.
    """

    def _next_generator(self) -> Variable:
        raise NotImplementedError

    def _drawn(self, generator: Any, following: Variable, sample: Variable) -> None:
        raise NotImplementedError

    def uniform(
        self,
        size: Any = None,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: Any = None,
    ) -> Variable:
        """Even chances from `low` up to `high`."""
        return self._continuous("uniform", size, ndim, dtype, low, high)

    def normal(
        self,
        size: Any = None,
        avg: TensorLike = 0.0,
        std: TensorLike = 1.0,
        ndim: int | None = None,
        dtype: Any = None,
    ) -> Variable:
        """The normal distribution, of mean `avg` and deviation `std`."""
        return self._continuous("normal", size, ndim, dtype, avg, std)

    def binomial(
        self,
        size: Any = None,
        n: TensorLike = 1,
        p: TensorLike = 0.5,
        ndim: int | None = None,
        dtype: Any = "int64",
        prob: Any = None,
    ) -> Variable:
        """The successes in n trials that each have the chance p."""
        parameters = [n, p if prob is None else prob]
        return self._draw("binomial", _sizes(size, ndim, parameters), dtype, parameters)

    def random_integers(
        self,
        size: Any = None,
        low: TensorLike = 0,
        high: TensorLike = 1,
        ndim: int | None = None,
        dtype: Any = "int64",
    ) -> Variable:
        """From `low` to `high`, both included."""
        return self._draw("random_integers", _sizes(size, ndim, [low, high]), dtype, [low, high])

    def poisson(
        self, size: Any = None, lam: TensorLike = 1.0, ndim: int | None = None, dtype: Any = "int64"
    ) -> Variable:
        """The Poisson distribution of mean `lam`."""
        return self._draw("poisson", _sizes(size, ndim, [lam]), dtype, [lam])

    def choice(
        self,
        size: Any = None,
        a: TensorLike = 2,
        replace: TensorLike = True,
        p: Any = None,
        ndim: int | None = None,
        dtype: Any = "int64",
    ) -> Variable:
        """Elements of the vector a, or of `range(a)`, with the chances p."""
        return self._draw(
            "choice", _sizes(size, ndim, []), dtype, [a, replace, [] if p is None else p]
        )

    def permutation(
        self, size: Any = None, n: TensorLike = 1, ndim: int | None = None, dtype: Any = "int64"
    ) -> Variable:
        """Orders of 0, ..., n - 1, along a further last axis."""
        return self._draw("permutation", _sizes(size, ndim, []), dtype, [n], [False])

    def multinomial(
        self,
        size: Any = None,
        n: TensorLike = 1,
        pvals: TensorLike = (0.5, 0.5),
        ndim: int | None = None,
        dtype: Any = "int64",
    ) -> Variable:
        """Counts of n trials, along a further last axis."""
        pvals = as_variable(pvals)
        return self._draw(
            "multinomial", _sizes(size, ndim, [n, pvals[..., 0]]), dtype, [n, pvals], [False]
        )

    def shuffle_row_elements(self, input: TensorLike) -> Variable:
        """The tensor with each row, along the last axis, in an order of its own."""
        x = as_variable(input)
        rows = x.reshape((-1, x.shape[-1]))
        orders = self.permutation((rows.shape[0],), x.shape[-1])
        return rows[(orders.ones_like().cumsum(axis=0) - 1), orders].reshape(lengths(x))

    def _continuous(
        self, name: str, size: Any, ndim: int | None, dtype: Any, *parameters: Any
    ) -> Variable:
        dtype = dtype or upcast(
            config.floatX, *[as_variable(parameter).dtype for parameter in parameters]
        )
        return self._draw(name, _sizes(size, ndim, parameters), dtype, parameters)

    def _draw(
        self,
        name: str,
        sizes: list[Variable],
        dtype: Any,
        parameters: Sequence[Any],
        further_axes: Sequence[bool] = (),
    ) -> Variable:
        as_integers = [cast(size, "int64") for size in sizes]
        shape = stack(as_integers) if sizes else constant([], dtype="int64")
        generator = self._next_generator()
        draw = Draw(name, TensorType(dtype, [*pattern_of(sizes), *further_axes]))
        following, sample = unpack(draw(generator, shape, *parameters))
        self._drawn(generator, following, sample)
        return sample


class RandomStreams(RandomStreamsBase):
    """Gives each variable its own generator, which a default update advances at each call.

    The generator is the shared variable `sample.rng`.
    """

    def __init__(self, seed: int | None = None) -> None:
        self.default_instance_seed = seed
        self.gen_seedgen = np.random.RandomState(seed)
        self.state_updates: list[tuple[SharedVariable, Variable]] = []

    def updates(self) -> list[tuple[SharedVariable, Variable]]:
        """Each generator made so far, with its state after a draw."""
        return list(self.state_updates)

    def seed(self, seed: int | None = None) -> None:
        """Start every variable made so far afresh."""
        seeds = np.random.RandomState(self.default_instance_seed if seed is None else seed)
        for generator, _ in self.state_updates:
            generator.set_value(np.random.RandomState(seeds.randint(2**30)), borrow=True)

    def __getitem__(self, generator: SharedVariable) -> np.random.RandomState:
        return generator.get_value(borrow=True)

    def __setitem__(self, generator: SharedVariable, value: np.random.RandomState) -> None:
        generator.set_value(value, borrow=True)

    def _next_generator(self) -> Variable:
        return shared(np.random.RandomState(self.gen_seedgen.randint(2**30)), borrow=True)

    def _drawn(self, generator: Any, following: Variable, sample: Variable) -> None:
        generator.default_update = following
        vars(sample).update(rng=generator, update=(generator, following))
        self.state_updates.append((generator, following))


def _sizes(size: Any, ndim: int | None, parameters: Sequence[Any]) -> list[Variable]:
    """A sample's lengths. One of -1 is taken from the parameters, and with no size all are."""
    model: Variable = constant(0)
    for parameter in parameters:
        model = Fill()(model, parameter)
    if size is None:
        return lengths(model)
    sizes = sizes_of(size, ndim)
    if ndim is not None and len(sizes) != ndim:
        raise ValueError(f"ndim is {ndim}, but the size has {len(sizes)} lengths")
    for axis in range(-min(len(sizes), model.ndim), 0):
        length = sizes[axis]
        if isinstance(length, Constant) and length.data == -1:
            sizes[axis] = lengths(model)[axis]
    return sizes
