"""The mode by which Theano 0.8 profiled, before `profile=True` replaced it."""

from tinygraph.compile.modes import Mode, ProfileStats
from tinygraph.graph.interpret import Watcher


class ProfileMode(Mode):
    """Times each node of all the functions that are compiled with it."""

    def __init__(self, linker: object = None, optimizer: object = "default") -> None:
        super().__init__(linker, optimizer)
        self.stats = ProfileStats(atexit_print=False)

    def watcher(self) -> Watcher:
        return self.stats.watcher()

    def print_summary(self, **options: object) -> None:
        """Print where the time went."""
        self.stats.summary()
