"""Two ways to one derivative, side by side: written and stable, or backward and forward."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from tinygraph.autodiff.backward import sweep
from tinygraph.explain.diagnosing import first_fault
from tinygraph.explain.lines import WIDTH
from tinygraph.explain.presenting import Derivation, derivation
from tinygraph.explain.values import Finding, Values, as_run, bound, evaluate
from tinygraph.gradient import Variables, _filled, _listed, _seeds
from tinygraph.graph.op import Pick
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.ops.broadcast import DimShuffle, Fill
from tinygraph.ops.index import Index
from tinygraph.ops.markers import Marker
from tinygraph.ops.scalar import is_cast
from tinygraph.ops.shape import Alloc, Rebroadcast, Reshape, ShapeOf
from tinygraph.printing.drawing import summary
from tinygraph.printing.formulas import Names, symbol, write
from tinygraph.rewrite.engine import rewrite
from tinygraph.rewrite.simplify import RULES
from tinygraph.rewrite.stabilise import FOR_GRADIENTS

_ONLY_MOVING = (Alloc, DimShuffle, Fill, Index, Marker, Pick, Rebroadcast, Reshape, ShapeOf)


def stability(cost: Variable, wrt: Variables, values: Values | None = None) -> Finding:
    """The gradient of the formula as written, beside the one that `grad` gives.

    Both are shown as they are computed, and not tidied, since it is the computing that fails. With
    `values`, it also says where the first breaks down.
    """
    wrt = _listed(wrt)
    columns, identities, fault = [], [], Finding("")
    for title, stable in ("As written", False), ("Stabilised", True):
        turns = list(sweep(_seeds(cost, {}), wrt, rules=FOR_GRADIENTS if stable else ()))
        identities += [turn.stabilised.rule.__doc__ for turn in turns if turn.stabilised]
        found = {turn.node: turn.gradient for turn in turns}
        gradients = [found.get(x) or _filled(0, x) for x in wrt]
        labels, lines = _as_computed(cost, wrt, gradients, stable)
        if values is not None:
            given, roots = bound([cost, *wrt], values), as_run([cost, *gradients], stable)
            numbers = evaluate(roots, given)
            lines += [f"{name} is {summary(x)}" for name, x in zip(["cost", *labels], numbers)]
            fault = fault if stable else first_fault(roots[::-1], given)
        columns.append([title, *lines])

    height = max(map(len, columns))
    left, right = ([title, *[""] * (height - 1 - len(rest)), *rest] for title, *rest in columns)
    lines = _side_by_side(left, right)
    lines += [f"Used: {identity}" for identity in dict.fromkeys(identities)]
    if not identities:
        lines.append("No part of the cost has a stable form.")
    if fault.nodes:
        lines.append(f"As written: {fault}")
    return Finding("\n".join(lines), fault.nodes)


def _as_computed(
    cost: Variable, wrt: list[Variable], gradients: list[Variable], stable: bool
) -> tuple[list[str], list[str]]:
    """The gradients' names, and their formulas after the compiler's rewrites."""
    names = Names(x for x in toposort([cost, *wrt]) if x is not cost or x.op is None)
    simple = rewrite(as_run([*names, *gradients], stable), RULES)
    known = {new: symbol(names[x]) for x, new in zip(names, simple) if new.op or not x.op}
    roots = simple[len(names) :]
    formulas, parts = write(
        roots, known, lambda _: symbol(names.numbered("u")), shared=12, longest=60
    )
    labels = [names.fresh(f"d{names.get(x) or names.numbered('v')}") for x in wrt]
    results = [f"{label} = {formula.text}" for label, formula in zip(labels, formulas)]
    return labels, [*map(str, parts), *results]


def _side_by_side(left: Sequence[str], right: Sequence[str]) -> list[str]:
    width = max(map(len, left))
    return [f"{a:{width}}  |  {b}".rstrip() for a, b in zip_longest(left, right, fillvalue="")]


def compare_modes(
    cost: Variable, wrt: Variables, values: Values | None = None, **options: Any
) -> Finding:
    """The backward sweep beside the forward sweeps, and how many operations each mode takes.

    The `options` are those of `derivation`. An op on tensors counts once, whatever its size.
    """
    modes = [
        derivation(cost, wrt, values, mode=mode, **options) for mode in ("backward", "forward")
    ]
    if modes[0]._is_forward:
        raise ValueError("a Hessian times a vector is worked in forward mode only")
    left, right = map(_column, ("Backward mode", "Forward mode"), modes)
    lines = _side_by_side(left, right)
    if max(map(len, lines)) > WIDTH:
        lines = [*left, "", *right]

    backward, forward = modes
    sweeps = [_elements(forward, x) for x in forward._wrt]
    counts = [_operations(forward, [tangent]) for tangent in forward._derivatives]
    if all(number.isdigit() for number in sweeps):
        many = str(sum(map(int, sweeps)))
        work = str(sum(int(number) * count for number, count in zip(sweeps, counts)))
    else:
        many = " + ".join(sweeps)
        work = " + ".join(f"{count}*{number}" for number, count in zip(sweeps, counts))
    lines += [
        f"The value takes {_counted(str(len(_work(backward, []))), 'operation')}. On top of that:",
        f"  backward mode takes 1 sweep and "
        f"{_counted(str(_operations(backward, backward._derivatives)), 'operation')};",
        f"  forward mode takes {_counted(many, 'sweep')}, one for each number that is "
        f"differentiated for, and {_counted(work, 'operation')}.",
    ]
    return Finding("\n".join(lines))


def _column(title: str, worked: Derivation) -> list[str]:
    rows, section = [title], None
    for line in worked._lines:
        if line.section != section:
            section = line.section
            rows.append(section)
        is_number = line.numbers and line.shape == "()"
        rows.append(f"  {line.text()}" + (f"  →  {line.numbers}" if is_number else ""))
    return rows


def _counted(number: str, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != '1')}"


def _elements(worked: Derivation, x: Variable) -> str:
    """How many numbers x holds, such as 6*n."""
    sizes = worked._sizes.of(x)
    number = math.prod(size.number for size in sizes if size.number is not None)
    letters = [worked._sizes.name(size) for size in sizes if size.number is None]
    return "*".join(letters if number == 1 and letters else [str(number), *letters])


def _work(worked: Derivation, derivatives: Sequence[Variable]) -> list[Variable]:
    """The nodes that compute something, in the value and these derivatives."""
    graphs = [worked._folding.unfold(x) for x in [worked._cost, *derivatives]]
    nodes = toposort(rewrite(as_run(graphs, worked._stable), RULES))
    return [x for x in nodes if x.op and not isinstance(x.op, _ONLY_MOVING) and not is_cast(x.op)]


def _operations(worked: Derivation, derivatives: Sequence[Variable]) -> int:
    return len(_work(worked, derivatives)) - len(_work(worked, []))
