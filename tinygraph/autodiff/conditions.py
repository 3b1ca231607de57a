"""Under which condition a gradient counts.

A choice sends 0 to the side that it does not take. The chain rule goes on to multiply that 0 by
slopes that may be infinite there, and 0 * inf is NaN. So a gradient travels with a *condition*,
outside which it is 0 whatever the slopes. A choice divides a condition in two, and where gradients
add up, their conditions are joined.

discards.py has a condition for each element, and guards.py one for a whole branch.
"""

from collections.abc import Callable, Iterable
from functools import reduce

from tinygraph.graph.variable import Variable
from tinygraph.ops.scalar import or_

Condition = Variable | None  # None always holds
Sides = tuple[Variable, Variable]  # the parts of a condition in which a test holds, and fails


class Conditions:
    """The conditions of one sweep. `divide(condition, test)` makes the two sides of a choice."""

    def __init__(self, divide: Callable[[Condition, Variable], Sides]) -> None:
        self._divide = divide
        self.divided: dict[tuple[Condition, Variable], Sides] = {}
        self._wholes: dict[frozenset[Condition], Condition] = {}  # by their two sides

    def side(self, condition: Condition, test: Variable, holds: bool) -> Variable:
        """The part of `condition` in which `test` holds, or in which it does not."""
        if (condition, test) not in self.divided:
            sides = self.divided[condition, test] = self._divide(condition, test)
            self._wholes[frozenset(sides)] = condition
        if_true, if_false = self.divided[condition, test]
        return if_true if holds else if_false

    def any_of(self, conditions: Iterable[Condition]) -> Condition:
        """The condition of a sum of gradients."""
        distinct = list(dict.fromkeys(conditions))
        if None in distinct:
            return None
        if frozenset(distinct) in self._wholes:
            return self._wholes[frozenset(distinct)]
        return reduce(or_, distinct)
