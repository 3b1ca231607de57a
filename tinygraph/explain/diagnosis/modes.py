"""Backward mode beside forward mode, and what each costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tinygraph.explain.algebra.textbook import RULES
from tinygraph.explain.derivations.presenting import derivation
from tinygraph.explain.findings import Finding
from tinygraph.explain.notation.lines import WIDTH, side_by_side
from tinygraph.explain.page.rendering import render
from tinygraph.explain.steps.record import Worked
from tinygraph.explain.values import Values, as_run
from tinygraph.gradient import Variables
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.index import Index
from tinygraph.ops.markers import Marker
from tinygraph.ops.scalar import is_cast
from tinygraph.ops.shape import Alloc, Rebroadcast, Reshape, ShapeOf
from tinygraph.rewrite.engine import rewrite

_ONLY_MOVING = (Alloc, DimShuffle, Fill, Index, Marker, Pick, Rebroadcast, Reshape, ShapeOf)


@dataclass(frozen=True, repr=False)
class Comparison(Finding):
    """The two modes side by side, and their counts."""

    modes: Sequence[Worked] = ()
    counts: Sequence[str] = ()

    def html(self) -> str:
        """One page that steps through either mode, and shows what each costs."""
        return render(self.modes, " ".join(line.strip() for line in self.counts))


def compare_modes(
    cost: Variable, wrt: Variables, values: Values | None = None, **options: Any
) -> Comparison:
    """The backward sweep beside the forward sweeps, and how many operations each mode takes.

    The `options` are those of `derivation`. An op on tensors counts once, whatever its size.
    """
    modes = [
        derivation(cost, wrt, values, mode=mode, **options).worked
        for mode in ("backward", "forward")
    ]
    if modes[0].is_forward:
        raise ValueError("a Hessian times a vector is worked in forward mode only")
    left, right = map(_column, ("Backward mode", "Forward mode"), modes)
    lines = side_by_side(left, right)
    if max(map(len, lines)) > WIDTH:
        lines = [*left, "", *right]

    backward, forward = modes
    sweeps = [_elements(forward, x) for x in forward.wrt]
    counts = [_operations(forward, [tangent]) for tangent in forward.derivatives]
    if all(number.isdigit() for number in sweeps):
        many = str(sum(map(int, sweeps)))
        work = str(sum(int(number) * count for number, count in zip(sweeps, counts)))
    else:
        many = " + ".join(sweeps)
        work = " + ".join(f"{count}*{number}" for number, count in zip(sweeps, counts))
    costs = [
        f"The value takes {_counted(str(len(_work(backward, []))), 'operation')}. On top of that:",
        f"  backward mode takes 1 sweep and "
        f"{_counted(str(_operations(backward, backward.derivatives)), 'operation')};",
        f"  forward mode takes {_counted(many, 'sweep')}, one for each number that is "
        f"differentiated for, and {_counted(work, 'operation')}.",
    ]
    return Comparison("\n".join(lines + costs), modes=modes, counts=costs)


def _column(title: str, worked: Worked) -> list[str]:
    rows, section = [title], None
    for line in worked.lines:
        if line.section != section:
            section = line.section
            rows.append(section)
        is_number = line.numbers and line.shape == "()"
        rows.append(f"  {line.text()}" + (f"  →  {line.numbers}" if is_number else ""))
    return rows


def _counted(number: str, noun: str) -> str:
    return f"1 {noun}" if number == "1" else f"{number} {noun}s"


def _elements(worked: Worked, x: Variable) -> str:
    """How many numbers x holds, such as 6*n."""
    sizes = worked.sizes.of(x)
    number = math.prod(size.number for size in sizes if size.number is not None)
    letters = [worked.sizes.name(size) for size in sizes if size.number is None]
    return "*".join(letters if number == 1 and letters else [str(number), *letters])


def _work(worked: Worked, derivatives: Sequence[Variable]) -> list[Variable]:
    """The nodes that compute something, in the value and these derivatives."""
    graphs = [worked.folding.unfold(x) for x in [worked.cost, *derivatives]]
    nodes = toposort(rewrite(as_run(graphs, worked.stable), RULES))
    return [x for x in nodes if x.op and not isinstance(x.op, _ONLY_MOVING) and not is_cast(x.op)]


def _operations(worked: Worked, derivatives: Sequence[Variable]) -> int:
    return len(_work(worked, derivatives)) - len(_work(worked, []))
