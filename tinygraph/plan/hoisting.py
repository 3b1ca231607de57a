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
from tinygraph.ops.scalar import add, neg, sub
from tinygraph.plan.arrays import OBJECT, Argument, Array, View, count_reads, ordered
from tinygraph.plan.build import Builder, new_part, with_results
from tinygraph.plan.draws import draw_integers
from tinygraph.plan.instructions import Advance, Assign, Call, Fold, Positions, Product, Put, Take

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
                sample.op_as(Advance).draw.distribution in _DRAWN_IN_ORDER
                and self.varying.isdisjoint(view.base for view in parameters)
                and self.is_affordable(sample.size)
            ):
                shape = (self.count, *sample.shape)
                size = self.builder.known(np.array(shape, "int64"))
                call = Call(
                    sample.op_as(Advance).node,
                    [new_part((), OBJECT), new_part(shape, sample.dtype)],
                )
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
        iterations = self.builder.arange(self.count).shuffled([0, "x"])
        return self._rows(iterations.broadcast(positions.shape))

    # Sums over the iterations

    def find_sums(
        self, updates: Mapping[Array, View], firsts: Mapping[Array, View]
    ) -> dict[Array, Term]:
        """The states that are one sum over the iterations, if they gain by being formed afterwards.

        Such a state starts at 0, and each iteration adds one term. With two terms, or with a term
        taken apart, what cancels within an iteration would cancel only after two long sums.
        """
        sums = {}
        for state, view in updates.items():
            term = self._term_added_to(state, view) if firsts[state].is_number(0) else None
            if term and self._can_sum(term[1].base):
                sums[state] = term
        parts = [array for _, view in sums.values() for array in self._parts(view.base)]
        # A plain running total is quick enough.
        if not any(isinstance(array.op, Product | Put) for array in parts):
            return {}
        self.summed_parts = {array for array in parts if self._has_shortcut(array)}
        for state in sums:
            self.summed_parts.update([state, updates[state].base])
        return sums

    def _is_summed(self, array: Array) -> bool:
        """Whether only its sum over the iterations is wanted, which needs no stack of it."""
        return array in self.summed_parts

    def _term_added_to(self, state: Array, view: View) -> Term | None:
        """If the next value of `state` is the state plus or minus a term, and nothing reads either."""
        following = view.base
        is_private = view == following.view and self.reads[following] == self.reads[state] == 1
        if not (is_private and is_float(state.dtype) and following.op in (add, sub)):
            return None
        left, right = following.operands
        if left == state.view and right.base in self.varying:
            return following.op, right
        if right == state.view and left.base in self.varying and following.op is add:
            return add, left
        return None

    def _has_shortcut(self, array: Array) -> bool:
        """Whether its sum over the iterations follows from its operands."""
        if array in self.sequences or self.reads[array] > 1:
            return False
        if isinstance(array.op, Put):
            return array.op.mode == "inc" and array.operands[0].is_number(0)
        if isinstance(array.op, Assign):
            is_into_zeros = array.op.mode == "inc" and array.operands[0].is_number(0)
            return is_into_zeros and array.inputs[1] in self.varying
        return isinstance(array.op, Product) or array.op is neg

    def _parts(self, term: Array) -> list[Array]:
        """What is summed for `term`, and then the wrappers that only place it or negate it."""
        parts = [term]
        while self._has_shortcut(parts[0]) and not isinstance(parts[0].op, Product | Put):
            parts.insert(0, parts[0].inputs[-1])
        return parts

    def _can_sum(self, term: Array) -> bool:
        array = self._parts(term)[0]
        if not self._has_shortcut(array):
            stacked = [array.view]
        elif isinstance(array.op, Product):
            stacked = list(array.operands)
        else:
            stacked = list(array.operands[1:])  # all but the zeros that a `Put` adds to
        return all(self.is_affordable(view.size) for view in stacked)

    def summed(self, term: Term) -> View:
        """The last value of a state to which each iteration adds this term."""
        builder, (op, view) = self.builder, term
        innermost, *wrappers = self._parts(view.base)
        total = builder.contiguous(self._sum(innermost))
        for array in wrappers:
            *zeros, operand = array.operands
            total = builder.array(array.op, [*zeros, operand.on(total)], array.shape, array.dtype)
        total = view.on(total)
        return total if op is add else builder.elemwise(neg, total)

    def _sum(self, array: Array) -> View:
        builder = self.builder
        if not self._has_shortcut(array):
            total = builder.fold("sum", self.stacked(array.view), (0,), "float64")
            return builder.cast(total, array.dtype).selected([0])
        if isinstance(array.op, Product):
            a, b = array.operands
            return builder.product(self._rows(self.stacked(a.T)).T, self._rows(self.stacked(b)))
        # The loop would add up each iteration's rows first. One long sum needs more digits.
        rows_of_an_iteration = array.operands[1].shape[0]
        dtype = "float64" if rows_of_an_iteration > 1 else array.dtype
        rows, *positions = (self._rows(self.stacked(view)) for view in array.operands[1:])
        operands = [builder.number(0, dtype, array.shape), builder.cast(rows, dtype), *positions]
        return builder.cast(builder.array(array.op, operands, array.shape, dtype), array.dtype)
