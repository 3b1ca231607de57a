"""The passes from a graph and its arguments' shapes to a plan, in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygraph.compile.accumulate import accumulate_in_place
from tinygraph.compile.arrays import Argument, Array, value_of
from tinygraph.compile.lower import Lowering
from tinygraph.compile.schedule import Plan, can_fail, schedule
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import count_uses
from tinygraph.graph.variable import SharedVariable, Variable
from tinygraph.ops.random import Draw


def make_plan(
    roots: Sequence[Variable], targets: Sequence[SharedVariable], given: dict[Variable, Any]
) -> Plan:
    """`roots` are the outputs and then a new value for each target. Of `given`, only the shapes matter."""
    arguments = {
        x: Array(
            Argument(x), (), getattr(value, "shape", ()), getattr(x.type, "dtype", "object"), x.name
        )
        for x, value in given.items()
    }
    count, uses = len(roots) - len(targets), count_uses(roots)
    # A generator that only one draw reads, and whose update is what that draw leaves, need not be copied.
    advanced = {
        new.inputs[0]
        for target, new in zip(targets, roots[count:])
        if new.op == Pick(0)
        and isinstance(new.inputs[0].op, Draw)
        and new.inputs[0].inputs[0] is target
        and uses[target] == uses[new] == 1
    }
    lowering = Lowering(advanced)
    views = lowering.lower(roots, {x: array.view for x, array in arguments.items()})
    for draw in (view.base for view in lowering.draws if not can_fail(view.base)):
        draw.op.draw.advance(
            np.random.RandomState(0), *map(value_of, draw.operands[1:])
        )  # now or never it fails
    accumulate_in_place([*views, *lowering.draws], lowering)
    updates = {arguments[target]: view for target, view in zip(targets, views[count:])}
    return schedule(list(arguments.values()), views[:count], updates, lowering.draws)
