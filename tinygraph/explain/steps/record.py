"""A derivation as plain data. The text, the page, the picture and the code are all made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tinygraph.explain.composed.folding import Folding
from tinygraph.explain.notation.lines import RESULT, Line
from tinygraph.explain.notation.sizes import Sizes
from tinygraph.explain.steps.working import AnyTurn
from tinygraph.explain.values import Given
from tinygraph.graph.variable import Variable
from tinygraph.printing.formulas import Formula, Names


@dataclass(repr=False)
class Worked:
    """Its nodes are folded, unless it says otherwise. `folding` leads back to the user's own."""

    # The question
    cost: Variable
    wrt: list[Variable]
    is_forward: bool
    stable: bool
    directions: list[Variable]  # in forward mode, what starts each sweep
    roots: list[Variable]  # ordinary graphs, whose leaves may be given values
    given: Given
    folding: Folding

    # The sweeps: one backward, or one forward for each variable
    sweeps: Sequence[Sequence[AnyTurn]]
    derivatives: list[Variable]  # as the sweeps gave them
    gradients: list[Variable]  # the same, tidy and as ordinary graphs

    # How they are written
    lines: list[Line]
    titles: dict[str, Formula]  # by section, what follows its heading
    legend: str
    sizes: Sizes
    names: Names
    symbols: dict[Variable, Formula]  # the inputs, and the nodes with a line in the forward pass
    gradient_names: dict[Variable, Formula]
    loops: set[Variable]  # those that are spelled out

    # For a higher order, `cost` is a derivative already
    order: int = 1
    first_order: "Worked | None" = None

    # The numbers, if values were given
    values: Given = field(default_factory=dict)
    norms: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def lines_of_sweeps(self) -> list[Line]:
        return [line for line in self.lines if line.section != RESULT]

    @property
    def lines_of_result(self) -> list[Line]:
        return [line for line in self.lines if line.section == RESULT]
