"""Moving work out of a loop, where one large instruction replaces many small ones.

    h[t] = tanh(x[t] @ W + h[t - 1] @ U)        x @ W is one product, before the loop
    p[t] = softmax(h[t] @ V)                    no later iteration reads it, so it comes after
    dU += h[t - 1].T @ da[t]                    the sum is one product of two stacks, after

A *stack* holds an array's value in every iteration, along a new first axis. What depends on no
row and no state needs no moving: it never becomes part of the body.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from tinygraph.graph.types import is_float
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.scalar import add, mul, neg, sub
from tinygraph.plan.arrays import OBJECT, Argument, Array, View, count_reads, ordered
from tinygraph.plan.build import Builder, new_part, with_results
from tinygraph.plan.draws import draw_integers
from tinygraph.plan.instructions import Assign, Call, Fold, Positions, Product, Put, Take

# A stack costs memory that the loop would do without. It may have this many elements, or this many
# times as many as the largest sequence or result of the loop.
SMALL_STACK, LARGEST_GROWTH = 2**18, 8

# Drawing n rows of these at once gives the same numbers as drawing a row n times.
_DRAWN_IN_ORDER = ("uniform", "normal", "binomial", "poisson")

Term = tuple[Elemwise, View]  # `add` or `sub`, and what an iteration adds or takes away


class Hoisting:
    """Sorts the arrays of one loop's body into those before, inside and after the loop."""

    def __init__(
        self,
        builder: Builder,
        count: int,
        start: int,
        sequences: Mapping[Array, View],
        states: Sequence[Array],
        roots: Sequence[View],
    ) -> None:
        """`start` is a serial number from before the body was lowered to `roots`."""
        self.builder, self.count, self.largest = builder, count, 0
        self.sequences = dict(sequences)
        self.varying = {*sequences, *states}  # the arrays that differ between iterations
        self.arrays = ordered([view.base for view in roots], lambda array: array.serial > start)
        for array in self.arrays:
            if not self.varying.isdisjoint(array.inputs):
                self.varying.add(array)
        self.arrays = [array for array in self.arrays if array in self.varying]
        self.reads = count_reads(roots, self.arrays)
        self.before: set[Array] = set()  # those that can be stacked before the loop
        self.inside: set[Array] = set()  # those that the loop has to compute
        self.summed_parts: set[Array] = set()
        self.stacks: dict[Array, View] = {}
        self.recorded: dict[Array, Array] = {}  # those that the loop has to stack, and their stacks

    def allow(self, held: int) -> None:
        """Permit stacks, for a loop whose largest sequence or result has `held` elements."""
        self.largest = max(SMALL_STACK, LARGEST_GROWTH * held)

    def is_affordable(self, size: int) -> bool:
        return size * self.count <= self.largest

    # Before the loop

    def draw_at_once(
        self, samples: Sequence[View], firsts: Mapping[Array, View]
    ) -> dict[Array, View]:
        """Make a sequence of each draw with fixed parameters. Returns those generators' ends."""
        last = {}
        for sample in (view.base for view in samples):
            generator, _, *parameters = sample.operands
            if (
                sample.op.draw.distribution in _DRAWN_IN_ORDER
                and self.varying.isdisjoint(view.base for view in parameters)
                and self.is_affordable(sample.size)
            ):
                shape = (self.count, *sample.shape)
                size = self.builder.known(np.array(shape, "int64"))
                call = Call(sample.op.node, [new_part((), OBJECT), new_part(shape, sample.dtype)])
                operands = [firsts[generator.base], size, *parameters]
                last[generator.base], self.sequences[sample] = with_results(call, operands)
        return last

    def draw_streams_at_once(
        self, stream_draws: Mapping[Array, Array], firsts: Mapping[Array, View]
    ) -> dict[Array, View]:
        """The same for MRG streams, each given with the integers that an iteration draws."""
        last = {}
        for streams, integers in stream_draws.items():
            if self.is_affordable(integers.size):
                moved, rows = draw_integers(
                    self.builder, firsts[streams], self.count, integers.size
                )
                last[streams] = moved
                self.sequences[integers] = rows.reshaped((self.count, *integers.shape))
        return last

    def keep_inside(self, roots: Sequence[View]) -> None:
        """Sort the arrays, given what later iterations read."""
        self.before = set(self.sequences)
        for array in self.arrays:
            inputs = self.varying.intersection(array.inputs)
            if self.before.issuperset(inputs) and self._can_stack(array):
                self.before.add(array)
        # What cannot be done for all iterations at once stays inside, with all that it needs.
        staying = [view.base for view in roots]
        staying += [x for x in self.arrays if not self._can_stack(x) and not self._is_summed(x)]
        self.inside = set(ordered(staying, lambda x: x in self.varying and x not in self.before))

    def as_sequences(self, roots: Sequence[View]) -> dict[Array, View]:
        """Turn what the body reads of the work done before it into rows of those stacks."""
        body = ordered([view.base for view in roots], self.inside.__contains__)
        read = [*roots, *(view for array in body for view in array.operands)]
        stacks = {view.base: self._stack(view.base) for view in read if view.base in self.before}
        for array in stacks:
            array.op, array.operands = Argument(), ()
        return stacks

    # Stacks

    def stacked(self, view: View) -> View:
        """What `view` sees in every iteration."""
        shape = (self.count, *view.shape)
        if view.base not in self.varying:
            return view.broadcast(shape)
        stack = self._stack(view.base)
        return View(
            stack.base, shape, (stack.strides[0], *view.strides), stack.offset + view.offset
        )

    def _stack(self, wanted: Array) -> View:
        """Its rows are contiguous, so that any view of the array is also a view of the stack."""

        def is_computed_outside(array: Array) -> bool:
            is_missing = array in self.varying and array not in self.stacks
            return is_missing and array not in self.inside and array not in self.sequences

        if wanted in self.stacks:
            return self.stacks[wanted]
        for array in ordered([wanted], is_computed_outside) or [wanted]:
            if array in self.sequences:
                stack = self.sequences[array]
            elif array in self.inside:
                self.recorded[array] = new_part((self.count, *array.shape), array.dtype)
                stack = self.recorded[array].view
            else:
                stack = self._for_all_iterations(array)
            if not stack.selected([0]).is_contiguous:
                stack = self.builder.contiguous(stack)
            self.stacks[array] = stack
        return self.stacks[wanted]

    def _can_stack(self, array: Array) -> bool:
        if array in self.sequences:
            return True
        if isinstance(array.op, Product):
            is_possible = not self.varying.issuperset(array.inputs)
        else:
            is_possible = isinstance(array.op, Elemwise | Fold | Positions | Take | Put | Assign)
        needed = self.varying.intersection(array.inputs).difference(self.sequences)
        return is_possible and all(self.is_affordable(x.size) for x in [array, *needed])

    def _for_all_iterations(self, array: Array) -> View:
        """`array` for every iteration at once, with the iterations along a new first axis."""
        builder, op, shape = self.builder, array.op, (self.count, *array.shape)
        operands = [self.stacked(view) for view in array.operands]
        match op:
            case Product() if array.inputs[0] in self.varying:
                return builder.product(self._rows(operands[0]), array.operands[1]).reshaped(shape)
            case Product():  # a @ b[t] is the transpose of b[t].T @ a.T
                rows = self._rows(operands[1].shuffled([0, 2, 1]))
                transposed = builder.product(rows, array.operands[0].T)
                return transposed.reshaped((self.count, *array.shape[::-1])).shuffled([0, 2, 1])
            case Take():
                x, *positions = operands
                picks = [self._iteration_of_each(positions[0]), *map(self._rows, positions)]
                rows_shape = (self.count * array.shape[0], *array.shape[1:])
                return builder.array(op, [x, *picks], rows_shape, array.dtype).reshaped(shape)
            case Put():
                x, rows, *positions = operands
                part_shape, strides, offset = op.region
                stride = array.size if self.count > 1 else 0
                op = Put(op.mode, ((self.count, *part_shape), (stride, *strides), offset))
                picks = [self._iteration_of_each(positions[0]), *map(self._rows, positions)]
                operands = [x, self._rows(rows), *picks]
            case Fold():
                op = Fold(op.kind, tuple(axis + 1 for axis in op.axes))
            case Assign():
                op = dataclasses.replace(op, box=(range(self.count), *op.box))
        return builder.array(op, operands, shape, array.dtype)

    def _rows(self, stack: View) -> View:
        """The first two axes as one."""
        return self.builder.reshape(stack, (math.prod(stack.shape[:2]), *stack.shape[2:]))

    def _iteration_of_each(self, positions: View) -> View:
        return self.builder.known(np.arange(self.count, dtype="int64").repeat(positions.shape[1]))

    # Sums over the iterations

    def find_sums(self, updates: Mapping[Array, View]) -> dict[Array, list[Term]]:
        """The states to which each iteration only adds, if they gain by being summed afterwards."""
        sums = {}
        for state, view in updates.items():
            terms = self._terms_added_to(state, view)
            if terms and all(self._can_sum(term.base) for _, term in terms):
                sums[state] = terms
        parts = [x for terms in sums.values() for _, term in terms for x in self._parts(term.base)]
        # A plain running total is quick enough, and rounds as the user wrote it.
        if not any(isinstance(array.op, Product | Put) for array in parts):
            sums, parts = {}, []
        self.summed_parts = {array for array in parts if self._has_shortcut(array)}
        for state in sums:
            self.summed_parts.update(self._chain(state, updates[state]))
        return sums

    def _is_summed(self, array: Array) -> bool:
        """Whether only its sum over the iterations is wanted, which needs no stack of it."""
        return array in self.summed_parts

    def _chain(self, state: Array, view: View) -> list[Array]:
        """The additions that lead from a state to its next value, and then the state; or []."""
        paths = [[view.base]] if view == view.base.view else []
        while paths:
            path = paths.pop()
            array = path[-1]
            if self.reads[array] > 1 or array not in self.varying or array.shape != state.shape:
                continue
            if array is state:
                return path
            if array.op in (add, sub):
                added = array.operands if array.op is add else array.operands[:1]
                paths += [[*path, x.base] for x in added if x == x.base.view]
        return []

    def _terms_added_to(self, state: Array, view: View) -> list[Term]:
        chain = self._chain(state, view) if is_float(state.dtype) else []
        terms = []
        for array, running_total in zip(chain, chain[1:]):
            left, right = array.operands
            terms.append((array.op, right if left.base is running_total else left))
        return terms

    def _has_shortcut(self, array: Array) -> bool:
        """Whether its sum over the iterations follows from its operands."""
        if array not in self.varying or array in self.sequences or self.reads[array] > 1:
            return False
        if isinstance(array.op, Put | Assign):
            return array.op.mode == "inc" and array.operands[0].is_number(0)
        if array.op is mul:
            return not self.varying.issuperset(array.inputs)
        return isinstance(array.op, Product) or array.op in (add, sub, neg)

    def _summed_operands(self, array: Array) -> list[Array]:
        if isinstance(array.op, Product | Put) or not self._has_shortcut(array):
            return []
        return [x for x in array.inputs if x in self.varying]

    def _parts(self, term: Array) -> list[Array]:
        """The arrays whose sums make up the sum of `term`, each after those that it needs."""
        parts = [term]
        for array in parts:
            parts += self._summed_operands(array)
        return parts[::-1]

    def _can_sum(self, term: Array) -> bool:
        for array in self.varying.intersection(self._parts(term)):
            if not self._has_shortcut(array):
                stacked = [array.view]
            elif isinstance(array.op, Product):
                stacked = list(array.operands)
            elif isinstance(array.op, Put):
                stacked = list(array.operands[1:])  # all but the zeros that it adds to
            else:
                stacked = []
            if not all(self.is_affordable(view.size) for view in stacked):
                return False
        return True

    def summed(self, first: View, terms: Sequence[Term]) -> View:
        """The last value of a state that starts as `first`."""
        total = first
        for op, term in terms:
            sums: dict[Array, View] = {}
            for array in filter(self.varying.__contains__, self._parts(term.base)):
                sums[array] = self.builder.contiguous(self._sum(array, sums))
            part = self._sum_seen_by(term, sums)
            is_first = op is add and total.is_number(0)
            total = part if is_first else self.builder.elemwise(op, total, part)
        return total

    def _sum_seen_by(self, view: View, sums: Mapping[Array, View]) -> View:
        if view.base in sums:
            return view.on(sums[view.base])
        return self.builder.elemwise(mul, view, self.builder.number(self.count, view.dtype))

    def _sum(self, array: Array, sums: Mapping[Array, View]) -> View:
        builder, op = self.builder, array.op
        if not self._has_shortcut(array):
            total = builder.fold("sum", self.stacked(array.view), (0,), "float64")
            return builder.cast(total, array.dtype).selected([0])
        if isinstance(op, Product):
            a, b = array.operands
            return builder.product(self._rows(self.stacked(a.T)).T, self._rows(self.stacked(b)))
        first, *others = array.operands
        if isinstance(op, Put):
            operands = [first, *(self._rows(self.stacked(view)) for view in others)]
        elif isinstance(op, Assign):
            operands = [first, self._sum_seen_by(others[0], sums)]
        elif op is mul:  # by a factor that never changes
            operands = [x.on(sums[x.base]) if x.base in sums else x for x in array.operands]
        else:
            operands = [self._sum_seen_by(view, sums) for view in array.operands]
        return builder.array(op, operands, array.shape, array.dtype)
