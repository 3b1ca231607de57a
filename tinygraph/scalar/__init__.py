"""Theano's scalar module."""

from tinygraph.graph.types import upcast

__all__ = ["upcast"]
