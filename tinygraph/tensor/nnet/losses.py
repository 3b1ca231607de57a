"""Cross-entropies, as a textbook writes them. rewrite/stabilise.py keeps them finite."""

from typing import Any

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import Variable
from tinygraph.ops.index import Index
from tinygraph.ops.scalar import log, sigmoid
from tinygraph.tensor.shapes import arange


@composed(2)
def binary_crossentropy(output: Any, target: Any) -> Variable:
    output, target = as_variable(output), as_variable(target)
    return -(target * log(output) + (1.0 - target) * log(1.0 - output))


@composed(2)
def categorical_crossentropy(coding_dist: Any, true_dist: Any) -> Variable:
    """One value a row. `true_dist` holds probabilities, or each row's class as an integer."""
    p, truth = as_variable(coding_dist), as_variable(true_dist)
    if truth.ndim == p.ndim:
        return -(truth * log(p)).sum(axis=-1)
    if (p.ndim, truth.ndim) != (2, 1) or is_float(truth.dtype) or truth.dtype == "bool":
        raise TypeError(
            f"the truth for {p}, which is {p.type}, must have the same rank, or be a vector of integers "
            f"for a matrix; but {truth} is {truth.type}"
        )
    rows = (
        arange(p.shape[0]) + truth.zeros_like()
    )  # so that a single label is not broadcast over all rows
    return -log(Index(("array", "label"))(p, rows, truth))


@composed(2)
def sigmoid_binary_crossentropy(output: Any, target: Any) -> Variable:
    """From the logits."""
    return binary_crossentropy(sigmoid(output), target)
