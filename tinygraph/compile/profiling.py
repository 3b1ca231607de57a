"""Theano's path to `ProfileStats`."""

from tinygraph.compile.modes import ProfileStats

__all__ = ["ProfileStats"]
