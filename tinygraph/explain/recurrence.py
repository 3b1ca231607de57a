"""A loop, spelled out: its body, and the recurrence that carries derivatives through time.

    for t in range(T):
        h[t] = tanh(dot(X[t], W) + dot(h[t-1], U))

Backwards, the gradient for h[t] is what the cost sends it directly, plus what step t + 1 sends it
through its h[t-1]. A weight is used at every step, so its gradient is a sum over the steps. The
formulas come from the real sweep, run on the body of one step.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.autodiff import backward, forward
from tinygraph.autodiff.chain_rule import Turn
from tinygraph.explain.folding import Folding, is_call
from tinygraph.explain.lines import Line, parts_of, plain, write_within
from tinygraph.explain.results import Results
from tinygraph.explain.rules import ELEMENTWISE
from tinygraph.explain.sizes import Sizes
from tinygraph.explain.tidying import Tidier
from tinygraph.explain.values import as_run, evaluate
from tinygraph.explain.wording import in_lesson, rule_of
from tinygraph.explain.working import Working
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.loops.tangents import tangents_of_body
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter
from tinygraph.ops.linalg import dot
from tinygraph.ops.nnet import RowWise
from tinygraph.ops.shape import Rebroadcast
from tinygraph.printing.formulas import Formula, Part, is_random, symbol
from tinygraph.printing.idioms import is_filled
from tinygraph.printing.notation import MODULO, POWER
from tinygraph.rewrite.engine import Rule
from tinygraph.rewrite.patterns import is_number

_LONGEST = 72  # characters of a formula within the loop
_LONGEST_CARRY = 48  # of what the next step sends, unless it gets a line of its own


def at(name: Formula, time: str) -> Formula:
    """h[t], which in LaTeX is h with (t) above it."""
    base = f"{name.latex:6}"
    return Formula(Part(f"{name.text:6}[{time}]"), Part(f"{{{base}}}^{{({time})}}", POWER))


def _copy(x: Variable) -> Variable:
    """A node of its own for the same value."""
    return Rebroadcast(x.broadcastable)(x)


def _is_activation(node: Variable) -> bool:
    is_squashing = node.op in (scalar.tanh, scalar.sigmoid, scalar.softplus)
    return is_squashing or isinstance(node.op, RowWise) or is_call(node, *ELEMENTWISE)


class Recurrence:
    """Writes the loop `node` into `working`. `picks` are its results that are used, by position."""

    def __init__(
        self,
        node: Variable,
        picks: Mapping[int, Variable],
        working: Working,
        sizes: Sizes,
        folding: Folding,
        rules: Sequence[Rule],
        time: str,
    ) -> None:
        self.node, self.picks, self.working, self.sizes = node, picks, working, sizes
        self.folding, self.rules, self.body = folding, rules, node.op.body
        self.outside = dict(zip(self.body.leaves, node.inputs[1:]))
        self.is_written = False
        self.time = time  # the name of the step's number, which all loops share
        self.start = "0" if self.body.truncate == -1 else working.names.fresh("t0")
        taken = sizes.counts[node].root
        self.count = taken.name = taken.name or working.names.fresh("T")
        if rules:
            folding.keep_stable_forms([*self.body.following, *node.op.recorded])

        # An "end" is a result of one step: a state's next value, or a row of an output.
        self.ends: dict[int, Variable] = {}  # by the position of the loop's result that holds it
        self.following: dict[Variable, Variable] = {}  # by state
        for position, (state, after) in enumerate(zip(self.body.states, self.body.following), 1):
            if isinstance(state.type, TensorType):
                end = folding.fold(after)
                is_own = end.op is not None and end not in self.ends.values()
                self.ends[position] = self.following[state] = end if is_own else _copy(end)
        self.first_stack = 1 + len(self.body.states)
        for position, row in enumerate(node.op.recorded, self.first_stack):
            if position in picks and isinstance(row.type, TensorType):
                end = folding.fold(row)
                self.ends[position] = end if end.op is not None else _copy(end)

        self.names: dict[Variable, Formula] = {}  # of the body's nodes, without the time
        self.activated: list[Variable] = []  # the nodes that go into a tanh or the like
        self.norms: dict[str, np.ndarray] = {}
        self.lines: dict[Variable, Line] = {}  # for the gradient of each end
        self.rows: dict[Formula, Formula] = {}  # for the gradient of a sequence, its row t

    # The body

    def name_results(self) -> None:
        """Name the results of a step, and what goes into and comes out of each activation."""
        names = self.working.names
        for position, pick in self.picks.items():
            if position >= self.first_stack and position in self.ends:
                end = self.ends[position]
                usual = "h" if end in self.following.values() else "output"
                names[pick] = names.get(pick) or names.fresh(end.name or usual)
                self.names[end] = symbol(names[pick])
        for state, end in self.following.items():
            first = self.outside[state].name or ""
            wish = end.name or (first[:-1].rstrip("_") if first.endswith("0") else "") or "h"
            self.names[end] = self.names.get(end) or symbol(names.fresh(wish))
        for position, pick in self.picks.items():
            if pick not in names and isinstance(pick.type, TensorType):
                names[pick] = names.numbered("v") if position else self.count

        inner = [x for x in toposort(self.ends.values()) if x.op and isinstance(x.type, TensorType)]
        arguments = [x.inputs[0] for x in inner if _is_activation(x)]
        self.activated = [x for x in inner if x in arguments]
        for x in inner:
            if x in self.names:
                continue
            if x.name:
                self.names[x] = symbol(names.fresh(x.name))
            elif x in self.activated:
                several = len(self.activated) > 1
                self.names[x] = symbol(names.numbered("a") if several else names.fresh("a"))
            elif _is_activation(x) or is_random(x):
                self.names[x] = symbol(names.numbered("v"))
        self.names = {x: self.names[x] for x in inner if x in self.names}

    def write_values(self) -> None:
        """The loop of the forward pass."""
        working, t, count = self.working, self.time, self.count
        self.is_written = True
        self.given = {
            x: working.written(outer)
            for x, outer in self.outside.items()
            if isinstance(x.type, TensorType)
        }
        self._start_tidying()
        steps = working.written(self.node.inputs[0])
        if self.body.stop:
            taken = plain(
                f"steps_taken(at_most={steps.text})", rf"\mathrm{{steps\ taken}} \le {steps.latex}"
            )
            working.add(
                Line(symbol(count), taken, note="`until` may end the loop early", is_part=True)
            )
        else:
            working.add(Line(symbol(count), steps, is_part=True))
        starts = [
            f"{at(self.names[end], f'{t}-1').text} is {self.given[state].text}"
            for state, end in self.following.items()
        ]
        head = plain(f"for {t} in range({count}):", self._range_in_latex("0", f"{count}-1"))
        note = f"at {t} = 0, {' and '.join(starts)}" if starts else ""
        working.add(Line(None, head, note=note, is_part=True))

        known = self._symbols(t)
        known = {x: known[x] for x in self.body.leaves if x in known} | working.symbols
        for x, name in self.names.items():
            formula, parts = self._written(x, known)
            known[x] = at(name, t)
            working.add(*parts, Line(known[x], formula, depth=1, about=x, is_part=True))
        last = working.lines[-1]

        for position, pick in sorted(self.picks.items(), reverse=True):
            if not isinstance(pick.type, TensorType):
                continue
            working.known[pick] = working.symbols[pick] = name = symbol(working.names[pick])
            if position >= self.first_stack:
                end = self.names[self.ends[position]]
                working.add(Line(name, self._stacked(at(end, t)), about=pick, value=pick))
            elif position:
                final = at(self.names[self.ends[position]], f"{count}-1")
                working.add(Line(name, final, about=pick, value=pick))
        last.is_part = working.lines[-1] is not last

    def _start_tidying(self) -> None:
        inputs = {x: name for x, name in self.working.symbols.items() if x.op is None}
        self.tidier = Tidier(inputs, self.sizes)
        # For a leaf of a tidy graph: its name, and its time relative to t
        self.times: dict[Variable, tuple[Formula, int]] = {}
        self.firsts: dict[Variable, Formula] = {}  # what stands in for a state at t = 0
        self.parts: dict[Variable, Formula] = {}
        for x, formula in self.given.items():
            if x in self.body.rows:
                self._add_name(x, formula)
            elif x in self.following:
                self._add_name(x, self.names[self.following[x]], -1)
                self.firsts[x] = formula
            else:
                self.tidier.add_name(x, formula)
        for x, name in self.names.items():
            self._add_name(x, name)

    def _add_name(self, x: Variable, name: Formula, offset: int = 0) -> Variable:
        leaf = self.tidier.add_name(x, at(name, self.time))
        self.times[leaf] = name, offset
        return leaf

    def _symbols(self, time: str, shift: int = 0) -> dict[Variable, Formula]:
        """How to write each leaf for the step `time + shift`."""
        symbols = dict(self.tidier.symbols)
        for leaf, (name, offset) in self.times.items():
            moved = offset + shift
            if time == "0" and leaf in self.firsts:
                symbols[leaf] = self.firsts[leaf]
            else:
                symbols[leaf] = at(name, f"{time}{moved:+}" if moved else time)
        return symbols

    def _written(
        self, graph: Variable, known: Mapping[Variable, Formula], width: int = _LONGEST
    ) -> tuple[Formula, list[Line]]:
        def name(part: Variable) -> Formula:
            if part not in self.parts:
                self.parts[part] = at(symbol(self.working.names.numbered("u")), self.time)
            return self.parts[part]

        def layout(x: Variable) -> Any:
            return in_lesson(x, known, self.sizes)

        (formula,), parts = write_within(
            width, [graph], known, name, layout, width, lambda _: False
        )
        return formula, parts_of(parts, depth=1)

    def _range_in_latex(self, first: str, last: str) -> str:
        return rf"\mathrm{{for}}\ {self.time} = {first}, \ldots, {last}:"

    def _stacked(self, row: Formula, start: str = "0") -> Formula:
        text = f"stack([{row.text} for {self.time} in {self._range(start)}])"
        return plain(text, rf"\left[{row.latex}\right]_{{{self.time}={start}}}^{{{self.count}-1}}")

    def _range(self, start: str) -> str:
        return f"range({self.count})" if start == "0" else f"range({start}, {self.count})"

    # Backwards through time

    def write_backward(self, turn: Turn) -> dict[int, Formula]:
        """Add the backward loop. Returns the formula for each share that `turn` sends."""
        self._sweep(turn)
        direct = {}
        for position in turn.gradient:
            name = self.working.gradients[self.picks[position]]
            direct[position] = (
                at(name, self.time) if position >= self.first_stack else self._at_the_end(name)
            )
        lines, formulas = self._backward_lines(direct)
        self.lines = {line.about: line for line in lines if line.about in self.ends.values()}  # type: ignore[misc]
        self.working.add(*lines)
        return formulas

    def _sweep(self, turn: Turn) -> None:
        """Sweep one step, from new leaves for what the cost and the next step send to each end."""
        self.turn = turn
        self.direct = {
            position: self._gradient_like(self.ends[position]) for position in turn.gradient
        }
        receivers = {share.receiver for share in turn.sent}
        wanted = [x for x in self.given if self.outside[x] in receivers or x in self.following]
        self.later: dict[Variable, Variable] = {}  # by state
        while True:  # a state that gets a gradient passes it on to the step before
            seeds: dict[Variable, Variable] = {}
            arriving = [(self.ends[position], leaf) for position, leaf in self.direct.items()]
            arriving += [(self.following[state], leaf) for state, leaf in self.later.items()]
            for end, leaf in arriving:
                seeds[end] = seeds[end] + leaf if end in seeds else _copy(leaf)
            turns = list(backward.sweep(seeds, wanted, rules=self.rules))
            self.found = {one.node: one.gradient for one in turns if one.gradient is not None}
            more = [x for x in self.following if x in self.found and x not in self.later]
            if not more:
                break
            self.later |= {state: self._gradient_like(state) for state in more}

        for number, leaf in enumerate([*self.direct.values(), *self.later.values()]):
            self.tidier.add_name(leaf, symbol(f" {number:03} stands for a formula"))
        # A node, the leaf of its gradient, and the rule that gives it
        self.totals: list[tuple[Variable, Variable, str]] = []
        for one in turns:
            x = one.node
            if x in self.found and (x in self.ends.values() or x in self.activated):
                name = self.working.barred(self.names[x])
                leaf = self.tidier.name(one.gradient, at(name, self.time))
                self.times[leaf] = name, 0
                sender = one.received[0].sender
                seeded = [end for end, _ in arriving].count(x)
                is_sum = len(one.received) > 1 or seeded > 1
                rule = "fan-out" if is_sum else rule_of(sender or self.node)
                self.totals.append((x, leaf, rule))
        self.sent = {x: self.tidier.tidy(self.found[x]) for x in wanted if x in self.found}
        self.carried: dict[Variable, Formula] = {}

    def _gradient_like(self, x: Variable) -> Variable:
        leaf = TensorType(x.dtype if forward.holds_floats(x.type) else "floatX", x.broadcastable)()
        self.sizes.share(leaf, x)
        return leaf

    def _at_the_end(self, g: Formula) -> Formula:
        t, count = self.time, self.count
        text = f"({g.text} if {t} == {count} - 1 else 0)"
        return Formula(Part(text), Part(rf"[{t} = {count}-1]\,{g.latex:4}", POWER))

    def _backward_lines(
        self, direct: Mapping[int, Formula]
    ) -> tuple[list[Line], dict[int, Formula]]:
        t, count, truncate = self.time, self.count, self.body.truncate
        start, lines = self.start, []
        if truncate != -1:
            first = plain(f"max({count} - {truncate}, 0)", rf"\max({count} - {truncate}, 0)")
            lines.append(
                Line(symbol(start), first, note="truncate_gradient leaves out earlier steps")
            )
        known = self._symbols(t) | {self.direct[position]: direct[position] for position in direct}

        closing = []
        for state, leaf in self.later.items():
            known[leaf], parts = self._written(
                self.sent[state], self._symbols(t, 1), _LONGEST_CARRY
            )
            if parts or len(known[leaf].text.string) > _LONGEST_CARRY:
                if state not in self.carried:
                    name = self.names[self.following[state]]
                    self.carried[state] = self.working.barred(name, "back")
                formula, parts = self._written(self.sent[state], known)
                closing += [*parts, Line(at(self.carried[state], t), formula, depth=1, about=state)]
                known[leaf] = at(self.carried[state], f"{t}+1")

        text = f"for {t} in reversed({self._range(start)}):"
        head = Line(None, plain(text, self._range_in_latex(f"{count}-1", start)), rule="scan")
        head.note = f"no step follows the last, so gradients at {count} are 0" if self.later else ""
        lines.append(head)
        for x, leaf, rule in self.totals:
            formula, parts = self._written(self.tidier.definitions[leaf], known)
            lines += [*parts, Line(known[leaf], formula, rule=rule, depth=1, about=x)]
        lines += closing

        formulas = {}
        waiting = list(self.outside)
        for number, share in enumerate(self.turn.sent):
            # An input may be given twice, and then it sends a share for each of its places.
            places = [x for x in waiting if self.outside[x] is share.receiver]
            if not places:
                continue
            x = places[0]
            waiting.remove(x)
            if x in self.sent and share.gradient is not None:
                formulas[number], parts = self._total_for(x, known, start)
                lines += parts
        for line in lines:
            line.is_part = True
        return _without_repeats(lines), formulas

    def _total_for(
        self, x: Variable, known: Mapping[Variable, Formula], start: str
    ) -> tuple[Formula, list[Line]]:
        """The gradient for the loop's input behind the leaf x, and lines that the loop needs."""
        t, count = self.time, self.count
        if x in self.following:
            formula = at(self.carried[x], "0") if x in self.carried else None
            formula = formula or self._written(self.sent[x], self._symbols("0"), 10**6)[0]
            if start != "0":
                truncate = self.body.truncate
                zeros = f"zeros_like({self.given[x].text})"
                text = f"({formula.text} if {count} <= {truncate} else {zeros})"
                formula = plain(text, rf"[{count} \le {truncate}]\,{formula.latex:4}")
            return formula, []
        term, parts = self._written(self.sent[x], known, _LONGEST - 20)
        if x not in self.body.rows:
            text = f"sum({term.text} for {t} in {self._range(start)})"
            latex = rf"\sum_{{{t}={start}}}^{{{count}-1}} {term.latex:3}"
            return Formula(Part(text), Part(latex, MODULO)), parts
        rows = self._stacked(term, start)
        if start == "0" and self.sizes.of(self.outside[x])[0] is self.sizes.counts[self.node].root:
            self.rows[rows] = term
            return rows, parts
        # The rows that no step reads get no gradient.
        place = f"zeros_like({self.given[x].text})[{'' if start == '0' else start}:{count}]"
        return rows._replace(text=Part(f"set_subtensor({place}, {rows.text})")), parts

    def result_lines(self, results: Results) -> tuple[list[Line], dict[int, Formula]]:
        """The backward loop again, with tidy formulas for what the cost sends directly."""
        outer, written, direct = results.tidier, results.write, {}
        for position, g in self.turn.gradient.items():
            graph = outer.tidy(g)
            results.define([graph])
            if position < self.first_stack:
                direct[position] = self._at_the_end(written(graph))
            elif _is_last_row_alone(graph):
                direct[position] = self._at_the_end(written(graph.inputs[1]))
            else:
                time = TensorType("int64", ())()
                outer.symbols[time] = symbol(self.time)
                direct[position] = written(self._row(graph, time, outer, results.rows))
        return self._backward_lines(direct)

    def _row(
        self, root: Variable, time: Variable, outer: Tidier, known: Mapping[Formula, Formula]
    ) -> Variable:
        """Row t of a tidy graph: (h - Y)[t] is h[t] - Y[t]. `known` has the rows of later loops."""

        def by_rows(x: Variable) -> list[Variable]:
            """The operands that are read row by row, if x is computed so."""
            if isinstance(x.op, Elemwise | Fill):
                full = [y for y in x.inputs if y.ndim == x.ndim]
                return [] if any(y.broadcastable[0] for y in full) else full
            return [x.inputs[0]] if x.op == dot and x.inputs[0].ndim == 2 else []

        rows: dict[Variable, Variable] = {}
        for x in toposort([root], by_rows):
            if operands := by_rows(x):
                rows[x] = x.op(
                    *[
                        rows[y] if y in operands and (x.op != dot or not place) else y
                        for place, y in enumerate(x.inputs)
                    ]
                )
            elif x in outer.symbols:
                rows[x] = TensorType(x.dtype, x.broadcastable[1:])()
                whole = outer.symbols[x]
                outer.symbols[rows[x]] = known.get(whole) or at(whole, self.time)
            else:
                rows[x] = Index(("int",))(x, time)
        return rows[root]

    def measure(self, values_of: Callable[[list[Variable]], list[Any]]) -> None:
        """Run the steps forwards and backwards, and note the norm of each state's gradient."""
        positions = list(self.turn.gradient)
        wanted = [Pick(0)(self.node), *self.outside.values(), *self.turn.gradient.values()]
        taken, *numbers = values_of(wanted)
        outside = dict(zip(self.outside, numbers))
        direct = dict(zip(positions, numbers[len(outside) :]))

        def runnable(graphs: Sequence[Variable]) -> list[Variable]:
            return as_run([self.folding.unfold(x) for x in graphs], bool(self.rules))

        following, states = runnable(self.body.following), {x: outside[x] for x in self.body.states}
        steps = []
        for t in range(int(taken)):
            steps.append(outside | states | {x: outside[x][t, ...] for x in self.body.rows})
            states = dict(zip(states, evaluate(following, steps[-1])))

        shown = [x for x in self.lines if x in self.following.values()] or list(self.lines)
        gradients = runnable([self.found[x] for x in [*self.later, *shown]])
        later = {leaf: np.zeros_like(states[x], leaf.dtype) for x, leaf in self.later.items()}
        norms = np.zeros((len(shown), len(steps)))
        first = 0 if self.body.truncate == -1 else max(len(steps) - self.body.truncate, 0)
        for t in reversed(range(first, len(steps))):
            given = steps[t] | later
            for position, leaf in self.direct.items():
                is_row, is_last = position >= self.first_stack, t == len(steps) - 1
                g = direct[position]
                given[leaf] = np.asarray(g[t] if is_row else g if is_last else np.zeros_like(g))
            found = evaluate(gradients, given)
            later = dict(zip(later, found))
            norms[:, t] = [
                np.hypot.reduce(abs(g), axis=None, initial=0) for g in found[len(later) :]
            ]

        for x, row in zip(shown, norms):
            name = self.lines[x].name.text.string  # type: ignore[union-attr]
            self.norms[name] = row
            self.lines[x].remarks.append(
                f"the norm of {name} from {self.time} = 0 on: {_listed(row)}"
            )

    # Forwards through time

    def write_tangents(self, turn: forward.Turn) -> list[Line]:
        """Add the loop that carries the tangents of one forward sweep."""
        working, t = self.working, self.time
        pairs = zip(self.body.leaves, turn.incoming[1:])
        given = {x: tangent for x, tangent in pairs if tangent is not None}
        stacks = {
            end: self.picks[position]
            for position, end in self.ends.items()
            if position >= self.first_stack
        }
        inner, found = tangents_of_body(self.following, list(stacks), given, self.rules)
        dotted = {}
        for x, name in self.names.items():
            if found.get(x) is not None or any(self.following.get(state) is x for state in inner):
                whole = stacks.get(x, x)  # the stack and its rows have one name
                if whole not in working.tangents:
                    working.tangents[whole] = working.dotted(name)
                dotted[x] = working.tangents[whole]

        starts = []
        for x, leaf in inner.items():
            self.sizes.share(leaf, x)
            outer = working.written(given[x]) if x in given else plain("0")
            if x in self.following:
                self._add_name(leaf, dotted[self.following[x]], -1)
                starts.append(f"{at(dotted[self.following[x]], f'{t}-1').text} is {outer.text}")
            elif x in self.body.rows:
                self._add_name(leaf, outer)
            else:
                self.tidier.add_name(leaf, outer)

        head = plain(
            f"for {t} in range({self.count}):", self._range_in_latex("0", f"{self.count}-1")
        )
        note = f"at {t} = 0, {' and '.join(starts)}" if starts else ""
        lines = [Line(None, head, rule="scan", note=note, is_part=True)]
        for x, name in dotted.items():
            leaf = self.tidier.name(_copy(found.get(x) or forward.zeros_like(x)), at(name, t))
            self.times[leaf] = name, 0
            if found.get(x) is not None:
                self.tidier.same_as(found[x], leaf)
            formula, parts = self._written(self.tidier.definitions[leaf], self._symbols(t))
            lines += [
                *parts,
                Line(at(name, t), formula, rule=rule_of(x), depth=1, about=x, is_part=True),
            ]
        working.add(*lines)

        for position, tangent in turn.tangent.items():
            if position in self.picks and self.ends.get(position) in dotted and tangent is not None:
                name = dotted[self.ends[position]]
                is_stack = position >= self.first_stack
                working.known[tangent] = (
                    self._stacked(at(name, t)) if is_stack else at(name, f"{self.count}-1")
                )
        return lines


def _without_repeats(lines: Sequence[Line]) -> list[Line]:
    """A part that several formulas need is defined once, where it is first needed."""
    first_with: dict[Formula | None, Line] = {}
    for line in lines:
        first_with.setdefault(line.name, line)
    return list(first_with.values())


def _is_last_row_alone(graph: Variable) -> bool:
    """Whether it is zeros with something in row -1, as when the cost reads only h[-1]."""
    if graph.op != Scatter(("int",), "inc"):
        return False
    zeros = graph.inputs[0]
    while isinstance(zeros.op, Rebroadcast) or scalar.is_cast(zeros.op):
        zeros = zeros.inputs[0]
    return is_filled(zeros, 0) and is_number(graph.inputs[2], -1)


def _listed(numbers: np.ndarray) -> str:
    words = [f"{number:.3g}" for number in numbers]
    return ", ".join(words if len(words) <= 40 else [*words[:20], "...", *words[-20:]])
