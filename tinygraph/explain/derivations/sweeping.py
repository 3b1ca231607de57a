"""Running the sweeps, and writing down what they did. This is where SymPy comes in."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tinygraph.autodiff import forward
from tinygraph.autodiff.backward import sweep
from tinygraph.autodiff.grad import filled, seeds_of
from tinygraph.explain.composed.folding import Folding, Unfolded, calls_without_rule
from tinygraph.explain.composed.recognising import STABLE_FORMS
from tinygraph.explain.derivations import numbers
from tinygraph.explain.loops.iteration import Iteration
from tinygraph.explain.loops.recurrence import Recurrence
from tinygraph.explain.loops.restating import with_plain_loops
from tinygraph.explain.notation.lines import (
    RESULT,
    plain,
)
from tinygraph.explain.notation.sizes import Sizes
from tinygraph.explain.notation.wording import in_lesson
from tinygraph.explain.steps.record import Worked
from tinygraph.explain.steps.results import Results, add_asides, tidied
from tinygraph.explain.steps.working import AnyTurn, Working
from tinygraph.explain.values import Values, bound, values_of
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.loops.loop import Loop
from tinygraph.printing.drawing import differentiated
from tinygraph.printing.formulas import Formula, Names, is_random, symbol
from tinygraph.rewrite.engine import Rule

_MOST_OPERATIONS = 1000  # of a derivative that is differentiated a third time, or more
_MOST_TURNS = 5000  # of several forward sweeps together


class Options(NamedTuple):
    """The choices that `derivation` offers."""

    stable: bool
    is_forward: bool
    unfolded: Unfolded


class _Swept(NamedTuple):
    """What either mode gives."""

    sweeps: Sequence[Sequence[AnyTurn]]
    derivatives: list[Variable]
    titles: dict[str, Formula]
    results: Results
    tidy: list[Variable]  # the derivatives, as `results` has tidied them


def worked_out(
    cost: Variable, wrt: Sequence[Variable], values: Values | None, options: Options, order: int
) -> Worked:
    """The derivation of this order. Those of lower orders only supply its cost."""
    # A derivative may not need every input, so they are all kept by name.
    inputs = [x for x in toposort([cost]) if type(x) is Variable and x.op is None]
    preface = ""
    first_order = None
    for reached in range(1, order):
        of_inputs = values and bound([cost, *wrt, *inputs], values, strict=False)
        lower, _ = _written(cost, wrt, inputs, of_inputs, options._replace(is_forward=False))
        first_order = first_order or lower
        cost = _as_a_cost(lower.gradients[0])
        _check_size(cost, reached)
        preface = f"{cost.name} is the tidy derivative of order {order - 1}"
        if cost.ndim:
            options = options._replace(is_forward=True)
    if order == 1 and options.stable and _holds_a_gradient(cost):
        cost = _tidied(cost, wrt, options.unfolded)
        preface = "the formula holds a gradient, so it is tidied first"
    cost = with_plain_loops(cost, wrt, options.stable)

    worked, loops = _written(cost, wrt, inputs, values, options)
    add_asides(worked.lines_of_sweeps, worked.symbols, worked.sizes)
    worked.order, worked.first_order = order, first_order
    first = worked.lines[0]
    first.note = "; ".join(filter(None, [preface, first.note]))
    numbers.add_shapes(worked)
    if values is not None:
        numbers.add_numbers(worked)
        for loop in loops.values():
            worked.norms |= loop.add_norms(partial(numbers.evaluated, worked))
    numbers.publish_steps(worked)
    return worked


def _check_size(derivative: Variable, order: int) -> None:
    """Each order may be three times as long as the one before, so the growth must be stopped."""
    count = sum(node.op is not None for node in toposort([derivative]))
    if order > 1 and count > _MOST_OPERATIONS:
        raise ValueError(
            f"the derivative of order {order} has {count:,} operations, and one of more than "
            f"{_MOST_OPERATIONS:,} is not differentiated again; the highest order here is {order}"
        )


def _as_a_cost(gradient: Variable) -> Variable:
    """The gradient with a name. A node that is the user's keeps its own, and is copied."""
    cost = gradient if gradient.op and not gradient.name else gradient.copy()
    cost.name = "gradient" if cost.ndim else "slope"
    return cost


def _holds_a_gradient(cost: Variable) -> bool:
    nodes = toposort([cost])
    has_loop = any(isinstance(node.op, Loop) for node in nodes)
    return not has_loop and any(node.op and differentiated(node) for node in nodes)


def _tidied(cost: Variable, wrt: Sequence[Variable], unfolded: Unfolded) -> Variable:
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


def _written(
    cost: Variable,
    wrt: Sequence[Variable],
    inputs: Sequence[Variable],
    values: Values | None,
    options: Options,
) -> tuple[Worked, dict[Variable, Recurrence]]:
    """One derivation's lines, as yet without numbers, and the loops that it spells out."""
    roots = [cost, *wrt, *inputs]
    given = bound(roots, values, strict=False)  # the directions have no names yet
    rules = STABLE_FORMS if options.stable else []
    without_rule = set()
    if values is not None:
        without_rule = calls_without_rule(
            [cost], lambda x: values_of([x], given, options.stable)[x]
        )
    folding = Folding(options.unfolded, without_rule=without_rule)
    if options.stable:
        folding.keep_stable_forms([cost])
    cost = folding.fold(cost)
    wrt = [folding.fold(x) for x in wrt]

    sizes = Sizes([cost, *wrt], given)
    working = Working(cost, Names(toposort([cost, *wrt])), partial(in_lesson, sizes=sizes))
    directions = [_direction_for(x, working, sizes) for x in wrt] if options.is_forward else []
    roots += directions
    given = bound(roots, values)
    sizes.avoid(working.names.taken)
    loops = _loops_in(working, sizes, options.unfolded, rules)
    working.recurrences.update(loops)
    legend = sizes_of_inputs(working, sizes)

    if options.is_forward:
        swept = _sweep_forward(working, sizes, dict(zip(wrt, directions)), rules)
    else:
        swept = _sweep_backward(working, sizes, wrt, loops, rules)
    for line in swept.results.lines:
        line.section, line.rule = RESULT, ""
    restored = map(swept.results.tidier.restored, swept.tidy, swept.derivatives)
    worked = Worked(
        cost=cost,
        wrt=wrt,
        is_forward=options.is_forward,
        stable=options.stable,
        directions=directions,
        roots=roots,
        given=given,
        folding=folding,
        sweeps=swept.sweeps,
        derivatives=swept.derivatives,
        gradients=[folding.unfold(graph) for graph in restored],
        lines=working.lines + swept.results.lines,
        titles=swept.titles,
        legend=legend,
        sizes=sizes,
        names=working.names,
        symbols=working.symbols,
        gradient_names=working.gradients,
        loops=set(loops),
    )
    return worked, loops


def _direction_for(x: Variable, working: Working, sizes: Sizes) -> Variable:
    """What a forward sweep starts from: 1 for a scalar, and for a tensor a new input, x_dot."""
    direction = filled(1, x)
    if x.ndim:
        name = working.tangent_of(x)
        direction = direction.type(name.text.string)
        working.known[direction] = working.symbols[direction] = name
    sizes.copy_shape(direction, x)
    return direction


def _loops_in(
    working: Working, sizes: Sizes, unfolded: Unfolded, rules: Sequence[Rule]
) -> dict[Variable, Recurrence]:
    picks: dict[Variable, dict[int, Variable]] = {}
    for node in toposort([working.cost]):
        if isinstance(node.op, Pick) and isinstance(node.inputs[0].op, Loop):
            picks.setdefault(node.inputs[0], {})[node.op.position] = node
    t = working.names.fresh("t") if picks else ""
    loops = {}
    for loop, used in picks.items():
        iteration = Iteration(loop, used, Folding(unfolded), rules)
        loops[loop] = Recurrence(iteration, working, sizes, t)
    return loops


def sizes_of_inputs(working: Working, sizes: Sizes) -> str:
    """The legend above a derivation."""
    tensors = [x for x in working.symbols if getattr(x.type, "ndim", 0)]
    shapes = [f"{working.symbols[x].text} is {sizes.text(x)}" for x in tensors]
    return f"Sizes: {', '.join(shapes)}" if shapes else ""


def _sweep_backward(
    working: Working,
    sizes: Sizes,
    wrt: Sequence[Variable],
    loops: Mapping[Variable, Recurrence],
    rules: Sequence[Rule],
) -> _Swept:
    turns = list(sweep(seeds_of(working.cost, {}), wrt, rules=rules))
    working.write_backward(turns)
    found = {turn.node: turn.gradient for turn in turns}
    derivatives = [found.get(x) or filled(0, x) for x in wrt]
    names = [working.gradient_of(x) for x in wrt]

    cost = symbol(working.names[working.cost])
    text = f"dv is the gradient of {cost.text} for v"
    latex = rf"\overline{{v}} = \partial\,{cost.latex} / \partial v"
    results = Results(working, sizes, wrt, rules)
    results.follow(turns, loops)
    tidy = results.add(names, derivatives)
    return _Swept([turns], derivatives, {"Backward": plain(text, latex)}, results, tidy)


def _sweep_forward(
    working: Working, sizes: Sizes, directions: Mapping[Variable, Variable], rules: Sequence[Rule]
) -> _Swept:
    """One sweep for each variable, in a section of its own."""
    cost = working.cost
    sweeps = [
        list(forward.sweep([cost], {x: direction}, rules)) for x, direction in directions.items()
    ]
    count = sum(map(len, sweeps))
    if len(sweeps) > 1 and count > _MOST_TURNS:
        raise ValueError(
            f"{len(sweeps)} forward sweeps would take {count:,} steps, and the most is "
            f"{_MOST_TURNS:,}; differentiate for fewer variables"
        )
    working.name_nodes([turn for turns in sweeps for turn in turns])
    derivatives, names, titles = [], [], {}
    for (x, direction), turns in zip(directions.items(), sweeps):
        name = symbol(working.names.get(x) or working.names.numbered("v"))
        working.section = f"Forward sweep for {name.text}"
        working.write_forward(turns)
        found = {turn.node: turn.tangent for turn in turns}
        derivatives.append(found.get(cost) or filled(0, cost))
        titles[working.section] = _forward_title(
            name, working.symbols[direction] if x.ndim else None
        )
        names.append(_name_of_result(working, x, name, is_alone=len(directions) == 1))

    results = Results(working, sizes, list(directions), rules)
    tidy = []
    for section, name, derivative in zip(titles, names, derivatives):
        results.follow_tangents([line for line in working.lines if line.section == section])
        tidy += results.add([name], [derivative])
    return _Swept(sweeps, derivatives, titles, results, tidy)


def _forward_title(name: Formula, direction: Formula | None) -> Formula:
    latex = rf"\dot{{v}} = \partial v / \partial\,{name.latex}"
    if direction is None:
        return plain(f"v_dot is the derivative of v for {name.text}", latex)
    text = f"v_dot is how fast v moves as {name.text} moves along {direction.text}"
    return plain(text, rf"{latex} \cdot {direction.latex}")


def _name_of_result(working: Working, x: Variable, name: Formula, is_alone: bool) -> Formula:
    """What the forward sweep for x gives: dx for a scalar, and cost_dot for a tensor."""
    if x.ndim:
        tangent = working.tangent_of(working.cost)
        if is_alone:
            return tangent
        text = working.names.fresh(f"{tangent.text}_{name.text}")
        return plain(text, f"{{{tangent.latex}}}_{{{name.latex}}}")
    slope = working.barred(name)
    if working.cost.ndim:
        return slope
    cost = symbol(working.names[working.cost])
    return plain(slope.text.string, rf"\frac{{\partial\,{cost.latex}}}{{\partial\,{name.latex}}}")
