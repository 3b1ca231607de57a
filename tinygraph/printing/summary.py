"""How an expression shows itself at a prompt or in a notebook: as much of its formula as fits.

A graph may have a million nodes, and its whole formula may be far longer still, because a part that
is used twice is written twice. So we write one more level at a time, and stop when a line is full.
"""

from tinygraph.graph.variable import Variable
from tinygraph.printing.formulas import Formula, Part, filled, is_given, symbol
from tinygraph.printing.notation import literal, printable

_MOST_CHARACTERS = 120
_MOST_LEVELS = 20
_LEFT_OUT = Formula(Part("..."), Part(r"\dots"))


def text(node: Variable) -> str:
    """The formula of a computed variable, down to the names that the user gave."""
    written = _fitting_formula(node).text.string
    if len(written) > _MOST_CHARACTERS:  # one op with very many inputs
        return written[: _MOST_CHARACTERS - 3] + "..."
    return written


def latex(node: Variable) -> str | None:
    """The same formula in LaTeX, or None where a notebook does better to show the text."""
    if node.op is None:
        return None
    formula = _fitting_formula(node)
    if len(formula.text.string) > _MOST_CHARACTERS:
        return None
    label = "" if node.name is None else f"{_named(node).latex} = "
    return rf"$\displaystyle {label}{formula.latex}$"


def _fitting_formula(node: Variable) -> Formula:
    fitting = _formula(node, levels=1)
    for levels in range(2, _MOST_LEVELS + 1):
        written = fitting.text.string
        is_whole = _LEFT_OUT.text.string not in written
        if is_whole or len(written) > _MOST_CHARACTERS:
            break
        deeper = _formula(node, levels)
        if len(deeper.text.string) > _MOST_CHARACTERS:
            break
        fitting = deeper
    return fitting


def _formula(node: Variable, levels: int) -> Formula:
    layout = literal(node)
    return filled(layout, [_operand(x, levels - 1) for x in layout.operands])


def _operand(node: Variable, levels: int) -> Formula:
    if node.name is not None or is_given(node):
        return _named(node)
    if node.op is not None and levels == 0:
        return _LEFT_OUT
    return _formula(node, levels)


def _named(node: Variable) -> Formula:
    return symbol(printable(node))
