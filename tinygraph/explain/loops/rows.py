"""What a tidy gradient of a whole stack sends to one iteration: (h - Y)[t] is h[t] - Y[t]."""

from tinygraph.explain.loops.timing import Time, at
from tinygraph.explain.steps.results import Results
from tinygraph.graph.traverse import toposort
from tinygraph.graph.types import TensorType
from tinygraph.graph.variable import Variable
from tinygraph.ops import scalar
from tinygraph.ops.broadcast import Fill
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.index import Index, Scatter
from tinygraph.ops.linalg import dot
from tinygraph.ops.shape import Rebroadcast
from tinygraph.printing.formulas import Formula, symbol
from tinygraph.printing.idioms import is_filled
from tinygraph.rewrite.patterns import is_number


def row_of(root: Variable, results: Results, time: Time) -> Formula:
    """The formula for row t of a tidy graph."""
    if _is_last_row_alone(root):
        return time.only_at_the_end(results.write(root.inputs[1]))
    symbols = results.tidier.symbols
    t = TensorType("int64", ())()
    symbols[t] = symbol(time.t)

    rows: dict[Variable, Variable] = {}
    for x in toposort([root], _read_by_rows):
        operands = _read_by_rows(x)
        if operands and x.op == dot:
            rows[x] = dot(rows[x.inputs[0]], x.inputs[1])
        elif operands:
            rows[x] = x.op(*[rows[y] if y in operands else y for y in x.inputs])
        elif x in symbols:
            rows[x] = TensorType(x.dtype, x.broadcastable[1:])()
            symbols[rows[x]] = results.rows.get(symbols[x]) or at(symbols[x], time.t)
        else:
            rows[x] = Index(("int",))(x, t)
    return results.write(rows[root])


def _read_by_rows(x: Variable) -> list[Variable]:
    """The operands that are read row by row, if x is computed so."""
    if isinstance(x.op, Elemwise | Fill):
        full = [y for y in x.inputs if y.ndim == x.ndim]
        return [] if any(y.broadcastable[0] for y in full) else full
    return [x.inputs[0]] if x.op == dot and x.inputs[0].ndim == 2 else []


def _is_last_row_alone(graph: Variable) -> bool:
    """Whether it is zeros with something in row -1, as when the cost reads only h[-1]."""
    if graph.op != Scatter(("int",), "inc"):
        return False
    zeros = graph.inputs[0]
    while isinstance(zeros.op, Rebroadcast) or scalar.is_cast(zeros.op):
        zeros = zeros.inputs[0]
    return is_filled(zeros, 0) and is_number(graph.inputs[2], -1)
