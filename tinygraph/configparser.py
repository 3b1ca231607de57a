"""Theano's path to `change_flags`."""

from tinygraph.configuration import change_flags, config

__all__ = ["change_flags", "config"]
