"""The name under which older pickles hold a `SharedClone`."""

from tinygraph.compile.cloning import SharedClone

Twin = SharedClone
