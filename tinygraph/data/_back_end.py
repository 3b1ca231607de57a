"""Keep a model's results from depending on how often its functions were called."""

from collections.abc import Iterator
from contextlib import contextmanager

import tinygraph


@contextmanager
def one_back_end() -> Iterator[None]:
    """native=auto moves a function to C once it has run for a while, and C rounds differently.

    Within this block functions stay on NumPy, unless native=on has asked for C from the start.
    The nets for a table are so small that building their C would cost more time than it saves.
    """
    undecided = tinygraph.config.native == "auto"
    if undecided:
        tinygraph.config.native = "off"
    try:
        yield
    finally:
        if undecided:
            tinygraph.config.native = "auto"
