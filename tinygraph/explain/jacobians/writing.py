"""The lines of a Jacobian or a Hessian. This is where SymPy comes in."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tinygraph.autodiff.grad import filled
from tinygraph.explain.derivations.sweeping import Options, sizes_of_inputs, worked_out
from tinygraph.explain.jacobians.blocks import Block, Blocks, note_on_direction
from tinygraph.explain.notation.lines import RESULT, WIDTH, Line, plain
from tinygraph.explain.steps.record import Worked
from tinygraph.explain.values import Given, values_of
from tinygraph.gradient import grad
from tinygraph.graph.traverse import toposort
from tinygraph.graph.variable import Variable
from tinygraph.loops.loop import Loop
from tinygraph.ops.markers import ClipGrad
from tinygraph.printing.formulas import Formula, Names, symbol

_MOST_WORK = 30_000  # blocks times operations


class Written(NamedTuple):
    """`blocks` has a row for each output, and a column for each variable."""

    legend: str
    lines: list[Line]
    titles: dict[str, Formula]
    blocks: list[list[Block]]


class _Labels(NamedTuple):
    matrix: Formula
    rows: list[Formula]
    columns: list[Formula]

    def of(self, row: int, column: int, indices: Sequence[Formula] = ()) -> Formula:
        """J, or J[f, x] if there are several of each. An entry is J[i, j] or J[f, x][i, j]."""
        key = [
            names[place] for names, place in [(self.rows, row), (self.columns, column)] if names[1:]
        ]
        label = _indexed(self.matrix, key) if key else self.matrix
        return _indexed(label, indices) if indices else label


def _indexed(tensor: Formula, key: Sequence[Formula]) -> Formula:
    latex = ", ".join(part.latex.string for part in key)
    return plain(f"{tensor.text}[{_listed(key)}]", f"{tensor.latex}[{latex}]")


def _listed(names: Sequence[Formula]) -> str:
    return ", ".join(name.text.string for name in names)


def written(
    outputs: Sequence[Variable],
    wrt: Sequence[Variable],
    given: Given,
    without_rule: Collection[Variable],
    is_hessian: bool,
) -> Written:
    """The Jacobian of the outputs, or the Hessian of the only one."""
    maker = Blocks(outputs, wrt, given, without_rule)
    _check_size(maker, is_hessian)
    columns = rows = [symbol(maker.names[x]) for x in maker.wrt]
    if not is_hessian:
        rows = [symbol(maker.names.get(x) or maker.names.numbered("f")) for x in maker.outputs]
    labels = _Labels(symbol(maker.names.fresh("H" if is_hessian else "J")), rows, columns)
    legend = sizes_of_inputs(maker.working, maker.sizes)
    has_loop = any(isinstance(node.op, Loop) for node in toposort(outputs))
    has_tensor = any(x.ndim for x in (wrt if is_hessian else outputs))
    if has_loop or has_tensor and _clips_gradients(outputs):
        if is_hessian:
            outputs = grad(outputs[0], wrt, disconnected_inputs="ignore")
        values = given if without_rule else None  # with these a sweep finds the same calls
        return _spelled_out(outputs, wrt, values, labels, maker)._replace(legend=legend)

    swept = maker.gradients(maker.outputs[0]) if is_hessian else maker.outputs
    are_scalars = not any(x.ndim for x in [*swept, *wrt])
    is_mirrored = is_hessian and are_scalars
    blocks: list[list[Block]] = []
    for number, output in enumerate(swept):
        mirrored = [row[number] for row in blocks] if is_mirrored else []
        blocks.append(mirrored + maker.row(output, start=len(mirrored)))

    graphs = list(dict.fromkeys(block.shown for row in blocks for block in row))
    maker.results.define(graphs)
    formula_of = dict(zip(graphs, maker.results.formulas(graphs)))
    formulas = [[formula_of[block.shown] for block in row] for row in blocks]
    entries = [_as_table(formulas, labels)]
    if not are_scalars or max(map(len, entries[0].text().splitlines())) > WIDTH - 2:
        entries = _one_by_one(blocks, formulas, labels, is_mirrored)
    lines = maker.definitions + maker.results.lines + entries
    for line in lines:
        line.section = RESULT
    return Written(legend, lines, {}, blocks)


def _check_size(maker: Blocks, is_hessian: bool) -> None:
    count = len(maker.wrt) * len(maker.wrt if is_hessian else maker.outputs)
    operations = sum(node.op is not None for node in toposort(maker.outputs))
    if count > 1 and count * operations > _MOST_WORK:
        raise ValueError(
            f"{count:,} entries of a formula with {operations:,} operations are too many: the "
            f"product of the two may be {_MOST_WORK:,}; differentiate for fewer variables"
        )


def _as_table(formulas: Sequence[Sequence[Formula]], labels: _Labels) -> Line:
    """A matrix of formulas, with its columns lined up."""
    texts = [[formula.text.string for formula in row] for row in formulas]
    widths = [max(map(len, column)) + 2 for column in zip(*texts)]
    rows = []
    for row in texts:
        cells = [f"{text},".ljust(width) for text, width in zip(row[:-1], widths)]
        rows.append(f"[{''.join(cells)}{row[-1]}]")
    margin = " " * len(f"  {labels.matrix.text} = [")
    text = "[" + f",\n{margin}".join(rows) + "]"

    body = r" \\ ".join(" & ".join(f"{{{cell.latex}}}" for cell in row) for row in formulas)
    latex = rf"\left[\begin{{array}}{{{'c' * len(widths)}}} {body} \end{{array}}\right]"
    note = f"rows: {_listed(labels.rows)}; columns: {_listed(labels.columns)}"
    return Line(labels.matrix, plain(text, latex), note=note)


def _one_by_one(
    blocks: Sequence[Sequence[Block]],
    formulas: Sequence[Sequence[Formula]],
    labels: _Labels,
    is_mirrored: bool,
) -> list[Line]:
    lines = []
    for row, (row_of_blocks, row_of_formulas) in enumerate(zip(blocks, formulas)):
        for column, (block, formula) in enumerate(zip(row_of_blocks, row_of_formulas)):
            if column >= row or not is_mirrored:
                lines.append(Line(labels.of(row, column, block.indices), formula, note=block.note))
    if is_mirrored:
        lines[0].note = "the matrix is symmetric, so half of it is listed"
    return lines


def _clips_gradients(roots: Sequence[Variable]) -> bool:
    """A clipped gradient is not linear in the incoming one, so no forward sweep can match it."""
    for node in toposort(roots):
        if isinstance(node.op, ClipGrad):
            return True
        if isinstance(node.op, Loop):
            if _clips_gradients([*node.op.body.following, *node.op.recorded]):
                return True
    return False


def _spelled_out(
    outputs: Sequence[Variable],
    wrt: Sequence[Variable],
    values: Given | None,
    labels: _Labels,
    maker: Blocks,
) -> Written:
    """Without matrix notation, a sweep is shown: forward for a column, or backward for a row."""
    lines: list[Line] = []
    titles: dict[str, Formula] = {}
    blocks: list[list[Block]] = [[] for _ in outputs]
    for row, output in enumerate(outputs):
        for column, x in enumerate(wrt):
            indices = maker.names_of_indices(output.ndim + x.ndim)
            of_output, of_variable = indices[: output.ndim], indices[output.ndim :]
            if _clips_gradients([output]):
                worked, block = _backward(output, x, values, maker.names)
                picked, seeded = of_variable, of_output
            else:
                worked, block = _forward(output, x, values)
                picked, seeded = of_output, of_variable
            blocks[row].append(block)

            result = worked.lines[-1].name
            assert result is not None
            element = _indexed(result, picked) if picked else result
            entry = Line(labels.of(row, column, indices), element, RESULT)
            if block.direction is not None:
                entry.note = note_on_direction(worked.symbols[block.direction], seeded)
            lines += [*worked.lines, entry]
            titles |= worked.titles
    return Written("", lines, titles, blocks)


def _forward(output: Variable, x: Variable, values: Given | None) -> tuple[Worked, Block]:
    worked = worked_out(output, [x], values, Options(True, True, ()), order=1)
    (tangent,), (direction,) = worked.gradients, worked.directions
    return worked, Block(tangent, tangent, direction if x.ndim else None)


def _backward(
    output: Variable, x: Variable, values: Given | None, names: Names
) -> tuple[Worked, Block]:
    """A row is the gradient of one element, which `pick` chooses."""
    cost, pick = output, None
    if output.ndim:
        pick = filled(1, output).type(names.fresh("pick"))
        cost = (pick * output).sum()
        if values is not None:
            values = values | {pick: np.ones_like(values_of([output], values)[output])}
    worked = worked_out(cost, [x], values, Options(True, False, ()), order=1)
    (gradient,) = worked.gradients
    return worked, Block(gradient, gradient, pick, is_by_rows=True)
