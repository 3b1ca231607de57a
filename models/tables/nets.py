"""What the nets for tables share: dense layers, AdamW, its schedule, and a seed for each step."""

from collections.abc import Callable, Sequence

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.data.encoding import Encoding

FLOAT = "float32"
LARGE_BATCH = 1000  # rows at a time, where no weight changes in between
_WARM_UP = 0.05  # of the steps
_MOST_FEATURES = 2000
# A dead unit's running means would fade into subnormal numbers, on which processors are very slow.
_TINY = np.float32(1e-20)

Arrays = dict[str, np.ndarray]
Parameters = dict[str, SharedVariable]


def generator(*place: int) -> np.random.Generator:
    """Random numbers that depend on nothing but the seed and the place where they are used.

    So a run that was interrupted goes on with the same numbers, and saves no generator's state.
    """
    return np.random.default_rng(place)


def dense(rng: np.random.Generator, n_in: int, n_out: int, name: str, gain: float = 1) -> Arrays:
    """A layer's first weights, W_name and b_name. With a `gain` of 0, it starts by saying 0."""
    bound = gain * np.sqrt(3 / n_in)
    W = rng.uniform(-bound, bound, (n_in, n_out))
    return {f"W_{name}": W.astype(FLOAT), f"b_{name}": np.zeros(n_out, FLOAT)}


def share(arrays: Arrays) -> Parameters:
    """Each array as a shared variable, on the configured device."""
    return {name: tinygraph.shared(array, name=name) for name, array in arrays.items()}


def values_of(parameters: Parameters) -> Arrays:
    """The reverse of `share`."""
    return {name: parameter.get_value() for name, parameter in parameters.items()}


def affine(x: Variable, parameters: Parameters, name: str) -> Variable:
    """(rows, n_in) -> (rows, n_out), through the layer that `dense` made under this name."""
    return T.dot(x, parameters[f"W_{name}"]) + parameters[f"b_{name}"]


def matrix(name: str) -> Variable:
    """An input whose dtype does not depend on `config.floatX`."""
    return T.matrix(name, dtype=FLOAT)


def huber(error: Variable) -> Variable:
    """error² / 2 up to 1 and straight beyond, so that a wild cell pulls no harder than others."""
    clipped = T.clip(error, -1, 1)
    return clipped * (error - clipped / 2)


def batch_of(rng: np.random.Generator, rows: int, size: int) -> np.ndarray:
    """The indices of `size` different rows, or of all if there are fewer."""
    return rng.choice(rows, min(size, rows), replace=False, shuffle=False)


class Descent:
    """Lowers `cost` in a fixed budget of `steps`, with AdamW or plain gradient descent.

    The rate rises over the first steps and then, if it `falls`, goes down in a line to 0. At the
    full rate, each step also shrinks the weight matrices by the fraction `decay`.
    """

    def __init__(
        self,
        inputs: Sequence[Variable],
        cost: Variable,
        parameters: Parameters,
        steps: int,
        rate: float,
        decay: float = 0,
        falls: bool = True,
        adam: bool = True,
    ) -> None:
        self.steps, self.rate, self.decay, self.falls, self.adam = steps, rate, decay, falls, adam
        self.state: Parameters = {}  # Adam's running means
        step_size, shrinkage = T.scalar("step_size", dtype=FLOAT), T.scalar("kept", dtype=FLOAT)
        gradients = T.grad(cost, list(parameters.values()))
        updates = []
        for (name, parameter), direction in zip(parameters.items(), gradients):
            if adam:
                zeros = np.zeros_like(parameter.get_value())
                state = share({f"mean_{name}": zeros, f"square_{name}": zeros})
                mean, square = state.values()
                new_mean = np.float32(0.9) * mean + np.float32(0.1) * direction + _TINY
                new_square = np.float32(0.99) * square + np.float32(0.01) * T.sqr(direction) + _TINY
                direction = new_mean / (T.sqrt(new_square) + np.float32(1e-8))
                updates += [(mean, new_mean), (square, new_square)]
                self.state |= state
            kept = shrinkage * parameter if parameter.ndim == 2 else parameter
            updates.append((parameter, kept - step_size * direction))
        self.function = tinygraph.function([*inputs, step_size, shrinkage], cost, updates=updates)

    def __call__(self, step: int, *batch: np.ndarray) -> float:
        """Take the step with this number, counted from 0. Returns the cost before it."""
        share_of_rate = 1.0
        if self.falls:
            share_of_rate = min((step + 1) / (_WARM_UP * self.steps), 1 - step / self.steps)
        step_size = share_of_rate * self.rate
        if self.adam:  # both running means start too low
            step_size *= (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        shrinkage = 1 - share_of_rate * self.decay
        return float(self.function(*batch, np.float32(step_size), np.float32(shrinkage)))


def in_large_batches(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """`function` of the arrays' rows, without holding its intermediate results for all of them."""
    first = function(*(array[:LARGE_BATCH] for array in arrays))
    result = np.empty((len(arrays[0]), *first.shape[1:]), first.dtype)
    result[:LARGE_BATCH] = first
    for start in range(LARGE_BATCH, len(result), LARGE_BATCH):
        rows = slice(start, start + LARGE_BATCH)
        result[rows] = function(*(array[rows] for array in arrays))
    return result


def check_width(encoding: Encoding) -> None:
    """For the nets that keep a matrix with a row and a column for each feature."""
    if encoding.width > _MOST_FEATURES:
        raise ValueError(
            f"its columns make {encoding.width:,} features, and the limit is {_MOST_FEATURES:,}"
        )
