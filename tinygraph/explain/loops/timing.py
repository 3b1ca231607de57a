"""The notation for time: h[t], the head of a loop, and a stack or a sum over its iterations."""

from collections.abc import Sequence
from dataclasses import dataclass

from tinygraph.explain.notation.lines import plain
from tinygraph.printing.formulas import Formula, Part
from tinygraph.printing.notation import MODULO, POWER


def at(name: Formula, time: str) -> Formula:
    """h[t], which in LaTeX is h with (t) above it."""
    base = f"{name.latex:6}"
    return Formula(Part(f"{name.text:6}[{time}]"), Part(f"{{{base}}}^{{({time})}}", POWER))


@dataclass(frozen=True)
class Time:
    """The names by which one loop counts."""

    t: str  # of the iteration's number, which all loops share
    count: str  # of the number of iterations
    start: str  # of the first iteration that a gradient reaches; "0" unless it is truncated

    def forwards(self) -> Formula:
        """The head of a loop over every iteration."""
        latex = rf"\mathrm{{for}}\ {self.t} = 0, \ldots, {self.count}-1:"
        return plain(f"for {self.t} in range({self.count}):", latex)

    def backwards(self) -> Formula:
        """The head of the loop that carries the gradient."""
        latex = rf"\mathrm{{for}}\ {self.t} = {self.count}-1, \ldots, {self.start}:"
        return plain(f"for {self.t} in reversed({self._range(self.start)}):", latex)

    def stacked(self, row: Formula, start: str = "0") -> Formula:
        """The rows of the iterations from `start` on, as one tensor."""
        text = f"stack([{row.text} for {self.t} in {self._range(start)}])"
        return plain(text, rf"\left[{row.latex}\right]_{{{self.t}={start}}}^{{{self.count}-1}}")

    def summed(self, term: Formula) -> Formula:
        """The sum over the iterations that a gradient reaches."""
        text = f"sum({term.text} for {self.t} in {self._range(self.start)})"
        latex = rf"\sum_{{{self.t}={self.start}}}^{{{self.count}-1}} {term.latex:3}"
        return Formula(Part(text), Part(latex, MODULO))

    def only_at_the_end(self, g: Formula) -> Formula:
        """g in the last iteration, and 0 in the others."""
        text = f"({g.text} if {self.t} == {self.count} - 1 else 0)"
        return Formula(Part(text), Part(rf"[{self.t} = {self.count}-1]\,{g.latex:4}", POWER))

    def note_on_starts(self, starts: Sequence[tuple[Formula, Formula]]) -> str:
        """What stands in for h[t-1] at first, given each state's name and its start."""
        before = f"{self.t}-1"
        clauses = [f"{at(name, before).text} is {start.text}" for name, start in starts]
        return f"at {self.t} = 0, {' and '.join(clauses)}" if clauses else ""

    def _range(self, start: str) -> str:
        return f"range({self.count})" if start == "0" else f"range({start}, {self.count})"
