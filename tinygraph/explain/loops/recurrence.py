"""One loop's part in a derivation. The steps and the results call on it when they reach the loop.

Each method is a stage, in the order in which they come, and has a file of its own beside this one.
The formulas come from the library's sweeps, run on the body of one iteration.
"""

import numpy as np

from tinygraph.autodiff import forward
from tinygraph.autodiff.chain_rule import Turn
from tinygraph.explain.loops.backward_pass import BackwardLoop
from tinygraph.explain.loops.forward_pass import write_loop
from tinygraph.explain.loops.iteration import Iteration, name_nodes
from tinygraph.explain.loops.norms import in_words, measure, norms_in
from tinygraph.explain.loops.rows import row_of
from tinygraph.explain.loops.sweeping import sweep_iteration
from tinygraph.explain.loops.tangents import write_tangent_loop
from tinygraph.explain.loops.timing import Time, at
from tinygraph.explain.loops.writing import LoopWriter
from tinygraph.explain.notation.lines import Line
from tinygraph.explain.notation.sizes import Sizes
from tinygraph.explain.steps.results import Results
from tinygraph.explain.steps.working import Working
from tinygraph.explain.values import Evaluator
from tinygraph.graph.variable import Variable
from tinygraph.printing.formulas import Formula


class Recurrence:
    """Writes a loop into `working`. `t` is the name of the iteration's number."""

    names: dict[Variable, Formula]  # of the body's nodes, once they are named
    writer: LoopWriter  # once the values are written
    backward: BackwardLoop  # once a gradient has reached the loop

    def __init__(self, iteration: Iteration, working: Working, sizes: Sizes, t: str) -> None:
        self.iteration, self.working, self.sizes = iteration, working, sizes
        start = "0" if iteration.body.truncate == -1 else working.names.fresh("t0")
        count = sizes.counts[iteration.node].root
        count.name = count.name or working.names.fresh("T")
        self.time = Time(t, count.name, start)
        self.lines: dict[Variable, Line] = {}  # for each gradient that the backward loop names

    def name_nodes(self) -> None:
        """Name the loop's results, and the nodes within it that get lines."""
        self.names = name_nodes(self.iteration, self.working.names, self.time.count)

    def write_values(self) -> None:
        """Add the loop of the forward pass."""
        self.writer = LoopWriter(self.iteration, self.time, self.names, self.working, self.sizes)
        write_loop(self.writer)

    def write_tangents(self, turn: forward.Turn) -> None:
        """Add the loop of one forward sweep."""
        write_tangent_loop(self.writer, turn)

    def write_backward(self, turn: Turn) -> dict[int, Formula]:
        """Add the backward loop. Returns the formula for each share that `turn` sends."""
        self.backward = BackwardLoop(self.writer, sweep_iteration(self.writer, turn))
        direct = {}
        for position in turn.gradient:
            name = self.working.gradients[self.iteration.picks[position]]
            if self.iteration.is_stack(position):
                direct[position] = at(name, self.time.t)
            else:
                direct[position] = self.time.only_at_the_end(name)
        lines, shares = self.backward.lines(direct)
        totals = {total.node for total in self.backward.swept.totals}
        for line in lines:
            if line.about is not None and line.about in totals:
                self.lines[line.about] = line
        self.working.add(*lines)
        return shares

    def write_results(self, results: Results) -> dict[int, Formula]:
        """As `write_backward`, with tidy formulas for what the cost sends directly."""
        direct = {}
        for position, g in self.backward.swept.turn.gradient.items():
            graph = results.tidier.tidy(g)
            results.define([graph])
            if self.iteration.is_stack(position):
                direct[position] = row_of(graph, results, self.time)
            else:
                direct[position] = self.time.only_at_the_end(results.write(graph))
        lines, shares = self.backward.lines(direct)
        results.lines += lines
        results.rows |= self.backward.rows
        return shares

    def add_norms(self, values_of: Evaluator) -> dict[str, np.ndarray]:
        """Put the norms of each state's gradient below its line. Returns them by that line's name."""
        if not self.lines:
            return {}
        measured = measure(self.iteration, self.backward.swept, list(self.lines), values_of)
        for line, readings in zip(self.lines.values(), measured):
            line.iterations = readings
        states = [x for x in self.lines if x in self.iteration.following.values()]
        norms = {}
        for x in states or [x for x in self.lines if x in self.iteration.ends.values()]:
            line = self.lines[x]
            norms[line.label] = row = norms_in(line.iterations)
            line.remarks.append(
                f"the norm of {line.label} from {self.time.t} = 0 on: {in_words(row)}"
            )
        return norms
