"""The measurements as Markdown tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median

from tinygraph.scripts.benchmark.works import ALL

OURS = {
    "native=off": "off",
    "native=on": "on",
    "tinygraph": "auto",
}  # a column, and its setting of `native`


@dataclass
class Measured:
    first: float  # seconds from building the model to its first result
    cost: float  # the mean of the first steps' costs
    blocks: list[float] = field(default_factory=list)  # seconds per step, in each round

    @property
    def microseconds(self) -> float:
        return median(self.blocks) * 1e6


Results = dict[str, dict[str, Measured]]  # by work, and then by engine


def disagreements(results: Results) -> list[str]:
    """The costs that are not those of the row's first engine."""
    found = []
    for name, row in results.items():
        engines = [engine for engine in row if engine != "floor"]
        for engine in engines:
            # Only Theano and tinygraph draw the same masks, and in an RBM a rounding can flip a sample.
            other_draws = ALL[name].corruption and not {engine, engines[0]} <= {*OURS, "theano"}
            tolerance = 0.05 if other_draws or ALL[name].model == "rbm" else 1e-3
            cost, expected = row[engine].cost, row[engines[0]].cost
            if not abs(cost - expected) <= tolerance * abs(expected):
                found.append(
                    f"{name}: the cost is {cost:.6g} with {engine}, but {expected:.6g} with {engines[0]}"
                )
    return found


def _table(
    title: str, heads: Sequence[str], results: Results, cell: Callable[[dict, str], str]
) -> str:
    rows = [["work", *heads], ["---", *["---:"] * len(heads)]]
    rows += [[name, *[cell(row, head) for head in heads]] for name, row in results.items()]
    return "\n".join([title, "", *["| " + " | ".join(row) + " |" for row in rows]])


def _speed(row: dict[str, Measured], engine: str) -> str:
    text = f"{row[engine].microseconds:,.0f}"
    rivals = row.keys() - {*OURS, "floor"} or row.keys() & {"native=off"}
    if engine in OURS and rivals and engine not in rivals:
        text += (
            f" ({min(row[rival].microseconds for rival in rivals) / row[engine].microseconds:.2f}x)"
        )
    if engine == "floor" and (ours := row.keys() & OURS):
        text += f" (1/{min(row[one].microseconds for one in ours) / row[engine].microseconds:.1f})"
    return text


def tables(results: Results, engines: Sequence[str]) -> str:
    columns = [engine for engine in engines if any(engine in row for row in results.values())]
    trained = [engine for engine in columns if engine != "floor"]
    return "\n\n".join(
        [
            _table(
                "Microseconds per step. In brackets: how many times as fast as the fastest peer, or with no peer as "
                "native=off. The floor is one pass over the trained weights, and in brackets its share of tinygraph's "
                "fastest step.",
                columns,
                results,
                lambda row, engine: _speed(row, engine) if engine in row else "-",
            ),
            _table(
                "Seconds from building the model to the first result, with whatever each engine has cached on disk.",
                trained,
                results,
                lambda row, engine: f"{row[engine].first:.2f}" if engine in row else "-",
            ),
            _table(
                "Mean cost of the first steps. PyTensor, JAX and PyTorch draw masks of their own.",
                trained,
                results,
                lambda row, engine: f"{row[engine].cost:.6g}" if engine in row else "-",
            ),
        ]
    )
