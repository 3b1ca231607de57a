"""Control flow: `scan` and its kin, and the lazy `ifelse`."""

from tinygraph.compile import function as _function
from tinygraph.loops.branch import enclose_branches as _enclose_branches, ifelse
from tinygraph.loops.loop import merge_loops as _merge_loops
from tinygraph.loops.scanning import OrderedUpdates, foldl, foldr, map, reduce, scan, until

__all__ = ["OrderedUpdates", "foldl", "foldr", "ifelse", "map", "reduce", "scan", "until"]

getattr(_function, "FINAL_PASSES", []).extend([_merge_loops, _enclose_branches])
