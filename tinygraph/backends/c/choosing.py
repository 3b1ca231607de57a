"""Which instructions of a plan run in C, in which groups, and by which kernels."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tinygraph.backends.c import convolutions, draws, kernels, products
from tinygraph.backends.c.generators import duplicate
from tinygraph.backends.c.kernel_call import Action, InPython, KernelCall
from tinygraph.backends.c.products import COMBINE, UPDATE, Term
from tinygraph.backends.host import cpu
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.linalg import BatchedDot
from tinygraph.ops.reduce import Cumulative
from tinygraph.plan.arrays import Array, View
from tinygraph.plan.formulas import C_TYPES, formula_of, is_copy
from tinygraph.plan.fuse import Group, Task, gather, is_outer_product, map_key, shares_elements
from tinygraph.plan.instructions import (
    AddNumber,
    AddProduct,
    AddTwoProducts,
    Assign,
    Blank,
    Call,
    Compute,
    Control,
    Duplicate,
    Fold,
    MrgDraw,
    Part,
    Plan,
    Positions,
    Product,
    Put,
    Repeat,
    Take,
    can_fail,
    run,
)

# NumPy has vector code for sin and its kin, where the C library takes one number at a time.
FEW_ELEMENTS = 2048
FEW_VECTORS = 3  # within a loop, where a contraction packs its matrix only once, a pass has fewer

_PRODUCTS = Product, AddProduct, AddTwoProducts
_KERNELS: dict[type, Callable[[Array, int], KernelCall]] = {
    AddNumber: kernels.add_number,
    Fold: kernels.fold,
    Positions: kernels.positions,
    Take: kernels.take,
    Put: kernels.put,
    MrgDraw: kernels.mrg_draw,
}


def _has_c_form(array: Array) -> bool:
    op, dtypes = array.op, {array.dtype, *(view.dtype for view in array.operands)}
    if isinstance(op, Control | Part | Blank | Take) or is_copy(array):
        return True
    if isinstance(op, Put | Assign):
        return op.mode == "set" or array.dtype in C_TYPES
    if isinstance(op, Elemwise):
        return formula_of(array) is not None
    if isinstance(op, Compute) and not isinstance(op.op, Cumulative):
        return array.dtype in ("float32", "float64")
    return isinstance(op, (*_PRODUCTS, Compute, *_KERNELS)) and dtypes <= C_TYPES.keys()


def _is_better_as_a_map(array: Array) -> bool:
    """An outer product is, unless it is added straight to a matrix: a pass can then skip rows."""
    if not is_outer_product(array):
        return False
    start = array.inputs[0]
    return isinstance(array.op, Product) or (formula_of(start) is not None and not is_copy(start))


def _in_python(array: Array) -> InPython:
    op = array.op

    def perform(*values: Any) -> Sequence[Any]:
        assert isinstance(op, Call)
        results = op.node.op.perform(cpu, *values)
        return results if len(op.results) > 1 else [results]

    def fill(out: Any, *values: Any) -> Sequence[Any]:
        run(array, cpu, out, *values)
        return []

    if isinstance(op, Duplicate):
        return InPython(lambda value: [duplicate(value)], array.operands, [array])
    if isinstance(op, Call):
        return InPython(perform, array.operands, op.results)
    return InPython(fill, [array.view, *array.operands], [])


class Choices:
    """For one plan and all the plans within it."""

    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan, self.threads = plan, threads
        self.on_host: set[Array] = set()  # the instructions that may return to Python
        self.draws: set[Array] = set()  # those of them that do so only in unusual cases
        self.terms: dict[Array, Term] = {}  # the products that are part of a pass
        self.fixed: set[Array] = set()  # the arguments of a body that no iteration changes
        self.passes: Counter[View] = Counter()
        for array, times in plan.walk():
            is_slow = kernels.calls_c_library(array) and array.size > FEW_ELEMENTS
            if not _has_c_form(array) or (is_slow and times == 1 and array not in plan.writes):
                self.on_host.add(array)
                if draws.has_c_form(array, times):
                    self.draws.add(array)
            elif isinstance(array.op, Repeat):
                changing = array.op.sequence_count + array.op.state_count
                self.fixed.update(array.op.plans[0].arguments[changing:])
            elif isinstance(array.op, _PRODUCTS) and not _is_better_as_a_map(array):
                most = FEW_VECTORS if self._keeps_panels(array) else products.MOST_VECTORS
                if term := products.as_term(array, most):
                    self.terms[array] = term
        # The shared matrices whose rows a pass may skip.
        self.combined = {term.matrix for term in self.terms.values() if term.kind == COMBINE}

    def keeps_flags_true(self, write: Array) -> bool:
        """Whether the kernel for this write to a shared matrix does so, as finite.py needs."""
        matrix = self.plan.writes[write].view
        if write in self.terms:
            return (
                self.terms[write].kind == UPDATE and self.terms[write].matrix.shape == matrix.shape
            )
        is_map = isinstance(write.op, Elemwise) or _is_better_as_a_map(write)
        return is_map and write.shape == matrix.shape and matrix in self.combined

    def _keeps_panels(self, product: Array) -> bool:
        return product.inputs[-1] in self.fixed

    def computing_and_committing(self) -> tuple[list[Task], list[Task]]:
        """Only what may fail or return to Python has to precede the writes.

        So a write can share a pass with the last read of the old value.
        """
        early, late = self.plan.split(
            lambda array: array in self.on_host or isinstance(array.op, Control) or can_fail(array)
        )
        return self.arrange(self.plan, early), self.arrange(self.plan, late)

    def arrange(self, plan: Plan, arrays: Sequence[Array] | None = None) -> list[Task]:
        def key(array: Array) -> Hashable:
            if array in self.terms:
                return "pass", self._matrix(array, plan.writes)
            if array in self.on_host or not array.size:
                return None
            if _is_better_as_a_map(array):
                return array.shape
            moves_float16 = is_copy(array) or isinstance(array.op, Assign)
            return array if moves_float16 and map_key(array) is None else map_key(array)

        return gather(plan.instructions if arrays is None else arrays, plan, key, self._may_follow)

    def _matrix(self, array: Array, writes: dict[Array, Array]) -> View:
        """The matrix of a pass, as a view of the argument whose memory it lies in."""
        view = self.terms[array].matrix
        return view._replace(base=writes.get(view.base, view.base))

    def _may_follow(self, array: Array, earlier: Array, plan: Plan) -> bool:
        if array not in self.terms:
            return shares_elements(array, earlier, plan)
        # The terms see each row in turn. So one may change rows that another has read, but may
        # not use that one's result.
        products_before = self.terms[earlier].products
        vectors = [x.base for term in products_before for x in (term.u, term.v, term.alpha) if x]
        return (
            self.terms[array].kind == UPDATE
            and earlier not in array.inputs[1:]
            and plan.writes.get(array) not in vectors
        )

    def actions(self, task: Task) -> Sequence[Action]:
        if isinstance(task, Group) and task.arrays[0] in self.terms:
            # Every other pass runs backwards, and so starts on rows that are still in the cache.
            matrix = self._matrix(task.arrays[0], self.plan.writes)
            self.passes[matrix] += 1
            terms = [self.terms[array] for array in task.arrays]
            return products.matrix_pass(terms, self.passes[matrix] % 2 == 0, self.threads)
        if isinstance(task, Group):
            writes = [array for array in task.results if array in self.plan.writes]
            return [kernels.fused_map(task, self.threads, [*filter(self.keeps_flags_true, writes)])]
        if task in self.on_host:
            return draws.draw(task) if task in self.draws else [_in_python(task)]
        match task.op:
            case _ if not task.size or isinstance(task.op, Part | Blank):
                return []
            case Product() | AddProduct():
                return products.product(task, self._keeps_panels(task), self.threads)
            case Compute(Cumulative()):
                return [kernels.running_total(task, self.threads)]
            case Compute(BatchedDot()):
                return products.batched_product(task, self.threads)
            case Compute():
                return convolutions.convolution(task, self.threads)
        return [_KERNELS[type(task.op)](task, self.threads)]
