"""`tinygraph benchmark`: time training steps beside the peers that are installed.

| File | Job |
|---|---|
| This one | The flags, and the run that they ask for |
| `works.py` | What is timed |
| `engines.py` | What it is timed on |
| `process.py` | Starting, pausing and asking the process of one engine |
| `measure.py` | The method: first result, warm-up, turns |
| `agreement.py` | Whether the engines computed the same costs |
| `report.py` | The tables |

The other files run in an engine's own process. Its Python may be an older one without tinygraph,
so they import one another, and `works.py`, by their bare names.

| File | Job |
|---|---|
| `worker.py` | Answering what `process.py` asks |
| `arrays.py` | The starting weights and the batches |
| `in_theano.py`, `in_jax.py`, `in_torch.py` | The works, as each library's users write them |
| `floor.py` | The least that a step has to do |
"""

import argparse
import os
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import tinygraph
from tinygraph.data import read_dataset
from tinygraph.scripts.benchmark.agreement import disagreements
from tinygraph.scripts.benchmark.engines import ENGINES, ON_A_GPU, OURS, PEERS, runs
from tinygraph.scripts.benchmark.measure import Measurement, Results, Settings
from tinygraph.scripts.benchmark.report import tables
from tinygraph.scripts.benchmark.works import (
    ALL,
    CLASSES,
    DENSE_VARIANTS,
    GROUPS,
    PIXELS,
    ROWS,
    TUTORIALS,
    VARIANTS,
    WORKS,
)
from tinygraph.scripts.datasets import locate
from tinygraph.scripts.refusal import Refusal

USUAL_ENGINES = ("tinygraph", "no-compiler", *PEERS, "floor")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    groups = "; ".join(f"{group} is {' '.join(works)}" for group, works in GROUPS.items())
    add(
        "--works",
        nargs="+",
        choices=[*GROUPS, *ALL],
        metavar="WORK",
        help=f"works or groups of them (default: dense tutorials). {groups}",
    )
    add(
        "--variants",
        action="store_true",
        help="short for --works dense-variants tutorial-variants scaling",
    )
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        metavar="ENGINE",
        help=f"of {' '.join(ENGINES)} (default: tinygraph, no-compiler, every peer found and "
        "floor, but only the first two for the dense variants)",
    )
    add(
        "--python",
        action="append",
        default=[],
        metavar="PEER=PATH",
        help="the Python that has a peer; may repeat",
    )
    add(
        "--data",
        default="sample",
        metavar="sample|mnist|fashion|PATH",
        help=f"repeated or cut to {ROWS:,} rows",
    )
    add("--device", default=tinygraph.config.device, help="cpu, cuda or cudaN")
    add(
        "--rounds",
        type=int,
        help="how many turns each engine has; the median counts (default: 7, or 3 for --variants)",
    )
    add("--seconds", type=float, default=0.15, help="the length of a turn (default: 0.15)")
    add(
        "--warm-up",
        type=float,
        default=1.0,
        metavar="SECONDS",
        help="for how long an engine must have run without compiling (default: 1)",
    )
    add("--busy", action="store_true", help="also time each step beside a busy process")
    add(
        "--empty-caches",
        action="store_true",
        help="give Theano and PyTensor an empty cache too, which can take a minute for each work",
    )


def choose_works(arguments: argparse.Namespace) -> list[str]:
    if not arguments.works:
        return list(VARIANTS if arguments.variants else WORKS | TUTORIALS)
    names = [name for word in arguments.works for name in GROUPS.get(word, [word])]
    return list(dict.fromkeys(names))


def choose_engines(arguments: argparse.Namespace, device: str) -> dict[str, str]:
    """The Python of each engine to run."""
    pythons = {
        engine: sys.executable for engine in ENGINES if engine not in PEERS or find_spec(engine)
    }
    for entry in arguments.python:
        peer, _, path = entry.partition("=")
        python = shutil.which(os.path.expanduser(path))
        if peer not in PEERS or not python:
            raise Refusal(
                f"--python takes one of {', '.join(PEERS)}, then =, then a program; not {entry}"
            )
        pythons[peer] = python

    possible = ENGINES if device == "cpu" else ON_A_GPU
    usual = [engine for engine in USUAL_ENGINES if engine in possible and engine in pythons]
    chosen = arguments.engines or usual
    for engine in chosen:
        if engine not in possible:
            raise Refusal(f"{engine} does not run on {device}; choose from {', '.join(possible)}")
        if engine not in pythons:
            raise Refusal(
                f"{engine} is not installed here; say which Python has it with "
                f"--python {engine}=PATH"
            )
    return {engine: pythons[engine] for engine in chosen}


def engines_for(name: str, pythons: dict[str, str], were_named: bool) -> dict[str, str]:
    """Those that run this work. The dense variants are many, so they get peers only on request."""
    wanted = OURS if name in DENSE_VARIANTS and not were_named else ENGINES
    return {
        engine: python
        for engine, python in pythons.items()
        if engine in wanted and runs(engine, name)
    }


def save_rows(data: str, folder: Path) -> None:
    try:
        dataset = read_dataset(locate(data))
    except (OSError, ValueError) as error:
        raise Refusal(str(error)) from None
    if dataset.width != PIXELS or not 0 < len(dataset.classes) <= CLASSES:
        raise Refusal(
            f"the works need rows of {PIXELS} pixels in up to {CLASSES} classes, but {data} has "
            f"{dataset.width} and {len(dataset.classes)}"
        )
    x, y = dataset.train
    rows = np.arange(ROWS) % len(x)
    np.save(folder / "x.npy", x[rows].astype("float32"))
    np.save(folder / "y.npy", y[rows])


def settings_of(arguments: argparse.Namespace, rows: Path) -> Settings:
    rounds = arguments.rounds
    if rounds is None:
        rounds = 3 if arguments.variants else 7
    if rounds < 1 or not 0 < arguments.seconds <= 60:
        raise Refusal("--rounds must be at least 1, and --seconds above 0 and at most 60")
    if not 0 <= arguments.warm_up <= 600:
        raise Refusal("--warm-up must be from 0 to 600 seconds")
    try:
        tinygraph.config.device = arguments.device
    except ValueError as error:
        raise Refusal(str(error)) from None
    return Settings(
        device=tinygraph.config.device,  # in its usual spelling
        rounds=rounds,
        seconds=arguments.seconds,
        warm_up=arguments.warm_up,
        busy=arguments.busy,
        empty_caches=arguments.empty_caches,
        rows=rows,
    )


def say(message: str) -> None:
    print(f"tinygraph benchmark: {message}", file=sys.stderr)


def main(arguments: argparse.Namespace) -> int:
    results: Results = {}
    failures: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        settings = settings_of(arguments, Path(folder))
        pythons = choose_engines(arguments, settings.device)
        lineups = {
            name: engines_for(name, pythons, were_named=bool(arguments.engines))
            for name in choose_works(arguments)
        }
        if not any(lineups.values()):
            raise Refusal(f"none of these works is written for {' or '.join(pythons)}")
        save_rows(arguments.data, settings.rows)
        for name, lineup in lineups.items():
            if not lineup:
                continue
            print(f"timing {name}", file=sys.stderr)
            measurement = Measurement(name, settings)
            measurement.run(lineup)
            results[name] = measurement.row
            failures += measurement.failures

    print(tables(results, list(pythons), settings.empty_caches))
    for name, row in results.items():
        for engine, measured in row.items():
            if measured.was_speeding_up:
                say(f"{name}: {engine} was still speeding up, so try a longer --warm-up")
    problems = failures + disagreements(results)
    for problem in problems:
        say(problem)
    return 1 if problems else 0
