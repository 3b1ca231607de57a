"""One engine in a process of its own: `python worker.py LIBRARY DEVICE ROWS.npz`.

It reads requests, a work's name to build it or a number of seconds to time it, and answers each with a line of JSON.
A peer's Python may be an older one without tinygraph, so this file and those it imports need only NumPy and the peer.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import count

import engines
import numpy as np
import symbolic
from works import ALL, ROWS, TUTORIALS


def mean_seconds(step: Callable, indices: Iterator[int], seconds: float) -> float:
    began, steps = time.perf_counter(), 0
    while not steps or time.perf_counter() - began < seconds:
        step(next(indices))
        steps += 1
    return (time.perf_counter() - began) / steps


def main(library: str, device: str, path: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints stays out of the answers
    with np.load(path) as rows:
        x, y = rows["x"], rows["y"]
    if library != "floor":
        import_module(library)  # not part of the time to the first result
    answer: dict[str, float]
    for request in map(json.loads, sys.stdin):
        if isinstance(request, str):
            work, began = ALL[request], time.perf_counter()
            if hasattr(engines, library):
                step = getattr(engines, library)(work, x, y, device)
            else:
                step = symbolic.Step(library, work).compile(x, y)
            indices = map((ROWS // work.batch).__rmod__, count())
            costs = [float(step(next(indices)))]
            first = time.perf_counter() - began
            # Engines round differently, and in the larger steps their costs soon drift apart.
            costs += [
                float(step(next(indices)))
                for _ in range(4 if request in TUTORIALS or work.batch > 32 else 19)
            ]
            answer = {"first": first, "cost": sum(costs) / len(costs)}
        else:
            mean_seconds(step, indices, request / 4)  # the caches fill
            answer = {"step": mean_seconds(step, indices, request)}
            time.sleep(
                min(request, 0.2)
            )  # a pool's idle threads spin that long, and would slow the next engine
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
