"""Ways to move parameters downhill.

An optimiser takes (cost, params, learning_rate), and returns the `updates` of one step. It works
in the dtype of each parameter, whatever `floatX` is.
"""

from collections.abc import Callable

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models._parameters import Updates

Optimiser = Callable[[Variable, list[SharedVariable], Variable | float], Updates]


def sgd(cost: Variable, params: list[SharedVariable], learning_rate: Variable | float) -> Updates:
    """Plain gradient descent: each parameter moves against its gradient."""
    updates = []
    for param, gradient in zip(params, T.grad(cost, params)):
        rate = _in_dtype(learning_rate, param.dtype)
        updates.append((param, param - rate * gradient.astype(param.dtype)))
    return updates


def adam(cost: Variable, params: list[SharedVariable], learning_rate: Variable | float) -> Updates:
    """Kingma and Ba's Adam: follow the gradient's running mean, in units of its running size."""
    widest = np.result_type("float32", *[param.dtype for param in params])
    steps = tinygraph.shared(np.zeros((), widest), name="steps")
    updates = [(steps, steps + 1)]
    # The two running means start at zero, so at first they are too small. This makes up for it.
    mean_so_far = 1 - widest.type(0.9) ** (steps + 1)
    square_so_far = 1 - widest.type(0.999) ** (steps + 1)
    rate = _in_dtype(learning_rate, widest.name) * T.sqrt(square_so_far) / mean_so_far
    for param, gradient in zip(params, T.grad(cost, params)):
        dtype = np.result_type("float32", param.dtype)  # in float16 the squares would round to 0
        number, gradient = dtype.type, gradient.astype(dtype.name)
        mean, square = _zeros_like(param, dtype, "mean"), _zeros_like(param, dtype, "square")
        new_mean = number(0.9) * mean + number(0.1) * gradient
        new_square = number(0.999) * square + number(0.001) * T.sqr(gradient)
        move = rate.astype(dtype.name) * new_mean / (T.sqrt(new_square) + number(1e-8))
        new_param = (param - move).astype(param.dtype)
        updates += [(mean, new_mean), (square, new_square), (param, new_param)]
    return updates


def _in_dtype(rate: Variable | float, dtype: str) -> Variable:
    return rate.astype(dtype) if isinstance(rate, Variable) else T.constant(rate, dtype=dtype)


def _zeros_like(param: SharedVariable, dtype: np.dtype, name: str) -> SharedVariable:
    zeros = np.zeros(param.get_value(borrow=True).shape, dtype)
    return tinygraph.shared(zeros, name=name, borrow=True, broadcastable=param.broadcastable)
