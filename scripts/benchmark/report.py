"""The measurements as Markdown tables, with a row for each work and a column for each engine."""

from collections.abc import Callable, Sequence
from statistics import fmean, median

from tinygraph.scripts.benchmark.agreement import difference, reference_of
from tinygraph.scripts.benchmark.engines import OURS, PEERS, SLOW_TO_COMPILE
from tinygraph.scripts.benchmark.measure import Results, Row
from tinygraph.scripts.benchmark.works import ALL, Work

Cell = Callable[[Row, str], str]


def tables(results: Results, engines: Sequence[str], empty_caches: bool = False) -> str:
    columns = [engine for engine in engines if any(engine in row for row in results.values())]
    trained = [engine for engine in columns if engine != "floor"]
    rows = results.values()

    first = "Seconds from building the model to the first result, with an empty cache."
    cached = [engine for engine in trained if engine in SLOW_TO_COMPILE]
    if cached and not empty_caches:
        first += f" The exception is {' and '.join(cached)}, with the usual cache."

    parts = [
        _table(
            "Microseconds per step. In brackets: how many times as fast as the fastest peer, or "
            "with no peer as tinygraph on NumPy. The floor is the step's products at BLAS's best "
            "rate, or else one pass over the trained weights.",
            results,
            columns,
            _speed,
        )
    ]
    on_numpy = [engine for engine in trained if engine in ("no-compiler", "native=off")]
    if on_numpy and "theano" in trained:
        beside_theano = {name: row for name, row in results.items() if "theano" in row}
        title = "How many times as fast as Theano."
        parts.append(_table(title, beside_theano, on_numpy, _against_theano))
    if any(measured.busy_blocks for row in rows for measured in row.values()):
        title = "How many times as long a step takes beside a busy process as alone."
        parts.append(_table(title, results, trained, _beside_busy))
    if growth := _growth(results, trained):
        parts.append(growth)
    parts += [
        _table(first, results, trained, lambda row, engine: f"{row[engine].first:.2f}"),
        _table(
            "Seconds of the longest later call, until the end of the warm-up.",
            results,
            trained,
            lambda row, engine: f"{row[engine].longest:.2f}",
        ),
        _table("Peak memory of the process, in MB.", results, trained, _memory),
        _costs(results, trained),
    ]
    return "\n\n".join(parts)


def _table(title: str, results: Results, engines: Sequence[str], cell: Cell) -> str:
    lines = {
        name: [cell(row, engine) if engine in row else "-" for engine in engines]
        for name, row in results.items()
    }
    return _markdown(title, engines, lines)


def _markdown(title: str, heads: Sequence[str], lines: dict[str, list[str]]) -> str:
    rows = [["work", *heads], ["---", *["---:"] * len(heads)]]
    rows += [[name, *cells] for name, cells in lines.items()]
    return "\n".join([title, "", *["| " + " | ".join(row) + " |" for row in rows]])


def _speed(row: Row, engine: str) -> str:
    microseconds = row[engine].microseconds
    text = f"{microseconds:.1f}" if microseconds < 100 else f"{microseconds:,.0f}"
    if engine == "floor":
        rate = row[engine].operations / microseconds / 1000
        return f"{text} ({rate:.0f} GFLOP/s)" if rate else f"{text} (a pass)"
    rivals = row.keys() & PEERS or row.keys() & {"native=off", "no-compiler"}
    if engine in OURS and rivals and engine not in rivals:
        fastest = min(row[rival].microseconds for rival in rivals)
        return f"{text} ({fastest / microseconds:.2f}x)"
    return text


def _against_theano(row: Row, engine: str) -> str:
    return f"{row['theano'].microseconds / row[engine].microseconds:.2f}"


def _beside_busy(row: Row, engine: str) -> str:
    return f"{median(row[engine].busy_blocks) / median(row[engine].blocks):.2f}"


def _memory(row: Row, engine: str) -> str:
    peak = row[engine].peak_bytes
    return "-" if peak is None else f"{peak / 1e6:,.0f}"


def _costs(results: Results, engines: Sequence[str]) -> str:
    title = (
        "Mean cost of the first steps. In brackets: the largest relative difference, before or "
        "after the warm-up, from Theano's, or without Theano from the first engine's. PyTensor, "
        "JAX and PyTorch draw random numbers of their own, so in their rbm only the first cost is "
        "compared."
    )
    lines = {
        name: [_cost(ALL[name], row, engine) if engine in row else "-" for engine in engines]
        for name, row in results.items()
    }
    return _markdown(title, engines, lines)


def _cost(work: Work, row: Row, engine: str) -> str:
    text = f"{fmean(row[engine].costs):.6g}"
    if engine == reference_of(row) and engine not in OURS:
        return text
    return f"{text} ({difference(work, row, engine):.0e})"


def _growth(results: Results, engines: Sequence[str]) -> str | None:
    """For the works that were run at two sizes."""
    ours = [engine for engine in engines if engine in OURS]
    lines = {}
    for name, large in results.items():
        smaller = ALL[name].smaller
        if smaller not in results:
            continue
        small = results[smaller]
        cells = []
        for engine in ours:
            has_both = engine in large and engine in small
            growth = large[engine].microseconds / small[engine].microseconds if has_both else None
            cells.append("-" if growth is None else f"{growth:.1f}")
        lines[f"{name} / {smaller}"] = cells
    if not lines:
        return None
    return _markdown("How many times as long the larger step takes.", ours, lines)
