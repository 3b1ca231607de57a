"""Theano's helpers for arrays and shapes."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.interpret import interpret
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable

__all__ = ["hash_from_ndarray", "shape_of_variables"]


def hash_from_ndarray(data: np.ndarray) -> str:
    """A text that differs for arrays that differ in elements, shape or dtype."""
    return hashlib.sha256(f"{data.shape} {data.dtype} ".encode() + data.tobytes()).hexdigest()


def shape_of_variables(fgraph: Any, input_shapes: Mapping[Variable, Sequence[int]]) -> dict:
    """The shape of each tensor behind `fgraph.outputs`, found by running the graph on zeros."""
    given = {x: np.zeros(shape, x.dtype) for x, shape in input_shapes.items()}
    tensors = [x for x in toposort(fgraph.outputs) if isinstance(x.type, TensorType)]
    return {x: value.shape for x, value in zip(tensors, interpret(tensors, given))}


def asarray(a: Any, dtype: Any, order: Any = None) -> np.ndarray:
    """Programs know it as `theano._asarray`. `dtype` may be "floatX"."""
    return np.asarray(a, config.floatX if str(dtype) == "floatX" else dtype, order)
