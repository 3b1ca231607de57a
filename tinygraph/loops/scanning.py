"""`scan`, with Theano's arguments, in terms of the plain loop of loop.py.

A plain loop knows only rows, states and fixed values. taps.py turns `sequences` into rows and
`outputs_info` into states. Here the shared variables that the loop updates become states too.
"""

import functools
import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.traverse import leaves, substitute, toposort
from tinygraph.graph.types import is_float
from tinygraph.graph.variable import SharedVariable, TensorLike, Variable
from tinygraph.loops.body import stand_in
from tinygraph.loops.loop import loop
from tinygraph.loops.taps import Feedback, feedback_of, listed, rows_of
from tinygraph.ops.scalar import minimum
from tinygraph.pickles import Picklable
from tinygraph.rewrite.replacing import MissingInputError, in_place_of, pairs


class until:
    """Returned last by the function of a `scan`, this ends the loop once `condition` holds.

    The iteration in which it first holds is the last one, and its outputs are kept.
    """

    def __init__(self, condition: TensorLike) -> None:
        self.condition = as_variable(condition)
        if self.condition.ndim:
            raise TypeError(
                f"until needs a scalar condition, but {self.condition} is {self.condition.type}"
            )


class OrderedUpdates(Picklable, OrderedDict):
    """New values of shared variables, as `scan` returns them and `function` takes them.

    `update` and `+` refuse to give one variable two different values.
    """

    def __setitem__(self, key: SharedVariable, value: Any) -> None:
        if not isinstance(key, SharedVariable):
            raise TypeError(f"only a shared variable can be updated, and {key} is not one")
        super().__setitem__(key, value)

    def update(self, other: Any = None) -> None:  # type: ignore[override]
        """Add the entries of a dictionary, or a list of pairs."""
        for key, value in pairs(other, "updates"):
            if self.setdefault(key, value) is not value:
                raise KeyError(f"{key} has two updates")

    def __add__(self, other: Any) -> "OrderedUpdates":
        union = OrderedUpdates(self)
        union.update(other)
        return union

    def __radd__(self, other: Any) -> "OrderedUpdates":
        return OrderedUpdates(other) + self


def scan(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
    profile: Any = False,
    allow_gc: bool | None = None,
    strict: bool = False,
    return_list: bool = False,
) -> tuple[Any, OrderedUpdates]:
    """Repeat `fn(*rows of sequences, *earlier outputs, *non_sequences)`.

    Returns the outputs, each stacked along a new first axis, and the updates of shared variables.
    `fn` is called once, to build the graph of an iteration. `outputs_info` has an initial value for
    each output that is fed back, and None for each other one.

    >>> x = T.dvector("x")
    >>> totals, updates = scan(lambda row, total: total + row, x, outputs_info=np.float64(0))
    >>> totals.eval({x: [1, 2, 3]})
    array([1., 3., 6.])

    `mode`, `name`, `profile` and `allow_gc` only tuned Theano's compiler, and are ignored.
    """
    if truncate_gradient != -1 and truncate_gradient < 1:
        raise ValueError(
            "truncate_gradient must be a positive count of iterations, or -1 for all; "
            f"got {truncate_gradient}"
        )
    rows = rows_of(sequences, go_backwards)
    count = _count(n_steps, list(rows.values()))
    feedback = [feedback_of(entry, truncate_gradient != -1) for entry in listed(outputs_info)]
    fed_back = [entry for entry in feedback if entry is not None]
    fixed = [as_variable(x) for x in listed(non_sequences)]

    # Build the graph of one iteration.
    earlier = [value for entry in fed_back for value in entry.arguments]
    outputs, updates, stop = _parsed(fn(*rows, *earlier, *fixed))
    outputs = _fitted(outputs, feedback)
    following = [x for entry, y in zip(feedback, outputs) if entry for x in entry.following(y)]

    # A non_sequence is computed before the loop, so it never sees an update that the loop makes.
    computed_before = {x: x for x in fixed if x.op is not None}
    only_read = _add_default_updates(updates, [*outputs, *stop], computed_before)
    if strict:
        _check_all_listed(only_read, fixed)

    # Within the loop, each updated shared variable is a state that starts from its value.
    states: dict[Variable, Variable] = {x: stand_in(x) for x in updates}
    following += updates.values()
    following, outputs, stop = _substituted([following, outputs, stop], computed_before | states)
    first = {state: x for entry in fed_back for state, x in entry.firsts().items()}
    first |= {state: shared for shared, state in states.items()}

    last, stacks = loop(
        count,
        rows,
        first,
        following,
        outputs,
        fixed=[x for x in fixed if x not in states],
        stop=stop,
        truncate=int(truncate_gradient),
        windows=[entry.state for entry in fed_back if entry.is_window],
    )
    updates = OrderedUpdates(zip(updates, last[len(first) - len(states) :]))
    _renew_default_updates(updates, inner_leaves={*rows, *first})

    if return_list or len(stacks) > 1:
        return stacks, updates
    return (stacks[0] if stacks else None), updates


def _count(n_steps: Any, sequences: Sequence[Variable]) -> Variable:
    """The number of iterations: `n_steps`, or else the length of the shortest sequence."""
    if isinstance(n_steps, float):
        n_steps = int(n_steps) if math.isfinite(n_steps) else None
    if n_steps is None:
        if not sequences:
            raise ValueError("scan needs n_steps or a sequence, to know how often to repeat")
        return functools.reduce(minimum, [x.shape[0] for x in sequences])
    count = as_variable(n_steps)
    if count.ndim or is_float(count.dtype):
        raise ValueError(f"n_steps must be an integer scalar, but {count} is {count.type}")
    return count


def _parsed(returned: Any) -> tuple[list[Variable], OrderedUpdates, list[Variable]]:
    """The user's function returns outputs, updates and `until`, in that order. Each is optional."""
    parts = [returned] if _are_updates(returned) else listed(returned)
    stop = []
    if parts and isinstance(parts[-1], until):
        stop = [parts.pop().condition]
    new_values = []
    if parts and _are_updates(parts[-1]):
        new_values = pairs(parts.pop(), "updates")
    outputs = listed(parts[0]) if len(parts) == 1 else parts
    if returned is None or not all(isinstance(x, Variable) for x in outputs):
        raise ValueError(
            "scan's function must return symbolic outputs, then updates, then until(...); "
            f"got {returned!r:.200}"
        )
    updates = OrderedUpdates((x, in_place_of(x, value, "update")) for x, value in new_values)
    return outputs, updates, stop


def _are_updates(part: Any) -> bool:
    if isinstance(part, Mapping):
        return True
    return isinstance(part, list | tuple) and all(_is_update(item) for item in part)


def _is_update(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], SharedVariable)


def _fitted(outputs: list[Variable], feedback: Sequence[Feedback | None]) -> list[Variable]:
    """The outputs, with those that are fed back in the types of their initial values."""
    if not feedback:
        return outputs
    if len(feedback) != len(outputs):
        raise ValueError(
            f"scan's function returns {len(outputs)} outputs, but outputs_info has "
            f"{len(feedback)} entries; give None for each output that is not fed back"
        )
    return [
        output if entry is None else entry.fitted(output, position)
        for position, (entry, output) in enumerate(zip(feedback, outputs))
    ]


def _add_default_updates(
    updates: OrderedUpdates, roots: Sequence[Variable], outside: Collection[Variable]
) -> list[SharedVariable]:
    """Add the default update of each shared variable that an iteration reads, such as a generator.

    Returns the shared variables that are read and still have no update.
    """
    while True:  # a default update may read another variable that has one
        nodes = toposort([*roots, *updates.values()], stop=outside)
        only_read = [x for x in nodes if isinstance(x, SharedVariable) and x not in updates]
        with_defaults = [x for x in only_read if hasattr(x, "default_update")]
        if not with_defaults:
            return only_read
        for x in with_defaults:
            updates[x] = in_place_of(x, x.default_update, "default update")


def _check_all_listed(shared: Sequence[SharedVariable], fixed: Sequence[Variable]) -> None:
    for x in shared:
        if x not in fixed:
            raise MissingInputError(
                f"scan's function uses {x}, so with strict=True it must be in non_sequences"
            )


def _substituted(
    groups: list[list[Variable]], replacements: Mapping[Variable, Variable]
) -> list[list[Variable]]:
    """`substitute` on several lists at once, so that they still share their nodes afterwards."""
    everything = [x for group in groups for x in group]
    new = dict(zip(everything, substitute(everything, replacements)))
    return [[new[x] for x in group] for group in groups]


def _renew_default_updates(updates: OrderedUpdates, inner_leaves: set[Variable]) -> None:
    """A default update that reads a row or a state means nothing outside the loop.

    The value after the whole loop takes its place.
    """
    for shared, after_the_loop in updates.items():
        if hasattr(shared, "default_update"):
            read = leaves([as_variable(shared.default_update)])
            if not inner_leaves.isdisjoint(read):
                shared.default_update = after_the_loop


def map(
    fn: Callable[..., Any],
    sequences: Any,
    non_sequences: Any = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    """`scan` with nothing fed back."""
    return scan(
        fn,
        sequences,
        None,
        non_sequences,
        truncate_gradient=truncate_gradient,
        go_backwards=go_backwards,
    )


def reduce(
    fn: Callable[..., Any],
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    go_backwards: bool = False,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    """The outputs of the last iteration of `scan`."""
    stacks, updates = scan(fn, sequences, outputs_info, non_sequences, go_backwards=go_backwards)
    if isinstance(stacks, list):
        return [stack[-1] for stack in stacks], updates
    return stacks[-1], updates


def foldl(
    fn: Callable[..., Any],
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    """`reduce`, from the first row to the last."""
    return reduce(fn, sequences, outputs_info, non_sequences)


def foldr(
    fn: Callable[..., Any],
    sequences: Any,
    outputs_info: Any,
    non_sequences: Any = None,
    mode: Any = None,
    name: str | None = None,
) -> tuple[Any, OrderedUpdates]:
    """`reduce`, from the last row to the first."""
    return reduce(fn, sequences, outputs_info, non_sequences, go_backwards=True)
