"""Check tinygraph on a real GPU: `python scripts/check_gpu.py`, in a checkout.

It trains on both devices and compares the costs, runs tests/backends/cuda, and times the benchmark's
steps beside PyTorch and JAX where they are installed. It ends within nine minutes, uses no network,
and does not need tinygraph to be installed. CUDA_VISIBLE_DEVICES chooses the GPU.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

CHECKOUT = Path(__file__).resolve().parents[1]
TESTS = CHECKOUT / "tests" / "backends" / "cuda"

# By when each stage must end, counted from the start. A program then has a little time to report.
SECONDS = {"train": 60, "tests": 300, "benchmark": 520}
SECONDS_TO_REPORT = 10

TRAINING = "--batch-size 10 --pretrain-epochs 2 --finetune-epochs 2"
# Each group is timed and printed by itself, so running out of time loses only the last.
WORKS = ["pretrain0 finetune da_b20 softmax_b1", "char_rnn lstm rbm", "lenet convnet mlp_adam"]


class StageFailed(Exception):
    """The message says why."""


def python(deadline: float, *words: str | Path) -> None:
    """Run a module. At the deadline it gets a Ctrl-C, at which pytest still names its failures."""
    if time.monotonic() >= deadline:
        raise StageFailed("it ran out of time")
    paths = filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")])
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "TINYGRAPH_FLAGS": "native=off",  # the CPU's side then needs no compiler
        "TINYGRAPH_TEST_GPU": "1",
    }
    with subprocess.Popen([sys.executable, "-m", *words], env=environment) as process:
        try:
            process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
            try:
                process.wait(SECONDS_TO_REPORT)
            except subprocess.TimeoutExpired:
                process.kill()
            raise StageFailed("it ran out of time") from None
    if process.returncode:
        raise StageFailed(f"{words[0]} ended with status {process.returncode}")


def train(deadline: float, arguments: argparse.Namespace) -> None:
    from tinygraph.scripts.datasets import SAMPLE

    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        data, layers = str(SAMPLE), "100,50"
        if arguments.small:
            data, layers = str(Path(folder, "digits.npz")), "4,3"
            with np.load(SAMPLE) as sample:
                np.savez(data, **{name: sample[name][:60] for name in sample})
        for device in ("cuda", "cpu"):
            out = Path(folder, device)
            words = ["--data", data, "--layers", layers, "--device", device, *TRAINING.split()]
            python(deadline, "tinygraph", "train", *words, "--out", out)
            records = (out / "metrics.jsonl").read_text().splitlines()
            costs[device] = [json.loads(record)["cost"] for record in records]
            print(f"each epoch's cost on {device}: {costs[device]}", flush=True)
    if not np.allclose(costs["cuda"], costs["cpu"], rtol=1e-3, atol=0):
        raise StageFailed("the costs differ by more than 0.1%")


def tests(deadline: float, arguments: argparse.Namespace) -> None:
    words = ["-q", "-rfE", "--tb=short", "-p", "no:cacheprovider"]
    words += [] if arguments.small else ["-m", ""]  # the exhaustive ones too
    if find_spec("xdist"):  # most of the time goes into compiling kernels, on the host's cores
        words += ["-n", "auto", "--maxprocesses", "8"]
    python(deadline, "pytest", TESTS, *words)


def benchmark(deadline: float, arguments: argparse.Namespace) -> None:
    named = [entry.partition("=")[0] for entry in arguments.python]
    for peer in ("torch", "jax"):
        if peer not in named and not find_spec(peer):
            print(f"{peer} is not installed, so it is not timed; see --python", flush=True)
    words = ["--device", "cuda", "--rounds", "5", *(f"--python={x}" for x in arguments.python)]
    failures = []
    for works in ["softmax_b1"] if arguments.small else WORKS:
        try:
            python(deadline, "tinygraph", "benchmark", *words, "--works", *works.split())
        except StageFailed as failure:
            failures.append(f"for {works}, {failure}")
    if failures:
        raise StageFailed("; ".join(failures))


STAGES = {"train": train, "tests": tests, "benchmark": benchmark}


def main() -> int:
    from tinygraph.backends.cuda.device import gpu

    began = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=STAGES, default=list(STAGES), help="the stages to run")
    add("--small", action="store_true", help="few rows, tests and works, as for the emulated GPU")
    add(
        "--python",
        action="append",
        default=[],
        metavar="PEER=PATH",
        help="the Python that has torch or jax; may repeat",
    )
    arguments = parser.parse_args()
    try:
        cupy = gpu(0).cupy
    except RuntimeError as error:
        parser.exit(2, f"check_gpu: {error}\n")
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    machine = f"{card}, CuPy {cupy.__version__}"

    chosen, failed = [name for name in STAGES if name in arguments.only], []
    for name in chosen:
        print(f"\n== {name} on {machine}", flush=True)
        try:
            STAGES[name](began + SECONDS[name], arguments)
        except StageFailed as failure:
            print(f"{name} failed: {failure}", flush=True)
            failed.append(name)
    verdict = f"FAILED: {', '.join(failed)}" if failed else f"passed: {', '.join(chosen)}"
    print(f"\n{verdict} ({machine}; {time.monotonic() - began:.0f} s)")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.path[0] = str(CHECKOUT)  # in place of scripts/, whose files would hide other packages
    sys.exit(main())
