"""Ways to move parameters downhill.

An optimiser takes (cost, params, learning_rate), and returns the `updates` of one step.
"""

from collections.abc import Callable

import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models._parameters import zeros

Updates = list[tuple[SharedVariable, Variable]]
Optimiser = Callable[[Variable, list[SharedVariable], Variable | float], Updates]


def sgd(cost: Variable, params: list[SharedVariable], learning_rate: Variable | float) -> Updates:
    """Plain gradient descent: each parameter moves against its gradient."""
    gradients = T.grad(cost, params)
    return [(param, param - learning_rate * gradient) for param, gradient in zip(params, gradients)]


def adam(cost: Variable, params: list[SharedVariable], learning_rate: Variable | float) -> Updates:
    """Kingma and Ba's Adam: follow the gradient's running mean, in units of its running size."""
    steps = zeros((), "steps")
    updates = [(steps, steps + 1)]
    # The two running means start at zero, so at first they are too small. This makes up for it.
    rate = learning_rate * T.sqrt(1 - 0.999 ** (steps + 1)) / (1 - 0.9 ** (steps + 1))
    for param, gradient in zip(params, T.grad(cost, params)):
        shape = param.get_value().shape
        mean, square = zeros(shape, "mean"), zeros(shape, "square")
        new_mean = 0.9 * mean + 0.1 * gradient
        new_square = 0.999 * square + 0.001 * T.sqr(gradient)
        new_param = param - rate * new_mean / (T.sqrt(new_square) + 1e-8)
        updates += [(mean, new_mean), (square, new_square), (param, new_param)]
    return updates
