"""The NumPy step at batch 1, where writing a large matrix costs more than all the reading of it.

So its rank-1 updates wait in a backlog, and go in sixteen at a time, as one product. Until then the value is
W + left.T @ right, and x @ value is x @ W + (x @ left.T) @ right, which costs little more than x @ W.

A sum of sixteen keeps tiny updates that Theano, rounding after each, loses. That moves an autoencoder's cost in the
fourth digit over a long pretraining, so tied weights, which get several products a step, never wait.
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

UPDATES_AT_ONCE = 16
SMALLEST_MATRIX, SHORTEST_SIDE = 200_000, 128  # below either, the extra products cost what the writes did

_lock = threading.RLock()  # any thread that reads a value settles its backlog, and so may a signal handler


class Backlog:
    """The updates that `matrix` still lacks: the outer products of the first `count` rows of `left` and `right`."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.count = matrix, 0
        self.left, self.right = (np.empty((UPDATES_AT_ONCE, length), matrix.dtype) for length in matrix.shape)
        self.inner = np.empty(UPDATES_AT_ONCE, matrix.dtype)
        self.gemv, self.gemm = blas("gemv", matrix.dtype), blas("gemm", matrix.dtype)

    def multiply(self, x: np.ndarray, out: np.ndarray, transposed: bool) -> None:
        """out = x @ value, or x @ value.T. BLAS is column-major, so it is given the transposes."""
        with _lock:
            calls: list[tuple] = [(self.gemv, 1, self.matrix.T, x, 0, out, 0, 1, 0, 1, transposed, 1)]
            if count := self.count:
                first, second = (self.right, self.left) if transposed else (self.left, self.right)
                calls += [(self.gemv, 1, first[:count].T, x, 0, self.inner, 0, 1, 0, 1, 1, 1),
                          (self.gemv, 1, second[:count].T, self.inner, 1, out, 0, 1, 0, 1, 0, 1)]
            commit(*calls)

    def adding(self, alpha: Any, a: np.ndarray, b: np.ndarray) -> list[tuple]:
        """The calls for value += alpha * outer(a, b)."""
        row = self.count
        calls = [(operator.setitem, self.left, row, a), (np.multiply, alpha, b, self.right[row])]
        return calls + (self.settling(row + 1) if row + 1 == UPDATES_AT_ONCE else [(setattr, self, "count", row + 1)])

    def settling(self, count: int) -> list[tuple]:
        # The rows become 0, so that calls which were listed before a signal handler settled them still hold.
        left, right = self.left[:count], self.right[:count]
        return [(self.gemm, 1, right.T, left.T, 1, self.matrix.T, 0, 1, 1), (left.fill, 0), (setattr, self, "count", 0)]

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


def _can_wait(plan: Plan) -> list[Array]:
    """The large targets that are only multiplied with vectors, and only changed by one outer product."""
    needed_whole: set[Array] = set()
    for step in plan.steps:
        if isinstance(step.op, AddProduct) and step in plan.writes and step.operands[2].shape[1] == 1:
            needed_whole.update(plan.writes.get(x, x) for x in step.inputs[1:])
        elif isinstance(step.op, Product) and 1 in step.shape:
            needed_whole.update(x.base for x in step.operands if x not in (x.base.view, x.base.view.T))
        else:
            needed_whole.update(plan.writes.get(x, x) for x in [step, *step.inputs])
    return [x for x, writes in Counter(plan.writes.values()).items() if writes == 1 and x not in needed_whole
            and len(x.shape) == 2 and x.size >= SMALLEST_MATRIX and min(x.shape) >= SHORTEST_SIDE]


class BacklogEmitter(Emitter):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.namespace.update(backlog_of=backlog_of, lock=_lock)
        self.backlogs = {x: self.name("backlog") for x in _can_wait(plan)}
        self.body += [f"{name} = backlog_of({self.bind(x.op.variable, 'shared')}, {self.names[x]})"
                      for x, name in self.backlogs.items()]

    def emit(self) -> Callable[..., Any]:
        step: Any = super().emit()
        step.delays = {x.op.variable for x in self.backlogs}
        return step

    def invocations(self, array: Array) -> list[Invocation]:
        if (target := self.plan.writes.get(array)) in self.backlogs:
            _, alpha, a, b = array.operands
            factors = ", ".join([self.ref(alpha), self.vector(a), self.vector(b)])
            return [[f"*{self.backlogs[target]}.adding({factors})"]]
        return super().invocations(array)

    def product(self, out: View, alpha: Any, a: View, b: View, beta: int) -> Invocation:
        for x, matrix in [(a, b), (b, a.T)]:  # a @ b has the elements of b.T @ a.T
            if name := self.backlogs.get(matrix.base):
                return [f"{name}.multiply", self.vector(x), self.vector(out), matrix != matrix.base.view]
        return super().product(out, alpha, a, b, beta)

    def commit(self, invocations: list[Invocation]) -> None:
        start = len(self.body)
        super().commit(invocations)
        if self.backlogs:
            self.body[start:] = ["with lock:", *(f"    {line}" for line in self.body[start:])]
