"""Whether the engines computed the same costs. A time means nothing unless they did."""

import math
from statistics import fmean
from typing import NamedTuple

from tinygraph.scripts.benchmark.engines import OURS
from tinygraph.scripts.benchmark.measure import Results, Row
from tinygraph.scripts.benchmark.works import ALL, Work


class Comparison(NamedTuple):
    """Of the mean cost of the first steps."""

    tolerance: float  # relative
    steps: int | None = None  # if not all that were run


def comparison_for(work: Work, engine: str, reference: str) -> Comparison:
    if {engine, reference} <= {*OURS, "theano"}:  # which have the same draws and the same gradients
        # In an RBM one rounding can flip a sample, and so change the rest of its chain.
        return Comparison(0.05 if work.model == "rbm" else 0.001)
    if work.model == "rbm":
        # Other draws move the first cost by a few percent, and the next ones by their whole size.
        return Comparison(0.1, steps=1)
    if work.is_random:
        return Comparison(0.05)
    if work.convolutions and work.pooling:
        # Blank pixels tie in a pool, and put relu at its corner. Each library has its own gradient
        # there.
        return Comparison(0.01)
    return Comparison(0.001)


def reference_of(row: Row) -> str:
    """Theano, or without it the first engine."""
    if "theano" in row:
        return "theano"
    return next(engine for engine in row if engine != "floor")


def difference(work: Work, row: Row, engine: str) -> float:
    """From the reference's cost, relative: the larger of those before and after the warm-up."""
    reference = reference_of(row)
    steps = comparison_for(work, engine, reference).steps
    runs = [row[reference].costs, row[engine].costs, row[engine].warm_costs]
    if not all(math.isfinite(cost) for costs in runs for cost in costs):
        return math.inf
    expected, before, after = (fmean(costs[:steps]) for costs in runs)
    return max(abs(before - expected), abs(after - expected)) / (abs(expected) or 1)


def disagreements(results: Results) -> list[str]:
    found = []
    for name, row in results.items():
        for engine, measured in row.items():
            if engine == "floor":
                continue
            reference = reference_of(row)
            tolerance, steps = comparison_for(ALL[name], engine, reference)
            if difference(ALL[name], row, engine) > tolerance:
                found.append(
                    f"{name}: the cost is {fmean(measured.costs[:steps]):.6g} with {engine}, and "
                    f"{fmean(measured.warm_costs[:steps]):.6g} once it is warm, but "
                    f"{fmean(row[reference].costs[:steps]):.6g} with {reference}"
                )
    return found
