"""Theano's path to `MonitorMode`."""

from tinygraph.compile.modes import MonitorMode

__all__ = ["MonitorMode"]
