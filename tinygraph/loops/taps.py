"""The `sequences` and `outputs_info` of `scan`, as the rows and states of a plain loop.

A *tap* says which row an iteration reads, counted from the present one: -1 is the row before. A
plain loop has no taps. So a sequence becomes one shifted copy for each tap, and an output that is
read from further back becomes a state that holds its latest few rows, oldest first. Moving
those up in each iteration is slow if they are many. Then they form a *ring*, in which the newest row
takes the place of the oldest, and a second state says where that is.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable, constant
from tinygraph.graph.test_values import get_test_value
from tinygraph.graph.types import upcast
from tinygraph.graph.variable import Variable
from tinygraph.loops.body import row_of
from tinygraph.ops.index import set_subtensor
from tinygraph.ops.scalar import cast
from tinygraph.ops.shape import concatenate, patternbroadcast, shape_padleft

MOST_ROWS_MOVED = 16  # a window of more rows is a ring


def listed(entries: Any) -> list:
    """An argument that may be None, one entry or several, as a list."""
    if entries is None:
        return []
    return list(entries) if isinstance(entries, list | tuple) else [entries]


def rows_of(sequences: Any, go_backwards: bool) -> dict[Variable, Variable]:
    """A new leaf for each tap of each sequence, with the tensor whose rows it stands for."""
    rows = {}
    for entry in listed(sequences):
        for sequence in _shifted(entry):
            row = row_of(sequence)
            rows[row] = sequence[::-1] if go_backwards else sequence
            _lend_test_value(row, rows[row], 0)
    return rows


def _shifted(entry: Any) -> list[Variable]:
    """A sequence for each tap, cut so that their rows line up: [-1, 0] gives x[:-1] and x[1:]."""
    taps = [0]
    if isinstance(entry, Mapping):
        taps = listed(entry.get("taps")) or [0]
        entry = entry["input"]
    x = as_variable(entry)
    if not x.ndim:
        raise TypeError(f"a sequence needs an axis to run along, but {x} is a scalar")
    if taps == [0]:
        return [x]
    earliest, latest = min(0, *taps), max(0, *taps)
    return [x[tap - earliest : (tap - latest) or None] for tap in taps]


class Feedback:
    """An output that later iterations read."""

    def __init__(self, initial: Variable, taps: list[int]) -> None:
        if max(taps) >= 0 or len(set(taps)) < len(taps):
            raise ValueError(
                f"the taps of an output must be negative and all different, not {taps}"
            )
        self.is_window = taps != [-1]  # whether the state holds several rows, oldest first
        self.first = _first_window(initial, taps) if self.is_window else initial
        name = self.first.name and f"{self.first.name}[t-1]"
        self.state = self.first.type(name)
        _lend_test_value(self.state, self.first, ...)
        # What the user's function is passed: a value for each tap.
        self.arguments = [self.state[tap] for tap in taps] if self.is_window else [self.state]

    def fitted(self, output: Variable, position: int) -> Variable:
        """`output` in the type of its earlier values, if it loses nothing by that."""
        earlier = self.arguments[0]
        if output.ndim != earlier.ndim or upcast(output.dtype, earlier.dtype) != earlier.dtype:
            raise ValueError(
                f"output {position} of scan's function is {output.type} ({output.origin}), which "
                f"its initial state in outputs_info, {earlier.type}, cannot hold; "
                "give both one dtype and rank"
            )
        return patternbroadcast(cast(output, earlier.dtype), earlier.broadcastable)

    def firsts(self) -> dict[Variable, Variable]:
        """Its states, each with its value before the first iteration."""
        return {self.state: self.first}

    def following(self, output: Variable) -> list[Variable]:
        """Its states after an iteration that gave `output`."""
        if not self.is_window:
            return [output]
        return [concatenate([self.state[1:], shape_padleft(output)])]


class Ring(Feedback):
    """An output that is read from far back."""

    def __init__(self, initial: Variable, taps: list[int]) -> None:
        super().__init__(initial, taps)
        self.depth = -min(taps)
        self.start = constant(0, dtype="int64")
        self.oldest = self.start.type("oldest")
        _lend_test_value(self.oldest, self.start, ...)
        # A negative position counts from the end, which closes the ring.
        self.arguments = [self.state[self.oldest + tap] for tap in taps]

    def firsts(self) -> dict[Variable, Variable]:
        return {self.state: self.first, self.oldest: self.start}

    def following(self, output: Variable) -> list[Variable]:
        return [set_subtensor(self.state[self.oldest], output), (self.oldest + 1) % self.depth]


def feedback_of(entry: Any, is_truncated: bool) -> Feedback | None:
    """What an entry of `outputs_info` asks for. None for an output that is not fed back."""
    initial, taps = entry, None
    if isinstance(entry, Mapping):
        if entry.get("return_steps") is not None:
            raise ValueError("outputs_info takes no return_steps; index the result instead")
        initial, taps = entry.get("initial"), entry.get("taps")
    if initial is None:
        if taps is not None:
            raise ValueError(f"an output with taps {taps} needs an initial state")
        return None
    taps = [int(tap) for tap in listed(taps)] or [-1]
    # A truncated gradient has to find the first rows in their order.
    is_ring = -min(taps) > MOST_ROWS_MOVED and not is_truncated
    return (Ring if is_ring else Feedback)(as_variable(initial), taps)


def _first_window(initial: Variable, taps: list[int]) -> Variable:
    depth = -min(taps)
    if not initial.ndim:
        raise ValueError(
            f"with taps {taps}, the initial state needs a row for each of {depth} iterations"
        )
    window = initial[list(range(depth))]  # unlike a slice, this fails if there are too few rows
    return patternbroadcast(window, (False, *initial.broadcastable[1:]))


def _lend_test_value(leaf: Variable, x: Variable, part: Any) -> None:
    """So that `compute_test_value` tries the first iteration while it is built."""
    if config.compute_test_value != "off":
        with suppress(AttributeError, IndexError):  # x has no test value, or no rows
            leaf.tag.test_value = np.asarray(get_test_value(x))[part]
