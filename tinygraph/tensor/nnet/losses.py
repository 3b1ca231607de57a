"""Cross-entropies, as a textbook writes them. rewrite/stabilise.py keeps them finite."""

from tinygraph.graph.calls import composed
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.ops.index import Index
from tinygraph.ops.scalar import log, sigmoid
from tinygraph.tensor.shapes import arange

__all__ = ["binary_crossentropy", "categorical_crossentropy", "sigmoid_binary_crossentropy"]


@composed(2)
def binary_crossentropy(output: TensorLike, target: TensorLike) -> Variable:
    """-(t log(p) + (1 - t) log(1 - p)) for each element, with p the output and t the target."""
    output, target = as_variable(output), as_variable(target)
    return -(target * log(output) + (1.0 - target) * log(1.0 - output))


@composed(2)
def categorical_crossentropy(coding_dist: TensorLike, true_dist: TensorLike) -> Variable:
    """One value a row. `true_dist` holds probabilities, or each row's class as an integer."""
    p, truth = as_variable(coding_dist), as_variable(true_dist)
    if truth.ndim == p.ndim:
        return -(truth * log(p)).sum(axis=-1)
    if (p.ndim, truth.ndim) != (2, 1) or is_float(truth.dtype) or truth.dtype == "bool":
        raise TypeError(
            f"the truth for {p}, which is {p.type}, must have the same rank, or be a vector of "
            f"integers for a matrix; but {truth} is {truth.type}"
        )
    # Adding zeros checks the lengths, so that a single label is not broadcast over all rows.
    rows = arange(p.shape[0]) + truth.zeros_like()
    return -log(Index(("array", "label"))(p, rows, truth))


@composed(2)
def sigmoid_binary_crossentropy(output: TensorLike, target: TensorLike) -> Variable:
    """`binary_crossentropy` of the sigmoid of `output`."""
    return binary_crossentropy(sigmoid(output), target)
