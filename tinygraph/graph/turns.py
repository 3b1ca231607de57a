"""Threads that use the same values take turns, so that each of them sees whole steps.

    in_turn({storage}, print, "no other thread uses the storage meanwhile")

There is one queue, and a call starts once nobody ahead of it wants any of its values. A lock for
each value would not do: Ctrl-C can come between two releases, and leave the rest locked.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Set
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")

SHORTEST_NAP, LONGEST_NAP = 0.00002, 0.005  # seconds, between two looks at the queue
# The call that a fork waits for may itself wait for the fork, as an op with a process pool can.
LONGEST_WAIT_OF_A_FORK = 30  # seconds

# For each ticket, in the order of arrival: the thread, and the values that it wants.
_queue: dict[object, tuple[int, Set[object]]] = {}
_EVERYTHING: Set[object] = frozenset(["everything"])


def in_turn(values: Set[object], work: Callable[..., Result], *arguments: Any) -> Result:
    """`work(*arguments)`, while no other thread uses any of `values`."""
    ticket = object()
    # With `finally`, Ctrl-C could come after the work and before the clause that clears up.
    try:
        _queue[ticket] = threading.get_ident(), values
        if len(_queue) > 1:
            _wait(ticket)
        result = work(*arguments)
        del _queue[ticket]
    except BaseException:
        _queue.pop(ticket, None)
        raise
    return result


def _wait(ticket: object, at_most: float = math.inf) -> None:
    began, waited = time.monotonic(), 0.0
    while _is_held_up(ticket) and waited < at_most:
        time.sleep(min(SHORTEST_NAP + waited / 32, LONGEST_NAP))
        waited = time.monotonic() - began


def _is_held_up(ticket: object) -> bool:
    queue = _queue.copy()  # other threads come and go
    our_thread, wanted = queue[ticket]
    held: list[Set[object]] = []  # by the calls that this one is nested in
    for earlier, (thread, values) in queue.items():
        if earlier is ticket:
            break
        if thread == our_thread:
            held.append(values)
        elif _overlap(values, wanted):
            waits_for_us = any(_overlap(values, ours) for ours in held)
            if not waits_for_us:
                return True
    return False


def _overlap(first: Set[object], second: Set[object]) -> bool:
    return first is _EVERYTHING or second is _EVERYTHING or not first.isdisjoint(second)


# A fork takes a turn with all values, so that its child has no half of an update.

delaying_forks = threading.RLock()  # for work outside any call, which a child must not inherit
_one_fork_at_a_time = threading.RLock()


def _before_fork() -> None:
    _one_fork_at_a_time.acquire()
    _queue["fork"] = threading.get_ident(), _EVERYTHING
    _wait("fork", LONGEST_WAIT_OF_A_FORK)
    delaying_forks.acquire()


def _forget_other_threads() -> None:
    for ticket, (thread, _) in _queue.copy().items():
        if thread != threading.get_ident():
            del _queue[ticket]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_forget_other_threads)
    # These are built-in functions, which Ctrl-C cannot cut short.
    for undo in (
        delaying_forks.release,
        partial(_queue.pop, "fork", None),
        _one_fork_at_a_time.release,
    ):
        os.register_at_fork(after_in_parent=undo, after_in_child=undo)
