"""Functions whose results do not depend on how often they were called, and their use on many rows."""

from collections.abc import Callable, Sequence

import numpy as np

import tinygraph
from tinygraph import SharedVariable, Variable

LARGE_BATCH = 1000  # rows at a time, where no weight changes in between


def repeatable_function(
    inputs: Sequence[Variable],
    output: Variable,
    updates: Sequence[tuple[SharedVariable, Variable]] = (),
) -> Callable[..., np.ndarray]:
    """A `tinygraph.function` that stays on NumPy, unless native=on asks for C from the start.

    native=auto would move it to C after a while, and C rounds differently. The nets for a table
    are so small that building their C would cost more time than it saves.
    """
    would_move = tinygraph.config.native == "auto" and tinygraph.config.mode in ("FAST_RUN", "Mode")
    mode = tinygraph.Mode(native="off") if would_move else None
    return tinygraph.function(inputs, output, updates=updates, mode=mode)


def in_large_batches(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """`function` of the rows, without holding its intermediate results for all of them."""
    first = function(rows[:LARGE_BATCH])
    result = np.empty((len(rows), *first.shape[1:]), first.dtype)
    result[:LARGE_BATCH] = first
    for start in range(LARGE_BATCH, len(rows), LARGE_BATCH):
        batch = slice(start, start + LARGE_BATCH)
        result[batch] = function(rows[batch])
    return result
