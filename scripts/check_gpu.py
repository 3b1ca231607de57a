"""Check tinygraph on a real GPU, from a checkout: `python scripts/check_gpu.py`. It uses no network.

It trains on both devices and compares the costs, runs tests/cuda on CuPy itself, and times the benchmark's steps
beside PyTorch and JAX where they are installed. CUDA_VISIBLE_DEVICES chooses the GPU.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tinygraph.backends.cuda.device import gpu
from tinygraph.scripts.benchmark.works import WORKS

TESTS = Path(__file__).resolve().parents[1] / "tests" / "cuda"
# By when each stage must end, counted from the start.
SECONDS = {"train": 60, "tests": 300, "benchmark": 460}
TRAINING = "--data sample --layers 100,50 --batch-size 10 --pretrain-epochs 2 --finetune-epochs 2"


def python(deadline: float, *words: str | Path, **environment: str) -> None:
    subprocess.run(
        [sys.executable, "-m", *words],
        check=True,
        timeout=deadline - time.monotonic(),
        env=os.environ | environment,
    )


def train(deadline: float, arguments: argparse.Namespace) -> None:
    costs = []
    for device in ("cuda", "cpu"):
        with tempfile.TemporaryDirectory() as folder:
            python(
                deadline,
                "tinygraph",
                "train",
                *TRAINING.split(),
                "--device",
                device,
                "--out",
                folder,
            )
            costs.append(
                [
                    json.loads(line)["cost"]
                    for line in Path(folder, "metrics.jsonl").read_text().splitlines()
                ]
            )
    print(f"each epoch's cost on cuda: {costs[0]}\neach epoch's cost on cpu:  {costs[1]}")
    np.testing.assert_allclose(costs[0], costs[1], rtol=1e-3, equal_nan=False)


def tests(deadline: float, arguments: argparse.Namespace) -> None:
    # Most of the time goes into compiling kernels, which takes only the host's cores.
    python(
        deadline, "pytest", TESTS, "-q", "-n", "auto", "--maxprocesses", "8", TINYGRAPH_TEST_GPU="1"
    )


def benchmark(deadline: float, arguments: argparse.Namespace) -> None:
    for peer in ("torch", "jax"):
        if not find_spec(peer) and not any(
            entry.startswith(f"{peer}=") for entry in arguments.python
        ):
            print(f"{peer} is not installed, so it is not timed; see --python", flush=True)
    python(
        deadline,
        "tinygraph",
        "benchmark",
        "--device",
        "cuda",
        "--rounds",
        "5",
        "--works",
        *WORKS,
        *[f"--python={peer}" for peer in arguments.python],
    )


def main() -> int:
    began, stages, failed = (
        time.monotonic(),
        {"train": train, "tests": tests, "benchmark": benchmark},
        [],
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=stages, default=list(stages), help="the stages to run"
    )
    parser.add_argument(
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
    machine = (
        f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}, CuPy {cupy.__version__}"
    )
    for name in (chosen := [name for name in stages if name in arguments.only]):
        print(f"\n== {name} on {machine}", flush=True)
        try:
            stages[name](began + SECONDS[name], arguments)
        except (subprocess.SubprocessError, AssertionError) as error:
            print(f"{name} failed: {error}", flush=True)
            failed.append(name)
    verdict = f"FAILED: {', '.join(failed)}" if failed else f"passed: {', '.join(chosen)}"
    print(f"\n{verdict} ({machine}; {time.monotonic() - began:.0f} s)")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
