"""Theano's path to `NanGuardMode`."""

from tinygraph.compile.modes import NanGuardMode

__all__ = ["NanGuardMode"]
