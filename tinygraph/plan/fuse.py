"""Gathering instructions that can share one pass over memory.

y = tanh(a + b) * c      three maps of one shape become one group, and only y is stored
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from tinygraph.plan.arrays import Array, View
from tinygraph.plan.formulas import C_TYPES, formula_of, is_copy
from tinygraph.plan.instructions import AddProduct, Assign, Plan, Product, work_of

LARGEST_GROUP = 64
MOST_OUTER_TERMS = 2


@dataclass(eq=False)
class Group:
    """Instructions that run as one. It reads `operands`, and stores only its `results`."""

    arrays: list[Array]
    operands: list[View]
    results: list[Array]


Task = Array | Group  # what a back end runs as one piece


def map_key(array: Array) -> Hashable:
    """What maps must have in common to be fused. None for anything else."""
    if isinstance(array.op, Assign) and array.dtype in C_TYPES:
        return array.operands[1].squeezed().shape if array.op.is_apart else array
    return array.view.squeezed().shape if array.size and formula_of(array) else None


def is_outer_product(array: Array) -> bool:
    """Whether it is a product with so few terms that a map can work out each element by itself.

    At batch 1 a weight's gradient is one. As a map it joins its optimiser's, and is never stored.
    """
    if not isinstance(array.op, Product | AddProduct):
        return False
    terms = array.operands[-1].shape[0]
    return 0 < terms <= MOST_OUTER_TERMS < min(array.shape)


def shares_elements(array: Array, earlier: Array, plan: Plan) -> bool:
    """Whether each element of the map `array` waits only for the same element of `earlier`."""
    read = [view for view in _read_by(array) if view.base is earlier]
    if isinstance(earlier.op, Assign):  # the next link of its chain may follow, but no reader
        return not read and array.inputs[0] is earlier
    if isinstance(array.op, Assign) and array.inputs[0] is earlier:
        return False
    overwritten = [view for view in earlier.operands if view.base is plan.writes.get(array)]
    return all(view.is_whole for view in [*read, *overwritten])


def _read_by(array: Array) -> Sequence[View]:
    """What a map reads, each as a view of the map's own shape."""
    if isinstance(array.op, Assign):
        return array.operands[1:]
    if not is_outer_product(array):
        return array.operands
    *views, a, b = array.operands
    for term in range(b.shape[0]):
        views.append(a.selected([slice(None), slice(term, term + 1)]))
        views.append(b.selected([slice(term, term + 1)]))
    return [view.broadcast(array.shape) for view in views]


def _outer_formula(array: Array, operands: Sequence[str]) -> str:
    """The C for one element of an outer product, from the names of what `_read_by` lists."""
    is_added = isinstance(array.op, AddProduct)
    factors = operands[2:] if is_added else operands
    product = " + ".join(f"{u} * {v}" for u, v in zip(factors[::2], factors[1::2]))
    if is_added:
        start, alpha = operands[:2]
        return f"{start} + {alpha} * ({product})"
    return product


def gather(
    arrays: Sequence[Array],
    plan: Plan,
    key: Callable[[Array], Hashable] = map_key,
    may_follow: Callable[[Array, Array, Plan], bool] = shares_elements,
) -> list[Task]:
    """`arrays` in a new order, with those of one key in groups. A key of None stands alone.

    An instruction joins the group of one that it waits for only if it `may_follow` that one.
    """
    queue = _Queue(arrays, plan, key)
    readers = defaultdict(set)
    for array in plan.instructions:
        for x in array.inputs:
            readers[x].add(array)
    stored = {*plan.writes, *(view.base for view in [*plan.outputs, *plan.replacements.values()])}

    tasks: list[Task] = []
    while first := queue.pop():
        if queue.keys[first] is None:
            tasks.append(first)
            continue
        members, candidates, refused = [first], queue.ready[queue.keys[first]], []
        while candidates and len(members) < LARGEST_GROUP:
            array = candidates.pop()
            if array not in queue.waiting:
                continue
            if all(may_follow(array, x, plan) for x in queue.needs[array].intersection(members)):
                members.append(array)
                queue.finish(array)
            else:
                refused.append(array)
        candidates += refused
        operands = [view for x in members for view in x.operands if view.base not in members]
        results = [
            x
            for x in members
            if x in stored or isinstance(x.op, Assign) or not readers[x].issubset(members)
        ]
        tasks.append(Group(members, list(dict.fromkeys(operands)), results))
    return tasks


class _Queue:
    """Hands out each instruction once all that it waits for is finished."""

    def __init__(self, arrays: Sequence[Array], plan: Plan, key: Callable[[Array], Hashable]):
        self.arrays = arrays
        self.places = {array: place for place, array in enumerate(arrays)}
        self.keys = {array: key(array) for array in arrays}
        self.needs: dict[Array, set[Array]] = {}
        self.followers = defaultdict(list)
        for array in arrays:
            earlier = [*array.inputs, *plan.after.get(array, [])]
            self.needs[array] = {x for x in earlier if x in self.places}
            for x in self.needs[array]:
                self.followers[x].append(array)
        self.waiting = {array: len(needs) for array, needs in self.needs.items()}
        self.ready: dict[Hashable, list[Array]] = defaultdict(list)
        self.heap: list[tuple[float, int]] = []
        for array in arrays:
            if not self.needs[array]:
                self.offer(array)

    def offer(self, array: Array) -> None:
        heapq.heappush(self.heap, (self.rank(array), self.places[array]))
        self.ready[self.keys[array]].append(array)

    def rank(self, array: Array) -> float:
        """Lone and small instructions go first, so that more are ready when a large group starts."""
        key, followers = self.keys[array], self.followers[array]
        if key is None:
            return 0
        # A map such as 0.9 * momentum is ready from the start. It should wait for its readers.
        reads_given = all(view.base.is_given or view.is_uniform for view in array.operands)
        joins_followers = followers and all(self.keys[x] == key for x in followers)
        if reads_given and joins_followers and array.size > 1 and formula_of(array):
            return math.inf
        return work_of(array)

    def pop(self) -> Array | None:
        while self.heap:
            array = self.arrays[heapq.heappop(self.heap)[-1]]
            if array in self.waiting:
                self.finish(array)
                return array
        return None

    def finish(self, array: Array) -> None:
        del self.waiting[array]
        for follower in self.followers[array]:
            self.waiting[follower] -= 1
            if not self.waiting[follower]:
                self.offer(follower)


@dataclass
class FusedMap:
    """A group of maps as a back end writes it: views of one shape to load, and others to store."""

    group: Group

    def __post_init__(self) -> None:
        inside = set(self.group.arrays)
        read = [view for array in self.group.arrays for view in _read_by(array)]
        self.loads = list(
            dict.fromkeys(view.squeezed() for view in read if view.base not in inside)
        )
        self.stores = [
            (array.op.part(array) if isinstance(array.op, Assign) else array.view).squeezed()
            for array in self.group.results
        ]

    def statements(self, loads: Sequence[str], stores: Sequence[str]) -> list[str]:
        """The C for one element, given an expression for it in each of `loads` and `stores`."""
        names: dict[View | Array, str] = {
            view: f"x{number}" for number, view in enumerate(self.loads)
        }
        lines = [_definition(view.dtype, names[view], x) for view, x in zip(self.loads, loads)]
        for number, array in enumerate(self.group.arrays):
            operands = [names.get(x.base) or names[x.squeezed()] for x in _read_by(array)]
            if isinstance(array.op, Assign) and array.op.mode == "inc":
                formula = f"{stores[self.group.results.index(array)]} + {operands[0]}"
            elif isinstance(array.op, Assign) or is_copy(array):
                formula = operands[0]
            elif is_outer_product(array):
                formula = _outer_formula(array, operands)
            else:
                formula = str(formula_of(array)).format(*operands)
            names[array] = f"y{number}"
            lines.append(_definition(array.dtype, names[array], formula))
        return lines + [f"{store} = {names[x]};" for x, store in zip(self.group.results, stores)]


def _definition(dtype: str, name: str, expression: str) -> str:
    if dtype == "bool":  # a loop with C's own bool in it does not become vector code
        return f"const int {name} = ({expression}) != 0;"
    return f"const {stored_type(dtype)} {name} = {expression};"


def stored_type(dtype: str) -> str:
    """The C type of an element in memory."""
    if dtype == "bool":  # any byte but 0 is true, where C's bool may only be 0 or 1
        return "unsigned char"
    return C_TYPES.get(dtype, "unsigned short")  # C has no float16, but can move its bits
