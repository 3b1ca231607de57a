"""Theano's path to the sigmoid and its kin."""

from tinygraph.ops.scalar import sigmoid, softplus
from tinygraph.tensor.nnet.activations import hard_sigmoid, ultra_fast_sigmoid

__all__ = ["hard_sigmoid", "sigmoid", "softplus", "ultra_fast_sigmoid"]
