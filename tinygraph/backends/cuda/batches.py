"""Many calls with one upload and one wait.

The host first does its part of every call. Their blocks (see memory.py) then go up together, and
each call is launched between two copies within the GPU. All their results come down at the end.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

MOST_WAITING = 2**25  # bytes; so many are launched before the host goes on
ALIGNMENT = 64  # bytes, of each array in a block


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def starts_of(arrays: Iterable[Any]) -> list[int]:
    """Where each array lies if all are put into one block, and then the block's size."""
    return [0, *itertools.accumulate(aligned(array.nbytes) for array in arrays)]


def check_flag(returned: np.ndarray) -> None:
    """The interpreter will meet the same fault, and say more about it."""
    if returned[0]:
        raise IndexError("an index or a chance is out of bounds")


class _Call(NamedTuple):
    block: np.ndarray  # the bytes that go up
    returned: np.ndarray  # room for those that come down
    launch: Callable[[int, int], None]  # takes the addresses of both on the GPU


class Batch:
    """The calls that were put off, and those whose results are still on the GPU."""

    def __init__(self, xp: Any) -> None:
        self.xp = xp
        self.waiting: list[_Call] = []
        self.waiting_size = 0
        self.launched: list[tuple[Any, list[np.ndarray]]] = []  # bytes, and where they belong

    def add(self, block: np.ndarray, returned: np.ndarray, launch: Callable, kept: int) -> None:
        """`kept` counts the other bytes that the call holds until it is launched."""
        self.waiting.append(_Call(block, returned, launch))
        self.waiting_size += block.nbytes + returned.nbytes + kept
        if self.waiting_size > MOST_WAITING:
            self.catch_up()

    def catch_up(self) -> None:
        """Launch the calls that were put off."""
        calls, self.waiting, self.waiting_size = self.waiting, [], 0
        if not calls:
            return
        blocks, rooms = [call.block for call in calls], [call.returned for call in calls]
        ups, downs = starts_of(blocks), starts_of(rooms)
        uploaded = self.xp.buffer((ups[-1],), "uint8", "the arguments and random samples")
        results = self.xp.buffer((downs[-1],), "uint8", "the results")
        self.xp.send(np.concatenate(blocks), uploaded)
        self.launched.append((results, rooms))
        for call, up, down in zip(calls, ups, downs):
            call.launch(uploaded.data.ptr + up, results.data.ptr + down)

    def finish(self, results: list[Any]) -> list[Any]:
        """Wait for all calls, and give their `results` on the host. Raises if one has failed."""
        self.catch_up()
        arrived = self.xp.download(*(data for data, _ in self.launched), *results)
        for data, (_, rooms) in zip(arrived, self.launched):
            for room, start in zip(rooms, starts_of(rooms)):
                room[:] = data[start : start + len(room)]
                check_flag(room)
        return self.xp.as_results(arrived[len(self.launched) :])


open_batch: ContextVar[Batch | None] = ContextVar("the open batch", default=None)


@contextmanager
def outside_the_batch() -> Iterator[None]:
    """For a user's Python code. If that calls a compiled function, it needs the results at once."""
    token = open_batch.set(None)
    try:
        yield
    finally:
        open_batch.reset(token)
