"""The gradient of a formula as it is written, beside that of its stable form."""

from tinygraph.autodiff.backward import sweep
from tinygraph.autodiff.grad import filled, listed, seeds_of
from tinygraph.explain.algebra.textbook import RULES
from tinygraph.explain.diagnosis.nans import first_fault
from tinygraph.explain.findings import Finding
from tinygraph.explain.notation.lines import side_by_side
from tinygraph.explain.values import Values, as_run, bound, evaluate
from tinygraph.gradient import Variables
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.printing.drawing import summary
from tinygraph.printing.formulas import Names, symbol, write
from tinygraph.rewrite.engine import rewrite
from tinygraph.rewrite.stabilise import FOR_GRADIENTS


def stability(cost: Variable, wrt: Variables, values: Values | None = None) -> Finding:
    """The gradient of the formula as written, beside the one that `grad` gives.

    Both are shown as they are computed, and not tidied, since it is the computing that fails. With
    `values`, it also says where the first breaks down.
    """
    wrt = listed(wrt)
    columns, identities, fault = [], [], Finding("")
    for title, stable in ("As written", False), ("Stabilised", True):
        turns = list(sweep(seeds_of(cost, {}), wrt, rules=FOR_GRADIENTS if stable else ()))
        identities += [turn.stabilised.rule.__doc__ for turn in turns if turn.stabilised]
        found = {turn.node: turn.gradient for turn in turns}
        gradients = [found.get(x) or filled(0, x) for x in wrt]
        labels, lines = _as_computed(cost, wrt, gradients, stable)
        if values is not None:
            given, roots = bound([cost, *wrt], values), as_run([cost, *gradients], stable)
            numbers = evaluate(roots, given)
            lines += [f"{name} is {summary(x)}" for name, x in zip(["cost", *labels], numbers)]
            fault = fault if stable else first_fault(roots[::-1], given)
        columns.append([title, *lines])

    height = max(map(len, columns))
    for column in columns:  # blank lines below the title make the two end together
        column[1:1] = [""] * (height - len(column))
    left, right = columns
    lines = side_by_side(left, right)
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
