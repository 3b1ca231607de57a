"""Writing the formulas within a loop, where a name has a time: h[t], h[t-1], dh[t+1]."""

from collections.abc import Mapping

from tinygraph.explain.algebra.tidying import Tidier
from tinygraph.explain.loops.iteration import Iteration
from tinygraph.explain.loops.timing import Time, at
from tinygraph.explain.notation.lines import Line, parts_of, write_within
from tinygraph.explain.notation.sizes import Sizes
from tinygraph.explain.notation.wording import in_lesson
from tinygraph.explain.steps.working import Working
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.printing.formulas import Formula, symbol
from tinygraph.printing.notation import Layout

LONGEST = 72  # characters of a formula within the loop


class LoopWriter:
    """Tidies and writes the graphs of one iteration. `names` are its nodes', without the time."""

    def __init__(
        self,
        iteration: Iteration,
        time: Time,
        names: Mapping[Variable, Formula],
        working: Working,
        sizes: Sizes,
    ) -> None:
        self.iteration, self.time, self.names = iteration, time, names
        self.working, self.sizes = working, sizes
        self.given: dict[Variable, Formula] = {}  # for each leaf, what the loop is given for it
        for x, outer in iteration.outside.items():
            if isinstance(x.type, TensorType):
                self.given[x] = working.written(outer)

        inputs = {x: name for x, name in working.symbols.items() if x.op is None}
        self.tidier = Tidier(inputs, sizes)
        # For a leaf of a tidy graph: its name, and its time relative to t
        self._times: dict[Variable, tuple[Formula, int]] = {}
        self._parts: dict[Variable, Formula] = {}  # the names of the parts of long formulas
        for x, formula in self.given.items():
            if x in iteration.body.rows:
                self.add_name(x, formula)
            elif x in iteration.following:
                self.add_name(x, names[iteration.following[x]], offset=-1)
            else:
                self.tidier.add_name(x, formula)
        for x, name in names.items():
            self.add_name(x, name)

    def add_name(self, x: Variable, name: Formula, offset: int = 0) -> None:
        """From now on, write name[t + offset] for the node."""
        leaf = self.tidier.add_name(x, at(name, self.time.t))
        self._times[leaf] = name, offset

    def define(self, x: Variable, name: Formula) -> Variable:
        """From now on, write name[t] for the node. Returns the leaf whose definition it is."""
        leaf = self.tidier.name(x, at(name, self.time.t))
        self._times[leaf] = name, 0
        return leaf

    def symbols(self, shift: int = 0) -> dict[Variable, Formula]:
        """How to write each leaf in the iteration t + shift."""
        return self._symbols_at(self.time.t, shift)

    def first_symbols(self) -> dict[Variable, Formula]:
        """How to write each leaf in the iteration 0, where a state is what the loop was given."""
        starts = {state: self.given[state] for state in self.iteration.following}
        return self._symbols_at("0", 0) | starts

    def _symbols_at(self, time: str, shift: int) -> dict[Variable, Formula]:
        symbols = dict(self.tidier.symbols)
        for leaf, (name, offset) in self._times.items():
            moved = offset + shift
            symbols[leaf] = at(name, f"{time}{moved:+}" if moved else time)
        return symbols

    def written(
        self, graph: Variable, known: Mapping[Variable, Formula], width: int = LONGEST
    ) -> tuple[Formula, list[Line]]:
        """The formula, and the lines for its parts if it is wider than `width`."""

        def layout(x: Variable) -> Layout:
            return in_lesson(x, known, self.sizes)

        (formula,), parts = write_within(
            width, [graph], known, self._name_of_part, layout, width, lambda _: False
        )
        return formula, parts_of(parts, depth=1)

    def _name_of_part(self, part: Variable) -> Formula:
        if part not in self._parts:
            self._parts[part] = at(symbol(self.working.names.numbered("u")), self.time.t)
        return self._parts[part]
