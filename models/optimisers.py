"""Ways to move parameters downhill. Each takes (cost, params, learning_rate) and returns the updates of one step."""

from collections.abc import Callable

import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models._parameters import zeros

Updates = list[tuple[SharedVariable, Variable]]
Optimiser = Callable[[Variable, list[SharedVariable], Variable | float], Updates]


def sgd(cost: Variable, params: list[SharedVariable], learning_rate: Variable | float) -> Updates:
    """Plain gradient descent, as in the tutorial."""
    return [
        (param, param - learning_rate * gradient)
        for param, gradient in zip(params, T.grad(cost, params))
    ]


def adam(cost: Variable, params: list[SharedVariable], learning_rate: Variable | float) -> Updates:
    """Kingma and Ba's Adam: step along the running mean of the gradient, in units of its running size."""
    steps = zeros((), "steps")
    updates = [(steps, steps + 1)]
    rate = (
        learning_rate * T.sqrt(1 - 0.999 ** (steps + 1)) / (1 - 0.9 ** (steps + 1))
    )  # both means start too low
    for param, gradient in zip(params, T.grad(cost, params)):
        shape = param.get_value().shape
        mean, square = zeros(shape, "mean"), zeros(shape, "square")
        new_mean = 0.9 * mean + 0.1 * gradient
        new_square = 0.999 * square + 0.001 * T.sqr(gradient)
        updates += [(mean, new_mean), (square, new_square)]
        updates.append((param, param - rate * new_mean / (T.sqrt(new_square) + 1e-8)))
    return updates
