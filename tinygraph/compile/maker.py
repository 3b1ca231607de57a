"""`f.maker.fgraph`: Theano's way to a function's graph after the rewrites."""

from dataclasses import dataclass

from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Apply, Variable


@dataclass
class FunctionGraph:
    """Its outputs end with the updates' new values."""

    inputs: list[Variable]
    outputs: list[Variable]

    def toposort(self) -> list[Apply]:
        return [node.owner for node in toposort(self.outputs) if node.owner]

    @property
    def apply_nodes(self) -> list[Apply]:
        return self.toposort()


@dataclass
class Maker:
    fgraph: FunctionGraph
    mode: str
