"""A derivation: the sweeps are run here, and their lines are given shapes and numbers."""

import re
import textwrap
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tinygraph.autodiff.backward import sweep
from tinygraph.explain import page, pictures
from tinygraph.explain.export import worked_module
from tinygraph.explain.folding import STABLE_FORMS, Folding
from tinygraph.explain.lines import WIDTH, Step, as_latex, as_text, plain, words_in_latex
from tinygraph.explain.restating import with_plain_loops
from tinygraph.explain.sizes import Sizes
from tinygraph.explain.values import Values, bound, values_of, without_test_values
from tinygraph.explain.wording import in_lesson
from tinygraph.explain.working import Working
from tinygraph.gradient import Variables, _filled, _listed, _seeds
from tinygraph.graph.calls import COMPOSED
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.loops.loop import Loop
from tinygraph.loops.tangents import forward_sweep
from tinygraph.printing.drawing import differentiated, summary
from tinygraph.printing.formulas import Formula, Names, is_random, symbol

HIGHEST_ORDER = 8
DOCUMENT = r"""\documentclass[fleqn]{article}
\usepackage{amsmath}
\usepackage[margin=15mm]{geometry}
\allowdisplaybreaks
\begin{document}
%s
\end{document}
"""


def derivation(
    cost: Variable,
    wrt: Variables,
    values: Values | None = None,
    *,
    stable: bool = True,
    mode: str = "backward",
    unfold: bool | str | Collection[str] = False,
    order: int = 1,
) -> "Derivation":
    """The worked gradient of the scalar `cost` for `wrt`, one variable or several.

        x = T.scalar("x")
        print(derivation(x * T.sin(x), x, {x: 2}))

    With `values`, the lines get numbers. With `stable=False` it follows the formula as written,
    where `grad` would take a stable one in its place. `unfold` opens the composed functions that it
    names, such as "relu", or all of them if it is True.

    `mode="forward"` takes one forward sweep for each variable, and `cost` may be a tensor. A scalar
    starts from the tangent 1. A tensor x starts from a direction, x_dot: ones, unless `values` has it.

    `order=2` differentiates the tidy first derivative. For a tensor, that gives the Hessian times
    x_dot, by a forward sweep.
    """
    wrt = list(dict.fromkeys(_listed(wrt)))
    if mode not in ("backward", "reverse", "forward"):
        raise ValueError(f"mode must be backward or forward, not {mode!r}")
    if not isinstance(cost, Variable):
        raise TypeError(f"the cost must be a symbolic variable, not {cost!r:.60}")
    if order not in range(1, HIGHEST_ORDER + 1):
        raise ValueError(f"order must be a whole number from 1 to {HIGHEST_ORDER}, not {order!r}")
    if order > 1 and (len(wrt) != 1 or wrt[0].ndim and order > 2):
        raise ValueError("a higher order is for one variable, and for a tensor the highest is 2")
    unfolded = (
        unfold if isinstance(unfold, bool) else [unfold] if isinstance(unfold, str) else unfold
    )
    for name in () if isinstance(unfolded, bool) else unfolded:
        if name not in COMPOSED:
            raise ValueError(f"cannot unfold {name}; there are {', '.join(sorted(COMPOSED))}")

    with without_test_values():
        # A derivative may not need every input, so they are all kept by name.
        inputs = [x for x in toposort([cost]) if type(x) is Variable and x.op is None]
        preface = ""
        for _ in range(order - 1):
            cost = Derivation(cost, wrt, None, stable, unfolded=unfolded).gradients[0].copy()
            cost = cost.inputs[0] if cost.inputs[0].op and not cost.inputs[0].name else cost
            cost.name = "gradient" if cost.ndim else "slope"
            preface = f"{cost.name} is the tidy derivative of order {order - 1}"
            mode = "forward" if cost.ndim else mode
        if order == 1 and stable and _holds_a_gradient(cost):
            cost = _tidied(cost, wrt, unfolded)
            preface = "the formula holds a gradient, so it is tidied first"
        cost = with_plain_loops(cost, wrt, stable)
        return Derivation(cost, wrt, values, stable, mode, unfolded, inputs, preface)


def _holds_a_gradient(cost: Variable) -> bool:
    nodes = toposort([cost])
    has_loop = any(isinstance(node.op, Loop) for node in nodes)
    return not has_loop and any(node.op and differentiated(node) for node in nodes)


def _tidied(cost: Variable, wrt: Sequence[Variable], unfolded: Any) -> Variable:
    from tinygraph.explain.results import tidied  # which imports SymPy

    folding = Folding(unfolded)
    folded, kept = folding.fold(cost), [folding.fold(x) for x in wrt]
    names = Names(x for x in toposort([folded]) if x is not folded)
    for x in toposort([folded]):
        if x not in names and (x in kept or is_random(x)):
            names[x] = names.numbered("v")
    symbols = {x: symbol(name) for x, name in names.items()}
    result = folding.unfold(tidied(folded, symbols, Sizes([folded], {})))
    if cost.name and result is not cost:
        result = result.copy(cost.name)
    return result


class Derivation(Sequence[Step]):
    """The steps of a sweep. Print it, or leave it as the value of a Jupyter cell.

    `gradients` has the tidy result for each variable, as a graph that can be evaluated or
    differentiated again. In forward mode, `directions` has the input that starts each sweep.
    """

    def __init__(
        self,
        cost: Variable,
        wrt: list[Variable],
        values: Values | None,
        stable: bool,
        mode: str = "backward",
        unfolded: bool | Collection[str] = False,
        inputs: Sequence[Variable] = (),
        preface: str = "",
    ) -> None:
        from tinygraph.explain.results import Results, add_asides  # which imports SymPy

        self._stable, self._is_forward = stable, mode == "forward"
        self._rules = STABLE_FORMS if stable else ()
        self._unfolded, self._folding = unfolded, Folding(unfolded)
        if stable:
            self._folding.keep_stable_forms([cost])
        self._cost, self._wrt = self._folding.fold(cost), [self._folding.fold(x) for x in wrt]
        self._start_working()
        self._inputs = [cost, *wrt, *inputs, *self.directions]
        self._given = bound(self._inputs, values)
        self._sizes = Sizes([self._cost, *self._wrt], self._given)
        self._sizes.avoid(self._working.names.taken)
        for x, seed in zip(self._wrt, self.directions):
            self._sizes.share(seed, x)
        self._find_loops()
        self._legend = self._sizes_of_inputs()

        if self._is_forward:
            self._sweep_forward()
        else:
            self._sweep_backward()
        results = Results(self._working, self._sizes, self._wrt)
        if self._is_forward:
            graphs = []
            for section, name, tangent in zip(self._titles, self._names, self._derivatives):
                results.follow_tangents([x for x in self._working.lines if x.section == section])
                graphs += results.add([name], [tangent])
        else:
            results.follow(self._sweeps[0])
            graphs = results.add(self._names, self._derivatives)
        add_asides(self._working, self._sizes)
        for line in results.lines:
            line.section, line.rule = "Result", ""
        self._lines = self._working.lines + results.lines
        self._lines[0].note = "; ".join(filter(None, [preface, self._lines[0].note]))
        self.gradients = [
            self._folding.unfold(results.tidier.restored(graph, derivative))
            for graph, derivative in zip(graphs, self._derivatives)
        ]

        self._steps = [line.step for line in self._lines if line.step]
        self._add_shapes()
        self._values: dict[Variable, Any] = {}
        if values is not None:
            self._add_numbers()

    def _start_working(self) -> None:
        names = Names(toposort([self._cost, *self._wrt]))
        self._working = Working(
            self._cost, names, lambda x, named: in_lesson(x, named, self._sizes)
        )
        self.directions: list[Variable] = []
        for x in self._wrt if self._is_forward else ():
            seed = _filled(1, x)
            if x.ndim:
                name = self._working.tangent_of(x)
                seed = seed.type(name.text.string)
                self._working.known[seed] = self._working.symbols[seed] = name
            self.directions.append(seed)

    def _find_loops(self) -> None:
        from tinygraph.explain.recurrence import Recurrence

        picks: dict[Variable, dict[int, Variable]] = {}
        for node in toposort([self._cost]):
            if isinstance(node.op, Pick) and isinstance(node.inputs[0].op, Loop):
                picks.setdefault(node.inputs[0], {})[node.op.position] = node
        time = self._working.names.fresh("t") if picks else ""
        for loop, results in picks.items():
            folding = Folding(self._unfolded)
            self._working.recurrences[loop] = Recurrence(
                loop, results, self._working, self._sizes, folding, self._rules, time
            )

    def _sizes_of_inputs(self) -> str:
        tensors = [x for x in self._working.symbols if getattr(x.type, "ndim", 0)]
        shapes = [f"{self._working.symbols[x].text} is {self._sizes.text(x)}" for x in tensors]
        return f"Sizes: {', '.join(shapes)}" if shapes else ""

    def _sweep_backward(self) -> None:
        working = self._working
        turns = list(sweep(_seeds(self._cost, {}), self._wrt, rules=self._rules))
        working.write_backward(turns)
        found = {turn.node: turn.gradient for turn in turns}
        self._sweeps: list[Any] = [turns]
        self._derivatives = [found.get(x) or _filled(0, x) for x in self._wrt]
        self._names = [working.gradient_of(x) for x in self._wrt]
        cost = symbol(working.names[self._cost])
        text = f"dv is the gradient of {cost.text} for v"
        latex = rf"\overline{{v}} = \partial\,{cost.latex} / \partial v"
        self._titles: dict[str, Formula] = {"Backward": plain(text, latex)}

    def _sweep_forward(self) -> None:
        """Write the derivation in forward mode: one sweep for each variable."""
        working = self._working
        pairs = list(zip(self._wrt, self.directions))
        self._sweeps = [forward_sweep([self._cost], {x: seed}, self._rules) for x, seed in pairs]
        working.name_nodes([turn for turns in self._sweeps for turn in turns])
        self._derivatives, self._names, self._titles = [], [], {}
        for (x, seed), turns in zip(pairs, self._sweeps):
            name = symbol(working.names.get(x) or working.names.numbered("v"))
            working.section = f"Forward sweep for {name.text}"
            working.write_forward(turns)
            found = {turn.node: turn.tangent for turn in turns}
            self._derivatives.append(found.get(self._cost) or _filled(0, self._cost))
            text = f"v_dot is the derivative of v for {name.text}"
            latex = rf"\dot{{v}} = \partial v / \partial\,{name.latex}"
            result = working.barred(name) if not x.ndim else working.tangent_of(self._cost)
            if x.ndim:
                direction = working.symbols[seed]
                text = f"v_dot is how fast v moves as {name.text} moves along {direction.text}"
                latex += rf" \cdot {direction.latex}"
                if len(pairs) > 1:
                    label = working.names.fresh(f"{result.text}_{name.text}")
                    result = plain(label, f"{{{result.latex}}}_{{{name.latex}}}")
            elif not self._cost.ndim:
                cost = symbol(working.names[self._cost])
                result = plain(
                    result.text.string,
                    rf"\frac{{\partial\,{cost.latex}}}{{\partial\,{name.latex}}}",
                )
            self._names.append(result)
            self._titles[working.section] = plain(text, latex)

    def _add_shapes(self) -> None:
        """Steps are public, so they name the user's own nodes, and ordinary graphs."""
        unfold = self._folding.unfold
        # By a step's id, the folded node that it belongs to
        self._senders: dict[int, Variable] = {}
        for line in self._lines:
            if line.about is not None:
                line.shape = self._sizes.text(line.about)
            if step := line.step:
                self._senders[id(step)] = step.node
                step.node, step.target = unfold(step.node), unfold(step.target)
                step.incoming = [unfold(g) for g in step.incoming]
                step.result = step.result and unfold(step.result)
                step.shape, step._evaluate = line.shape, self._value_of

    def _add_numbers(self) -> None:
        working = self._working
        nodes = [*working.symbols, *(line.value for line in self._lines if line.value is not None)]
        self._values = dict(zip(nodes, self._evaluated(nodes)))
        for line in self._lines:
            line.numbers = summary(self._values.get(line.value))  # type: ignore[arg-type]
            if line.about in self._values and isinstance(line.about.type, TensorType):
                line.shape = str(self._values[line.about].shape)
            if line.step:
                line.step.shape = line.shape
        for recurrence in working.recurrences.values():
            if recurrence.lines:
                recurrence.measure(self._evaluated)

    def _evaluated(self, nodes: Sequence[Variable], values: Values | None = None) -> list[Any]:
        given = self._given | bound(self._inputs, values)
        with without_test_values():
            for x, seed in zip(self._wrt, self.directions):
                if x.ndim and seed not in given:
                    x = self._folding.unfold(x)
                    given[seed] = np.ones_like(values_of([x], given)[x], seed.dtype)
            graphs = [self._folding.unfold(node) for node in nodes]
            found = values_of(graphs, given, self._stable)
        return [found[graph] for graph in graphs]

    def _value_of(self, step: Step, values: Values | None) -> Any:
        return self._evaluated([step.result or _filled(0, step.target)], values)[0]

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, position: Any) -> Any:
        return self._steps[position]

    def __repr__(self) -> str:
        # The legend is broken only between two inputs, so its other spaces are hidden meanwhile.
        legend = re.sub(r"(?<!\),) ", "\0", self._legend)
        rows = textwrap.wrap(legend, WIDTH, subsequent_indent="  ", break_long_words=False)
        rows = [row.replace("\0", " ") for row in rows]
        return "\n".join([*rows, *as_text(self._lines, self._titles)])

    def latex(self, document: bool = False) -> str:
        """An align* environment (from amsmath), or a whole `document`.

        The gradient for v is v with a bar, and its tangent is v with a dot.
        """
        rows = [*words_in_latex(self._legend), *as_latex(self._lines, self._titles)]
        text = "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}"
        return DOCUMENT % text if document else text

    def _repr_latex_(self) -> str:
        return self.latex()

    def norms(self) -> dict[str, np.ndarray]:
        """For each state of each loop, such as "dh[t]": the norm of its gradient at each step."""
        found: dict[str, np.ndarray] = {}
        for recurrence in self._working.recurrences.values():
            found |= recurrence.norms
        if not found:
            raise ValueError("norms need values, and a backward sweep that goes through a scan")
        return found

    def plot(self) -> Any:
        """A Matplotlib figure of the `norms`, on which vanishing or exploding is a sloping line."""
        return pictures.plot_of(self.norms())

    def picture(self) -> Any:
        """A `graphviz.Digraph` of the values, with the gradients or the tangents beside them."""
        return pictures.picture_of(self)

    def code(self) -> str:
        """These very lines as a NumPy module, whose `compute` returns the cost and the gradients."""
        return "".join(f"{line}\n" for line, _ in self._module())

    def _module(self) -> list[tuple[str, Any]]:
        with without_test_values():
            return worked_module(self._cost, self._wrt, self._sweeps, self.directions)

    def html(self) -> str:
        """A page that steps through the sweep. It is one file, and needs no network."""
        return page.render(self)
