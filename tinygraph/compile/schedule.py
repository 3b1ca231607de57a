"""Compute, then commit: order a step so that whatever can fail comes before the first write to shared storage.

The last instruction of an update writes straight into its target, once everything has read the old value. Where no
such order exists, as in a swap, the new value is computed aside and copied.
"""

import graphlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tinygraph.compile.arrays import (
    Advance,
    Argument,
    Array,
    Call,
    InPlace,
    Known,
    Positions,
    View,
    count_reads,
    ordered,
)
from tinygraph.compile.build import copy_of
from tinygraph.graph.types import is_float
from tinygraph.ops.elemwise import Elemwise
from tinygraph.ops.scalar import is_cast, power


@dataclass
class Plan:
    arguments: list[Array]
    steps: list[Array]  # in an order that works, with the writes last
    writes: dict[Array, Array]  # the steps that fill an argument's storage, and that argument
    after: dict[Array, list[Array]]  # the steps that must precede a step, beyond its operands
    outputs: list[View]  # each is the whole of an array of its own
    replacements: dict[
        Array, View
    ]  # likewise: new values that have another shape than their target

    def split(self, is_early: Callable[[Array], bool]) -> tuple[list[Array], list[Array]]:
        """The steps that `is_early` picks, with all that they need, and the others."""
        early = set(ordered(step for step in self.steps if is_early(step)))
        return [step for step in self.steps if step in early], [
            step for step in self.steps if step not in early
        ]


def can_fail(array: Array) -> bool:
    if isinstance(array.op, Advance):  # known parameters were tried when the plan was made
        return not all(view.is_known for view in array.operands[1:])
    return isinstance(array.op, Call | Positions) or (
        array.op is power and not is_float(array.dtype)
    )


def is_given(array: Array) -> bool:
    return isinstance(array.op, Argument | Known)


def schedule(
    arguments: list[Array],
    outputs: Sequence[View],
    updates: Mapping[Array, View],
    draws: Sequence[View],
) -> Plan:
    updates = {target: view for target, view in updates.items() if view != target.view}
    replaced = [
        target
        for target, view in updates.items()
        if view.shape != target.shape or view.dtype == "object"
    ]
    taken: set[Array] = set()

    def of_its_own(view: View) -> View:
        if view.dtype != "object" and (
            is_given(view.base) or view.base in taken or not view.is_whole
        ):
            view = copy_of(view)
        taken.add(view.base)
        return view

    results = [of_its_own(view) for view in [*outputs, *map(updates.pop, replaced)]]
    finals = {target: of_its_own(view).base for target, view in updates.items()}
    roots = [*results, *draws]
    reads = count_reads([*roots, *(final.view for final in finals.values())])
    for array in ordered(reads):
        if isinstance(array.op, InPlace):
            start = array.operands[0]
            if (
                reads[start.base] > 1
                or not start.is_whole
                or is_given(start.base)
                or _allocates(start.base)
            ):
                array.operands = copy_of(start), *array.operands[1:]
    while True:
        chains = {target: _chain(final) for target, final in finals.items()}
        writes = {step: target for target, chain in chains.items() for step in chain}
        arrays = [
            x
            for x in ordered([*(view.base for view in roots), *finals.values()])
            if not is_given(x)
        ]
        blocked, commit, after = _order_writes(arrays, writes, chains)
        if not blocked:
            break
        finals |= {target: copy_of(finals[target].view).base for target in blocked}
    for target, (first, *rest) in chains.items():
        if (
            rest and is_cast(first.op) and first.inputs == [target]
        ):  # no need to copy a target onto itself
            rest[0].operands, after[rest[0]] = (
                (*first.operands, *rest[0].operands[1:]),
                after.pop(first),
            )
            commit.remove(first)
            arrays.remove(first)
            del writes[first]
    # Checks go first, since a failure after a draw has to put the generator back.
    checks = [x for x in arrays if can_fail(x) and not isinstance(x.op, Advance)]
    drawn: set[Array] = set()
    for array in arrays:
        drawn.update(
            [array] if isinstance(array.op, Advance) or drawn.intersection(array.inputs) else []
        )
    checks = [x for x in checks if x not in drawn]
    after |= {view.base: checks for view in draws}
    compute = [x for x in ordered([*checks, *arrays]) if x not in writes and not is_given(x)]
    return Plan(
        arguments,
        compute + commit,
        writes,
        after,
        results[: len(outputs)],
        dict(zip(replaced, results[len(outputs) :])),
    )


def _allocates(array: Array) -> bool:
    return isinstance(array.op, Call | Advance)


def _chain(final: Array) -> list[Array]:
    """The instructions that share the storage of `final`, in order."""
    chain = [final]
    while isinstance(chain[-1].op, InPlace):
        chain.append(chain[-1].inputs[0])
    return chain[::-1]


def _order_writes(
    arrays: list[Array],
    writes: dict[Array, Array],
    chains: dict[Array, list[Array]],
) -> tuple[list[Array], list[Array], dict[Array, list[Array]]]:
    """The targets that cannot be written in place as things stand; else the writes in order, and what each awaits."""
    blocked = [target for target, (first, *_) in chains.items() if not _is_one_safe_call(first)]
    after: dict[Array, list[Array]] = {chain[0]: [] for chain in chains.values()}
    for array in arrays:
        for view in array.operands:
            if view.base in writes and array not in writes:  # the new value is needed too early
                blocked.append(writes[view.base])
            if view.base in chains:
                first = chains[view.base][0]
                if array is not first:
                    after[first].append(array)
                elif not view.is_whole:  # it would read elements that it has already overwritten
                    blocked.append(view.base)
    if blocked:
        return list(dict.fromkeys(blocked)), [], {}
    needs = {
        step: [x for x in [*step.inputs, *after.get(step, [])] if x in writes] for step in writes
    }
    try:
        return [], list(graphlib.TopologicalSorter(needs).static_order()), after
    except graphlib.CycleError as error:
        # Moving aside a step that reads an old value breaks the cycle.
        cycle = error.args[1]
        return (
            [
                next(
                    writes[step]
                    for step, waiting in zip(cycle, cycle[1:])
                    if step in after.get(waiting, [])
                )
            ],
            [],
            {},
        )


def _is_one_safe_call(array: Array) -> bool:
    """Whether it can neither fail nor be interrupted."""
    op = array.op
    return (
        isinstance(op, Elemwise)
        and (is_cast(op) or isinstance(op.numpy, np.ufunc))
        and not can_fail(array)
    )
