"""One call of a function, node by node: compute everything, and only then commit the updates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tinygraph.graph.interpret import Host, Watcher, host, interpret
from tinygraph.graph.storage import commit
from tinygraph.graph.variable import SharedVariable, Variable

Values = list[Any]  # arrays, and now and then a random generator


@dataclass(eq=False)
class Interpreted:
    """`roots` are the outputs, and then a new value for each of `targets`."""

    inputs: Sequence[Variable]
    roots: Sequence[Variable]
    targets: Sequence[SharedVariable]
    new_watcher: Callable[[], Watcher | None] | None = None
    xp: Host = host
    for_user: bool = True  # whether the outputs must be NumPy arrays

    def run(self, arguments: Sequence[Any]) -> Values:
        """The outputs, as new arrays. `arguments` are C-ordered arrays of the inputs' types."""
        xp = self.xp
        watch = self.new_watcher() if self.new_watcher else None
        values = interpret(self.roots, dict(zip(self.inputs, arguments)), xp, watch)
        values = [xp.duplicate(value) for value in values]  # one may be a view of another

        count = len(self.roots) - len(self.targets)
        outputs = xp.download(*values[:count]) if self.for_user else values[:count]
        new_values = xp.upload(*values[count:])

        # Nothing has changed so far, and from here on nothing can fail.
        commit(*[x._storage.replacement(value) for x, value in zip(self.targets, new_values)])
        return outputs

    def run_many(self, calls: Sequence[Values]) -> list[Values]:
        return [self.run(arguments) for arguments in calls]
