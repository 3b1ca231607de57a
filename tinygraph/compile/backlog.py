"""The NumPy step at batch 1, where writing a large matrix costs more than all the reading of it.

So its rank-1 updates wait in a backlog, and go in 64 at a time. Until then the value is W + left.T @ right,
and x @ value is x @ W + (x @ left.T) @ right, which costs little more than x @ W.

With one update a step, they go in as one product. That keeps tiny ones which Theano, rounding after each, loses, and
it would move an autoencoder's cost in the fourth digit. So with several a step, as for tied weights, they go in one by
one. That still gains, because each core keeps its rows of W throughout.
"""

import operator
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tinygraph.backends.cpu import blas
from tinygraph.compile.arrays import AddProduct, Array, Product, View
from tinygraph.compile.emit import Emitter, Invocation, commit
from tinygraph.compile.schedule import Plan
from tinygraph.graph.variable import SharedVariable

UPDATES_AT_ONCE, MOST_UPDATES_A_STEP = 64, 4
SMALLEST_MATRIX, SHORTEST_SIDE = (
    200_000,
    128,
)  # below either, the extra products cost what the writes did

_lock = (
    threading.RLock()
)  # any thread that reads a value settles its backlog, and so may a signal handler


class Backlog:
    """The updates that `matrix` still lacks: the outer products of the first `count` rows of `left` and `right`."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.count = matrix, 0
        room = UPDATES_AT_ONCE - 1 + MOST_UPDATES_A_STEP  # they go in only at the end of a step
        self.left, self.right = (np.zeros((room, length), matrix.dtype) for length in matrix.shape)
        self.inner = np.empty(room, matrix.dtype)
        self.gemv, self.gemm, ger = (blas(name, matrix.dtype) for name in ("gemv", "gemm", "ger"))
        self.waiting = [(self.left[:count].T, self.right[:count].T) for count in range(room + 1)]
        self.one_by_one = [
            (ger, 1, b, a, 1, 1, matrix.T, 1, 1, 1) for a, b in zip(self.left, self.right)
        ]

    def multiply(self, x: np.ndarray, out: np.ndarray, transposed: bool) -> None:
        """out = x @ value, or x @ value.T. BLAS is column-major, so it is given the transposes."""
        with _lock:
            stored = self.gemv, 1, self.matrix.T, x, 0, out, 0, 1, 0, 1, transposed, 1
            if count := self.count:
                factors = self.waiting[count]
                commit(
                    stored,
                    (self.gemv, 1, factors[transposed], x, 0, self.inner, 0, 1, 0, 1, 1, 1),
                    (self.gemv, 1, factors[not transposed], self.inner, 1, out, 0, 1, 0, 1, 0, 1),
                )
            else:
                commit(stored)

    def adding(
        self, row: int, updates_a_step: int, is_last: bool, alpha: Any, a: Any, b: Any
    ) -> list[tuple]:
        """The calls for value += alpha * outer(a, b)."""
        calls = [(operator.setitem, self.left, row, a), (np.multiply, alpha, b, self.right[row])]
        if is_last and row + 1 >= UPDATES_AT_ONCE:
            return calls + self.settling(row + 1, as_one=updates_a_step == 1)
        return [*calls, (setattr, self, "count", row + 1)]

    def settling(self, count: int, as_one: bool = False) -> list[tuple]:
        left, right = self.waiting[count]
        calls = (
            [(self.gemm, 1, right, left, 1, self.matrix.T, 0, 1, 1)]
            if as_one
            else self.one_by_one[:count]
        )
        # The rows become 0, so that calls which were listed before a signal handler settled them still hold.
        return [*calls, (left.fill, 0), (setattr, self, "count", 0)]

    def settle(self) -> None:
        with _lock:
            if count := self.count:
                commit(*self.settling(count))


def backlog_of(shared: SharedVariable, matrix: np.ndarray) -> Backlog:
    with _lock:
        if shared._backlog is None or shared._backlog.matrix is not matrix:
            shared._backlog = Backlog(matrix)
        return shared._backlog


def is_behind(shared: SharedVariable) -> bool:
    """Whether reading it would add updates sooner than otherwise, which changes how they round."""
    return shared._backlog is not None and shared._backlog.count > 0


def _can_wait(plan: Plan) -> dict[Array, int]:
    """The large targets that are only multiplied with vectors, and only changed by outer products: by how many."""
    needed_whole: set[Array] = set()
    for step in plan.steps:
        if (
            isinstance(step.op, AddProduct)
            and step in plan.writes
            and step.operands[2].shape[1] == 1
        ):
            needed_whole.update(plan.writes.get(x, x) for x in step.inputs[1:])
        elif isinstance(step.op, Product) and 1 in step.shape:
            needed_whole.update(
                x.base for x in step.operands if x not in (x.base.view, x.base.view.T)
            )
        else:
            needed_whole.update(plan.writes.get(x, x) for x in [step, *step.inputs])
    return {
        x: updates
        for x, updates in Counter(plan.writes.values()).items()
        if x not in needed_whole
        and updates <= MOST_UPDATES_A_STEP
        and len(x.shape) == 2
        and x.size >= SMALLEST_MATRIX
        and min(x.shape) >= SHORTEST_SIDE
    }


class BacklogEmitter(Emitter):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.namespace.update(backlog_of=backlog_of, lock=_lock)
        self.updates = _can_wait(plan)
        self.backlogs = {x: self.name("backlog") for x in self.updates}
        self.first_rows = {x: self.name("row") for x in self.updates}
        self.added: Counter[Array] = Counter()
        self.body += [
            f"{name} = backlog_of({self.bind(x.op.variable, 'shared')}, {self.names[x]})"
            for x, name in self.backlogs.items()
        ]

    def emit(self) -> Callable[..., Any]:
        step: Any = super().emit()
        step.delays = {x.op.variable for x in self.backlogs}
        return step

    def invocations(self, array: Array) -> list[Invocation]:
        if (target := self.plan.writes.get(array)) in self.backlogs:
            _, alpha, a, b = array.operands
            row, updates = f"{self.first_rows[target]} + {self.added[target]}", self.updates[target]
            self.added[target] += 1
            arguments = [
                row,
                updates,
                self.added[target] == updates,
                self.ref(alpha),
                self.vector(a),
                self.vector(b),
            ]
            return [[f"*{self.backlogs[target]}.adding({', '.join(map(str, arguments))})"]]
        return super().invocations(array)

    def product(self, out: View, alpha: Any, a: View, b: View, beta: int) -> Invocation:
        for x, matrix in [(a, b), (b, a.T)]:  # a @ b has the elements of b.T @ a.T
            if name := self.backlogs.get(matrix.base):
                return [
                    f"{name}.multiply",
                    self.vector(x),
                    self.vector(out),
                    matrix != matrix.base.view,
                ]
        return super().product(out, alpha, a, b, beta)

    def commit(self, invocations: list[Invocation]) -> None:
        start = len(self.body)
        self.body += [f"{self.first_rows[x]} = {name}.count" for x, name in self.backlogs.items()]
        super().commit(invocations)
        if self.backlogs:
            self.body[start:] = ["with lock:", *(f"    {line}" for line in self.body[start:])]
