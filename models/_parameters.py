"""How every model here starts its parameters, and the types that they all use."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

import tinygraph
from tinygraph import SharedVariable, Variable

if TYPE_CHECKING:
    from tinygraph.tensor.mrg_randomstreams import MRG_RandomStreams
    from tinygraph.tensor.shared_randomstreams import RandomStreams

Streams: TypeAlias = "RandomStreams | MRG_RandomStreams"
Updates = list[tuple[SharedVariable, Variable]]


def zeros(shape: int | tuple[int, ...], name: str) -> SharedVariable:
    """A parameter that starts at zero."""
    return tinygraph.shared(np.zeros(shape, tinygraph.config.floatX), name=name, borrow=True)


def random_weights(
    rng: np.random.RandomState, n_in: int, n_out: int, for_sigmoid: bool
) -> SharedVariable:
    """An (n_in, n_out) matrix, drawn from Glorot and Bengio's range.

    That range keeps signals the same size from one tanh layer to the next. A sigmoid's slope at 0
    is a quarter of tanh's, so its weights are four times as large.
    """
    bound = np.sqrt(6 / (n_in + n_out))
    values = rng.uniform(-bound, bound, size=(n_in, n_out)).astype(tinygraph.config.floatX)
    return tinygraph.shared(4 * values if for_sigmoid else values, name="W", borrow=True)
