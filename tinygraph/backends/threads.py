"""How many threads a step on the CPU may use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

MOST_THREADS = 16  # MOST_PARTS in c/threads.h

# Our code takes over the work of BLAS, so it keeps to the limits of OpenBLAS and of Accelerate.
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def thread_limit() -> int:
    """The lowest of all the limits."""
    return min(MOST_THREADS, usable_cores(), *limits_asked_for())


def limits_asked_for() -> list[int]:
    asked = [os.environ.get(name, "").split(",")[0].strip() for name in THREAD_LIMITS]
    return [int(text) for text in asked if text.isdecimal() and int(text) > 0]


def usable_cores() -> int:
    """Those on which this process may run, but no more than its container's quota pays for."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cores_in_quota() or cores or 1)


@cache
def cores_in_quota(groups: Path = Path("/sys/fs/cgroup")) -> int | None:
    """By version 2 or 1 of Linux's control groups. Without a quota they say "max" or -1."""
    for names in [["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]]:
        with suppress(OSError, ValueError):
            text = " ".join((groups / name).read_text("ascii") for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                return math.ceil(quota / period)
    return None
