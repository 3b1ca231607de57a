"""Theano's path to the modes."""

from tinygraph.compile.modes import Mode, get_mode

__all__ = ["FAST_COMPILE", "FAST_RUN", "Mode", "get_default_mode", "get_mode"]

FAST_RUN = Mode()
FAST_COMPILE = Mode(optimizer=None)
get_default_mode = get_mode
