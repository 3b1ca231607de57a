"""Theano's path to `DebugMode`."""

from tinygraph.compile.modes import DebugMode

__all__ = ["DebugMode"]
