"""Theano's path to `TensorType`."""

from tinygraph.graph.types import TensorType

__all__ = ["TensorType"]
