"""The loop that carries a gradient back through time.

The gradient for h[t] is what the cost sends it directly, plus what iteration t + 1 sends it through
its h[t-1]. A weight is used in every iteration, so its gradient is a sum over them.
"""

from collections.abc import Mapping, Sequence

from tinygraph.explain.loops.sweeping import SweptIteration
from tinygraph.explain.loops.timing import at
from tinygraph.explain.loops.writing import LONGEST, LoopWriter
from tinygraph.explain.notation.lines import Line, plain
from tinygraph.graph.variable import Variable
from tinygraph.printing.formulas import Formula, Part, symbol

_LONGEST_CARRY = 48  # characters of what the next iteration sends, unless it gets a line of its own
_UNLIMITED = 10**6


class BackwardLoop:
    """Writes the loop. That is done twice: among the steps, and more tidily among the results."""

    def __init__(self, writer: LoopWriter, swept: SweptIteration) -> None:
        self.writer, self.swept = writer, swept
        self.iteration, self.time = writer.iteration, writer.time
        self.carried: dict[Variable, Formula] = {}  # by state, the name of what it sends back
        self.rows: dict[Formula, Formula] = {}  # for the gradient of a sequence, its row t

    def lines(self, direct: Mapping[int, Formula]) -> tuple[list[Line], dict[int, Formula]]:
        """The lines, and the formula of each share that the loop sends, by the share's number.

        `direct` has, by position, what the cost sends to each end in the iteration t.
        """
        writer = self.writer
        known = writer.symbols()
        for position, formula in direct.items():
            known[self.swept.direct[position]] = formula
        closing = []
        for state in self.swept.later:
            closing += self._carry(state, known)

        lines = self._opening()
        for total in self.swept.totals:
            formula, parts = writer.written(writer.tidier.definitions[total.leaf], known)
            line = Line(known[total.leaf], formula, rule=total.rule, depth=1, about=total.node)
            lines += [*parts, line]
        lines += closing

        shares = {}
        for number, x in self._sending_leaves().items():
            shares[number], parts = self._share_of(x, known)
            lines += parts
        for line in lines:
            line.is_part = True
        return _without_repeats(lines), shares

    def _opening(self) -> list[Line]:
        count, truncate = self.time.count, self.iteration.body.truncate
        head = Line(None, self.time.backwards(), rule="scan")
        if self.swept.later:
            head.note = f"no step follows the last, so gradients at {count} are 0"
        if truncate == -1:
            return [head]
        first = plain(f"max({count} - {truncate}, 0)", rf"\max({count} - {truncate}, 0)")
        note = "truncate_gradient leaves out earlier steps"
        return [Line(symbol(self.time.start), first, note=note), head]

    def _carry(self, state: Variable, known: dict[Variable, Formula]) -> list[Line]:
        """Note in `known` what the next iteration sends a state. If that is long, it gets lines."""
        writer, t = self.writer, self.time.t
        leaf, sent = self.swept.later[state], self.swept.sent[state]
        known[leaf], parts = writer.written(sent, writer.symbols(shift=1), _LONGEST_CARRY)
        if not parts and len(known[leaf].text.string) <= _LONGEST_CARRY:
            return []
        if state not in self.carried:
            name = writer.names[self.iteration.following[state]]
            self.carried[state] = writer.working.barred(name, "back")
        formula, parts = writer.written(sent, known)
        known[leaf] = at(self.carried[state], f"{t}+1")
        return [*parts, Line(at(self.carried[state], t), formula, depth=1, about=state)]

    def _sending_leaves(self) -> dict[int, Variable]:
        """By the number of each share that has a gradient, the leaf of the body that it comes from."""
        outside = self.iteration.outside
        leaves = {}
        waiting = list(outside)
        for number, share in enumerate(self.swept.turn.sent):
            # An input may be given twice, and then it gets a share for each of its places.
            places = [x for x in waiting if outside[x] is share.receiver]
            if not places:
                continue
            waiting.remove(places[0])
            if places[0] in self.swept.sent and share.gradient is not None:
                leaves[number] = places[0]
        return leaves

    def _share_of(
        self, x: Variable, known: Mapping[Variable, Formula]
    ) -> tuple[Formula, list[Line]]:
        """The gradient for the loop's input behind the leaf x, and lines that the loop needs."""
        if x in self.iteration.following:
            return self._share_of_start(x), []
        term, parts = self.writer.written(self.swept.sent[x], known, LONGEST - 20)
        if x in self.iteration.body.rows:
            return self._share_of_sequence(x, term), parts
        return self.time.summed(term), parts

    def _share_of_start(self, state: Variable) -> Formula:
        writer, count, truncate = self.writer, self.time.count, self.iteration.body.truncate
        if state in self.carried:
            formula = at(self.carried[state], "0")
        else:
            formula, _ = writer.written(self.swept.sent[state], writer.first_symbols(), _UNLIMITED)
        if truncate == -1:
            return formula
        zeros = f"zeros_like({writer.given[state].text})"
        text = f"({formula.text} if {count} <= {truncate} else {zeros})"
        return plain(text, rf"[{count} \le {truncate}]\,{formula.latex:4}")

    def _share_of_sequence(self, x: Variable, row: Formula) -> Formula:
        sizes, start = self.writer.sizes, self.time.start
        rows = self.time.stacked(row, start)
        length = sizes.of(self.iteration.outside[x])[0]
        if start == "0" and length is sizes.counts[self.iteration.node].root:
            self.rows[rows] = row
            return rows
        # The rows that no iteration reads get no gradient.
        first = "" if start == "0" else start
        place = f"zeros_like({self.writer.given[x].text})[{first}:{self.time.count}]"
        return rows._replace(text=Part(f"set_subtensor({place}, {rows.text})"))


def _without_repeats(lines: Sequence[Line]) -> list[Line]:
    """A part that several formulas need is defined once, where it is first needed."""
    first_with: dict[Formula | None, Line] = {}
    for line in lines:
        first_with.setdefault(line.name, line)
    return list(first_with.values())
