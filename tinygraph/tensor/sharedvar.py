"""Theano's path to the class of shared tensors."""

from tinygraph.graph.variable import SharedVariable as TensorSharedVariable

__all__ = ["TensorSharedVariable"]
