"""`scan`, with Theano's arguments, in terms of the plain loop of loop.py.

powers, updates = scan(lambda before, a: before * a, outputs_info=T.ones_like(a), non_sequences=a, n_steps=k)
"""

import functools
import math
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tinygraph.configuration import config
from tinygraph.graph.leaves import as_variable
from tinygraph.graph.test_values import get_test_value
from tinygraph.graph.traverse import leaves, substitute, toposort
from tinygraph.graph.types import is_float, upcast
from tinygraph.graph.variable import SharedVariable, Variable
from tinygraph.loops.body import row_of, stand_in
from tinygraph.loops.loop import loop
from tinygraph.ops.scalar import cast, minimum
from tinygraph.ops.shape import concatenate, patternbroadcast, shape_padleft
from tinygraph.rewrite.replacing import MissingInputError, in_place_of, pairs


class until:
    """A step returns `until(condition)` last, to end the loop after the first step at which the condition holds."""

    def __init__(self, condition: Any) -> None:
        self.condition = as_variable(condition)
        if self.condition.ndim:
            raise TypeError(
                f"until needs a scalar condition, but {self.condition} is {self.condition.type}"
            )


class OrderedUpdates(OrderedDict):
    """New values of shared variables. `update` and `+` refuse to give one variable two different values."""

    def __setitem__(self, key: SharedVariable, value: Any) -> None:
        if not isinstance(key, SharedVariable):
            raise TypeError(f"only a shared variable can be updated, and {key} is not one")
        super().__setitem__(key, value)

    def update(self, other: Any = None) -> None:  # type: ignore[override]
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
    """Repeat `fn(*rows of sequences, *earlier outputs, *non_sequences)`. Returns the stacked outputs, and updates.

    `mode`, `name`, `profile` and `allow_gc` only tuned Theano's compiler: the step runs in its function's mode.
    """
    if truncate_gradient != -1 and truncate_gradient < 1:
        raise ValueError(
            f"truncate_gradient must be a positive count of steps, or -1 for all; got {truncate_gradient}"
        )
    rows = {
        row_of(x): x[::-1] if go_backwards else x
        for entry in _listed(sequences)
        for x in _shifted(entry)
    }
    for row, sequence in rows.items():
        _lend_test_value(row, sequence, 0)
    steps = _count(n_steps, list(rows.values()))
    feedback = [
        None if (tapped := _tapped(entry)) is None else _Feedback(*tapped)
        for entry in _listed(outputs_info)
    ]
    fed = [x for x in feedback if x]
    fixed = [as_variable(x) for x in _listed(non_sequences)]

    outputs, updates, stop = _parsed(fn(*rows, *[tap for x in fed for tap in x.arguments], *fixed))
    if feedback and len(feedback) != len(outputs):
        raise ValueError(
            f"the step returns {len(outputs)} outputs, but outputs_info has {len(feedback)} entries; "
            "give None for each output that is not fed back"
        )
    outputs = [
        x.fitted(y, position) if x else y
        for position, (x, y) in enumerate(zip(feedback or [None] * len(outputs), outputs))
    ]
    following = [x.following(y) for x, y in zip(feedback, outputs) if x]

    # Shared variables that the step updates are states too. What non_sequences computes from them stays fixed.
    boundary = {x: x for x in fixed if x.op is not None}
    while True:
        read = [
            x
            for x in toposort([*outputs, *stop, *updates.values()], stop=boundary)
            if isinstance(x, SharedVariable) and x not in updates
        ]
        if not (defaults := [x for x in read if hasattr(x, "default_update")]):
            break
        updates.update({x: in_place_of(x, x.default_update, "default update") for x in defaults})
    if strict and (unlisted := [x for x in read if x not in fixed]):
        raise MissingInputError(
            f"the step uses {unlisted[0]}, so with strict=True it must be in non_sequences"
        )
    carried: dict[Variable, Variable] = {x: stand_in(x) for x in updates}
    following, outputs, stop = _substituted(
        [[*following, *updates.values()], outputs, stop], boundary | carried
    )
    first = {x.state: x.first for x in fed} | {state: x for x, state in carried.items()}
    last, stacks = loop(
        steps,
        rows,
        first,
        following,
        outputs,
        [x for x in fixed if x not in carried],
        stop,
        int(truncate_gradient),
        [x.state for x in fed if x.windowed],
    )

    updates = OrderedUpdates(zip(updates, last[len(fed) :]))
    for x, value in updates.items():
        if hasattr(x, "default_update") and not {*rows, *first}.isdisjoint(
            leaves([as_variable(x.default_update)])
        ):
            x.default_update = value  # the old one has no meaning outside the step
    return stacks if return_list or len(stacks) > 1 else stacks[0] if stacks else None, updates


class _Feedback:
    """An output that later steps read. With taps further back than -1, the state is a window of the latest rows."""

    def __init__(self, first: Variable, taps: list[int]) -> None:
        if max(taps) >= 0 or len(set(taps)) < len(taps):
            raise ValueError(
                f"the taps of an output must be negative and all different, not {taps}"
            )
        self.windowed = taps != [-1]
        if self.windowed:
            if not first.ndim:
                raise ValueError(
                    f"with taps {taps}, the initial state needs a row for each of {-min(taps)} steps"
                )
            # Taking the rows by number refuses an initial state that has too few.
            first = patternbroadcast(
                first[list(range(-min(taps)))], (False, *first.broadcastable[1:])
            )
        self.first, self.state = first, first.type(first.name and f"{first.name}[t-1]")
        _lend_test_value(self.state, first, ...)
        self.arguments = [self.state[tap] for tap in taps] if self.windowed else [self.state]

    def fitted(self, output: Variable, position: int) -> Variable:
        model = self.arguments[0]
        if output.ndim != model.ndim or upcast(output.dtype, model.dtype) != model.dtype:
            raise ValueError(
                f"output {position} of the step is {output.type} ({output.origin}), which its initial "
                f"state in outputs_info, {model.type}, cannot hold; give both one dtype and rank"
            )
        return patternbroadcast(cast(output, model.dtype), model.broadcastable)

    def following(self, output: Variable) -> Variable:
        return concatenate([self.state[1:], shape_padleft(output)]) if self.windowed else output


def _lend_test_value(leaf: Variable, x: Variable, part: Any) -> None:
    """So that `compute_test_value` tries the first step while it is built."""
    if config.compute_test_value != "off":
        with suppress(AttributeError, IndexError):  # x has no test value, or no rows
            leaf.tag.test_value = np.asarray(get_test_value(x))[part]


def _listed(entries: Any) -> list:
    return (
        [] if entries is None else list(entries) if isinstance(entries, list | tuple) else [entries]
    )


def _substituted(
    groups: list[list[Variable]], replacements: Mapping[Variable, Variable]
) -> list[list[Variable]]:
    results = iter(substitute([x for group in groups for x in group], replacements))
    return [[next(results) for _ in group] for group in groups]


def _tapped(entry: Any) -> tuple[Variable, list[int]] | None:
    """The initial state and the taps of an entry of outputs_info, if it is fed back."""
    initial, taps = (
        (entry.get("initial"), entry.get("taps")) if isinstance(entry, Mapping) else (entry, None)
    )
    if isinstance(entry, Mapping) and entry.get("return_steps") is not None:
        raise ValueError("outputs_info takes no return_steps; index the result instead")
    if initial is None and taps is not None:
        raise ValueError(f"an output with taps {taps} needs an initial state")
    return (
        None
        if initial is None
        else (as_variable(initial), [int(tap) for tap in _listed(taps)] or [-1])
    )


def _shifted(entry: Any) -> list[Variable]:
    """A sequence for each tap, cut so that their rows line up."""
    x, taps = (
        (entry["input"], _listed(entry.get("taps")) or [0])
        if isinstance(entry, Mapping)
        else (entry, [0])
    )
    if not (x := as_variable(x)).ndim:
        raise TypeError(f"a sequence needs an axis to run along, but {x} is a scalar")
    return (
        [x]
        if taps == [0]
        else [x[tap - min(0, *taps) : tap - max(0, *taps) or None] for tap in taps]
    )


def _count(n_steps: Any, sequences: Sequence[Variable]) -> Variable:
    if isinstance(n_steps, float):
        n_steps = int(n_steps) if math.isfinite(n_steps) else None
    if n_steps is None:
        if not sequences:
            raise ValueError("scan needs n_steps or a sequence, to know how many steps to take")
        return functools.reduce(minimum, [x.shape[0] for x in sequences])
    steps = as_variable(n_steps)
    if steps.ndim or is_float(steps.dtype):
        raise ValueError(f"n_steps must be an integer scalar, but {steps} is {steps.type}")
    return steps


def _are_updates(part: Any) -> bool:
    return (
        isinstance(part, Mapping)
        or isinstance(part, list | tuple)
        and all(
            isinstance(pair, list | tuple)
            and len(pair) == 2
            and isinstance(pair[0], SharedVariable)
            for pair in part
        )
    )


def _parsed(returned: Any) -> tuple[list[Variable], OrderedUpdates, list[Variable]]:
    """A step returns outputs, updates and `until`, in that order. Each may be left out."""
    parts = [returned] if _are_updates(returned) else _listed(returned)
    stop = [parts.pop().condition] if parts and isinstance(parts[-1], until) else []
    updates = pairs(parts.pop(), "updates") if parts and _are_updates(parts[-1]) else []
    outputs = _listed(parts[0]) if len(parts) == 1 else parts
    if returned is None or not all(isinstance(x, Variable) for x in outputs):
        raise ValueError(
            f"a step must return symbolic outputs, then updates, then until(...); got {returned!r:.200}"
        )
    return (
        outputs,
        OrderedUpdates((x, in_place_of(x, value, "update")) for x, value in updates),
        stop,
    )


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
    """The outputs of the last step of `scan`."""
    stacks, updates = scan(fn, sequences, outputs_info, non_sequences, go_backwards=go_backwards)
    return [stack[-1] for stack in stacks] if isinstance(stacks, list) else stacks[-1], updates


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
