"""The lines of a derivation, and how they are set as text and as LaTeX."""

import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

from tinygraph.explain.values import Values
from tinygraph.graph.variable import Variable
from tinygraph.printing.formulas import Definition, Formula, Part, is_random, symbol, write
from tinygraph.printing.notation import Layout, in_latex

RESULT = "Result"  # the last section
WIDTH = 120  # of a printed line
_WIDEST_RULE = 12  # a longer name stands above its line
_DOCUMENT = r"""\documentclass[fleqn]{article}
\usepackage{amsmath}
\usepackage[margin=15mm]{geometry}
\allowdisplaybreaks
\begin{document}
%s
\end{document}
"""


@dataclass(repr=False)
class Step:
    """One use of the chain rule: the `rule` of `node` turns `incoming` into `result`.

    The result is a gradient for `target` or, in forward mode, the tangent of `target`.
    """

    rule: str
    node: Variable
    target: Variable
    incoming: list[Variable]
    result: Variable | None  # None where the rule passes nothing on
    name: str
    formula: str
    note: str = ""
    shape: str = ""
    simplified: str = ""  # the tidy result, if that is short and says more than `formula`
    # Gives the value of a step. The derivation sets it once it is complete.
    evaluator: Callable[["Step", Values | None], Any] = field(init=False, compare=False)

    def eval(self, values: Values | None = None) -> Any:
        """The result on these values, or on those that the derivation was given."""
        return self.evaluator(self, values)

    def __repr__(self) -> str:
        return " = ".join(filter(None, [self.name, self.formula, self.simplified]))


class Reading(NamedTuple):
    """A gradient in one iteration of a loop."""

    numbers: str
    norm: float


@dataclass
class Line:
    """`name = formula`, or the head of a loop if there is no name."""

    name: Formula | None
    formula: Formula
    section: str = ""
    rule: str = ""
    note: str = ""
    depth: int = 0  # 1 within a loop
    is_part: bool = False  # whether it only prepares for the next line
    about: Variable | None = None  # the node of the forward pass that has this line's shape
    value: Variable | None = None  # the node that has this line's value
    step: Step | None = None
    sender: Variable | None = None  # the folded node whose rule the step uses
    tidy: Formula | None = None
    shape: str = ""
    numbers: str = ""
    remarks: list[str] = field(default_factory=list)  # figures that stand below it
    iterations: dict[int, Reading] = field(default_factory=dict)  # of a line in a backward loop

    @property
    def label(self) -> str:
        """Its name as text."""
        return self.name.text.string if self.name else ""

    def text(self) -> str:
        parts = [part.text.string for part in (self.name, self.formula) if part]
        return "    " * self.depth + " = ".join(parts)

    def latex(self, equals: str = "=") -> str:
        if self.name is None:
            return self.formula.latex.string
        tidy = f" = {self.tidy.latex}" if self.tidy else ""
        return f"{self.name.latex} {equals} {self.formula.latex}{tidy}"


def plain(text: str, latex: str | None = None) -> Formula:
    """A formula that needs no brackets."""
    return Formula(Part(text), Part(text if latex is None else latex))


def parts_of(definitions: Sequence[Definition], depth: int = 0) -> list[Line]:
    """Lines for the parts of a long formula."""
    return [Line(part.name, part.formula, depth=depth, is_part=True) for part in definitions]


def write_within(
    width: int,
    roots: Sequence[Variable],
    known: Mapping[Variable, Formula],
    name: Callable[[Variable], Formula],
    layout: Callable[[Variable], Layout],
    shared: int,
    forced: Callable[[Variable], bool] = is_random,
) -> tuple[list[Formula], list[Definition]]:
    """As `write`, naming as few parts as it takes to keep each formula within `width`."""
    for longest in width, width * 2 // 3, width * 2 // 5, width // 5:
        limits = (shared if longest == width else min(shared, 16)), longest
        formulas, parts = write(roots, known, lambda _: symbol("u10[t]"), layout, *limits, forced)
        if not parts and all(len(formula.text.string) <= width for formula in formulas):
            return formulas, parts
        formulas += [part.formula for part in parts]
        if all(len(formula.text.string) <= width for formula in formulas):
            break
    return write(roots, known, name, layout, *limits, forced)


def whole_text(legend: str, lines: Sequence[Line], titles: Mapping[str, Formula]) -> str:
    """The sizes of the inputs, and then the lines."""
    # The legend is broken only between two inputs, so its other spaces are hidden meanwhile.
    legend = re.sub(r"(?<!\),) ", "\0", legend)
    rows = textwrap.wrap(legend, WIDTH, subsequent_indent="  ", break_long_words=False)
    rows = [row.replace("\0", " ") for row in rows]
    return "\n".join([*rows, *as_text(lines, titles)])


def whole_latex(
    legend: str, lines: Sequence[Line], titles: Mapping[str, Formula], document: bool
) -> str:
    """The same as an align* environment, or as a whole `document`."""
    rows = [*words_in_latex(legend), *as_latex(lines, titles)]
    text = "\\begin{align*}\n" + " \\\\\n".join(rows) + "\n\\end{align*}"
    return _DOCUMENT % text if document else text


def as_text(lines: Sequence[Line], titles: Mapping[str, Formula]) -> list[str]:
    """Columns for the rule, the shape and the formula. `titles` has what follows a heading."""
    worked = [line for line in lines if line.section != RESULT]
    rule_width = max(
        (len(line.rule) for line in worked if len(line.rule) <= _WIDEST_RULE), default=0
    )
    shape_width = max((len(line.shape) for line in worked), default=0)
    rows = []
    for section, group in groupby(lines, lambda line: line.section):
        rows.append(f"{section}: {titles[section].text}" if section in titles else section)
        for line in group:
            is_wide = len(line.rule) > rule_width
            start = f"  {'' if is_wide else line.rule:{rule_width}}  {line.shape:{shape_width}}  "
            if section == RESULT:
                start = "  "
            margin = " " * len(start) + "    " * line.depth
            rows += _comment(line.note, margin)
            if is_wide:
                rows.append(f"  {line.rule}")
            row = start + line.text()
            if line.tidy and len(f"{row} = {line.tidy.text}") <= WIDTH:
                row += f" = {line.tidy.text}"
            if line.numbers and section != RESULT:
                fits = len(f"{row}  →  {line.numbers}") <= WIDTH
                row += f"  →  {line.numbers}" if fits else f"\n{margin}  →  {line.numbers}"
            rows.append(row)
            for remark in line.remarks:
                rows += _comment(remark, margin)
    return rows


def _comment(text: str, margin: str) -> list[str]:
    return [f"{margin}# {row}" for row in textwrap.wrap(text, max(WIDTH - len(margin) - 2, 40))]


def side_by_side(left: Sequence[str], right: Sequence[str]) -> list[str]:
    """Two columns of text."""
    width = max(map(len, left))
    return [f"{a:{width}}  |  {b}".rstrip() for a, b in zip_longest(left, right, fillvalue="")]


def as_latex(lines: Sequence[Line], titles: Mapping[str, Formula]) -> list[str]:
    """The rows of an align* environment."""
    rows = []
    for section, group in groupby(lines, lambda line: line.section):
        title = rf"\quad {titles[section].latex}" if section in titles else ""
        rows.append(f"& {in_latex(section, 'mathbf')}{title}")
        for line in group:
            rows += words_in_latex(line.note)
            row = line.latex("&=") if line.name else f"& {line.latex()}"
            if line.step:
                row += rf" && {in_latex(line.rule)} \quad {in_latex(line.shape)}"
            rows.append(row)
    return rows


def words_in_latex(text: str) -> list[str]:
    """Rows for a sentence."""
    return [f"& {in_latex(row)}" for row in textwrap.wrap(text, 60)]
