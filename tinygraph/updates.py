"""Theano's path to `OrderedUpdates`."""

from tinygraph.loops import OrderedUpdates

__all__ = ["OrderedUpdates"]
