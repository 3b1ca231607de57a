"""One engine on one work, in a process of its own: `python worker.py LIBRARY DEVICE WORK FOLDER`.

A request is a line of JSON that lists a method's name and its arguments. The answer is another.
"""

import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from itertools import cycle
from pathlib import Path
from time import perf_counter

import numpy as np
from arrays import arrays_of
from works import ALL, Work


class Timer:
    """Calls a step with each of `calls` in turn, round and round."""

    def __init__(self, step: Callable, calls: list[tuple], group: int = 1) -> None:
        self.step, self.calls = step, cycle(calls)
        self.group = group  # a number of calls that always amount to the same work

    def mean_seconds(self, seconds: float) -> float:
        step, calls, group = self.step, self.calls, self.group
        began, count = perf_counter(), 0
        while count == 0 or count % group or perf_counter() - began < seconds:
            step(*next(calls))
            count += 1
        return (perf_counter() - began) / count

    def longest_seconds(self, seconds: float) -> float:
        began, count, longest = perf_counter(), 0, 0.0
        while count == 0 or count % self.group or perf_counter() - began < seconds:
            called = perf_counter()
            self.step(*next(self.calls))
            longest = max(longest, perf_counter() - called)
            count += 1
        return longest


class EngineWorker:
    def __init__(self, library: str, device: str, work: Work, folder: Path) -> None:
        self.library, self.device, self.work = library, device, work
        if library in ("jax", "torch"):
            self.module = import_module(f"in_{library}")
        else:
            self.module = import_module("in_theano")
            self.module.load(library)
        x, y = (np.load(folder / name, mmap_mode="r") for name in ("x.npy", "y.npy"))
        self.arrays = arrays_of(work, np.asarray(x), np.asarray(y))

    def build(self) -> float:
        """Gives the seconds from building the model to its first result."""
        calls = self.arrays.calls
        began = perf_counter()
        self.training = self.module.Training(self.work, self.arrays, self.library, self.device)
        float(self.training.step(*calls[0]))
        seconds = perf_counter() - began
        group = len(calls) if len(self.work.lengths) > 1 else 1
        self.timer = Timer(self.training.step, calls, group)
        return seconds

    def costs(self, count: int) -> tuple[list[float], float]:
        """Of the first steps from the starting weights. Also gives the longest call."""
        self.training.restart()
        calls, costs, longest = cycle(self.arrays.calls), [], 0.0
        for _ in range(count):
            called = perf_counter()
            costs.append(float(self.training.step(*next(calls))))
            longest = max(longest, perf_counter() - called)
        return costs, longest

    def warm_up(self, seconds: float) -> float:
        """Gives the longest call."""
        return self.timer.longest_seconds(seconds)

    def turn(self, seconds: float) -> float:
        """Gives the seconds of a step."""
        self.timer.mean_seconds(seconds / 4)  # threads wake, and the processor's caches fill
        return self.timer.mean_seconds(seconds)


class FloorWorker:
    def __init__(self, work: Work) -> None:
        self.work = work

    def build(self) -> float:
        """Gives the floating-point operations that the floor stands for."""
        from floor import floor_of  # with SciPy, which a peer's Python need not have

        self.floor = floor_of(self.work)
        self.timer = Timer(self.floor.step, [()])
        return self.floor.operations

    def turn(self, seconds: float) -> float:
        self.timer.mean_seconds(seconds / 4)
        return self.floor.scale * self.timer.mean_seconds(seconds)


def main(library: str, device: str, name: str, folder: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints stays out of the answers
    worker: EngineWorker | FloorWorker
    if library == "floor":
        worker = FloorWorker(ALL[name])
    else:
        worker = EngineWorker(library, device, ALL[name], Path(folder))
    print(json.dumps("ready"), file=answers, flush=True)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        answer = getattr(worker, method)(*arguments)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
