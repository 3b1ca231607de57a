"""`from tinygraph.ifelse import ifelse`, where Theano keeps it."""

from tinygraph.loops import ifelse

__all__ = ["ifelse"]
