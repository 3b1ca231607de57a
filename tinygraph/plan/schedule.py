"""Compute, then commit: whatever can fail comes before the first write to a shared value.

The last instructions of an update write straight into their target, once everything has read the
old value. Where no such order exists, as in a swap, the new value is computed aside and copied.
"""

import graphlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tinygraph.graph.traverse import toposort
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.scalar import is_cast
from tinygraph.plan.accumulate import accumulate_in_place
from tinygraph.plan.arrays import OBJECT, Array, View, count_reads, ordered
from tinygraph.plan.build import copy_of
from tinygraph.plan.formulas import C_TYPES, formula_of, is_copy
from tinygraph.plan.instructions import (
    AddProduct,
    Advance,
    InPlace,
    Plan,
    can_fail,
    changed_operands,
)


def schedule(
    arguments: list[Array],
    outputs: Sequence[View],
    updates: Mapping[Array, View],
    draws: Sequence[View],
) -> Plan:
    """`updates` has new values for some arguments. `draws` run even if nothing reads them."""
    accumulate_in_place([*outputs, *updates.values(), *draws])
    changed = {target: view for target, view in updates.items() if view != target.view}
    fitting = {x for x, view in changed.items() if view.shape == x.shape and view.dtype != OBJECT}
    replaced = [x for x in changed if x not in fitting]
    overwritten = [x for x in changed if x in fitting and x.size]

    roots = _in_arrays_of_their_own([*outputs, *(changed[x] for x in [*replaced, *overwritten])])
    _protect_what_others_read([*roots, *draws])
    count = len(outputs) + len(replaced)
    results = roots[:count]
    finals = {target: view.base for target, view in zip(overwritten, roots[count:])}

    while True:
        writes = _Writes([*results, *draws], finals)
        if not writes.blocked:
            break
        for target in writes.blocked:
            finals[target] = copy_of(finals[target].view).base
    writes.drop_idle_copies()

    # Checks go before draws, since a failure after a draw has to put the generator back.
    checks = _checks_that_need_no_draw(writes.arrays)
    after = writes.after | {view.base: checks for view in draws}
    compute = [
        array
        for array in ordered([*checks, *writes.arrays])
        if array not in writes.targets and not array.is_given
    ]
    replacements = dict(zip(replaced, results[len(outputs) :]))
    instructions = compute + writes.order
    return Plan(
        arguments, instructions, writes.targets, after, results[: len(outputs)], replacements
    )


def _in_arrays_of_their_own(views: Sequence[View]) -> list[View]:
    taken: set[Array] = set()
    results = []
    for view in views:
        is_shared = view.base.is_given or view.base in taken or not view.is_whole
        if is_shared and view.dtype != OBJECT:
            view = copy_of(view)
        taken.add(view.base)
        results.append(view)
    return results


def _protect_what_others_read(roots: Sequence[View]) -> None:
    """An instruction gets a copy of each operand that it changes, unless that is its alone."""
    arrays = ordered(view.base for view in roots)
    reads = count_reads(roots, arrays)
    for array in arrays:
        operands = list(array.operands)
        for position in changed_operands(array):
            view = operands[position]
            if reads[view.base] > 1 or not view.is_whole or view.base.is_given:
                operands[position] = copy_of(view)
        array.operands = tuple(operands)


def _checks_that_need_no_draw(arrays: Sequence[Array]) -> list[Array]:
    drawn: set[Array] = set()
    for array in arrays:
        if isinstance(array.op, Advance) or not drawn.isdisjoint(array.inputs):
            drawn.add(array)
    return [array for array in arrays if array not in drawn and can_fail(array)]


class _Writes:
    """An attempt to compute each of `finals` in the memory of its target."""

    def __init__(self, roots: Sequence[View], finals: Mapping[Array, Array]) -> None:
        everything = ordered([*(view.base for view in roots), *finals.values()])
        self.arrays = [array for array in everything if not array.is_given]
        self.chains = {target: _chain(final) for target, final in finals.items()}
        self.targets = {x: target for target, chain in self.chains.items() for x in chain}
        self.after: dict[Array, list[Array]] = {chain[0]: [] for chain in self.chains.values()}
        self.order: list[Array] = []
        self.blocked = {x for x, chain in self.chains.items() if not _is_safe(chain)}
        for array in self.arrays:
            for view in array.operands:
                self._note_read(array, view)
        if not self.blocked:
            self._sort()
        self._block_what_the_blocked_read()

    def _note_read(self, reader: Array, view: View) -> None:
        # Whether a product is added at a rate of 0 is looked into before the commit.
        is_factor = isinstance(reader.op, AddProduct) and view is not reader.operands[0]
        if view.base in self.targets and (is_factor or reader not in self.targets):
            self.blocked.add(self.targets[view.base])  # the new value is needed before the commit
        if view.base in self.chains:
            first_write = self.chains[view.base][0]
            if reader is not first_write:
                self.after[first_write].append(reader)
            elif not view.is_whole:
                self.blocked.add(view.base)  # it would read what it has already overwritten

    def _sort(self) -> None:
        needs = {
            write: [x for x in [*write.inputs, *self.after.get(write, [])] if x in self.targets]
            for write in self.targets
        }
        try:
            self.order = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError:
            # In any order, each cycle has a write that comes too late. Moving it aside breaks that.
            writes: Any = needs
            passed = set()
            for write in toposort(writes, writes.get):
                passed.add(write)
                self.blocked.update(self.targets[x] for x in writes[write] if x not in passed)

    def _block_what_the_blocked_read(self) -> None:
        """What is computed aside comes before the commit, and so must the new values that it reads."""
        pending = list(self.blocked)
        while pending:
            chain = self.chains[pending.pop()]
            read = {self.targets[x] for link in chain for x in link.inputs if x in self.targets}
            pending += read - self.blocked
            self.blocked |= read

    def drop_idle_copies(self) -> None:
        """A chain that starts by copying its own target can start on the target itself."""
        dropped = set()
        for target, (first, *rest) in self.chains.items():
            if rest and is_cast(first.op) and first.inputs == [target]:
                rest[0].operands = (*first.operands, *rest[0].operands[1:])
                self.after[rest[0]] = self.after.pop(first)
                del self.targets[first]
                dropped.add(first)
        self.order = [array for array in self.order if array not in dropped]
        self.arrays = [array for array in self.arrays if array not in dropped]


def _chain(final: Array) -> list[Array]:
    """The instructions that share the memory of `final`, in order."""
    chain = [final]
    while isinstance(chain[-1].op, InPlace):
        chain.append(chain[-1].inputs[0])
    return chain[::-1]


def _is_safe(chain: Sequence[Array]) -> bool:
    """Whether each link is one call, in NumPy and in C, that cannot fail or be interrupted."""
    first = chain[0]
    if first.dtype not in C_TYPES and any(getattr(x.op, "mode", "") == "inc" for x in chain):
        return False
    if is_copy(first):
        return True
    if formula_of(first) is None:
        return False
    op = first.op_as(Elemwise)
    return is_cast(op) or isinstance(op.numpy, np.ufunc)
