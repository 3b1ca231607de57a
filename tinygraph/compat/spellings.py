"""Pickles of release 0.1.0 look for these names here."""

from tinygraph.ops.custom import DisconnectedType, Op, _grad, _perform

__all__ = ["DisconnectedType", "Op", "_grad", "_perform"]
