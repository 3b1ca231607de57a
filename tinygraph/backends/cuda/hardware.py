"""The NVIDIA GPUs of this machine, and which extra suits them. It asks the driver, not CuPy."""

import subprocess
from collections.abc import Sequence
from typing import NamedTuple


class InstalledGpu(NamedTuple):
    """A GPU of this machine, as its driver describes it."""

    name: str
    capability: float  # NVIDIA's "compute capability"
    driver: int  # its major version


# The oldest capability and the oldest driver that each serves, the newest CUDA first.
EXTRAS = {"cuda13": (7.5, 580), "cuda12": (5.0, 525)}

GENERAL_ADVICE = (
    "cuda13 needs driver 580 and compute capability 7.5 (GTX 16, RTX 20 or later); "
    "anything older needs cuda12"
)


def installed_gpus() -> list[InstalledGpu]:
    """Empty if nvidia-smi is missing or cannot tell."""
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        done = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True)
        rows = [line.rsplit(", ", 2) for line in done.stdout.splitlines()]
        return [
            InstalledGpu(name, float(capability), int(driver.partition(".")[0]))
            for name, capability, driver in rows
        ]
    except (OSError, subprocess.SubprocessError, ValueError):
        return []


def suitable_extras(gpus: Sequence[InstalledGpu]) -> list[str]:
    """Those that serve every GPU, the best first.

    The "CUDA Version" that nvidia-smi shows is only the driver's, so it misleads on an old GPU.
    """
    return [
        extra
        for extra, (capability, driver) in EXTRAS.items()
        if all(gpu.capability >= capability and gpu.driver >= driver for gpu in gpus)
    ]


def advice(gpus: Sequence[InstalledGpu]) -> str:
    """Which extra to install, and why."""
    if not gpus:
        return GENERAL_ADVICE
    oldest = min(gpus, key=lambda gpu: gpu.capability)
    machine = f"the {oldest.name} (compute capability {oldest.capability}, driver {oldest.driver})"
    if extras := suitable_extras(gpus):
        return f'for {machine}, pip install "tinygraph[{extras[0]}]"'
    capability, driver = EXTRAS["cuda12"]
    if oldest.capability < capability:
        return f"{machine} is too old for CuPy, which needs compute capability {capability}"
    return f"{machine} first needs driver {driver} or later"
