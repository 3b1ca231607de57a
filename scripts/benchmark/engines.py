"""What a work is timed on: tinygraph with one of its settings, a peer, or the floor."""

import os
from pathlib import Path

from tinygraph.scripts.benchmark.works import ALL, SCALING

# Each of tinygraph's engines, and its setting of `native`.
OURS = {"tinygraph": "auto", "no-compiler": "auto", "native=off": "off", "native=on": "on"}
PEERS = ("theano", "pytensor", "jax", "torch")
ENGINES = (*OURS, *PEERS, "floor")
ON_A_GPU = ("tinygraph", "jax", "torch")

# These compile for up to a minute with an empty cache, so they get one only on request.
SLOW_TO_COMPILE = ("theano", "pytensor")


def library_of(engine: str) -> str:
    return "tinygraph" if engine in OURS else engine


def runs(engine: str, name: str) -> bool:
    """Whether the work is written for this engine."""
    if name in SCALING:
        return engine in OURS
    return engine != "pytensor" or ALL[name].holds_rows


def environment_of(engine: str, device: str, folder: Path, empty_caches: bool) -> dict[str, str]:
    """`folder` is new, so a cache in it is empty."""
    environment = dict(os.environ)

    def add_flags(variable: str, flags: str) -> None:
        environment[variable] = f"{environment.get(variable, '')},{flags}"

    if engine in OURS:
        add_flags("TINYGRAPH_FLAGS", f"device={device},native={OURS[engine]}")
        environment["XDG_CACHE_HOME"] = str(folder)
        environment["WIN_PD_OVERRIDE_LOCAL_APPDATA"] = str(folder)  # the same, on Windows
    if engine == "no-compiler":
        environment["CC"] = str(folder / "missing")
    if engine in SLOW_TO_COMPILE and empty_caches:
        add_flags(f"{engine.upper()}_FLAGS", f"base_compiledir='{folder}'")
    if engine == "jax":
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        environment["JAX_PLATFORMS"] = device[:4]
        environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leave the others room on a GPU
        environment["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # and use float32 there, as they do
    return environment
