"""Theano's path to the functions that index."""

from tinygraph.ops.index import inc_subtensor, set_subtensor
from tinygraph.tensor.selections import take

__all__ = ["inc_subtensor", "set_subtensor", "take"]
