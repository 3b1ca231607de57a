"""Remembering which rows of a stored matrix are finite.

In x @ W a row of W whose factor is 0 need not be read, unless it holds a NaN or an infinity. So
pass.c looks at each row once and sets a flag, and its own updates keep the flags true. So does a
map, which clears them if it stores anything else. After any other change they are forgotten.
"""

import numpy as np

from tinygraph.graph.storage import Storage


class FiniteRows:
    """For one step and one shared matrix. `is_updated` says whether that step changes it."""

    def __init__(self, storage: Storage, rows: int, is_updated: bool) -> None:
        self.storage, self.is_updated = storage, is_updated
        self.flags = np.zeros(rows, "uint8")
        self.expected_version = -1

    def refresh(self) -> None:
        """To be called before each run of the step."""
        storage = self.storage
        if storage.version != self.expected_version or storage.is_lent:
            self.flags.fill(0)
        self.expected_version = storage.version + self.is_updated
