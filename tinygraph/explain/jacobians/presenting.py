"""`jacobian` and `hessian`, and the object that shows them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tinygraph.autodiff.grad import listed
from tinygraph.explain.composed.folding import calls_without_rule
from tinygraph.explain.notation.lines import whole_latex, whole_text
from tinygraph.explain.values import (
    Given,
    Values,
    as_run,
    bound,
    evaluate,
    values_of,
    without_test_values,
)
from tinygraph.gradient import Variables
from tinygraph.graph.types import TensorType, is_float
from tinygraph.graph.variable import Variable
from tinygraph.printing.idioms import stacked

if TYPE_CHECKING:
    from tinygraph.explain.jacobians.blocks import Block
    from tinygraph.explain.jacobians.writing import Written


def jacobian(outputs: Variables, wrt: Variables, values: Values | None = None) -> "Derivatives":
    """The derivative of each output for each variable. Each may be one variable, or a list.

    Scalars give a matrix of formulas, and vectors give matrix notation. Where there is none, as
    for a matrix, one entry is shown by its indices. With `values` the numbers are printed too.

    >>> X, w = T.dmatrix("X"), T.dvector("w")
    >>> tinygraph.explain.jacobian(T.exp(T.dot(X, w)), w)
    Sizes: X is (n, m), w is (m,)
    Result
      J = dot(diag(exp(dot(X, w))), X)
    """
    if isinstance(outputs, Variable) and outputs.op is not None and stacked(outputs):
        outputs = list(stacked(outputs))
    return Derivatives(outputs, wrt, values, is_hessian=False)


def hessian(cost: Variable, wrt: Variables, values: Values | None = None) -> "Derivatives":
    """The second derivatives of the scalar `cost`: the `jacobian` of its gradient.

    >>> a, b = T.dscalars("a", "b")
    >>> tinygraph.explain.hessian(a**3 * b, [a, b]).eval({a: 1, b: 2}).tolist()
    [[12.0, 3.0], [3.0, 0.0]]
    """
    if not isinstance(cost, Variable) or getattr(cost.type, "ndim", None) != 0:
        raise TypeError(f"a Hessian is of one symbolic number, not of {cost!r:.60}; take its sum")
    return Derivatives(cost, wrt, values, is_hessian=True)


class Derivatives:
    """A Jacobian or a Hessian. Print it, or leave it as the value of a Jupyter cell."""

    def __init__(
        self, outputs: Variables, wrt: Variables, values: Values | None, is_hessian: bool
    ) -> None:
        self._roots = _checked(outputs, "output") + _checked(wrt, "variable")
        for x in listed(wrt):
            if not is_float(x.dtype):
                raise TypeError(f"{x} is {x.dtype}, and only a float has derivatives")
        self._rows, self._columns = wrt if is_hessian else outputs, wrt
        self._given = bound(self._roots, values)
        self._outputs, self._is_hessian = listed(outputs), is_hessian
        self._without_rule = set() if values is None else self._calls_without_rule(self._given)
        self._written = self._write(self._given, self._without_rule)
        self._numbers = None if values is None else self.eval()

    def _calls_without_rule(self, given: Given) -> set[Variable]:
        with without_test_values():
            return calls_without_rule(self._outputs, lambda x: values_of([x], given)[x])

    def _write(self, given: Given, without_rule: set[Variable]) -> "Written":
        from tinygraph.explain.jacobians.writing import written  # which imports SymPy

        wrt = listed(self._columns)
        with without_test_values():
            return written(self._outputs, wrt, given, without_rule, self._is_hessian)

    def eval(self, values: Values | None = None) -> np.ndarray:
        """The numbers. The axes of the output come first, and then those of the variable.

        A list of outputs or of variables is one axis, which has all their elements in a row.
        """
        given = self._given | bound(self._roots, values)
        rows, columns = listed(self._rows), listed(self._columns)
        blocks, without_rule = self._written.blocks, self._calls_without_rule(given)
        if not without_rule <= self._without_rule:  # the printed formula does not hold here
            blocks = self._write(given, without_rule).blocks
        with without_test_values():
            shapes = {x: value.shape for x, value in values_of(rows + columns, given).items()}
            matrix = np.block(
                [
                    [
                        _matrix(block, shapes[row], shapes[x], given)
                        for block, x in zip(line, columns)
                    ]
                    for line, row in zip(blocks, rows)
                ]
            )
        height = shapes[self._rows] if isinstance(self._rows, Variable) else matrix.shape[:1]
        width = shapes[self._columns] if isinstance(self._columns, Variable) else matrix.shape[1:]
        return matrix.reshape(height + width)

    def __repr__(self) -> str:
        legend, lines, titles, _ = self._written
        text = whole_text(legend, lines, titles)
        if self._numbers is None:
            return text
        digits = {"float_kind": lambda number: f"{number + 0:.6g}"}
        numbers = np.array2string(self._numbers, separator=", ", prefix="  →  ", formatter=digits)  # type: ignore[arg-type]
        return f"{text}\n  →  {numbers}"

    def latex(self, document: bool = False) -> str:
        """An align* environment (from amsmath), or a whole `document`."""
        legend, lines, titles, _ = self._written
        return whole_latex(legend, lines, titles, document)

    def _repr_latex_(self) -> str:
        return self.latex()


def _checked(variables: Variables, what: str) -> list[Variable]:
    found = list(variables) if isinstance(variables, list | tuple) else [variables]
    if not found:
        raise ValueError(f"there is no {what}")
    for x in found:
        if not (isinstance(x, Variable) and isinstance(x.type, TensorType)):
            raise TypeError(f"each {what} must be a symbolic tensor, not {x!r:.60}")
    return found  # type: ignore[return-value]


def _matrix(
    block: "Block", rows: Sequence[int], columns: Sequence[int], given: Given
) -> np.ndarray:
    """A block's numbers, with a row for each element of its output."""
    height, width = math.prod(rows), math.prod(columns)
    graphs = as_run([block.value])
    if block.direction is None:
        return evaluate(graphs, given)[0].reshape(height, width)
    shape = rows if block.is_by_rows else columns
    count = math.prod(shape)
    sweeps = np.empty((count, width if block.is_by_rows else height), block.value.dtype)
    for place in range(count):
        unit = np.zeros(shape, block.direction.dtype)
        unit.flat[place] = 1
        sweeps[place] = evaluate(graphs, given | {block.direction: unit})[0].ravel()
    return sweeps if block.is_by_rows else sweeps.T
