"""Theano's path to most names of `T`."""

from tinygraph.tensor import *  # noqa: F403
