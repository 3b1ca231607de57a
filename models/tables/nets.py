"""What the nets for tables are made of: dense layers, whose parameters go by name."""

from collections.abc import Sequence

import numpy as np

import tinygraph
import tinygraph.tensor as T
from tinygraph import SharedVariable, Variable
from tinygraph.models.tables.encoding import Encoding

FLOAT = "float32"
_MOST_FEATURES = 2000  # for the nets that keep a matrix with a row and a column for each
MOST_COLUMNS = 2100  # of a table for those nets, so that some may be left out

Arrays = dict[str, np.ndarray]
Parameters = dict[str, SharedVariable]


def dense(rng: np.random.Generator, n_in: int, n_out: int, name: str, gain: float = 1) -> Arrays:
    """A layer's first weights, W_name and b_name. With a `gain` of 0, it starts by saying 0."""
    bound = gain * np.sqrt(3 / n_in)
    W = rng.uniform(-bound, bound, (n_in, n_out))
    return {f"W_{name}": W.astype(FLOAT), f"b_{name}": np.zeros(n_out, FLOAT)}


def hidden_layers(rng: np.random.Generator, n_in: int, sizes: Sequence[int]) -> Arrays:
    """The first weights of layers "0", "1" and so on, each of which feeds the next."""
    arrays: Arrays = {}
    for layer, units in enumerate(sizes):
        arrays |= dense(rng, n_in, units, f"{layer}")
        n_in = units
    return arrays


def as_shared(arrays: Arrays) -> Parameters:
    """Each array as a shared variable, on the configured device."""
    return {name: tinygraph.shared(array, name=name) for name, array in arrays.items()}


def values_of(parameters: Parameters) -> Arrays:
    """The reverse of `as_shared`."""
    return {name: parameter.get_value() for name, parameter in parameters.items()}


def joined(each: Sequence[Parameters]) -> Parameters:
    """The first net's names stay as they are. The others' start with net1., net2. and so on."""
    named: Parameters = {}
    for number, parameters in enumerate(each):
        prefix = f"net{number}." if number else ""
        named |= {prefix + name: parameter for name, parameter in parameters.items()}
    return named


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


def check_width(encoding: Encoding) -> None:
    """For the imputer and the finder of odd rows."""
    if encoding.width > _MOST_FEATURES:
        raise ValueError(
            f"its columns make {encoding.width:,} features, and the limit is {_MOST_FEATURES:,}"
        )
