"""Gather steps that can share one pass over memory, and write elementwise ones as C. Native and CUDA code use both."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from tinygraph.compile.arrays import Array, View
from tinygraph.compile.schedule import Plan
from tinygraph.graph.types import is_float
from tinygraph.ops.elemwise import Elemwise

C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}
LARGEST_GROUP = 64


@dataclass(eq=False)
class Group:
    """Steps that run as one. It reads `operands` from outside, and of its arrays only `results` are stored."""

    arrays: list[Array]
    operands: list[View]
    results: list[Array]


def has_c_form(array: Array) -> bool:
    op, dtypes = array.op, [view.dtype for view in array.operands]
    return (
        isinstance(op, Elemwise)
        and op.c is not None
        and (op.integers_in_c or all(map(is_float, dtypes)))
        and array.size > 0
        and all(dtype in C_TYPES for dtype in [array.dtype, *dtypes])
    )


def shares_elements(array: Array, earlier: Array, plan: Plan) -> bool:
    """Whether each element of `array` waits only for the same element of `earlier`."""
    return all(view.is_whole for view in array.operands if view.base is earlier) and all(
        view.is_whole for view in earlier.operands if view.base is plan.writes.get(array)
    )


def gather(
    steps: Sequence[Array],
    plan: Plan,
    key: Callable[[Array], Hashable],
    may_follow: Callable[[Array, Array, Plan], bool] = shares_elements,
) -> list[Array | Group]:
    """`steps` in a new order, in groups. Those of a group have one key; those whose key is None stand alone.

    A step joins the group of one that it waits for only if it `may_follow` it.
    """
    place, keys = (
        {step: number for number, step in enumerate(steps)},
        {step: key(step) for step in steps},
    )
    needs = {
        step: {x for x in [*step.inputs, *plan.after.get(step, [])] if x in place} for step in steps
    }
    waiting = {step: len(needs[step]) for step in steps}
    followers, readers = defaultdict(list), defaultdict(set)
    for step in steps:
        for x in needs[step]:
            followers[x].append(step)
    for step in plan.steps:
        for x in step.inputs:
            readers[x].add(step)
    stored = {*plan.writes, *(view.base for view in [*plan.outputs, *plan.replacements.values()])}
    queue: list[tuple[bool, int, int]] = []
    ready: dict[Hashable, list[Array]] = defaultdict(list)

    def offer(step: Array) -> None:
        # Small and lone steps go first, so that more are ready when a large group starts.
        work = 0 if keys[step] is None else max(view.size for view in [step.view, *step.operands])
        heapq.heappush(queue, (keys[step] is not None, work, place[step]))
        ready[keys[step]].append(step)

    def finish(step: Array) -> None:
        del waiting[step]
        for follower in followers[step]:
            waiting[follower] -= 1
            if not waiting[follower]:
                offer(follower)

    for step in steps:
        if not needs[step]:
            offer(step)
    result: list[Array | Group] = []
    while queue:
        if (first := steps[heapq.heappop(queue)[-1]]) not in waiting:
            continue
        finish(first)
        if keys[first] is None:
            result.append(first)
            continue
        arrays, candidates, refused = [first], ready[keys[first]], []
        while candidates and len(arrays) < LARGEST_GROUP:
            if (step := candidates.pop()) not in waiting:
                continue
            if all(may_follow(step, x, plan) for x in needs[step].intersection(arrays)):
                arrays.append(step)
                finish(step)
            else:
                refused.append(step)
        candidates += refused
        operands = [view for array in arrays for view in array.operands if view.base not in arrays]
        result.append(
            Group(
                arrays,
                list(dict.fromkeys(operands)),
                [x for x in arrays if x in stored or not readers[x].issubset(arrays)],
            )
        )
    return result


def c_statements(loop: Group, loads: Sequence[str], stores: Sequence[str]) -> list[str]:
    """The work on one element, given C expressions for that element of each operand and of each result."""
    names: dict[View | Array, str] = {
        view: f"x{number}" for number, view in enumerate(loop.operands)
    }
    lines = [
        f"const {C_TYPES[view.dtype]} {names[view]} = {load};"
        for view, load in zip(loop.operands, loads)
    ]
    for number, array in enumerate(loop.arrays):
        names[array] = f"y{number}"
        formula = array.op.c.format(
            *[names.get(view.base) or names[view] for view in array.operands]
        )
        lines.append(f"const {C_TYPES[array.dtype]} y{number} = {formula};")
    return lines + [f"{store} = {names[array]};" for array, store in zip(loop.results, stores)]
