"""How every model here starts its parameters, and how it moves them."""

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable

Updates = list[tuple[SharedVariable, Variable]]


def zeros(shape: int | tuple[int, int], name: str) -> SharedVariable:
    return tinygraph.shared(np.zeros(shape, tinygraph.config.floatX), name=name, borrow=True)


def random_weights(rng: np.random.RandomState, n_in: int, n_out: int, for_sigmoid: bool) -> SharedVariable:
    """Glorot and Bengio's range. A sigmoid's slope at 0 is a quarter of tanh's, so it gets four times as much."""
    bound = np.sqrt(6 / (n_in + n_out))
    values = rng.uniform(-bound, bound, size=(n_in, n_out)).astype(tinygraph.config.floatX)
    return tinygraph.shared(4 * values if for_sigmoid else values, name="W", borrow=True)


def descend(cost: Variable, params: list[SharedVariable], learning_rate: Variable | float) -> Updates:
    """One step of gradient descent."""
    return [(param, param - learning_rate * gradient) for param, gradient in zip(params, T.grad(cost, params))]
