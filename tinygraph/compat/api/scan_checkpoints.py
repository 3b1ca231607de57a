"""A loop that keeps only some of its states, and computes the rest again for the gradient."""

from collections.abc import Callable
from typing import Any

from tinygraph.graph.leaves import as_variable
from tinygraph.graph.variable import TensorLike, Variable
from tinygraph.loops import scan
from tinygraph.ops.scalar import minimum
from tinygraph.tensor.shapes import arange

__all__ = ["scan_checkpoints"]


def scan_checkpoints(
    fn: Callable[..., Any],
    sequences: Any = (),
    outputs_info: Any = None,
    non_sequences: Any = (),
    name: str = "checkpointscan_fn",
    n_steps: TensorLike | None = None,
    save_every_N: int = 10,
    padding: bool = True,
) -> tuple[Any, Any]:
    """As `scan` without taps, but only each `save_every_N`-th result is kept, and the last.

    Any number of steps will do, so `padding` changes nothing.
    """
    rows = [as_variable(x) for x in _listed(sequences)]
    if any(isinstance(entry, dict) and "taps" in entry for entry in _listed(outputs_info)):
        raise RuntimeError("scan_checkpoints takes no taps")
    if n_steps is None and not rows:
        raise ValueError("scan_checkpoints needs n_steps or a sequence")
    total = rows[0].shape[0] if n_steps is None else as_variable(n_steps)
    firsts = [x.get("initial") if isinstance(x, dict) else x for x in _listed(outputs_info)]

    def stretch(start: Variable, *states: Variable) -> Any:
        stop = minimum(start + save_every_N, total)
        remaining = iter(states)
        inner_firsts = [None if first is None else next(remaining) for first in firsts]
        parts = [x[start:stop] for x in rows]
        results, updates = scan(
            fn, parts, inner_firsts or None, _listed(non_sequences), stop - start
        )
        return [result[-1] for result in _listed(results)], updates

    return scan(stretch, arange(0, total, save_every_N), firsts or None, name=name)


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]
