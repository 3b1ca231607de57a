"""Start a process for each engine, and let them take turns, so that a machine's drift falls on all alike."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import tinygraph
from tinygraph.data.datasets import read_dataset
from tinygraph.scripts.benchmark.report import OURS, Measured, Results, disagreements, tables
from tinygraph.scripts.benchmark.works import ALL, CLASSES, PIXELS, ROWS, TUTORIALS, VARIANTS, WORKS
from tinygraph.scripts.datasets import locate
from tinygraph.scripts.refusal import Refusal

PEERS = ("theano", "pytensor", "jax", "torch")
ENGINES = (*OURS, *PEERS, "floor")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--works",
        nargs="+",
        choices=ALL,
        metavar="WORK",
        help=f"default: {' '.join(WORKS | TUTORIALS)}",
    )
    add(
        "--variants",
        action="store_true",
        help="compare native=on with native=off on other sizes and models instead",
    )
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        metavar="ENGINE",
        help=f"of {' '.join(ENGINES)}; tinygraph is native=auto (default: native off and on, every peer found, floor)",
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
        default=7,
        help="how many turns each engine has; the median counts (default: 7)",
    )
    add("--seconds", type=float, default=0.25, help="the length of a turn (default: 0.25)")


class Worker:
    """Starts at its first request, and again after a failure."""

    def __init__(self, engine: str, python: str, device: str, rows: Path) -> None:
        self.command = [
            python,
            str(Path(__file__).with_name("worker.py")),
            "tinygraph" if engine in OURS else engine,
            device,
            str(rows),
        ]
        self.environment = {
            **os.environ,
            "JAX_PLATFORMS": device[:4],
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "JAX_DEFAULT_MATMUL_PRECISION": "highest",
        }  # on a card too, float32 like the others
        if engine in OURS:
            flags = os.environ.get("TINYGRAPH_FLAGS", "")
            self.environment["TINYGRAPH_FLAGS"] = f"{flags},device={device},native={OURS[engine]}"
        self.log = rows.with_name(f"{engine}.log")
        self.process: subprocess.Popen | None = None

    def ask(self, request: str | float) -> dict[str, float]:
        if self.process is None:
            with self.log.open("w") as log:
                self.process = subprocess.Popen(
                    self.command,
                    env=self.environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    bufsize=0,
                )
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        if answer := self.process.stdout.readline():
            return json.loads(answer)
        self.close()
        raise OSError(
            " ".join(self.log.read_text(errors="replace").strip().splitlines()[-2:])
            or "it was killed"
        )

    def close(self) -> None:
        if self.process:
            with self.process:
                self.process.kill()
        self.process = None


def runs(engine: str, work: str) -> bool:
    return (
        work in WORKS
        or engine in (*OURS, "theano", "floor")
        or (engine == "pytensor" and work in VARIANTS)
    )


def choose_engines(arguments: argparse.Namespace) -> dict[str, str]:
    """The Python of each engine to run."""
    pythons = {
        engine: sys.executable for engine in ENGINES if engine not in PEERS or find_spec(engine)
    }
    for peer, _, path in (entry.partition("=") for entry in arguments.python):
        if peer not in PEERS or not (python := shutil.which(os.path.expanduser(path))):
            raise Refusal(
                f"--python takes one of {', '.join(PEERS)}, then =, then a program; not {peer}={path}"
            )
        pythons[peer] = python
    possible = ENGINES if arguments.device == "cpu" else ("tinygraph", "jax", "torch")
    usual = [engine for engine in possible if engine != "tinygraph" or arguments.device != "cpu"]
    chosen = arguments.engines or [
        x for x in usual if x in pythons and (x in OURS or not arguments.variants)
    ]
    for engine in chosen:
        if engine not in possible:
            raise Refusal(
                f"{engine} does not run on {arguments.device}; choose from {', '.join(possible)}"
            )
        if engine not in pythons:
            raise Refusal(
                f"{engine} is not installed here; say which Python has it with --python {engine}=PATH"
            )
    return {engine: pythons[engine] for engine in chosen}


def save_rows(data: str, path: Path) -> None:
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
    np.savez(path, x=x[rows].astype("float32"), y=y[rows])


def measure(
    work: str, workers: dict[str, Worker], rounds: int, seconds: float
) -> tuple[dict, list[str]]:
    """One row of the tables, and what went wrong."""
    row: dict[str, Measured] = {}
    failures: dict[str, str] = {}
    for turn in range(rounds + 1):
        for engine, worker in workers.items():
            try:
                if turn == 0 and runs(engine, work):
                    row[engine] = Measured(**worker.ask(work), blocks=[])
                elif engine in row:
                    row[engine].blocks.append(worker.ask(seconds)["step"])
            except OSError as error:
                row.pop(engine, None)
                failures[engine] = f"{work}: {engine} failed: {error}"
    return row, list(failures.values())


def main(arguments: argparse.Namespace) -> int:
    if arguments.rounds < 1 or not 0 < arguments.seconds <= 60:
        raise Refusal("--rounds must be at least 1, and --seconds above 0 and at most 60")
    try:
        tinygraph.config.device = arguments.device
    except ValueError as error:
        raise Refusal(str(error)) from None
    arguments.device = tinygraph.config.device  # in its usual spelling
    pythons = choose_engines(arguments)
    results: Results = {}
    problems = []
    with ExitStack() as stack:
        rows = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "rows.npz"
        save_rows(arguments.data, rows)
        workers = {
            engine: stack.enter_context(closing(Worker(engine, python, arguments.device, rows)))
            for engine, python in pythons.items()
        }
        for work in arguments.works or (VARIANTS if arguments.variants else WORKS | TUTORIALS):
            print(f"timing {work}", file=sys.stderr)
            results[work], failures = measure(work, workers, arguments.rounds, arguments.seconds)
            problems += failures
    print(tables(results, list(pythons)))
    for problem in (problems := problems + disagreements(results)):
        print(f"tinygraph benchmark: {problem}", file=sys.stderr)
    return 1 if problems else 0
